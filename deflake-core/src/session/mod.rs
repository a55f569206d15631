//! Joins the other modules into whole commands.

pub mod cargo_test;
mod context;
mod home;
pub mod hunt;
pub mod ingest;
mod ladder;
pub mod shim;
mod side_tree;
pub mod wrapped;

pub use context::{Request, Session};
pub use home::Home;
pub use ladder::Rerun;
pub use side_tree::SideTree;

use crate::{cargo, change, config, git, health, report, results, run};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] config::Error),
    #[error(transparent)]
    Cargo(#[from] cargo::Error),
    #[error(transparent)]
    Git(#[from] git::Error),
    #[error(transparent)]
    Change(#[from] change::Error),
    #[error(transparent)]
    Run(#[from] run::Error),
    #[error(transparent)]
    Report(#[from] report::Error),
    #[error(transparent)]
    Quarantine(#[from] health::quarantine::Error),
    #[error(transparent)]
    Results(#[from] results::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0} needs a git repository, and this folder is not in one; run `git init` and commit")]
    NoRepository(&'static str),
    #[error("no test matches `{0}`; check the spelling, or list the names with `cargo test -- --list`")]
    NothingMatches(String),
    #[error("the reset command failed ({0}); check `reset-command` in the settings")]
    Reset(String),
    #[error("--json names one of the files to read; give the report its own path")]
    OverwritesInput,
    #[error("interrupted")]
    Interrupted,
}

/// Stops a command that the user has interrupted, before it draws conclusions from killed tests.
fn check_interrupt() -> Result<(), Error> {
    if run::process::interrupt::requested() { Err(Error::Interrupted) } else { Ok(()) }
}
