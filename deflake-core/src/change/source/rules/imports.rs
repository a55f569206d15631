//! An import binds names, passes on changes to them, and can bring a trait's methods into scope unnamed.

use std::collections::HashSet;

use super::areas::Area;
use super::dependents::{Effect, Form, Target};
use super::resolution::{is_module, is_standard};
use super::{Analysis, Cause, Decl, Side};
use crate::change::source::known;
use crate::change::source::syntax::{Import, Kind, Visibility, is_capitalised};

impl<'a> Analysis<'a> {
    /// The import was added or deleted, or may lead elsewhere.
    pub(super) fn follow_import(&mut self, decl: Decl<'a>, cause: Cause) {
        let Some(import) = decl.item().import() else { return };
        let area = self.area(decl, decl.visibility);
        if decl.name == "main" {
            return self.widen(decl, cause, "it may be a program's entry point");
        }
        if !import.is_glob {
            self.follow(self.target(decl, &decl.item().name, area, Effect::Binding), cause);
            return self.follow_methods(decl, &segments(import), decl, area, cause);
        }
        let mut exports = Vec::new();
        if self.find_exports(decl, import, &mut exports, &mut HashSet::new()).is_none() {
            let is_new = decl.side == Side::Head && self.counterparts(decl).is_empty();
            if decl.visibility != Visibility::Private && !is_new {
                return self.widen(decl, cause, "others reach what it exported by a path, and that cannot be listed");
            }
            for each in self.importers(decl, area).into_iter().filter(|each| !each.is_container() && !is_module(*each))
            {
                // Another import can depend on the glob only if its path starts with a name that the glob brings.
                if each.import().is_none_or(|other| !self.is_rooted(each, other)) {
                    self.redefine(each, Effect::Meaning, cause);
                }
            }
        }
        for (name, export) in exports {
            self.follow(self.target(decl, name, area, Effect::Binding), cause);
            match export.item().import() {
                Some(import) => self.follow_methods(export, &segments(import), decl, area, cause),
                None => self.follow_methods_of(export, decl, area, cause),
            }
        }
    }

    /// The target is named in the `use` that `last` is the last leaf of.
    pub(super) fn follow_through_imports(&mut self, target: Target<'a>, last: Decl<'a>, cause: Cause) {
        let leaves =
            (0..=last.index).rev().map(|index| last.beside(index)).take_while(|leaf| leaf.tokens == last.tokens);
        for leaf in leaves {
            let Some(import) = leaf.item().import() else { continue };
            let path = segments(import);
            self.spend(1);
            for position in (0..path.len()).filter(|&position| path[position] == target.name) {
                let is_bound = position + 1 == path.len() && !import.is_glob;
                // In the 2015 edition a path starts at the crate's root, and a macro needs no import at all.
                let may_name = position == 0 || self.path_may_name(target, leaf, &path[..position]);
                if !may_name
                    || matches!(target.form, Form::Member { .. })
                    || self.redefined.contains(&(leaf, Effect::Binding))
                {
                    continue;
                }
                let area = match is_bound && leaf.name == target.name {
                    // Whoever else sees this import is found from the target itself.
                    true => Area::tokens(leaf.file, leaf.outline.tokens.all()),
                    false => self.area(leaf, leaf.visibility),
                };
                let bound = self.target(leaf, &leaf.item().name, area, target.effect);
                if is_bound {
                    self.follow(Target { form: target.form, module: target.module, ..bound }, cause);
                    // An item's own rule follows its methods. Only another import leaves them to us.
                    if target.effect == Effect::Binding && target.form == Form::Any {
                        let area = self.area(leaf, leaf.visibility);
                        self.follow_methods(leaf, &path, leaf, area, cause);
                    }
                } else if matches!(target.form, Form::Any | Form::Module | Form::Type { .. }) {
                    let cause = self.findings.step(cause, format!("used by {}", leaf.label()));
                    self.redefine(leaf, Effect::Binding, cause);
                }
            }
        }
    }

    /// Whether the import's path starts from a place that no other import can alter.
    fn is_rooted(&self, decl: Decl<'a>, import: &Import) -> bool {
        let is_fixed = |root: &str| matches!(root, "crate" | "super") || self.crates.packages.has_crate(root);
        import.path.first().is_some_and(|root| is_fixed(root) || is_standard(decl.outline, root))
    }

    /// Whether the import's path starts in this workspace.
    pub(super) fn is_local(&mut self, decl: Decl<'a>, root: &'a str) -> bool {
        let is_here = |&index: &usize| match decl.outline.items[index].import() {
            Some(import) => {
                import.path.first().is_some_and(|first| matches!(first.as_str(), "crate" | "self" | "super"))
            }
            None => is_module(decl.beside(index)) || decl.outline.items[index].is_type(),
        };
        matches!(root, "crate" | "self" | "super")
            || self.crates.packages.has_crate(root)
            || decl.outline.named(root).iter().any(is_here)
    }

    /// Lists what a glob brings in, each name with its item. `None` if that cannot be known.
    fn find_exports(
        &mut self,
        glob: Decl<'a>,
        import: &'a Import,
        exports: &mut Vec<(&'a str, Decl<'a>)>,
        seen: &mut HashSet<Decl<'a>>,
    ) -> Option<()> {
        let (root, last) = (import.path.first()?, import.path.last()?);
        let sources = self.declared(last);
        if sources.is_empty() || !(self.is_local(glob, root) || is_capitalised(root)) {
            return None;
        }
        for &source in sources.iter().filter(|&&source| seen.insert(source)).collect::<Vec<_>>() {
            let items: Vec<Decl> = match &source.item().kind {
                Kind::Type { variants } => {
                    exports.extend(variants.iter().map(|variant| (variant.as_str(), source)));
                    continue;
                }
                Kind::InlineModule => source.children().collect(),
                Kind::FileModule => {
                    self.module_items(source)?.into_iter().filter(|item| item.parent.is_none()).collect()
                }
                Kind::Alias | Kind::Import(_) => return None,
                _ => continue,
            };
            self.spend(items.len());
            // A module's descendants can import its private items too.
            let sees_private = matches!(root.as_str(), "crate" | "super");
            for item in items {
                match &item.item().kind {
                    Kind::Invocation | Kind::Other => return None,
                    Kind::InlineModule if item.name.is_empty() => return None,
                    Kind::Impl(_) => {}
                    _ if item.visibility == Visibility::Private && !sees_private => {}
                    Kind::Import(inner) if inner.is_glob => self.find_exports(item, inner, exports, seen)?,
                    _ => exports.push((&item.item().name, item)),
                }
            }
        }
        Some(())
    }

    /// If `decl` imports a trait by `path`, a method call in the area of `user` may now mean another method.
    pub(super) fn follow_methods(
        &mut self,
        decl: Decl<'a>,
        path: &[&'a str],
        user: Decl<'a>,
        area: Area,
        cause: Cause,
    ) {
        let (Some(&root), Some(&name)) = (path.first(), path.last()) else { return };
        if path.iter().rev().nth(1).is_some_and(|owner| is_capitalised(owner)) {
            return; // A variant.
        }
        let declared = self.declared(name);
        let is_standard = is_standard(decl.outline, root);
        declared.iter().filter(|_| !is_standard).for_each(|&each| self.follow_methods_of(each, user, area, cause));
        if let Some(methods) = known::standard_methods(name).filter(|_| is_standard) {
            for method in methods.split(' ') {
                let target = self.target(user, method, area, Effect::Binding);
                self.follow(Target { form: Form::Member { owner: None, is_method: true }, ..target }, cause);
                self.follow(Target { form: Form::Macro, ..target }, cause);
            }
            return;
        }
        let is_unknown_trait = match is_standard {
            true => known::STANDARD_TRAITS.has(name) || name.ends_with("Ext"),
            false if self.is_local(decl, root) && !declared.is_empty() => {
                declared.iter().any(|each| each.import().is_some())
            }
            false => {
                is_capitalised(name)
                    && name.contains(char::is_lowercase)
                    && !is_used_as_type(decl.outline, if decl.import().is_some() { &decl.item().name } else { name })
            }
        };
        if is_unknown_trait {
            let cause = self.findings.step(cause, "its methods may be called unnamed".to_owned());
            for each in self.importers(user, area) {
                match each.kind {
                    Kind::Function(_) => self.rebuild(each, cause),
                    Kind::Value if is_standard => self.findings.watch(each, cause),
                    Kind::Value | Kind::Invocation => self.redefine(each, Effect::Meaning, cause),
                    _ => {}
                }
            }
        }
    }

    fn follow_methods_of(&mut self, imported: Decl<'a>, user: Decl<'a>, area: Area, cause: Cause) {
        for member in imported.children().filter(|_| imported.kind == Kind::Trait) {
            let form = Form::Member { owner: None, is_method: true };
            self.follow(Target { form, ..self.target(user, &member.item().name, area, Effect::Binding) }, cause);
        }
    }

    /// The items in `area` that see what `decl` imports without importing it by name.
    fn importers(&mut self, decl: Decl<'a>, area: Area) -> Vec<Decl<'a>> {
        let files: Vec<_> = match area {
            Area::Nowhere => Vec::new(),
            Area::Tokens { file, .. } => vec![file],
            _ => self.sources.ids().filter(|&file| self.covers(area, file)).collect(),
        };
        self.spend(files.len());
        let mut found = Vec::new();
        for file in files {
            let is_own = file == decl.file && decl.side != Side::Unbuilt;
            if is_own || self.includes.shares_scope(file) || self.sources[file].head.text().contains('*') {
                let is_importer =
                    |outline: &&super::Outline| is_own || outline.has_outer_glob || self.includes.shares_scope(file);
                if self.head(file).filter(is_importer).is_some() {
                    found.extend(self.items_of(file).filter(|item| area.range().contains(&item.tokens.start)));
                }
            }
        }
        self.spend(found.len());
        found
    }
}

fn segments(import: &Import) -> Vec<&str> {
    import.path.iter().map(String::as_str).collect()
}

/// Whether the file uses the imported name where no trait can stand.
fn is_used_as_type(outline: &super::Outline, name: &str) -> bool {
    let tokens = &outline.tokens;
    outline.mentions(name).iter().any(|&at| {
        let is_parameter =
            tokens.before(at, 1) == ":" && at >= 2 && tokens.word(at - 2).is_some_and(|name| !is_capitalised(name));
        tokens.text(at + 1) != "::"
            && (is_parameter || matches!(tokens.before(at, 1), "->" | "&" | "mut" | "for" | "<"))
    })
}

#[cfg(test)]
mod tests {
    use crate::change::source::tests::assert_watched;

    #[test]
    fn an_import_changes_what_its_names_mean() {
        assert_watched(&[
            ("use std::cmp::{«min, max|max, min»}; fn f() { min(); }", ""),
            ("use std::cmp::«min|max» as pick; fn f() { pick(); } fn g() {}", "f"),
            ("const N: u8 = «1|2»; use self::N as M; fn f() { M; }", "f"),
            ("mod a { pub fn x() {} } mod b { pub fn x() {} } use «a|b»::*; fn f() { x(); } fn g() {}", "f"),
            ("enum E { A = «1|2», B } use E::*; fn f() { B; } fn g() {}", "E · f"),
            ("mod m { «|use other::*;» fn f() {} } fn g() {}", "f"),
            ("pub mod m { pub use std::«f32|f64»::consts::*; } fn f() { m::PI; }", "widened"),
            ("mod core; use core::*; fn f() { N; }\n-- core.rs\npub const N: u8 = «1|2»;", "f"),
        ]);
    }

    #[test]
    fn a_trait_brings_its_methods() {
        assert_watched(&[
            (
                "mod a { pub trait T { fn go(&self); } } «|use a::T as _;» fn f() { x.go(); } fn g() { x.stop(); \
                 }",
                "f",
            ),
            ("«|use std::borrow::Borrow;» fn f() { x.borrow(); }", "f"),
            ("«|use std::collections::HashMap;» fn f() { x.borrow(); }", ""),
            ("«|use other::Helpers;» fn f() { x.go(); }", "f"),
        ]);
    }
}
