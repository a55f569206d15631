//! The one decision: settle a failure, or ask for one more attempt.

use super::dossier::{Allowance, Company, Dossier, Polluter, Step};
use crate::config::When;
use crate::model::{Cause, Coverage, Evidence, FailureKind, Novelty, Verdict};

/// A flake fakes this many alternations of failing and passing once in a thousand times at most.
const ALTERNATIONS: u32 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Run(Step),
    Settle(Conclusion),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conclusion {
    pub verdict: Verdict,
    pub evidence: Option<Evidence>,
    pub reason: String,
    /// Known from the way in which the verdict was reached.
    pub cause: Option<Cause>,
    /// Our own tracing or isolation made the test fail.
    pub our_fault: bool,
}

/// The same dossier and allowance always give the same decision, and any sequence of attempts ends in a verdict.
pub fn decide(dossier: &Dossier, allowance: Allowance) -> Decision {
    let judge = Judge { dossier, allowance };
    if dossier.trials[0].failed_by(FailureKind::Infrastructure) {
        return settle(Verdict::Infrastructure, None, "could not start, was killed from outside, or ran out of disk");
    }
    judge
        .blame_tracing()
        .or_else(|| judge.blame_polluter())
        .or_else(|| judge.clear_by_coverage())
        .unwrap_or_else(|| if dossier.alone().passes > 0 { judge.sometimes_passes() } else { judge.never_passes() })
}

pub(super) fn settle(verdict: Verdict, evidence: Option<Evidence>, reason: impl Into<String>) -> Decision {
    Decision::Settle(Conclusion { verdict, evidence, reason: reason.into(), cause: None, our_fault: false })
}

impl Decision {
    pub(super) fn because(self, cause: Cause) -> Self {
        match self {
            Self::Settle(conclusion) => Self::Settle(Conclusion { cause: Some(cause), ..conclusion }),
            run => run,
        }
    }

    pub(super) fn our_fault(reason: &str) -> Self {
        let (verdict, evidence) = (Verdict::Infrastructure, Some(Evidence::Rerun));
        Self::Settle(Conclusion { verdict, evidence, reason: reason.to_owned(), cause: None, our_fault: true })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    pub dossier: &'a Dossier,
    pub allowance: Allowance,
}

impl Judge<'_> {
    /// `step`, if it may be taken. The first rerun is granted whatever the time, since the guards rest on it.
    pub fn take(self, step: Step) -> Option<Decision> {
        let Allowance { reruns, on_base, clean, time_left, .. } = self.allowance;
        let permitted = match step {
            Step::Base => on_base == When::Always || (on_base == When::Auto && reruns > 0),
            Step::Clean => clean == When::Always || (clean == When::Auto && reruns > 0),
            _ => reruns > 0,
        };
        let in_time = time_left || self.dossier.trials.len() == self.dossier.given;
        (permitted && in_time && !self.dossier.closed.contains(&step)).then_some(Decision::Run(step))
    }

    pub fn fresh(self) -> Option<Decision> {
        self.take(if self.dossier.watchable { Step::Watched } else { Step::Unwatched })
    }

    /// The next of the plain reruns, if any is left. The last one runs with nothing of ours around it.
    pub fn rerun(self) -> Option<Decision> {
        let allowed = if self.allowance.mass_failure { self.allowance.reruns.min(1) } else { self.allowance.reruns };
        match self.dossier.alone().runs() {
            runs if runs > allowed => None,
            runs if runs == allowed && runs > 1 => self.take(Step::Unwatched),
            _ => self.fresh(),
        }
    }

    /// Tests the idea that it fails when run by `failing` and passes when run by `passing`, by taking turns.
    /// Gives `proven` if the pattern holds to the end, and nothing once it breaks or the time is up.
    pub fn alternate(self, failing: &[Step], passing: Step, proven: Decision) -> Option<Decision> {
        let (one, other) = (self.dossier.tally(failing), self.dossier.tally(&[passing]));
        if one.passes > 0 || one.failures == 0 || other.failures > 0 || other.passes == 0 {
            return None;
        }
        match (one.failures >= ALTERNATIONS, other.passes >= ALTERNATIONS) {
            (true, true) => Some(proven),
            _ if one.failures <= other.passes => self.take(failing[0]),
            _ => self.take(passing),
        }
    }

    /// "failed 4 of 4"
    pub fn record(self) -> String {
        let failures = self.dossier.head().filter(|trial| trial.error.is_some()).count();
        format!("failed {failures} of {}", self.dossier.head().count())
    }

    fn blame_tracing(self) -> Option<Decision> {
        if self.dossier.known_flaky {
            return None;
        }
        let reason = "fails only while deflake watches it; use `--engine counters`, or `--probe reruns`";
        self.alternate(&[Step::Watched], Step::Unwatched, Decision::our_fault(reason))
    }

    fn blame_polluter(self) -> Option<Decision> {
        let reason = "fails because of another test, which your change added, edited or reaches";
        (self.dossier.polluter == Some(Polluter::Changed))
            .then(|| settle(Verdict::Regression, Some(Evidence::Rerun), reason).because(Cause::Order))
    }

    /// The DeFlaker rule, behind its guards.
    fn clear_by_coverage(self) -> Option<Decision> {
        let Self { dossier, allowance } = self;
        let watched = dossier.tally(&[Step::Watched]);
        // An attempt that touched the change and passed does not count against it; one that we could not see does.
        let is_clear = |trial: &&super::Trial| match trial.coverage {
            Coverage::Untouched => true,
            Coverage::Touched => trial.error.is_none(),
            Coverage::Unknown => false,
        };
        let eligible = (dossier.at_base.passes > 0 || dossier.passed_at_ancestor)
            && dossier.novelty == Novelty::Unchanged
            && dossier.company != Company::Suspects
            && watched.failures > 0
            && dossier.trials.iter().filter(|trial| trial.step == Step::Watched).all(|trial| is_clear(&trial))
            && !dossier.head().any(|trial| trial.error.is_some() && trial.coverage == Coverage::Touched)
            && !dossier.head().any(|trial| trial.failed_by(FailureKind::Crash));
        if !eligible {
            return None;
        }
        let place = if dossier.at_base.passes > 0 { "the base" } else { "a commit shortly before the base" };
        let flaky =
            settle(Verdict::Flaky, Some(Evidence::Coverage), format!("passed at {place}; ran none of your changes"));
        if dossier.alone().passes > 0 {
            return Some(flaky);
        }
        if allowance.reruns > 0 && (dossier.needs_second_look || dossier.unseen_change) {
            let looked_again = dossier.trials[dossier.given..].iter().any(|trial| trial.step == Step::Watched);
            if watched.failures == 1 || !looked_again {
                let reason =
                    "ran none of your changes before it failed, but could not be run again to see whether it would";
                return Some(if dossier.closed.contains(&Step::Watched) {
                    settle(Verdict::Unresolved, None, reason)
                } else {
                    Decision::Run(Step::Watched)
                });
            }
            let unwatched_yet = dossier.tally(&[Step::Unwatched]).runs() == 0;
            let doubt_tracing =
                unwatched_yet && !dossier.known_flaky && allowance.reruns > 1 && !allowance.mass_failure;
            if let Some(run) = self.take(Step::Unwatched).filter(|_| doubt_tracing) {
                return Some(run);
            }
            if dossier.unseen_change {
                let reason =
                    format!("{}, and a changed file that nothing read may act before the tests start", self.record());
                return Some(
                    self.rerun().unwrap_or_else(|| settle(Verdict::Unresolved, Some(Evidence::Rerun), reason)),
                );
            }
        }
        let asked_for_more = self.take(Step::Base).is_some() && allowance.on_base == When::Always;
        (!asked_for_more && dossier.tally(&[Step::Base]).runs() == 0).then_some(flaky)
    }
}
