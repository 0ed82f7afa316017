//! Having a held process make a few system calls, by `ptrace`. It is the only way to write to its socket where
//! `pidfd_getfd` is forbidden, as it is by Docker's default profile, which does allow this.

use std::os::fd::{BorrowedFd, RawFd};
use std::time::Duration;

use libc::user_regs_struct as Registers;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::seccomp::{Listener, Notice, Response};
use crate::process;

const PTRACE_GETSIGMASK: libc::c_uint = 0x420a;
const PTRACE_SETSIGMASK: libc::c_uint = 0x420b;

/// `after_call` are the registers just after a system call. Gives those that run its instruction again, as another call.
#[cfg(target_arch = "x86_64")]
fn aimed(after_call: Registers, number: u64, [rdi, rsi, rdx, r10, r8, r9]: [u64; 6]) -> Registers {
    Registers { rip: after_call.rip - 2, rax: number, orig_rax: u64::MAX, rdi, rsi, rdx, r10, r8, r9, ..after_call }
}

#[cfg(target_arch = "aarch64")]
fn aimed(mut after_call: Registers, number: u64, arguments: [u64; 6]) -> Registers {
    after_call.pc -= 4;
    after_call.regs[8] = number;
    after_call.regs[..6].copy_from_slice(&arguments);
    after_call
}

/// A traced thread. Dropping it lets the thread go.
struct Traced(Pid);

impl Traced {
    /// Waits by looking, since the thread that reaps the tree takes every status that `waitpid` would give.
    fn registers_once_stopped(&self) -> nix::Result<Registers> {
        let is_alive = || process::status(self.0.as_raw() as u32).is_some_and(|status| status.state != 'Z');
        loop {
            match ptrace::getregs(self.0) {
                Err(Errno::ESRCH) if is_alive() => std::thread::sleep(Duration::from_micros(200)),
                stopped => return stopped,
            }
        }
    }

    fn swap_signal_mask(&self, new: u64) -> u64 {
        let mut old = 0u64;
        // SAFETY: each request reads or writes as many bytes as it is told to, at the pointer.
        unsafe {
            libc::ptrace(PTRACE_GETSIGMASK as _, self.0.as_raw(), size_of::<u64>(), &raw mut old);
            libc::ptrace(PTRACE_SETSIGMASK as _, self.0.as_raw(), size_of::<u64>(), &raw const new);
        }
        old
    }

    fn call(&self, registers: Registers) -> nix::Result<()> {
        ptrace::setregs(self.0, registers)?;
        // It stops once on entering the call, and once on leaving it.
        for _ in 0..2 {
            ptrace::syscall(self.0, None)?;
            self.registers_once_stopped()?;
        }
        Ok(())
    }

    fn copy_and_repeat(&self, notice: &Notice, from: u64, to: u64, length: u64) -> nix::Result<()> {
        let registers = self.registers_once_stopped()?;
        let mask = self.swap_signal_mask(u64::MAX);
        self.call(aimed(registers, libc::SYS_sendfile as u64, [to, from, 0, length, 0, 0]))?;
        self.call(aimed(registers, libc::SYS_close as u64, [from, 0, 0, 0, 0, 0]))?;
        self.swap_signal_mask(mask);
        ptrace::setregs(self.0, aimed(registers, notice.number.into(), notice.arguments))
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        let _ = ptrace::detach(self.0, None);
    }
}

/// Fails the held call, has its caller copy `length` bytes of `file` to its descriptor `to`, and has it make the same
/// call again. After an error the call has not been answered.
pub fn copy_and_repeat(
    listener: &Listener,
    notice: &Notice,
    file: BorrowedFd,
    to: RawFd,
    length: usize,
) -> nix::Result<()> {
    if notice.pointer_bytes != size_of::<usize>() {
        return Err(Errno::ENOSYS);
    }
    let from = listener.add_descriptor(notice, file)?;
    let pid = Pid::from_raw(notice.pid as i32);
    ptrace::seize(pid, ptrace::Options::empty())?;
    let traced = Traced(pid);
    ptrace::interrupt(pid)?;
    listener.respond(notice, Response::Fail(Errno::EPERM));
    // From here on only the caller's death makes a step fail.
    let _ = traced.copy_and_repeat(notice, from as u64, to as u64, length as u64);
    Ok(())
}
