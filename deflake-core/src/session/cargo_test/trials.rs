//! Runs tests at any commit, for bisection and the guardian.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::Project;
use super::checkout::{Built, Checkout};
use crate::git::Repo;
use crate::health::bisect::{Graph, RunError, Runner, Trial};
use crate::health::guard::Lab;
use crate::model::{Revision, Strategy, TestId, TestResult, text};
use crate::run::{Conditions, Kind, Ran, Suite, pool};
use crate::session::{Error, check_interrupt};

/// With no timeout set, a test may take ten times as long as history says, and at least this long.
const SHORTEST_TIMEOUT: Duration = Duration::from_mins(1);
/// For a test that history does not know.
const BLIND_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Debug, thiserror::Error)]
enum Unfound {
    #[error("no test at {commit} is named `{name}`; check the spelling, or select its package with -p or --workspace")]
    NoSuchTest { name: String, commit: String },
    #[error("several tests are named `{name}`; give one of {ids}")]
    Ambiguous { name: String, ids: String },
    #[error("the tests do not build at {commit} ({why})")]
    DoesNotBuild { commit: String, why: String },
}

/// A checkout, and the commit that it holds.
type Slot<'a> = Arc<Mutex<(Checkout<'a>, Option<Revision>)>>;

pub struct Trials<'a> {
    project: &'a Project<'a>,
    slots: Mutex<HashMap<usize, Slot<'a>>>,
    durations: OnceLock<HashMap<TestId, Duration>>,
}

impl<'a> Trials<'a> {
    pub fn new(project: &'a Project<'a>) -> Self {
        Self { project, slots: Mutex::default(), durations: OnceLock::new() }
    }

    /// The fingerprint of the user's own runs, as far as it can be told without a build. Where it cannot, history's
    /// records are merely not found.
    pub fn configuration(&self) -> Result<String, Error> {
        let workspace = &self.project.workspace;
        let unversioned = self.repo()?.unversioned([workspace.lock_file.clone()])?;
        Ok(workspace.configuration(unversioned.iter().map(PathBuf::as_path)))
    }

    pub fn repo(&self) -> Result<&'a Repo, Error> {
        self.project.session.repo.as_ref().ok_or(Error::NoRepository("running other commits"))
    }

    /// The one test at a commit that `name` stands for: its full id, its name, or the end of its name.
    pub fn find(&self, name: &str, at: &Revision) -> Result<TestId, RunError> {
        if let Some(test) = TestId::parse(name) {
            return Ok(test);
        }
        let mut cases = Vec::new();
        if let Some(suite) = self.whole_suite(at)? {
            for (group, listed) in suite.list()? {
                cases.extend(listed);
                // Doctests are known only once they have run, and only their names have spaces.
                if group.kind == Kind::Doctests && name.contains(' ') {
                    let ran = suite.run_doctests(group, &self.conditions(Strategy::First, None)).unwrap_or_default();
                    cases.extend(ran.into_iter().map(|ran| ran.case));
                }
            }
        }
        check_interrupt()?;
        let (exact, others): (Vec<_>, _) = cases.into_iter().partition(|case| case.id.key == name || case.name == name);
        let ending = format!("::{name}");
        let found: Vec<_> = if exact.is_empty() {
            others.into_iter().filter(|case| case.name.ends_with(&ending)).collect()
        } else {
            exact
        };
        match &found[..] {
            [case] => Ok(case.id.clone()),
            [] => Err(Unfound::NoSuchTest { name: name.to_owned(), commit: at.short().to_owned() }.into()),
            several => {
                let ids = several.iter().map(|case| text::shell_line([case.id.to_string()])).collect::<Vec<_>>();
                Err(Unfound::Ambiguous { name: name.to_owned(), ids: ids.join(", ") }.into())
            }
        }
    }

    fn whole_suite(&self, at: &Revision) -> Result<Option<Arc<Suite>>, RunError> {
        match self.build(at, None, 0)? {
            Built::Suite(suite) => Ok(Some(suite)),
            Built::Absent => Ok(None),
            Built::Broken(why) => Err(Unfound::DoesNotBuild { commit: at.short().to_owned(), why }.into()),
        }
    }

    /// Old commits may hang where the present one does not, so there is always a limit.
    fn conditions(&self, strategy: Strategy, test: Option<&TestId>) -> Conditions<'static> {
        let session = &self.project.session;
        let durations = || self.configuration().map(|it| session.store.durations(&it)).unwrap_or_default();
        let by_history = || Some(*self.durations.get_or_init(durations).get(test?)? * 10);
        let timeout = session.settings.timeout.map(|timeout| timeout.0);
        let timeout = timeout.or_else(|| Some(by_history()?.max(SHORTEST_TIMEOUT))).unwrap_or(BLIND_TIMEOUT);
        Conditions::plain(strategy, Some(timeout))
    }

    fn build(&self, at: &Revision, binary: Option<&str>, slot: usize) -> Result<Built, Error> {
        let mut slots = self.slots.lock().expect("no panic while locked");
        if let Entry::Vacant(entry) = slots.entry(slot) {
            entry.insert(Arc::new(Mutex::new((Checkout::take(self.project, &format!("trial-{slot}"))?, None))));
        }
        let slot = slots[&slot].clone();
        drop(slots);
        let (checkout, holds) = &mut *slot.lock().expect("no panic while locked");
        if holds.take().as_ref() != Some(at) {
            checkout.switch_to(at)?;
        }
        *holds = Some(at.clone());
        let built = checkout.build(binary);
        // A build that Ctrl-C has killed says nothing about the commit.
        check_interrupt().and(built)
    }
}

impl Runner for Trials<'_> {
    fn run(&self, test: &TestId, at: &Revision, times: u32, slot: usize) -> Result<Trial, RunError> {
        let suite = match self.build(at, Some(&test.binary), slot)? {
            Built::Suite(suite) => suite,
            Built::Absent => return Ok(Trial::Absent),
            Built::Broken(why) => return Ok(Trial::DoesNotBuild(why)),
        };
        let conditions = self.conditions(Strategy::Fresh, Some(test));
        let attempts: Option<Vec<_>> =
            (0..times).map(|_| Some(suite.run_even_if_ignored(test, &conditions)?.attempt)).collect();
        check_interrupt()?;
        Ok(attempts.map_or(Trial::Absent, Trial::Ran))
    }
}

impl Lab for Trials<'_> {
    fn suite(&self, at: &Revision) -> Result<Vec<TestResult>, RunError> {
        let Some(suite) = self.whole_suite(at)? else { return Ok(Vec::new()) };
        let conditions = self.conditions(Strategy::First, None);
        let (mut results, mut isolated): (Vec<Ran>, _) = (Vec::new(), Vec::new());
        for (group, cases) in suite.list()? {
            match group.kind {
                Kind::Doctests => results.extend(suite.run_doctests(group, &conditions).unwrap_or_default()),
                Kind::Shared => {
                    let names: Vec<&str> = cases.iter().map(|case| case.name.as_str()).collect();
                    results.extend(suite.run_together(group, &names, &conditions));
                }
                Kind::Isolated | Kind::Whole => isolated.extend(cases),
            }
        }
        let alone = pool::map(suite.args.parallelism(), &isolated, |case| suite.run_alone(&case.id, &conditions));
        results.extend(alone.into_iter().flatten());
        check_interrupt()?;
        Ok(results.into_iter().map(|ran| TestResult::new(ran.case.id, ran.case.name, ran.attempt)).collect())
    }

    fn graph(&self, good: &Revision, bad: &Revision) -> Result<Graph, RunError> {
        Ok(Graph::read(self.repo()?, good, bad)?)
    }
}
