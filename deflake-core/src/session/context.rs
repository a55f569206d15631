//! What every kind of test run shares: settings, the repository, history, and the end of the run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use super::Error;
use crate::config::{Overrides, Settings};
use crate::git::{self, Repo, Survey, SurveyRequest};
use crate::health::Policy;
use crate::machine::redact;
use crate::model::{Event, Events, Novelty, Partition, Record, Run, TestId};
use crate::notify;
use crate::report::Files;
use crate::store::Store;

/// What the user asked of a run, whatever runs the tests.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub base: Option<String>,
    pub partition: Option<Partition>,
    pub overrides: Overrides,
    pub files: Files,
    /// Show the comment for a pull request instead of sending it.
    pub dry_run: bool,
}

pub struct Session<'a> {
    pub request: Request,
    /// Where the settings are looked for: the workspace, for a Cargo project.
    pub root: PathBuf,
    pub settings: Settings,
    pub repo: Option<Repo>,
    pub store: Store,
    pub policy: Policy,
    /// Paths that we or the build write, which are no change.
    pub ours: Vec<PathBuf>,
    pub events: Events<'a>,
    pub(super) in_ci: bool,
    /// Known once the run has begun.
    pub(super) gates_default_branch: OnceLock<bool>,
    started: Instant,
    blank: Run,
    notices: Mutex<Vec<String>>,
}

impl<'a> Session<'a> {
    /// Fails, before anything slow is done, on whatever is wrong with the request.
    pub fn open(root: &Path, outputs: Vec<PathBuf>, request: Request, events: Events<'a>) -> Result<Self, Error> {
        let (started, blank) = (Instant::now(), Run::begin());
        let settings = Settings::load(root)?.with(&request.overrides);
        let repo = Repo::discover(root)?;
        if let Some(base) = &request.base {
            repo.as_ref().ok_or(Error::NoRepository("--base"))?.resolve(base)?;
        }
        request.files.check_writable()?;
        let store = Store::open(repo.as_ref().map(Repo::common_dir), &settings.store);
        let policy = Policy::load(root, &settings, &store)?;
        let ours = [outputs, request.files.paths(), store.files()].concat();
        let (root, in_ci) = (root.to_owned(), git::ci::detect().is_some());
        Ok(Self {
            request,
            root,
            settings,
            repo,
            store,
            policy,
            ours,
            events,
            in_ci,
            gates_default_branch: OnceLock::new(),
            started,
            blank,
            notices: Mutex::default(),
        })
    }

    /// Tells the user now, and in the reports; once, however often it is called.
    pub fn notice(&self, text: impl Into<String>) {
        let (text, mut notices) =
            (redact(&text.into()).into_owned(), self.notices.lock().expect("no panic while locked"));
        if !notices.contains(&text) {
            (self.events)(Event::Notice(&text));
            notices.push(text);
        }
    }

    /// The working tree against the base; `None` outside a repository.
    pub fn survey(&self) -> Result<Option<Survey>, Error> {
        let (base, default_branch) = (self.request.base.as_deref(), self.settings.default_branch.as_deref());
        let request = SurveyRequest { base, default_branch, ours: &self.ours };
        Ok(self.repo.as_ref().map(|repo| repo.survey(&request)).transpose()?)
    }

    /// A run with no results yet.
    pub fn begin(&self, survey: Option<&Survey>, configuration: String) -> Run {
        let blank = Run { configuration, partition: self.request.partition, ..self.blank.clone() };
        let Some(survey) = survey else {
            self.notice(
                "This is not a git repository, so only reruns can tell a flake from a bug, and nothing is remembered.",
            );
            return blank;
        };
        self.gates_default_branch.get_or_init(|| survey.gates_default_branch);
        survey.notices.iter().for_each(|notice| self.notice(notice));
        if survey.base.is_none() && survey.notices.is_empty() {
            self.notice("There is no earlier commit to compare with, so only reruns can tell a flake from a bug.");
        }
        // A shard's report feeds `merge`, which may be asked for a page.
        let wants_hunks = self.request.files.wants_hunks() || self.request.partition.is_some();
        Run {
            tree: Some(survey.tree.clone()),
            head: survey.head.clone(),
            branch: survey.branch.clone(),
            on_default_branch: survey.on_default_branch,
            base: survey.base.as_ref().map(|base| base.revision.clone()),
            hunks: if wants_hunks { survey.diff.hunks() } else { Vec::new() },
            ..blank
        }
    }

    /// What history holds for the run's base.
    pub fn base_records(&self, run: &Run) -> HashMap<TestId, Record> {
        run.base.as_ref().map(|base| self.store.records(&base.tree, &run.configuration)).unwrap_or_default()
    }

    /// Whether this run is to include the test.
    pub fn includes(&self, test: &TestId) -> bool {
        self.request.partition.is_none_or(|partition| partition.contains(test))
    }

    /// Whether the team's quarantine keeps the test from running. One that the change edits has a fix to prove.
    pub fn skips(&self, test: &TestId, novelty: impl FnOnce() -> Novelty) -> bool {
        self.policy.skips(test) && novelty() == Novelty::Unchanged
    }

    /// Runs the user's reset command, which stands in for a reboot. What it starts is meant to stay.
    pub fn reset(&self) -> Result<(), Error> {
        let Some((program, args)) = self.settings.reset_command.split_first() else { return Ok(()) };
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.root).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        match command.status() {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(Error::Reset(status.to_string())),
            Err(error) => Err(Error::Reset(error.to_string())),
        }
    }

    /// Records the run and writes its reports.
    pub fn finish(&self, mut run: Run) -> Result<Run, Error> {
        super::check_interrupt()?;
        run.tests.sort_by(|one, other| one.id.cmp(&other.id));
        run.duration = self.started.elapsed();
        self.store.record(&run);
        if let Some(warning) = self.store.take_warning() {
            self.notice(warning);
        }
        run.notices.clone_from(&self.notices.lock().expect("no panic while locked"));
        notify::comment(&run, &self.settings.notify, self.request.dry_run, self.events);
        let written = self.request.files.write(&run);
        (self.events)(Event::Finished(&run));
        written?;
        Ok(run)
    }
}
