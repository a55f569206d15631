//! `history pull` and `history push`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use deflake_core::git::{Repo, ci};
use deflake_core::model::text::count;
use deflake_core::session::Home;
use deflake_core::store::Location;
use deflake_core::store::remote::{REFERENCE, Remote};
use walkdir::{DirEntry, WalkDir};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Add the runs of another history, such as CI's, to this one
    Pull {
        /// A history file, a folder of them (a downloaded cache or artifact) or a PostgreSQL URL
        /// [default: what `history push` left on the git remote]
        #[arg(value_name = "SOURCE")]
        sources: Vec<OsString>,
        #[arg(long, default_value = "origin", value_name = "NAME")]
        remote: String,
    },
    /// Add the default branch's runs to a ref on the git remote, for others to pull
    Push {
        #[arg(long, default_value = "origin", value_name = "NAME")]
        remote: String,
    },
}

impl Command {
    pub fn run(self, home: &Home) -> anyhow::Result<()> {
        match self {
            Self::Pull { sources, remote } if sources.is_empty() => {
                let shared = Remote::new(repo(home)?, &remote)?;
                match shared.fetch()? {
                    Some(source) => pull(home, &[source], &remote)?,
                    None => anstream::eprintln!("The remote has no history yet; have CI run `history push`."),
                }
            }
            Self::Pull { sources, remote } => {
                let sources =
                    sources.iter().map(|name| expand(Location::named(name))).collect::<Result<Vec<_>, _>>()?;
                pull(home, &sources.concat(), &remote)?;
            }
            Self::Push { .. } if ci::detect().is_some_and(|ci| ci.trigger != ci::Trigger::Branch) => {
                anstream::eprintln!(
                    "Nothing was pushed: only a branch's own CI job shares history, never a pull request's."
                );
            }
            Self::Push { remote } => {
                let added = Remote::new(repo(home)?, &remote)?.push(&home.store)?;
                anstream::eprintln!("Pushed {} of the default branch to {REFERENCE}.", count(added, "new run"));
            }
        }
        Ok(())
    }
}

fn repo(home: &Home) -> anyhow::Result<&Repo> {
    home.repo.as_ref().context("there is no git repository here, and so no remote; run this inside a clone")
}

fn pull(home: &Home, sources: &[Location], remote: &str) -> anyhow::Result<()> {
    let mut default_branch = None;
    if let Some(repo) = &home.repo {
        let survey = repo.survey_head(home.settings.default_branch.as_deref(), &home.store.files())?;
        default_branch = repo.commits_of(remote, &survey.default_branch.unwrap_or_else(|| "HEAD".to_owned()))?;
    }
    let (mut added, mut known, mut doubted, mut unreadable) = (0, 0, 0, 0);
    for source in sources {
        let transfer = home.store.pull(source, default_branch.clone())?;
        (added, known) = (added + transfer.added, known + transfer.known);
        (doubted, unreadable) = (doubted + transfer.doubted, unreadable + transfer.unreadable);
    }
    anstream::eprintln!("Pulled {}; {known} already here.", count(added, "new run"));
    if doubted > 0 {
        anstream::eprintln!(
            "Not counted as the default branch's, since this clone does not have their commits on it: {}. \
             If it is behind, run `git fetch` and pull again.",
            count(doubted, "run")
        );
    }
    if unreadable > 0 {
        anstream::eprintln!("Left behind as damaged: {}.", count(unreadable, "run"));
    }
    Ok(())
}

fn expand(source: Location) -> anyhow::Result<Vec<Location>> {
    match &source {
        Location::File(folder) if folder.is_dir() => {
            let files = histories_in(folder)?;
            ensure!(!files.is_empty(), "{} holds no history; name a folder with a .db file in it", folder.display());
            Ok(files.into_iter().map(Location::File).collect())
        }
        _ => Ok(vec![source]),
    }
}

/// Runs that were waiting to be sent are among them; the remains of a damaged history are not.
fn histories_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let ends_in = |entry: &DirEntry, extension: &str| entry.path().extension().is_some_and(|it| it == extension);
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(|entry| !ends_in(entry, "damaged"));
    let entries: Vec<_> = entries.collect::<Result<_, _>>()?;
    Ok(entries
        .into_iter()
        .filter(|entry| !entry.file_type().is_dir() && ends_in(entry, "db"))
        .map(DirEntry::into_path)
        .collect())
}
