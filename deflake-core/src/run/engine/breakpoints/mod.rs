//! Watches the ordinary test build under `ptrace`, with one-shot breakpoints on changed code.
//!
//! Changed paths are watched in one of two ways. A seccomp filter stops the tree at each system call that names a
//! path: exact, but every such call pays. Edited Rust sources, which tests seldom read, get one inotify watch for the
//! whole run: free, but it cannot tell who opened a file.

#![allow(unsafe_code)]

mod filter;
mod image;
mod late_filter;
mod launch;
mod opens;
mod paths;
mod planting;
mod server;
mod syscalls;
#[cfg(test)]
mod tests;
mod tracee;
mod tracer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cargo_metadata::TargetKind;
pub use launch::obstacle;
pub use server::{Server, ask_to_be_traced};

use self::filter::Filtering;
use self::image::Images;
use self::opens::Opens;
use self::paths::ChangedPaths;
use self::tracer::Tracer;
use super::findings::{Findings, Ledger};
use super::gate::starts_plainly;
use crate::cargo::Build;
use crate::probes::{Planner, Resolver};
use crate::run::process::{self, Command, Finished, Options, unix};

pub struct Breakpoints {
    ledger: Arc<Ledger>,
    images: Images,
    changed_paths: ChangedPaths,
    /// Files that git reads before it tells anything of the working tree or its history.
    git_state: Vec<PathBuf>,
    /// `None` if the changed paths need the filter.
    opens: Option<Opens>,
    /// The project has a shared library, which even the system's C library may load as a module.
    has_library: bool,
    /// Cloned for each expected reader.
    readers: Arc<()>,
}

fn git_state(root: &Path) -> Vec<PathBuf> {
    // In a linked worktree or a submodule, `.git` is a file that names the real folder.
    let git = root.join(".git");
    if git.is_dir() { vec![git.join("HEAD"), git.join("index")] } else { vec![git] }
}

/// How much of a test must be watched.
enum Approach {
    Nothing(Findings),
    Trace(Box<Tracer>),
}

impl Breakpoints {
    pub fn new(ledger: Arc<Ledger>, build: Arc<Build>) -> Option<Self> {
        let planner = Box::new(Resolver::new(ledger.changes.clone(), build.clone()));
        Some(Self::with_planner(ledger, build, planner))
    }

    fn with_planner(ledger: Arc<Ledger>, build: Arc<Build>, planner: Box<dyn Planner>) -> Self {
        Self {
            images: Images::new(planner),
            changed_paths: ChangedPaths::new(&ledger.changes.paths),
            git_state: git_state(&ledger.changes.root),
            has_library: build
                .units
                .iter()
                .any(|unit| unit.is_local() && (unit.is(TargetKind::CDyLib) || unit.is(TargetKind::DyLib))),
            opens: Opens::watch(&ledger.changes, build),
            readers: Arc::new(()),
            ledger,
        }
    }

    pub fn run(
        self: &Arc<Self>,
        command: &Command,
        binary: &Path,
        options: &Options,
        list: bool,
    ) -> (Finished, Findings) {
        let approach = self.approach(binary, starts_plainly(command, binary), list);
        let window = self.open_window(&approach);
        let (finished, mut findings) = match approach {
            Approach::Nothing(findings) => (process::run(command, options), findings),
            Approach::Trace(tracer) if tracer.is_idle() => (process::run(command, options), tracer.findings),
            Approach::Trace(tracer) => {
                let owned = command.clone();
                let (finished, findings) = unix::supervise(command, options, move |output, post| {
                    launch::attend(&owned, output, post, *tracer)
                });
                let lost = || {
                    let mut findings = Findings::new(&self.ledger);
                    findings.lose_sight("the test was not traced".to_owned());
                    findings
                };
                (finished, findings.unwrap_or_else(lost))
            }
        };
        if let Some(window) = window {
            window.close(&mut findings);
        }
        (finished, findings)
    }

    fn approach(self: &Arc<Self>, binary: &Path, plain: bool, list_paths: bool) -> Approach {
        let mut findings = Findings::new(&self.ledger);
        let image = (self.ledger.has_changes() || list_paths).then(|| self.images.load(binary));
        let Some(image) = image else { return Approach::Nothing(findings) };
        image.judge(&mut findings);
        if findings.is_settled() && !list_paths {
            return Approach::Nothing(findings);
        }
        let opens_suffice =
            || Arc::strong_count(&self.readers) == 1 && self.opens.as_ref().is_some_and(|opens| opens.suits(binary));
        let filtering = if list_paths {
            Filtering::BeforeExec
        } else if self.ledger.changes.paths.is_empty() || opens_suffice() {
            Filtering::Never
        } else if plain && image.entry.is_some() && !self.changed_paths.may_sway_loader {
            Filtering::AtEntry
        } else {
            Filtering::BeforeExec
        };
        Approach::Trace(Box::new(Tracer::new(self.clone(), findings, image, plain, filtering, list_paths)))
    }

    fn open_window(&self, approach: &Approach) -> Option<opens::Window<'_>> {
        let relies_on_it = matches!(approach, Approach::Trace(tracer) if tracer.filtering == Filtering::Never);
        self.opens.as_ref().map(|opens| opens.open_window(relies_on_it, &self.readers))
    }

    pub fn expect_readers(&self) -> Arc<()> {
        self.readers.clone()
    }
}
