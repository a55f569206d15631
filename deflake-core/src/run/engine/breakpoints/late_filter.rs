//! Has a program install the filter at its entry point, once its system libraries are loaded.
//!
//! The loader tries dozens of paths for each library, which in a short test are nearly all the calls that the filter
//! would stop.

use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use libc::{sock_fprog, user_regs_struct};
use nix::sys::ptrace;

use super::filter::{self, Filter};
use super::tracee::Tracee;

/// `int3; syscall; int3`
const DETOUR: [u8; 4] = [0xcc, 0x0f, 0x05, 0xcc];

pub struct LateFilter {
    entry: u64,
    /// The code under the detour.
    original: [u8; DETOUR.len()],
    /// As they were at the entry point, once it is reached.
    registers: Option<user_regs_struct>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Installing,
    Installed,
    Refused,
}

impl LateFilter {
    /// `tracee` has just executed a program, which starts at `entry`.
    pub fn prepare(tracee: Tracee, entry: u64) -> io::Result<Self> {
        let (memory, mut original) = (tracee.memory()?, [0; DETOUR.len()]);
        memory.read_exact_at(&mut original, entry)?;
        memory.write_all_at(&DETOUR, entry)?;
        Ok(Self { entry, original, registers: None })
    }

    /// `None` if the trap is not part of the detour.
    pub fn on_trap(&mut self, tracee: Tracee) -> io::Result<Option<Progress>> {
        let now = ptrace::getregs(tracee.0)?;
        match self.registers {
            None if now.rip == self.entry + 1 => {
                let (rax, [rdi, rsi, rdx]) = filter::installing_call(put_on_stack(tracee, now.rsp)?);
                ptrace::setregs(tracee.0, user_regs_struct { rax, rdi, rsi, rdx, ..now })?;
                self.registers = Some(user_regs_struct { rip: self.entry, ..now });
                Ok(Some(Progress::Installing))
            }
            Some(registers) if now.rip == self.entry + DETOUR.len() as u64 => {
                tracee.memory()?.write_all_at(&self.original, self.entry)?;
                ptrace::setregs(tracee.0, registers)?;
                Ok(Some(if now.rax == 0 { Progress::Installed } else { Progress::Refused }))
            }
            _ => Ok(None),
        }
    }
}

/// Copies the filter to the free part of the stack, below `top`. Returns the address of its `sock_fprog`.
fn put_on_stack(tracee: Tracee, top: u64) -> io::Result<u64> {
    let filter = Filter::new();
    let mut bytes = [&[0; size_of::<sock_fprog>()], filter.bytes()].concat();
    let address = top - bytes.len() as u64;
    let instructions = address + size_of::<sock_fprog>() as u64;
    bytes[offset_of!(sock_fprog, len)..][..2].copy_from_slice(&filter.length().to_ne_bytes());
    bytes[offset_of!(sock_fprog, filter)..][..8].copy_from_slice(&instructions.to_ne_bytes());
    tracee.memory()?.write_all_at(&bytes, address)?;
    Ok(address)
}
