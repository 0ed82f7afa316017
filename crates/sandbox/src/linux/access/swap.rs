//! Puts a socket of the supervisor's in the place of one of the caller's.
//!
//! That needs no `pidfd_getfd`, which containers forbid. The caller's options are lost, but for its two flags.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsFd, RawFd};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use socket2::SockRef;

use super::HeldAccess;
use crate::linux::target::Target;

pub(super) fn errno(error: io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EIO, Errno::from_raw)
}

impl HeldAccess<'_> {
    pub(super) fn swap(&self, socket: RawFd, new: &impl AsFd) -> nix::Result<()> {
        // A socket of ours would lead it out of a network namespace of its own.
        if self.target.link("ns/net") != Target::own_link("ns/net") {
            return Err(Errno::ENETUNREACH);
        }
        let info =
            fs::read_to_string(format!("/proc/{}/fdinfo/{socket}", self.target.pid)).map_err(|_| Errno::EBADF)?;
        let flags = info.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
        let flags = OFlag::from_bits_retain(flags.ok_or(Errno::EBADF)?);
        SockRef::from(new).set_nonblocking(flags.contains(OFlag::O_NONBLOCK)).map_err(errno)?;
        let listener = &self.context.supervisor.listener;
        listener.replace_descriptor(self.notice, socket, new.as_fd(), flags.contains(OFlag::O_CLOEXEC))
    }

    /// Leaves the caller connected to the stream that this gives.
    pub(super) fn swap_stream(&self, socket: RawFd) -> nix::Result<TcpStream> {
        let (theirs, ours) = pair().map_err(errno)?;
        self.swap(socket, &theirs)?;
        Ok(ours)
    }
}

/// Clients ask their socket for its address, so a pair of Unix sockets would not do.
fn pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let theirs = TcpStream::connect(listener.local_addr()?)?;
    let (ours, peer) = listener.accept()?;
    if peer != theirs.local_addr()? {
        return Err(io::ErrorKind::ConnectionAborted.into());
    }
    ours.set_nodelay(true)?;
    theirs.set_nodelay(true)?;
    Ok((theirs, ours))
}
