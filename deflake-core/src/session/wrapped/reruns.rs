//! The steps of the ladder, for a wrapped command.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::Wrapped;
use super::coverage::{Changes, Traces};
use super::place::{Execution, Place};
use crate::classify::{Company, Dossier, Step};
use crate::machine::redact;
use crate::model::{
    Attempt, Coverage, Event, Failure, FailureKind, Outcome, Revision, Run, Strategy, TestId, TestResult, text,
};
use crate::run::process::{Exit, Options};
use crate::session::{Rerun, Session, SideTree};

/// A suite that takes no longer may be run again without good reason.
const QUICK: Duration = Duration::from_secs(10);

/// One run of the whole command, which serves every failing test.
struct Round {
    /// By class and name.
    attempts: HashMap<(String, String), Attempt>,
    ids: HashSet<TestId>,
    is_green: bool,
    /// What went wrong outside its tests.
    trouble: Option<String>,
}

/// A place, and the whole runs made there.
struct Site<P> {
    place: P,
    rounds: Mutex<Vec<Round>>,
    /// How many rounds each test has drawn on.
    used: Mutex<HashMap<TestId, usize>>,
}

impl<P> Site<P> {
    fn new(place: P) -> Self {
        Self { place, rounds: Mutex::default(), used: Mutex::default() }
    }
}

type Checkout = OnceLock<Option<(Site<Place>, SideTree)>>;

pub struct Reruns<'a> {
    wrapped: &'a Wrapped,
    session: &'a Session<'a>,
    here: Site<&'a Place>,
    base: Option<Revision>,
    at_base: Checkout,
    clean: Checkout,
    suite_time: Duration,
    changes: Changes,
    /// Why LCOV can clear no test.
    gap: Option<String>,
    /// Whether the first run's LCOV told tests apart, or had no need to.
    first_was_watched: bool,
    /// Whether some test may have run the change, and so may have harmed its neighbours.
    change_ran: bool,
}

impl<'a> Reruns<'a> {
    /// Also fills in what the first run's LCOV files say.
    pub fn new(
        wrapped: &'a Wrapped,
        session: &'a Session<'a>,
        here: &'a Place,
        changes: Changes,
        first: &Execution,
        run: &mut Run,
    ) -> Self {
        let mut reruns = Self {
            wrapped,
            session,
            here: Site::new(here),
            base: run.base.clone(),
            at_base: OnceLock::new(),
            clean: OnceLock::new(),
            suite_time: first.duration,
            gap: None,
            first_was_watched: false,
            change_ran: !changes.is_empty(),
            changes,
        };
        if !wrapped.lcov.is_empty() {
            let traces = reruns.trace(first, &run.tests);
            reruns.gap = reruns.changes.gap(&traces);
            run.unexecuted = reruns.changes.unexecuted(&traces);
            for test in &mut run.tests {
                let own = traces.of(test);
                reruns.changes.mark(&mut test.attempts[0], own, &traces, reruns.gap.as_ref());
            }
            reruns.first_was_watched = run.tests.iter().any(|test| test.first().coverage != Coverage::Unknown);
            reruns.change_ran = reruns.gap.is_some() || traces.ran_a_change();
        }
        reruns
    }

    fn trace(&self, execution: &Execution, tests: &[TestResult]) -> Traces {
        let traces = self.changes.trace(&execution.lcov, &self.here.place.dir, tests);
        traces.inspect_err(|error| self.session.notice(format!("Coverage is unknown: {error}."))).unwrap_or_default()
    }

    fn repository(&self) -> &Path {
        self.session.repo.as_ref().map_or(&self.here.place.dir, |repo| repo.root())
    }

    fn command_for(&self, test: &TestResult) -> Option<Vec<OsString>> {
        self.wrapped.rerun.as_ref()?.fill(test, &self.here.place.dir, self.repository())
    }

    fn execute(&self, place: &Place, words: &[OsString], timeout: Option<Duration>) -> Option<Execution> {
        let timeout = timeout.or(Some(self.suite_time * 5 + Duration::from_secs(120)));
        let execution = place.execute(words, &Options { timeout, on_output: None });
        execution.inspect_err(|error| self.session.notice(format!("A rerun gave no result: {error}."))).ok()
    }

    /// Runs the test by the template, or failing that in a whole run.
    fn single(&self, site: &Site<impl AsRef<Place>>, test: &TestResult) -> Option<Attempt> {
        let Some(words) = self.command_for(test) else { return self.in_round(site, test) };
        let execution = self.execute(site.place.as_ref(), &words, self.session.settings.timeout.map(|span| span.0))?;
        let failed = |kind, message: &str| {
            let failure = Failure { kind, message: message.to_owned(), output: String::new() };
            Some(Attempt::unwatched(Strategy::Fresh, execution.duration, Some(failure)))
        };
        match (outcomes(&execution.tests).remove(&key(test)), &execution.exit) {
            (_, Exit::TimedOut) => failed(FailureKind::Timeout, "timed out"),
            (_, Exit::Signal(signal)) => failed(FailureKind::Crash, &format!("killed by signal {signal}")),
            (Some(mut attempt), _) => {
                if !execution.lcov.is_empty() {
                    let traces = self.trace(&execution, &execution.tests);
                    self.changes.mark(&mut attempt, traces.all(), &traces, self.gap.as_ref());
                }
                Some(attempt)
            }
            (None, _) => {
                if std::ptr::eq(site.place.as_ref(), self.here.place) {
                    self.session
                        .notice("The --rerun command left no result for its test, so the whole command ran instead.");
                    return self.in_round(site, test);
                }
                None
            }
        }
    }

    fn play_round(&self, place: &Place) -> Round {
        let Some(mut execution) = self.execute(place, &self.wrapped.command, None) else {
            let trouble = Some("the command gave no result".to_owned());
            return Round { attempts: HashMap::new(), ids: HashSet::new(), is_green: false, trouble };
        };
        if !execution.lcov.is_empty() {
            let traces = self.trace(&execution, &execution.tests);
            for test in &mut execution.tests {
                let own = traces.of(test);
                self.changes.mark(&mut test.attempts[0], own, &traces, self.gap.as_ref());
            }
        }
        Round {
            attempts: outcomes(&execution.tests),
            ids: execution.tests.iter().map(|test| test.id.clone()).collect(),
            is_green: execution.exit == Exit::Code(0) && !execution.tests.is_empty(),
            trouble: execution.unexplained_failure().or(execution.problems.pop()),
        }
    }

    /// Makes sure that the whole command has run `count` times at `site`.
    fn play(&self, site: &Site<impl AsRef<Place>>, count: usize) {
        let mut rounds = site.rounds.lock().expect("no panic while locked");
        while rounds.len() < count {
            rounds.push(self.play_round(site.place.as_ref()));
        }
    }

    /// The test's attempt in the next whole run that it has not drawn on.
    fn in_round(&self, site: &Site<impl AsRef<Place>>, test: &TestResult) -> Option<Attempt> {
        let mut used = site.used.lock().expect("no panic while locked");
        let used = used.entry(test.id.clone()).or_default();
        *used += 1;
        self.play(site, *used);
        let attempt = site.rounds.lock().expect("no panic while locked")[*used - 1].attempts.get(&key(test))?.clone();
        Some(Attempt { strategy: Strategy::Shared, ..attempt })
    }

    /// The base, or else a clean copy of the working tree, checked out on first use.
    fn checkout(&self, of_base: bool) -> Option<&Site<Place>> {
        let repo = self.session.repo.as_ref()?;
        let base = if of_base { Some(self.base.as_ref()?) } else { None };
        let (cell, slot, what) = match base {
            Some(_) => (&self.at_base, "wrapped-base", "the base"),
            None => (&self.clean, "wrapped-clean", "a clean copy"),
        };
        let make = || {
            (self.session.events)(Event::Step(&format!("checking out {what}")));
            let tree = SideTree::take(repo, slot, &[]).map_err(|error| error.to_string())?;
            let exported = match base {
                Some(base) => repo.export(base, &tree.root),
                None => repo.export_working_tree(&self.session.ours, &tree.root),
            };
            exported.map_err(|error| error.to_string())?;
            Ok((Site::new(self.here.place.mirror(self.wrapped, repo, &tree)?), tree))
        };
        let complain = |cause: &String| self.session.notice(format!("Could not run tests in {what}: {cause}."));
        cell.get_or_init(|| make().inspect_err(complain).ok()).as_ref().map(|(site, _)| site)
    }

    fn in_clean_copy(&self, test: &TestResult) -> Option<Attempt> {
        let site = self.checkout(false)?;
        self.session.reset().inspect_err(|error| self.session.notice(error.to_string())).ok()?;
        Some(Attempt { strategy: Strategy::Clean, ..self.single(site, test)? })
    }

    /// Runs the suite again around a test that passes alone: a neighbour that ran the change may be what fails it.
    fn among_neighbours(&self, test: &TestResult, dossier: &mut Dossier) -> Option<Attempt> {
        self.command_for(test)?;
        let attempt = self.in_round(&self.here, test)?;
        let failed_among_them = dossier.trials.iter().any(|trial| trial.step == Step::Shared && trial.error.is_some());
        if attempt.passed() && !failed_among_them {
            dossier.company = Company::Nobody;
        }
        Some(attempt)
    }

    /// A command that failed may have stopped there, and then clearing its failures proves nothing of the other tests.
    ///
    /// `missing` are the tests that history expects and `run` lacks; `None` if history has nothing to say.
    pub fn doubt_completeness(&self, run: &Run, missing: Option<Vec<TestId>>) -> Option<String> {
        if missing.as_ref().is_none_or(|missing| !missing.is_empty()) && self.session.settings.reruns > 0 {
            self.play(&self.here, 1);
        }
        let rounds = self.here.rounds.lock().expect("no panic while locked");
        if let Some(trouble) = rounds.iter().find_map(|round| round.trouble.as_ref()) {
            return Some(format!("when it was run again, {trouble}"));
        }
        if rounds.iter().any(|round| round.is_green) {
            return None;
        }
        let first: HashSet<_> = run.tests.iter().map(|test| &test.id).collect();
        let later = rounds.iter().flat_map(|round| &round.ids).filter(|id| !first.contains(id));
        let Some(example) = later.min().or(missing.iter().flatten().next()) else {
            let doubt = "the command's results end with a failure, and history cannot yet tell whether more tests should follow; run it on the default branch first";
            return (missing.is_none() && super::ends_with_failure(run)).then(|| doubt.to_owned());
        };
        Some(format!(
            "the command failed without running every test, such as `{example}`; let it go on after a failure, or \
             name a run that selects only some tests with --configuration"
        ))
    }
}

impl AsRef<Place> for Place {
    fn as_ref(&self) -> &Place {
        self
    }
}

impl Rerun for Reruns<'_> {
    fn first_step(&self) -> Step {
        if self.first_was_watched { Step::Watched } else { Step::Unwatched }
    }

    fn describe(&self, test: &mut TestResult, dossier: &mut Dossier) {
        let command = self.command_for(test);
        dossier.watchable |= !self.wrapped.lcov.is_empty() && self.gap.is_none() && command.is_some();
        dossier.needs_second_look = !self.changes.is_empty();
        dossier.closed.insert(Step::Together);
        let is_routine = dossier.known_flaky && self.suite_time > QUICK;
        if self.change_ran && self.session.settings.reruns > 0 && !is_routine {
            dossier.company = Company::Suspects;
        }
        let command = command.as_ref().unwrap_or(&self.wrapped.command);
        test.reproduce =
            Some(text::shell_line(command.iter().map(|word| redact(&word.to_string_lossy()).into_owned())));
    }

    fn prepare(&self, step: Step, test: &TestResult) {
        match step {
            // One more run of the suite is what retrying the job would cost, and no verdict is sound without it.
            Step::Shared if self.command_for(test).is_some() => self.play(&self.here, 1),
            Step::Base | Step::Clean => _ = self.checkout(step == Step::Base),
            _ => {}
        }
    }

    fn attempt(&self, step: Step, test: &mut TestResult, dossier: &mut Dossier) -> Option<Attempt> {
        match step {
            Step::Watched | Step::Unwatched => {
                let attempt = self.single(&self.here, test)?;
                if attempt.passed() && attempt.strategy == Strategy::Shared {
                    dossier.company = Company::Nobody;
                }
                Some(attempt)
            }
            Step::Shared => self.among_neighbours(test, dossier),
            Step::FindPolluter => {
                // Only an untouched test has anything to gain. No neighbour is to blame if it fails without them.
                let is_untouched = test.attempts.iter().any(|attempt| attempt.coverage == Coverage::Untouched);
                self.command_for(test).filter(|_| is_untouched && !test.attempts.iter().any(Attempt::passed))?;
                let error = self.in_clean_copy(test)?.failure?.signature();
                if test.first_failure().is_some_and(|first| first.signature() == error) {
                    dossier.company = Company::Nobody;
                }
                None
            }
            Step::Clean => self.in_clean_copy(test),
            Step::Base => {
                let site = self.checkout(true)?;
                let attempt = if dossier.needs_company() { self.in_round(site, test) } else { self.single(site, test) };
                if attempt.is_none() {
                    test.notes.push("it gave no result at the base; if it exists there, see --setup".to_owned());
                }
                Some(Attempt { strategy: Strategy::Base, ..attempt? })
            }
            Step::Together => None,
        }
    }
}

fn key(test: &TestResult) -> (String, String) {
    (test.id.binary.clone(), test.name.clone())
}

/// Each test's first attempt, as a rerun. Of tests that share a name and so are rerun together, the worst counts.
fn outcomes(tests: &[TestResult]) -> HashMap<(String, String), Attempt> {
    let mut tests: Vec<_> = tests.iter().filter(|test| test.first().outcome != Outcome::Ignored).collect();
    tests.sort_by_key(|test| test.first().failed());
    tests.into_iter().map(|test| (key(test), Attempt { strategy: Strategy::Fresh, ..test.first().clone() })).collect()
}
