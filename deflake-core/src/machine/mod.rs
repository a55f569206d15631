//! What is taken from this machine: its name, its clock, and the secrets in its environment.

mod secrets;

use std::time::Duration;

use jiff::Timestamp;
pub use secrets::{redact, redact_bytes, unfinished_secret};

use crate::model::{EngineKind, Run};

pub fn host() -> String {
    whoami::hostname().unwrap_or_default()
}

/// Unique across machines.
pub fn unique_id() -> String {
    format!("{:032x}", fastrand::u128(..) ^ u128::from(std::process::id()) ^ Timestamp::now().as_nanosecond() as u128)
}

impl Run {
    /// A run that starts now, on this machine, and knows nothing else yet.
    pub fn begin() -> Self {
        Self {
            id: unique_id(),
            started: Timestamp::now(),
            duration: Duration::ZERO,
            host: host(),
            tree: None,
            head: None,
            branch: None,
            on_default_branch: false,
            base: None,
            configuration: String::new(),
            engine: EngineKind::None,
            partition: None,
            changes: Vec::new(),
            hunks: Vec::new(),
            unexecuted: Vec::new(),
            tests: Vec::new(),
            notices: Vec::new(),
            problems: Vec::new(),
        }
    }
}
