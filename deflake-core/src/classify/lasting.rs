//! A test that coverage did not clear has not passed yet. Whose fault is that?

use super::decide::{Decision, Judge, settle};
use super::dossier::{Company, Step};
use crate::config::When;
use crate::model::{Cause, Evidence, Novelty, Verdict};

/// Failures at the base, with no pass, after which it counts as broken there.
const BASE_RUNS: u32 = 3;
/// The same for a test that is known to fail by chance.
const BASE_RUNS_IF_FLAKY: u32 = 10;

impl Judge<'_> {
    pub fn never_passes(self) -> Decision {
        let dossier = self.dossier;
        let base = dossier.tally(&[Step::Base]);
        if base.runs() == 0
            && let Some(run) = self.rerun().or_else(|| self.look_for_polluter()).or_else(|| self.blame_isolation())
        {
            return run;
        }
        if dossier.novelty == Novelty::New {
            return settle(Verdict::Regression, Some(self.own_evidence()), format!("is new, and {}", self.record()));
        }
        if let Some(decision) = self.blame_leftovers() {
            return decision;
        }
        if dossier.head().any(|trial| trial.error.is_none())
            || (base.passes > 0 && (base.failures > 0 || self.is_doubtful()))
        {
            return self.compare_with_base();
        }
        if base.passes > 0 {
            return settle(Verdict::Regression, Some(Evidence::Base), format!("{}; passes at the base", self.record()));
        }
        let enough =
            if dossier.known_flaky || self.allowance.gate_depends_on_base { BASE_RUNS_IF_FLAKY } else { BASE_RUNS };
        if let Some(run) = self.take(Step::Base).filter(|_| base.failures < enough && self.wants_base()) {
            return run;
        }
        if base.failures > 0 { self.fails_at_base_too() } else { self.by_history() }
    }

    /// Whether a few failures here against one pass at the base could still be chance.
    fn is_doubtful(self) -> bool {
        let Self { dossier, allowance } = self;
        dossier.known_flaky || dossier.at_base.failures > 0 || dossier.is_untouched() || allowance.gate_depends_on_base
    }

    fn own_evidence(self) -> Evidence {
        if self.dossier.trials.len() == 1 && self.dossier.is_touched() { Evidence::Coverage } else { Evidence::Rerun }
    }

    fn wants_base(self) -> bool {
        let Self { dossier, allowance } = self;

        let has_record = dossier.at_base.passes + dossier.at_base.failures > 0;
        let flaky_before = dossier.known_flaky || (dossier.at_base.passes > 0 && dossier.at_base.failures > 0);
        allowance.on_base == When::Always
            || allowance.in_ci
            || allowance.gate_depends_on_base
            || !has_record
            || flaky_before
            || dossier.errors_vary()
    }

    fn look_for_polluter(self) -> Option<Decision> {
        self.take(Step::FindPolluter)
            .filter(|_| self.dossier.company == Company::Suspects && self.dossier.polluter.is_none())
    }

    /// A test that was never seen to pass may rely on what another does earlier in the same process.
    fn blame_isolation(self) -> Option<Decision> {
        let dossier = self.dossier;
        let never_seen = dossier.at_base == Default::default() && !dossier.passed_at_ancestor;
        if dossier.tally(&[Step::Together]).runs() == 0 {
            let worth_trying =
                never_seen && dossier.novelty == Novelty::Unchanged && dossier.company != Company::SharedProcess;
            return self.take(Step::Together).filter(|_| worth_trying && !self.allowance.mass_failure);
        }
        let reason = "passes only in a process shared with its neighbours; use `--isolation binary`";
        self.alternate(&[Step::Unwatched, Step::Watched], Step::Together, Decision::our_fault(reason))
    }

    fn blame_leftovers(self) -> Option<Decision> {
        let Self { dossier, allowance } = self;
        if dossier.tally(&[Step::Clean]).runs() == 0 {
            let only_fails_here = dossier.is_untouched() && dossier.tally(&[Step::Base]).passes > 0;
            let wanted =
                allowance.clean == When::Always || only_fails_here || (allowance.in_ci && !dossier.is_touched());
            return self.take(Step::Clean).filter(|_| wanted && !allowance.mass_failure);
        }
        // Changed code may be what trips over the old state, and a changed test what left it.
        let blameless =
            dossier.is_untouched() && dossier.novelty == Novelty::Unchanged && dossier.company != Company::Suspects;
        let verdict = if blameless { Verdict::Flaky } else { Verdict::Unresolved };
        let proven = settle(verdict, Some(Evidence::Rerun), "fails in this checkout, but passes in a clean copy of it");
        self.alternate(&[Step::Unwatched, Step::Watched], Step::Clean, proven.because(Cause::LeftoverState))
    }

    /// Whether the gate would be lifted on failures at the base that a flaky test could give as well.
    fn could_be_chance(self, enough_if_steady: u32) -> bool {
        let Self { dossier, allowance } = self;
        let recorded = if dossier.at_base.passes == 0 { dossier.at_base.failures } else { 0 };
        let enough = if dossier.known_flaky { BASE_RUNS_IF_FLAKY } else { enough_if_steady };
        allowance.gate_depends_on_base && dossier.same_failures_at_base() + recorded < enough
    }

    fn fails_at_base_too(self) -> Decision {
        let (dossier, same) = (self.dossier, self.dossier.same_failures_at_base());
        let (verdict, reason) = match (same > 0 && dossier.has_no_new_error(), dossier.at_base.passes > 0) {
            (true, _) if self.could_be_chance(BASE_RUNS) => {
                (Verdict::Unresolved, "fails at the base too, but in too few runs to rule out chance")
            }
            (true, true) => (Verdict::Environment, "passed at the base once, but now fails there in the same way"),
            (true, false) => (Verdict::Preexisting, "fails at the base too, in the same way"),
            (false, _) => (Verdict::Unresolved, "fails at the base too, but with another error"),
        };
        settle(verdict, Some(Evidence::Base), reason)
    }

    fn by_history(self) -> Decision {
        let (at_base, record) = (&self.dossier.at_base, self.record());
        if at_base.passes > 0 {
            settle(Verdict::Regression, Some(self.own_evidence()), format!("{record}; passed at the base"))
        } else if self.dossier.has_no_new_error() && self.could_be_chance(1) {
            settle(
                Verdict::Unresolved,
                Some(Evidence::History),
                "failed at the base too, but in too few runs to rule out chance",
            )
        } else if self.dossier.has_no_new_error() {
            settle(Verdict::Preexisting, Some(Evidence::History), "was failing at the base already, in the same way")
        } else if at_base.failures > 0 {
            settle(
                Verdict::Unresolved,
                Some(Evidence::History),
                "was failing at the base already, but with another error",
            )
        } else {
            settle(Verdict::Unresolved, None, format!("{record}, and nothing is known of it at the base"))
        }
    }
}
