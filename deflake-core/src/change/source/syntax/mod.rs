//! Rust source as tokens, items and statements. Only this module knows syn.

mod attributes;
mod body;
mod item;
mod outline;
mod reader;
mod tokens;
mod typed;
pub mod wrappers;

pub use body::{Body, Surroundings};
pub use item::{Function, Impl, Import, Item, Kind, Visibility};
pub use outline::Outline;
pub use tokens::{SyntaxError, TokenKind, Tokens, canonical, lex, normalise, with_deep_stack};

/// Types, traits, variants and constants are; functions, variables and modules are not.
pub fn is_capitalised(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}
