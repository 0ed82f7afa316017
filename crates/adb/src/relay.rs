//! Passes bytes on, unread.

use std::io::{self, Read};
use std::net::Shutdown;

use crate::stream::{Stream, is_pause, or_stalled};

const BUFFER_BYTES: usize = 16 << 10;

/// One direction of a connection.
pub struct Relay<'r> {
    from: &'r Stream,
    to: &'r Stream,
    /// Once there is much to pass on, it goes through this without being copied.
    pipe: Option<Pipe>,
}

impl<'r> Relay<'r> {
    pub fn new(from: &'r Stream, to: &'r Stream) -> Relay<'r> {
        Relay { from, to, pipe: None }
    }

    /// Passes on what has arrived, up to `most` bytes, and says how much that was.
    fn some(&mut self, most: usize) -> io::Result<usize> {
        if let Some(pipe) = &self.pipe {
            return pipe.pass(self.from, self.to, most);
        }
        let mut buffer = [0; BUFFER_BYTES];
        let length = self.from.socket().read(&mut buffer[..most.min(BUFFER_BYTES)])?;
        self.to.send(&buffer[..length])?;
        if length == BUFFER_BYTES {
            self.pipe = Pipe::new();
        }
        Ok(length)
    }

    /// Passes on `header` and then exactly `length` bytes, which must not stall.
    pub fn exactly(&mut self, header: &[u8], mut length: usize) -> io::Result<()> {
        match &self.pipe {
            Some(pipe) if length > 0 => pipe.put(header)?,
            _ => self.to.send(header)?,
        }
        while length > 0 {
            match self.some(length) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(passed) => length -= passed,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(or_stalled(error)),
            }
        }
        Ok(())
    }

    /// Goes on until either side has ended.
    pub fn all(&mut self) {
        while self.some(usize::MAX).map_or_else(|error| is_pause(&error), |passed| passed > 0) {}
    }
}

/// Joins a client to the server until either ends.
pub fn both_ways(client: &Stream, server: &Stream) -> io::Result<()> {
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || {
            Relay::new(client, server).all();
            server.shut(Shutdown::Write);
        })?;
        Relay::new(server, client).all();
        client.shut(Shutdown::Both);
        server.shut(Shutdown::Both);
        Ok(())
    })
}

/// Passes on the server's answer. Whatever else the client sends goes nowhere.
pub fn answer_only(client: &Stream, server: &Stream) -> io::Result<()> {
    let mut relay = Relay::new(server, client);
    while server.is_readable_before_end_of(client) && relay.some(usize::MAX)? > 0 {}
    Ok(())
}

#[cfg(target_os = "linux")]
use spliced::Pipe;

#[cfg(target_os = "linux")]
mod spliced {
    use std::cell::Cell;
    use std::io::{self, PipeReader, PipeWriter, Write};

    use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};

    use crate::stream::Stream;

    const PIPE_BYTES: usize = 1 << 20;

    pub struct Pipe {
        reader: PipeReader,
        writer: PipeWriter,
        held: Cell<usize>,
    }

    impl Pipe {
        pub fn new() -> Option<Pipe> {
            let (reader, writer) = io::pipe().ok()?;
            // An account that has many pipes gets small ones, which may have no room beside a header.
            fcntl(&writer, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32)).ok()?;
            Some(Pipe { reader, writer, held: Cell::new(0) })
        }

        /// These bytes go out with the next that are passed on.
        pub fn put(&self, bytes: &[u8]) -> io::Result<()> {
            self.held.set(self.held.get() + bytes.len());
            (&self.writer).write_all(bytes)
        }

        pub fn pass(&self, from: &Stream, to: &Stream, most: usize) -> io::Result<usize> {
            let taken = splice(from, None, &self.writer, None, most.min(PIPE_BYTES), SpliceFFlags::empty())?;
            self.held.set(self.held.get() + taken);
            while self.held.get() > 0 {
                match splice(&self.reader, None, to, None, self.held.get(), SpliceFFlags::empty()) {
                    Err(nix::Error::EINTR) => {}
                    given => self.held.set(self.held.get() - given?),
                }
            }
            Ok(taken)
        }
    }
}

/// Other systems have no `splice`.
#[cfg(not(target_os = "linux"))]
enum Pipe {}

#[cfg(not(target_os = "linux"))]
impl Pipe {
    fn new() -> Option<Pipe> {
        None
    }

    fn put(&self, _: &[u8]) -> io::Result<()> {
        match *self {}
    }

    fn pass(&self, _: &Stream, _: &Stream, _: usize) -> io::Result<usize> {
        match *self {}
    }
}
