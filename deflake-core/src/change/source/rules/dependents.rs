//! Whatever mentions a name whose meaning changed is changed too, transitively.

use std::collections::HashSet;

use super::areas::Area;
use super::{Analysis, Cause, Decl, FileId, Level, Outline};
use crate::change::source::syntax::{Kind, Visibility};
use crate::change::source::words::Usage;

/// For how many types one analysis works out who can hold them. Past that, anybody can.
const MOST_HOLDER_SETS: usize = 32;

/// What happened to a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// It may refer to another item now.
    Binding,
    /// It refers to the same item, which differs.
    Meaning,
    /// It is a `const fn` with another body, which matters here only where the compiler runs it.
    Evaluation,
    /// It is a macro that yields the place of its call, which matters only where that has moved.
    Position,
}

/// How a name is written where it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form<'a> {
    /// Bound by an import or a macro, to we know not what.
    Any,
    /// A function, const or static.
    Value,
    /// A trait, an alias or, if nominal, a struct, enum or union.
    Type {
        is_nominal: bool,
    },
    Module,
    Macro,
    /// Of a trait, or of an inherent impl of `owner`.
    Member {
        owner: Option<&'a str>,
        is_method: bool,
    },
}

/// A name to be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target<'a> {
    pub name: &'a str,
    pub form: Form<'a>,
    pub effect: Effect,
    pub area: Area,
    /// Where it is declared or imported, and so needs no path.
    pub file: FileId,
    pub module: &'a str,
}

impl<'a> Analysis<'a> {
    pub(super) fn follow(&mut self, target: Target<'a>, cause: Cause) {
        if target.area != Area::Nowhere && target.name != "_" && self.followed.insert(target) {
            self.pending.push_back((target, cause));
        }
    }

    pub(super) fn follow_names(&mut self) {
        while let Some((target, cause)) = self.pending.pop_front().filter(|_| self.effort_left > 0) {
            if let (Area::Tokens { file, .. } | Area::Crate(file) | Area::Dependents(file), Some(widened)) =
                (target.area, self.findings.first_widened())
                && self.crates.goes_with(file, widened)
            {
                // All that can see the name counts as changed already.
                continue;
            }
            if let Form::Member { owner: Some(owner), .. } = target.form
                && self.is_redefined_type(owner)
            {
                // Nobody can use the member without holding the type, and all who do are changed already.
                continue;
            }
            if matches!(target.area, Area::Dependents(_)) {
                self.findings.names.push((target.name, target.effect == Effect::Evaluation, cause));
            }
            self.follow_into_unread(target, cause);
            let words = &self.sources.words;
            let usage = if target.effect == Effect::Position { Usage::Invoked } else { Usage::Any };
            let (mut files, definers) = (words.files(target.name, usage), words.files("macro_rules", Usage::Any));
            let own_and_definers: Vec<_>;
            if let Area::Tokens { file, .. } = target.area
                && definers.len() < files.len()
            {
                let others = definers.iter().filter(|&&other| other != file && files.binary_search(&other).is_ok());
                own_and_definers = others.copied().chain([file]).collect();
                files = &own_and_definers;
            }
            self.spend(files.len());
            for &file in files {
                let is_covered = self.covers(target.area, file);
                // A macro's definition may stand anywhere, as its names are looked up where it is called.
                if is_covered || (self.crates.is_compiled(file) && definers.binary_search(&file).is_ok()) {
                    match self.head(file) {
                        Some(outline) => self.follow_in_file(target, file, outline, is_covered, cause),
                        None if is_covered => self.follow_into_fragment(file, cause),
                        None => {}
                    }
                }
            }
        }
    }

    fn is_redefined_type(&mut self, name: &'a str) -> bool {
        let is_redefined = |analysis: &Self, decl: Decl<'a>| {
            [Effect::Binding, Effect::Meaning].iter().any(|&effect| analysis.redefined.contains(&(decl, effect)))
        };
        let types = self.declared(name);
        let mut current = types.iter().filter(|decl| decl.side == super::Side::Head).peekable();
        current.peek().is_some()
            && current.all(|&decl| decl.is_type() && is_redefined(self, decl))
            && self.makers_of(name).is_empty()
    }

    fn follow_in_file(
        &mut self,
        target: Target<'a>,
        file: FileId,
        outline: &'a Outline,
        is_covered: bool,
        cause: Cause,
    ) {
        let mentions = outline.mentions(target.name);
        self.spend(mentions.len());
        for &at in mentions {
            let Some(decl) = outline.owner(at).map(|index| Decl::head(file, outline, index)) else { continue };
            let is_inside = is_covered && target.area.range().contains(&at);
            if decl.import().is_some() {
                if is_inside {
                    self.follow_through_imports(target, decl, cause);
                }
            } else if is_inside {
                if self.matters(target, decl, at) && self.may_name(target, decl, at) {
                    self.reach(target, decl, at, cause);
                }
            } else if decl.kind == Kind::Macro
                && (target.form == Form::Macro || !is_hygienic(outline, at))
                && self.may_name(target, decl, at)
            {
                let cause = self.findings.step(cause, format!("used by {}", decl.label()));
                let calls = self.target(decl, &decl.item().name, target.area, Effect::Meaning);
                self.follow(Target { form: Form::Macro, ..calls }, cause);
            }
        }
    }

    fn matters(&self, target: Target<'a>, decl: Decl<'a>, at: usize) -> bool {
        let token = decl.outline.tokens.list[at];
        match target.effect {
            Effect::Binding | Effect::Meaning => true,
            Effect::Evaluation => token.constant || token.verbatim || decl.function().is_none_or(|each| each.is_const),
            Effect::Position => decl.kind == Kind::Macro || self.shifted.contains(&decl),
        }
    }

    /// The token at `at`, in `decl`, names the target.
    fn reach(&mut self, target: Target<'a>, decl: Decl<'a>, at: usize, cause: Cause) {
        let token = decl.outline.tokens.list[at];
        let is_in_body = decl.function().is_some() && decl.body.contains(&at);
        let is_known =
            self.redefined.contains(&(decl, Effect::Meaning)) || (is_in_body && self.rebuilt.contains(&decl));
        if is_known && target.form != Form::Macro {
            return;
        }
        let cause = self.findings.step(cause, format!("used by {}", decl.label()));
        self.findings.raise(cause, Level::Item);
        match &decl.item().kind {
            Kind::Function(_)
                if target.effect == Effect::Evaluation && is_in_body && !token.constant && !token.verbatim =>
            {
                self.follow_item(decl, Effect::Evaluation, cause);
            }
            Kind::Macro if target.effect == Effect::Position => self.follow_item(decl, Effect::Position, cause),
            Kind::Impl(header) => {
                // An impl applies to the same types as before, whatever happens inside those that it is written for.
                // Inference can supply a trait's argument unnamed, and the trait's own methods then depend on it.
                let traits = header.implements.as_ref().map(|name| self.declared(name)).unwrap_or_default();
                let subject = if traits.iter().any(|each| each.kind == Kind::Trait) {
                    &header.self_type
                } else {
                    &header.subject
                };
                let is_subject = match target.form {
                    Form::Type { is_nominal: true } => subject.contains(&at),
                    _ => at < header.self_type.start && header.implements.as_deref() == Some(target.name),
                };
                match is_subject && target.effect == Effect::Meaning && !decl.marks.rewritten {
                    true => self.follow_members(decl, cause),
                    false => self.redefine(decl, Effect::Meaning, cause),
                }
            }
            _ => self.affect(decl, at, cause),
        }
        if is_in_body && target.form == Form::Macro {
            self.follow_impls_in_body(decl, at..at + 1, cause);
        }
    }

    /// The token at `at`, in `decl`, means something else.
    pub(super) fn affect(&mut self, decl: Decl<'a>, at: usize, cause: Cause) {
        match decl.function().is_some() && decl.body.contains(&at) {
            true => self.rebuild(decl, cause),
            false => self.redefine(decl, Effect::Meaning, cause),
        }
    }

    /// Whether `decl` can come by a value of the type named `owner`. This keeps one type's `len` from reaching the
    /// callers of every other `len`.
    pub(super) fn can_hold(&mut self, decl: Decl<'a>, owner: &'a str) -> bool {
        let Some(sets) = &self.holders else { return true };
        if !sets.contains_key(owner) && sets.len() < MOST_HOLDER_SETS {
            let holders = self.find_holders(owner);
            self.holders.get_or_insert_default().insert(owner, holders);
        }
        let holders = self.holders.as_ref().and_then(|sets| sets.get(owner)?.as_ref());
        decl.kind == Kind::Macro
            || decl.kind == Kind::Invocation
            || holders.is_none_or(|holders| holders.contains(&decl))
    }

    /// The holders of a type are the items that a change to it would reach.
    fn find_holders(&mut self, owner: &'a str) -> Option<HashSet<Decl<'a>>> {
        let types = self.declared(owner);
        if types.is_empty() || !types.iter().all(|decl| decl.is_type()) || !self.makers_of(owner).is_empty() {
            return None;
        }
        let mut trial = Self::blank(self.sources, self.crates, self.includes.clone(), self.effort_left / 4);
        trial.memo = std::mem::take(&mut self.memo);
        for &decl in types.iter() {
            let cause = trial.findings.edit(decl.file, 1, Level::Item, String::new());
            trial.redefined.insert((decl, Effect::Meaning));
            let area = trial.area(decl, Visibility::Public);
            let target = trial.target(decl, owner, area, Effect::Meaning);
            trial.follow(Target { form: Form::Type { is_nominal: true }, ..target }, cause);
            if decl.marks.rewritten {
                trial.follow_generated_names(decl, cause);
            }
        }
        trial.follow_names();
        self.memo = trial.memo;
        self.spend(self.effort_left / 4 - trial.effort_left);
        (trial.effort_left > 0 && trial.findings.first_widened().is_none()).then_some(trial.findings.watched)
    }
}

/// Whether a name in a macro's definition is looked up from the macro's own crate, or is one of its variables.
fn is_hygienic(outline: &Outline, at: usize) -> bool {
    let tokens = &outline.tokens;
    let root = (0..=at).rev().step_by(2).find(|&segment| tokens.before(segment, 1) != "::").unwrap_or(at);
    tokens.before(root, 1) == "$" && (root == at || tokens.text(root) == "crate")
}

#[cfg(test)]
mod tests {
    use crate::change::source::tests::assert_watched;

    #[test]
    fn a_change_travels_through_interfaces_and_stops_at_bodies() {
        assert_watched(&[
            ("const A: u8 = «1|2»; const B: u8 = A; fn f() { B; } fn g() { f(); }", "f"),
            (
                "struct A(«u8|u16»); struct B(A); fn make() -> B {} fn f() { make(); } fn g() { f(); }",
                "A · B · make · f",
            ),
            ("const W: usize = «1|2»; fn f() { format!(\"{:0W$}\", 1); } fn g() { \"{W}\"; }", "f"),
            ("const é: u8 = «1|2»; fn f() { r#é; }", "f"),
        ]);
    }

    #[test]
    fn a_common_name_reaches_only_the_holders_of_its_type() {
        assert_watched(&[
            (
                "struct A(«u8|u16»); impl A { fn new() -> A {} } fn f() { A::new(); } fn g() { Vec::new(); }",
                "A · new · f",
            ),
            (
                "struct A; impl A { fn len(&self) -> «u8|u16» {} } fn make() -> A {} fn f() { make().len(); } fn \
                 g(v: &str) { v.len(); }",
                "len · f",
            ),
            (
                "struct A; type B = A; impl A { fn new(_: «u8|u16») {} } fn f() { B::new(1); } fn g() { \
                 C::new(1); }",
                "new · f",
            ),
        ]);
    }
}
