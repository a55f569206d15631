//! Commits for pull requests. They are made in a scratch object store with a scratch index, and pushed from there, so
//! the user's checkout, index, references and objects stay as they were.

use std::path::PathBuf;

use super::{Error, Result};
use crate::git::{Repo, Scratch};

const REMOTE: &str = "origin";
/// A second name for the remote. It has no tracking references, which a push would point at scratch objects.
const PUSH_REMOTE: &str = "deflake-push";

pub struct Workshop<'a> {
    repo: &'a Repo,
    scratch: Scratch<'a>,
}

impl<'a> Workshop<'a> {
    pub fn new(repo: &'a Repo) -> Result<Self> {
        let mut scratch = Scratch::new(repo)?;
        let address = scratch.line("remote", &["get-url", "--push", REMOTE])?;
        // The address may hold a token, so it must be on no command line.
        scratch.configure(&format!("remote.{PUSH_REMOTE}.url"), &address);
        Ok(Self { repo, scratch })
    }

    /// Where `branch` is on the remote now, if it exists.
    pub fn remote_tip(&self, branch: &str) -> Result<Option<String>> {
        Ok(self.repo.remote_tip(REMOTE, &format!("refs/heads/{branch}"))?)
    }

    /// Like [`Workshop::remote_tip`], with the commit brought here.
    pub fn fetch(&self, branch: &str) -> Result<String> {
        let tip = self.remote_tip(branch)?.ok_or_else(|| Error::NoBranch(branch.to_owned()))?;
        let reference = format!("refs/heads/{branch}");
        self.scratch
            .git("fetch", &["--quiet", "--no-tags", "--no-write-fetch-head", "--refmap=", REMOTE, &reference])?;
        Ok(tip)
    }

    /// The text of `path` at `commit`; empty if there is no such file.
    pub fn read(&self, commit: &str, path: &str) -> Result<String> {
        if self.scratch.line("ls-tree", &[commit, "--", path])?.is_empty() {
            return Ok(String::new());
        }
        Ok(String::from_utf8(self.scratch.git("cat-file", &["blob", &format!("{commit}:{path}")])?)
            .map_err(std::io::Error::other)?)
    }

    /// A commit on top of `parent` in which each path holds its text.
    pub fn commit_files(&self, parent: &str, files: &[(String, String)], message: &str) -> Result<String> {
        self.scratch.git("read-tree", &[parent])?;
        for (path, text) in files {
            self.scratch.stage(path, &self.file(text.as_bytes())?)?;
        }
        Ok(self.scratch.commit(Some(parent), message)?)
    }

    /// A commit on top of `parent` that undoes `culprit`; `None` if it is undone already.
    pub fn commit_revert(&self, parent: &str, culprit: &str, message: &str) -> Result<Option<String>> {
        let patch =
            self.scratch.git("diff-tree", &["-p", "--binary", "--full-index", culprit, &format!("{culprit}^")])?;
        self.scratch.git("read-tree", &[parent])?;
        let patch = self.file(&patch)?;
        self.scratch
            .git("apply", &["--cached".as_ref(), "--3way".as_ref(), "--whitespace=nowarn".as_ref(), patch.as_os_str()])
            .map_err(|_| Error::Conflict(culprit.to_owned()))?;
        let commit = self.scratch.commit(Some(parent), message)?;
        Ok((!self.show(&commit)?.is_empty()).then_some(commit))
    }

    fn file(&self, content: &[u8]) -> Result<PathBuf> {
        let path = self.scratch.folder().join("input");
        fs_err::write(&path, content)?;
        Ok(path)
    }

    /// The message of `commit` and its diff; nothing if it changes nothing.
    pub fn show(&self, commit: &str) -> Result<String> {
        Ok(self.scratch.line("diff-tree", &["-p", "--format=%B", commit])?)
    }

    /// Moves the remote's `branch` to `commit`, unless somebody has moved it from `expected` meanwhile.
    pub fn push(&self, commit: &str, branch: &str, expected: Option<&str>) -> Result<()> {
        let lease = format!("--force-with-lease=refs/heads/{branch}:{}", expected.unwrap_or_default());
        let update = format!("{commit}:refs/heads/{branch}");
        self.scratch.git("push", &["--quiet", "--no-verify", "--no-follow-tags", &lease, PUSH_REMOTE, &update])?;
        Ok(())
    }
}
