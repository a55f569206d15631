//! Takes each failure down the ladder, doing what the classifier asks until it has a verdict.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{Error, Session, check_interrupt};
use crate::classify::{self, Allowance, Conclusion, Decision, Dossier, Step, Trial, cause, outage};
use crate::model::{Attempt, Coverage, Event, Exemption, Novelty, Record, Run, TestId, TestResult, Verdict};
use crate::run::pool;

const SHORTEST_BUDGET: Duration = Duration::from_secs(60);
const NEW_RUNS: u32 = 10;
/// With this many blocking verdicts the gate is shut, and further failures get one rerun each.
const MASS_FAILURE: usize = 5;
/// Above this many failures, their first reruns overlap.
const CROWD: usize = 20;

/// A kind of test suite, as the ladder sees it.
pub trait Rerun: Sync {
    /// How first attempts ran: [`Step::Watched`] or [`Step::Unwatched`].
    fn first_step(&self) -> Step;

    /// Adds what only the suite knows of a test that has failed.
    fn describe(&self, test: &mut TestResult, dossier: &mut Dossier);

    /// Does what `step` needs but the time budget should not pay for, such as a build.
    fn prepare(&self, _step: Step, _test: &TestResult) {}

    /// Takes `step`, noting in `dossier` whatever it learns besides. `None` closes the step for this test.
    fn attempt(&self, step: Step, test: &mut TestResult, dossier: &mut Dossier) -> Option<Attempt>;

    /// How many tests may be rerun at once when very many have failed.
    fn parallelism(&self) -> usize {
        1
    }
}

struct Ladder<'a> {
    session: &'a Session<'a>,
    suite: &'a dyn Rerun,
    remaining: Mutex<Duration>,
}

impl Session<'_> {
    /// Gives every failure in `run` its verdict. `suite_time` is how long the first attempts took.
    pub fn settle(
        &self,
        run: &mut Run,
        at_base: &HashMap<TestId, Record>,
        suite_time: Duration,
        suite: &dyn Rerun,
    ) -> Result<(), Error> {
        check_interrupt()?;
        let budget = self.settings.budget.map_or(suite_time.max(SHORTEST_BUDGET), |budget| budget.0);
        let ladder = Ladder { session: self, suite, remaining: Mutex::new(budget) };
        let had_failed: Vec<bool> = run.tests.iter().map(|test| test.first().failed()).collect();
        let (failing, passing): (Vec<_>, Vec<_>) =
            run.tests.iter_mut().partition(|test| test.first_failure().is_some());
        ladder.settle_all(failing, at_base, run.branch.as_deref())?;
        let unsteady = ladder.repeat_new(passing);
        ladder.settle_all(unsteady, at_base, run.branch.as_deref())?;

        let provisional: Vec<usize> =
            (0..run.tests.len()).filter(|&index| outage::is_provisional(&run.tests[index])).collect();
        outage::apply(&mut run.tests, self.settings.outage_threshold);
        for index in provisional {
            self.announce(&mut run.tests[index]);
        }
        if run.base.is_some() && at_base.is_empty() && had_failed.contains(&true) {
            self.notice(
                "History has no run of the base, so coverage alone could clear nothing. Run deflake before you edit, \
                 or on each commit in CI and then `history pull`; this run counts once its tree is committed.",
            );
        }
        Ok(())
    }

    /// Decides whether a verdict blocks, and tells the user.
    fn announce(&self, test: &mut TestResult) {
        let verdict = test.verdict.expect("only settled tests are announced");
        if verdict != Verdict::Flaky {
            let allowed = self.settings.allow.contains(&verdict).then_some(Exemption::Allowed);
            test.exemption =
                allowed.or_else(|| self.policy.exemption(test, self.gates_default_branch.get() == Some(&true)));
        }
        test.blocking = verdict != Verdict::Flaky && test.exemption.is_none();
        (self.events)(Event::Settled(test));
    }
}

impl Ladder<'_> {
    fn settle_all(
        &self,
        tests: Vec<&mut TestResult>,
        at_base: &HashMap<TestId, Record>,
        branch: Option<&str>,
    ) -> Result<(), Error> {
        let threshold = self.session.settings.outage_threshold;
        let may_be_outage =
            tests.iter().filter(|test| test.first().coverage == Coverage::Untouched).count() >= threshold;
        let open = |test: &mut TestResult| {
            let mut dossier = self.open(test, at_base);
            dossier.needs_second_look |= may_be_outage;
            dossier
        };
        let cases: Vec<_> = tests.into_iter().map(|test| Mutex::new((open(test), test))).collect();
        if cases.len() > CROWD {
            pool::map(self.suite.parallelism(), &cases, |case| {
                let (dossier, test) = &mut *case.lock().expect("no panic while locked");
                if let Decision::Run(step @ (Step::Watched | Step::Unwatched)) =
                    classify::decide(dossier, self.allowance(test, false))
                {
                    self.take(step, test, dossier, Duration::ZERO);
                }
            });
        }
        let (mut blocking, mut provisional) = (0, 0);
        for case in cases {
            let (mut dossier, test) = case.into_inner().expect("no panic while locked");
            let in_outage = provisional >= threshold && test.first().coverage == Coverage::Untouched;
            let conclusion = loop {
                check_interrupt()?;
                match classify::decide(&dossier, self.allowance(test, blocking >= MASS_FAILURE || in_outage)) {
                    Decision::Run(step) => self.take(step, test, &mut dossier, Duration::MAX),
                    Decision::Settle(conclusion) => break conclusion,
                }
            };
            self.conclude(test, conclusion, branch, blocking < MASS_FAILURE);
            if outage::is_provisional(test) {
                provisional += 1;
            } else {
                self.session.announce(test);
                blocking += usize::from(test.blocking);
            }
        }
        Ok(())
    }

    /// Runs new and edited tests again, in rounds so that each gets its share of the time. Returns those that failed.
    fn repeat_new<'t>(&self, passing: Vec<&'t mut TestResult>) -> Vec<&'t mut TestResult> {
        let settings = &self.session.settings;
        // A change that edits a quarantined test claims a fix, and must prove it wherever it runs.
        let runs_of = |test: &TestResult| {
            let wanted = settings.reruns > 0 && (self.session.in_ci || self.session.policy.is_quarantined(&test.id));
            settings.new_runs.unwrap_or(if wanted { NEW_RUNS } else { 1 })
        };
        let mut new: Vec<_> =
            passing.into_iter().filter(|test| test.first().passed() && test.novelty != Novelty::Unchanged).collect();
        for round in 1..new.iter().map(|test| runs_of(test)).max().unwrap_or(0) {
            for test in new.iter_mut().filter(|test| round < runs_of(test) && test.first_failure().is_none()) {
                if self.remaining().is_zero() || check_interrupt().is_err() {
                    self.session.notice(
                        "The time budget ran out before every new test had been repeated; raise it with --budget.",
                    );
                    break;
                }
                let mut dossier = Dossier::new(Trial::of(Step::Unwatched, test.first()));
                self.take(Step::Unwatched, test, &mut dossier, Duration::MAX);
            }
        }
        new.retain(|test| test.first_failure().is_some());
        new
    }

    fn open(&self, test: &mut TestResult, at_base: &HashMap<TestId, Record>) -> Dossier {
        let mut dossier = Dossier::new(Trial::of(self.suite.first_step(), test.first()));
        let later_step =
            |attempt: &Attempt| if attempt.coverage == Coverage::Unknown { Step::Unwatched } else { Step::Watched };
        dossier.trials.extend(test.attempts[1..].iter().map(|attempt| Trial::of(later_step(attempt), attempt)));
        (dossier.given, dossier.novelty) = (dossier.trials.len(), test.novelty);
        dossier.at_base = at_base.get(&test.id).cloned().unwrap_or_default();
        let known = self.session.store.track_record(&test.id).flaky_signatures;
        dossier.known_flaky = test.first_failure().is_some_and(|failure| known.contains(&failure.signature()));
        self.suite.describe(test, &mut dossier);
        dossier
    }

    fn remaining(&self) -> Duration {
        *self.remaining.lock().expect("no panic while locked")
    }

    fn allowance(&self, test: &TestResult, mass_failure: bool) -> Allowance {
        let (settings, policy) = (&self.session.settings, &self.session.policy);
        let may_be_exempt = policy.is_quarantined(&test.id) || policy.is_noisy(&test.id);
        let decided_at_base = |verdict: &Verdict| matches!(verdict, Verdict::Preexisting | Verdict::Environment);
        Allowance {
            reruns: settings.reruns,
            on_base: settings.on_base,
            clean: settings.clean,
            in_ci: self.session.in_ci,
            gate_depends_on_base: may_be_exempt || settings.allow.iter().any(decided_at_base),
            mass_failure: mass_failure && !may_be_exempt,
            time_left: !self.remaining().is_zero(),
        }
    }

    /// Takes one step, charging the budget for its time up to `most_charged`.
    fn take(&self, step: Step, test: &mut TestResult, dossier: &mut Dossier, most_charged: Duration) {
        self.suite.prepare(step, test);
        let started = Instant::now();
        match self.suite.attempt(step, test, dossier).filter(|attempt| attempt.passed() || attempt.failed()) {
            Some(attempt) => {
                dossier.trials.push(Trial::of(step, &attempt));
                test.attempts.push(attempt);
            }
            None => drop(dossier.closed.insert(step)),
        }
        let mut remaining = self.remaining.lock().expect("no panic while locked");
        *remaining = remaining.saturating_sub(started.elapsed().min(most_charged));
    }

    fn conclude(&self, test: &mut TestResult, conclusion: Conclusion, branch: Option<&str>, with_history: bool) {
        let Conclusion { verdict, evidence, reason, cause, our_fault } = conclusion;
        (test.verdict, test.evidence, test.reason, test.our_fault) = (Some(verdict), evidence, reason, our_fault);
        let failures: Vec<_> = test.here().filter_map(|attempt| attempt.failure.as_ref()).collect();
        let is_flake = matches!(verdict, Verdict::Flaky | Verdict::NewFlake);
        let cause = cause.or_else(|| is_flake.then(|| cause::suggested_by(&failures)));

        let mut notes = Vec::new();
        if verdict == Verdict::Flaky && !test.here().any(Attempt::passed) {
            notes.push("it never passed on your change".to_owned());
        }
        if verdict == Verdict::Unresolved && self.remaining().is_zero() {
            notes.push("the time for reruns ran out; raise it with --budget".to_owned());
        }
        if with_history {
            let store = &self.session.store;
            let ran_at_base = test.at_base().next().is_some();
            let record = (verdict == Verdict::Unresolved && !ran_at_base).then(|| store.track_record(&test.id));
            if let Some(record) = record.filter(|record| record.runs > 0) {
                notes.push(format!(
                    "it failed {} of its last {} runs on the default branch",
                    record.failed_runs, record.runs
                ));
            }
            let elsewhere = store.same_error_elsewhere(&test.id, &failures[0].signature(), branch);
            if !elsewhere.is_empty() {
                notes.push(format!("the same error was lately seen on other branches: {}", elsewhere.join(", ")));
            }
        }
        test.cause = cause;
        test.notes.extend(notes);
    }
}
