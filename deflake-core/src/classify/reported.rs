//! Verdicts for results that another runner has written, when nothing can be rerun.

use crate::model::{Attempt, Evidence, Exemption, TestResult, Verdict};

/// Gives `test` the verdict that its file alone supports: its runner's own retry passed, or nothing is known.
pub fn judge(mut test: TestResult, allow: &[Verdict]) -> TestResult {
    if test.first().failed() && test.attempts.iter().any(Attempt::passed) {
        (test.verdict, test.evidence) = (Some(Verdict::Flaky), Some(Evidence::Rerun));
        test.reason = "passed when its own runner retried it".to_owned();
    } else if test.first().failed() {
        test.verdict = Some(Verdict::Unresolved);
        test.reason = "failed, and results alone do not say why; `deflake run` can find out".to_owned();
        test.exemption = allow.contains(&Verdict::Unresolved).then_some(Exemption::Allowed);
        test.blocking = test.exemption.is_none();
    }
    test
}
