//! Stands between rustdoc and each doctest, to watch it and to limit its time.
//!
//! rustdoc does not say which doctest it starts, so the name is read from what it generated. A doctest that cannot
//! be named shares the coverage of all such, which errs towards `unknown`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::Case;
use super::engine::{self, Gate, Observation, Watch};
use super::process::Command;
use crate::cargo::shim;
use crate::model::{Attempt, Coverage};
use crate::probes::Mapped;

pub const ROLE: &str = "doctest";
/// Makes merged doctests start this program for each of them. Without it they would share one process.
const RESTART_WITH: &str = "RUSTDOC_DOCTEST_BIN_PATH";
/// Which of the merged doctests a process is to run.
const INDEX: &str = "RUSTDOC_DOCTEST_RUN_NB_TEST";
const MERGED_BINARY: &str = "DEFLAKE_DOCTEST_BINARY";
const TIMEOUT_FILE: &str = "timeout";
const GATE_DIR: &str = "gate";

/// The shim for one run of rustdoc.
pub(super) struct Shim {
    pub program: PathBuf,
    gate: Option<Gate>,
    _dir: TempDir,
}

impl Shim {
    pub fn open(watch: Option<&Watch>, list_paths: bool, timeout: Option<Duration>) -> io::Result<Self> {
        let dir = shim::folder()?;
        fs_err::create_dir(dir.path().join(GATE_DIR))?;
        if let Some(timeout) = timeout {
            fs_err::write(dir.path().join(TIMEOUT_FILE), timeout.as_secs_f64().ceil().to_string())?;
        }
        let gate = watch.map(|watch| watch.open_gate(&dir.path().join(GATE_DIR), list_paths)).transpose()?;
        Ok(Self { program: shim::link(dir.path(), ROLE)?, gate, _dir: dir })
    }

    /// What was seen, if anything was watched.
    pub fn close(self) -> Option<Seen> {
        let mut by_label: BTreeMap<String, Vec<Observation>> = BTreeMap::new();
        for (label, observation) in self.gate?.observations() {
            by_label.entry(label).or_default().push(observation);
        }
        Some(Seen(by_label))
    }
}

pub(super) struct Seen(BTreeMap<String, Vec<Observation>>);

impl Seen {
    pub fn of(&self, case: &Case, attempt: &Attempt) -> Option<Observation> {
        let named = case.doctest_place().and_then(|(file, line)| self.0.get(&label(file, line)));
        let never_started =
            attempt.failure.as_ref().is_some_and(|failure| !failure.output.contains("Test executable "));
        let candidates = match named {
            Some(observations) => observations,
            // It failed to compile, or compiled when it should not: no process can tell why.
            None if never_started => return None,
            None => self.0.get("").map_or(&[][..], Vec::as_slice),
        };
        let blank = Observation {
            coverage: Coverage::Untouched,
            touched: Vec::new(),
            gap: None,
            first_touch: None,
            paths: None,
        };
        match candidates {
            [] if attempt.failed() => None,
            [only] if named.is_some() || attempt.failed() => Some(only.clone()),
            _ if candidates.iter().all(|seen| seen.coverage == Coverage::Untouched) => Some(blank),
            _ => {
                let gap = Some("doctests with a `main` of their own cannot be told apart".to_owned());
                Some(Observation { coverage: Coverage::Unknown, gap, ..blank })
            }
        }
    }
}

/// As rustdoc spells a doctest's place in the name of its function.
fn label(file: &str, line: u32) -> String {
    format!("{}_{line}", file.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// Becomes the doctest that rustdoc asked for. Returns only if that cannot be started.
pub fn play(program: &Path, dir: &Path) -> io::Error {
    let mut env: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    let mut args = std::env::args_os().skip(1);
    let index = env.get(std::ffi::OsStr::new(INDEX)).and_then(|index| index.to_str()?.parse().ok());
    let merged = env.remove(std::ffi::OsStr::new(MERGED_BINARY)).filter(|_| index.is_some());
    let is_one_of_merged = merged.is_some();
    let binary = PathBuf::from(merged.or_else(|| args.next()).unwrap_or_default());
    let runner_source = merged_runner(&binary);
    let is_harness = runner_source.is_some() && !is_one_of_merged;
    if is_harness {
        env.extend([(RESTART_WITH.into(), program.into()), (MERGED_BINARY.into(), binary.clone().into())]);
    }
    let dir_now = std::env::current_dir().unwrap_or_default();
    let command = Command { program: binary.clone().into(), args: args.collect(), env: Arc::new(env), dir: dir_now };
    if is_harness {
        // No gate is there, so the harness runs unwatched.
        return engine::enter_gate(dir, "", &binary, &command);
    }
    #[cfg(unix)]
    if let Some(seconds) = std::fs::read_to_string(dir.join(TIMEOUT_FILE)).ok().and_then(|text| text.parse().ok()) {
        // An alarm outlives `exec`.
        nix::unistd::alarm::set(u32::max(seconds, 1));
    }
    let label = match runner_source.zip(index) {
        Some((source, index)) => label_in_runner(&source, index),
        None => Mapped::open(&binary)
            .ok()
            .and_then(|file| file.parse().ok()?.functions().find_map(|(_, symbol)| label_in_symbol(symbol))),
    };
    engine::enter_gate(&dir.join(GATE_DIR), &label.unwrap_or_default(), &binary, &command)
}

/// The source that rustdoc generated to run merged doctests, which lies beside their binary.
fn merged_runner(binary: &Path) -> Option<String> {
    let is_runner = |entry: &std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("doctest_runner");
    std::fs::read_to_string(std::fs::read_dir(binary.parent()?).ok()?.flatten().find(is_runner)?.path()).ok()
}

fn label_in_runner(source: &str, index: usize) -> Option<String> {
    let name = source.split_once(&format!("mod __doctest_{index} {{"))?.1.split('"').nth(1)?;
    let (file, line) = super::doctests::place(name)?;
    Some(label(&file.replace("\\\\", "\\"), line))
}

/// From the mangled symbol `…28_doctest_main_src_lib_rs_1_017h…`, in which 28 is the length of the name.
fn label_in_symbol(symbol: &str) -> Option<String> {
    const PREFIX: &str = "_doctest_main_";
    let (before, rest) = symbol.split_once(PREFIX)?;
    // Newer mangling puts `_` between a length and a name that starts with one.
    let before = before.strip_suffix('_').unwrap_or(before);
    let length: usize = before.rsplit(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    Some(rest.get(..length.checked_sub(PREFIX.len())?)?.rsplit_once('_')?.0.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_doctest_are_labelled_by_their_place() {
        let runner = "mod __doctest_1 {\nnew_doctest(\n\"a.rs - (line 2)\", false\nmod __doctest_10 {\nnew_doctest(\n\"src/lib.rs - v (line 12)\", false";
        assert_eq!(label_in_runner(runner, 10), Some(label("src/lib.rs", 12)));
        assert_eq!(
            label_in_symbol("_ZN8rust_out4main29_doctest_main_src_lib_rs_12_017hd11d"),
            Some(label("src/lib.rs", 12))
        );
        assert_eq!(label_in_symbol("_ZN8rust_out4main17hd11d"), None);
    }
}
