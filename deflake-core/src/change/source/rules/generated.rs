//! A procedural macro may declare names that the source never declares, such as `ConfigBuilder` for `Config`.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::dependents::Effect;
use super::{Analysis, Cause, Decl};
use crate::change::source::syntax::{Visibility, is_capitalised};
use crate::change::source::words;

/// The names of types and constants. Generated functions need no name: their code bears the lines of the item.
pub struct Vocabulary<'a> {
    /// Every one in the workspace, after its [`fold`].
    all: Vec<(String, &'a str)>,
    /// Those that the workspace's own procedural macros spell in their output.
    spelled: BTreeSet<&'a str>,
}

/// The same for `HttpPort` and `HTTP_PORT`.
pub(super) fn fold(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

impl<'a> Analysis<'a> {
    fn vocabulary(&mut self) -> Rc<Vocabulary<'a>> {
        let (sources, crates) = (self.sources, self.crates);
        let words = |file| words::split(sources[file].head.text()).map(|(word, _)| word);
        let read = || {
            let files = sources.ids().filter(|&file| crates.is_compiled(file));
            let all: BTreeSet<&str> = files.flat_map(words).filter(|word| is_capitalised(word)).collect();
            let pairs = crates.macro_files().flat_map(|file| words(file).zip(words(file).skip(1)));
            let spelled =
                pairs.filter(|(keyword, _)| matches!(*keyword, "const" | "static" | "struct" | "enum" | "type"));
            let all = all.into_iter().map(|word| (fold(word), word)).collect();
            Rc::new(Vocabulary { all, spelled: spelled.map(|(_, name)| name).collect() })
        };
        self.memo.vocabulary.get_or_insert_with(read).clone()
    }

    /// A procedural macro reads the item, which changed.
    pub(super) fn follow_generated_names(&mut self, decl: Decl<'a>, cause: Cause) {
        self.findings.watch(decl, cause);
        let vocabulary = self.vocabulary();
        let stem = fold(decl.as_impl().and_then(|header| header.owner.as_deref()).unwrap_or(&decl.name));
        let derived = vocabulary.all.iter().filter(|(folded, _)| !stem.is_empty() && folded.contains(&stem));
        self.spend(vocabulary.all.len() / 16);
        // As in `#[strum_discriminants(name(Kind))]`.
        let tokens = &decl.outline.tokens;
        let attributes = decl.tokens.clone().take_while(|&at| tokens.list[at].quoted);
        let requested = attributes.filter(|&at| tokens.before(at, 1) == "=" || tokens.before(at, 2) == "name");
        let requested = requested.flat_map(|at| tokens.names(at)).filter(|name| is_capitalised(name));
        let area = self.area(decl, Visibility::Public);
        for name in derived.map(|(_, name)| *name).chain(requested).chain(vocabulary.spelled.iter().copied()) {
            let is_written = self
                .declared(name)
                .iter()
                .any(|each| each.file == decl.file || !self.crates.macro_files().any(|file| file == each.file));
            if !is_written {
                self.follow(self.target(decl, name, area, Effect::Meaning), cause);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::change::source::tests::assert_watched;

    #[test]
    fn a_procedural_macro_sees_and_may_declare_more() {
        assert_watched(&[
            ("#[derive(Builder)] struct A(«u8|u16»); fn f() { ABuilder::new(); } fn g() { Other::new(); }", "# · f"),
            ("#[derive(Parser)] struct A { «/** Old. */|/** New. */» x: u8 } fn f() { A; }", "# · f"),
            ("#[derive(Debug)] struct A { «/** Old. */|/** New. */» x: u8 } fn f() { A; }", ""),
            ("/** «Old|New». */ #[utoipa::path(get)] fn a() {} fn f() { a(); }", "/** New. */ · f"),
            (
                "#[derive(Builder)] struct A; impl A { «fn len(&self) {}|» } fn f() { ABuilder::new().build().len(); }",
                "f",
            ),
            ("#[memoise] fn a() { «1|2» } fn f() { a(); }", "# · f"),
        ]);
    }
}
