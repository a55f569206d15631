//! Changes to Rust source, compared by tokens and mapped to the code that they can affect.
//!
//! [`syntax`] parses, [`pairing`] matches items across the change, and [`rules`] decide where each edit reaches.

mod doctests;
mod findings;
pub mod ignore;
mod known;
mod packages;
mod pairing;
mod rules;
mod site;
mod sources;
mod syntax;
#[cfg(test)]
mod tests;
mod words;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cargo_metadata::{Metadata, TargetKind};
use packages::{Crate, Crates, Packages};
use rules::Analysis;
pub use site::{CodeChanges, Guard, Narrowing, Position, Site, SiteId, Span};
use sources::{FileId, Sources};
use syntax::with_deep_stack;

use super::Change;
use crate::cargo::Build;
use crate::git::is_rust;
use crate::git::{Diff, FileDiff};

/// The part of the analysis that needs no build.
pub struct Comparison {
    root: PathBuf,
    packages: Packages,
    sources: Sources,
    /// The changed files that are in `sources`.
    changed: Vec<FileId>,
    /// The other changed files, which matter only if the build turns out to include them.
    data: Vec<FileDiff>,
}

impl Comparison {
    pub fn new(diff: &Diff, workspace: &Metadata) -> Self {
        let mut comparison = Self::unread(diff, Packages::new(workspace));
        if comparison.changed.iter().any(|&file| is_rust(&comparison.sources[file].path)) {
            with_deep_stack(|| comparison.rehearse(workspace));
        }
        comparison
    }

    fn unread(diff: &Diff, packages: Packages) -> Self {
        let is_markdown = |path: &Path| path.extension().is_some_and(|extension| extension == "md");
        let (code, data): (Vec<_>, _) =
            diff.files.iter().partition(|file| is_rust(&file.path) || is_markdown(&file.path));
        let mut sources = Sources::default();
        let changed = code.into_iter().map(|file| sources.add_changed(&diff.root, file)).collect();
        Self { root: diff.root.clone(), packages, sources, changed, data: data.into_iter().cloned().collect() }
    }

    /// Runs the analysis on a guess at what the build reads, so that [`Comparison::finish`] finds its files parsed.
    fn rehearse(&mut self, workspace: &Metadata) {
        let mut crates = Crates::new(&self.packages);
        for package in &workspace.packages {
            let targets = package.targets.iter().filter(|target| !target.is_custom_build());
            let folders: HashSet<_> = targets.filter_map(|target| target.src_path.parent()).collect();
            for folder in folders {
                let is_foreign = |entry: &walkdir::DirEntry| {
                    let is_folder = entry.depth() > 0 && entry.file_type().is_dir();
                    is_folder
                        && ["Cargo.toml", "CACHEDIR.TAG", "HEAD"].iter().any(|sign| entry.path().join(sign).exists())
                };
                let entries = walkdir::WalkDir::new(folder).into_iter().filter_entry(|entry| !is_foreign(entry));
                let files =
                    entries.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
                let (files, data): (Vec<_>, Vec<_>) = files.partition(|path| is_rust(path));
                data.iter().for_each(|path| self.sources.load_if_snapshot(path));
                let guess = Crate {
                    package: package.manifest_path.parent().unwrap_or(folder).into(),
                    is_linkable: package.targets.iter().any(|each| each.is_lib() && each.src_path.starts_with(folder)),
                    is_proc_macro: false,
                };
                crates.add(guess, files.iter().map(|path| self.sources.load(path)));
            }
        }
        self.sources.find_wrappers();
        Analysis::new(&self.sources, &crates).run(&self.changed);
    }

    /// Keeps what concerns files that `build` read, and appends each change to `changes`.
    pub fn finish(mut self, build: &Build, changes: &mut Vec<Change>) -> CodeChanges {
        self.packages.has_registry =
            build.units.iter().any(|unit| known::REGISTRY_CRATES.has(&unit.artifact.target.name));
        let read = build.units.iter().filter_map(|unit| {
            let each = Crate {
                package: unit.package_dir().to_owned(),
                is_linkable: packages::is_linkable(unit),
                is_proc_macro: unit.is(TargetKind::ProcMacro),
            };
            Some((each, unit.sources.as_deref()?))
        });
        self.analyse(read.collect(), changes)
    }

    fn analyse(mut self, read: Vec<(Crate, &[PathBuf])>, changes: &mut Vec<Change>) -> CodeChanges {
        let paths: HashSet<&PathBuf> = read.iter().flat_map(|(_, paths)| *paths).collect();
        let included = self.data.iter().filter(|file| paths.contains(&self.root.join(&file.path)));
        self.changed.extend(included.map(|file| self.sources.add_changed(&self.root, file)));
        let matters = |file: &sources::File| {
            paths.contains(&file.path) || (!is_rust(&file.path) && !doctests::edited_examples(file).is_empty())
        };
        if !self.changed.iter().any(|&file| matters(&self.sources[file])) {
            return CodeChanges::default();
        }
        let mut crates = Crates::new(&self.packages);
        for (each, paths) in read {
            crates.add(each, paths.iter().map(|path| self.sources.load(path)));
        }
        let (root, changed, sources, crates) = (&self.root, &self.changed, &mut self.sources, &crates);
        let code = with_deep_stack(move || {
            sources.find_wrappers();
            let mut analysis = Analysis::new(sources, crates);
            analysis.run(changed);
            analysis.conclude(root, changed, changes)
        });
        CodeChanges { packages: self.packages, ..code }
    }
}
