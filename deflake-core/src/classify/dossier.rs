//! Everything known about one failing test.

use std::collections::BTreeSet;

use crate::config::When;
use crate::model::{Attempt, Coverage, FailureKind, Novelty, Record, Strategy};

/// Something that can be done to learn more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// The test alone in a new process, under the engine.
    Watched,
    /// The same with no tracer or filter, in case we are the cause.
    Unwatched,
    /// The test with its neighbours, as they first ran.
    Shared,
    /// The test in one process with its whole binary, as `cargo test` runs it, in case our isolation is the cause.
    Together,
    /// Search the neighbours for the one that makes it fail.
    FindPolluter,
    Clean,
    /// The test at the base; with its neighbours if it needs them to fail.
    Base,
}

impl Step {
    pub fn strategy(self) -> Strategy {
        match self {
            Self::Watched | Self::Unwatched => Strategy::Fresh,
            Self::Shared | Self::Together | Self::FindPolluter => Strategy::Shared,
            Self::Clean => Strategy::Clean,
            Self::Base => Strategy::Base,
        }
    }
}

/// One attempt, reduced to what decisions rest on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    /// How it ran. The first attempt is `Watched` or `Unwatched`.
    pub step: Step,
    pub coverage: Coverage,
    /// The kind and signature of its failure.
    pub error: Option<(FailureKind, String)>,
}

impl Trial {
    pub fn of(step: Step, attempt: &Attempt) -> Self {
        let error = attempt.failure.as_ref().map(|failure| (failure.kind, failure.signature()));
        Self { step, coverage: attempt.coverage, error }
    }

    pub(super) fn failed_by(&self, kind: FailureKind) -> bool {
        self.error.as_ref().is_some_and(|error| error.0 == kind)
    }
}

/// Who else could have made the first attempt fail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Company {
    #[default]
    Nobody,
    /// Other tests ran in the same process.
    SharedProcess,
    /// Tests that ran the change may have left something in its way.
    Suspects,
}

/// The neighbour that makes the test fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Polluter {
    /// It is new or edited, or it runs the change.
    Changed,
    Unchanged,
    /// Nothing could tell whether it runs the change.
    Unknown,
    /// The search found nobody.
    NotFound,
}

#[derive(Clone, Debug)]
pub struct Dossier {
    /// In order, from the first attempt. At least one has failed.
    pub trials: Vec<Trial>,
    /// How many of them came with the run: the first attempt, and its runner's own retries.
    pub given: usize,
    pub novelty: Novelty,
    /// What history holds for the base.
    pub at_base: Record,
    /// With no record at the base: it passed at a near ancestor, and its coverage is measured from there.
    pub passed_at_ancestor: bool,
    /// History knows it to fail by chance with this error.
    pub known_flaky: bool,
    /// An engine is at work, so that `Watched` and `Unwatched` differ.
    pub watchable: bool,
    /// It might have reached a change had it not failed, or so many failed that this may be an outage.
    pub needs_second_look: bool,
    /// The diff holds a file that may act where no engine can see.
    pub unseen_change: bool,
    pub company: Company,
    pub polluter: Option<Polluter>,
    /// Steps that cannot be taken for this test.
    pub closed: BTreeSet<Step>,
}

/// What may be spent on a test.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub reruns: u32,
    pub on_base: When,
    pub clean: When,
    pub in_ci: bool,
    /// Telling blocking verdicts apart could lift the gate, through `--allow` or quarantine.
    pub gate_depends_on_base: bool,
    /// So many regressions are confirmed that one more needs only a glance.
    pub mass_failure: bool,
    pub time_left: bool,
}

/// Passes and failures among some trials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub passes: u32,
    pub failures: u32,
}

impl Tally {
    pub fn runs(self) -> u32 {
        self.passes + self.failures
    }
}

impl Dossier {
    /// A test of which nothing is known but its first attempt.
    pub fn new(first: Trial) -> Self {
        Self {
            watchable: first.step == Step::Watched,
            trials: vec![first],
            given: 1,
            novelty: Novelty::Unchanged,
            at_base: Record::default(),
            passed_at_ancestor: false,
            known_flaky: false,
            needs_second_look: false,
            unseen_change: false,
            company: Company::Nobody,
            polluter: None,
            closed: BTreeSet::new(),
        }
    }

    /// Whether it fails among its neighbours and not alone, so that the base must be tried among them too.
    pub fn needs_company(&self) -> bool {
        let failed_among_them = self.company == Company::SharedProcess || self.tally(&[Step::Shared]).failures > 0;
        let alone = self.trials[1..].iter().filter(|trial| matches!(trial.step, Step::Watched | Step::Unwatched));
        failed_among_them && alone.clone().count() > 0 && alone.into_iter().all(|trial| trial.error.is_none())
    }

    pub(super) fn tally(&self, steps: &[Step]) -> Tally {
        let mut tally = Tally::default();
        for trial in self.trials.iter().filter(|trial| steps.contains(&trial.step)) {
            *if trial.error.is_some() { &mut tally.failures } else { &mut tally.passes } += 1;
        }
        tally
    }

    /// The first attempt and the fresh ones.
    pub(super) fn alone(&self) -> Tally {
        self.tally(&[Step::Watched, Step::Unwatched])
    }

    /// Every attempt on the change.
    pub(super) fn head(&self) -> impl Iterator<Item = &Trial> + Clone {
        self.trials.iter().filter(|trial| trial.step != Step::Base)
    }

    /// The signature of each failure on the change.
    pub(super) fn errors(&self) -> impl Iterator<Item = &String> {
        self.head().filter_map(|trial| Some(&trial.error.as_ref()?.1))
    }

    pub(super) fn errors_vary(&self) -> bool {
        self.errors().any(|error| Some(error) != self.errors().next())
    }

    /// Whether the base has had every error that the change has, in this run or by its record.
    pub(super) fn has_no_new_error(&self) -> bool {
        let seen_now = |error: &String| self.errors_at_base().any(|other| other == error);
        self.errors().all(|error| seen_now(error) || self.at_base.signatures.contains(error))
    }

    fn errors_at_base(&self) -> impl Iterator<Item = &String> {
        self.trials.iter().filter(|trial| trial.step == Step::Base).filter_map(|trial| Some(&trial.error.as_ref()?.1))
    }

    /// Attempts at the base in this run that failed in the same way as on the change.
    pub(super) fn same_failures_at_base(&self) -> u32 {
        self.errors_at_base().filter(|&error| self.errors().any(|other| other == error)).count() as u32
    }

    /// Whether watched attempts, of which there was one at least, all stayed clear of the change.
    pub(super) fn is_untouched(&self) -> bool {
        let mut watched = self.trials.iter().filter(|trial| trial.step == Step::Watched).peekable();
        watched.peek().is_some() && watched.all(|trial| trial.coverage == Coverage::Untouched) && !self.is_touched()
    }

    pub(super) fn is_touched(&self) -> bool {
        self.head().any(|trial| trial.coverage == Coverage::Touched)
    }
}
