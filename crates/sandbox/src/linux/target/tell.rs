//! Writing a message to one of a caller's descriptors, from outside.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use shimgate_gate::sys::seccomp::{self, Listener, Notice};
use shimgate_gate::sys::steer;

use super::Target;

pub const STANDARD_ERROR: RawFd = 2;

/// Writes through a copy of the caller's descriptor, and is false if that is forbidden. A full pipe may keep it waiting.
pub fn through_copy(target: &Target, descriptor: RawFd, text: &str) -> bool {
    match seccomp::descriptor_of(target.leader(), descriptor) {
        Ok(copy) => {
            let _ = File::from(copy).write_all(text.as_bytes());
            true
        }
        // The caller has closed it, and so asks to hear nothing.
        Err(error) => error == nix::Error::EBADF,
    }
}

/// Writes to the caller's standard error by whichever way is open. A full pipe may keep it waiting.
pub fn by_any_means(target: &Target, text: &str) {
    if !through_copy(target, STANDARD_ERROR, text) {
        let _ = by_reopening(target, STANDARD_ERROR, text);
    }
}

/// Whether what is written by [`by_reopening`] stays. The caller's next write to a file goes to its own old offset.
pub fn can_reopen(target: &Target, descriptor: RawFd) -> bool {
    let appends = || {
        let info = fs::read_to_string(format!("/proc/{}/fdinfo/{descriptor}", target.pid)).ok()?;
        let flags = i32::from_str_radix(info.lines().find_map(|line| line.strip_prefix("flags:"))?.trim(), 8).ok()?;
        Some(OFlag::from_bits_retain(flags).contains(OFlag::O_APPEND))
    };
    !fs::metadata(path_of(target, descriptor)).is_ok_and(|file| file.is_file()) || appends() == Some(true)
}

/// For where a container's seccomp profile forbids copying a descriptor. A socket cannot be opened again.
pub fn by_reopening(target: &Target, descriptor: RawFd, text: &str) -> io::Result<()> {
    // Opening a pipe that nobody reads would otherwise wait for ever.
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let mut file = File::options().append(true).custom_flags(flags.bits()).open(path_of(target, descriptor))?;
    fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    file.write_all(text.as_bytes())
}

/// Has the held caller write `text` to its standard error itself, and then make its call again. If this fails, the
/// call is still held.
pub fn by_steering(listener: &Listener, notice: &Notice, text: &str) -> io::Result<()> {
    let mut file = File::from(memfd_create("shimgate", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    io::Seek::rewind(&mut file)?;
    Ok(steer::copy_and_repeat(listener, notice, file.as_fd(), STANDARD_ERROR, text.len())?)
}

fn path_of(target: &Target, descriptor: RawFd) -> String {
    format!("/proc/{}/fd/{descriptor}", target.pid)
}
