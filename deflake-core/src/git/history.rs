//! Commits and their ancestry.

use std::collections::HashSet;

use git2::{Commit, ErrorCode};
use jiff::Timestamp;

use super::objects::Objects;
use super::{Error, Repo, Result};
use crate::model::Revision;

/// Who made a commit, when and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub author: String,
    pub email: String,
    pub subject: String,
    pub time: Timestamp,
}

impl Repo {
    /// The commits of `branch`, here and on `remote` as last fetched; `None` in a shallow clone, which cannot know them.
    pub fn commits_of(&self, remote: &str, branch: &str) -> Result<Option<HashSet<Revision>>> {
        if self.git("rev-parse", ["--is-shallow-repository"])?.starts_with(b"true") {
            return Ok(None);
        }
        let tips = [format!("refs/heads/{branch}"), format!("refs/remotes/{remote}/{branch}")];
        let listing = self.git("rev-list", ["--ignore-missing", "--format=%H=%T", &tips[0], &tips[1], "--"])?;
        let revision = |(commit, tree): (&str, &str)| Revision { commit: commit.to_owned(), tree: tree.to_owned() };
        Ok(Some(
            String::from_utf8_lossy(&listing).lines().filter_map(|line| line.split_once('=')).map(revision).collect(),
        ))
    }

    /// `None` before the first commit.
    pub fn head(&self) -> Result<Option<Revision>> {
        Objects::open(self)?.head()
    }

    /// The commit that `rev` names, in git's syntax.
    pub fn resolve(&self, rev: &str) -> Result<Revision> {
        let objects = Objects::open(self)?;
        let unknown = if objects.git.is_shallow() { Error::BeyondShallowClone } else { Error::UnknownRevision };
        objects.find(rev).ok_or_else(|| unknown(rev.to_owned()))
    }

    /// Up to `limit` first parents of `revision`, nearest first, as far as this clone has them.
    pub fn ancestors(&self, revision: &Revision, limit: usize) -> Result<Vec<Revision>> {
        let objects = Objects::open(self)?;
        let parent = |child: &Revision| objects.find(objects.parents(child).ok()?.first()?);
        Ok(std::iter::successors(Some(revision.clone()), parent).skip(1).take(limit).collect())
    }

    pub fn describe(&self, revision: &Revision) -> Result<Description> {
        let objects = Objects::open(self)?;
        let commit = objects.git.find_commit(objects.id(&revision.commit)?)?;
        let author = commit.author_with_mailmap(&objects.git.mailmap()?)?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(Description {
            author: text(author.name_bytes()),
            email: text(author.email_bytes()),
            subject: text(commit.summary_bytes().unwrap_or_default()),
            time: Timestamp::from_second(author.when().seconds()).unwrap_or_default(),
        })
    }
}

impl Objects<'_> {
    pub fn head(&self) -> Result<Option<Revision>> {
        match self.git.head() {
            Err(error) if error.code() == ErrorCode::UnbornBranch => Ok(None),
            head => Ok(Some(revision_of(&head?.peel_to_commit()?))),
        }
    }

    pub fn find(&self, rev: &str) -> Option<Revision> {
        Some(revision_of(&self.git.revparse_single(rev).ok()?.peel_to_commit().ok()?))
    }

    /// The parents that a commit names. At the edge of a shallow clone git hides them, but the raw commit does not.
    pub fn parents(&self, revision: &Revision) -> Result<Vec<String>> {
        let commit = self.git.find_commit(self.id(&revision.commit)?)?;
        let header = String::from_utf8_lossy(commit.raw_header_bytes());
        Ok(header.lines().filter_map(|line| line.strip_prefix("parent ")).map(str::to_owned).collect())
    }

    pub fn merge_base(&self, one: &Revision, other: &Revision) -> Option<Revision> {
        let id = self.git.merge_base(self.id(&one.commit).ok()?, self.id(&other.commit).ok()?).ok()?;
        Some(revision_of(&self.git.find_commit(id).ok()?))
    }
}

fn revision_of(commit: &Commit) -> Revision {
    Revision { commit: commit.id().to_string(), tree: commit.tree_id().to_string() }
}
