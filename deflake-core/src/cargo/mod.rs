//! Talks to cargo: the workspace, the build, and how cargo would run each test binary.

mod compile;
mod config;
mod dep_info;
mod fingerprint;
pub mod layout;
pub mod lock_file;
mod options;
mod profile;
pub mod shim;
mod targets;
mod units;
mod workspace;

use std::path::PathBuf;

pub use compile::{Adjustments, Compiled, Control, path_setting};
pub use options::Options;
pub use shim::Invocation;
pub use targets::{Harness, TestBinary, TestDocs, selector};
pub use units::{Build, BuildScript, Unit, UnitId};
pub use workspace::Workspace;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start {program}: {cause}; install Rust, or put it on the PATH")]
    Start { program: String, cause: std::io::Error },
    #[error(
        "{} is not in a Cargo project; change to one, pass --manifest-path, or wrap another test command with `run`",
        .0.display()
    )]
    NoProject(PathBuf),
    #[error("cargo cannot read the project; fix what it reports:\n{0}")]
    Metadata(String),
    #[error("cannot read cargo's configuration: {0}")]
    Config(String),
    #[error("the tests do not build; fix what cargo reports")]
    Build { diagnostics: String },
    #[error("cargo's configuration names several targets; choose one with --target")]
    ManyTargets,
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<cargo_config2::Error> for Error {
    fn from(error: cargo_config2::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Config(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}
