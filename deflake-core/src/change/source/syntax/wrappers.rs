//! Macros such as tokio's `cfg_rt!`, which only put a condition on each item that they are given.
//!
//! Their arguments are read as ordinary items. Any other macro may make anything of its arguments.

use std::collections::BTreeSet;

use super::{Tokens, lex};
use crate::change::source::known;

/// Their names.
pub type Wrappers = BTreeSet<String>;

/// The macros of which every definition in `source` is such a one. Must run under [`super::with_deep_stack`].
pub fn defined_in(source: &str) -> Wrappers {
    let _spans = super::tokens::LiveSpans::hold();
    let Ok((tokens, _)) = lex(source) else { return Wrappers::new() };
    let names = tokens.all().filter(|&at| tokens.before(at, 2) == "macro_rules" && tokens.before(at, 1) == "!");
    let (plain, others): (Vec<_>, Vec<_>) = names.partition(|&at| only_wraps(&tokens, at + 1).is_some());
    let has_rival = |name: &&str| others.iter().any(|&at| tokens.text(at) == *name);
    plain.into_iter().map(|at| tokens.text(at)).filter(|name| !has_rival(name)).map(str::to_owned).collect()
}

/// Whether the rules at `open` are `{ ($($i:item)*) => { $(#[cfg(…)] $i)* } }`.
fn only_wraps(tokens: &Tokens, open: usize) -> Option<()> {
    let skip = |at: usize, pattern: &str| {
        pattern.split(' ').try_fold(at, |at, expected| (tokens.text(at) == expected).then_some(at + 1))
    };
    let variable = tokens.text(skip(open, "{ ( $ ( $")?);
    let mut at = skip(open, &format!("{{ ( $ ( $ {variable} : item ) * ) => {{ $ ("))?;
    while let Some(name) = skip(at, "# [") {
        at = tokens.after_group(name - 1);
        let is_harmless = |at: usize| {
            known::INERT_ATTRIBUTES.has(tokens.text(at)) && !matches!(tokens.text(at + 2), "always" | "test")
        };
        let is_condition = match tokens.text(name) {
            "cfg" => true,
            "cfg_attr" => after_commas(tokens, name + 2..at - 2).all(is_harmless),
            _ => is_harmless(name),
        };
        is_condition.then_some(())?;
    }
    let end = skip(at, &format!("$ {variable} ) * }}"))?;
    skip(end, "}").or(skip(end, "; }")).map(drop)
}

/// The places in `range` that follow a comma outside any brackets.
fn after_commas(tokens: &Tokens, range: std::ops::Range<usize>) -> impl Iterator<Item = usize> {
    let next = |&at: &usize| Some(if tokens.text(at) == "(" { tokens.after_group(at) } else { at + 1 });
    let outer = std::iter::successors(Some(range.start), next).take_while(move |at| range.contains(at));
    outer.filter(|&at| tokens.before(at, 1) == ",")
}

#[cfg(test)]
mod tests {
    use crate::change::source::tests::assert_watched;

    #[test]
    fn items_in_a_wrapper_are_ordinary_items() {
        let with = |attributes: &str, code: &str| {
            format!("{code}\n-- m.rs\nmacro_rules! only {{ ($($i:item)*) => {{ $({attributes} $i)* }} }}")
        };
        let plain = "#[cfg(unix)] #[cfg_attr(all(a, b), doc(cfg(unix)))]";
        let body = "only! { pub fn f() { a(«1|2»); } } fn g() { f(); }";
        assert_watched(&[
            (&with(plain, body), "a(2);"),
            (&with(plain, "struct A; impl A { only! { const N: u8 = «1|2»; } } fn f() { A::N; } fn g() {}"), "f"),
            (&with(plain, "«only! { fn f() {} }|fn f() {}» fn g() { f(); } fn h() {}"), "f · g"),
            (&with("#[cfg_attr(unix, memoise)]", body), "only · macro_rules · g"),
            (&with("#[inline(always)]", body), "only · macro_rules · g"),
            (&with(plain, &format!("other::{body}")), "other · macro_rules · g"),
            (&with("#[cfg(«unix|windows»)]", "only! { fn f() {} } fn g() { f(); }"), "only · macro_rules · g"),
        ]);
    }
}
