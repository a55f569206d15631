//! Which tests run, what watches each, and what is known of them without running them.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use super::Prepared;
use super::ancestor::Ancestor;
use super::reruns::Reruns;
use super::through_nextest::Retries;
use crate::change::Reach;
use crate::config::ProbeWhen;
use crate::git;
use crate::model::{Attempt, Coverage, EngineKind, FailureKind, Novelty, Record, Run, SourceLine, TestId, TestResult};
use crate::run::engine::Watch;
use crate::run::{Case, Conditions, Group, Kind, Ran};
use crate::session::Error;

pub(super) struct Plan<'a> {
    pub prepared: &'a Prepared<'a>,
    pub lists: &'a [(&'a Group, Vec<Case>)],
    pub at_base: HashMap<TestId, Record>,
    pub watch: Option<Watch>,
    pub ancestors: Vec<Ancestor>,
}

impl<'a> Plan<'a> {
    pub fn new(prepared: &'a Prepared<'a>, run: &Run, lists: &'a [(&'a Group, Vec<Case>)]) -> Result<Self, Error> {
        let at_base = prepared.project.session.base_records(run);
        let watched = prepared.changes.as_ref().filter(|_| run.engine != EngineKind::None);
        let watch = watched.map(|changes| Watch::new(run.engine, changes.clone(), prepared.build.clone()));
        let mut plan = Self { prepared, lists, at_base, watch, ancestors: Vec::new() };
        let is_unrecorded = |group, case: &Case| {
            !plan.at_base.contains_key(&case.id) && plan.novelty(group, case) == Novelty::Unchanged
        };
        let unrecorded: HashSet<&TestId> = lists
            .iter()
            .flat_map(|(group, cases)| cases.iter().filter(move |case| is_unrecorded(group, case)))
            .map(|case| &case.id)
            .collect();
        if plan.watch.is_some() && (!unrecorded.is_empty() || plan.at_base.is_empty()) {
            // A process has one watch, so a binary whose tests share one is left to the base's.
            let is_wanted = |test: &TestId| {
                unrecorded.contains(test)
                    && prepared.suite.group(&test.binary).is_some_and(|group| group.kind != Kind::Shared)
            };
            plan.ancestors = Ancestor::find(prepared, run, &plan.at_base, is_wanted)?;
        }
        Ok(plan)
    }

    /// The ancestor at which the test last passed, if it is measured from there.
    pub fn ancestor_of(&self, test: &TestId) -> Option<&Ancestor> {
        self.ancestors.iter().find(|ancestor| ancestor.tests.contains(test))
    }

    pub fn watch_of(&self, test: &TestId) -> Option<&Watch> {
        self.ancestor_of(test).map(|ancestor| &ancestor.watch).or(self.watch.as_ref())
    }

    pub fn watches_first_attempts(&self) -> bool {
        self.watch.is_some() && self.prepared.project.session.settings.probe == ProbeWhen::Always
    }

    /// Runs one test alone, with its coverage completed by what is known without watching.
    pub fn run_alone(&self, test: &TestId, conditions: &Conditions) -> Option<Ran> {
        let mut ran = self.prepared.suite.run_alone(test, conditions)?;
        self.complete(&ran.case, &mut ran.attempt);
        Some(ran)
    }

    pub fn complete(&self, case: &Case, attempt: &mut Attempt) {
        if let Some(ancestor) = self.ancestor_of(&case.id) {
            ancestor.relate_to_base(attempt);
        }
        let crashed = attempt.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Crash);
        let edits_code = self.prepared.changes.as_ref().is_some_and(|changes| !changes.code.sites.is_empty());
        if crashed && edits_code && attempt.coverage == Coverage::Untouched {
            attempt.coverage = Coverage::Unknown;
            attempt.coverage_gap =
                Some("it crashed, and even code that never runs can enlarge a stack frame".to_owned());
        }
        // A doctest's own lines have no debug info, so its text is judged instead.
        if let Some((_, reach)) = self.watch.as_ref().and(self.doctest_change(case)) {
            attempt.coverage = Coverage::Touched;
            attempt.touched.retain(|touch| *touch != reach.touch);
            attempt.touched.insert(0, reach.touch);
        }
    }

    fn doctest_change(&self, case: &Case) -> Option<(Novelty, Reach)> {
        let ((file, line), changes) = (case.doctest_place()?, self.prepared.changes.as_ref()?);
        let library = self.prepared.suite.group(&case.id.binary)?.unit;
        let through_build =
            || Some((Novelty::Unchanged, changes.doctests.get(&library).or(changes.units.get(&library))?.clone()));
        changes
            .code
            .doctest(
                &git::real_path(&self.prepared.project.workspace.root().join(file)),
                line,
                changes.paths.first().map(|change| &change.reach),
            )
            .or_else(through_build)
    }

    pub fn novelty(&self, group: &Group, case: &Case) -> Novelty {
        match (&self.prepared.changes, group.kind) {
            (None, _) => Novelty::Unchanged,
            (Some(_), Kind::Doctests) => self.doctest_change(case).map_or(Novelty::Unchanged, |(novelty, _)| novelty),
            (Some(changes), _) => changes.code.novelty(&self.prepared.build[group.unit], &case.name),
        }
    }

    /// The tests that the quarantine keeps from running.
    pub fn skipped(&self) -> impl Iterator<Item = &Case> {
        self.lists.iter().flat_map(move |(group, cases)| cases.iter().filter(move |case| self.is_skipped(group, case)))
    }

    pub fn is_skipped(&self, group: &Group, case: &Case) -> bool {
        self.prepared.project.session.skips(&case.id, || self.novelty(group, case))
    }

    /// Settles the failures among the first attempts, and ends the run.
    pub fn conclude(
        &self,
        mut run: Run,
        mut first: Vec<Ran>,
        mut retries: Retries,
        suite_time: Duration,
    ) -> Result<Run, Error> {
        let session = &self.prepared.project.session;
        run.tests = first.iter_mut().map(|ran| self.result_of(ran)).collect();
        run.tests.iter_mut().for_each(|test| test.attempts.extend(retries.remove(&test.id).unwrap_or_default()));
        let reruns = Reruns::new(self, &run, first);
        session.settle(&mut run, &self.at_base, suite_time, &reruns)?;
        run.unexecuted = self.unexecuted_lines(&run);
        session.finish(run)
    }

    /// Takes the failure's text out of `ran`, which keeps only what reruns need.
    fn result_of(&self, ran: &mut Ran) -> TestResult {
        let attempt = Attempt { failure: ran.attempt.failure.take(), ..ran.attempt.clone() };
        let mut result = TestResult::new(ran.case.id.clone(), &ran.case.name, attempt);
        if let Some(group) = self.prepared.suite.group(&ran.case.id.binary) {
            result.novelty = self.novelty(group, &ran.case);
            let project = self.prepared.project;
            let doctest_file = ran.case.doctest_place().map(|(file, _)| project.workspace.root().join(file));
            let unit = &self.prepared.build[group.unit];
            let file = doctest_file
                .or_else(|| result.first().failed().then(|| unit.file_of(&ran.case.name))?)
                .unwrap_or_else(|| unit.root().to_owned());
            let root: &Path = project.session.repo.as_ref().map_or(project.workspace.root(), |repo| repo.root());
            result.source = file.strip_prefix(root).ok().map(git::slashed);
        }
        result
    }

    /// Edited lines that no test ran, if every test was seen.
    fn unexecuted_lines(&self, run: &Run) -> Vec<SourceLine> {
        let saw_all = self.ancestors.is_empty() && run.partition.is_none() && self.watches_first_attempts();
        let Some((watch, changes)) =
            self.watch.as_ref().filter(|watch| saw_all && watch.saw_everything()).zip(self.prepared.changes.as_ref())
        else {
            return Vec::new();
        };
        let hit = watch.hit_sites();
        let (ran, mut missed): (Vec<_>, Vec<_>) = changes.code.edited_lines().partition(|(site, _)| hit.contains(site));
        missed.retain(|(_, line)| ran.iter().all(|(_, other)| other != line));
        let mut lines: Vec<_> = missed.into_iter().map(|(_, line)| line).collect();
        lines.sort();
        lines.dedup();
        lines
    }
}
