//! Follows one process tree from stop to stop.

use std::collections::HashSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Instant;

use nix::sys::ptrace;
use nix::unistd::Pid;

use super::Breakpoints;
use super::filter::{self, Filtering};
use super::image::Image;
use super::late_filter::{LateFilter, Progress};
use super::paths::{Journal, Role};
use super::planting::{Planting, Trap};
use super::syscalls::{self, Call};
use super::tracee::{Stop, Tracee};
use crate::run::engine::findings::Findings;
use crate::run::process::tree::Tree;

pub struct Tracer {
    engine: Arc<Breakpoints>,
    pub findings: Findings,
    test_binary: Arc<Image>,
    has_run_test_binary: bool,
    /// The next program to be executed is the test binary, with no library forced into it.
    plain_start: bool,
    pub filtering: Filtering,
    /// Until it is installed.
    late_filter: Option<LateFilter>,
    journal: Option<Journal>,
    planting: Planting,
    /// The start and inode of what the kernel mapped for an exec. It is never unmapped.
    programs: HashSet<(u64, u64)>,
    /// The same for libraries.
    libraries: HashSet<(u64, u64)>,
}

impl Tracer {
    pub fn new(
        engine: Arc<Breakpoints>,
        findings: Findings,
        test_binary: Arc<Image>,
        plain_start: bool,
        filtering: Filtering,
        list_paths: bool,
    ) -> Self {
        Self {
            engine,
            findings,
            test_binary,
            has_run_test_binary: false,
            plain_start,
            filtering,
            late_filter: None,
            journal: list_paths.then(Journal::default),
            planting: Planting::default(),
            programs: HashSet::new(),
            libraries: HashSet::new(),
        }
    }

    /// Whether there is nothing to trace for: no code has changed, and inotify watches the paths.
    pub fn is_idle(&self) -> bool {
        self.plain_start && self.filtering == Filtering::Never && !self.findings.ledger.has_changed_code()
    }

    /// Serves this thread's tracees until none is left, calling `on_end` as soon as `root` has ended.
    pub fn follow(mut self, root: Pid, tree: &Tree, mut on_end: impl FnMut(ExitStatus)) -> Findings {
        while let Some((tracee, stop)) = Tracee::next_stop() {
            let mut signal = 0;
            let served = match stop {
                Stop::Ended(status) => {
                    tree.leave(tracee.0);
                    if tracee.0 == root {
                        on_end(status);
                    }
                    continue;
                }
                Stop::Suspended => {
                    tree.join(tracee.0);
                    tracee.leave_suspended();
                    continue;
                }
                Stop::Signal(number) => {
                    signal = number;
                    if number == libc::SIGTRAP { self.on_trap(tracee, &mut signal) } else { Ok(()) }
                }
                Stop::Exec => self.on_exec(tracee, tree),
                Stop::Syscall => self.on_syscall(tracee),
                Stop::Other => Ok(()),
            };
            if let Err(error) = served
                && !tracee.is_gone()
            {
                self.lose_sight(format!("a process of the test could not be traced: {error}"));
            }
            tree.join(tracee.0);
            tracee.resume(signal);
        }
        if !self.has_run_test_binary {
            self.lose_sight("the target runner did not execute the test binary on this machine".to_owned());
        }
        self.findings.paths = self.journal.map(Journal::into_paths);
        self.findings
    }

    pub fn lose_sight(&mut self, why: String) {
        self.journal = None;
        self.findings.lose_sight(why);
    }

    fn on_trap(&mut self, tracee: Tracee, signal: &mut i32) -> io::Result<()> {
        let progress = self.late_filter.as_mut().map(|late_filter| late_filter.on_trap(tracee)).transpose()?;
        if let Some(progress) = progress.flatten() {
            if progress == Progress::Refused {
                filter::note_refusal(&mut self.findings);
            }
            self.late_filter.take_if(|_| progress != Progress::Installing);
            *signal = 0;
            return Ok(());
        }
        let trap = self.planting.on_trap(tracee, &mut self.findings)?;
        if !matches!(trap, Trap::Foreign) {
            *signal = 0;
        }
        if matches!(trap, Trap::Loader) { self.on_libraries(tracee) } else { Ok(()) }
    }

    fn on_exec(&mut self, tracee: Tracee, tree: &Tree) -> io::Result<()> {
        // A thread that executes takes over the id of its process, and no end is reported for its own.
        tree.leave(Pid::from_raw(ptrace::getevent(tracee.0)? as i32));
        let is_first = std::mem::take(&mut self.plain_start);
        let path = tracee.proc_path("exe").read_link()?;
        let program = self.load_program(tracee, &path);
        let is_alone =
            !program.loads_libraries && (is_first || !(self.engine.has_library || tracee.has_forced_library()?));
        let entry = program.entry.filter(|_| is_first && self.filtering == Filtering::AtEntry);
        if is_alone && program.spots.is_empty() && entry.is_none() {
            return Ok(());
        }
        let with_hook = !is_alone && self.findings.ledger.has_changed_code();
        let mut has_hook = false;
        for mapping in tracee.code_mappings()? {
            let is_program = mapping.path == path;
            let image = if is_program { program.clone() } else { self.load_program(tracee, &mapping.path) };
            has_hook |= image.hook.is_some();
            self.programs.insert((mapping.addresses.start, mapping.inode));
            self.planting.plant(tracee, &mapping, &image, with_hook, &self.findings)?;
            if let Some(entry) = entry.filter(|_| is_program).and_then(|offset| mapping.address_of(offset)) {
                self.late_filter = Some(LateFilter::prepare(tracee, entry)?);
            }
        }
        if is_first && self.filtering == Filtering::AtEntry && self.late_filter.is_none() {
            return Err(io::Error::other("its entry point was not found"));
        } else if with_hook && program.is_dynamic && !has_hook {
            return Err(io::Error::other("its dynamic loader does not announce libraries"));
        }
        Ok(())
    }

    /// Notes that the kernel has mapped `path` for an exec.
    fn load_program(&mut self, tracee: Tracee, path: &Path) -> Arc<Image> {
        let image = self.engine.images.load(&if is_deleted(path) { tracee.proc_path("exe") } else { path.to_owned() });
        self.has_run_test_binary |= Arc::ptr_eq(&image, &self.test_binary);
        // The kernel opens the interpreter of a script with no system call.
        for index in self.engine.changed_paths.met_by(path, Role::Look) {
            self.findings.used(index, Instant::now());
        }
        image.judge(&mut self.findings);
        image
    }

    /// Plants in every library again, as one may have been closed and opened at the same address.
    fn on_libraries(&mut self, tracee: Tracee) -> io::Result<()> {
        for mapping in tracee.code_mappings()? {
            let place = (mapping.addresses.start, mapping.inode);
            let is_new = self.libraries.insert(place);
            if !self.programs.contains(&place) && (is_new || !is_deleted(&mapping.path)) {
                let image = self.engine.images.load(&mapping.path);
                image.judge(&mut self.findings);
                self.planting.plant(tracee, &mapping, &image, false, &self.findings)?;
            }
        }
        Ok(())
    }

    fn on_syscall(&mut self, tracee: Tracee) -> io::Result<()> {
        let accesses = match syscalls::decode(tracee)? {
            Call::Accesses(accesses) => accesses,
            Call::Opaque(what) => {
                self.lose_sight(format!("the test used {what}, which hides the files that it reads"));
                return Ok(());
            }
        };
        for (path, role) in accesses {
            let (resolved, met) = self.engine.changed_paths.resolve(&path, role, tracee);
            met.into_iter().for_each(|index| self.findings.used(index, Instant::now()));
            if self.engine.git_state.contains(&resolved) && self.findings.ledger.has_changes() {
                self.findings.lose_sight("the test looked into the git repository, which holds the change".to_owned());
            }
            if let Some(journal) = &mut self.journal {
                journal.note(resolved, role);
            }
        }
        Ok(())
    }
}

fn is_deleted(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b" (deleted)")
}
