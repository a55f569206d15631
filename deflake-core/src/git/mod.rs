//! The repository: the base, the diff against it, and checkouts of other commits. Only this module knows git2.

mod base;
pub mod ci;
mod command;
mod diff;
mod export;
mod history;
mod objects;
mod scan;
mod scratch;
mod snapshot;
mod survey;
mod unversioned;

use std::path::{Path, PathBuf};

pub use base::Base;
pub use diff::{Content, Diff, FileDiff};
use git2::{ErrorCode, Repository};
pub use history::Description;
pub use scratch::Scratch;
pub use snapshot::REPORT_MARK;
pub use survey::{Survey, SurveyRequest};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the git repository: {}", .0.message())]
    Library(git2::Error),
    #[error("{}; if you trust it, run `git config --global --add safe.directory` with that path", .0.message())]
    OtherOwner(git2::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("this checkout needs the git command, which did not start ({0}); install git")]
    NoGit(std::io::Error),
    #[error("`git {subcommand}` failed: {message}")]
    Command { subcommand: String, message: String },
    #[error("`{0}` is not a commit of this repository; check its spelling, or fetch it")]
    UnknownRevision(String),
    #[error("`{0}` is not a commit of this shallow clone; check its spelling, or run `git fetch --unshallow`")]
    BeyondShallowClone(String),
    #[error("submodule {} lacks commit {commit}; run `git fetch` in it", path.display())]
    SubmoduleCommit { path: PathBuf, commit: String },
    #[error("the commit holds the unsafe path `{0}`, which git would not check out either")]
    UnsafePath(String),
    #[error("cannot copy a tree into {}, which holds the repository; choose another folder", .0.display())]
    ExportOverRepository(PathBuf),
}

/// Not derived, which would make it the source too, and have its message shown twice.
impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        if error.code() == ErrorCode::Owner { Self::OtherOwner(error) } else { Self::Library(error) }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// A repository with a working tree. It holds no handle, so every call sees the repository as it is then.
#[derive(Clone, Debug)]
pub struct Repo {
    root: PathBuf,
    common_dir: PathBuf,
}

impl Repo {
    /// The repository whose working tree holds `dir`.
    pub fn discover(dir: impl AsRef<Path>) -> Result<Option<Self>> {
        Self::from_opened(Repository::open_ext(dir, git2::RepositoryOpenFlags::CROSS_FS, ceilings()))
    }

    /// The repository checked out at `path` inside this one, if there is one.
    fn nested(&self, path: &Path) -> Result<Option<Self>> {
        let root = self.root.join(path);
        if root.join(".git").exists() { Self::from_opened(Repository::open(root)) } else { Ok(None) }
    }

    fn from_opened(opened: std::result::Result<Repository, git2::Error>) -> Result<Option<Self>> {
        let git = match opened {
            Err(error) if error.code() == ErrorCode::NotFound => return Ok(None),
            opened => opened?,
        };
        let Some(root) = git.workdir() else { return Ok(None) };
        Ok(Some(Self { root: real_path(root), common_dir: real_path(git.commondir()) }))
    }

    /// The working tree's root: absolute, with no symlink in it.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The git directory that all worktrees share.
    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    fn open(&self) -> Result<Repository> {
        Ok(Repository::open(&self.root)?)
    }
}

fn ceilings() -> Vec<PathBuf> {
    std::env::var_os("GIT_CEILING_DIRECTORIES").iter().flat_map(std::env::split_paths).collect()
}

/// `path` with symlinks resolved as far as it exists, spelled as cargo spells paths.
pub fn real_path(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => match real.to_str().and_then(|text| text.strip_prefix(r"\\?\")) {
            Some(plain) if !plain.starts_with(r"UNC\") => plain.into(),
            _ => real,
        },
        (Err(_), Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.to_owned(),
    }
}

/// A relative path as reports show it, with `/` separators.
pub fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

pub fn is_rust(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rs")
}

/// A path as git stores it.
fn path_of(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).replace('/', "\\").into()
}
