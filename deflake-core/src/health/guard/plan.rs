//! Deciding which jobs there should be. Ids follow from the facts, so that hosts which plan at once plan the same.

use std::collections::HashMap;

use super::Guardian;
use super::task::{Grounds, Kind, Notebook, Suspect, Task};
use super::work::SuiteFailure;
use crate::health::quarantine::{Entry, day_after};
use crate::model::{Revision, TestId, text};
use crate::store::overview::{State, TestHistory};
use crate::store::{self, Job, JobState, Overview};

/// A test is released only after so many passes that, were it as flaky as before, they would come once in a thousand.
const RELEASE_ODDS: f64 = 0.001;
/// But it never needs more than this many times `release-after`.
const LONGEST_TRIAL: u32 = 10;

/// A job that this release can read.
pub struct Known {
    pub job: Job,
    pub task: Task,
    pub notebook: Notebook,
}

impl Known {
    pub fn conclusion(&self) -> Option<&Kind> {
        self.notebook.conclusion.as_ref().filter(|_| self.job.state == JobState::Done)
    }
}

pub struct Situation<'a> {
    pub guardian: &'a Guardian<'a>,
    pub overview: Overview,
    /// By the test that they are about, oldest first.
    pub jobs: HashMap<Option<TestId>, Vec<Known>>,
    places: HashMap<TestId, usize>,
}

impl<'a> Situation<'a> {
    pub fn read(guardian: &'a Guardian<'a>) -> store::Result<Self> {
        let overview = guardian.store.overview(None, guardian.settings)?;
        let places = overview.tests.iter().enumerate().map(|(place, test)| (test.id.clone(), place)).collect();
        let mut situation = Self { guardian, overview, jobs: HashMap::new(), places };
        situation.read_jobs()?;
        Ok(situation)
    }

    pub fn read_jobs(&mut self) -> store::Result<()> {
        self.overview.jobs = self.guardian.store.jobs()?;
        self.jobs.clear();
        for job in &self.overview.jobs {
            if let Ok(task) = serde_json::from_str::<Task>(&job.task) {
                let known = Known { job: job.clone(), notebook: Notebook::of(job), task };
                self.jobs.entry(known.task.test().cloned()).or_default().push(known);
            }
        }
        Ok(())
    }

    pub fn history(&self, test: &TestId) -> Option<&TestHistory> {
        self.places.get(test).map(|&place| &self.overview.tests[place])
    }

    pub fn jobs_about(&self, test: Option<&TestId>) -> &[Known] {
        self.jobs.get(&test.cloned()).map_or(&[], Vec::as_slice)
    }

    pub fn has_guardian_besides(&self, host: &str) -> bool {
        self.guardian.host != host
            || self.overview.jobs.iter().any(|job| job.host.as_ref().is_some_and(|it| it != host))
    }

    /// The most urgent first, as that is the order in which they are taken.
    pub fn plan(&self) -> store::Result<()> {
        let Some(tip) = self.tip() else { return Ok(()) };
        self.overview.tests.iter().try_for_each(|history| self.plan_settling(history, tip))?;
        if let Some(commit) = self.overview.commits.last()
            && let Some(host) = &commit.failed_host
        {
            let avoid = Some(host.as_str()).filter(|host| self.has_guardian_besides(host));
            self.add(
                &format!("retry:{}", commit.revision.commit),
                &Task::Suite { at: commit.revision.clone() },
                avoid,
            )?;
        }
        self.guardian.quarantine.entries().iter().try_for_each(|entry| self.plan_release(entry, tip))?;
        self.plan_suite()
    }

    /// The newest commit of the default branch that is known.
    fn tip(&self) -> Option<&Revision> {
        let is_untested = |head: &&Revision| self.overview.commits.iter().all(|commit| commit.revision != **head);
        self.guardian.head.filter(is_untested).or_else(|| Some(&self.overview.commits.last()?.revision))
    }

    fn plan_settling(&self, history: &TestHistory, tip: &Revision) -> store::Result<()> {
        let is_noisy = history.noisy_until.is_some() && history.state != State::Healthy;
        let Some(failure) = history.last_failure.as_ref().filter(|_| is_noisy || history.state == State::Broken) else {
            return Ok(());
        };
        let answers_it = |known: &Known| matches!(known.task, Task::Settle(_)) || known.conclusion().is_some();
        let is_answered =
            self.jobs_about(Some(&history.id)).iter().any(|it| answers_it(it) && it.job.created > failure.time);
        if is_answered || !self.needs_settling(&history.id, history.state == State::Broken) {
            return Ok(());
        }
        let grounds = match history.state {
            State::Flaky if !history.flaked_on.is_empty() => Grounds::Flaked,
            _ if failure.at == *tip => Grounds::FailsThere,
            _ => Grounds::FailedEarlier,
        };
        let suspect = Suspect {
            test: history.id.clone(),
            source: history.source.clone(),
            at: tip.clone(),
            last_good: history.last_good.clone(),
            configuration: failure.configuration.clone(),
            grounds,
        };
        self.add(&format!("settle:{}:{}", short(&history.id), failure.time), &Task::Settle(suspect), None)
    }

    /// Plans the settling of a test that failed when the suite was run at `at`.
    pub fn follow_up(&self, failure: &SuiteFailure, at: &Revision) -> store::Result<()> {
        if !self.needs_settling(&failure.test, false) {
            return Ok(());
        }
        let history = self.history(&failure.test);
        let was_good = self.overview.commits.iter().any(|commit| commit.revision == *at && commit.is_good);
        let last_good = match history {
            Some(history) if history.state == State::Broken || !was_good => history.last_good.clone(),
            _ => history.map(|_| at.clone()),
        };
        let suspect = Suspect {
            test: failure.test.clone(),
            source: failure.source.clone(),
            at: at.clone(),
            last_good,
            configuration: String::new(),
            grounds: failure.grounds.clone(),
        };
        let id = format!("settle:{}:{}", short(&failure.test), self.after_latest(Some(&failure.test)));
        self.add(&id, &Task::Settle(suspect), None)
    }

    /// A test that is known to be flaky, or is quarantined, is looked at again only if it breaks.
    fn needs_settling(&self, test: &TestId, is_broken: bool) -> bool {
        let jobs = self.jobs_about(Some(test));
        let is_in_hand = jobs.iter().any(|it| matches!(it.task, Task::Settle(_)) && it.job.state != JobState::Done);
        let is_explained = match is_broken {
            true => jobs.iter().any(|known| self.explains_breakage(known)),
            false => self.guardian.quarantine.holding(test).is_some() || jobs.iter().any(|known| self.stands(known)),
        };
        !is_in_hand && !is_explained
    }

    fn plan_release(&self, entry: &Entry, tip: &Revision) -> store::Result<()> {
        let named: Vec<_> = self.overview.tests.iter().filter(|test| test.id.is_named(&entry.id)).collect();
        let (test, rate) = match (&named[..], TestId::parse(&entry.id)) {
            ([history], _) => (history.id.clone(), history.flake_rate.value),
            // A test that is skipped drops out of history.
            ([], Some(test)) => (test, 0.0),
            _ => return Ok(()),
        };
        let is_in_hand = |it: &Known| it.job.state != JobState::Done || self.stands(it);
        if self.jobs_about(Some(&test)).iter().any(|it| matches!(it.task, Task::Release { .. }) && is_in_hand(it)) {
            return Ok(());
        }
        let least = self.guardian.settings.quarantine.release_after.max(1);
        let needed = if rate > 0.0 { (RELEASE_ODDS.ln() / (1.0 - rate).ln()).ceil() as u32 } else { 0 };
        let (passes, entry) = (needed.clamp(least, least.saturating_mul(LONGEST_TRIAL)), fingerprint(entry));
        // Once a day for each commit: a test may be cured by something outside the repository.
        let id = format!("release:{}:{entry}:{}:{}", short(&test), tip.commit, day_after(Default::default()));
        self.add(&id, &Task::Release { test, at: tip.clone(), passes, entry }, None)
    }

    fn plan_suite(&self) -> store::Result<()> {
        let is_recent = |known: &Known| {
            let age = self.overview.generated.duration_since(known.job.created).unsigned_abs();
            known.job.state != JobState::Done || age < self.guardian.settings.guard.interval.0
        };
        match self.overview.commits.iter().rfind(|commit| commit.is_good) {
            Some(good) if !self.jobs_about(None).iter().any(is_recent) => self.add(
                &format!("suite:{}", self.after_latest(None)),
                &Task::Suite { at: good.revision.clone() },
                None,
            ),
            _ => Ok(()),
        }
    }

    /// Names the next job about `test` after the one before it.
    fn after_latest(&self, test: Option<&TestId>) -> String {
        self.jobs_about(test).last().map_or_else(|| "first".to_owned(), |known| format!("after:{}", known.job.created))
    }

    fn add(&self, id: &str, task: &Task, avoid_host: Option<&str>) -> store::Result<()> {
        self.guardian.store.add_job(id, &task.title(), &serde_json::to_string(task).expect("plain data"), avoid_host)
    }
}

/// Test names can be longer than a database's keys.
pub fn short(test: &TestId) -> String {
    format!("{:016x}", text::hash(test.to_string().as_bytes()))
}

/// Tells one stay in quarantine from the next.
pub fn fingerprint(entry: &Entry) -> String {
    let expires = entry.expires.map(|date| date.to_string()).unwrap_or_default();
    format!("{:016x}", text::hash((expires + &entry.reason).as_bytes()))
}
