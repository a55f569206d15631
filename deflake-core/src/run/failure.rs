//! From how a process ended, and what it printed, to a [`Failure`].

use super::process::{Exit, Finished};
use crate::machine::redact;
use crate::model::{Failure, FailureKind, text};

const MESSAGE_LINES: usize = 12;
const MESSAGE_BYTES: usize = 2000;
/// SIGHUP, SIGINT, SIGKILL and SIGTERM: what others send, as the out-of-memory killer does.
const SIGNALS_FROM_OUTSIDE: [i32; 4] = [1, 2, 9, 15];

/// The failure of a process that did not pass.
pub fn of_process(finished: &Finished) -> Failure {
    let output = &finished.output;
    let (kind, headline) = match &finished.exit {
        Exit::Code(0) => (FailureKind::EarlyExit, "exited with status 0 before reporting a result".to_owned()),
        // Windows reports a crash as a status with the top bits set.
        Exit::Code(code) if *code < 0 => (FailureKind::Crash, format!("crashed with status {code:#x}")),
        Exit::Code(code) => return of_output(output, &format!("exited with status {code}")),
        Exit::Signal(signal) if SIGNALS_FROM_OUTSIDE.contains(signal) => {
            (FailureKind::Infrastructure, format!("was killed by {}", signal_name(*signal)))
        }
        Exit::Signal(signal) => (FailureKind::Crash, format!("crashed with {}", signal_name(*signal))),
        Exit::TimedOut => (FailureKind::Timeout, "timed out".to_owned()),
        Exit::Interrupted => (FailureKind::Infrastructure, "was interrupted".to_owned()),
        Exit::NotStarted(why) => (FailureKind::Infrastructure, why.clone()),
    };
    let detail = if kind == FailureKind::Timeout { None } else { error_in(output) };
    new(kind, &[Some(headline), detail].into_iter().flatten().collect::<Vec<_>>().join("\n"), output)
}

/// An ordinary failure, of which only the output is known. `fallback` is the message if that shows no error.
pub fn of_output(output: &str, fallback: &str) -> Failure {
    let message = error_in(output).unwrap_or_else(|| fallback.to_owned());
    let out_of_disk =
        ["No space left on device", "StorageFull", "Disk quota exceeded"].iter().any(|sign| message.contains(sign));
    // A doctest's process is rustdoc's child, so only rustdoc's words tell of a crash.
    let ending =
        output.split_once("Test executable failed (").and_then(|(_, rest)| rest.lines().next()).unwrap_or_default();
    let kind = match ending {
        _ if out_of_disk => FailureKind::Infrastructure,
        _ if ending.contains("SIGALRM") => FailureKind::Timeout,
        _ if ending.contains("signal") => FailureKind::Crash,
        _ => FailureKind::Assertion,
    };
    new(kind, &message, output)
}

fn new(kind: FailureKind, message: &str, output: &str) -> Failure {
    let message = text::truncate(&redact(message), MESSAGE_BYTES).to_owned();
    Failure { kind, message, output: redact(output).into_owned() }
}

/// The error that ended the test: the last panic that says something, or else the last line that looks like an error.
fn error_in(output: &str) -> Option<String> {
    let lines: Vec<&str> = output.lines().collect();
    let paragraph = |start: usize| {
        let continues = |line: &&&str| {
            !line.is_empty()
                && !["note: run with", "stack backtrace:", "FAILED", "test ", "running "]
                    .iter()
                    .any(|end| line.starts_with(end))
        };
        let rest = lines[start + 1..].iter().take_while(continues).take(MESSAGE_LINES);
        let first = lines[start].find("panicked at ").map_or(lines[start], |at| &lines[start][at..]);
        std::iter::once(first).chain(rest.copied()).collect::<Vec<_>>().join("\n")
    };
    let last = |is_start: &dyn Fn(&str) -> bool| {
        let starts = (0..lines.len()).rev().filter(|&index| is_start(lines[index]));
        // A thread's panic comes back from `join` with nothing in it.
        starts
            .map(paragraph)
            .find(|message| !message.ends_with("Any { .. }") && !message.ends_with("a scoped thread panicked"))
    };
    last(&|line| {
        ["note: test did not panic", "Error: ", "fatal runtime error"].iter().any(|start| line.starts_with(start))
    })
    .filter(|_| !output.contains("panicked at ") || output.contains("did not panic"))
    .or_else(|| last(&|line| line.contains("panicked at ")))
    .or_else(|| last(&|line| line.starts_with("error[") || line.starts_with("Test executable succeeded")))
}

fn signal_name(signal: i32) -> String {
    #[cfg(unix)]
    if let Ok(known) = nix::sys::signal::Signal::try_from(signal) {
        return known.to_string();
    }
    format!("signal {signal}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_error_among_the_output() {
        for (output, expected) in [
            (
                "noise\n\nthread 'a' (7) panicked at src/lib.rs:1:2:\nboom\n  left: 1\nnote: run with `RUST_BACKTRACE=1`\n",
                "panicked at src/lib.rs:1:2:\nboom\n  left: 1",
            ),
            (
                "thread 'w' panicked at a.rs:1:1:\nroot\n\nthread 'a' panicked at b.rs:2:2:\ncalled `Result::unwrap()` on an `Err` value: Any { .. }\n",
                "panicked at a.rs:1:1:\nroot",
            ),
            ("Error: \"x\"\ntest c ... FAILED\n", "Error: \"x\""),
            (
                "---- b stdout ----\nnote: test did not panic as expected at a.rs:1:1\n\nfailures:\n",
                "note: test did not panic as expected at a.rs:1:1",
            ),
            ("nothing useful\n", "fallback"),
        ] {
            assert_eq!(of_output(output, "fallback").message, expected);
        }
    }
}
