//! A test, its result in one run, and what history says of it.

use std::fmt;

use super::{Attempt, Cause, Evidence, Exemption, Failure, Strategy, Touch, Verdict, named_enum};

/// Names a test across runs: `binary$key`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TestId {
    /// nextest's binary id, such as `case::it`; for other languages, the suite or class.
    pub binary: String,
    /// The test's name, except that a doctest has an ordinal in place of its line number.
    pub key: String,
}

impl TestId {
    pub fn new(binary: impl Into<String>, key: impl Into<String>) -> Self {
        Self { binary: binary.into(), key: key.into() }
    }

    /// `None` if `text` is a bare name.
    pub fn parse(text: &str) -> Option<Self> {
        text.split_once('$').map(|(binary, key)| Self::new(binary, key))
    }

    /// Whether `text` is this test's full id or its bare name.
    pub fn is_named(&self, text: &str) -> bool {
        text == self.key || text.strip_prefix(&self.binary).and_then(|rest| rest.strip_prefix('$')) == Some(&self.key)
    }
}

impl fmt::Display for TestId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}${}", self.binary, self.key)
    }
}

named_enum! {
    /// What the change did to the test's own code.
    Novelty {
        Unchanged = "unchanged",
        Edited = "edited",
        New = "new",
    }
}

/// Everything one run learnt about one test.
#[derive(Clone, Debug, PartialEq)]
pub struct TestResult {
    pub id: TestId,
    /// The name that the test's own harness uses.
    pub name: String,
    /// The test's file, or else its binary's root file, relative to the repository.
    pub source: Option<String>,
    pub novelty: Novelty,
    /// In order; never empty.
    pub attempts: Vec<Attempt>,
    /// `None` when no attempt failed.
    pub verdict: Option<Verdict>,
    pub evidence: Option<Evidence>,
    /// One sentence that justifies the verdict.
    pub reason: String,
    /// Further facts and next steps, one sentence each.
    pub notes: Vec<String>,
    pub cause: Option<Cause>,
    pub polluter: Option<TestId>,
    /// A shell command that runs the failure again.
    pub reproduce: Option<String>,
    pub exemption: Option<Exemption>,
    /// deflake's own tracing or isolation made it fail, so history must not count that against the test.
    pub our_fault: bool,
    pub blocking: bool,
}

impl TestResult {
    /// A result with no verdict yet.
    pub fn new(id: TestId, name: impl Into<String>, first: Attempt) -> Self {
        Self {
            id,
            name: name.into(),
            source: None,
            novelty: Novelty::Unchanged,
            attempts: vec![first],
            verdict: None,
            evidence: None,
            reason: String::new(),
            notes: Vec::new(),
            cause: None,
            polluter: None,
            reproduce: None,
            exemption: None,
            our_fault: false,
            blocking: false,
        }
    }

    pub fn first(&self) -> &Attempt {
        &self.attempts[0]
    }

    /// The attempts on the change.
    pub fn here(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.strategy != Strategy::Base)
    }

    pub fn at_base(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.strategy == Strategy::Base)
    }

    /// The changes that it met when it failed.
    pub fn touches(&self) -> &[Touch] {
        let touched = self.attempts.iter().find(|attempt| attempt.failed() && !attempt.touched.is_empty());
        touched.map_or(&[], |attempt| &attempt.touched)
    }

    pub fn first_failure(&self) -> Option<&Failure> {
        self.attempts.iter().find_map(|attempt| attempt.failure.as_ref())
    }
}

/// A test's attempts on one tree under one configuration, over all runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub passes: u32,
    pub failures: u32,
    /// The distinct [`Failure::signature`]s among the failures.
    pub signatures: Vec<String>,
}

/// A test's recent past.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TrackRecord {
    /// Recent runs on the default branch.
    pub runs: u32,
    /// Those whose first attempt failed.
    pub failed_runs: u32,
    /// The signatures with which it was called flaky on the default branch, or without touching any change.
    pub flaky_signatures: Vec<String>,
}
