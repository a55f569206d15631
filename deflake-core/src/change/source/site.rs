//! What the analysis hands to the engines: places in source, with no word on how to watch them.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::doctests::Doctests;
use super::packages::Packages;
use crate::cargo::Unit;
use crate::change::Reach;
use crate::model::{Novelty, SourceLine};

/// An index into [`CodeChanges::sites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(pub usize);

/// Both count from 1, and the column counts bytes, as debug info does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: Position,
    /// Just past the last character.
    pub end: Position,
}

impl Span {
    pub fn lines(self) -> RangeInclusive<u32> {
        self.start.line..=self.end.line
    }

    pub fn contains(self, position: Position) -> bool {
        (self.start..self.end).contains(&position)
    }
}

/// Code that a test cannot avoid on its way to a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub span: Span,
    /// The guard serves only where this part of it has machine code, as even an unoptimised build drops some.
    pub witness: Span,
}

/// How to watch one statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Narrowing {
    /// The statement itself, then ever earlier stand-ins. In each compiled copy of the function the first guard that
    /// serves is watched; if none does, the function is.
    pub guards: Vec<Guard>,
    /// A compiled function is a copy of this one if it has code here, outside `others`.
    pub own: Span,
    /// The closures, async blocks and items in the function, which compile to functions of their own.
    pub others: Arc<[Span]>,
}

/// Source whose execution makes a test touched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// Absolute.
    pub file: PathBuf,
    /// Those of the statement, or else of the item.
    pub lines: RangeInclusive<u32>,
    pub reach: Reach,
    /// The whole function, or other item, with its attributes.
    pub item: Span,
    /// A word that is in the symbol of every function with its code; empty if there is no such word, as for a macro.
    pub symbol: String,
    /// The opening brace, if the item is a function.
    pub body: Option<Position>,
    /// A procedural macro reads the item, or one that holds it.
    pub is_rewritten: bool,
    pub narrowing: Option<Narrowing>,
    /// Edited code, as against code that depends on an edit.
    pub is_edited: bool,
}

impl Site {
    /// All code on some lines.
    pub fn on_lines(file: PathBuf, lines: RangeInclusive<u32>, reach: Reach) -> Self {
        let start = Position { line: *lines.start(), column: 1 };
        let item = Span { start, end: Position { line: *lines.end(), column: u32::MAX } };
        Self {
            file,
            lines,
            reach,
            item,
            symbol: String::new(),
            body: None,
            is_rewritten: false,
            narrowing: None,
            is_edited: false,
        }
    }
}

/// A test function that is new or edited.
#[derive(Debug)]
pub(super) struct ChangedTest {
    pub file: PathBuf,
    /// The name of the file's module.
    pub module: String,
    /// The test's path within the file.
    pub path: String,
    pub novelty: Novelty,
}

#[derive(Debug, Default)]
pub struct CodeChanges {
    pub sites: Vec<Site>,
    /// Files (absolute) whose change cannot be mapped to sites: every unit that reads one is changed throughout.
    pub widened: Vec<(PathBuf, Reach)>,
    /// Unchanged files (absolute) that quote a place in code which has moved, and so may be out of date.
    pub snapshots: Vec<(PathBuf, Reach)>,
    pub(super) altered: HashMap<PathBuf, Reach>,
    /// By the function's name.
    pub(super) tests: HashMap<String, Vec<ChangedTest>>,
    pub(super) doctests: Doctests,
    pub(super) packages: Packages,
}

impl CodeChanges {
    /// How the change alters what the compiler gets from `file` (absolute), if it does.
    pub fn alters(&self, file: &Path) -> Option<Reach> {
        self.altered.get(file).cloned()
    }

    /// Whether the function of the test that libtest calls `test_name` is itself new or edited.
    pub fn novelty(&self, unit: &Unit, test_name: &str) -> Novelty {
        let test_name = test_name.replace("r#", "");
        let is_it = |test: &&ChangedTest| {
            let is_in_module = match test_name.strip_suffix(&test.path) {
                Some("") => test.file == unit.root(),
                Some(outer) => {
                    outer.strip_suffix("::").and_then(|outer| outer.rsplit("::").next()) == Some(&test.module)
                }
                None => false,
            };
            is_in_module && unit.sources.as_ref().is_none_or(|sources| sources.contains(&test.file))
        };
        let named = self.tests.get(test_name.rsplit("::").next().unwrap_or_default());
        named.into_iter().flatten().find(is_it).map_or(Novelty::Unchanged, |test| test.novelty)
    }

    /// How the change reaches the text of the doctest whose fence is at `line` of `file` (absolute), if it does.
    pub fn doctest(&self, file: &Path, line: u32, any_file: Option<&Reach>) -> Option<(Novelty, Reach)> {
        self.doctests.reach(file, line, any_file)
    }

    /// The sites that are edited code themselves, and do not merely depend on an edit.
    pub fn edited_lines(&self) -> impl Iterator<Item = (SiteId, SourceLine)> {
        let edited = self.sites.iter().enumerate().filter(|(_, site)| site.is_edited);
        edited.map(|(index, site)| (SiteId(index), site.reach.touch.at.clone()))
    }

    /// Whether code of `library` may be compiled into `unit`, or linked with it.
    pub fn may_link(&self, unit: &Unit, library: &Unit) -> bool {
        super::packages::is_linkable(library) && self.packages.may_depend(unit.package_dir(), library.package_dir())
    }
}
