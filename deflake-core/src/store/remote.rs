//! Sharing history with no server: a ref on the git remote holds one commit, which holds one SQLite file.
//!
//! Objects are fetched to and pushed from a scratch folder, so the user's objects and references stay as they were.

use std::path::PathBuf;

use super::transfer::{self, Transfer};
use super::{Location, Result, Store, runs, schema, sqlite};
use crate::config::Span;
use crate::config::store::Settings;
use crate::git::{Repo, Scratch};

pub const REFERENCE: &str = "refs/deflake/history";
/// The most runs that the ref holds.
const SHARED_RUNS: u32 = 500;
/// Every race for the ref has a winner, so this many shards can push at once.
const MOST_TRIES: usize = 32;

pub struct Remote<'a> {
    repo: &'a Repo,
    name: &'a str,
    scratch: Scratch<'a>,
}

impl<'a> Remote<'a> {
    pub fn new(repo: &'a Repo, name: &'a str) -> Result<Self> {
        Ok(Self { repo, name, scratch: Scratch::new(repo)? })
    }

    /// The shared history, in a file that lasts as long as `self`.
    pub fn fetch(&self) -> Result<Option<Location>> {
        self.at_tip(|tip| tip.map(|tip| Ok(Location::File(self.download(tip)?))).transpose())
    }

    /// Adds the default branch's runs to the shared history, and says how many were new to it. No other run travels.
    pub fn push(&self, store: &Store) -> Result<usize> {
        self.at_tip(|tip| self.try_push(store, tip))
    }

    /// Does `work` with the ref's commit, and again if it failed because somebody moved the ref meanwhile.
    fn at_tip<T>(&self, work: impl Fn(Option<&str>) -> Result<T>) -> Result<T> {
        let mut tip = self.tip()?;
        for _ in 1..MOST_TRIES {
            let outcome = work(tip.as_deref());
            if outcome.is_ok() || std::mem::replace(&mut tip, self.tip()?) == tip {
                return outcome;
            }
        }
        work(tip.as_deref())
    }

    fn try_push(&self, store: &Store, tip: Option<&str>) -> Result<usize> {
        let theirs = tip.map(|tip| self.download(tip)).transpose()?;
        let merged = self.scratch.folder().join(format!("merged-{}.db", tip.unwrap_or_default()));
        // Any branch may push, so its settings must not shorten the team's history.
        let keep = Span(store.settings.keep.0.max(Settings::default().keep.0));
        let settings = Settings { max_runs: SHARED_RUNS, keep, ..store.settings.clone() };
        let path = merged.clone();
        let added = store.access().insist(move |ours| {
            let mut merged = sqlite::create(&path)?;
            schema::migrate(&mut merged)?;
            theirs.as_ref().map(|file| transfer::copy_file(file, &mut merged)).transpose()?;
            let sql = "SELECT id FROM deflake_runs WHERE on_default_branch = 1 ORDER BY started DESC LIMIT $1";
            let ids = ours.texts(sql, &[i64::from(settings.max_runs).into()])?;
            let Transfer { added, .. } = transfer::copy(ours, &mut merged, &ids, None)?;
            merged.write(|merged| runs::prune(merged, &settings, true))?;
            merged.driver.script("VACUUM")?;
            Ok(added)
        })?;

        self.scratch.stage("history.db", &merged)?;
        let commit = self.scratch.commit(None, "Test history")?;
        let lease = format!("--force-with-lease={REFERENCE}:{}", tip.unwrap_or_default());
        let refspec = format!("{commit}:{REFERENCE}");
        self.scratch.line(
            "push",
            &["--quiet", "--no-follow-tags", "--recurse-submodules=no", &lease, "--", self.name, &refspec],
        )?;
        Ok(added)
    }

    fn tip(&self) -> Result<Option<String>> {
        Ok(self.repo.remote_tip(self.name, REFERENCE)?)
    }

    fn download(&self, tip: &str) -> Result<PathBuf> {
        let quietly = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-write-commit-graph", "--refmap="];
        let only_this = ["--no-prune", "--no-recurse-submodules", "--no-filter", "--", self.name, REFERENCE];
        self.scratch.line("fetch", &[&quietly[..], &only_this].concat())?;
        let file = self.scratch.folder().join(format!("{tip}.db"));
        fs_err::write(&file, self.scratch.git("cat-file", &["blob", &format!("{tip}:history.db")])?)?;
        Ok(file)
    }
}
