//! Follows a path as the kernel would, to see which changed paths it meets.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

use super::tracee::Tracee;
use crate::change::PathChange;

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// What a system call does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Opens, checks or executes it.
    Look,
    List,
    /// Makes it, and fails or finds its content if it is there already.
    Create,
    /// Makes it, whatever was there.
    Replace,
    /// Deletes it or moves it away, with all that is below.
    Remove,
}

/// Paths, each with the index of a change that it reveals.
#[derive(Default)]
pub struct ChangedPaths {
    /// The changed paths, and the folders above them that exist on one side only.
    differing: HashMap<PathBuf, usize>,
    /// Folders whose entries differ.
    listings: HashMap<PathBuf, Vec<usize>>,
    /// Every folder above a changed path.
    ancestors: HashMap<PathBuf, usize>,
    /// One of them may be, or lead to, a file that the dynamic loader looks for.
    pub may_sway_loader: bool,
}

impl ChangedPaths {
    pub fn new(changes: &[PathChange]) -> Self {
        let mut paths = Self::default();
        for (index, change) in changes.iter().enumerate() {
            let top = change.structural_folder.as_deref().unwrap_or(&change.path);
            paths.differing.insert(change.path.clone(), index);
            paths.may_sway_loader |= change.path.is_dir()
                || change.path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"));
            for folder in change.path.ancestors().skip(1) {
                paths.ancestors.entry(folder.to_owned()).or_insert(index);
                if folder.starts_with(top) {
                    paths.differing.entry(folder.to_owned()).or_insert(index);
                }
            }
            if let Some(folder) = top.parent().filter(|_| change.structural) {
                paths.listings.entry(folder.to_owned()).or_default().push(index);
            }
        }
        paths
    }

    /// The changes that show when `path`, which has no link in it, is used in `role`.
    pub fn met_by(&self, path: &Path, role: Role) -> impl Iterator<Item = usize> {
        let listed = self.listings.get(path).filter(|_| role == Role::List).into_iter().flatten();
        let removed = self.ancestors.get(path).filter(|_| role == Role::Remove);
        self.differing.get(path).into_iter().chain(listed).chain(removed).copied()
    }

    /// Where the absolute `path` leads for `tracee`, and the changes met on the way.
    pub fn resolve(&self, path: &Path, role: Role, tracee: Tracee) -> (PathBuf, Vec<usize>) {
        let mut walk = Walk {
            changed: self,
            tracee,
            at: PathBuf::new(),
            may_hold_link: may_hold_link(path),
            links: 0,
            met: Vec::new(),
        };
        walk.along(path);
        // A new folder stands for any one of its files, and should not when the path goes on to name another.
        if self.differing.contains_key(&walk.at) {
            walk.met.retain(|(_, passed)| !walk.at.starts_with(passed));
        }
        let met = walk.met.into_iter().map(|(index, _)| index).chain(self.met_by(&walk.at, role)).collect();
        (walk.at, met)
    }
}

/// One call, where asking about each part of the path would take many.
fn may_hold_link(path: &Path) -> bool {
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    !matches!(openat2(AT_FDCWD, path, how), Ok(_) | Err(Errno::ENOENT))
}

struct Walk<'a> {
    changed: &'a ChangedPaths,
    tracee: Tracee,
    at: PathBuf,
    /// In what is left of the path.
    may_hold_link: bool,
    links: usize,
    met: Vec<(usize, PathBuf)>,
}

impl Walk<'_> {
    fn along(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = self.at.pop(),
                Component::RootDir | Component::Prefix(_) => self.at.push(component),
                Component::Normal(name) => {
                    self.at.push(name);
                    self.arrive();
                }
            }
        }
    }

    fn arrive(&mut self) {
        if self.at == Path::new("/proc/self") || self.at == Path::new("/proc/thread-self") {
            self.at.set_file_name(self.tracee.0.to_string());
        }
        if let Some(&index) = self.changed.differing.get(&self.at) {
            self.met.push((index, self.at.clone()));
        }
        if !self.may_hold_link || self.links == MOST_LINKS {
            return;
        }
        match self.at.read_link() {
            Ok(target) => {
                self.links += 1;
                self.at.pop();
                self.along(&target);
            }
            Err(error) => self.may_hold_link = error.kind() != std::io::ErrorKind::NotFound,
        }
    }
}

/// The paths whose earlier state a tree depended on.
#[derive(Default)]
pub struct Journal {
    found: BTreeSet<PathBuf>,
    own: HashSet<PathBuf>,
}

impl Journal {
    /// Notes a call that has not yet taken effect.
    pub fn note(&mut self, path: PathBuf, role: Role) {
        let is_virtual = ["/proc", "/sys"].iter().any(|folder| path.starts_with(folder))
            || (path.starts_with("/dev") && !path.starts_with("/dev/shm"));
        if is_virtual || path.ancestors().any(|above| self.own.contains(above)) {
            return;
        }
        if role == Role::Replace || (role == Role::Create && !path.exists()) {
            self.own.insert(path);
        } else {
            self.found.insert(path);
        }
    }

    pub fn into_paths(self) -> Vec<PathBuf> {
        self.found.into_iter().collect()
    }
}
