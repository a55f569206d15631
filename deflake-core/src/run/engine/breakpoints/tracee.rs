//! A traced thread: the calls into the kernel, behind safe functions.

use std::ffi::{OsStr, OsString, c_int};
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::run::engine::gate::FORCING_VARIABLES;

pub const PAGE: u64 = 4096;

pub enum Stop {
    Ended(ExitStatus),
    /// A signal is about to be delivered.
    Signal(c_int),
    /// Stopped by job control.
    Suspended,
    Exec,
    /// The filter caught a system call.
    Syscall,
    /// It is new, has started a thread or a process, or was continued.
    Other,
}

/// A file that is mapped as code.
#[derive(Clone)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub inode: u64,
    /// Writing to it does not write to the file.
    pub private: bool,
    pub path: PathBuf,
}

impl Mapping {
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.addresses.contains(&address).then(|| address - self.addresses.start + self.offset)
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        Some(offset.checked_sub(self.offset)? + self.addresses.start).filter(|address| self.addresses.contains(address))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tracee(pub Pid);

impl Tracee {
    /// Traces `process` and all that it starts from now on. They die if this thread does.
    pub fn seize(process: Pid) -> nix::Result<Self> {
        let options = Options::PTRACE_O_EXITKILL
            | Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACESECCOMP;
        ptrace::seize(process, options).map(|()| Self(process))
    }

    /// Waits for a child or tracee of this thread, and of no other. `None` when there are none left.
    pub fn next_stop() -> Option<(Self, Stop)> {
        let mut status = 0;
        let pid = loop {
            // SAFETY: `status` is writable. The wrapper in nix fails on real-time signals.
            match Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) }) {
                Err(Errno::EINTR) => {}
                result => break result.ok()?,
            }
        };
        let stop = match (status >> 16, libc::WSTOPSIG(status)) {
            _ if !libc::WIFSTOPPED(status) => Stop::Ended(ExitStatus::from_raw(status)),
            (0, signal) => Stop::Signal(signal),
            (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Stop::Suspended,
            (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
            (libc::PTRACE_EVENT_SECCOMP, _) => Stop::Syscall,
            _ => Stop::Other,
        };
        Some((Self(Pid::from_raw(pid)), stop))
    }

    /// Lets it run, with `signal` unless that is 0.
    pub fn resume(self, signal: c_int) {
        // SAFETY: the request takes no pointer. It fails only for a thread that was killed, whose end is reported.
        unsafe { libc::ptrace(libc::PTRACE_CONT, self.0.as_raw(), 0_usize, signal as usize) };
    }

    /// Leaves it stopped until it gets SIGCONT, as it would be untraced.
    pub fn leave_suspended(self) {
        // SAFETY: as in `resume`.
        unsafe { libc::ptrace(libc::PTRACE_LISTEN, self.0.as_raw(), 0_usize, 0_usize) };
    }

    /// Whether it was killed while stopped. Then it has run nothing since, and a failure to inspect it hides nothing.
    pub fn is_gone(self) -> bool {
        ptrace::getevent(self.0) == Err(Errno::ESRCH)
    }

    pub fn proc_path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    /// Its memory, in which even code can be written.
    pub fn memory(self) -> io::Result<File> {
        File::options().read(true).write(true).open(self.proc_path("mem"))
    }

    /// The C string at `address`; `None` where the kernel too would refuse it.
    pub fn string_at(self, mut address: u64) -> nix::Result<Option<OsString>> {
        let mut bytes = Vec::new();
        let mut buffer = [0; 512];
        while bytes.len() <= libc::PATH_MAX as usize {
            let len = buffer.len().min((PAGE - address % PAGE) as usize);
            let remote = [RemoteIoVec { base: address as usize, len }];
            let read = match process_vm_readv(self.0, &mut [IoSliceMut::new(&mut buffer[..len])], &remote) {
                Ok(0) | Err(Errno::EFAULT) => break,
                read => &buffer[..read?],
            };
            let end = memchr::memchr(0, read);
            bytes.extend(&read[..end.unwrap_or(read.len())]);
            if end.is_some() {
                return Ok(Some(OsString::from_vec(bytes)));
            }
            address += read.len() as u64;
        }
        Ok(None)
    }

    pub fn code_mappings(self) -> io::Result<Vec<Mapping>> {
        Ok(self.read_proc("maps")?.split(|&byte| byte == b'\n').filter_map(parse_code_mapping).collect())
    }

    /// Whether the program that it has just executed is to have a library forced into it.
    pub fn has_forced_library(self) -> io::Result<bool> {
        let forces = |entry: &[u8]| FORCING_VARIABLES.iter().any(|name| entry.starts_with(name.as_bytes()));
        Ok(self.read_proc("environ")?.split(|&byte| byte == 0).any(forces))
    }

    fn read_proc(self, name: &str) -> io::Result<Vec<u8>> {
        // Asking for pages at once saves several system calls.
        let mut bytes = Vec::with_capacity(4 * PAGE as usize);
        io::Read::read_to_end(&mut File::open(self.proc_path(name))?, &mut bytes)?;
        Ok(bytes)
    }
}

/// Reads a line such as `5594e000-55951000 r-xp 00002000 fe:00 1234   /usr/bin/cat`.
fn parse_code_mapping(line: &[u8]) -> Option<Mapping> {
    let (fields, path) = line.split_at(memchr::memchr(b'/', line)?);
    let mut fields = str::from_utf8(fields).ok()?.split(' ');
    let hexadecimal = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = fields.next()?.split_once('-')?;
    let permissions = fields.next().filter(|permissions| permissions.contains('x'))?;
    Some(Mapping {
        addresses: hexadecimal(start)?..hexadecimal(end)?,
        offset: hexadecimal(fields.next()?)?,
        inode: fields.nth(1)?.parse().ok()?,
        private: permissions.ends_with('p'),
        path: OsStr::from_bytes(path).into(),
    })
}
