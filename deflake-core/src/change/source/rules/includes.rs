//! A file that is included at compile time is part of the item that includes it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Analysis, Cause, Crates, Decl, FileId, Level, Outline, Sources};
use crate::change::source::syntax::{Kind, TokenKind};
use crate::change::source::words::Usage;
use crate::git::is_rust;
use crate::git::real_path;

/// Which files a call includes.
enum Pattern {
    Exactly(PathBuf),
    /// The path is computed, and ends with this.
    Ending(String),
    /// A build script wrote the file.
    Generated,
}

pub struct Include<'a> {
    pub file: FileId,
    outline: &'a Outline,
    at: usize,
    is_code: bool,
    pattern: Pattern,
}

impl<'a> Include<'a> {
    /// The item that the call is part of; `None` if it only documents one.
    fn includer(&self) -> Option<Decl<'a>> {
        let index = self.outline.owner(self.at).filter(|_| !self.outline.tokens.list[self.at].inert)?;
        Some(Decl::head(self.file, self.outline, index))
    }

    fn adds_items(&self) -> bool {
        let is_whole = |decl: Decl| {
            decl.kind == Kind::Invocation && !decl.is_member() && !self.outline.tokens.list[self.at].quoted
        };
        self.is_code && self.includer().is_some_and(is_whole)
    }
}

#[derive(Default)]
pub struct Includes<'a> {
    /// By the name of the file, where the call spells it out.
    named: HashMap<OsString, Vec<Include<'a>>>,
    computed: Vec<Include<'a>>,
    /// Files that `include!` joins to another, so that each sees the other's private names.
    joined: HashSet<FileId>,
}

impl<'a> Includes<'a> {
    pub fn find(sources: &'a Sources, crates: &Crates) -> Self {
        let mut includes = Self::default();
        for name in ["include", "include_str", "include_bytes"] {
            for &file in sources.words.files(name, Usage::Invoked).iter().filter(|&&file| crates.is_compiled(file)) {
                let Ok(outline) = sources[file].head.outline() else { continue };
                for at in outline.tokens.all().filter(|&at| outline.tokens.invoked(at) == Some(name)) {
                    let pattern = pattern(&sources[file].path, outline, at);
                    includes.add(Include { file, outline, at, is_code: name == "include", pattern });
                }
            }
        }
        if includes.named.values().flatten().chain(&includes.computed).any(|include| include.is_code) {
            let pairs = sources.ids().flat_map(|file| {
                includes.of(sources, file).filter(|each| each.is_code).map(move |each| [file, each.file])
            });
            includes.joined = pairs.flatten().collect();
        }
        includes
    }

    fn add(&mut self, include: Include<'a>) {
        let name = match &include.pattern {
            Pattern::Exactly(path) => path.file_name().map(OsString::from),
            Pattern::Ending(end) => end.rsplit_once('/').map(|(_, name)| name.into()),
            Pattern::Generated => None,
        };
        match name {
            Some(name) => self.named.entry(name).or_default().push(include),
            None => self.computed.push(include),
        }
    }

    /// The calls that may include `file`.
    pub fn of(&self, sources: &Sources, file: FileId) -> impl Iterator<Item = &Include<'a>> {
        let path = &sources[file].path;
        let name = path.file_name().unwrap_or_default();
        // Nearly every `.rs` file is a module, so a computed path is taken for one only if some string ends in its name.
        let stem = sources[file].stem();
        let is_spelled =
            !is_rust(path) || stem.is_none_or(|stem| !sources.words.files(stem, Usage::FileStem).is_empty());
        let computed = self.computed.iter().filter(move |include| match &include.pattern {
            Pattern::Ending(end) if !end.is_empty() => name.to_string_lossy().ends_with(end),
            Pattern::Generated => path.iter().any(|folder| folder == "out"),
            _ => is_spelled,
        });
        let named = self.named.get(name).into_iter().flatten();
        named
            .filter(move |include| !matches!(&include.pattern, Pattern::Exactly(exact) if *exact != real_path(path)))
            .chain(computed)
    }

    /// Whether a call that we can see spells out the file's name.
    pub fn is_named(&self, sources: &Sources, file: FileId) -> bool {
        self.named.contains_key(sources[file].path.file_name().unwrap_or_default())
    }

    /// The items that include `file`, each with the place of its call.
    pub fn includers(&self, sources: &Sources, file: FileId) -> Vec<(Decl<'a>, usize)> {
        self.of(sources, file).filter_map(|include| Some((include.includer()?, include.at))).collect()
    }

    pub fn shares_scope(&self, file: FileId) -> bool {
        self.joined.contains(&file)
    }
}

fn pattern(includer: &Path, outline: &Outline, at: usize) -> Pattern {
    let tokens = &outline.tokens;
    let arguments = at + 3..tokens.after_group(at + 2) - 1;
    if arguments.clone().any(|at| tokens.text(at) == "\"OUT_DIR\"") {
        return Pattern::Generated;
    }
    let last = arguments.clone().rev().find(|&at| tokens.text(at) != "," && tokens.list[at].kind != TokenKind::Close);
    let is_outermost = |at: usize| tokens.before(at, 3) != "env";
    let text = last.filter(|&at| is_outermost(at)).and_then(|at| tokens.text(at).strip_prefix('"')?.strip_suffix('"'));
    // In a macro's definition, a path is relative to the file that calls the macro.
    let is_in_macro = tokens.list[at].verbatim;
    match text.filter(|text| !text.contains('\\')) {
        Some(text) if last == Some(arguments.start) && !is_in_macro => {
            Pattern::Exactly(real_path(&includer.with_file_name(text)))
        }
        Some(text) if last == Some(arguments.start) => Pattern::Ending(format!("/{text}")),
        text => Pattern::Ending(text.unwrap_or_default().to_owned()),
    }
}

/// The ways in which a file is included.
#[derive(Default)]
pub struct Inclusion {
    pub as_text: bool,
    pub as_code: bool,
    /// Only ever as part of some item, and so it need not parse as a module.
    pub as_expression: bool,
}

impl<'a> Analysis<'a> {
    /// The bytes of `file` changed.
    pub(super) fn follow_inclusions(&mut self, file: FileId) -> Inclusion {
        let (includes, mut inclusion, mut cause) = (self.includes.clone(), Inclusion::default(), None);
        let mut has_items = false;
        for include in includes.of(self.sources, file) {
            inclusion.as_text |= !include.is_code;
            inclusion.as_code |= include.is_code;
            has_items |= include.adds_items();
            if let Some(includer) = include.includer().filter(|_| !include.adds_items()) {
                let label = self.file_label(file);
                let cause =
                    *cause.get_or_insert_with(|| self.findings.edit(file, 1, Level::Item, format!("{label} changed")));
                let cause = self.findings.step(cause, format!("included by {}", includer.label()));
                self.affect(includer, include.at, cause);
            }
        }
        if let Some(cause) = cause.filter(|_| !includes.is_named(self.sources, file)) {
            self.follow_spelled_name(file, cause);
        }
        inclusion.as_expression = (inclusion.as_code || inclusion.as_text) && !has_items && !self.may_be_module(file);
        inclusion
    }

    fn may_be_module(&mut self, file: FileId) -> bool {
        let module = self.sources[file].module();
        is_rust(&self.sources[file].path)
            && (["lib", "main"].contains(&module)
                || self.declared(module).iter().any(|decl| decl.kind == Kind::FileModule))
    }

    /// A computed path only may be this file's: so may the argument of a macro whose definition we cannot see.
    fn follow_spelled_name(&mut self, file: FileId, cause: Cause) {
        let name = self.sources[file].path.file_name().unwrap_or_default().to_string_lossy();
        for &speller in self.sources.words.files(self.sources[file].stem().unwrap_or_default(), Usage::Any) {
            for (decl, at) in self.tokens_containing(speller, &name) {
                if decl.outline.tokens.list[at].verbatim {
                    let cause = self.findings.step(cause, format!("named by {}", decl.label()));
                    self.affect(decl, at, cause);
                }
            }
        }
    }

    /// A changed name appears in a file that does not parse as a module.
    pub(super) fn follow_into_fragment(&mut self, file: FileId, cause: Cause) {
        let includes = self.includes.clone();
        let mut is_explained = !is_rust(&self.sources[file].path);
        for include in includes.of(self.sources, file) {
            is_explained |= matches!(include.pattern, Pattern::Exactly(_)) || include.is_code;
            if let Some(includer) = include.includer().filter(|_| include.is_code) {
                let cause = self.findings.step(cause, format!("used by {}", includer.label()));
                self.affect(includer, include.at, cause);
            }
        }
        if !is_explained {
            let cause = self.findings.step(cause, format!("used in {}, which does not parse", self.file_label(file)));
            self.findings.widen(file, cause);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::change::source::tests::assert_watched;

    #[test]
    fn an_included_file_is_part_of_its_includer() {
        assert_watched(&[
            (
                "const T: &str = include_str!(\"t.txt\"); fn f() { T; } fn g() { include_str!(\"u.txt\"); }\n-- \
                 t.txt\n«a|b»",
                "T · f",
            ),
            ("fn f() { include_str!(concat!(env!(\"D\"), \"/t.txt\")); }\n-- t.txt\n«a|b»", "f"),
            ("mod a; fn f() { include_str!(\"a.rs\"); }\n-- a.rs\nfn x() {} // «a|b»", "f"),
            ("#![doc = include_str!(\"t.md\")] fn f() {}\n-- t.md\n«a|b»", ""),
            ("const N: u8 = «1|2»; fn f() { include!(\"e.rs\") }\n-- e.rs\nN + 1", "f"),
            ("include!(\"a.rs\"); fn f() { N; } fn g() {}\n-- a.rs\nconst N: u8 = «1|2»;", "f"),
            (
                "macro_rules! m { ($p:expr) => { include_str!($p) } } fn f() { gpu::shader!(\"s.wgsl\"); }\n-- s.wgsl\n«a|b»",
                "f",
            ),
            ("fn f() {}\n-- t.sql\n«a|b»", "widened"),
        ]);
    }
}
