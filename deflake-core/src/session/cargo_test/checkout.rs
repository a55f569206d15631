//! The project built somewhere else: at another commit, or as a clean copy. The user's checkout is never touched.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::Project;
use super::prepared::compile;
use crate::cargo::{self, Adjustments, Options, Workspace};
use crate::git::Repo;
use crate::model::Revision;
use crate::run::Suite;
use crate::session::{Error, SideTree, side_tree};

/// What cargo says when asked for a package or target that a commit lacks.
const ABSENT: [&str; 6] = [
    "no test target named",
    "no bin target named",
    "no bench target named",
    "no example target named",
    "no library targets found",
    "did not match any packages",
];

#[derive(Clone, Debug)]
pub(super) enum Built {
    Suite(Arc<Suite>),
    /// The commit has no such binary.
    Absent,
    /// With cargo's complaint.
    Broken(String),
}

/// One slot. Its build folder outlives the run, so dependencies are compiled once.
pub(super) struct Checkout<'a> {
    project: &'a Project<'a>,
    repo: &'a Repo,
    tree: SideTree,
    pub target_dir: PathBuf,
    /// By binary id; `None` is the user's whole selection.
    built: HashMap<Option<String>, Built>,
}

impl<'a> Checkout<'a> {
    pub fn take(project: &'a Project<'a>, slot: &str) -> Result<Self, Error> {
        let workspace = &project.workspace;
        let repo = project.session.repo.as_ref().ok_or(Error::NoRepository("running another commit"))?;
        let dependencies = workspace.metadata.packages.iter().flat_map(|member| &member.dependencies);
        let mut neighbours: Vec<PathBuf> =
            dependencies.filter_map(|dependency| Some(dependency.path.clone()?.into())).collect();
        neighbours.extend(workspace.config_files.iter().cloned());
        neighbours.retain(|path| !path.starts_with(repo.root()));
        let tree = SideTree::take(repo, slot, &neighbours)?;

        let builds = workspace.target_dir().join("deflake/checkouts");
        side_tree::prune(&builds, |toolchain| toolchain == workspace.toolchain);
        side_tree::stamp(&builds.join(slot), &workspace.toolchain)?;
        Ok(Self { project, repo, tree, target_dir: builds.join(slot), built: HashMap::new() })
    }

    pub fn switch_to(&mut self, revision: &Revision) -> Result<(), Error> {
        self.built.clear();
        Ok(self.repo.export(revision, &self.tree.root)?)
    }

    /// Makes it a copy of the working tree, with nothing that a test left in it.
    pub fn copy_working_tree(&self) -> Result<(), Error> {
        Ok(self.repo.export_working_tree(&self.project.session.ours, &self.tree.root)?)
    }

    /// Builds one test binary, or all that the user selected.
    pub fn build(&mut self, binary: Option<&str>) -> Result<Built, Error> {
        let key = binary.map(str::to_owned);
        if let Some(built) =
            self.built.get(&key).or_else(|| self.built.get(&None).filter(|all| matches!(all, Built::Suite(_))))
        {
            return Ok(built.clone());
        }
        let built = match self.compile(binary) {
            Ok(suite) => Built::Suite(Arc::new(suite)),
            Err(Error::Cargo(cargo::Error::Build { diagnostics }))
                if ABSENT.iter().any(|sign| diagnostics.contains(sign)) =>
            {
                Built::Absent
            }
            Err(Error::Cargo(cargo::Error::Build { diagnostics })) => Built::Broken(complaint(&diagnostics)),
            Err(Error::Cargo(
                error @ (cargo::Error::NoProject(_) | cargo::Error::Metadata(_) | cargo::Error::Config(_)),
            )) => Built::Broken(complaint(&error.to_string())),
            Err(other) => return Err(other),
        };
        self.built.insert(key, built.clone());
        Ok(built)
    }

    fn compile(&self, binary: Option<&str>) -> Result<Suite, Error> {
        let ours = &self.project.workspace;
        // The same packages are selected, so that features unify as they do for the user.
        let mut options = Options { filter: None, target_dir: Some(self.target_dir.clone()), ..ours.options.clone() };
        // A build folder that the user has configured would otherwise hold both commits under one name.
        options.config.push(cargo::path_setting("build.build-dir", &self.target_dir));
        options.manifest_path =
            options.manifest_path.map(|path| self.tree.counterpart(self.repo, &ours.dir.join(path)));
        if let Some(binary) = binary {
            options.targets = cargo::selector(binary).1;
        }
        let dir = self.tree.counterpart(self.repo, &ours.dir);
        let mut workspace = Workspace::load(dir.ancestors().find(|dir| dir.exists()).unwrap_or(&dir), options)?;
        // A setting may name the user's own lock file, which another commit must not rewrite.
        let other = &mut workspace.options.other;
        if workspace.lock_file == ours.lock_file && !other.iter().any(|word| word == "--locked") {
            other.push("--locked".to_owned());
        }
        let compiled = compile(&workspace, &Adjustments::default(), &|_| ())?;
        Ok(self.project.suite(&Arc::new(workspace), &compiled, Adjustments::default()))
    }
}

/// The first error in what cargo printed.
fn complaint(diagnostics: &str) -> String {
    let mut lines = diagnostics.lines().filter(|line| !line.trim().is_empty());
    lines.clone().find(|line| line.starts_with("error")).or_else(|| lines.next()).unwrap_or_default().to_owned()
}
