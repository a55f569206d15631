//! Finds the settings and the history for commands that build nothing themselves.

use std::path::{Path, PathBuf};

use super::Error;
use crate::cargo::Workspace;
use crate::config::{self, Settings};
use crate::git::{Repo, real_path};
use crate::health::quarantine;
use crate::store::Store;

/// The project around the current folder, in any language.
pub struct Home {
    /// The folder that holds `.config`.
    pub root: PathBuf,
    pub repo: Option<Repo>,
    pub settings: Settings,
    pub store: Store,
}

impl Home {
    pub fn here() -> Result<Self, Error> {
        let here = real_path(&std::env::current_dir()?);
        let repo = Repo::discover(&here)?;
        let top = repo.as_ref().map_or(here.as_path(), Repo::root);
        let is_set_up = |folder: &&Path| [config::PATH, quarantine::PATH].iter().any(|it| folder.join(it).exists());
        let set_up = || here.ancestors().take_while(|folder| folder.starts_with(top)).find(is_set_up);
        // In a Cargo workspace, a test run looks in the workspace's root and nowhere else.
        let root = cargo_workspace(&here).unwrap_or_else(|| set_up().unwrap_or(top).to_owned());
        let settings = Settings::load(&root)?;
        let store = Store::open(repo.as_ref().map(Repo::common_dir), &settings.store);
        Ok(Self { root, repo, settings, store })
    }
}

fn cargo_workspace(here: &Path) -> Option<PathBuf> {
    here.ancestors().find(|folder| folder.join("Cargo.toml").exists())?;
    let mut cargo = std::process::Command::new(Workspace::cargo());
    let output = cargo.args(["locate-project", "--workspace", "--message-format", "plain"]).output().ok()?;
    Some(Path::new(String::from_utf8_lossy(&output.stdout).trim_end()).parent()?.to_owned())
}
