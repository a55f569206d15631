//! What one `testcase` element means.

use std::time::Duration;

use crate::machine::redact;
use crate::model::{Attempt, Failure, FailureKind, Outcome, Strategy, TestId, TestResult, text};

/// Bytes kept from each end of a text.
const KEPT: usize = 32 * 1024;
/// Lines of a trace that stand in for a missing message.
const MESSAGE_LINES: usize = 8;
/// Failures kept of one case.
const FAILURES: usize = 100;

/// A text of which only the start and the end are kept.
#[derive(Default)]
pub struct Clipped {
    start: String,
    end: String,
    cut: bool,
}

impl Clipped {
    pub fn push(&mut self, more: &str) {
        let room = if self.end.is_empty() { KEPT - self.start.len() } else { 0 };
        let (start, rest) = more.split_at(more.floor_char_boundary(room));
        self.start += start;
        self.end += tail(rest, 2 * KEPT + 4);
        if self.end.len() > 2 * KEPT {
            (self.end, self.cut) = (tail(&self.end, KEPT).to_owned(), true);
        }
    }

    fn into_string(self) -> String {
        redact([&*self.start, if self.cut { "\n[…]\n" } else { "" }, &self.end].concat().trim()).into_owned()
    }
}

fn tail(content: &str, bytes: usize) -> &str {
    &content[content.ceil_char_boundary(content.len().saturating_sub(bytes))..]
}

/// How a failure relates to the case's own result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// `flakyFailure`, `flakyError`: an attempt before the one that the case describes.
    Earlier,
    /// `failure`, `error`.
    Own,
    /// `rerunFailure`, `rerunError`.
    Later,
}

/// One element that reports a failure.
pub struct Mishap {
    pub role: Role,
    pub message: String,
    pub kind: String,
    pub time: Duration,
    pub text: Clipped,
}

impl Mishap {
    pub fn into_failure(self, printed: &str) -> Failure {
        let trace = self.text.into_string();
        let output = [&*trace, printed].join("\n").trim().to_owned();
        // Go's and CTest's message is just "Failed", and Jest has none.
        let message = match self.message.trim() {
            "" | "Failed" if !output.is_empty() => gist(if trace.is_empty() { printed } else { &trace }),
            "" if self.kind.is_empty() => "failed".to_owned(),
            "" => self.kind.clone(),
            message => redact(message).into_owned(),
        };
        let kind = match (self.kind.as_str(), message.as_str()) {
            ("test timeout", _) | (_, "Timeout") => FailureKind::Timeout,
            ("test abort", _) | (_, "SEGFAULT" | "Subprocess aborted") => FailureKind::Crash,
            _ if message.contains("crashed while running") => FailureKind::Crash,
            _ => FailureKind::Assertion,
        };
        Failure { kind, message: text::truncate(&message, 2000).to_owned(), output }
    }
}

/// The first lines of a trace, up to its stack frames.
fn gist(trace: &str) -> String {
    let mut lines = trace.lines().filter(|line| !line.trim().is_empty());
    let first = lines.next();
    let rest = lines.take_while(|line| !line.trim_start().starts_with("at "));
    first.into_iter().chain(rest).take(MESSAGE_LINES).collect::<Vec<_>>().join("\n")
}

#[derive(Default)]
pub struct Case {
    pub class: String,
    pub name: String,
    pub file: Option<String>,
    pub status: String,
    pub time: Duration,
    pub skipped: bool,
    pub output: Clipped,
    mishaps: Vec<Mishap>,
}

impl Case {
    pub fn add(&mut self, mishap: Mishap) {
        let decides = mishap.role == Role::Own && self.mishaps.iter().all(|other| other.role != Role::Own);
        if self.mishaps.len() < FAILURES || decides {
            self.mishaps.push(mishap);
        }
    }

    pub fn into_result(self) -> TestResult {
        let attempt = |time, failure| Attempt::unwatched(Strategy::Fresh, time, failure);
        let (mut attempts, mut later, mut own) = (Vec::new(), Vec::new(), None::<Failure>);
        let status = self.status.to_ascii_lowercase();
        let says_failed = status.starts_with("fail") || status.starts_with("error");
        let printed = if says_failed || !self.mishaps.is_empty() { self.output.into_string() } else { String::new() };
        for mishap in self.mishaps {
            match (mishap.role, &mut own) {
                (Role::Earlier, _) => attempts.push(attempt(mishap.time, Some(mishap.into_failure("")))),
                (Role::Later, _) => later.push(attempt(mishap.time, Some(mishap.into_failure("")))),
                (Role::Own, None) => own = Some(mishap.into_failure(&printed)),
                // Such as an error in the teardown of a test that failed.
                (Role::Own, Some(own)) => own.output += &format!("\n{}", mishap.into_failure("").message),
            }
        }
        if own.is_none() && (says_failed || !later.is_empty()) {
            own = Some(Failure { kind: FailureKind::Assertion, message: "failed".to_owned(), output: printed });
        }
        if own.is_none() && (self.skipped || matches!(&*status, "notrun" | "disabled" | "skipped")) {
            attempts = vec![Attempt { outcome: Outcome::Ignored, ..attempt(self.time, None) }];
        } else {
            attempts.push(attempt(self.time, own));
            attempts.append(&mut later);
        }
        let first = Attempt { strategy: Strategy::First, ..attempts.remove(0) };
        // By default Jest repeats the name as the class.
        let class = self.file.clone().filter(|_| self.class == self.name).unwrap_or(self.class);
        // A name may hold the values of parameters.
        let name = redact(&self.name);
        let mut test = TestResult::new(TestId::new(class, &*name), name, first);
        test.attempts.append(&mut attempts);
        test.source = self.file;
        test
    }
}

/// Seconds as runners write them in any locale: `1.5`, `1,5`, `2,503.1`, `2.503,1`. No verdict depends on it.
pub fn duration(seconds: &str) -> Duration {
    let (whole, fraction) = seconds.trim().rsplit_once(['.', ',']).unwrap_or((seconds.trim(), ""));
    let number =
        if fraction.is_empty() { whole.to_owned() } else { format!("{}.{fraction}", whole.replace(['.', ','], "")) };
    number
        .parse()
        .ok()
        .filter(|&seconds: &f64| (0.0..1e9).contains(&seconds))
        .map_or(Duration::ZERO, Duration::from_secs_f64)
}
