//! What a job is to do and how far it has got, as they are kept in the store.

use serde::{Deserialize, Serialize};

use crate::health::bisect::{Notes, Tally};
use crate::machine::redact;
use crate::model::{Failure, FailureKind, Revision, TestId, text};
use crate::store::{Job, Lease};

const LONGEST_TEXT: usize = 8192;
const MOST_FAILURES: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Task {
    /// Run every test, and settle those that fail.
    Suite {
        at: Revision,
    },
    Settle(Suspect),
    /// See whether a quarantined test passes `passes` times in a row.
    Release {
        test: TestId,
        at: Revision,
        passes: u32,
        entry: String,
    },
}

/// A test to be settled as flaky, broken or a victim of its environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspect {
    pub test: TestId,
    pub source: Option<String>,
    pub at: Revision,
    /// The latest commit at which it is known to have passed.
    pub last_good: Option<Revision>,
    /// That of the runs in which it failed.
    pub configuration: String,
    pub grounds: Grounds,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grounds {
    /// History has it failing by chance.
    Flaked,
    /// History has it failing at the commit in question.
    FailsThere,
    /// History has it failing at an earlier commit.
    FailedEarlier,
    /// It failed when a guardian ran the suite at the commit in question.
    FailedInSuite { host: String, failure: Failure, was_outage: bool },
}

impl Task {
    pub fn title(&self) -> String {
        match self {
            Self::Suite { at } => format!("rerun the suite at {}", at.short()),
            Self::Settle(suspect) => format!("settle {} at {}", suspect.test, suspect.at.short()),
            Self::Release { test, at, .. } => format!("try to release {test} at {}", at.short()),
        }
    }

    pub fn test(&self) -> Option<&TestId> {
        match self {
            Self::Suite { .. } => None,
            Self::Settle(Suspect { test, .. }) | Self::Release { test, .. } => Some(test),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Flaky,
    Broken {
        culprit: Option<Revision>,
    },
    /// No commit is to blame: the date, a service or the machine is.
    Environment,
    /// A quarantined test has passed often enough.
    Released,
}

impl Kind {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Flaky => "flaky",
            Self::Broken { .. } => "broken",
            Self::Environment => "environment",
            Self::Released => "released",
        }
    }
}

/// All that another host needs to go on with a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notebook {
    /// At the task's own commit.
    pub tally: Tally,
    /// One for each way in which it failed there.
    pub failures: Vec<Failure>,
    pub failed_on: Vec<String>,
    pub bisection: Notes,
    pub conclusion: Option<Kind>,
}

impl Notebook {
    pub fn of(job: &Job) -> Self {
        serde_json::from_str(&job.outcome).unwrap_or_default()
    }

    pub fn note_failure(&mut self, failure: &Failure, host: &str) {
        let is_known = self.failures.iter().any(|it| it.kind == failure.kind && it.signature() == failure.signature());
        if !is_known && (self.failures.len() < MOST_FAILURES || failure.kind == FailureKind::Crash) {
            self.failures.push(storable(failure));
        }
        if !self.failed_on.iter().any(|known| known == host) {
            self.failed_on.push(host.to_owned());
        }
    }

    /// A job that ends with nothing to tell is left with no outcome, and the store soon forgets it.
    pub fn write_to(&self, job: &mut Job, status: &str, lease: Lease) {
        job.status = text::truncate(&redact(status), LONGEST_TEXT).to_owned();
        job.outcome = match (lease, &self.conclusion) {
            (Lease::Finish, None) => String::new(),
            _ => serde_json::to_string(self).expect("plain data"),
        };
    }
}

/// Gives a type of the model a stored form that does not follow it when it changes.
macro_rules! stored_as {
    ($stored:ident for $model:ident $name:literal { $($field:ident: $type:ty),+ }) => {
        #[derive(Serialize, Deserialize)]
        #[serde(remote = $name)]
        struct $stored {
            $($field: $type),+
        }

        impl Serialize for $model {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $stored::serialize(self, serializer)
            }
        }

        impl<'de> Deserialize<'de> for $model {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $stored::deserialize(deserializer)
            }
        }
    };
}

stored_as!(StoredTest for TestId "TestId" { binary: String, key: String });
stored_as!(StoredRevision for Revision "Revision" { commit: String, tree: String });
stored_as!(StoredFailure for Failure "Failure" { kind: FailureKind, message: String, output: String });

pub fn storable(failure: &Failure) -> Failure {
    let bounded = |text: &str| text::truncate(&redact(text), LONGEST_TEXT).to_owned();
    Failure { kind: failure.kind, message: bounded(&failure.message), output: bounded(&failure.output) }
}
