//! A whole run: what was tested, against what, and with which results.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;

use super::{TestId, TestResult, named_enum, text};

named_enum! {
    EngineKind {
        Breakpoints = "breakpoints",
        Counters = "counters",
        /// Per-test coverage files written by a wrapped command.
        Lcov = "lcov",
        None = "none",
    }
}

named_enum! {
    /// How widely a change reaches, narrowest first.
    Level {
        Statement = "statement",
        Function = "function",
        Item = "item",
        File = "file",
        Package = "package",
        Everything = "everything",
    }
}

/// A line of the working tree. The path is relative to the repository, with `/` separators.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    pub path: String,
    /// From 1. A change to a whole file is at line 1.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.path, self.line)
    }
}

/// One change, as reports show it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangeSummary {
    pub at: SourceLine,
    pub level: Level,
    /// Such as "const `LIMIT` changed".
    pub description: String,
}

/// A piece of the diff, in unified form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    pub path: String,
    pub old_start: u32,
    pub new_start: u32,
    /// Each starts with ` `, `+` or `-`.
    pub lines: Vec<String>,
}

/// A commit and its tree, as full hexadecimal ids.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Revision {
    pub commit: String,
    pub tree: String,
}

impl Revision {
    pub fn short(&self) -> &str {
        &self.commit[..self.commit.len().min(7)]
    }
}

/// Shard `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub index: u32,
    pub count: u32,
}

impl Partition {
    /// Depends on the id alone, so that every machine agrees.
    pub fn contains(self, test: &TestId) -> bool {
        text::hash(test.to_string().as_bytes()) % u64::from(self.count) == u64::from(self.index - 1)
    }
}

impl FromStr for Partition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }))
            .filter(|partition| (1..=partition.count).contains(&partition.index))
            .ok_or_else(|| "expected K/N with K from 1 to N, such as 2/3".to_owned())
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.count)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// Unique across machines, so that recording a run twice records it once.
    pub id: String,
    pub started: Timestamp,
    pub duration: Duration,
    pub host: String,
    /// The tree that was tested; `None` outside a repository.
    pub tree: Option<String>,
    /// `HEAD`. The run counts as this commit's only if its tree is [`Run::tree`].
    pub head: Option<Revision>,
    pub branch: Option<String>,
    /// A clean tree on the default branch, and not a pull request or merge queue.
    pub on_default_branch: bool,
    pub base: Option<Revision>,
    /// The fingerprint of toolchain, target, features, profile and flags.
    pub configuration: String,
    pub engine: EngineKind,
    pub partition: Option<Partition>,
    pub changes: Vec<ChangeSummary>,
    /// The diff against the base, if a report needs it.
    pub hunks: Vec<Hunk>,
    /// Changed lines that no test ran.
    pub unexecuted: Vec<SourceLine>,
    pub tests: Vec<TestResult>,
    /// Things worth knowing about the run as a whole.
    pub notices: Vec<String>,
    /// Reasons to block that belong to no test, such as a command that failed with no failed test.
    pub problems: Vec<String>,
}

impl Run {
    pub fn blocks(&self) -> bool {
        !self.problems.is_empty() || self.tests.iter().any(|test| test.blocking)
    }
}
