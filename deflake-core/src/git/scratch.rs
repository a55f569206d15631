//! Objects and an index of our own. What is fetched or committed here leaves the user's repository as it was.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use tempfile::TempDir;

use super::{Repo, Result};

const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "deflake"),
    ("GIT_AUTHOR_EMAIL", "deflake@localhost"),
    ("GIT_COMMITTER_NAME", "deflake"),
    ("GIT_COMMITTER_EMAIL", "deflake@localhost"),
];
/// What could make git write outside the scratch folder, or do more than it is asked.
const CONFIGURATION: [(&str, &str); 7] = [
    ("core.splitIndex", "false"),
    ("core.sparseCheckout", "false"),
    ("core.fsmonitor", "false"),
    ("fetch.writeCommitGraph", "false"),
    ("fetch.prune", "false"),
    ("rerere.enabled", "false"),
    ("submodule.recurse", "false"),
];

pub struct Scratch<'a> {
    repo: &'a Repo,
    folder: TempDir,
    variables: Vec<(String, OsString)>,
    /// How many settings the environment holds.
    settings: usize,
}

impl<'a> Scratch<'a> {
    /// It can read the repository's objects. Commits are deflake's own unless git knows a user.
    pub fn new(repo: &'a Repo) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("deflake-").tempdir()?;
        let (objects, index) = (folder.path().join("objects"), folder.path().join("index"));
        fs_err::create_dir_all(objects.join("info"))?;
        let theirs = repo.common_dir().join("objects");
        fs_err::write(objects.join("info/alternates"), theirs.as_os_str().as_encoded_bytes())?;
        let settings = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
        let mut scratch = Self { repo, folder, variables: Vec::new(), settings };
        CONFIGURATION.into_iter().for_each(|(key, value)| scratch.configure(key, value));
        scratch.set("GIT_OBJECT_DIRECTORY", objects);
        scratch.set("GIT_INDEX_FILE", index);
        if scratch.line("config", &["--default=", "user.email"])?.is_empty() {
            for (name, value) in IDENTITY.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()) {
                scratch.set(name, value);
            }
        }
        Ok(scratch)
    }

    /// For files that should last as long as the objects.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Gives every later command one more setting, in its environment and not on its command line.
    pub fn configure(&mut self, key: &str, value: &str) {
        self.set(&format!("GIT_CONFIG_KEY_{}", self.settings), key);
        self.set(&format!("GIT_CONFIG_VALUE_{}", self.settings), value);
        self.settings += 1;
        self.set("GIT_CONFIG_COUNT", self.settings.to_string());
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.to_owned(), value.into()));
    }

    /// Puts the content of `file` at `path` in the index.
    pub fn stage(&self, path: &str, file: &Path) -> Result<()> {
        let blob = self.line("hash-object", &["-w".as_ref(), "--no-filters".as_ref(), file.as_os_str()])?;
        self.git("update-index", &["--add", "--cacheinfo", &format!("100644,{blob},{path}")]).map(drop)
    }

    /// Commits the index, moving no branch.
    pub fn commit(&self, parent: Option<&str>, message: &str) -> Result<String> {
        let tree = self.line("write-tree", &["--missing-ok"])?;
        let parent = parent.into_iter().flat_map(|parent| ["-p", parent]);
        self.line("commit-tree", &parent.chain(["-m", message, &tree]).collect::<Vec<_>>())
    }

    pub fn git(&self, subcommand: &str, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let variables: Vec<_> = self.variables.iter().map(|(name, value)| (name.as_str(), value.as_os_str())).collect();
        self.repo.git_with(&variables, subcommand, args)
    }

    pub fn line(&self, subcommand: &str, args: &[impl AsRef<OsStr>]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.git(subcommand, args)?).trim().to_owned())
    }
}
