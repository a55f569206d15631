//! Code that we cannot read may use a name too: what a procedural macro writes, from its own source or a template, and
//! names that are pasted together.

use std::rc::Rc;

use super::dependents::{Effect, Target};
use super::generated::fold;
use super::macros::is_known_macro;
use super::{Analysis, Cause, Decl, FileId};
use crate::change::source::known;
use crate::change::source::syntax::{Kind, TokenKind, is_capitalised};
use crate::change::source::words::{self, Usage};
use crate::git::is_rust;

/// Where such code comes from.
pub struct Sources<'a> {
    /// The source of the workspace's procedural macros, and the files that only a macro reads.
    templates: Vec<FileId>,
    pastes: Vec<Paste<'a>>,
}

/// `[<MAX_ $name>]`, where it uses a name and does not declare one.
struct Paste<'a> {
    decl: Decl<'a>,
    at: usize,
    /// The pieces that are written out, folded.
    pieces: Vec<String>,
}

impl<'a> Analysis<'a> {
    fn unread(&mut self) -> Rc<Sources<'a>> {
        if self.memo.unread.is_none() {
            let (sources, crates) = (self.sources, self.crates);
            let invoking = |name: &&str| sources.words.files(name, Usage::Invoked).iter().copied();
            let is_template = |&file: &FileId| !is_rust(&sources[file].path) && !self.includes.is_named(sources, file);
            let mut templates: Vec<_> = sources.ids().filter(is_template).chain(crates.macro_files()).collect();
            templates.extend(known::QUOTING_MACROS.iter().flat_map(invoking));
            templates.retain(|&file| crates.is_compiled(file));
            templates.sort_unstable();
            templates.dedup();
            let pasting = ["paste"].iter().flat_map(invoking).filter(|&file| crates.is_compiled(file));
            let pastes = pasting.flat_map(|file| self.pastes_in(file)).collect();
            self.memo.unread = Some(Rc::new(Sources { templates, pastes }));
        }
        self.memo.unread.clone().expect("just set")
    }

    fn pastes_in(&self, file: FileId) -> Vec<Paste<'a>> {
        let Some(outline) = self.head(file) else { return Vec::new() };
        let tokens = &outline.tokens;
        let is_use = |&at: &usize| {
            tokens.text(at) == "[" && tokens.text(at + 1) == "<" && !known::DEFINERS.has(tokens.before(at, 1))
        };
        let paste = |at: usize| {
            let written = tokens.words(at..tokens.after_group(at));
            let written = written.filter(|&(at, _)| !matches!(tokens.before(at, 1), "$" | ":"));
            let decl = Decl::head(file, outline, outline.owner(at)?);
            Some(Paste { decl, at, pieces: written.map(|(_, piece)| fold(piece)).collect() })
        };
        tokens.all().filter(is_use).filter_map(paste).collect()
    }

    pub(super) fn follow_into_unread(&mut self, target: Target<'a>, cause: Cause) {
        if target.effect == Effect::Position {
            return;
        }
        let unread = self.unread();
        self.spend(unread.templates.len() + unread.pastes.len());
        // A function must run to matter, and is watched whole.
        if is_capitalised(target.name) || target.effect == Effect::Evaluation {
            let name = fold(target.name);
            for paste in unread.pastes.iter().filter(|paste| paste.pieces.iter().all(|piece| name.contains(piece))) {
                if paste.decl.kind == Kind::Macro || self.covers(target.area, paste.decl.file) {
                    let cause = self.findings.step(cause, format!("its name may be pasted in {}", paste.decl.label()));
                    self.affect(paste.decl, paste.at, cause);
                }
            }
        }
        if !unread.templates.iter().any(|&file| self.writes(file, target.name)) || !self.regenerated.insert(target.area)
        {
            return;
        }
        let cause = self.findings.step(cause, format!("a procedural macro may write `{}`", target.name));
        let files: Vec<_> = self.sources.ids().filter(|&file| self.covers(target.area, file)).collect();
        for file in files {
            let expansions = self.expansions_in(file);
            self.spend(1 + expansions.len());
            for &(decl, at) in expansions.iter().filter(|(decl, _)| target.area.range().contains(&decl.tokens.start)) {
                let cause = self.findings.step(cause, format!("in {}", decl.label()));
                self.affect(decl, at, cause);
            }
        }
    }

    /// The items of `file` into which a procedural macro may write, each with the token at which it does.
    fn expansions_in(&mut self, file: FileId) -> Rc<[(Decl<'a>, usize)]> {
        if let Some(known) = self.memo.expansions.get(&file) {
            return known.clone();
        }
        let items = self.items_of(file);
        let expansion = |decl: Decl<'a>| {
            if decl.marks.rewritten {
                return Some((decl, decl.tokens.start));
            }
            let is_call = |&at: &usize| {
                let name = decl.outline.tokens.invoked(at).filter(|_| decl.outline.owner(at) == Some(decl.index));
                name.is_some_and(|name| !is_known_macro(name) && !self.is_workspace_macro(name))
            };
            decl.tokens.clone().filter(|_| !decl.is_container()).find(is_call).map(|at| (decl, at))
        };
        let found: Rc<[_]> = items.filter_map(expansion).collect();
        self.memo.expansions.insert(file, found.clone());
        found
    }

    /// Whether `name` stands in what the file hands to the compiler: a quotation or a string, if it is Rust.
    fn writes(&self, file: FileId, name: &str) -> bool {
        if self.sources.words.files(name, Usage::Any).binary_search(&file).is_err() {
            return false;
        }
        let Some(outline) = self.head(file).filter(|_| is_rust(&self.sources[file].path)) else { return true };
        let tokens = &outline.tokens;
        let is_in_string = |at: usize| {
            let token = tokens.list[at];
            token.kind == TokenKind::Literal
                && !token.inert
                && words::split(tokens.text(at)).any(|(word, _)| word == name)
        };
        outline.mentions(name).iter().any(|&at| tokens.list[at].verbatim) || tokens.all().any(is_in_string)
    }

    /// Whether an attribute may put its item in a list that the linker collects.
    pub(super) fn attributes_may_register(&mut self) -> bool {
        let unread = self.unread();
        let spells = |word| unread.templates.iter().any(|&file| self.writes(file, word));
        self.crates.packages.has_registry || ["link_section", "no_mangle", "export_name"].into_iter().any(spells)
    }
}

#[cfg(test)]
mod tests {
    use crate::change::source::tests::assert_watched;

    #[test]
    fn code_that_cannot_be_read_may_use_the_name() {
        assert_watched(&[
            ("const N: u8 = «1|2»; #[derive(Page)] struct A; fn f() { A; } fn g() {}\n-- t.html\n{{ N }}", "# · f"),
            ("const N: u8 = «1|2»; #[derive(Page)] struct A; fn f() { A; }\n-- t.html\n{{ M }}", ""),
            ("const N: u8 = «1|2»; fn f() { made!(); } fn g() { vec![]; } fn m() { quote!(crate::N); }", "f · m"),
            ("const MAX_A: u8 = «1|2»; fn f() { paste!([<MAX_ A>]); } fn g() { paste!([<MIN_ A>]); }", "f"),
        ]);
    }
}
