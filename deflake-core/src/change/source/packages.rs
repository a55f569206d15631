//! Which crates can see which: a name reaches only its own crate and those that depend on it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use cargo_metadata::{DependencyKind, Metadata, TargetKind};

use super::sources::FileId;
use crate::cargo::Unit;

/// Whether other units can link this one and name its items.
pub fn is_linkable(unit: &Unit) -> bool {
    use TargetKind::{DyLib, Lib, RLib};
    !unit.artifact.profile.test && [Lib, RLib, DyLib].into_iter().any(|kind| unit.is(kind))
}

/// The dependencies among local packages, each known by its folder.
#[derive(Debug, Default)]
pub struct Packages {
    /// For each member, all that its tests link; `None` if that includes a package whose dependencies we do not know.
    linked: HashMap<PathBuf, Option<HashSet<PathBuf>>>,
    /// What the source may call the members.
    crate_names: HashSet<String>,
    /// The build holds one of [`super::known::REGISTRY_CRATES`].
    pub has_registry: bool,
}

impl Packages {
    pub fn new(workspace: &Metadata) -> Self {
        let members: HashMap<&Path, _> = (workspace.packages.iter())
            .filter_map(|package| Some((package.manifest_path.parent()?.as_std_path(), package)))
            .collect();
        let direct = |dir: &Path, with_dev: bool| {
            let is_linked = move |kind| kind == DependencyKind::Normal || (with_dev && kind != DependencyKind::Build);
            let dependencies = members.get(dir)?.dependencies.iter().filter(move |each| is_linked(each.kind));
            // A dependency with no path may still be patched to a member of its name.
            let named = |name: &str| members.iter().find(|(_, member)| *member.name == name).map(|(dir, _)| *dir);
            let dirs = dependencies
                .filter_map(|each| each.path.as_ref().map(|dir| dir.as_std_path()).or_else(|| named(&each.name)));
            Some(dirs.collect::<Vec<_>>())
        };
        let normal: HashMap<_, _> = members.keys().map(|&dir| (dir, direct(dir, false))).collect();
        let closure = |dir: &Path| {
            let (mut linked, mut pending) = (HashSet::new(), direct(dir, true)?);
            while let Some(dir) = pending.pop() {
                if linked.insert(dir.to_owned()) {
                    pending.extend(normal.get(dir)?.as_ref()?);
                }
            }
            Some(linked)
        };
        let targets = workspace.packages.iter().flat_map(|package| &package.targets);
        let libraries = targets.filter(|target| target.is_lib() || target.is_rlib()).map(|target| &target.name);
        Self {
            linked: members.keys().map(|&dir| (dir.to_owned(), closure(dir))).collect(),
            crate_names: libraries.map(|name| name.replace('-', "_")).collect(),
            has_registry: false,
        }
    }

    pub fn may_depend(&self, package: &Path, dependency: &Path) -> bool {
        let known = self.linked.get(package).and_then(Option::as_ref);
        package == dependency || known.is_none_or(|linked| linked.contains(dependency))
    }

    pub fn has_crate(&self, name: &str) -> bool {
        self.crate_names.contains(name)
    }
}

#[derive(Debug)]
pub struct Crate {
    pub package: PathBuf,
    pub is_linkable: bool,
    pub is_proc_macro: bool,
}

/// The crates of one build, and the files that each reads.
pub struct Crates<'a> {
    pub packages: &'a Packages,
    crates: Vec<Crate>,
    readers: HashMap<FileId, Vec<usize>>,
}

impl<'a> Crates<'a> {
    pub fn new(packages: &'a Packages) -> Self {
        Self { packages, crates: Vec::new(), readers: HashMap::new() }
    }

    pub fn add(&mut self, each: Crate, files: impl IntoIterator<Item = FileId>) {
        for file in files {
            self.readers.entry(file).or_default().push(self.crates.len());
        }
        self.crates.push(each);
    }

    fn readers(&self, file: FileId) -> &[usize] {
        self.readers.get(&file).map_or(&[], Vec::as_slice)
    }

    pub fn is_compiled(&self, file: FileId) -> bool {
        self.readers.contains_key(&file)
    }

    /// The files of the workspace's own procedural macros.
    pub fn macro_files(&self) -> impl Iterator<Item = FileId> {
        let is_macro = |readers: &[usize]| readers.iter().any(|&reader| self.crates[reader].is_proc_macro);
        self.readers.iter().filter(move |(_, readers)| is_macro(readers)).map(|(&file, _)| file)
    }

    pub fn share_crate(&self, file: FileId, other: FileId) -> bool {
        self.readers(file).iter().any(|reader| self.readers(other).binary_search(reader).is_ok())
    }

    /// Whether every crate that reads `file` reads `other` too.
    pub fn goes_with(&self, file: FileId, other: FileId) -> bool {
        self.readers(file).iter().all(|reader| self.readers(other).binary_search(reader).is_ok())
    }

    /// Whether `viewer` can name the public items of `file`.
    pub fn can_see(&self, viewer: FileId, file: FileId) -> bool {
        let crates = |file| self.readers(file).iter().map(|&reader| &self.crates[reader]);
        let sees =
            |library: &Crate| crates(viewer).any(|each| self.packages.may_depend(&each.package, &library.package));
        self.share_crate(viewer, file) || crates(file).filter(|each| each.is_linkable).any(sees)
    }
}
