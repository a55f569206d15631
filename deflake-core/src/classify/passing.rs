//! A test that coverage did not clear has passed on a rerun. Did the change make it flaky?

use super::decide::{Decision, Judge, settle};
use super::dossier::{Company, Polluter, Step};
use crate::model::{Cause, Evidence, Novelty, Verdict};

/// Runs after its first pass in which a touched test must not fail.
const REPEATS: u32 = 10;
/// When time runs out, this many passes in a row still count.
const FEWEST_REPEATS: u32 = 5;
/// Tries at making a test fail again among its neighbours.
const REPLAYS: u32 = 2;

impl Judge<'_> {
    pub fn sometimes_passes(self) -> Decision {
        let dossier = self.dossier;
        if dossier.novelty != Novelty::Unchanged {
            return settle(
                Verdict::NewFlake,
                Some(Evidence::Rerun),
                format!("is {}, and {}", dossier.novelty, self.record()),
            );
        }
        if let Some(decision) = self.examine_company() {
            return decision;
        }
        let failures = dossier.head().filter(|trial| trial.error.is_some()).count();
        // Only a failure that was watched shows anything: it may have taken a branch that passing runs do not.
        let failed_untouched = dossier.is_untouched() && dossier.tally(&[Step::Watched]).failures > 0;
        if failed_untouched && !dossier.needs_company() && dossier.company != Company::Suspects {
            return settle(Verdict::Flaky, Some(Evidence::Rerun), "passed on a rerun; ran none of your changes");
        }
        if dossier.known_flaky && failures <= 2 && !dossier.errors_vary() {
            // A changed neighbour can turn a known flake into a certain failure.
            let shared = dossier.tally(&[Step::Shared]);
            if shared.failures == 0 || shared.passes > 0 || dossier.polluter == Some(Polluter::Unchanged) {
                let reason = "passed on a rerun, and is known to fail like this by chance";
                return settle(Verdict::Flaky, Some(Evidence::History), reason);
            } else if let Some(run) = self.take(Step::Shared) {
                return run;
            }
        }
        if failures > 1 {
            return self.compare_with_base();
        }
        let (step, passes) = match dossier.company {
            Company::SharedProcess if !dossier.closed.contains(&Step::Shared) => {
                (self.take(Step::Shared), dossier.tally(&[Step::Shared]).passes)
            }
            _ => (self.fresh(), dossier.alone().passes - 1),
        };
        match step {
            Some(run) if passes < REPEATS => run,
            _ if passes >= FEWEST_REPEATS => {
                let reason = format!("failed once, then passed {} times in a row", dossier.head().count() - 1);
                settle(Verdict::Flaky, Some(Evidence::Rerun), reason)
            }
            _ => {
                let reason =
                    "passed on a rerun, but too few were allowed to show that your change did not make it flaky";
                settle(Verdict::Unresolved, Some(Evidence::Rerun), reason)
            }
        }
    }

    /// Passing alone proves little if a neighbour was to blame.
    fn examine_company(self) -> Option<Decision> {
        let dossier = self.dossier;
        let shared = dossier.tally(&[Step::Shared]);
        match dossier.polluter {
            _ if dossier.company == Company::Nobody => None,
            None if shared.failures > 0 => self.take(Step::FindPolluter),
            None if shared.passes < REPLAYS => self.take(Step::Shared),
            Some(Polluter::Unchanged) if dossier.is_untouched() => {
                let reason = "fails after another test, and neither ran any of your changes";
                Some(settle(Verdict::Flaky, Some(Evidence::Rerun), reason).because(Cause::Order))
            }
            _ => None,
        }
    }
}
