//! History, in SQLite or PostgreSQL. A store that fails never fails a test run.
//!
//! What a test run calls cannot fail: it waits a bounded time in all, answers from what is left, and leaves a warning.
//! What a command about the history calls returns a [`Result`], and waits longer.

mod access;
mod jobs;
mod ledger;
mod location;
mod noisy;
pub mod overview;
mod pack;
mod pending;
mod postgres;
mod queries;
pub mod remote;
mod rescue;
mod roster;
mod runs;
mod schema;
mod sql;
mod sqlite;
mod stored;
mod transfer;

use std::borrow::Borrow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use access::Access;
pub use jobs::{Job, JobState, Lease};
pub use ledger::Claim;
pub use location::Location;
pub use noisy::noisy_until;
pub use overview::Overview;
pub use queries::Sighting;
pub use stored::{Detail, StoredError};
pub use transfer::Transfer;

use crate::config::store::Settings;
use crate::model::{Run, TestResult};

/// Names another SQLite file, or a PostgreSQL URL.
pub const VARIABLE: &str = "DEFLAKE_STORE";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no history outside a git repository; set {VARIABLE} to a file or a PostgreSQL URL")]
    Nowhere,
    #[error("{0}; name a file, or a URL such as postgres://user:password@host/database")]
    Address(String),
    #[error("it is damaged, or is not a history ({0})")]
    Damaged(String),
    #[error("a newer release wrote it (format {0}); upgrade deflake")]
    Newer(i64),
    #[error("it gave no answer in {0:.1?}")]
    Silent(Duration),
    #[error("{0}")]
    Database(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Git(#[from] crate::git::Error),
    #[error("cannot use the history at {location}: {cause}")]
    At { location: String, cause: Box<Error> },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A handle on the history. Clones share one connection, one allowance of time and one warning.
#[derive(Clone)]
pub struct Store {
    access: Arc<Mutex<Access>>,
    settings: Settings,
    /// Tells this handle's leases from those of every other.
    holder: String,
}

impl Store {
    /// The history that [`VARIABLE`] names, or else the repository's own. Nothing is touched until it is needed.
    pub fn open(git_common_dir: Option<&Path>, settings: &Settings) -> Self {
        let named = std::env::var_os(VARIABLE).filter(|value| !value.is_empty());
        Self::at(Location::choose(named.as_deref(), git_common_dir), git_common_dir, settings)
    }

    pub fn at(location: Location, git_common_dir: Option<&Path>, settings: &Settings) -> Self {
        Self {
            access: Arc::new(Mutex::new(Access::new(location, git_common_dir, settings))),
            settings: settings.clone(),
            holder: crate::machine::unique_id(),
        }
    }

    /// For long commands such as the guardian: the allowance of time is for each call, not for all together.
    pub fn long_lived(self) -> Self {
        self.access().renew_patience = Some(self.settings.patience.0);
        self
    }

    /// Shown without any password.
    pub fn location(&self) -> Location {
        self.access().location.clone()
    }

    /// The local files and folders that the store may write, so that they count as no change.
    pub fn files(&self) -> Vec<PathBuf> {
        self.access().files()
    }

    /// What has gone wrong with the store, the first time that it is asked after the event.
    pub fn take_warning(&self) -> Option<String> {
        self.access().take_warning()
    }

    /// Records `run` once, however often it is given. If the store is away, the run is kept and sent later.
    pub fn record(&self, run: &Run) {
        self.record_from(run, run.tests.iter());
    }

    /// Like [`Store::record`], with `results` in place of the run's own tests. Little is kept of one that passed.
    pub fn record_from(&self, run: &Run, results: impl Iterator<Item = impl Borrow<TestResult>>) {
        if !matches!(self.location(), Location::Nowhere) {
            let run = stored::StoredRun::new(run, results);
            self.access().record(run);
        }
    }

    /// How many runs are waiting to be sent.
    pub fn pending_runs(&self) -> usize {
        self.access().pending.files().len()
    }

    fn access(&self) -> MutexGuard<'_, Access> {
        self.access.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
