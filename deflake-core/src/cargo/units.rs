//! What one invocation of cargo built, from its JSON messages.

use std::path::{Path, PathBuf};

use cargo_metadata::{Artifact, PackageId, TargetKind};

use super::profile;

/// An index into [`Build::units`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId(pub usize);

/// One compilation of one target. A library that is also tested, or also used by a build script, has several.
#[derive(Clone, Debug)]
pub struct Unit {
    pub artifact: Artifact,
    /// By the profile or by `rustflags`.
    pub optimised: bool,
    pub has_debug_info: bool,
    /// Every file that the compiler read, from dep-info: absolute, with no `..` in it. Only local units have them;
    /// `None` for others, and when the dep-info could not be found.
    pub sources: Option<Vec<PathBuf>>,
    /// The variables that it read with `env!` or `option_env!`; local units only.
    pub variables: Vec<String>,
}

impl Unit {
    /// From a path, not from a registry or git.
    pub fn is_local(&self) -> bool {
        self.artifact.package_id.repr.starts_with("path+")
    }

    pub fn package_dir(&self) -> &Path {
        self.artifact.manifest_path.parent().expect("a manifest is in a folder").as_std_path()
    }

    /// The crate's root source file.
    pub fn root(&self) -> &Path {
        self.artifact.target.src_path.as_std_path()
    }

    /// The file of the innermost module on the path `a::b::item` that has one, going by the usual layout.
    pub fn file_of(&self, item: &str) -> Option<PathBuf> {
        let module: PathBuf = item.split("::").collect();
        let folders = module.ancestors().skip(1).take_while(|module| !module.as_os_str().is_empty());
        let mut files = folders
            .map(|module| self.root().with_file_name(module))
            .flat_map(|path| [path.with_extension("rs"), path.join("mod.rs")]);
        files.find(|file| self.sources.as_ref().is_some_and(|sources| sources.contains(file)))
    }

    pub fn is(&self, kind: TargetKind) -> bool {
        self.artifact.target.kind.contains(&kind)
    }
}

impl From<Artifact> for Unit {
    fn from(artifact: Artifact) -> Self {
        Self {
            optimised: artifact.profile.opt_level != "0",
            has_debug_info: profile::gives_debug_info(&artifact.profile.debuginfo.to_string()),
            sources: None,
            variables: Vec::new(),
            artifact,
        }
    }
}

/// One run of a build script.
#[derive(Clone, Debug)]
pub struct BuildScript {
    pub package: PackageId,
    /// Its `OUT_DIR`.
    pub out_dir: PathBuf,
}

/// Every unit that the tests need, fresh ones and dependencies included.
#[derive(Clone, Debug, Default)]
pub struct Build {
    pub units: Vec<Unit>,
    pub scripts: Vec<BuildScript>,
    /// The flags that cargo passed to the compiler, from the environment or its configuration.
    pub rustflags: Vec<String>,
}

impl Build {
    pub fn iter(&self) -> impl Iterator<Item = (UnitId, &Unit)> {
        self.units.iter().enumerate().map(|(index, unit)| (UnitId(index), unit))
    }
}

impl std::ops::Index<UnitId> for Build {
    type Output = Unit;

    fn index(&self, id: UnitId) -> &Unit {
        &self.units[id.0]
    }
}
