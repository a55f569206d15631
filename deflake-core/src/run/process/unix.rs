//! Supervises a process tree on Unix.
//!
//! No one call waits both for a child and for a pipe, so two threads share the work. The caller reads the output and
//! keeps the time. Its companion, which lives as long as the caller, starts the process and waits for it; as it has
//! no other children, a tracer can wait there for any child at all.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;
use nix::unistd::{AccessFlags, Pid, access};

use super::capture::Capture;
use super::tree::Tree;
use super::{Command, Exit, Finished, LEAK_GRACE, Options, interrupt, janitor, mark};

/// How long a tree has between the request to terminate and the kill.
const TERMINATION_GRACE: Duration = Duration::from_secs(2);
/// Most tests end within this time, having written less than a pipe holds: waking for each line would be wasted.
const UNREAD_AT_FIRST: Duration = Duration::from_millis(10);
/// The same after a short read: a backtrace comes in thousands of them.
const UNREAD_BETWEEN: Duration = Duration::from_millis(2);
const SHORT_READ: usize = 16 * 1024;

pub(super) fn run(command: &Command, options: &Options) -> Finished {
    let owned = command.clone();
    let attend = move |output, post: &Post| {
        let status = mark::born_marked(|| spawn(&owned, output)).and_then(|mut child| {
            post.tree.adopt(Pid::from_raw(child.id().cast_signed()));
            child.wait()
        });
        post.report(status.map_or_else(|error| owned.not_started(&error), Exit::from));
    };
    supervise(command, options, attend).0
}

fn spawn(command: &Command, output: PipeWriter) -> io::Result<std::process::Child> {
    command.to_std().process_group(0).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()
}

/// The file to execute. Left to search a new `PATH` itself, the standard library would fork this whole process.
pub fn locate(command: &Command) -> PathBuf {
    let program = Path::new(&command.program);
    let is_bare = !command.program.as_encoded_bytes().contains(&b'/');
    let path = command.env.get(std::ffi::OsStr::new("PATH")).filter(|_| is_bare);
    let mut candidates =
        path.into_iter().flat_map(std::env::split_paths).map(|dir| command.dir.join(dir).join(program));
    candidates.find(|file| file.is_file() && access(file, AccessFlags::X_OK).is_ok()).unwrap_or_else(|| program.into())
}

/// What the companion shares with the caller.
pub struct Post {
    pub tree: Tree,
    ended: OnceLock<(Exit, Instant)>,
    bell: PipeWriter,
}

impl Post {
    /// Says how the first process ended.
    pub fn report(&self, exit: Exit) {
        if self.ended.set((exit, Instant::now())).is_ok() {
            let _ = (&self.bell).write_all(&[0]);
        }
    }
}

/// Runs `attend` on the companion thread. It starts `command`, writing to the pipe that it is given, has the tree
/// adopt it, reports its end, and returns when it has no more processes to wait for.
pub fn supervise<T: Send + 'static>(
    command: &Command,
    options: &Options,
    attend: impl FnOnce(PipeWriter, &Post) -> T + Send + 'static,
) -> (Finished, Option<T>) {
    if interrupt::requested() {
        return (Finished::unstarted(Exit::Interrupted), None);
    }
    try_supervise(options, attend).unwrap_or_else(|error| (Finished::unstarted(command.not_started(&error)), None))
}

fn try_supervise<T: Send + 'static>(
    options: &Options,
    attend: impl FnOnce(PipeWriter, &Post) -> T + Send + 'static,
) -> io::Result<(Finished, Option<T>)> {
    janitor::hire();
    let (reader, writer) = io::pipe()?;
    let (bell, ringer) = io::pipe()?;
    let post = Arc::new(Post { tree: Tree::default(), ended: OnceLock::new(), bell: ringer });
    let started = Instant::now();
    let result = on_companion({
        let post = ReportOnDrop(post.clone());
        move || attend(writer, &{ post }.0)
    })?;

    let mut output = Output { pipe: Some(reader), capture: Capture::new(options.on_output) };
    let stopped = await_end(&post, bell.as_fd(), &mut output, started, options);
    let (exit, ended) = post.ended.wait().clone();
    output.read_until(Instant::now() + LEAK_GRACE);
    let leaked = (output.pipe.is_some() || stopped.is_some()) && post.tree.signal_all(Signal::SIGKILL);
    post.tree.kill();
    // A slow `on_output` may have used up the grace with the last of the output still in the pipe.
    output.read_until(Instant::now());

    let finished = Finished {
        leaked: leaked && stopped.is_none(),
        exit: stopped.unwrap_or(exit),
        duration: ended - started,
        output: output.capture.into_text(),
    };
    Ok((finished, result.recv().ok()))
}

/// Keeps the caller from waiting for ever on a companion that panicked.
struct ReportOnDrop(Arc<Post>);

impl Drop for ReportOnDrop {
    fn drop(&mut self) {
        self.0.report(Exit::NotStarted("deflake lost track of the process".to_owned()));
    }
}

/// Reads output until the first process ends. Returns why we stopped it, if we did.
fn await_end(post: &Post, bell: BorrowedFd, output: &mut Output, started: Instant, options: &Options) -> Option<Exit> {
    if options.on_output.is_none() {
        wait_readable([Some(bell)], Some(started + UNREAD_AT_FIRST));
    }
    let mut deadline = options.timeout.and_then(|timeout| started.checked_add(timeout));
    let mut stopped = None;
    while post.ended.get().is_none() {
        let overdue = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        if stopped.is_none() && (overdue || interrupt::requested()) {
            stopped = Some(if overdue { Exit::TimedOut } else { Exit::Interrupted });
            post.tree.signal_all(Signal::SIGTERM);
            post.tree.signal_all(Signal::SIGCONT);
            deadline = Some(Instant::now() + TERMINATION_GRACE);
        } else if overdue {
            post.tree.kill();
            deadline = None;
        }
        let interruption = interrupt::bell().filter(|_| stopped.is_none());
        let [readable, ..] = wait_readable([output.pipe.as_ref().map(AsFd::as_fd), Some(bell), interruption], deadline);
        // Whoever listens to the output times results by their arrival.
        if readable && output.read() < SHORT_READ && options.on_output.is_none() {
            wait_readable([Some(bell)], Some(Instant::now() + UNREAD_BETWEEN));
        }
    }
    stopped
}

struct Output<'a> {
    /// `None` once every writer has closed it.
    pipe: Option<PipeReader>,
    capture: Capture<'a>,
}

impl Output<'_> {
    /// Returns how many bytes came.
    fn read(&mut self) -> usize {
        let Some(pipe) = &mut self.pipe else { return 0 };
        let mut buffer = [0; 64 * 1024];
        match pipe.read(&mut buffer) {
            Ok(length @ 1..) => {
                self.capture.push(&buffer[..length]);
                return length;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => self.pipe = None,
        }
        0
    }

    /// Looks at the pipe at least once.
    fn read_until(&mut self, deadline: Instant) {
        while let Some(pipe) = &self.pipe {
            if wait_readable([Some(pipe.as_fd())], Some(deadline)) == [true] {
                self.read();
            }
            if Instant::now() >= deadline {
                break;
            }
        }
    }
}

/// Which of `fds` can be read without blocking. May return early, with none.
fn wait_readable<const N: usize>(fds: [Option<BorrowedFd>; N], deadline: Option<Instant>) -> [bool; N] {
    let mut polled: Vec<_> = fds.iter().flatten().map(|&fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    let timeout = deadline.map_or(PollTimeout::NONE, |deadline| {
        let milliseconds = deadline.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
        PollTimeout::try_from(milliseconds).unwrap_or(PollTimeout::MAX)
    });
    let _ = poll(&mut polled, timeout);
    let mut ready = polled.iter().map(|fd| fd.any() == Some(true));
    fds.map(|fd| fd.is_some() && ready.next() == Some(true))
}

/// Runs `work` on this thread's companion.
pub fn on_companion<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<mpsc::Receiver<T>> {
    type Job = Box<dyn FnOnce() + Send>;
    thread_local!(static COMPANION: std::cell::Cell<Option<mpsc::Sender<Job>>> = const { std::cell::Cell::new(None) });

    let companion = match COMPANION.take() {
        Some(companion) => companion,
        None => {
            let (companion, jobs) = mpsc::channel::<Job>();
            std::thread::Builder::new().name("companion".into()).spawn(|| jobs.into_iter().for_each(|job| job()))?;
            companion
        }
    };
    let (sender, result) = mpsc::sync_channel(1);
    let job = Box::new(move || drop(sender.send(work())));
    companion.send(job).map_err(|_| io::Error::other("the thread that starts processes has ended"))?;
    COMPANION.set(Some(companion));
    Ok(result)
}
