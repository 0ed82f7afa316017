//! The platform seam, and every `unsafe` block in the project: thin wrappers that have no safe form in `std` or `nix`.
//!
//! What differs between systems is in `linux.rs` and `macos.rs`. What a system lacks is an error, for the caller to handle.

#[cfg(target_os = "linux")]
mod filter;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod platform;
#[cfg(target_os = "linux")]
pub mod seccomp;
#[cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod steer;
#[cfg(all(target_os = "linux", not(all(target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))))]
pub mod steer {
    use std::os::fd::{BorrowedFd, RawFd};

    use super::seccomp::{Listener, Notice};

    pub fn copy_and_repeat(_: &Listener, _: &Notice, _: BorrowedFd, _: RawFd, _: usize) -> nix::Result<()> {
        Err(nix::Error::ENOSYS)
    }
}

use std::ffi::{CStr, CString, c_char, c_int};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use memmap2::Mmap;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::{self, ForkResult, Pid};

pub(crate) use self::platform::{
    adopt_orphans, check_process_table, exec_at, least_age, output_of, process_ids, process_numbering, process_program,
    process_status, unix_socket,
};
pub use self::platform::{exec_path, map_ahead, peer_credentials, share_heap};

/// The account and the process at the other end of a socket.
pub struct Credentials {
    pub uid: u32,
    pub pid: u32,
}

/// Keeps a static glibc from reading `/proc/self/exe` at start-up, which costs a fortieth of a call. It only wants that
/// path for `dlopen`, and takes -1 for "not known".
#[macro_export]
macro_rules! skip_origin_lookup {
    () => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        extern "C" fn _dl_get_origin() -> isize {
            -1
        }
    };
}

/// Defines the C entry point, and calls `$run` with the arguments as `&[&CStr]`. It must return the exit status.
///
/// Rust's own `main` ignores SIGPIPE and reopens closed standard descriptors, and a program that goes on to `execve`
/// another has to hand both on as it got them. The crate needs `#![no_main]`.
#[macro_export]
macro_rules! c_main {
    ($run:path) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        extern "C" fn main(count: std::ffi::c_int, values: *const *const std::ffi::c_char) -> std::ffi::c_int {
            // SAFETY: these are the arguments that the C runtime gave to `main`.
            let arguments = unsafe { $crate::sys::arguments(count, values) };
            $run(&arguments).into()
        }
    };
}

/// # Safety
///
/// `values` must point to `count` C strings that live as long as the process.
pub unsafe fn arguments(count: c_int, values: *const *const c_char) -> Vec<&'static CStr> {
    // SAFETY: the caller vouches for each of the first `count` pointers.
    (0..count.max(0) as usize).map(|index| unsafe { CStr::from_ptr(*values.add(index)) }).collect()
}

/// This process's supplementary groups. nix leaves the call out on macOS.
pub(crate) fn groups() -> io::Result<Vec<u32>> {
    // SAFETY: with a size of zero the call only counts.
    let count = nix::errno::Errno::result(unsafe { libc::getgroups(0, std::ptr::null_mut()) })?;
    let mut groups = vec![0; count as usize];
    // SAFETY: the buffer has room for `count` groups.
    let filled = nix::errno::Errno::result(unsafe { libc::getgroups(count, groups.as_mut_ptr()) })?;
    groups.truncate(filled as usize);
    Ok(groups)
}

/// The environment exactly as it was received, with any entry that is repeated or has no `=`.
pub fn environment() -> Vec<CString> {
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: `environ` is null or a null-terminated array of C strings, and nothing in this project changes it.
    unsafe {
        let entries = (0..).take_while(|_| !environ.is_null()).map(|index| *environ.add(index));
        entries.take_while(|entry| !entry.is_null()).map(|entry| CStr::from_ptr(entry).to_owned()).collect()
    }
}

pub(crate) fn map(file: &File, length: usize) -> io::Result<Mmap> {
    // SAFETY: a snapshot is replaced by renaming, never changed in place. If someone does change it, the bytes are only
    // read through bounds-checked, checksummed tables; truncating it kills this process before anything has run.
    unsafe { memmap2::MmapOptions::new().len(length).map(file) }
}

/// For a process that will not exec: a message that cannot be written must not change its exit status.
pub fn ignore_write_signals() {
    for ignored in [Signal::SIGPIPE, Signal::SIGXFSZ] {
        set_ignored(ignored, true);
    }
}

pub(crate) fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action this only fills in the old one, and all zeros are a valid `sigaction` if it fails.
    unsafe {
        libc::sigaction(signal as c_int, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

pub(crate) fn is_pending(signal: Signal) -> bool {
    let mut pending = MaybeUninit::<libc::sigset_t>::zeroed();
    // SAFETY: both calls get a pointer to a whole, zeroed set.
    unsafe { libc::sigpending(pending.as_mut_ptr()) == 0 && libc::sigismember(pending.as_ptr(), signal as c_int) == 1 }
}

/// Sets a signal to be ignored, or to its default action. Gives whether it was ignored before.
pub fn set_ignored(which: Signal, is_ignored: bool) -> bool {
    let handler = if is_ignored { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: no handler is installed, so no code runs in a signal's context.
    unsafe { matches!(signal(which, handler), Ok(SigHandler::SigIgn)) }
}

/// The calls here take a signal by its number, since nix has no name for a real-time one.
pub fn send_signal(pid: Pid, signal: c_int) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::kill(pid.as_raw(), signal) };
}

pub(crate) fn raise_with_default_action(signal: c_int) {
    let mut only = MaybeUninit::<libc::sigset_t>::zeroed();
    // SAFETY: no handler is installed, and each pointer is to a whole, zeroed set.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::sigaddset(only.as_mut_ptr(), signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, only.as_ptr(), std::ptr::null_mut());
        libc::kill(libc::getpid(), signal);
    }
}

/// Waits until any child changes its state.
pub fn wait_for_any(flags: WaitPidFlag) -> nix::Result<(Pid, ExitStatus)> {
    let mut status = 0;
    // SAFETY: the call writes one number through the pointer.
    let pid = nix::errno::Errno::result(unsafe { libc::waitpid(-1, &mut status, flags.bits()) })?;
    Ok((Pid::from_raw(pid), ExitStatus::from_raw(status)))
}

/// Makes `command` run in a session of its own, as nobody's child: waiting for it only waits for its start.
pub fn detach(command: &mut Command) -> &mut Command {
    // SAFETY: `sigprocmask`, `setsid`, `fork` and `_exit` are async-signal-safe, and nothing here allocates.
    unsafe {
        command.pre_exec(|| {
            SigSet::empty().thread_set_mask()?;
            unistd::setsid()?;
            if unistd::fork()?.is_parent() { libc::_exit(0) } else { Ok(()) }
        })
    }
}

/// Makes `command` die if this thread does, where the system can do that, and start with `ignored` ignored.
pub fn tie(command: &mut Command, ignored: Vec<Signal>) -> &mut Command {
    // SAFETY: `sigprocmask`, `signal` and `prctl` are async-signal-safe, and nothing here allocates.
    unsafe {
        command.pre_exec(move || {
            SigSet::empty().thread_set_mask()?;
            for &which in &ignored {
                set_ignored(which, true);
            }
            match platform::die_with_parent() {
                // The command was admitted, so nothing is let through if it outlives a gate that is killed.
                Err(nix::Error::ENOTSUP) => Ok(()),
                tied => Ok(tied?),
            }
        })
    }
}

/// An emulator such as qemu-user adds a thread of its own to every process.
pub fn has_one_thread() -> bool {
    std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
}

/// Fails unless this process has one thread, since only then may the child go on to run any code.
pub fn fork() -> io::Result<ForkResult> {
    if !has_one_thread() {
        return Err(io::Error::other("cannot fork a process that has threads"));
    }
    // SAFETY: there is no other thread, so the child inherits no lock that is held.
    Ok(unsafe { unistd::fork() }?)
}

/// Makes `descriptor` a copy of `to`. It stays open, so whatever owns it still may close it.
pub fn redirect(descriptor: RawFd, to: BorrowedFd) -> nix::Result<()> {
    // SAFETY: the call takes only numbers, and no descriptor becomes invalid by it.
    nix::errno::Errno::result(unsafe { libc::dup2(to.as_raw_fd(), descriptor) }).map(drop)
}
