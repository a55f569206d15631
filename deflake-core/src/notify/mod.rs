//! Telling people: tickets, pull requests, a comment on the pull request under test, and Slack.
//!
//! Everything is off until the settings turn it on. Addresses and secrets come from the environment alone, and none
//! has a default. One event gives one message: the store's ledger remembers what was sent, and whatever a service
//! lets us list is also looked for there first.

mod actions;
mod agent;
mod branch;
mod comment;
mod digest;
mod edits;
mod forge;
mod http;
mod incident;
mod jira;
mod ledger;
mod message;
mod owners;
mod proposals;
mod reply;
mod slack;

use std::fmt;

pub use actions::Actions;
pub use comment::{comment, comment_on};

use crate::config::notify::{ForgeKind, Settings};
use crate::model::text;

/// On every ticket.
const LABEL: &str = "deflake";
/// Stands in a dry run for the address that a ticket would get.
const NEW_TICKET: &str = "(the new ticket)";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{service} needs {variables}, which the environment lacks")]
    Unset { service: &'static str, variables: String },
    #[error("{0} must hold an http or https address with no password in it")]
    BadAddress(String),
    #[error("a variable for {0} holds a character that cannot be sent; set it again")]
    Unsendable(&'static str),
    #[error("no forge is known; set GITHUB_API_URL or CI_API_V4_URL, or `forge` under [notify]")]
    NoForge,
    #[error("tickets on Jira need `jira-project` under [notify]")]
    NoJiraProject,
    #[error("the default branch is not known; set `default-branch`")]
    NoDefaultBranch,
    #[error("the remote `origin` has no branch `{0}`; set `default-branch` to one that it has")]
    NoBranch(String),
    #[error("{0} cannot be reverted cleanly; revert it by hand")]
    Conflict(String),
    #[error("{service} refused with status {status}; check the token, its permissions and the address: {words}")]
    Refused { service: &'static str, status: u16, words: String },
    #[error("{service} cannot be used now ({cause}); the next run tries again")]
    Unavailable { service: &'static str, cause: String },
    /// `is_over` when the service has stopped working on the request, so that what it lists now is final.
    #[error("{service} may or may not have taken the request ({cause})")]
    Doubtful { service: &'static str, cause: String, is_over: bool },
    #[error("{service} answered with {what}")]
    Strange { service: &'static str, what: String },
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Git(#[from] crate::git::Error),
    #[error(transparent)]
    Store(#[from] crate::store::Error),
    #[error(transparent)]
    Quarantine(#[from] crate::health::quarantine::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What has just happened. It displays safely in a terminal.
#[derive(Clone, Copy, Debug)]
pub enum News<'a> {
    Did(&'a str),
    /// In a dry run: a request with its body, or a push with its diff.
    WouldSend(&'a str),
    Failed {
        to: &'a str,
        error: &'a Error,
    },
}

impl fmt::Display for News<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&text::printable(&match self {
            Self::Did(deed) => (*deed).to_owned(),
            Self::WouldSend(request) => format!("would send: {request}"),
            Self::Failed { to, error } => format!("could not {to}: {error}"),
        }))
    }
}

pub struct Context<'a> {
    pub settings: &'a Settings,
    /// Usually [`from_environment`].
    pub variables: &'a dyn Fn(&str) -> Option<String>,
    /// Look, but write nothing anywhere.
    pub dry_run: bool,
    pub tell: &'a dyn Fn(News<'_>),
}

pub fn from_environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

impl Context<'_> {
    /// Secrets pasted into a CI system often end in a newline, and one that is withheld arrives empty.
    fn lookup(&self, name: &str) -> Option<String> {
        Some((self.variables)(name)?.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// The variable's value, or else its name, for a dry run to show.
    fn variable(&self, name: &str) -> String {
        self.lookup(name).unwrap_or_else(|| format!("${name}"))
    }

    fn forge(&self) -> Result<ForgeKind> {
        let announced = [("GITHUB_API_URL", ForgeKind::GitHub), ("CI_API_V4_URL", ForgeKind::GitLab)];
        let found = || announced.into_iter().find_map(|(name, kind)| self.lookup(name).map(|_| kind));
        self.settings.forge.or_else(found).or(self.settings.tickets.and_then(|it| it.forge())).ok_or(Error::NoForge)
    }

    fn labels(&self) -> Vec<&str> {
        [LABEL].into_iter().chain(self.settings.labels.iter().map(String::as_str)).collect()
    }

    fn preview(&self, request: &str) {
        (self.tell)(News::WouldSend(request));
    }

    fn did(&self, deed: &str) {
        if !self.dry_run {
            (self.tell)(News::Did(deed));
        }
    }

    /// One action's failure does not hold up the others.
    fn attempt<T>(&self, to: &str, result: Result<T>) -> Option<T> {
        result.inspect_err(|error| (self.tell)(News::Failed { to, error })).ok()
    }
}

/// A short name for `text` that is safe in a label, a marker or a branch.
fn tag(text: &str) -> String {
    format!("{:012x}", text::hash(text.as_bytes()) >> 16)
}
