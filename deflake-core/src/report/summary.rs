//! The counts and short phrases that every format shares.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::model::{Attempt, Cause, Outcome, Run, TestResult, Verdict, text};

/// How many tests ended in each way. Each test counts once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub passed: usize,
    pub ignored: usize,
    pub verdicts: BTreeMap<Verdict, usize>,
    /// Those among the verdicts that block.
    pub blocking: usize,
}

impl Tally {
    pub fn of(run: &Run) -> Self {
        let mut tally = Self::default();
        run.tests.iter().for_each(|test| tally.add(test));
        tally
    }

    pub fn add(&mut self, test: &TestResult) {
        self.blocking += usize::from(test.blocking);
        match (test.verdict, test.first().outcome) {
            (None, Outcome::Passed) => self.passed += 1,
            (None, Outcome::Ignored) => self.ignored += 1,
            (verdict, _) => *self.verdicts.entry(verdict.unwrap_or(Verdict::Unresolved)).or_default() += 1,
        }
    }

    pub fn total(&self) -> usize {
        self.passed + self.ignored + self.verdicts.values().sum::<usize>()
    }

    /// "412 passed", "1 flaky", "2 regressions", "3 ignored", each with its verdict if it counts one.
    pub fn parts(&self) -> Vec<(Option<Verdict>, String)> {
        let mut parts = vec![(None, format!("{} passed", self.passed))];
        parts.extend(self.verdicts.iter().map(|(&verdict, &number)| match verdict {
            Verdict::Regression | Verdict::NewFlake => (Some(verdict), text::count(number, verdict.as_str())),
            _ => (Some(verdict), format!("{number} {verdict}")),
        }));
        parts.extend((self.ignored > 0).then(|| (None, format!("{} ignored", self.ignored))));
        parts
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.parts().into_iter().map(|(_, part)| part).collect::<Vec<_>>().join(", "))
    }
}

/// "412 passed, 1 flaky, 1 regression in 3.1s".
pub fn summary_line(run: &Run) -> String {
    format!("{} in {}", Tally::of(run), seconds(run.duration))
}

/// "12ms", "3.1s", "2m 05s", "1h 30m".
pub fn seconds(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{:.1}s", duration.as_secs_f64()),
        whole @ 60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole => format!("{}h {:02}m", whole / 3600, whole % 3600 / 60),
    }
}

/// How the test ended: "passed", "regression", "regression, quarantined".
pub fn label(test: &TestResult) -> String {
    match (test.verdict, test.exemption) {
        (Some(verdict), Some(exemption)) => format!("{verdict}, {exemption}"),
        (Some(verdict), None) => verdict.to_string(),
        (None, _) => test.first().outcome.to_string(),
    }
}

/// What the gate says, as a heading.
pub(super) fn headline(run: &Run) -> String {
    match run.tests.iter().filter(|test| test.blocking).count() {
        0 if run.problems.is_empty() => "Nothing blocks this change".to_owned(),
        0 => "A problem blocks this change".to_owned(),
        1 => "1 failure blocks this change".to_owned(),
        number => format!("{number} failures block this change"),
    }
}

/// The facts behind a verdict other than its reason, one sentence each.
pub(super) fn facts(test: &TestResult) -> Vec<String> {
    const TOUCHES: usize = 5;
    let mut facts = Vec::new();
    let touched = test.touches();
    facts.extend(touched.iter().take(TOUCHES).map(|touch| match touch.chain.as_slice() {
        [] => format!("ran `{}`", touch.at),
        chain => format!("ran `{}`: {}", touch.at, chain.join(" → ")),
    }));
    if touched.len() > TOUCHES {
        facts.push(format!("ran {}", text::count(touched.len() - TOUCHES, "more changed line")));
    }
    facts.extend(test.first().coverage_gap.iter().map(|gap| format!("coverage is unknown: {gap}")));
    facts.extend(test.polluter.iter().map(|polluter| format!("fails after `{polluter}`")));
    facts.extend(test.cause.filter(|&cause| cause != Cause::Unknown).map(|cause| format!("likely cause: {cause}")));
    facts.extend(test.notes.iter().cloned());
    facts
}

/// The reason, the facts and the command to reproduce, as lines of plain text.
pub(super) fn explanation(test: &TestResult) -> String {
    let mut lines = vec![format!("{}: {}", label(test), test.reason)];
    lines.extend(facts(test));
    lines.extend(test.reproduce.iter().map(|command| format!("rerun it: {command}")));
    lines.join("\n")
}

/// "failed 4 of 4 here, 0 of 2 at the base".
pub(super) fn score(test: &TestResult) -> String {
    let count = |(failed, all), attempt: &Attempt| (failed + usize::from(attempt.failed()), all + 1);
    match (test.here().fold((0, 0), count), test.at_base().fold((0, 0), count)) {
        ((failed, all), (_, 0)) => format!("failed {failed} of {all}"),
        ((failed, all), (there, of)) => format!("failed {failed} of {all} here, {there} of {of} at the base"),
    }
}

/// Our own sentences put code between backticks. Splits one into its parts, saying of each whether it is code.
pub(super) fn code_spans(sentence: &str) -> Vec<(bool, &str)> {
    if sentence.matches('`').count() % 2 == 1 {
        return vec![(false, sentence)];
    }
    sentence.split('`').enumerate().map(|(index, part)| (index % 2 == 1, part)).collect()
}

/// Changed lines that no test ran, neighbours joined: "src/lib.rs:3-5".
pub(super) fn unexecuted_ranges(run: &Run) -> Vec<String> {
    let mut lines: Vec<_> = run.unexecuted.iter().collect();
    lines.sort();
    let ranges = lines.chunk_by(|a, b| a.path == b.path && b.line - a.line <= 1);
    ranges
        .map(|range| match (range[0], range[range.len() - 1]) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{}", last.line),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample;

    #[test]
    fn each_test_counts_once() {
        assert_eq!(
            summary_line(&sample::run()),
            "1 passed, 2 flaky, 1 regression, 1 new-flake, 1 preexisting, 1 ignored in 3.1s"
        );
    }

    #[test]
    fn durations_read_well_at_every_size() {
        let shown = [12, 3100, 125_000, 5_400_000].map(|millis| seconds(Duration::from_millis(millis)));
        assert_eq!(shown, ["12ms", "3.1s", "2m 05s", "1h 30m"]);
    }

    #[test]
    fn neighbouring_unexecuted_lines_are_one_range() {
        assert_eq!(unexecuted_ranges(&sample::run()), ["src/lexer.rs:9", "src/parser.rs:90-91"]);
    }
}
