//! Code that only moved has changed for those that read its place: `line!()`, `Location::caller()`, backtraces.

use std::collections::BTreeSet;

use super::areas::Area;
use super::dependents::{Effect, Form, Target};
use super::{Analysis, Cause, Decl, FileId, Pairing};
use crate::change::source::syntax::{Kind, TokenKind};
use crate::change::source::words::Usage;
use crate::git::is_rust;

/// A word that reads a place in the source, in a file that also holds one of the words after it.
const READERS: &[(&str, &[&str])] = &[
    ("caller", &["Location"]),
    ("location", &["set_hook", "update_hook", "PanicHookInfo", "PanicInfo"]),
    ("capture", &["Backtrace"]),
    ("force_capture", &["Backtrace"]),
];

impl<'a> Analysis<'a> {
    pub(super) fn note_shifted(&mut self, pairing: &Pairing<'a>) {
        let places = |decl: Decl<'a>| {
            let tokens = &decl.outline.tokens;
            decl.tokens.clone().filter(|&at| !tokens.list[at].inert).map(|at| tokens.start(at))
        };
        let shifted = pairing.kept.iter().filter(|(old, new)| !new.is_container() && !places(*old).eq(places(*new)));
        self.shifted.extend(shifted.map(|(_, new)| new));
    }

    pub(super) fn follow_shifted_lines(&mut self) {
        let Some(first) = self.shifted.iter().copied().min_by_key(|decl| (decl.file, decl.index)) else { return };
        let cause = self.findings.tentative_edit(first.file, first.line(), "code moved to other lines".to_owned());
        for name in ["line", "column"] {
            self.follow(
                Target { form: Form::Macro, ..self.target(first, name, Area::Everywhere, Effect::Position) },
                cause,
            );
        }
        let words = &self.sources.words;
        let shifted_files: BTreeSet<_> = self.shifted.iter().map(|decl| decl.file).collect();
        for stem in shifted_files.iter().filter_map(|&file| self.sources[file].stem()).collect::<BTreeSet<_>>() {
            words.files(stem, Usage::PlaceStem).iter().for_each(|&file| self.follow_quoted_place(file, stem, cause));
        }
        for (reader, signs) in READERS {
            let mut files: Vec<_> = signs.iter().flat_map(|sign| words.files(sign, Usage::Any)).copied().collect();
            files.retain(|file| words.files(reader, Usage::Any).binary_search(file).is_ok());
            // A place passes between a file and those that it calls, or that call it.
            let crates = self.crates;
            files.retain(|&file| {
                shifted_files.iter().any(|&other| crates.can_see(file, other) || crates.can_see(other, file))
            });
            for file in files {
                self.affect_mentions(file, reader, "a place is read by", cause, |decl, at| {
                    matches!(decl.outline.tokens.before(at, 1), "::" | ".") && decl.outline.tokens.text(at + 1) == "("
                });
            }
        }
    }

    /// A string such as `main.rs:12` is likely compared with a panic's message or a log, which libraries write.
    fn follow_quoted_place(&mut self, file: FileId, stem: &str, cause: Cause) {
        if !is_rust(&self.sources[file].path) {
            let cause = self.findings.step(cause, format!("a place is quoted in {}", self.file_label(file)));
            self.findings.snapshots.push((file, cause));
            for (includer, at) in self.includes.includers(self.sources, file) {
                self.affect(includer, at, cause);
            }
            return;
        }
        for (decl, at) in self.tokens_containing(file, &format!("{stem}.rs:")) {
            let cause = self.findings.step(cause, format!("a place is quoted by {}", decl.label()));
            // Documentation among a macro's arguments may end up in its code, but alters nothing that it declares.
            match (decl.outline.tokens.list[at].kind, &decl.item().kind) {
                (TokenKind::Doc, Kind::Invocation) => self.watch_invocation(decl, cause),
                _ => self.affect(decl, at, cause),
            }
        }
    }

    /// Every item of `file` in which `word` stands as `is_meant` wants is changed.
    pub(super) fn affect_mentions(
        &mut self,
        file: FileId,
        word: &str,
        how: &str,
        cause: Cause,
        is_meant: impl Fn(Decl<'a>, usize) -> bool,
    ) {
        let Some(outline) = self.head(file) else { return self.follow_into_fragment(file, cause) };
        for &at in outline.mentions(word) {
            let decl = outline.owner(at).map(|index| Decl::head(file, outline, index));
            if let Some(decl) = decl.filter(|&decl| decl.import().is_none() && is_meant(decl, at)) {
                let cause = self.findings.step(cause, format!("{how} {}", decl.label()));
                self.affect(decl, at, cause);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::change::source::tests::assert_watched;

    #[test]
    fn moved_code_changes_for_those_who_read_places() {
        assert_watched(&[
            ("fn f() { line!(); }«|\n» fn g() { line!(); } fn h() {}", "g"),
            ("macro_rules! m { () => { line!() } } fn f() { m!(); }«|\n» fn g() { m!(); }", "g"),
            ("fn f() { Location::caller(); }«|\n» fn g() {}", "f"),
            ("fn f() { \"at lib.rs:2\"; }«|\n» fn g() {}", "f"),
            ("cfg_if! { /** At lib.rs:2. */ struct A; } fn f() { A; }«|\n» fn g() {}", "cfg_if"),
            ("cfg_if! { const A: &str = \"lib.rs:2\"; } fn f() { A; }«|\n» fn g() {}", "cfg_if · f"),
        ]);
    }
}
