//! The platform on macOS. `linux.rs` says what each function does. What this system lacks is an error.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, getsockopt, socket, sockopt};

use super::Credentials;
use crate::process::Status;

fn lacks<T>(what: &str) -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, format!("macOS has no {what}")))
}

pub fn exec_path() -> io::Result<&'static CStr> {
    lacks("auxiliary vector")
}

/// Fails as it does on Linux when no supervisor is listening.
pub(crate) fn exec_at(_descriptor: RawFd, _words: &[CString]) -> nix::Result<i64> {
    Err(nix::Error::EBADF)
}

pub fn peer_credentials(stream: &UnixStream) -> io::Result<Credentials> {
    let uid = getsockopt(stream, sockopt::LocalPeerCred)?.uid();
    let pid = getsockopt(stream, sockopt::LocalPeerPid)? as u32;
    Ok(Credentials { uid, pid })
}

pub(crate) fn unix_socket() -> io::Result<UnixStream> {
    let socket = socket(AddressFamily::Unix, SockType::Stream, SockFlag::empty(), None)?;
    fcntl(&socket, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    Ok(socket.into())
}

pub(crate) fn adopt_orphans() -> io::Result<()> {
    lacks("way to adopt orphans")
}

pub(super) fn die_with_parent() -> nix::Result<()> {
    Err(nix::Error::ENOTSUP)
}

pub(crate) fn check_process_table() -> io::Result<()> {
    lacks("/proc")
}

pub(crate) fn process_ids() -> io::Result<Vec<u32>> {
    lacks("/proc")
}

pub(crate) fn process_status(_pid: u32) -> io::Result<Status> {
    lacks("/proc")
}

pub(crate) fn process_numbering() -> io::Result<&'static str> {
    lacks("/proc")
}

pub(crate) fn least_age(_started: u64) -> io::Result<std::time::Duration> {
    lacks("/proc")
}

pub(crate) fn process_program(_pid: u32) -> io::Result<PathBuf> {
    lacks("/proc")
}

pub(crate) fn output_of(_: u32, _: i32) -> io::Result<std::fs::File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// This system's allocator keeps no heap for each thread.
pub fn share_heap() {}

pub fn map_ahead(_heap_bytes: usize, _stack_bytes: usize) {}
