//! Notices when anything opens an edited source file.
//!
//! inotify does not say who did. So an open counts against every test that is running and has no filter, and tests
//! that may read sources get the filter. That choice affects precision and speed, never soundness.

use std::collections::HashMap;
use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};

use crate::cargo::Build;
use crate::change::ChangeSet;
use crate::git::is_rust;
use crate::run::engine::findings::Findings;
use crate::run::engine::mentions::Mentions;

pub struct Opens {
    build: Arc<Build>,
    mentions: Mentions,
    /// Whether each edited file may read sources, found before reading it would count as an open.
    edited: HashMap<PathBuf, bool>,
    /// The same for the package of each executable.
    executables: HashMap<PathBuf, (usize, Arc<OnceLock<bool>>)>,
    state: Mutex<State>,
}

struct State {
    /// `None` only while dropping.
    inotify: Option<Inotify>,
    watches: HashMap<WatchDescriptor, Vec<usize>>,
    /// Counts the windows opened and closed.
    clock: u64,
    /// For each changed path that was opened, the clock when that was last noticed.
    opened: HashMap<usize, u64>,
    running: usize,
    /// A test without a filter saw an open, so the guess that tests leave sources alone was wrong.
    surprised: bool,
}

impl Opens {
    /// `None` unless all `changes` are edits to compiled files, and the system has watches to spare.
    pub fn watch(changes: &ChangeSet, build: Arc<Build>) -> Option<Self> {
        let (mentions, changes) = (Mentions::of(changes), &changes.paths);
        if changes.is_empty() || changes.iter().any(|change| change.structural || !change.compiled) {
            return None;
        }
        let edited =
            changes.iter().map(|change| (change.path.clone(), may_read_sources(&change.path, &mentions))).collect();
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?;
        let mut watches = HashMap::<_, Vec<_>>::new();
        for (index, change) in changes.iter().enumerate() {
            watches.entry(inotify.add_watch(&change.path, AddWatchFlags::IN_OPEN).ok()?).or_default().push(index);
        }
        let mut packages = HashMap::<_, Arc<OnceLock<bool>>>::new();
        let executables = build.units.iter().enumerate().filter_map(|(index, unit)| {
            let answer = packages.entry(&unit.artifact.package_id).or_default().clone();
            Some((unit.artifact.executable.clone()?.into(), (index, answer)))
        });
        let executables = executables.collect();
        let state =
            State { inotify: Some(inotify), watches, clock: 0, opened: HashMap::new(), running: 0, surprised: false };
        Some(Self { build, mentions, edited, executables, state: Mutex::new(state) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of the lock panics")
    }

    /// Whether the tests of `binary` are unlikely to open an edited file.
    pub fn suits(&self, binary: &Path) -> bool {
        let Some((index, answer)) = self.executables.get(binary) else { return false };
        let package_may_read = || {
            let package = &self.build.units[*index].artifact.package_id;
            let units = self.build.units.iter().filter(|unit| {
                unit.artifact.package_id == *package && !unit.is(cargo_metadata::TargetKind::CustomBuild)
            });
            let files: std::collections::BTreeSet<_> = units.flat_map(|unit| unit.sources.iter().flatten()).collect();
            let mut files = files.into_iter().filter(|file| is_rust(file));
            files.any(|file| self.edited.get(file).copied().unwrap_or_else(|| may_read_sources(file, &self.mentions)))
        };
        !answer.get_or_init(package_may_read) && !self.state().surprised
    }

    /// Call before any test starts. Opens count against it only if it `relies` on them being noticed here.
    pub fn open_window<'a>(&'a self, relies: bool, readers: &'a Arc<()>) -> Window<'a> {
        let mut state = self.state();
        state.tick();
        state.running += 1;
        Window { opens: self, since: state.clock, first: state.running == 1, relies, readers }
    }
}

impl Drop for Opens {
    /// Whoever closes the watches last waits for the kernel, for up to 20 ms. Left in the queue of a socket that only
    /// that queue refers to, they are closed by the kernel's collector instead.
    fn drop(&mut self) {
        let Ok((sender, receiver)) = UnixStream::pair() else { return };
        let Some(inotify) = self.state().inotify.take() else { return };
        let files = [inotify.as_fd().as_raw_fd(), receiver.as_raw_fd()];
        let _ = sendmsg::<()>(
            sender.as_raw_fd(),
            &[IoSlice::new(&[0])],
            &[ControlMessage::ScmRights(&files)],
            MsgFlags::empty(),
            None,
        );
        // The collector starts when a socket is closed, so the sender goes last.
        drop((inotify, receiver, sender));
    }
}

impl State {
    /// Dates the opens since the last tick, then advances the clock.
    fn tick(&mut self) {
        while let Some(inotify) = &self.inotify {
            let events = inotify.read_events();
            if matches!(events, Err(Errno::EAGAIN)) {
                break;
            }
            // An overflow of the queue belongs to no watch. Like an error, it may stand for any file.
            let known: Option<Vec<_>> = events.iter().flatten().map(|event| self.watches.get(&event.wd)).collect();
            let files = known.filter(|_| events.is_ok()).unwrap_or_else(|| self.watches.values().collect());
            self.opened.extend(files.into_iter().flatten().map(|&index| (index, self.clock)));
            if events.is_err() {
                break;
            }
        }
        self.clock += 1;
    }
}

/// The time during which one test runs.
pub struct Window<'a> {
    opens: &'a Opens,
    since: u64,
    /// No other test was running when it started.
    first: bool,
    relies: bool,
    readers: &'a Arc<()>,
}

impl Window<'_> {
    pub fn close(self, findings: &mut Findings) {
        let mut state = self.opens.state();
        let was_alone = self.first && state.clock == self.since && Arc::strong_count(self.readers) == 1;
        state.tick();
        state.running -= 1;
        let opened = state.opened.iter().filter(|&(_, &when)| self.relies && when >= self.since);
        let opened: Vec<_> = opened.map(|(&index, _)| index).collect();
        state.surprised |= !opened.is_empty();
        if was_alone {
            opened.into_iter().for_each(|index| findings.used(index, findings.started));
        } else if let Some(&index) = opened.iter().min() {
            let path = &findings.ledger.changes.paths[index].reach.touch.at.path;
            findings.lose_sight(format!("something opened {path} while this test and others ran"));
        }
    }
}

fn may_read_sources(file: &Path, mentions: &Mentions) -> bool {
    mentions.named(&std::fs::read(file).unwrap_or_default()).next().is_some()
}
