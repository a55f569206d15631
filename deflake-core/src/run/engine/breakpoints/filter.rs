//! The seccomp filter that stops a tree at each system call that names a path.

use std::mem::offset_of;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};

use super::launch::raw_syscall;
use super::syscalls::{OPAQUE_CALLS, PATH_CALLS};
use crate::run::engine::findings::Findings;

/// What the filter tells the tracer.
pub const NATIVE_CALL: u32 = 0xdef1;
pub const FOREIGN_CALL: u32 = 0xdef2;

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
const X32_CALLS: u32 = 0x4000_0000;

/// The tree needed the filter, and ran without it.
pub fn note_refusal(findings: &mut Findings) {
    findings.paths = None;
    findings.lose_sight("seccomp is not allowed here, so changed files cannot be watched".to_owned());
}

/// When a tree gets the filter.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Filtering {
    Never = 1,
    BeforeExec,
    /// See [`super::late_filter`].
    AtEntry,
}

pub struct Filter(Vec<sock_filter>);

impl Filter {
    pub fn new() -> Self {
        let instruction = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
        let jump = |test, value, if_true, if_false| instruction(BPF_JMP | test, value, if_true, if_false);
        let trace = |tag| instruction(BPF_RET, libc::SECCOMP_RET_TRACE | tag, 0, 0);
        let allow = instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);

        let mut program = vec![
            load(offset_of!(seccomp_data, arch)),
            jump(BPF_JEQ, AUDIT_ARCH_X86_64, 0, 2),
            load(offset_of!(seccomp_data, nr)),
            jump(BPF_JGE, X32_CALLS, 0, 1),
            trace(FOREIGN_CALL),
        ];
        // These two also serve as `fstat`, on a file whose open we have seen.
        for (number, flags) in [(libc::SYS_newfstatat, 3), (libc::SYS_statx, 2)] {
            program.extend([
                jump(BPF_JEQ, number as u32, 0, 4),
                load(offset_of!(seccomp_data, args) + 8 * flags),
                jump(BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1),
                allow,
                trace(NATIVE_CALL),
            ]);
        }
        let numbers: Vec<_> =
            PATH_CALLS.iter().map(|call| call.0).chain(OPAQUE_CALLS.iter().map(|call| call.0)).collect();
        let to_trace = |index: usize| (numbers.len() - index) as u8;
        program.extend(
            numbers.iter().enumerate().map(|(index, &number)| jump(BPF_JEQ, number as u32, to_trace(index), 0)),
        );
        program.extend([allow, trace(NATIVE_CALL)]);
        Self(program)
    }

    pub fn length(&self) -> u16 {
        self.0.len() as u16
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: an instruction is plain integers, with no padding.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), size_of_val(self.0.as_slice())) }
    }

    /// Does this thread's part of `order`, a [`Filtering`], and returns whether it worked. A filter is for good, and
    /// covers all that the thread starts: it must be traced already, or the calls would fail. Touches no thread-local
    /// state.
    pub fn obey(&self, order: u8) -> bool {
        if order == Filtering::Never as u8 {
            return true;
        }
        let install = |filter| {
            let program = libc::sock_fprog { len: self.length(), filter };
            let (number, [mode, flags, program]) = installing_call((&raw const program) as u64);
            // SAFETY: the kernel only reads the instructions, and rejects a null pointer to them.
            unsafe { raw_syscall(number as _, [mode as _, flags as _, program as _, 0]) }
        };
        // The kernel checks our privileges before it looks for the instructions.
        if install(std::ptr::null_mut()) == Err(libc::EACCES) {
            // SAFETY: the call takes no pointer.
            let _ = unsafe { raw_syscall(libc::SYS_prctl, [libc::PR_SET_NO_NEW_PRIVS as usize, 1, 0, 0]) };
        }
        order == Filtering::AtEntry as u8 || install(self.0.as_ptr().cast_mut()).is_ok()
    }
}

/// The number and the arguments of the system call that installs the `sock_fprog` at `program`.
pub fn installing_call(program: u64) -> (u64, [u64; 3]) {
    // Without this flag some kernels slow the process down, against attacks that are of no concern here.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    (libc::SYS_seccomp as u64, [libc::SECCOMP_SET_MODE_FILTER.into(), flags, program])
}
