//! `doctor`: what a run would find, and what would make it better.

use deflake_core::cargo;
use deflake_core::git::Survey;
use deflake_core::git::ci::{self, Ci, Trigger};
use deflake_core::model::{EngineKind, Event, Run, text};
use deflake_core::session::cargo_test::Project;
use deflake_core::session::{Error, Home, Session};

use super::Subject;
use crate::terminal::Terminal;
use crate::terminal::layout::{CAUTION, GOOD, Lines, NEUTRAL};

/// How many commits before the base are searched for a run.
const SEARCHED: usize = 20;

/// Prints each finding at once, since the build that comes between them may be long, or fail.
struct Doctor<'a> {
    terminal: &'a Terminal,
    fixes: Vec<String>,
}

pub fn run(subject: Subject) -> anyhow::Result<()> {
    let terminal = Terminal::start();
    let show = |event: Event| {
        if matches!(event, Event::Build(_)) {
            terminal.show(event);
        }
    };
    let mut doctor = Doctor { terminal: &terminal, fixes: Vec::new() };
    let (selection, request) = subject.into_parts();
    match Project::open(selection, request.clone(), &show) {
        Ok(project) => doctor.cargo_project(&project)?,
        Err(Error::Cargo(cargo::Error::NoProject(_))) => {
            let session = Session::open(&Home::here()?.root, Vec::new(), request, &show)?;
            doctor.say("Project", "not a Cargo project; `run` wraps its test command");
            doctor.repository(&session)?;
            doctor.store(&session);
        }
        Err(error) => return Err(error.into()),
    }
    let mut lines = Lines::default();
    doctor.fixes.iter().for_each(|fix| lines.headed(CAUTION, "Fix", fix));
    if doctor.fixes.is_empty() {
        lines.headed(GOOD, "Ready", "nothing to fix");
    }
    terminal.print(&lines);
    Ok(())
}

impl Doctor<'_> {
    fn say(&self, heading: &str, finding: &str) {
        let mut lines = Lines::default();
        lines.headed(NEUTRAL, heading, finding);
        self.terminal.print(&lines);
    }

    fn cargo_project(&mut self, project: &Project) -> anyhow::Result<()> {
        self.say("Project", &project.session.root.display().to_string());
        let (engine, why) = project.choose_engine()?;
        let usual = match engine {
            EngineKind::Breakpoints => "the build is not optimised, and ptrace works here",
            _ => "chosen by --engine or the settings",
        };
        self.say("Engine", &format!("{engine}: {}", why.as_deref().unwrap_or(usual)));
        if engine == EngineKind::None {
            self.fixes.push("With no engine only reruns can clear a test; try `--engine auto`.".to_owned());
        }
        self.repository(&project.session)?;
        if self.store(&project.session) {
            // Records count only under the same configuration, which takes a build to know.
            let (prepared, run) = project.prepare()?;
            self.records(&project.session, &run)?;
            if let Some(why) = prepared.changes.as_ref().and_then(|changes| changes.unknown.as_ref()) {
                self.fixes.push(format!("Coverage can clear no test: {why}. Make that a change of its own."));
            }
        }
        Ok(())
    }

    fn repository(&mut self, session: &Session) -> anyhow::Result<()> {
        if let Some(ci) = ci::detect() {
            self.say("CI", &describe_job(&ci));
        }
        let Some(survey) = session.survey()? else {
            self.say("Base", "none: this is not a git repository");
            self.fixes.push("Run `git init` and commit, so that there is something to compare with.".to_owned());
            return Ok(());
        };
        self.say("Branch", &describe_branch(&survey));
        match &survey.base {
            Some(base) => {
                let files = text::count(survey.diff.files.len(), "changed file");
                self.say("Base", &format!("{} ({}), {files}", base.how, base.revision.short()));
            }
            None if survey.head.is_some() && survey.notices.is_empty() => {
                self.say("Base", "none yet; your next change is compared with HEAD")
            }
            None => self.say("Base", "none"),
        }
        if survey.head.is_none() {
            self.fixes.push("Commit your work: the next change is then compared with it.".to_owned());
        }
        if survey.default_branch.is_none() && survey.head.is_some() {
            self.fixes.push("Name the default branch with `default-branch` in .config/deflake.toml.".to_owned());
        }
        self.fixes.extend(survey.notices);
        Ok(())
    }

    /// Whether the history can be read.
    fn store(&mut self, session: &Session) -> bool {
        match session.store.overview(None, &session.settings) {
            Ok(overview) => {
                let runs = text::count(overview.runs as usize, "run");
                self.say("History", &format!("{runs} in {}", session.store.location()));
                if let waiting @ 1.. = session.store.pending_runs() {
                    self.say("Waiting", &format!("{} to be sent to it", text::count(waiting, "run")));
                }
                true
            }
            Err(error) => {
                self.say("History", "cannot be used");
                self.fixes.push(format!("History is left out of verdicts: {error}."));
                false
            }
        }
    }

    fn records(&mut self, session: &Session, run: &Run) -> anyhow::Result<()> {
        let (Some(repo), Some(base)) = (&session.repo, &run.base) else { return Ok(()) };
        let candidates = [vec![base.clone()], repo.ancestors(base, SEARCHED)?].concat();
        let trees: Vec<_> = candidates.iter().map(|revision| revision.tree.as_str()).collect();
        let recorded = session.store.trees_with_records(&trees, &run.configuration);
        let Some(distance) = trees.iter().position(|tree| recorded.contains(*tree)) else {
            self.say("Records", "none at or near the base, for this toolchain, profile, features and flags");
            self.fixes.push(format!(
                "Run the tests once at {}, or get CI's records with `history pull`; in CI, run on the default branch \
                 and cache the history.",
                base.short()
            ));
            return Ok(());
        };
        let records = session.store.records(trees[distance], &run.configuration);
        let passed = records.values().filter(|record| record.passes > 0).count();
        let place = match distance {
            0 => "the base".to_owned(),
            _ => format!("{}, {} before the base", candidates[distance].short(), text::count(distance, "commit")),
        };
        self.say("Records", &format!("{passed} of {} passed at {place}", text::count(records.len(), "test")));
        Ok(())
    }
}

fn describe_job(ci: &Ci) -> String {
    let trigger = match ci.trigger {
        Trigger::Branch => "a branch",
        Trigger::PullRequest => "a pull request",
        Trigger::MergeQueue => "a merge queue",
        Trigger::Other => "a tag or another event",
    };
    format!("{}, for {trigger}{}", ci.provider, ci.number.map(|number| format!(" (#{number})")).unwrap_or_default())
}

fn describe_branch(survey: &Survey) -> String {
    let branch = survey.branch.as_deref().unwrap_or("none");
    match &survey.default_branch {
        _ if survey.on_default_branch => format!("{branch}; a run counts as the default branch's"),
        Some(default) => format!("{branch}; only a run on a clean {default} counts as the default branch's"),
        None => format!("{branch}; the default branch is not known"),
    }
}
