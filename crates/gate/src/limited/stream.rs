//! One of a child's output streams, capped, and either kept or passed on.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Child;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const READ_BYTES: usize = 64 << 10;
/// A pipe that polls as writable takes this much without blocking.
const WRITE_BYTES: usize = libc::PIPE_BUF;
/// More than a pipe can hold, so all that a command wrote before it ended.
const LAST_BYTES: u64 = 2 << 20;

pub(super) struct Stream {
    source: Option<File>,
    /// A stream whose bytes are kept has no sink.
    sink: Option<File>,
    bytes: Vec<u8>,
    room: u64,
    is_cut: bool,
    winding_down: Option<WindingDown>,
}

/// How long, and how much more, to read once the command has ended.
struct WindingDown {
    until: Instant,
    bytes_left: u64,
}

impl Stream {
    pub fn pair(child: &mut Child, room: u64, captures: bool) -> [Stream; 2] {
        [
            Stream::new(child.stdout.take().map(OwnedFd::from), io::stdout().as_fd(), room, captures),
            Stream::new(child.stderr.take().map(OwnedFd::from), io::stderr().as_fd(), room, captures),
        ]
    }

    fn new(pipe: Option<OwnedFd>, output: BorrowedFd, room: u64, captures: bool) -> Stream {
        let sink = if captures { None } else { output.try_clone_to_owned().ok().map(File::from) };
        let source = if captures || sink.is_some() { pipe.map(File::from) } else { None };
        Stream { source, sink, bytes: Vec::new(), room, is_cut: false, winding_down: None }
    }

    pub fn wind_down(&mut self, time: Duration) {
        self.winding_down = Some(WindingDown { until: Instant::now() + time, bytes_left: LAST_BYTES });
    }

    fn is_backed_up(&self) -> bool {
        self.sink.is_some() && !self.bytes.is_empty()
    }

    pub fn is_done(&self) -> bool {
        self.source.is_none() && !self.is_backed_up()
    }

    pub fn has_lost_bytes(&self) -> bool {
        self.is_cut || self.is_backed_up()
    }

    pub fn into_captured(self) -> Vec<u8> {
        if self.sink.is_some() { Vec::new() } else { self.bytes }
    }

    fn waits_on(&self) -> Option<PollFd<'_>> {
        match self.is_backed_up() {
            true => Some(PollFd::new(self.sink.as_ref()?.as_fd(), PollFlags::POLLOUT)),
            false => Some(PollFd::new(self.source.as_ref()?.as_fd(), PollFlags::POLLIN)),
        }
    }

    fn step(&mut self, is_ready: bool) {
        let is_backed_up = self.is_backed_up();
        match (&mut self.sink, &mut self.source) {
            (Some(sink), _) if is_backed_up && is_ready => {
                match sink.write(&self.bytes[..self.bytes.len().min(WRITE_BYTES)]) {
                    Ok(count) => drop(self.bytes.drain(..count)),
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    // The reader has gone, and the command finds that out as it would have.
                    Err(_) => {
                        self.source = None;
                        self.bytes.clear();
                    }
                }
            }
            (sink, Some(source)) if is_ready => {
                let mut chunk = [0; READ_BYTES];
                let count = source.read(&mut chunk).unwrap_or(0);
                let kept = self.room.min(count as u64);
                self.bytes.extend(&chunk[..kept as usize]);
                self.room -= kept;
                self.is_cut |= kept < count as u64;
                if let Some(end) = &mut self.winding_down {
                    end.bytes_left = end.bytes_left.saturating_sub(count as u64);
                }
                let is_unread = |sink: &File| poll(&mut [PollFd::new(sink.as_fd(), PollFlags::empty())], 0u8) == Ok(1);
                if count == 0
                    || self.winding_down.as_ref().is_some_and(|end| end.bytes_left == 0)
                    || self.is_cut && sink.as_ref().is_some_and(is_unread)
                {
                    self.source = None;
                }
            }
            _ if !is_backed_up && self.winding_down.as_ref().is_some_and(|end| Instant::now() > end.until) => {
                self.source = None
            }
            _ => {}
        }
    }
}

/// Waits for up to `time`, moves what can be moved, and says whether anything could.
pub(super) fn pump(streams: &mut [Stream; 2], time: Duration) -> bool {
    let mut waits: Vec<PollFd> = streams.iter().filter_map(Stream::waits_on).collect();
    if waits.is_empty() {
        std::thread::sleep(time);
        return false;
    }
    let _ = poll(&mut waits, PollTimeout::try_from(time.max(Duration::from_millis(1))).unwrap_or(PollTimeout::MAX));
    let mut ready = waits.iter().map(|wait| wait.any() == Some(true));
    let ready = streams.each_ref().map(|stream| stream.waits_on().is_some() && ready.next() == Some(true));
    streams.iter_mut().zip(ready).for_each(|(stream, is_ready)| stream.step(is_ready));
    ready.contains(&true)
}
