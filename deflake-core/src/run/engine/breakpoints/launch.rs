//! Starts a process that is traced from its first instruction.
//!
//! A fork would copy our page tables for every test, and the child of a vfork cannot be seized by its sleeping parent.
//! So the child shares our memory, on a stack of its own, and waits until it is seized. It also shares the starting
//! thread's `errno` and thread-locals, and therefore makes raw system calls only.

use std::ffi::{CString, OsStr, c_char, c_int, c_long, c_void};
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::unistd::{Pid, setpgid};

use super::filter::{self, Filter, Filtering};
use super::tracee::Tracee;
use super::tracer::Tracer;
use crate::run::engine::findings::Findings;
use crate::run::process::unix::{self, Post};
use crate::run::process::{Command, interrupt};

const STACK_SIZE: usize = 64 * 1024;

/// The value of [`Orders::go`] until it is a [`Filtering`].
const WAIT: u32 = 0;

/// Why breakpoints cannot be used here, found by trying them on a child that never runs.
pub fn obstacle() -> Option<String> {
    let attempt = || {
        let command = Command { program: "/".into(), args: Vec::new(), env: Default::default(), dir: "/".into() };
        let child = Child::start(&command, io::pipe()?.1)?;
        let memory = Tracee::seize(child.pid).map_err(io::Error::from).and_then(Tracee::memory);
        kill(child.pid, Signal::SIGKILL)?;
        memory.map(drop)
    };
    let outcome = unix::on_companion(attempt).and_then(|outcome| outcome.recv().map_err(io::Error::other)?);
    outcome.err().map(|error| format!("ptrace is not allowed here: {error}"))
}

/// Runs `command` under `tracer`, as [`unix::supervise`] asks.
pub fn attend(command: &Command, output: PipeWriter, post: &Post, mut tracer: Tracer) -> Findings {
    let child = match Child::start(command, output) {
        Ok(child) => child,
        Err(error) => {
            post.report(command.not_started(&error));
            tracer.lose_sight("the test did not start".to_owned());
            return tracer.findings;
        }
    };
    post.tree.adopt(child.pid);
    let seized = Tracee::seize(child.pid);
    if let Err(error) = seized {
        tracer.lose_sight(format!("ptrace was refused: {error}"));
    }
    child.release(if seized.is_ok() { tracer.filtering } else { Filtering::Never });
    let mut findings = tracer.follow(child.pid, &post.tree, |status| {
        post.report(match child.orders.error.load(Ordering::Acquire) {
            0 => status.into(),
            error => command.not_started(&io::Error::from_raw_os_error(error)),
        });
    });
    if child.orders.filter_failed.load(Ordering::Acquire) {
        filter::note_refusal(&mut findings);
    }
    findings
}

/// All that the child reads and writes.
struct Orders {
    program: CString,
    dir: CString,
    args: Strings,
    env: Strings,
    streams: [RawFd; 3],
    /// Those whose action must go back to the default.
    signals: Vec<c_int>,
    filter: Filter,
    go: AtomicU32,
    filter_failed: AtomicBool,
    error: AtomicI32,
}

/// A null-terminated array of C strings.
struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    fn new(strings: impl Iterator<Item = impl Into<Vec<u8>>>) -> io::Result<Self> {
        let owned = strings.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let pointers = owned.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Self { pointers, _owned: owned })
    }
}

/// Must be made on a thread with no other children. Dropping it waits until the child has ended.
struct Child {
    pid: Pid,
    orders: std::rc::Rc<Orders>,
    _stack: Vec<u128>,
}

impl Child {
    /// Starts a child that leads a new process group and waits for [`Child::release`].
    fn start(command: &Command, output: PipeWriter) -> io::Result<Self> {
        let input = File::open("/dev/null")?;
        let assignment = |name: &OsStr, value: &OsStr| [name.as_bytes(), value.as_bytes()].join(&b'=');
        let caught = interrupt::SIGNALS.iter().copied().filter(|&signal| !interrupt::is_ignored(signal));
        let orders = std::rc::Rc::new(Orders {
            program: CString::new(unix::locate(command).as_os_str().as_bytes())?,
            dir: CString::new(command.dir.as_os_str().as_bytes())?,
            args: Strings::new([&command.program].into_iter().chain(&command.args).map(|word| word.as_bytes()))?,
            env: Strings::new(command.env.iter().map(|(name, value)| assignment(name, value)))?,
            streams: [input.as_raw_fd(), output.as_raw_fd(), output.as_raw_fd()],
            signals: caught.chain([libc::SIGPIPE]).collect(),
            filter: Filter::new(),
            go: AtomicU32::new(WAIT),
            filter_failed: AtomicBool::new(false),
            error: AtomicI32::new(0),
        });
        let mut stack = Vec::<u128>::with_capacity(STACK_SIZE / size_of::<u128>());
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end.cast();

        // None of our handlers may run in the child.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let argument = std::rc::Rc::as_ptr(&orders).cast_mut().cast();
        // SAFETY: the stack is aligned. It and the orders stay in place until the child has ended: see `drop`.
        let pid = Errno::result(unsafe { libc::clone(child_main, top, libc::CLONE_VM | libc::SIGCHLD, argument) });
        let _ = mask.thread_set_mask();
        let child = Self { pid: Pid::from_raw(pid?), orders, _stack: stack };
        let _ = setpgid(child.pid, child.pid);
        Ok(child)
    }

    fn release(&self, filtering: Filtering) {
        self.orders.go.store(filtering as u32, Ordering::Release);
        let wake = (libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG) as usize;
        // SAFETY: the futex is a live, aligned word.
        let _ = unsafe { raw_syscall(libc::SYS_futex, [self.orders.go.as_ptr() as usize, wake, 1, 0]) };
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Anything that is still there to report was abandoned, by the trial above or by a panic.
        if std::thread::panicking() {
            let _ = kill(self.pid, Signal::SIGKILL);
        }
        while let Some((tracee, stop)) = Tracee::next_stop() {
            if !matches!(stop, super::tracee::Stop::Ended(_)) {
                let _ = kill(tracee.0, Signal::SIGKILL);
            } else if tracee.0 == self.pid {
                break;
            }
        }
    }
}

extern "C" fn child_main(orders: *mut c_void) -> c_int {
    // SAFETY: `Child::start` passes its orders, which outlive this process's use of our memory.
    let orders = unsafe { &*orders.cast::<Orders>() };
    if let Err(error) = execute(orders) {
        orders.error.store(error, Ordering::Release);
    }
    127
}

fn execute(orders: &Orders) -> Result<(), c_int> {
    let default_action = [0_usize; 4];
    let no_signals = 0_u64;
    let wait = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: every pointer is to live memory of the size and layout that the call expects.
    unsafe {
        raw_syscall(libc::SYS_prctl, [libc::PR_SET_PDEATHSIG as usize, libc::SIGKILL as usize, 0, 0])?;
        for (number, &stream) in orders.streams.iter().enumerate() {
            raw_syscall(libc::SYS_dup2, [stream as usize, number, 0, 0])?;
        }
        for &signal in &orders.signals {
            raw_syscall(libc::SYS_rt_sigaction, [signal as usize, default_action.as_ptr() as usize, 0, 8])?;
        }
        raw_syscall(libc::SYS_chdir, [orders.dir.as_ptr() as usize, 0, 0, 0])?;
        while orders.go.load(Ordering::Acquire) == WAIT {
            let _ = raw_syscall(libc::SYS_futex, [orders.go.as_ptr() as usize, wait, WAIT as usize, 0]);
        }
        if !orders.filter.obey(orders.go.load(Ordering::Acquire) as u8) {
            orders.filter_failed.store(true, Ordering::Release);
        }
        raw_syscall(libc::SYS_rt_sigprocmask, [libc::SIG_SETMASK as usize, (&raw const no_signals) as usize, 0, 8])?;
        let (args, env) = (orders.args.pointers.as_ptr() as usize, orders.env.pointers.as_ptr() as usize);
        raw_syscall(libc::SYS_execve, [orders.program.as_ptr() as usize, args, env, 0])
    }
}

/// A system call that returns its error and leaves `errno` alone. A fifth argument is 0.
///
/// # Safety
///
/// The arguments must be valid for the call.
pub unsafe fn raw_syscall(number: c_long, arguments: [usize; 4]) -> Result<(), c_int> {
    let result: c_long;
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the arguments.
    unsafe {
        std::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0],
            in("rsi") arguments[1],
            in("rdx") arguments[2],
            in("r10") arguments[3],
            in("r8") 0_usize,
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    if result < 0 { Err(-result as c_int) } else { Ok(()) }
}
