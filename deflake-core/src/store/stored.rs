//! A run as it is stored: two bytes for each test, and a detail for each that did anything but pass.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::roster::{Name, Names, Roster};
use crate::machine::redact;
use crate::model::{
    Attempt, Cause, Coverage, Exemption, Failure, FailureKind, Novelty, Revision, Run, Strategy, TestId, TestResult,
    Verdict, text,
};

const LONGEST_MESSAGE: usize = 4096;
const MOST_ERRORS: usize = 8;
/// Durations are kept on a logarithmic scale, to within 5%, from a microsecond to an hour.
const STEPS_PER_DOUBLING: f64 = 8.0;

#[derive(Clone, Debug)]
pub struct StoredRun {
    pub id: String,
    pub started: Timestamp,
    pub duration: Duration,
    pub host: String,
    pub configuration: String,
    pub tree: Option<String>,
    /// Only if the tree that was tested is this commit's.
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub on_default_branch: bool,
    pub base_commit: Option<String>,
    /// Only if some test was run there.
    pub base_tree: Option<String>,
    pub shard: Option<String>,
    pub blocked: bool,
    pub rosters: Vec<Arc<Roster>>,
    /// Sorted by test.
    pub details: Vec<Detail>,
    /// For each test, in the rosters' order, how often it passed; 0 if it has a detail or was ignored.
    pub passes: Vec<u8>,
    /// For each test, how long its first attempt took, as [`duration_of`] reads it; 0 if it was ignored.
    pub steps: Vec<u8>,
}

/// One way in which a test failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredError {
    pub kind: FailureKind,
    pub message: String,
    pub count: u32,
    pub at_base: bool,
}

impl StoredError {
    /// Worked out on reading, so that old records follow any later improvement to masking.
    pub fn signature(&self) -> String {
        Failure { kind: self.kind, message: self.message.clone(), output: String::new() }.signature()
    }

    /// Whether it counts against the test.
    pub fn is_the_tests(&self) -> bool {
        self.kind != FailureKind::Infrastructure
    }
}

/// What one run learnt about a test that did anything but pass. Infrastructure failures are in `errors` only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    pub binary: String,
    pub key: String,
    /// The name that the test's own harness uses.
    pub name: String,
    pub source: Option<String>,
    pub novelty: Novelty,
    pub first_failed: bool,
    /// Of the first attempt.
    pub coverage: Coverage,
    pub passes: u32,
    pub failures: u32,
    pub base_passes: u32,
    pub base_failures: u32,
    pub errors: Vec<StoredError>,
    pub verdict: Option<Verdict>,
    pub cause: Option<Cause>,
    pub exemption: Option<Exemption>,
    pub blocking: bool,
    /// Spent on a failed first attempt and on every attempt after it.
    pub wasted_micros: u64,
}

impl Detail {
    fn new(result: &TestResult) -> Self {
        // A pass under other conditions than the next run's must not vouch for that run.
        let counted = || result.attempts.iter().filter(|_| !result.our_fault);
        let at_base = |attempt: &Attempt| attempt.strategy == Strategy::Base;
        let failed =
            |attempt: &Attempt| attempt.failure.as_ref().is_some_and(|it| it.kind != FailureKind::Infrastructure);
        let count = |base, what: &dyn Fn(&Attempt) -> bool| {
            counted().filter(|attempt| at_base(attempt) == base && what(attempt)).count() as u32
        };
        let mut errors = BTreeMap::new();
        for (at_base, failure) in counted().filter_map(|attempt| Some((at_base(attempt), attempt.failure.as_ref()?))) {
            let new = || {
                let message = text::truncate(&redact(&failure.message), LONGEST_MESSAGE).to_owned();
                StoredError { kind: failure.kind, message, count: 0, at_base }
            };
            errors.entry((at_base, failure.kind, failure.signature())).or_insert_with(new).count += 1;
        }
        let (here, there): (Vec<_>, Vec<_>) = errors.into_values().partition(|error| !error.at_base);
        let wasted: Duration = counted().skip_while(|attempt| !attempt.failed()).map(|attempt| attempt.duration).sum();
        Self {
            binary: result.id.binary.clone(),
            key: result.id.key.clone(),
            name: result.name.clone(),
            source: result.source.clone(),
            novelty: result.novelty,
            first_failed: !result.our_fault && failed(result.first()),
            coverage: result.first().coverage,
            passes: count(false, &Attempt::passed),
            failures: count(false, &failed),
            base_passes: count(true, &Attempt::passed),
            base_failures: count(true, &failed),
            errors: here.into_iter().take(MOST_ERRORS).chain(there.into_iter().take(MOST_ERRORS)).collect(),
            verdict: result.verdict.filter(|_| !result.our_fault),
            cause: result.cause,
            exemption: result.exemption,
            blocking: result.blocking,
            wasted_micros: wasted.as_micros() as u64,
        }
    }

    pub(super) fn name(&self) -> Name<'_> {
        (&self.binary, &self.key)
    }

    pub fn id(&self) -> TestId {
        TestId::new(&self.binary, &self.key)
    }

    /// The test's own failures on the tree that was tested.
    pub fn errors_here(&self) -> impl Iterator<Item = &StoredError> {
        self.errors.iter().filter(|error| !error.at_base && error.is_the_tests())
    }
}

impl StoredRun {
    /// `run`, with `results` as its tests.
    pub fn new(run: &Run, results: impl Iterator<Item = impl Borrow<TestResult>>) -> Self {
        let (mut names, mut outcomes, mut details, mut blocked) =
            (Names::default(), Vec::new(), Vec::new(), run.blocks());
        for result in results {
            let result: &TestResult = result.borrow();
            let is_plain =
                result.attempts.iter().all(|attempt| !attempt.failed() && attempt.strategy != Strategy::Base);
            let passed = result.attempts.iter().filter(|attempt| attempt.passed()).count();
            let passes = u8::try_from(passed).ok().filter(|_| is_plain);
            if passes.is_none() {
                details.push(Detail::new(result));
            }
            let step = if passes == Some(0) { 0 } else { step_of(result.first().duration) };
            outcomes.push((names.len() as u32, passes, step));
            names.push((&result.id.binary, &result.id.key));
            blocked |= result.blocking;
        }
        // Results from other tools may repeat a name. One that failed must not hide behind one that passed.
        let name = |&(index, ..): &(u32, Option<u8>, u8)| names.get(index as usize);
        outcomes.sort_unstable_by_key(|outcome| (name(outcome), outcome.1.map(Reverse)));
        outcomes.dedup_by_key(|outcome| name(outcome));
        details.sort_unstable_by(|left, right| (left.name(), right.failures).cmp(&(right.name(), left.failures)));
        details.dedup_by(|left, right| left.name() == right.name());

        let rosters = outcomes.split_inclusive(|outcome| Roster::ends_at(name(outcome)));
        let head = run.head.as_ref().filter(|head| run.tree.as_ref() == Some(&head.tree));
        let ran_at_base = details.iter().any(|detail| detail.base_passes + detail.base_failures > 0);
        Self {
            id: run.id.clone(),
            started: run.started,
            duration: run.duration,
            host: run.host.clone(),
            configuration: run.configuration.clone(),
            tree: run.tree.clone(),
            commit: head.map(|head| head.commit.clone()),
            branch: run.branch.clone(),
            on_default_branch: run.on_default_branch && head.is_some(),
            base_commit: run.base.as_ref().map(|base| base.commit.clone()),
            base_tree: run.base.as_ref().filter(|_| ran_at_base).map(|base| base.tree.clone()),
            shard: run.partition.map(|partition| partition.to_string()),
            blocked,
            rosters: rosters.map(|tests| Arc::new(Roster::new(tests.iter().map(name)))).collect(),
            details,
            passes: outcomes.iter().map(|(_, passes, _)| passes.unwrap_or(0)).collect(),
            steps: outcomes.iter().map(|&(.., step)| step).collect(),
        }
    }

    pub fn revision(&self) -> Option<Revision> {
        Some(Revision { commit: self.commit.clone()?, tree: self.tree.clone()? })
    }

    /// Each roster with its tests' passes and steps.
    pub fn parts(&self) -> impl Iterator<Item = (&Roster, &[u8], &[u8])> {
        self.rosters.iter().scan(0, |start, roster| {
            let range = *start..*start + roster.tests.len();
            *start = range.end;
            Some((&**roster, &self.passes[range.clone()], &self.steps[range]))
        })
    }

    pub fn detail(&self, test: &TestId) -> Option<&Detail> {
        let found = self.details.binary_search_by(|it| it.name().cmp(&(&test.binary, &test.key)));
        found.ok().map(|index| &self.details[index])
    }

    /// How often `test` passed on the tree that was tested.
    pub fn passes_of(&self, test: &TestId) -> u32 {
        let plain = || {
            let name = (test.binary.as_str(), test.key.as_str());
            let reaches =
                |roster: &Roster| roster.tests.len().checked_sub(1).is_some_and(|last| roster.tests.get(last) >= name);
            let (roster, passes, _) = self.parts().find(|(roster, ..)| reaches(roster))?;
            Some(passes[roster.tests.position(name).ok()?].into())
        };
        self.detail(test).map(|detail| detail.passes).or_else(plain).unwrap_or(0)
    }
}

fn step_of(duration: Duration) -> u8 {
    (((duration.as_secs_f64() * 1e6).log2() * STEPS_PER_DOUBLING).round() as u8).max(1)
}

pub fn duration_of(step: u8) -> Duration {
    Duration::from_secs_f64((f64::from(step) / STEPS_PER_DOUBLING).exp2() / 1e6)
}
