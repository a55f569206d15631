//! Between the model and the published types.

use std::time::Duration;

use super::schema::{Attempt, Change, Failure, Header, Hunk, Line, Report, Summary, Test, Touch, VERSION};
use crate::model::{self, ChangeSummary, Novelty, Revision, Run, SourceLine, TestId, TestResult};
use crate::report::{Tally, generator};

impl Header {
    pub(super) fn new(run: &Run, tally: &Tally) -> Self {
        let change = |change: &ChangeSummary| Change {
            at: (&change.at).into(),
            level: change.level,
            description: change.description.clone(),
        };
        let hunk = |model::Hunk { path, old_start, new_start, lines }| Hunk { path, old_start, new_start, lines };
        Self {
            schema: VERSION,
            generator: generator(),
            id: run.id.clone(),
            started: run.started.to_string(),
            seconds: seconds(run.duration),
            host: run.host.clone(),
            tree: run.tree.clone(),
            head: run.head.as_ref().map(|head| head.commit.clone()),
            head_tree: run.head.as_ref().map(|head| head.tree.clone()),
            branch: run.branch.clone(),
            on_default_branch: run.on_default_branch,
            base: run.base.as_ref().map(|base| base.commit.clone()),
            base_tree: run.base.as_ref().map(|base| base.tree.clone()),
            configuration: run.configuration.clone(),
            engine: run.engine,
            partition: run.partition.map(|partition| partition.to_string()),
            blocking: tally.blocking > 0 || !run.problems.is_empty(),
            summary: Summary {
                total: tally.total(),
                passed: tally.passed,
                ignored: tally.ignored,
                verdicts: tally.verdicts.clone(),
                blocking: tally.blocking,
            },
            problems: run.problems.clone(),
            notices: run.notices.clone(),
            changes: run.changes.iter().map(change).collect(),
            unexecuted: run.unexecuted.iter().map(Line::from).collect(),
            hunks: run.hunks.iter().cloned().map(hunk).collect(),
        }
    }
}

impl From<&TestResult> for Test {
    fn from(test: &TestResult) -> Self {
        Self {
            id: test.id.to_string(),
            binary: test.id.binary.clone(),
            name: test.name.clone(),
            outcome: test.first().outcome,
            coverage: test.first().coverage,
            touched: test.first().touched.iter().map(Touch::from).collect(),
            verdict: test.verdict,
            evidence: test.evidence,
            attempts: test.attempts.iter().map(Attempt::from).collect(),
            polluter: test.polluter.as_ref().map(TestId::to_string),
            blocking: test.blocking,
            source: test.source.clone(),
            novelty: Some(test.novelty).filter(|&novelty| novelty != Novelty::Unchanged),
            reason: test.reason.clone(),
            notes: test.notes.clone(),
            cause: test.cause,
            reproduce: test.reproduce.clone(),
            exemption: test.exemption,
            caused_by_deflake: test.our_fault,
        }
    }
}

impl From<&model::Attempt> for Attempt {
    fn from(attempt: &model::Attempt) -> Self {
        Self {
            strategy: attempt.strategy,
            outcome: attempt.outcome,
            seconds: seconds(attempt.duration),
            coverage: attempt.coverage,
            coverage_gap: attempt.coverage_gap.clone(),
            touched: attempt.touched.iter().map(Touch::from).collect(),
            failure: attempt.failure.as_ref().map(|failure| Failure {
                kind: failure.kind,
                message: failure.message.clone(),
                signature: failure.signature(),
                output: failure.output.clone(),
            }),
        }
    }
}

impl From<&model::Touch> for Touch {
    fn from(touch: &model::Touch) -> Self {
        Self { at: (&touch.at).into(), chain: touch.chain.clone() }
    }
}

impl From<&SourceLine> for Line {
    fn from(at: &SourceLine) -> Self {
        Self { path: at.path.clone(), line: at.line }
    }
}

impl From<Line> for SourceLine {
    fn from(Line { path, line }: Line) -> Self {
        Self { path, line }
    }
}

impl TryFrom<Report> for Run {
    type Error = String;

    fn try_from(Report { header, tests }: Report) -> Result<Self, String> {
        if header.schema != VERSION {
            return Err(format!("its schema is {}, not {VERSION}", header.schema));
        }
        let revision = |commit: Option<String>, tree| commit.zip(tree).map(|(commit, tree)| Revision { commit, tree });
        let change = |Change { at, level, description }| ChangeSummary { at: at.into(), level, description };
        let hunk = |Hunk { path, old_start, new_start, lines }| model::Hunk { path, old_start, new_start, lines };
        Ok(Self {
            id: header.id,
            started: header.started.parse().map_err(|error: jiff::Error| error.to_string())?,
            duration: duration(header.seconds),
            host: header.host,
            tree: header.tree,
            head: revision(header.head, header.head_tree),
            branch: header.branch,
            on_default_branch: header.on_default_branch,
            base: revision(header.base, header.base_tree),
            configuration: header.configuration,
            engine: header.engine,
            partition: header.partition.map(|partition| partition.parse()).transpose()?,
            changes: header.changes.into_iter().map(change).collect(),
            hunks: header.hunks.into_iter().map(hunk).collect(),
            unexecuted: header.unexecuted.into_iter().map(SourceLine::from).collect(),
            tests: tests.into_iter().map(TestResult::try_from).collect::<Result<_, _>>()?,
            notices: header.notices,
            problems: header.problems,
        })
    }
}

impl TryFrom<Test> for TestResult {
    type Error = String;

    fn try_from(test: Test) -> Result<Self, String> {
        let key = test.id.strip_prefix(&test.binary).and_then(|rest| rest.strip_prefix('$'));
        let key = key.ok_or_else(|| format!("the id {:?} does not start with its binary", test.id))?;
        if test.attempts.is_empty() {
            return Err(format!("the test {:?} has no attempts", test.id));
        }
        Ok(Self {
            id: TestId::new(&test.binary, key),
            name: test.name,
            source: test.source,
            novelty: test.novelty.unwrap_or(Novelty::Unchanged),
            attempts: test.attempts.into_iter().map(model::Attempt::from).collect(),
            verdict: test.verdict,
            evidence: test.evidence,
            reason: test.reason,
            notes: test.notes,
            cause: test.cause,
            polluter: test.polluter.as_deref().and_then(TestId::parse),
            reproduce: test.reproduce,
            exemption: test.exemption,
            our_fault: test.caused_by_deflake,
            blocking: test.blocking,
        })
    }
}

impl From<Attempt> for model::Attempt {
    fn from(attempt: Attempt) -> Self {
        let failure = |Failure { kind, message, output, .. }| model::Failure { kind, message, output };
        let touch = |Touch { at, chain }| model::Touch { at: at.into(), chain };
        Self {
            strategy: attempt.strategy,
            outcome: attempt.outcome,
            duration: duration(attempt.seconds),
            failure: attempt.failure.map(failure),
            coverage: attempt.coverage,
            coverage_gap: attempt.coverage_gap,
            touched: attempt.touched.into_iter().map(touch).collect(),
        }
    }
}

fn seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}

fn duration(seconds: f64) -> Duration {
    Duration::from_micros((seconds * 1e6).round() as u64)
}
