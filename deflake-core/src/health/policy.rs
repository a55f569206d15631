//! Which failures the quarantine list and the noisy state let through.
//!
//! Both excuse only the trouble that they were meant for. Neither excuses a test that the change edits or is shown to
//! break, and an error counts as familiar only if it was seen where no unmerged change could have caused it.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;

use super::quarantine::{self, Quarantine};
use crate::config::Settings;
use crate::config::health::QuarantineSettings;
use crate::model::{Attempt, Coverage, Exemption, FailureKind, Novelty, TestId, TestResult, Verdict};
use crate::store::{Detail, Sighting, Store, noisy_until};

/// Failures in a row at the base that a test which is merely flaky would hardly give.
const BEYOND_CHANCE: usize = 10;

pub struct Policy {
    quarantine: Quarantine,
    settings: QuarantineSettings,
    store: Store,
}

impl Policy {
    /// History is read only when a failure calls for it.
    pub fn load(workspace_root: &Path, settings: &Settings, store: &Store) -> Result<Self, quarantine::Error> {
        let quarantine = Quarantine::load(workspace_root)?;
        Ok(Self { quarantine, settings: settings.quarantine.clone(), store: store.clone() })
    }

    /// Whether `test` is not to be run, unless the change edits it.
    pub fn skips(&self, test: &TestId) -> bool {
        self.settings.skip && self.is_quarantined(test)
    }

    pub fn is_quarantined(&self, test: &TestId) -> bool {
        self.quarantine.holding(test).is_some()
    }

    pub fn is_noisy(&self, test: &TestId) -> bool {
        let sightings = self.store.sightings(test);
        let failures = sightings.iter().filter(|it| it.on_default_branch && it.failures() > 0).map(|it| it.started);
        noisy_until(test, failures.collect(), &self.settings, Timestamp::now()).is_some()
    }

    /// Why `result`, whose verdict would block, does not.
    pub fn exemption(&self, result: &TestResult, on_default_branch: bool) -> Option<Exemption> {
        if result.novelty != Novelty::Unchanged || result.verdict? == Verdict::Infrastructure {
            return None;
        }
        let case = Case { result, past: &self.store.sightings(&result.id) };
        if self.is_quarantined(&result.id) && case.suits_quarantine() {
            return Some(Exemption::Quarantined);
        }
        (!on_default_branch && self.is_noisy(&result.id) && case.suits_noisy()).then_some(Exemption::Noisy)
    }
}

struct Case<'a> {
    result: &'a TestResult,
    /// Latest first.
    past: &'a [Sighting],
}

impl Case<'_> {
    /// Anything goes, unless the change may have turned a test that can pass into one that cannot.
    fn suits_quarantine(&self) -> bool {
        let is_untouched = self.result.here().any(|attempt| attempt.coverage == Coverage::Untouched)
            && self.result.here().all(|attempt| attempt.coverage != Coverage::Touched);
        let could_pass = self.result.at_base().any(Attempt::passed) || self.on_default_branch().any(|it| it.passes > 0);
        match self.result.verdict {
            _ if self.crashes_anew() => false,
            // With no rerun, one failure of the usual kind is just what the test was quarantined for.
            _ if self.result.attempts.len() == 1 => self.has_familiar_errors() || self.blameless_details().count() == 0,
            Some(Verdict::Regression) => false,
            _ if self.result.here().any(Attempt::passed) => true,
            Some(Verdict::Preexisting) if !could_pass => true,
            Some(Verdict::Preexisting | Verdict::Environment) => is_untouched || self.is_broken_without_the_change(),
            _ => self.has_familiar_errors() && self.is_broken_without_the_change(),
        }
    }

    /// Only what the default branch suffers from too.
    fn suits_noisy(&self) -> bool {
        let is_the_same_trouble = match self.result.verdict {
            Some(Verdict::Regression | Verdict::NewFlake) => false,
            _ => self.result.here().any(Attempt::passed) || self.is_broken_without_the_change(),
        };
        is_the_same_trouble && self.has_familiar_errors() && !self.crashes_anew()
    }

    fn on_default_branch(&self) -> impl Iterator<Item = &Sighting> {
        self.past.iter().filter(|sighting| sighting.on_default_branch && sighting.passes + sighting.failures() > 0)
    }

    /// A flaky test fails a few times in a row by chance, so it takes more to show that one is broken.
    fn is_broken_without_the_change(&self) -> bool {
        let is_flaky = self.on_default_branch().any(|sighting| sighting.passes > 0 && sighting.failures() > 0);
        let lately: u32 = self.on_default_branch().take_while(|it| it.passes == 0).map(Sighting::failures).sum();
        let failures = self.result.at_base().filter(|attempt| attempt.failed()).count() + lately as usize;
        !self.result.at_base().any(Attempt::passed) && failures >= if is_flaky { BEYOND_CHANCE } else { 1 }
    }

    fn blameless_details(&self) -> impl Iterator<Item = &Detail> {
        let was_cleared =
            |detail: &Detail| detail.verdict == Some(Verdict::Flaky) && detail.coverage == Coverage::Untouched;
        self.past
            .iter()
            .filter_map(move |it| it.detail.as_ref().filter(|detail| it.on_default_branch || was_cleared(detail)))
    }

    fn has_familiar_errors(&self) -> bool {
        let before = self.blameless_details().flat_map(Detail::errors_here).map(|error| error.signature());
        let at_base = self.result.at_base().filter_map(|attempt| Some(attempt.failure.as_ref()?.signature()));
        let familiar: BTreeSet<_> = before.chain(at_base).collect();
        self.result
            .here()
            .filter_map(|attempt| attempt.failure.as_ref())
            .all(|failure| familiar.contains(&failure.signature()))
    }

    /// A crash that the test did not have before is not what anybody agreed to put up with.
    fn crashes_anew(&self) -> bool {
        let crashed = |attempt: &Attempt| attempt.failure.as_ref().is_some_and(|it| it.kind == FailureKind::Crash);
        let crashed_before =
            self.blameless_details().flat_map(Detail::errors_here).any(|it| it.kind == FailureKind::Crash);
        self.result.here().any(crashed) && !self.result.at_base().any(crashed) && !crashed_before
    }
}
