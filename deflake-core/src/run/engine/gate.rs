//! Watches tests that another program starts: nextest's, and rustdoc's.
//!
//! That program runs our binary as its target runner, which calls [`enter_gate`] and then becomes the test. So the
//! parent sees the test's own exit status and signals. The two sides meet in a folder.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::watch::Engine;
use super::{Observation, Watch, breakpoints, counters};
use crate::run::process::Command;

/// A test that is about to start.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub label: String,
    pub binary: PathBuf,
    /// See [`starts_plainly`].
    pub plain: bool,
}

/// They make the dynamic loader add a library to a program.
pub(super) const FORCING_VARIABLES: [&str; 2] = ["LD_PRELOAD", "LD_AUDIT"];

/// Whether `command` executes `binary` itself, with no library forced into it.
pub(super) fn starts_plainly(command: &Command, binary: &Path) -> bool {
    command.program == binary
        && !FORCING_VARIABLES.iter().any(|name| command.env.contains_key(Path::new(name).as_os_str()))
}

/// The watching side.
pub struct Gate(Keeper);

enum Keeper {
    None,
    Tracer(breakpoints::Server),
    Counters(counters::Doorman),
}

impl Watch {
    /// Watches every process that enters the gate at `dir`, an empty folder that no other user can write to.
    pub fn open_gate(&self, dir: &Path, list_paths: bool) -> io::Result<Gate> {
        Ok(Gate(match &self.engine {
            Engine::None => Keeper::None,
            Engine::Breakpoints(engine) => Keeper::Tracer(breakpoints::Server::open(engine.clone(), dir, list_paths)?),
            Engine::Counters(engine) => Keeper::Counters(counters::Doorman::open(engine.clone(), dir)?),
        }))
    }
}

impl Gate {
    /// Closes the gate, killing what tests left behind, and returns what was seen under each label, in order of entry.
    /// A label that is missing was not watched: its coverage is unknown.
    pub fn observations(self) -> Vec<(String, Observation)> {
        match self.0 {
            Keeper::None => Vec::new(),
            Keeper::Tracer(server) => server.close(),
            Keeper::Counters(doorman) => doorman.close(),
        }
    }
}

/// Becomes `command`, which is `test_binary` or a program that starts it, watched under `label` by the gate at `dir`.
/// If that gate cannot be reached the command runs unwatched. Returns only if it cannot be started.
pub fn enter_gate(dir: &Path, label: &str, test_binary: &Path, command: &Command) -> io::Error {
    let plain = starts_plainly(command, test_binary);
    let entry = Entry { label: label.to_owned(), binary: command.dir.join(test_binary), plain };
    let command = counters::sign_in(dir, &entry, command).as_ref().unwrap_or(command).to_std();
    // Last, as the paths that we use from here on count as the test's.
    let _ = breakpoints::ask_to_be_traced(dir, &entry);
    become_process(command)
}

#[cfg(unix)]
pub(super) fn become_process(mut command: std::process::Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(&mut command)
}

#[cfg(not(unix))]
pub(super) fn become_process(mut command: std::process::Command) -> io::Error {
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}
