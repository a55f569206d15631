//! `guard`: one cycle of the guardian, and the actions that follow from it.

use std::cell::{Cell, RefCell};
use std::num::NonZeroUsize;

use anyhow::bail;
use deflake_core::config::Span;
use deflake_core::git::Repo;
use deflake_core::git::ci::{self, Trigger};
use deflake_core::health::guard::{Cycle, Edit, Finding, Guardian, Kind};
use deflake_core::health::quarantine::{self, Quarantine};
use deflake_core::model::text::count;
use deflake_core::model::{Event, Revision};
use deflake_core::notify::{self, Actions, Context, News};
use deflake_core::run::process::interrupt;
use deflake_core::session::cargo_test::Trials;
use deflake_core::session::{self, Session};
use deflake_core::store::{Job, JobState};
use serde_json::{Value, json};

use super::TrialArgs;
use crate::Status;
use crate::terminal::Terminal;
use crate::terminal::layout::{BAD, CAUTION, GOOD, Lines, NEUTRAL};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show every request and push that would be made, and make none
    #[arg(long)]
    dry_run: bool,
    /// Edit the quarantine list in this checkout, instead of through pull requests
    #[arg(long, conflicts_with = "dry_run")]
    apply: bool,
    /// Run even if the last cycle was less than the minimum interval ago
    #[arg(long)]
    force: bool,
    /// Start no new work after this long
    #[arg(long, value_name = "DURATION")]
    budget: Option<Span>,
    /// When bisecting, test this many commits at once
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// This machine's name among those that share the history [default: its host name]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    #[command(flatten)]
    trials: TrialArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Status> {
        let is_proposal = ci::detect().is_some_and(|ci| ci.is_proposal());
        if is_proposal && !self.dry_run {
            bail!(
                "this job tests a pull request, whose settings nobody has approved; run guard on a schedule, or add --dry-run"
            );
        }
        let terminal = Terminal::start();
        let events = |event: Event| terminal.show(event);
        let say = |style, heading: &str, body: &str| {
            let mut lines = Lines::default();
            lines.headed(style, heading, body);
            terminal.print(&lines);
        };
        let mut project = self.trials.open(&events)?;
        let settings = &mut project.session.settings;
        settings.guard.budget = self.budget.unwrap_or(settings.guard.budget);
        settings.guard.jobs = self.jobs.map_or(settings.guard.jobs, NonZeroUsize::get);
        settings.notify.pull_requests.take_if(|_| self.apply);
        // What unapproved settings conclude must not reach the queue that the real guardian acts on.
        let scratch = is_proposal.then(deflake_core::cargo::shim::folder).transpose()?;
        if let Some(scratch) = &scratch {
            project.session.store = project.session.store.copy_into(scratch.path());
        }
        let (session, trials) = (&project.session, Trials::new(&project));
        let (repo, settings, store) = (trials.repo()?, &session.settings, &session.store);

        let cycle = Guardian {
            store,
            settings,
            quarantine: &Quarantine::load(&session.root)?,
            lab: &trials,
            host: &self.host.unwrap_or_else(deflake_core::machine::host),
            head: head_of_default_branch(session, repo)?.as_ref(),
            ignores_interval: self.force || self.dry_run,
            is_interrupted: &interrupt::requested,
            watch: &|job: &Job| match job.state {
                JobState::Running => events(Event::Step(&job.title)),
                _ => say(NEUTRAL, "", &job.status),
            },
        }
        .cycle()?;
        if interrupt::requested() {
            return Err(session::Error::Interrupted.into());
        }
        if cycle.too_soon {
            session.notice("No tests were run, as the last cycle was too recent; --force runs them all the same.");
        }
        cycle.findings.iter().for_each(|finding| terminal.print(&describe(finding)));

        let (log, failures) = (RefCell::new(Vec::new()), Cell::new(0));
        let tell = |news: News| {
            let (style, heading, state) = match news {
                News::Did(_) => (GOOD, "Sent", "done"),
                News::WouldSend(_) => (NEUTRAL, "Dry run", "previewed"),
                News::Failed { .. } => (BAD, "PROBLEM", "failed"),
            };
            failures.set(failures.get() + usize::from(matches!(news, News::Failed { .. })));
            say(style, heading, &news.to_string());
            log.borrow_mut().push(json!({"state": state, "text": news.to_string()}));
        };
        let context = Context {
            settings: &settings.notify,
            variables: &notify::from_environment,
            dry_run: self.dry_run,
            tell: &tell,
        };
        let actions = Actions { context: &context, settings, repo, project: &session.root, store };
        actions.take(&cycle.findings);

        let edits = cycle.findings.iter().filter(|finding| finding.edit.is_some()).count();
        if edits > 0 && self.apply {
            actions.edit_checkout(&cycle.findings)?;
            say(GOOD, "Edited", &format!("{}: {}; commit it", quarantine::PATH, count(edits, "change")));
        } else if edits > 0 && settings.notify.pull_requests.is_none() {
            session.notice("To edit the quarantine list, add --apply, or set `pull-requests` under [notify].");
        }
        store.take_warning().into_iter().for_each(|warning| session.notice(warning));
        say(
            NEUTRAL,
            "Summary",
            &format!("{}, {} left", count(cycle.findings.len(), "finding"), count(cycle.jobs_left, "job")),
        );
        session.request.files.write_json(&document(&cycle, log.take()))?;
        match failures.get() {
            0 => Ok(Status::Clear),
            failures => bail!("{} failed; see above", count(failures, "action")),
        }
    }
}

/// Uncommitted edits do not matter: every commit is tested in a checkout of its own.
fn head_of_default_branch(session: &Session, repo: &Repo) -> anyhow::Result<Option<Revision>> {
    let survey = repo.survey_head(session.settings.default_branch.as_deref(), &session.ours)?;
    let is_on_it = survey.branch.is_some()
        && survey.branch == survey.default_branch
        && ci::detect().is_none_or(|ci| ci.trigger == Trigger::Branch);
    if !is_on_it {
        session.notice("This checkout is not on the default branch, so only commits that history knows are tested.");
    }
    Ok(survey.head.filter(|_| is_on_it))
}

fn describe(finding: &Finding) -> Lines {
    let (style, heading) = match finding.kind {
        Kind::Flaky => (CAUTION, "FLAKY"),
        Kind::Broken { .. } => (BAD, "BROKEN"),
        Kind::Environment => (CAUTION, "ENV"),
        Kind::Released => (GOOD, "FIXED"),
    };
    let mut lines = Lines::default();
    lines.headed(style, heading, &format!("{}  {}", finding.test, finding.evidence));
    match (&finding.edit, finding.spared) {
        (Some(Edit::Add(_)), _) => lines.detail("it should be quarantined"),
        (Some(Edit::Remove(_)), _) => lines.detail("it can leave quarantine"),
        (None, Some(why)) => lines.detail(&format!("it is not quarantined, because {why}")),
        (None, None) => {}
    }
    lines
}

/// A published format: fields are added, never changed.
fn document(cycle: &Cycle, actions: Vec<Value>) -> Value {
    let finding = |finding: &Finding| {
        let culprit = if let Kind::Broken { culprit } = &finding.kind { culprit.as_ref() } else { None };
        json!({
            "id": finding.id,
            "test": finding.test.to_string(),
            "kind": finding.kind.as_str(),
            "culprit": culprit.map(|culprit| &culprit.commit),
            "since": finding.since,
            "evidence": finding.evidence,
            "edit": finding.edit.as_ref().map(|edit| if let Edit::Add(_) = edit { "add" } else { "remove" }),
            "spared": finding.spared,
        })
    };
    let findings: Vec<Value> = cycle.findings.iter().map(finding).collect();
    json!({"schema": 1, "too_soon": cycle.too_soon, "jobs_left": cycle.jobs_left, "findings": findings, "actions": actions})
}
