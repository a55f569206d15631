//! A failure as it happens, and later its verdict.

use deflake_core::model::{Attempt, Cause, Failure, TestId, TestResult, Touch, Verdict, text};
use deflake_core::report::{self, ErrorDiff};

use super::layout::{BAD, CAUTION, Lines};

/// Lines shown from each end of a long output.
const EDGE_LINES: usize = 40;
const LONGEST_LINE: usize = 1000;
const TOUCHES_SHOWN: usize = 3;

pub fn first_attempt(lines: &mut Lines, test: &TestId, attempt: &Attempt, in_full: bool) {
    lines.headed(BAD, "FAIL", &format!("{} {} ({})", test.binary, test.key, report::seconds(attempt.duration)));
    let Some(failure) = &attempt.failure else { return };
    let output = if in_full { abridge(&failure.output, &test.key) } else { String::new() };
    lines.quoted(&output);
    if !output.contains(failure.message.lines().next().unwrap_or_default()) {
        lines.quoted(&failure.message);
    }
}

/// What the test printed, without what libtest prints around it.
fn abridge(output: &str, name: &str) -> String {
    let body = output.trim_start().strip_prefix("running 1 test").unwrap_or(output);
    let is_chrome = |line: &&str| {
        ["FAILED", "failures:", name, &format!("---- {name} stdout ----")].contains(&line.trim())
            || line.starts_with("test result: ")
            || line.starts_with("note: run with `RUST_BACKTRACE")
    };
    let announcement = format!("test {name} ");
    let unannounced =
        body.lines().map(|line| match line.strip_prefix(&announcement).and_then(|rest| rest.split_once("... ")) {
            Some((_, rest)) => rest,
            None => line,
        });
    let mut kept: Vec<&str> =
        unannounced.filter(|line| !is_chrome(line)).map(|line| text::truncate(line, LONGEST_LINE)).collect();
    kept.dedup_by(|line, previous| line.is_empty() && previous.is_empty());
    let omitted = format!("… {} lines left out …", kept.len().saturating_sub(2 * EDGE_LINES));
    if kept.len() > 2 * EDGE_LINES + 1 {
        kept.splice(EDGE_LINES..kept.len() - EDGE_LINES, [omitted.as_str()]);
    }
    kept.join("\n").trim_matches('\n').to_owned()
}

/// The one line of an error that says most.
pub fn gist(failure: &Failure) -> &str {
    let mut lines = failure.message.lines();
    lines.clone().find(|line| !line.starts_with("panicked at ")).or(lines.next()).unwrap_or_default()
}

pub fn verdict(lines: &mut Lines, test: &TestResult) {
    let heading = match test.verdict {
        Some(Verdict::Flaky) => "FLAKY",
        Some(Verdict::Regression) => "BROKEN",
        Some(Verdict::NewFlake) => "NEW FLAKE",
        Some(Verdict::Preexisting) => "OLD BUG",
        Some(Verdict::Environment) => "ENVIRON",
        Some(Verdict::Infrastructure) => "INFRA",
        Some(Verdict::Unresolved) | None => "UNCLEAR",
    };
    let label = if test.verdict == Some(Verdict::Flaky) { String::new() } else { format!("{}: ", report::label(test)) };
    let style = if test.blocking { BAD } else { CAUTION };
    lines.headed(style, heading, &format!("{} {}  {label}{}", test.id.binary, test.name, test.reason));
    if let Some(failure) = test.first_failure().filter(|_| !test.first().failed()) {
        lines.quoted(&failure.message);
    }
    test.touches().iter().take(TOUCHES_SHOWN).for_each(|touch| lines.detail(&explain(touch)));
    if test.touches().len() > TOUCHES_SHOWN {
        lines.detail(&format!("and {} more of your changes", test.touches().len() - TOUCHES_SHOWN));
    }
    test.first().coverage_gap.iter().for_each(|gap| lines.detail(&format!("coverage is unknown: {gap}")));
    test.polluter
        .iter()
        .for_each(|polluter| lines.detail(&format!("polluted by {} {}", polluter.binary, polluter.key)));
    match ErrorDiff::of(test) {
        Some(errors) if errors.differs() => {
            for (label, pieces) in [("base", &errors.base), ("now", &errors.head)] {
                lines.highlighted(label, pieces.iter().map(|piece| (piece.text.as_str(), piece.differs)));
            }
        }
        Some(_) => lines.detail("the error at the base is the same, word for word"),
        None => {}
    }
    test.cause
        .filter(|&cause| cause != Cause::Unknown)
        .iter()
        .for_each(|cause| lines.detail(&format!("likely cause: {cause}")));
    test.notes.iter().for_each(|note| lines.detail(note));
    test.reproduce.iter().for_each(|command| lines.detail(&format!("rerun it: {command}")));
}

fn explain(touch: &Touch) -> String {
    match touch.chain.as_slice() {
        [] => format!("ran {}, which you changed", touch.at),
        chain => format!("ran {}: {}", touch.at, chain.join(" → ")),
    }
}
