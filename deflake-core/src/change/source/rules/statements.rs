//! An edit inside a body touches the tests that pass the place where it is, or was.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::inference::Inference;
use super::{Analysis, Cause, Decl, Level};
use crate::change::source::syntax::{Body, Kind, Surroundings, TokenKind, Tokens};
use crate::change::source::{Guard, Narrowing};
use crate::model::Novelty;

/// How many earlier statements of each block may stand in for one that has no machine code.
const STAND_INS: usize = 3;
/// Comparing longer runs of changed statements one by one would take quadratic time.
const LONGEST_RUN: usize = 2000;

/// The place before the statement at `position` of `block`, or at the block's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub block: usize,
    pub position: usize,
}

/// One difference between two bodies.
pub enum Edit {
    /// A literal or a comparison gave way to another, which alters no type.
    Revalued { new: usize },
    /// A statement differs outside its blocks.
    Reworded { old: usize, new: usize },
    /// Whole statements gave way to others. Either list may be empty.
    Replaced { old: Vec<usize>, new: Vec<usize>, place: Place },
}

/// A function on one side of the change.
pub struct Version<'a> {
    pub decl: Decl<'a>,
    pub body: Body,
}

impl<'a> Version<'a> {
    fn of(decl: Decl<'a>, workspace: &dyn Surroundings) -> Option<Self> {
        let has_macro = decl.children().any(|item| item.kind == Kind::Macro);
        // A macro that is defined in the body can use its variables, with no name at its call.
        Some(Self { decl, body: Body::of(decl.outline, decl.index, workspace).filter(|_| !has_macro)? })
    }

    pub fn tokens(&self) -> &'a Tokens {
        &self.decl.outline.tokens
    }

    pub fn place(&self, statement: usize) -> Option<Place> {
        let statement = &self.body.statements[statement];
        Some(Place { block: statement.block?, position: statement.position })
    }

    fn hash(&self, statement: usize) -> u64 {
        self.decl.outline.hash_in(self.decl.index, self.body.statements[statement].tokens.clone())
    }

    fn own_hash(&self, statement: usize) -> u64 {
        let mut hasher = DefaultHasher::new();
        for piece in self.body.own_tokens(statement) {
            self.decl.outline.hash_in(self.decl.index, piece).hash(&mut hasher);
        }
        hasher.finish()
    }
}

struct Differ<'v, 'a> {
    old: &'v Version<'a>,
    new: &'v Version<'a>,
    edits: Vec<Edit>,
}

impl Differ<'_, '_> {
    fn blocks(&mut self, old: usize, new: usize) {
        let (before, after) = (&self.old.body.statements[old].blocks, &self.new.body.statements[new].blocks);
        for (&old, &block) in before.iter().zip(after) {
            let statements = (&self.old.body.blocks[old].statements, &self.new.body.blocks[block].statements);
            self.run(statements.0, statements.1, Place { block, position: 0 }, true);
        }
    }

    /// Aligns two runs of statements: first those that are equal throughout, then those equal outside their blocks.
    fn run(&mut self, old: &[usize], new: &[usize], start: Place, is_first_pass: bool) {
        let keys = |version: &Version, statements: &[usize]| -> Vec<u64> {
            statements
                .iter()
                .map(|&each| if is_first_pass { version.hash(each) } else { version.own_hash(each) })
                .collect()
        };
        if old.len().min(new.len()) > LONGEST_RUN {
            return self.edits.push(Edit::Replaced { old: old.to_vec(), new: new.to_vec(), place: start });
        }
        let (mut position, operations) =
            (0, capture_diff_slices(Algorithm::Myers, &keys(self.old, old), &keys(self.new, new)));
        for (tag, before, after) in operations.iter().map(similar::DiffOp::as_tag_tuple) {
            let place = Place { position: start.position + position, ..start };
            let (old, new) = (&old[before], &new[position..position + after.len()]);
            position += after.len();
            match tag {
                DiffTag::Equal if is_first_pass => {}
                DiffTag::Equal => old.iter().zip(new).for_each(|(&old, &new)| self.blocks(old, new)),
                DiffTag::Replace if is_first_pass => self.run(old, new, place, false),
                _ if old.len() == new.len() => old.iter().zip(new).for_each(|(&old, &new)| self.statement(old, new)),
                _ => self.edits.push(Edit::Replaced { old: old.to_vec(), new: new.to_vec(), place }),
            }
        }
    }

    fn statement(&mut self, old: usize, new: usize) {
        let (before, after) = (&self.old.body.statements[old], &self.new.body.statements[new]);
        if before.blocks.len() == after.blocks.len() {
            self.edits.push(if self.is_revalued(old, new) {
                Edit::Revalued { new }
            } else {
                Edit::Reworded { old, new }
            });
            self.blocks(old, new);
        } else {
            self.edits.extend(self.new.place(new).map(|place| Edit::Replaced {
                old: vec![old],
                new: vec![new],
                place,
            }));
        }
    }

    fn is_revalued(&self, old: usize, new: usize) -> bool {
        let shapes = |version: &Version, statement| -> Vec<Vec<String>> {
            let tokens = version.tokens();
            let piece =
                |range: Range<usize>| range.filter(|&at| !tokens.list[at].inert).map(|at| shape(tokens, at)).collect();
            version.body.own_tokens(statement).into_iter().map(piece).collect()
        };
        !self.new.body.statements[new].declares_items && shapes(self.old, old) == shapes(self.new, new)
    }
}

/// What a token says about types: the same for tokens that differ only in value.
fn shape(tokens: &Tokens, at: usize) -> String {
    let (token, text) = (tokens.list[at], tokens.text(at));
    let is_value = token.kind == TokenKind::Literal && tokens.before(at, 1) != ".";
    match text {
        _ if token.constant || token.verbatim => text.to_owned(),
        "==" | "!=" | "<=" | ">=" | "<" | ">" => "comparison".to_owned(),
        "&&" | "||" => "connective".to_owned(),
        "true" | "false" => "bool".to_owned(),
        // The placeholders of a format string name variables, and can decide their types.
        _ if is_value && text.starts_with('"') && !(token.quoted && text.contains("{{")) => {
            tokens.placeholders(at).filter(|_| token.quoted).fold("string".to_owned(), |shape, each| shape + "{" + each)
        }
        _ if is_value && text.starts_with(['\'']) => "char".to_owned(),
        _ if is_value && text.starts_with("b'") => "byte".to_owned(),
        _ if is_value && text.starts_with(|c: char| c.is_ascii_digit()) && !text.starts_with("0x") => {
            text.chars().filter(|c| !c.is_ascii_digit() && *c != '_').chain(suffix_digits(text)).collect()
        }
        _ => text.to_owned(),
    }
}

/// The `32` of `5u32`.
fn suffix_digits(number: &str) -> std::str::Chars<'_> {
    number.rfind(['u', 'i', 'f']).map_or("", |at| &number[at..]).chars()
}

impl<'a> Analysis<'a> {
    pub(super) fn compare_bodies(&mut self, old: Decl<'a>, new: Decl<'a>) {
        self.findings.note_edited(new, Novelty::Edited);
        let versions = Version::of(old, self).zip(Version::of(new, self));
        let Some((before, after)) = versions
            .filter(|(old, new)| old.own_hash(Body::ROOT) == new.own_hash(Body::ROOT) && !new.decl.marks.inlined)
        else {
            return self.rewrite_body(old, new);
        };
        let mut differ = Differ { old: &before, new: &after, edits: Vec::new() };
        differ.blocks(Body::ROOT, Body::ROOT);

        let mut inference = Inference::new(&before, &after);
        let mut watched: BTreeMap<Place, (bool, Cause)> = BTreeMap::new();
        for edit in &differ.edits {
            let (removed, present, gap) = match edit {
                Edit::Revalued { new } => (Vec::new(), vec![*new], None),
                Edit::Reworded { old, new } => (vec![*old], vec![*new], None),
                Edit::Replaced { old, new, place } => (old.clone(), new.clone(), new.is_empty().then_some(*place)),
            };
            let places: Vec<Place> = present.iter().filter_map(|&each| after.place(each)).chain(gap).collect();
            let verb = match (removed.is_empty() && !matches!(edit, Edit::Revalued { .. }), gap) {
                (true, _) => "was added to",
                (_, Some(_)) => "was deleted from",
                _ => "changed in",
            };
            let line = after.tokens().span(&after.extent(places[0])).start.line;
            let cause =
                self.findings.edit(new.file, line, Level::Statement, format!("a statement {verb} {}", new.label()));
            watched.extend(places.into_iter().map(|place| (place, (gap.is_some(), cause))));
            for (version, statements) in [(&before, &removed), (&after, &present)] {
                let ranges = statements.iter().map(|&each| version.body.statements[each].tokens.clone());
                ranges.for_each(|range| self.follow_impls_in_body(version.decl, range, cause));
            }
            let is_retyped = !matches!(edit, Edit::Revalued { .. });
            self.follow_body(new, is_retyped, cause);
            let reached = inference.reach(edit);
            if reached.whole_function {
                self.findings.watch(new, cause);
            }
            for place in reached.statements.into_iter().filter_map(|statement| after.place(statement)) {
                watched
                    .entry(place)
                    .or_insert_with(|| (false, self.findings.step(cause, "it may alter this earlier code".to_owned())));
            }
        }
        let others = new.outline.deferred.iter().filter(|each| new.body.contains(&each.start));
        let others =
            others.chain(new.children().map(|item| &item.item().tokens)).map(|range| after.tokens().span(range));
        let others: std::sync::Arc<[_]> = others.collect();
        let inside = new.body.start + 1..new.body.end - 1;
        let is_async = new.function().is_some_and(|function| function.is_async);
        let own = after.tokens().span(if is_async && !inside.is_empty() { &inside } else { &new.tokens });
        for (place, (is_gap, cause)) in watched {
            let narrowing = Narrowing { guards: self.guards(&after, place), own, others: others.clone() };
            let lines = after.tokens().span(&after.extent(place)).lines();
            let lines = if is_gap { *lines.start()..=*lines.start() } else { lines };
            self.findings.watch_statement(new, lines, narrowing, cause);
        }
    }

    /// The statement at `place`, then those that must run before it, nearest first.
    fn guards(&self, version: &Version, place: Place) -> Vec<Guard> {
        let (body, tokens) = (&version.body, version.tokens());
        // A macro's code may bear the lines of its definition, so that only a part of its call has any.
        let is_plain = |range: &Range<usize>| {
            !range.clone().any(|at| tokens.invoked(at).is_some_and(|name| !self.is_expression_macro(name)))
        };
        let guard = |statement: usize| {
            let statement = &body.statements[statement];
            let first_block = statement.blocks.first().filter(|_| statement.branches);
            let head = first_block.map(|&block| statement.tokens.start..body.blocks[block].tokens.start);
            let witness = [statement.tokens.clone()].into_iter().chain(head).find(is_plain)?;
            // An item does not run where it stands.
            let is_item = version.decl.outline.owner(statement.tokens.start) != Some(version.decl.index);
            (!is_item).then(|| Guard { span: tokens.span(&statement.tokens), witness: tokens.span(&witness) })
        };
        let places = std::iter::successors(Some(place), |place| version.place(body.blocks[place.block].owner));
        let candidates = places.flat_map(|place| {
            let statements = &body.blocks[place.block].statements;
            statements.get(place.position).into_iter().chain(statements[..place.position].iter().rev().take(STAND_INS))
        });
        candidates.filter_map(|&statement| guard(statement)).collect()
    }
}

impl Version<'_> {
    /// The tokens of the statement at `place`, or the last of its block if it is at the end.
    pub fn extent(&self, place: Place) -> Range<usize> {
        let block = &self.body.blocks[place.block];
        let statement = block.statements.get(place.position).map(|&statement| &self.body.statements[statement]);
        statement.map_or(block.tokens.end - 1..block.tokens.end, |statement| statement.tokens.clone())
    }
}

#[cfg(test)]
mod tests {
    use crate::change::source::tests::assert_watched;

    #[test]
    fn an_edit_is_watched_at_its_own_statement() {
        assert_watched(&[
            ("fn f(c: bool) { a(); if c { b(«1|2»); } d(); }", "b(2);"),
            ("fn f(c: bool) { a(); «|b();» d(); }", "b();"),
            ("fn f(c: bool) { a(); «b();|» d(); }", "d();"),
            ("fn f(c: bool) { if c { a() } else if «b|e»() { d() } }", "if e() { d() }"),
            ("fn f(n: u8) { match n { 0 => a(), _ => «b|d»() } }", "d()"),
            ("fn f(n: u8) { match n { «0|1» => a(), _ => b() } }", "match n { 1 => a(), _ => b() }"),
            ("fn f() { a(); b(|| { «d|e»(); }); }", "b(|| { e(); });"),
            ("fn f() { a(); «|b(); d();» e(«1|2»); }", "b(); · d(); · e(2);"),
        ]);
    }

    #[test]
    fn a_place_with_no_code_of_its_own_has_a_stand_in() {
        assert_watched(&[
            ("fn f(c: bool) { if c { «return;|» } }", "if c {  }"),
            ("fn f() { a(); «b();|» }", "a();"),
            ("macro_rules! log { ($e:expr) => {} } fn f() { a(); let _ = log!(«b|d»()); }", "a();"),
            ("fn f() { let x = 1u8; macro_rules! m { () => { x } } if c() { «a|b»(m!()); } }", "f"),
        ]);
    }
}
