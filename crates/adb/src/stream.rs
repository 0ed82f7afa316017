//! A connection, on which nothing that has begun may stall.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use socket2::{Socket, Type};

use crate::Address;

/// How long a request, or an answer that takes the server no work, may take to arrive.
pub const DEADLINE: Duration = Duration::from_secs(5);

/// The peer has closed its side, even if what it sent has yet to be read.
#[cfg(target_os = "linux")]
const HUNG_UP: PollFlags = PollFlags::from_bits_retain(libc::POLLRDHUP);
#[cfg(not(target_os = "linux"))]
const HUNG_UP: PollFlags = PollFlags::POLLHUP;

pub struct Stream(Socket);

impl Stream {
    pub fn new(socket: Socket) -> io::Result<Stream> {
        socket.set_read_timeout(Some(DEADLINE))?;
        // A Unix socket has no such delay.
        let _ = socket.set_tcp_nodelay(true);
        Ok(Stream(socket))
    }

    pub fn connect(address: &Address) -> io::Result<Stream> {
        let address = address.socket_address()?;
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        socket.set_write_timeout(Some(DEADLINE))?;
        socket.connect(&address)?;
        socket.set_write_timeout(None)?;
        Stream::new(socket)
    }

    pub fn socket(&self) -> &Socket {
        &self.0
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        io::Write::write_all(&mut &self.0, bytes)
    }

    /// A reader for one request or one answer, which has until [`DEADLINE`] to arrive.
    pub fn promptly(&self) -> Prompt<'_> {
        Prompt { stream: self, started: Instant::now() }
    }

    /// The same, but with any amount of time before its first byte. Nothing if the peer has closed instead.
    pub fn next(&self) -> io::Result<Option<Prompt<'_>>> {
        loop {
            match self.0.peek(&mut [std::mem::MaybeUninit::uninit()]) {
                Ok(length) => return Ok((length > 0).then(|| self.promptly())),
                Err(error) if is_pause(&error) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Fails unless something arrives by the deadline.
    pub fn expect_answer(&self) -> io::Result<()> {
        match self.0.peek(&mut [std::mem::MaybeUninit::uninit()]).map_err(or_stalled)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    pub fn has_hung_up(&self) -> bool {
        poll(&mut [PollFd::new(self.as_fd(), HUNG_UP)], PollTimeout::ZERO) == Ok(1)
    }

    /// Waits until this has something to read. It is false if `other` has hung up first.
    pub fn is_readable_before_end_of(&self, other: &Stream) -> bool {
        let mut waits = [PollFd::new(self.as_fd(), PollFlags::POLLIN), PollFd::new(other.as_fd(), HUNG_UP)];
        while poll(&mut waits, PollTimeout::NONE) == Err(nix::Error::EINTR) {}
        waits[0].any() == Some(true)
    }

    pub fn shut(&self, how: Shutdown) {
        let _ = self.0.shutdown(how);
    }

    /// Sends `bytes` as the last word. Closing with input unread would reset the connection, and could lose them.
    pub fn end_with(&self, bytes: &[u8]) -> io::Result<()> {
        self.send(bytes)?;
        self.shut(Shutdown::Write);
        let _ = io::copy(&mut self.promptly(), &mut io::sink());
        Ok(())
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Whether a read has only run out of time, or been interrupted.
pub fn is_pause(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

pub struct Prompt<'p> {
    stream: &'p Stream,
    started: Instant,
}

impl Read for Prompt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.started.elapsed() > DEADLINE {
            return Err(or_stalled(io::ErrorKind::WouldBlock.into()));
        }
        (&self.stream.0).read(buffer).map_err(or_stalled)
    }
}

/// Puts a read that has run out of time into words.
pub fn or_stalled(error: io::Error) -> io::Error {
    if error.kind() != io::ErrorKind::WouldBlock {
        return error;
    }
    io::Error::new(io::ErrorKind::TimedOut, format!("it stalled for {} seconds", DEADLINE.as_secs()))
}
