//! What an item's attributes mean for the analysis.

use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, Lit, Meta, Token};

use crate::change::source::known;

#[derive(Clone, Debug, Default)]
pub struct Marks {
    pub test: bool,
    /// `#[inline(always)]` or `#[naked]`: its code may run and leave no line of its own.
    pub inlined: bool,
    /// It acts without being named: an allocator, a constructor, an exported symbol.
    pub linkage: bool,
    /// A procedural macro reads it, and may make anything of any of its tokens.
    pub rewritten: bool,
    /// `#[macro_export]` or `#[macro_use]`.
    pub shares_macros: bool,
    /// The values of `#[path]`, under any condition.
    pub paths: Vec<String>,
    /// Its `cfg` attributes, which tell apart items of one name.
    pub conditions: String,
}

impl Marks {
    pub fn of(attributes: &[Attribute]) -> Self {
        let mut marks = Self::default();
        for attribute in attributes.iter().filter(|attribute| !attribute.path().is_ident("doc")) {
            for meta in unwrap(&attribute.meta).iter().filter(|meta| !is_inert_meta(meta)) {
                let name = last_name(meta.path());
                match name.as_str() {
                    name if known::ORDINARY_MACROS.has(name) => {}
                    name if known::LINKAGE_ATTRIBUTES.has(name) => marks.linkage = true,
                    // Such as `utoipa::path`: a macro that only shares a name with a built-in attribute.
                    _ if meta.path().segments.len() > 1 => marks.rewritten = true,
                    "cfg" => marks.conditions += &attribute.meta.to_token_stream().to_string().replace(' ', ""),
                    "inline" | "naked" => marks.inlined = true,
                    "macro_export" | "macro_use" => marks.shares_macros = true,
                    "path" => marks.paths.extend(string_value(meta)),
                    "derive" => {
                        let is_ordinary = |derive: &Meta| known::ORDINARY_DERIVES.has(&last_name(derive.path()));
                        marks.rewritten |= !arguments(meta).is_some_and(|derives| derives.iter().all(is_ordinary));
                    }
                    "doc" => {}
                    name => marks.rewritten |= !known::ORDINARY_ATTRIBUTES.has(name),
                }
                marks.test |= name.ends_with("test") || name == "quickcheck";
            }
        }
        marks
    }
}

/// Whether the attribute has no bearing on what compiled code does.
pub fn is_inert(attribute: &Attribute) -> bool {
    unwrap(&attribute.meta).iter().all(is_inert_meta)
}

fn is_inert_meta(meta: &Meta) -> bool {
    let first = meta.path().segments.first().map(|segment| segment.ident.to_string()).unwrap_or_default();
    let has_argument = |name| arguments(meta).is_some_and(|list| list.iter().any(|meta| meta.path().is_ident(name)));
    match first.as_str() {
        "clippy" | "rustfmt" | "diagnostic" => true,
        "inline" => !has_argument("always"),
        "doc" => !has_argument("test"),
        "feature" => arguments(meta).is_some_and(|list| list.iter().all(|it| last_name(it.path()).starts_with("doc_"))),
        name => known::INERT_ATTRIBUTES.has(name),
    }
}

/// The attributes that `meta` can stand for, through `cfg_attr` and `unsafe`.
fn unwrap(meta: &Meta) -> Vec<Meta> {
    let skipped = if meta.path().is_ident("cfg_attr") { 1 } else { 0 };
    match (skipped == 1 || meta.path().is_ident("unsafe")).then(|| arguments(meta)).flatten() {
        Some(inner) => inner.iter().skip(skipped).flat_map(unwrap).collect(),
        None => vec![meta.clone()],
    }
}

fn arguments(meta: &Meta) -> Option<Punctuated<Meta, Token![,]>> {
    let Meta::List(list) = meta else { return None };
    list.parse_args_with(Punctuated::parse_terminated).ok()
}

fn string_value(meta: &Meta) -> Option<String> {
    match &meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    }
}

pub fn last_name(path: &syn::Path) -> String {
    path.segments.last().map(|segment| name(&segment.ident)).unwrap_or_default()
}

pub fn name(ident: &syn::Ident) -> String {
    super::canonical(&ident.to_string()).to_owned()
}
