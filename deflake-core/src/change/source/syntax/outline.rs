//! A parsed file: its items, and where it mentions each name.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use syn::visit::Visit;

use super::reader::Reader;
use super::wrappers::Wrappers;
use super::{Item, Kind, SyntaxError, Tokens, lex};
use crate::change::source::known;

#[derive(Debug)]
pub struct Outline {
    pub tokens: Tokens,
    /// In source order, each before those that it holds.
    pub items: Vec<Item>,
    /// The tokens of each closure and async block, in order of their starts.
    pub deferred: Vec<Range<usize>>,
    /// Of the file's inner attributes.
    pub attributes_hash: u64,
    /// Whether a glob import may bring in names from another file of the workspace.
    pub has_outer_glob: bool,
    /// For each token, the innermost item that holds it.
    owners: Vec<Option<u32>>,
    mentions: HashMap<Box<str>, Vec<usize>>,
    by_name: HashMap<Box<str>, Vec<usize>>,
    by_key: HashMap<u64, Vec<usize>>,
}

fn append(map: &mut HashMap<Box<str>, Vec<usize>>, name: &str, place: usize) {
    match map.get_mut(name) {
        Some(places) => places.push(place),
        None => drop(map.insert(name.into(), vec![place])),
    }
}

impl Outline {
    /// Must run under [`super::with_deep_stack`].
    pub fn parse(source: &str, wrappers: &Wrappers) -> Result<Self, SyntaxError> {
        let _spans = super::tokens::LiveSpans::hold();
        let (mut tokens, stream) = lex(source)?;
        let file: syn::File = syn::parse2(stream).map_err(|_| SyntaxError::Invalid)?;
        let mut reader = Reader::new(&mut tokens, wrappers);
        reader.visit_file(&file);
        let Reader { items, deferred, .. } = reader;
        let mut outline = Self {
            owners: vec![None; tokens.list.len()],
            tokens,
            items,
            deferred,
            attributes_hash: 0,
            has_outer_glob: false,
            mentions: HashMap::new(),
            by_name: HashMap::new(),
            by_key: HashMap::new(),
        };
        outline.index();
        outline.has_outer_glob = outline.find_outer_glob();
        Ok(outline)
    }

    fn index(&mut self) {
        for (index, item) in self.items.iter().enumerate() {
            self.owners[item.tokens.clone()].fill(Some(index as u32));
            append(&mut self.by_name, &item.name, index);
        }
        for at in self.tokens.all() {
            self.tokens.names(at).for_each(|name| append(&mut self.mentions, name, at));
        }
        let attributes = 0..self.items.first().map_or(self.owners.len(), |item| item.tokens.start);
        self.attributes_hash = self.hash(attributes, None, false);
        for index in 0..self.items.len() {
            let item = &self.items[index];
            let (interface_hash, body_hash) = match &item.kind {
                Kind::Function(_) => (
                    self.hash(item.tokens.start..item.body.start, Some(index), true),
                    self.hash(item.body.clone(), Some(index), true),
                ),
                Kind::Import(import) => {
                    let tree = item.tokens.clone().find(|&at| self.tokens.text(at) == "use").unwrap_or(0);
                    let prefix = self.hash(item.tokens.start..tree, self.owner(tree), false);
                    (hash_of((prefix, self.tokens.text(tree + 1) == "::", &import.path)), 0)
                }
                _ => (self.hash(item.tokens.clone(), Some(index), !item.is_container()), 0),
            };
            let parent = item.parent.map(|parent| &self.items[parent]);
            let header = match item.kind {
                Kind::Impl(_) | Kind::Import(_) => interface_hash,
                Kind::InlineModule if item.name.is_empty() => interface_hash,
                _ => 0,
            };
            let key = hash_of((parent.map(|parent| parent.key), item.noun, &item.name, &item.marks.conditions, header));
            self.by_key.entry(key).or_default().push(index);
            let item = &mut self.items[index];
            (item.key, item.interface_hash, item.body_hash) = (key, interface_hash, body_hash);
        }
    }

    fn find_outer_glob(&self) -> bool {
        let leaves_file = |&index: &usize| {
            let path = self.items[index].import().map_or(&[][..], |import| &import.path);
            let holders = std::iter::successors(self.items[index].parent, |&parent| self.items[parent].parent);
            let depth = holders.filter(|&holder| self.items[holder].kind == Kind::InlineModule).count();
            let stays_inside = path.len() <= depth && path.iter().all(|segment| segment == "super");
            !stays_inside
                && !path.first().is_some_and(|root| known::STANDARD_CRATES.has(root) && self.named(root).is_empty())
        };
        let in_macro = |at: usize| self.tokens.list[at].verbatim && self.tokens.text(at) == "*";
        self.named("*").iter().any(leaves_file)
            || self.tokens.all().any(|at| in_macro(at) && self.tokens.before(at, 1) == "::")
    }

    /// Hashes the tokens of `owner` in `range`. An item among them counts by its name if `placed`, else not at all.
    fn hash(&self, range: Range<usize>, owner: Option<usize>, placed: bool) -> u64 {
        let (mut hasher, mut at) = (DefaultHasher::new(), range.start);
        while at < range.end {
            match self.owner(at).filter(|&inner| Some(inner) != owner).map(|inner| &self.items[inner]) {
                Some(inner) => {
                    if placed {
                        (inner.noun, &inner.name).hash(&mut hasher);
                    }
                    at = inner.tokens.end;
                }
                None => {
                    self.tokens.hash(at, &mut hasher);
                    at += 1;
                }
            }
        }
        hasher.finish()
    }

    /// Hashes some tokens of the function at `index`.
    pub fn hash_in(&self, index: usize, range: Range<usize>) -> u64 {
        self.hash(range, Some(index), true)
    }

    /// The innermost item that holds the token.
    pub fn owner(&self, at: usize) -> Option<usize> {
        self.owners[at].map(|index| index as usize)
    }

    /// The tokens that may refer to `name`, in order.
    pub fn mentions(&self, name: &str) -> &[usize] {
        self.mentions.get(name).map_or(&[], Vec::as_slice)
    }

    /// The items that bear `name`: a glob import bears `*`.
    pub fn named(&self, name: &str) -> &[usize] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn keyed(&self, key: u64) -> &[usize] {
        self.by_key.get(&key).map_or(&[], Vec::as_slice)
    }

    /// The items directly in `parent`, or at the top of the file.
    pub fn children(&self, parent: Option<usize>) -> impl Iterator<Item = usize> {
        let (first, end) = parent.map_or((0, self.items.len()), |parent| (parent + 1, self.items[parent].end));
        let within = move |index: usize| (index < end).then_some(index);
        std::iter::successors(within(first), move |&index| within(self.items[index].end))
    }
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
