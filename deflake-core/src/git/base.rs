//! Chooses the commit that the change is measured against.

use super::ci::{self, Ci, Provider, Trigger};
use super::objects::Objects;
use super::{Repo, Result};
use crate::model::Revision;

/// Enough for a record at a near ancestor of the base to be found too.
const FIRST_DEPTH: u32 = 50;
const LAST_DEPTH: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Base {
    pub revision: Revision,
    /// What people would call it: "main", "HEAD", "HEAD~1".
    pub how: String,
}

impl Repo {
    /// The default branch's name, as CI or the remote gives it, or else by its usual names.
    pub fn default_branch(&self) -> Result<Option<String>> {
        Ok(default_branch(&Objects::open(self)?, ci::detect().as_ref()))
    }
}

pub struct Search<'a> {
    pub objects: Objects<'a>,
    pub ci: Option<&'a Ci>,
    pub head: &'a Revision,
    pub branch: Option<&'a str>,
    pub default_branch: Option<&'a str>,
    pub is_dirty: bool,
    pub notices: &'a mut Vec<String>,
}

impl Search<'_> {
    pub fn run(mut self) -> Result<Option<Base>> {
        let parents = self.objects.parents(self.head)?;
        let target = self.ci.and_then(|ci| ci.target.as_deref()).or(self.default_branch);
        let is_proposal = self.ci.is_some_and(Ci::is_proposal);
        let base = |revision, how: &str| Ok(Some(Base { revision, how: how.to_owned() }));

        // Against its own previous push, a branch would be excused whatever that push broke.
        let is_later_push = self.ci.is_some_and(|ci| ci.trigger == Trigger::Branch && ci.base.is_some());
        let is_side_branch = is_later_push && target.zip(self.branch).is_some_and(|(target, branch)| target != branch);
        if let Some(ci) = self.ci.filter(|_| !is_side_branch) {
            let is_merge = ci.merges && parents.len() == 2 && ci.source_commit.as_ref() != Some(&self.head.commit);
            let named = if is_merge { parents.first() } else { ci.base.as_ref() };
            if let Some(commit) = named.filter(|commit| **commit != self.head.commit) {
                match (self.obtain(commit)?, ci.trigger) {
                    (Some(revision), Trigger::Branch) => return base(revision, "the previous push"),
                    (Some(revision), _) => return base(revision, target.unwrap_or("the target branch")),
                    // A force push leaves the previous tip unreachable.
                    (None, Trigger::Branch) => {}
                    (None, _) => return Ok(self.give_up(&format!("the base, {commit}, is not in this clone"))),
                }
            }
        }
        if let Some(target) = target.filter(|target| is_proposal || Some(*target) != self.branch) {
            match self.fork_point(target)? {
                Some(revision) if revision != *self.head => return base(revision, target),
                None if is_proposal || is_side_branch => {
                    return Ok(self.give_up(&format!("this clone does not reach back to {target}")));
                }
                _ => {}
            }
        }
        // What a CI job leaves in its checkout is not the change under test.
        if self.is_dirty && self.ci.is_none_or(|ci| ci.provider == Provider::Generic) {
            return base(self.head.clone(), "HEAD");
        }
        let Some(parent) = parents.first() else { return Ok(None) };
        match self.obtain(parent)? {
            Some(revision) => base(revision, "HEAD~1"),
            None => Ok(self.give_up("the parent of HEAD is not in this clone")),
        }
    }

    fn give_up(&mut self, cause: &str) -> Option<Base> {
        let fix = match self.ci.map(|ci| ci.provider) {
            Some(Provider::GitHub) => "set `fetch-depth: 0` on actions/checkout",
            Some(Provider::GitLab) => "set the variable `GIT_DEPTH: 0`",
            _ if self.objects.git.is_shallow() => "run `git fetch --unshallow`",
            _ => "fetch it",
        };
        self.notices.push(format!("There is no base to compare with: {cause}; {fix}, or pass --base."));
        None
    }

    fn obtain(&mut self, commit: &str) -> Result<Option<Revision>> {
        if self.objects.find(commit).is_none() {
            self.fetch(&[commit], FIRST_DEPTH)?;
        }
        Ok(self.objects.find(commit))
    }

    /// Where `HEAD` left `branch`. Of the local branch and its copies from remotes, the one that it left last counts.
    fn fork_point(&mut self, branch: &str) -> Result<Option<Revision>> {
        let objects = &self.objects;
        let remote_copies = remotes(objects).into_iter().map(|remote| format!("refs/remotes/{remote}/{branch}"));
        // A pull request's own branch may have the name of its target.
        let local = (self.branch != Some(branch)).then(|| format!("refs/heads/{branch}"));
        let nearest = (remote_copies.chain(local))
            .filter_map(|name| objects.merge_base(self.head, &objects.find(&name)?))
            .reduce(|one, other| if objects.merge_base(&one, &other).as_ref() == Some(&one) { other } else { one });
        if nearest.is_some() {
            return Ok(nearest);
        }
        let Some(tip) = self.remote_tip(branch) else { return Ok(None) };
        for depth in [FIRST_DEPTH, LAST_DEPTH] {
            // The merge that a provider makes for a job may exist on no server; its parents do.
            let parents = self.objects.parents(self.head)?;
            let mut by_parents: Vec<_> = parents.iter().map(String::as_str).collect();
            by_parents.push(&tip);
            if !self.fetch(&[&self.head.commit, &tip], depth)? && !self.fetch(&by_parents, depth)? {
                break;
            }
            if let Some(found) = self.objects.find(&tip).and_then(|tip| self.objects.merge_base(self.head, &tip)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Only CI's throwaway clones are fetched into.
    fn remote(&self) -> Option<String> {
        self.ci.and_then(|_| remotes(&self.objects).into_iter().next())
    }

    fn remote_tip(&self, branch: &str) -> Option<String> {
        self.objects.repo.remote_tip(&self.remote()?, &format!("refs/heads/{branch}")).ok()?
    }

    /// Fetches by id, so that no branch moves.
    fn fetch(&mut self, commits: &[&str], depth: u32) -> Result<bool> {
        let Some(remote) = self.remote() else { return Ok(false) };
        let repo: &Repo = self.objects.repo;
        let depth = self.objects.git.is_shallow().then(|| format!("--depth={depth}"));
        let options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
        let args = options.into_iter().chain(depth.as_deref()).chain(["--", &remote]).chain(commits.iter().copied());
        if let Err(error) = repo.git("fetch", args) {
            self.notices.push(format!("Could not fetch more history: {error}"));
            return Ok(false);
        }
        // libgit2 reads the shallow boundary once, on opening.
        self.objects = Objects::open(repo)?;
        Ok(true)
    }
}

/// `origin` first.
fn remotes(objects: &Objects) -> Vec<String> {
    let names = objects.git.remotes();
    let mut names: Vec<_> = names
        .iter()
        .flat_map(|names| names.iter_bytes())
        .map(|name| String::from_utf8_lossy(name).into_owned())
        .collect();
    names.sort_by_key(|name| name != "origin");
    names
}

/// The branch that a reference such as `HEAD` points to, without `prefix`.
pub fn branch_behind(objects: &Objects, reference: &str, prefix: &str) -> Option<String> {
    let reference = objects.git.find_reference(reference).ok()?;
    Some(String::from_utf8_lossy(reference.symbolic_target_bytes()?).strip_prefix(prefix)?.to_owned())
}

pub fn default_branch(objects: &Objects, ci: Option<&Ci>) -> Option<String> {
    const USUAL: [&str; 3] = ["main", "master", "trunk"];
    let remotes = remotes(objects);
    let announced = remotes.iter().find_map(|remote| {
        branch_behind(objects, &format!("refs/remotes/{remote}/HEAD"), &format!("refs/remotes/{remote}/"))
    });
    let exists = |name: &&str| {
        let copies = remotes.iter().map(|remote| format!("refs/remotes/{remote}/{name}"));
        ci.is_some_and(|ci| !ci.is_proposal() && ci.branch.as_deref() == Some(name))
            || copies.chain([format!("refs/heads/{name}")]).any(|name| objects.git.find_reference(&name).is_ok())
    };
    // A clone of one branch says nothing of the others, so CI asks the server.
    let asked = || {
        let listing = objects.repo.git("ls-remote", ["--symref", "--", ci.and(remotes.first())?, "HEAD"]).ok()?;
        Some(String::from_utf8_lossy(&listing).strip_prefix("ref: refs/heads/")?.split('\t').next()?.to_owned())
    };
    let only_branch = || {
        let is_alone = remotes.is_empty() && objects.git.branches(None).ok()?.count() == 1;
        branch_behind(objects, "HEAD", "refs/heads/").filter(|_| is_alone)
    };
    let named = ci.and_then(|ci| ci.default_branch.clone());
    named
        .or(announced)
        .or_else(|| USUAL.into_iter().find(exists).map(str::to_owned))
        .or_else(asked)
        .or_else(only_branch)
}
