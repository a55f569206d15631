//! Lists a binary's tests, and runs one of them in a process of its own.

use std::path::Path;
use std::sync::Mutex;

use super::process::{Exit, Options};
use super::suite::Ended;
use super::transcript::Summary;
use super::{Case, Conditions, Error, Group, Ran, TestArgs, failure};
use crate::cargo::Harness;
use crate::machine::redact;
use crate::model::{Attempt, Outcome, Strategy};
use crate::probes::Mapped;

/// The name of the one test that a binary with its own `main` counts as.
pub(super) const WHOLE: &str = "main";
/// Crates that make tests take turns, which works only within one process.
pub(super) const SERIALISERS: &[&str] = &["serial_test", "sequential_test", "test_mutex"];

/// Whether the executable has code of one of these crates, going by the names of its symbols.
pub(super) fn links_any(executable: &Path, crates: &[&str]) -> bool {
    let Ok(file) = Mapped::open(executable) else { return false };
    crates.iter().any(|name| memchr::memmem::find(file.bytes(), format!("{}{name}", name.len()).as_bytes()).is_some())
}

pub(super) fn list(group: &Group, args: &TestArgs) -> Result<Vec<Case>, Error> {
    let printed = Mutex::new(Vec::new());
    let collect = |bytes: &[u8]| printed.lock().expect("no panic while locked").extend_from_slice(bytes);
    let words = ["--list", "--format", "terse"]
        .into_iter()
        .chain(args.selection.iter().chain(&args.manner).map(String::as_str));
    let options = Options { timeout: None, on_output: Some(&collect) };
    let finished = group.execute(words, &options, &Conditions::plain(Strategy::First, None)).finished;
    if finished.exit != Exit::Code(0) {
        let output = format!("{}\n{}", redact(finished.output.trim_end()), failure::of_process(&finished).message);
        return Err(Error::List { binary: group.id.clone(), output });
    }
    let printed = printed.into_inner().expect("no panic while locked");
    let printed = String::from_utf8_lossy(&printed);
    let names =
        printed.lines().filter_map(|line| line.strip_suffix(": test").or_else(|| line.strip_suffix(": benchmark")));
    Ok(names.map(|name| group.case(name)).collect())
}

pub(super) fn run(group: &Group, name: &str, args: &TestArgs, conditions: &Conditions) -> Option<Ran> {
    // Uncaptured, so that output comes to us in bounded pieces, and survives a crash.
    let words = ["--exact", name, "--nocapture"].into_iter();
    // Any number spares libtest a search for the machine's CPU quota, and 1 would alter its output.
    let is_libtest = group.harness == Harness::Libtest && group.command.program == group.executable;
    let threads = is_libtest.then_some("--test-threads=2");
    let words = words.chain(threads).chain(args.manner.iter().map(String::as_str));
    let ended = group.execute(words, &Options { timeout: conditions.timeout, on_output: conditions.echo }, conditions);
    // Status 0 also comes from a test that calls `exit(0)`, and from a name that matches nothing.
    let outcome = match Summary::find(&ended.finished.output).filter(|_| ended.finished.exit == Exit::Code(0)) {
        None => Outcome::Failed,
        Some(Summary { passed: 0, ignored: 0 }) => return None,
        Some(Summary { passed: 0, .. }) => Outcome::Ignored,
        Some(_) => Outcome::Passed,
    };
    Some(conclude(group.case(name), outcome, ended, conditions))
}

pub(super) fn run_whole(group: &Group, args: &TestArgs, conditions: &Conditions) -> Ran {
    let ended =
        group.execute(&args.all, &Options { timeout: conditions.timeout, on_output: conditions.echo }, conditions);
    let outcome = if ended.finished.exit == Exit::Code(0) { Outcome::Passed } else { Outcome::Failed };
    conclude(group.case(WHOLE), outcome, ended, conditions)
}

fn conclude(case: Case, outcome: Outcome, ended: Ended, conditions: &Conditions) -> Ran {
    let failure = (outcome == Outcome::Failed).then(|| failure::of_process(&ended.finished));
    let attempt = Attempt { outcome, ..Attempt::unwatched(conditions.strategy, ended.finished.duration, failure) };
    Ran::new(case, attempt, ended.observation, ended.window)
}
