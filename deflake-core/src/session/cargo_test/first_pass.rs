//! The first attempt of every test, in our own pool: longest first, binaries and doctests overlapped.

use std::cmp::Reverse;
use std::sync::Mutex;
use std::time::Duration;

use super::plan::Plan;
use crate::machine::redact;
use crate::model::{Event, Run, Strategy, TestId, text};
use crate::run::engine::Watch;
use crate::run::{Case, Conditions, Group, Kind, Ran, pool};
use crate::session::Error;

/// Tests quicker than this keep their natural order.
const WORTH_HURRYING: Duration = Duration::from_millis(20);

enum Job<'a> {
    Alone(&'a Case),
    Together(&'a Group, Vec<&'a Case>),
    /// One job for all, since rustdoc uses every core itself.
    Doctests(Vec<&'a Group>),
}

impl<'a> Plan<'a> {
    pub fn run(&self, run: &mut Run) -> Result<Vec<Ran>, Error> {
        let (project, session) = (self.prepared.project, &self.prepared.project.session);
        let jobs = self.jobs(run);
        let size = |job: &Job| match job {
            Job::Alone(_) => 1,
            Job::Together(_, cases) => cases.len(),
            Job::Doctests(_) => 0,
        };
        (session.events)(Event::Queued(jobs.iter().map(size).sum()));
        // rustdoc opens the changed sources, so tests that overlap it are watched in the dearer way until it ends.
        let is_rustdoc = |job: &Job| matches!(job, Job::Doctests(_));
        let overlaps = project.args.parallelism() > 1 && jobs.iter().any(is_rustdoc);
        let watches = self.watch.iter().chain(self.ancestors.iter().map(|ancestor| &ancestor.watch));
        let readers = Mutex::new(watches.filter(|_| overlaps).map(Watch::expect_readers).collect::<Vec<_>>());
        let outcomes = pool::map(project.args.parallelism(), &jobs, |job| {
            let outcome = self.run_job(job);
            if is_rustdoc(job) {
                readers.lock().expect("no holder of the lock panics").clear();
            }
            outcome
        });
        let mut first: Vec<Ran> =
            self.skipped().filter(|case| session.includes(&case.id)).cloned().map(Ran::skipped).collect();
        for (ran, problems) in outcomes {
            first.extend(ran);
            run.problems.extend(problems);
        }
        crate::session::check_interrupt()?;
        let listed_any = self.lists.iter().any(|(_, cases)| !cases.is_empty());
        if project.args.is_filtered()
            && first.is_empty()
            && !listed_any
            && run.problems.is_empty()
            && run.partition.is_none()
        {
            return Err(Error::NothingMatches(text::shell_line(&project.args.all)));
        }
        Ok(first)
    }

    fn jobs(&self, run: &Run) -> Vec<Job<'a>> {
        let session = &self.prepared.project.session;
        let (mut jobs, mut docs) = (Vec::new(), Vec::new());
        for (group, cases) in self.lists {
            let cases = cases.iter().filter(|case| session.includes(&case.id) && !self.is_skipped(group, case));
            match group.kind {
                Kind::Isolated | Kind::Whole => jobs.extend(cases.map(Job::Alone)),
                Kind::Shared => jobs.push(Job::Together(group, cases.collect())),
                Kind::Doctests => docs.extend(session.includes(&TestId::new(&group.id, "")).then_some(*group)),
            }
        }
        jobs.extend((!docs.is_empty()).then_some(Job::Doctests(docs)));
        // One at a time, tests run in cargo's order, on which some rely.
        if self.prepared.project.args.parallelism() > 1 {
            let durations = session.store.durations(&run.configuration);
            jobs.sort_by_cached_key(|job| match job {
                Job::Alone(case) => Reverse(durations.get(&case.id).copied().filter(|&time| time > WORTH_HURRYING)),
                _ => Reverse(Some(Duration::MAX)),
            });
        }
        jobs
    }

    /// The attempts, and what kept others from being made.
    fn run_job(&self, job: &Job) -> (Vec<Ran>, Vec<String>) {
        let (suite, session) = (&self.prepared.suite, &self.prepared.project.session);
        let echo = |bytes: &[u8]| (session.events)(Event::Output(&redact(&String::from_utf8_lossy(bytes))));
        let conditions = Conditions {
            watch: self.watch.as_ref().filter(|_| self.watches_first_attempts()),
            echo: suite.args.no_capture.then_some(&echo),
            ..Conditions::plain(Strategy::First, session.settings.timeout.map(|timeout| timeout.0))
        };
        let (mut results, mut problems) = (Vec::new(), Vec::new());
        let mut announce = |mut ran: Ran| {
            self.complete(&ran.case, &mut ran.attempt);
            if crate::session::check_interrupt().is_ok() {
                (session.events)(Event::Attempted { test: &ran.case.id, attempt: &ran.attempt });
            }
            results.push(ran);
        };
        match job {
            Job::Alone(case) => match suite
                .run_alone(&case.id, &Conditions { watch: conditions.watch.and(self.watch_of(&case.id)), ..conditions })
            {
                Some(ran) => announce(ran),
                None => problems.push(format!("{} was listed, but its binary would not run it", case.id)),
            },
            Job::Together(group, cases) => {
                let names: Vec<&str> = cases.iter().map(|case| case.name.as_str()).collect();
                suite.run_together(group, &names, &conditions).into_iter().for_each(announce);
            }
            Job::Doctests(groups) => {
                for group in groups {
                    match suite.run_doctests(group, &conditions) {
                        Ok(doctests) => {
                            (session.events)(Event::Queued(doctests.len()));
                            doctests.into_iter().for_each(&mut announce);
                        }
                        Err(failure) => problems.push(format!(
                            "the doctests of {} did not run:\n{}",
                            group.id,
                            failure.output.trim_end()
                        )),
                    }
                }
            }
        }
        (results, problems)
    }
}
