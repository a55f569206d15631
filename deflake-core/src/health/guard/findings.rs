//! Which conclusions still stand, and what each asks of the quarantine list.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::plan::{Known, Situation, fingerprint, short};
pub use super::task::Kind;
use super::task::Task;
use crate::health::quarantine::{Entry, day_after};
use crate::model::{Failure, FailureKind, TestId};
use crate::store::overview::State;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The same in every cycle and on every host, for as long as the episode lasts.
    pub id: String,
    pub test: TestId,
    /// The test's file, relative to the repository.
    pub source: Option<String>,
    pub kind: Kind,
    /// For a breakage, when it was first seen on the default branch; otherwise when the guardian concluded.
    pub since: Timestamp,
    /// One sentence, without its full stop.
    pub evidence: String,
    pub failure: Option<Failure>,
    /// What the quarantine list still needs.
    pub edit: Option<Edit>,
    /// Why automatic quarantine, though it is switched on, does not apply.
    pub spared: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// With no owner or ticket yet. If it names a file to ignore the test in, that is still to be done.
    Add(Entry),
    Remove(Entry),
}

impl Situation<'_> {
    /// Sorted by id.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = BTreeMap::new();
        for finding in self.jobs.values().flatten().filter(|it| self.stands(it)).filter_map(|it| self.finding(it)) {
            findings.entry(finding.id.clone()).or_insert(finding);
        }
        findings.into_values().collect()
    }

    pub fn stands(&self, known: &Known) -> bool {
        let (Some(kind), Some(test)) = (known.conclusion(), known.task.test()) else { return false };
        let history = self.history(test);
        let age = self.overview.generated.duration_since(known.job.until).unsigned_abs();
        let is_fresh = age < self.guardian.settings.quarantine.noisy_for.0 || known.job.until > self.overview.generated;
        let failed_since = history.and_then(|it| it.last_failure.as_ref()).is_some_and(|it| it.time > known.job.until);
        match kind {
            Kind::Released => !failed_since && self.released_entry(known).is_some(),
            _ if self.releases(test).any(|release| release.job.until > known.job.until) => false,
            Kind::Flaky => {
                is_fresh
                    || history.is_some_and(|history| history.state != State::Healthy)
                    || self.guardian.quarantine.holding(test).is_some()
            }
            Kind::Broken { .. } => self.explains_breakage(known),
            Kind::Environment => is_fresh || self.explains_breakage(known),
        }
    }

    /// Whether `known` says why its test has not passed on the default branch since it last did.
    pub fn explains_breakage(&self, known: &Known) -> bool {
        let (Task::Settle(suspect), Some(Kind::Broken { .. } | Kind::Environment)) = (&known.task, known.conclusion())
        else {
            return false;
        };
        // Retention may have taken the last good commit's runs since.
        self.history(&suspect.test).is_some_and(|history| {
            history.failing_since.is_some() && (history.last_good.is_none() || history.last_good == suspect.last_good)
        })
    }

    fn releases(&self, test: &TestId) -> impl Iterator<Item = &Known> {
        self.jobs_about(Some(test)).iter().filter(|known| known.conclusion() == Some(&Kind::Released))
    }

    fn released_entry(&self, known: &Known) -> Option<&Entry> {
        let Task::Release { test, entry, .. } = &known.task else { return None };
        self.guardian.quarantine.entries().iter().find(|it| test.is_named(&it.id) && fingerprint(it) == *entry)
    }

    fn finding(&self, known: &Known) -> Option<Finding> {
        let (kind, test) = (known.conclusion()?, known.task.test()?);
        let (history, settings) = (self.history(test), &self.guardian.settings.quarantine);
        let suspect = if let Task::Settle(suspect) = &known.task { Some(suspect) } else { None };
        let last_good = suspect.and_then(|suspect| suspect.last_good.as_ref()).map_or("", |good| &good.commit);
        let episode = self.releases(test).filter(|release| release.job.until < known.job.until).count().to_string();
        let name = kind.as_str();
        let (episode, is_automatic) = match kind {
            Kind::Flaky => (episode.as_str(), settings.auto_flaky),
            Kind::Broken { .. } => (last_good, settings.auto_broken),
            Kind::Environment => (last_good, false),
            Kind::Released => (episode.as_str(), false),
        };
        let wants_quarantine = is_automatic && self.guardian.quarantine.holding(test).is_none();
        let spared = self.reason_to_spare(known, test).filter(|_| wants_quarantine);
        let source = suspect.and_then(|it| it.source.clone()).or_else(|| history?.source.clone());
        let edit = match self.released_entry(known) {
            Some(entry) => Some(Edit::Remove(entry.clone())),
            None => (wants_quarantine && spared.is_none()).then(|| {
                let (reason, expires) = (format!("{name}: {}", known.job.status), Some(day_after(settings.expiry.0)));
                let ignored_in = source.clone().filter(|_| settings.write_ignore);
                Edit::Add(Entry { id: test.to_string(), reason, expires, ignored_in, ..Entry::default() })
            }),
        };
        let from_history = || {
            let error = history?.errors.first().filter(|_| *kind != Kind::Released)?;
            Some(Failure { kind: error.kind, message: error.message.clone(), output: String::new() })
        };
        Some(Finding {
            id: format!("{name}:{}:{episode}", short(test)),
            test: test.clone(),
            source,
            kind: kind.clone(),
            since: history
                .filter(|_| self.explains_breakage(known))
                .and_then(|it| it.failing_since)
                .unwrap_or(known.job.until),
            evidence: known.job.status.clone(),
            failure: known.notebook.failures.first().cloned().or_else(from_history),
            edit,
            spared,
        })
    }

    fn reason_to_spare(&self, known: &Known, test: &TestId) -> Option<&'static str> {
        let (history, settings) = (self.history(test), &self.guardian.settings.quarantine);
        let in_history = history.iter().flat_map(|it| &it.errors);
        let seen = known.notebook.failures.iter().map(|it| (it.kind, [it.message.as_str(), &it.output]));
        let errors: Vec<_> = seen.chain(in_history.map(|it| (it.kind, [it.message.as_str(), ""]))).collect();
        let is_backend = |text: &&str| settings.backend_failures.iter().any(|pattern| pattern.0.is_match(text));
        let flaked_on: BTreeSet<_> =
            history.iter().flat_map(|it| &it.flaked_on).chain(&known.notebook.failed_on).collect();
        if settings.has_opted_out(test) {
            Some("the test has opted out")
        } else if errors.iter().any(|(kind, _)| *kind == FailureKind::Crash) {
            Some("it crashes")
        } else if errors.iter().any(|(_, texts)| texts.iter().any(is_backend)) {
            Some("its error is that of a backend failure")
        } else if known.conclusion() == Some(&Kind::Flaky) && flaked_on.len() < self.overview.hosts.len().clamp(1, 2) {
            Some("it has flaked on one host only")
        } else {
            None
        }
    }
}
