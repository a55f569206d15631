//! How the working tree differs from a commit.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use git2::Oid;

use super::is_rust;
use super::objects::{Entry, Kind, Listing, Objects};
use super::scan::Untracked;
use super::snapshot::Snapshot;
use super::{Repo, Result, path_of, slashed};
use crate::machine::redact;
use crate::model::{Hunk, Revision, text};

/// Larger Rust sources, manifests and lock files are not loaded.
const LARGEST_SOURCE: u64 = 32 << 20;
/// Other files are loaded only to be shown.
const LARGEST_TEXT: u64 = 1 << 20;
/// What reports show of a diff.
const SHOWN_LINES: usize = 5000;
const SHOWN_LINES_PER_FILE: usize = 1000;
const SHOWN_LINE_BYTES: usize = 400;

/// One side of a changed path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Absent,
    /// A Rust source file, manifest, lock file or other text of modest size.
    Bytes(Vec<u8>),
    /// There, but not loaded: a large or binary file, a symlink or a submodule.
    Opaque,
}

impl Content {
    /// Empty if the file is absent; `None` if it was not loaded.
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Absent => Some(&[]),
            Self::Bytes(bytes) => Some(bytes),
            Self::Opaque => None,
        }
    }

    /// A file that cannot be read is opaque, which can only widen the change.
    fn load(path: &Path, size: Result<u64>, read: impl FnOnce() -> Result<Vec<u8>>) -> Self {
        let is_source = path.extension().is_some_and(|end| end == "rs" || end == "toml" || end == "lock");
        let limit = if is_source { LARGEST_SOURCE } else { LARGEST_TEXT };
        match size.is_ok_and(|size| size <= limit).then(read) {
            Some(Ok(bytes)) if is_source || !bytes.contains(&0) => Self::Bytes(bytes),
            _ => Self::Opaque,
        }
    }
}

/// A path whose content, mode or kind differs. A rename is one deletion and one addition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileDiff {
    /// Relative to the repository.
    pub path: PathBuf,
    pub old: Content,
    pub new: Content,
}

#[derive(Clone, Debug, Default)]
pub struct Diff {
    /// The working tree's root: absolute, with no symlink in it.
    pub root: PathBuf,
    /// Sorted by path.
    pub files: Vec<FileDiff>,
    /// Those of `files` that are on both sides, but with another mode or kind, or as a symlink or submodule.
    pub reshaped: BTreeSet<PathBuf>,
    /// Folders that exist on one side only.
    pub folders: BTreeSet<PathBuf>,
    /// Every symlink of the working tree, changed or not: through one, a file has a second name.
    pub symlinks: Vec<PathBuf>,
}

impl Repo {
    /// How the working tree differs from `base`. Untracked files at or below the absolute paths `ours` do not count.
    pub fn diff(&self, base: &Revision, ours: &[PathBuf]) -> Result<Diff> {
        let objects = Objects::open(self)?;
        Diff::between(&objects, base, &Snapshot::take(&objects, Untracked::Except(ours))?)
    }
}

impl Diff {
    pub(super) fn between(objects: &Objects, base: &Revision, now: &Snapshot) -> Result<Self> {
        let mut diff = Self { root: objects.repo.root().to_owned(), ..Self::default() };
        if base.tree != now.tree.to_string() {
            objects.prefetch(&base.commit);
            diff.compare(objects, &objects.list(objects.id(&base.commit)?)?, now, Path::new(""))?;
            diff.find_symlinks(now, Path::new(""));
            diff.files.sort_by(|a, b| a.path.cmp(&b.path));
        }
        Ok(diff)
    }

    /// Adds the differences within the repository that is checked out at `prefix`.
    fn compare(&mut self, objects: &Objects, before: &Listing, now: &Snapshot, prefix: &Path) -> Result<()> {
        let kept_or_deleted = before.iter().map(|(key, old)| (key, Some(old), now.files.get(key)));
        let added = now.files.iter().filter(|(key, _)| !before.contains_key(*key));
        for (key, old, new) in kept_or_deleted.chain(added.map(|(key, new)| (key, None, Some(new)))) {
            if old == new {
                continue;
            }
            let path = prefix.join(path_of(key));
            if let (Some(&Entry { kind: Kind::Submodule, id }), Some(inner)) = (old, now.nested.get(key))
                && self.compare_submodule(id, inner, &path)?
            {
                continue;
            }
            match (old, new) {
                (Some(old), Some(new)) if old.kind == new.kind && old.kind.is_file() => {}
                (Some(_), Some(_)) => self.reshaped.extend([path.clone()]),
                _ => {
                    let other_side = if old.is_some() { &now.files } else { before };
                    self.folders.extend(folders_missing_from(other_side, key).map(|folder| prefix.join(folder)));
                }
            }
            let old = match old {
                None => Content::Absent,
                Some(old) if old.kind.is_file() => Content::load(&path, objects.size(old.id), || objects.blob(old.id)),
                Some(_) => Content::Opaque,
            };
            let on_disk = self.root.join(&path);
            let new = match (new, fs_err::symlink_metadata(&on_disk)) {
                // Even if git now ignores the file, the build and the tests still see it.
                (_, Ok(found)) if found.is_file() => {
                    Content::load(&path, Ok(found.len()), || Ok(fs_err::read(on_disk)?))
                }
                (None, _) => Content::Absent,
                (Some(_), _) => Content::Opaque,
            };
            self.files.push(FileDiff { path, old, new });
        }
        Ok(())
    }

    /// Compares a submodule file by file, if it still has the commit that the base names.
    fn compare_submodule(&mut self, commit: Oid, now: &Snapshot, path: &Path) -> Result<bool> {
        let objects = Objects::open(&now.repo)?;
        let Ok(before) = objects.list(commit) else { return Ok(false) };
        self.compare(&objects, &before, now, path)?;
        Ok(true)
    }

    fn find_symlinks(&mut self, now: &Snapshot, prefix: &Path) {
        let symlinks = now.files.iter().filter(|(_, entry)| entry.kind == Kind::Symlink);
        self.symlinks.extend(symlinks.map(|(key, _)| prefix.join(path_of(key))));
        for (key, inner) in &now.nested {
            self.find_symlinks(inner, &prefix.join(path_of(key)));
        }
    }

    /// The diff as reports show it: Rust files first, and cut off where nobody would read on.
    pub fn hunks(&self) -> Vec<Hunk> {
        let (rust, others): (Vec<_>, Vec<_>) = self.files.iter().partition(|file| is_rust(&file.path));
        let deadline = Instant::now() + Duration::from_secs(1);
        let (mut hunks, mut room) = (Vec::new(), SHOWN_LINES);
        // A new file may be an untracked one with credentials, and reports are passed around.
        for file in rust.into_iter().chain(others.into_iter().filter(|file| file.old != Content::Absent)) {
            if room == 0 {
                break;
            }
            let of_file = file.hunks(room.min(SHOWN_LINES_PER_FILE), deadline);
            room -= of_file.iter().map(|hunk| hunk.lines.len()).sum::<usize>();
            hunks.extend(of_file);
        }
        hunks
    }
}

impl FileDiff {
    /// Such as "`a.txt` added".
    pub fn description(&self) -> String {
        let verb = match (&self.old, &self.new) {
            (Content::Absent, _) => "added",
            (_, Content::Absent) => "deleted",
            _ => "changed",
        };
        format!("`{}` {verb}", slashed(&self.path))
    }

    fn hunks(&self, mut room: usize, deadline: Instant) -> Vec<Hunk> {
        let (Some(old), Some(new)) = (self.old.bytes(), self.new.bytes()) else { return Vec::new() };
        let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
        let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
        let lines = similar::TextDiff::configure().deadline(deadline).diff_slices(&old, &new);
        let mut hunks = Vec::new();
        for group in lines.grouped_ops(3) {
            let Some(first) = group.first().filter(|_| room > 0) else { break };
            let shown = group.iter().flat_map(|operation| lines.iter_changes(operation)).take(room);
            let hunk = Hunk {
                path: slashed(&self.path),
                old_start: first.old_range().start as u32 + 1,
                new_start: first.new_range().start as u32 + 1,
                lines: shown
                    .map(|line| format!("{}{}", line.tag(), text::truncate(&redact(line.value()), SHOWN_LINE_BYTES)))
                    .collect(),
            };
            room -= hunk.lines.len();
            hunks.push(hunk);
        }
        hunks
    }
}

/// The folders above `path` in which `files` has nothing.
fn folders_missing_from<'a>(files: &'a Listing, path: &'a [u8]) -> impl Iterator<Item = PathBuf> + 'a {
    let is_missing =
        |folder: &[u8]| files.range(folder.to_vec()..).next().is_none_or(|(key, _)| !key.starts_with(folder));
    memchr::memchr_iter(b'/', path)
        .filter(move |&slash| is_missing(&path[..=slash]))
        .map(|slash| path_of(&path[..slash]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(path: &str, old: &str, new: &str) -> FileDiff {
        FileDiff { path: path.into(), old: Content::Bytes(old.into()), new: Content::Bytes(new.into()) }
    }

    #[test]
    fn hunks_show_changed_lines_whatever_their_ends() {
        let diff =
            Diff { files: vec![edit("a.rs", "1\n2\n3\n4\n5\n", "1\r\n2\r\n3\r\n4\r\nfive\r\n")], ..Diff::default() };
        let lines = [" 2", " 3", " 4", "-5", "+five"].map(String::from).to_vec();
        assert_eq!(diff.hunks(), [Hunk { path: "a.rs".into(), old_start: 2, new_start: 2, lines }]);
    }

    #[test]
    fn hunks_are_bounded_and_keep_rust_first() {
        let long = "line\n".repeat(3000);
        let mut files: Vec<_> = (0..9).map(|number| edit(&format!("{number}.txt"), "", &long)).collect();
        files.push(edit("z.rs", "", "fn f() {}\n"));
        let hunks = Diff { files, ..Diff::default() }.hunks();
        assert_eq!(hunks[0].path, "z.rs");
        assert_eq!(hunks.iter().map(|hunk| hunk.lines.len()).sum::<usize>(), SHOWN_LINES);
    }
}
