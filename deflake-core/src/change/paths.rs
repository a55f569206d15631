//! What each changed path is to the build, and how a test could see it at run time.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::source::CodeChanges;
use super::{Change, ChangeId, PathChange, Reach};
use crate::cargo::{Build, UnitId};
use crate::git::is_rust;
use crate::git::{Content, Diff, FileDiff, slashed};
use crate::model::{Level, SourceLine, Touch};

const DOCUMENT_EXTENSIONS: [&str; 5] = ["md", "markdown", "rst", "adoc", "asciidoc"];
const DOCUMENT_NAMES: [&str; 10] = [
    "README",
    "LICENSE",
    "LICENCE",
    "COPYING",
    "COPYRIGHT",
    "NOTICE",
    "AUTHORS",
    "CHANGELOG",
    "CONTRIBUTING",
    "CODEOWNERS",
];
const IMAGE_EXTENSIONS: [&str; 5] = ["png", "svg", "jpg", "jpeg", "gif"];
/// Settings of tools that have no part in a test run.
const TOOL_SETTINGS: [&str; 8] = [
    ".gitignore",
    ".editorconfig",
    ".mailmap",
    "rustfmt.toml",
    ".rustfmt.toml",
    "clippy.toml",
    ".clippy.toml",
    "deny.toml",
];

/// These can act before the tests start, but no build reads them unless its code names them.
const CI_SETTINGS: [&str; 5] = [".github", ".gitlab-ci.yml", ".buildkite", ".circleci", "Jenkinsfile"];

/// Files that cannot affect a test unless the build or the test reads them.
pub struct Inert(GlobSet);

impl Inert {
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            set.add(GlobBuilder::new(pattern).literal_separator(pattern.contains('/')).build()?);
        }
        Ok(Self(set.build()?))
    }

    fn contains(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let is_in_docs = path.iter().any(|folder| folder == "docs" || folder == "doc");
        DOCUMENT_EXTENSIONS.contains(&extension.as_str())
            || (matches!(extension.as_str(), "" | "txt") && DOCUMENT_NAMES.iter().any(|known| name.starts_with(known)))
            || (is_in_docs && IMAGE_EXTENSIONS.contains(&extension.as_str()))
            || TOOL_SETTINGS.contains(&name.as_ref())
            || self.is_declared(path)
    }

    pub fn is_declared(&self, path: &Path) -> bool {
        self.0.is_match(path)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Rust,
    /// A manifest or a lock file.
    Cargo,
    Inert,
    Other,
}

pub struct ChangedFile<'a> {
    pub diff: &'a FileDiff,
    pub absolute: PathBuf,
    pub kind: Kind,
    /// The units that compile or include it.
    pub readers: Vec<UnitId>,
    /// A build script declares it as an input.
    pub is_declared: bool,
}

impl ChangedFile<'_> {
    pub fn at(&self) -> SourceLine {
        SourceLine { path: slashed(&self.diff.path), line: 1 }
    }

    /// Whether a program that we cannot follow is taken to read it.
    pub fn is_data(&self) -> bool {
        self.kind == Kind::Other && !CI_SETTINGS.iter().any(|settings| self.diff.path.starts_with(settings))
    }

    pub fn is_added_or_deleted(&self) -> bool {
        self.diff.old == Content::Absent || self.diff.new == Content::Absent
    }
}

pub fn classify<'a>(diff: &'a Diff, build: &Build, inert: &Inert) -> Vec<ChangedFile<'a>> {
    let mut readers: HashMap<_, _> = diff.files.iter().map(|file| (diff.root.join(&file.path), Vec::new())).collect();
    for (id, unit) in build.iter() {
        for source in unit.sources.iter().flatten() {
            if let Some(units) = readers.get_mut(source) {
                units.push(id);
            }
        }
    }
    let classify = |file: &'a FileDiff| {
        let kind = match &file.path {
            path if is_rust(path) => Kind::Rust,
            path if path.ends_with("Cargo.toml") || path.ends_with("Cargo.lock") => Kind::Cargo,
            path if inert.contains(path) => Kind::Inert,
            _ => Kind::Other,
        };
        let absolute = diff.root.join(&file.path);
        let readers = readers.remove(&absolute).unwrap_or_default();
        ChangedFile { diff: file, absolute, kind, readers, is_declared: false }
    };
    diff.files.iter().map(classify).collect()
}

/// Every changed path. One that no rule has made a change of yet becomes a change at file level.
pub fn to_watch(diff: &Diff, files: &[ChangedFile], changes: &mut Vec<Change>) -> Vec<PathChange> {
    let known: HashMap<_, _> =
        changes.iter().enumerate().rev().map(|(index, change)| (change.at.path.clone(), ChangeId(index))).collect();
    let watch = |file: &ChangedFile| {
        let (at, description, path) = (file.at(), file.diff.description(), &file.diff.path);
        let change = known.get(&at.path).copied().unwrap_or_else(|| {
            changes.push(Change { at: at.clone(), level: Level::File, description: description.clone() });
            ChangeId(changes.len() - 1)
        });
        let topmost = path.ancestors().skip(1).filter(|folder| diff.folders.contains(*folder)).last();
        PathChange {
            path: file.absolute.clone(),
            structural: file.is_added_or_deleted() || diff.reshaped.contains(path),
            structural_folder: topmost.map(|folder| diff.root.join(folder)),
            compiled: file.kind == Kind::Rust && !file.readers.is_empty(),
            unexplained: file.kind == Kind::Other && file.readers.is_empty() && !file.is_declared,
            reach: Reach { change, touch: Touch { at, chain: vec![description, "used at run time".to_owned()] } },
        }
    };
    files.iter().map(watch).collect()
}

/// Files that moved code has put out of date count as changed, for the tests that read them.
pub fn snapshots(code: &CodeChanges, changed: &[PathChange]) -> Vec<PathChange> {
    let stale = code.snapshots.iter().filter(|(path, _)| changed.iter().all(|change| change.path != *path));
    let watch = |(path, reach): &(PathBuf, Reach)| PathChange {
        path: path.clone(),
        structural: false,
        structural_folder: None,
        compiled: false,
        unexplained: false,
        reach: reach.clone(),
    };
    stale.map(watch).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documentation_and_declared_patterns_are_inert() {
        let inert = Inert::new(&["*.pdf".to_owned(), "deploy/*".to_owned()]).unwrap();
        for path in ["README.md", "a/LICENSE-MIT", "docs/flow.svg", ".gitignore", "a/b.pdf", "deploy/x"] {
            assert!(inert.contains(Path::new(path)), "{path}");
        }
        for path in ["compose.yml", "docs/setup.sh", "tests/logo.png", "README.sql", "deploy/db/up.sql", ".env"] {
            assert!(!inert.contains(Path::new(path)), "{path}");
        }
    }
}
