//! Doing one job.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Mutex;

use super::Guardian;
use super::task::{Grounds, Kind, Notebook, Suspect, Task, storable};
use crate::health::bisect::{self, Answer, Bisection, MOST_RUNS, RunError, Seen, Tally, Trial};
use crate::model::{Failure, FailureKind, Revision, TestId, TestResult, text};
use crate::store::{Job, Lease};

/// Runs between two looks at the clock.
const BATCH: u32 = 10;

pub enum Stop {
    OutOfTime,
    Failed(RunError),
}

impl From<RunError> for Stop {
    fn from(cause: RunError) -> Self {
        Self::Failed(cause)
    }
}

/// A test that failed when the suite was run.
pub struct SuiteFailure {
    pub test: TestId,
    pub source: Option<String>,
    pub grounds: Grounds,
}

pub struct Worker<'a> {
    pub guardian: &'a Guardian<'a>,
    /// Shared with the thread that saves it each time it renews the lease.
    pub job: &'a Mutex<Job>,
    pub notebook: Notebook,
    pub must_stop: &'a dyn Fn() -> bool,
    pub suspects: Vec<SuiteFailure>,
}

impl Worker<'_> {
    /// Leaves any conclusion in the notebook, and returns the evidence as a sentence.
    pub fn perform(&mut self, task: &Task) -> Result<String, Stop> {
        let (conclusion, evidence) = match task {
            Task::Suite { at } => (None, self.run_suite(at)?),
            Task::Settle(suspect) => self.settle(suspect)?,
            Task::Release { test, at, passes, .. } => {
                let seen = self.repeat(test, at, |tally| if tally.failures > 0 { 0 } else { *passes })?;
                let is_proven = matches!(seen, Seen::Ran(Tally { failures: 0, .. }));
                (is_proven.then_some(Kind::Released), format!("{seen} at {}", at.short()))
            }
        };
        self.notebook.conclusion = conclusion;
        Ok(evidence)
    }

    fn run_suite(&mut self, at: &Revision) -> Result<String, Stop> {
        let results = self.guardian.lab.suite(at)?;
        let failed: Vec<(&TestResult, &Failure)> =
            results.iter().filter_map(|it| Some((it, it.first_failure()?))).collect();
        if let Some((result, _)) = failed.iter().find(|(_, failure)| failure.kind == FailureKind::Infrastructure) {
            return Err(Stop::Failed(format!("this machine could not run {}", result.id).into()));
        }
        let mut sharing: HashMap<String, usize> = HashMap::new();
        failed.iter().for_each(|(_, failure)| *sharing.entry(failure.signature()).or_default() += 1);
        for (result, failure) in &failed {
            let was_outage = sharing[&failure.signature()] >= self.guardian.settings.outage_threshold;
            let grounds =
                Grounds::FailedInSuite { host: self.guardian.host.to_owned(), failure: storable(failure), was_outage };
            self.suspects.push(SuiteFailure { test: result.id.clone(), source: result.source.clone(), grounds });
        }
        Ok(format!("{} of {} failed", failed.len(), text::count(results.len(), "test")))
    }

    fn settle(&mut self, suspect: &Suspect) -> Result<(Option<Kind>, String), Stop> {
        let runs = self.guardian.settings.guard.runs.max(2);
        let seen = self.repeat(&suspect.test, &suspect.at, |_| runs)?;
        let here = format!("{seen} at {}", suspect.at.short());
        let Seen::Ran(tally) = seen else { return Ok((None, here)) };
        Ok(match (tally, &suspect.grounds) {
            (Tally { passes: 0, .. }, _) => return self.find_culprit(suspect, here),
            (Tally { failures: 1.., .. }, _) => (Some(Kind::Flaky), here),
            (_, Grounds::Flaked) => (Some(Kind::Flaky), format!("{here}, but fails by chance on the default branch")),
            (_, Grounds::FailedInSuite { was_outage: true, .. }) => {
                (None, format!("{here}, after an outage that has passed"))
            }
            (_, Grounds::FailedInSuite { host, failure, .. }) => {
                self.notebook.note_failure(failure, host);
                (Some(Kind::Flaky), format!("failed with the whole suite, then {here} alone"))
            }
            (_, Grounds::FailsThere) => (
                Some(Kind::Environment),
                format!("{here}, where the default branch's run failed: the time, machine or configuration differs"),
            ),
            (_, Grounds::FailedEarlier) => (None, format!("{here}: it has been fixed")),
        })
    }

    /// For a test that never passes at the suspect's commit.
    fn find_culprit(&mut self, suspect: &Suspect, here: String) -> Result<(Option<Kind>, String), Stop> {
        let Guardian { lab, store, settings, .. } = *self.guardian;
        let good = match &suspect.last_good {
            None => {
                return Ok((Some(Kind::Broken { culprit: None }), format!("{here}, and is not known to have passed")));
            }
            Some(good) if *good == suspect.at => {
                return Ok((Some(Kind::Environment), format!("{here}, where it once passed")));
            }
            Some(good) => good,
        };
        // Should the search be given up, this much is known all the same.
        self.notebook.conclusion = Some(Kind::Broken { culprit: None });
        let graph = lab.graph(good, &suspect.at)?;
        let recorded = |at: &Revision| Tally::recorded(store, &suspect.test, at, &suspect.configuration);
        let (test, jobs) = (&suspect.test, settings.guard.jobs);
        let search = Bisection { test, graph: &graph, recorded: &recorded, runner: lab, jobs, most_runs: MOST_RUNS };
        let answer = search.run(&mut self.notebook.bisection.clone(), &mut |progress| {
            self.notebook.bisection.clone_from(progress.notes);
            self.publish(&format!("bisecting: {}", text::count(progress.suspects, "suspect")));
            if (self.must_stop)() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let answer = answer.map_err(|error| match error {
            bisect::Error::Stopped => Stop::OutOfTime,
            error => Stop::Failed(error.into()),
        })?;
        let kind = match &answer {
            Answer::FailsAtGood { good, .. } if good.passes == 0 => Kind::Environment,
            Answer::FailsAtGood { .. } | Answer::PassesAtBad(_) => Kind::Flaky,
            answer => Kind::Broken { culprit: answer.culprit().map(|culprit| culprit.commit.clone()) },
        };
        Ok((Some(kind), answer.to_string()))
    }

    /// Runs `test` until it has run as often as `wanted` says, counting what earlier holders of the job did.
    fn repeat(&mut self, test: &TestId, at: &Revision, wanted: impl Fn(Tally) -> u32) -> Result<Seen, Stop> {
        while let times @ 1.. = wanted(self.notebook.tally).saturating_sub(self.notebook.tally.runs()).min(BATCH) {
            let trial = self.guardian.lab.run(test, at, times, 0)?;
            match (Seen::from(&trial), trial) {
                (Seen::Ran(tally), Trial::Ran(attempts)) => {
                    self.notebook.tally = self.notebook.tally + tally;
                    let failures = attempts.iter().filter_map(|attempt| attempt.failure.as_ref());
                    for failure in failures.filter(|failure| failure.kind != FailureKind::Infrastructure) {
                        self.notebook.note_failure(failure, self.guardian.host);
                    }
                }
                (Seen::Absent, _) => return Ok(Seen::Absent),
                (seen, _) => return Err(Stop::Failed(format!("the test {seen} at {}", at.short()).into())),
            }
            self.publish(&format!("{} so far", self.notebook.tally));
            if (self.must_stop)() && self.notebook.tally.runs() < wanted(self.notebook.tally) {
                return Err(Stop::OutOfTime);
            }
        }
        Ok(Seen::Ran(self.notebook.tally))
    }

    fn publish(&self, status: &str) {
        if let Ok(mut job) = self.job.lock() {
            self.notebook.write_to(&mut job, status, Lease::Pause);
        }
    }
}
