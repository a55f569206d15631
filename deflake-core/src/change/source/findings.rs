//! What the rules find, and the chain of reasons behind each finding.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;

use super::site::ChangedTest;
use super::sources::{Decl, FileId, Side, Sources};
use super::syntax::Kind;
use super::{CodeChanges, Narrowing, Site};
use crate::change::{Change, ChangeId, Reach};
use crate::git::slashed;
use crate::model::{Level, Novelty, SourceLine, Touch};

/// A longer chain keeps its first step and its last ones.
const LONGEST_CHAIN: usize = 8;

/// The last step of a chain of reasons.
#[derive(Clone, Copy, Debug)]
pub struct Cause(usize);

struct Step {
    edit: usize,
    previous: Option<Cause>,
    text: String,
}

struct Edit {
    file: FileId,
    line: u32,
    level: Level,
    cause: Cause,
    /// Not worth reporting unless it reaches something.
    is_tentative: bool,
}

struct Place<'a> {
    decl: Decl<'a>,
    statement: Option<(RangeInclusive<u32>, Narrowing)>,
    cause: Cause,
}

#[derive(Default)]
pub struct Findings<'a> {
    edits: Vec<Edit>,
    steps: Vec<Step>,
    places: Vec<Place<'a>>,
    /// The items that are watched whole.
    pub watched: HashSet<Decl<'a>>,
    widened: Vec<(FileId, Cause)>,
    widened_files: HashSet<FileId>,
    /// Data files that quote a place in code which has moved.
    pub snapshots: Vec<(FileId, Cause)>,
    /// The functions that were edited or added.
    edited: HashMap<Decl<'a>, Novelty>,
    /// The public names whose meaning changed, and whether only for the compiler's own evaluation.
    pub names: Vec<(&'a str, bool, Cause)>,
}

impl<'a> Findings<'a> {
    pub fn edit(&mut self, file: FileId, line: u32, level: Level, description: String) -> Cause {
        let cause = Cause(self.steps.len());
        self.steps.push(Step { edit: self.edits.len(), previous: None, text: description });
        self.edits.push(Edit { file, line, level, cause, is_tentative: false });
        cause
    }

    /// An edit that is reported only if it reaches some code.
    pub fn tentative_edit(&mut self, file: FileId, line: u32, description: String) -> Cause {
        let cause = self.edit(file, line, Level::Item, description);
        self.edits[self.steps[cause.0].edit].is_tentative = true;
        cause
    }

    pub fn step(&mut self, previous: Cause, text: String) -> Cause {
        self.steps.push(Step { edit: self.steps[previous.0].edit, previous: Some(previous), text });
        Cause(self.steps.len() - 1)
    }

    /// Records that the edit behind `cause` reaches at least as far as `level`.
    pub fn raise(&mut self, cause: Cause, level: Level) {
        let edit = &mut self.edits[self.steps[cause.0].edit];
        edit.level = edit.level.max(level);
    }

    pub fn note_edited(&mut self, function: Decl<'a>, novelty: Novelty) {
        self.edited.entry(function).or_insert(novelty);
    }

    /// A test that runs any code of the item is touched.
    pub fn watch(&mut self, decl: Decl<'a>, cause: Cause) {
        // A procedural macro may credit the code that it makes to its own attribute.
        for decl in [decl].into_iter().chain(decl.rewritten()) {
            if self.watched.insert(decl) && decl.side == Side::Head {
                self.raise(cause, Level::Function);
                self.places.push(Place { decl, statement: None, cause });
            }
        }
    }

    pub fn watch_statement(&mut self, decl: Decl<'a>, lines: RangeInclusive<u32>, how: Narrowing, cause: Cause) {
        self.places.push(Place { decl, statement: Some((lines, how)), cause });
    }

    /// Gives up on `file`: anything may differ in the crates that read it.
    pub fn widen(&mut self, file: FileId, cause: Cause) {
        self.raise(cause, Level::Package);
        if self.widened_files.insert(file) {
            self.widened.push((file, cause));
        }
    }

    pub fn first_widened(&self) -> Option<FileId> {
        self.widened.first().map(|(file, _)| *file)
    }

    fn chain(&self, cause: Cause) -> Vec<String> {
        let first = self.edits[self.steps[cause.0].edit].cause;
        let steps = std::iter::successors(Some(cause), |cause| self.steps[cause.0].previous);
        let mut steps: Vec<_> = steps.take(LONGEST_CHAIN).collect();
        let is_cut = steps.last().is_some_and(|last| last.0 != first.0);
        steps.truncate(if is_cut { LONGEST_CHAIN - 2 } else { LONGEST_CHAIN });
        let start = [self.steps[first.0].text.clone(), "…".to_owned()].into_iter().filter(|_| is_cut);
        start.chain(steps.iter().rev().map(|cause| self.steps[cause.0].text.clone())).collect()
    }

    /// Appends the edits to `changes`, and returns where they reach.
    pub fn conclude(self, root: &Path, sources: &Sources, changes: &mut Vec<Change>) -> CodeChanges {
        let at = |file: FileId, line| source_line(root, &sources[file].path, line);
        let causes = self
            .places
            .iter()
            .map(|place| place.cause)
            .chain(self.widened.iter().chain(&self.snapshots).map(|(_, cause)| *cause));
        let reaching: HashSet<usize> = causes.map(|cause| self.steps[cause.0].edit).collect();
        let mut ids = vec![None; self.edits.len()];
        for (index, edit) in self.edits.iter().enumerate() {
            if !edit.is_tentative || reaching.contains(&index) {
                ids[index] = Some(ChangeId(changes.len()));
                let description = self.steps[edit.cause.0].text.clone();
                changes.push(Change { at: at(edit.file, edit.line), level: edit.level, description });
            }
        }
        let reach = |cause: Cause, at| {
            Some(Reach { change: ids[self.steps[cause.0].edit]?, touch: Touch { at, chain: self.chain(cause) } })
        };
        let from_edit = |cause: Cause| {
            let edit = &self.edits[self.steps[cause.0].edit];
            reach(cause, at(edit.file, edit.line))
        };

        let mut code = CodeChanges::default();
        for Place { decl, statement, cause } in &self.places {
            let Some(symbol) = symbol(*decl) else { continue };
            let lines = statement.as_ref().map_or(decl.line()..=decl.span().end.line, |(lines, _)| lines.clone());
            code.sites.extend(reach(*cause, at(decl.file, *lines.start())).map(|reach| {
                Site {
                    file: sources[decl.file].path.clone(),
                    lines,
                    reach,
                    item: decl.span(),
                    symbol,
                    body: (!decl.body.is_empty() && decl.function().is_some())
                        .then(|| decl.outline.tokens.start(decl.body.start)),
                    is_rewritten: decl.rewritten().is_some(),
                    narrowing: statement.as_ref().map(|(_, narrowing)| narrowing.clone()),
                    is_edited: self.edited.contains_key(decl)
                        && decl.function().is_some()
                        && (statement.is_none() || self.steps[cause.0].previous.is_none()),
                }
            }));
        }
        for &(file, cause) in &self.widened {
            code.widened.extend(from_edit(cause).map(|reach| (sources[file].path.clone(), reach)));
        }
        for &(file, cause) in self.snapshots.iter().filter(|(file, _)| sources[*file].base.is_none()) {
            code.snapshots.extend(reach(cause, at(file, 1)).map(|reach| (sources[file].path.clone(), reach)));
        }
        for edit in self.edits.iter().rev() {
            code.altered.extend(from_edit(edit.cause).map(|reach| (sources[edit.file].path.clone(), reach)));
        }
        for &(name, is_constant, cause) in &self.names {
            from_edit(cause).into_iter().for_each(|reach| code.doctests.note_name(name, is_constant, reach));
        }
        for (function, &novelty) in self.edited.iter().filter(|(function, _)| function.marks.test) {
            let mut path: Vec<_> = function.holders().map(|holder| holder.item().name.as_str()).collect();
            path.reverse();
            path.push(&function.name);
            let file = &sources[function.file];
            let (module, path) = (file.module().to_owned(), path.join("::"));
            let test = ChangedTest { file: file.path.clone(), module, path, novelty };
            code.tests.entry(function.name.clone()).or_default().push(test);
        }
        code
    }
}

/// See [`Site::symbol`]. `None` for an item that has no code.
fn symbol(decl: Decl) -> Option<String> {
    let tokens = &decl.outline.tokens;
    let has_code = match decl.kind {
        Kind::Function(_) => !decl.body.is_empty(),
        Kind::Value => decl.tokens.clone().any(|at| matches!(tokens.text(at), "|" | "||" | "async" | "!")),
        _ => decl.kind != Kind::Alias,
    };
    let is_named =
        matches!(decl.kind, Kind::Function(_) | Kind::Value | Kind::Type { .. }) && decl.rewritten().is_none();
    let is_plain = !decl.name.contains('-') && !decl.marks.linkage;
    (has_code || decl.marks.rewritten).then(|| if is_named && is_plain { decl.name.clone() } else { String::new() })
}

pub fn source_line(root: &Path, file: &Path, line: u32) -> SourceLine {
    SourceLine { path: slashed(file.strip_prefix(root).unwrap_or(file)), line }
}
