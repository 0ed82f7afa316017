//! The daemon's connections. One thread serves them all, and waits for none.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Instant;

use anyhow::anyhow;
use nix::poll::{PollFd, PollFlags, poll};
use shimgate_gate::backend::{DEADLINE, MOST_LINE_BYTES};

use super::protocol::{Answered, Daemon};

/// Past this many, the client that has been there longest is dropped.
const MOST_CLIENTS: usize = 512;
/// Past this, the client that has sent most is dropped.
const MOST_HELD_BYTES: usize = 10 << 20;

/// One connection: a line is read, a line is written, and it is closed.
struct Client {
    stream: UnixStream,
    since: Instant,
    bytes: Vec<u8>,
    is_answered: bool,
}

impl Client {
    /// Goes as far as it can without waiting. Gives whether the connection is still needed.
    fn advance(&mut self, daemon: &Daemon, chunk: &mut [u8]) -> bool {
        let moved = if self.is_answered { self.stream.write(&self.bytes) } else { self.stream.read(chunk) };
        let count = match moved {
            Ok(count) if count > 0 => count,
            other => return other.is_err_and(|error| error.kind() == ErrorKind::WouldBlock),
        };
        if self.is_answered {
            self.bytes.drain(..count);
            return !self.bytes.is_empty();
        }
        let end = chunk[..count].iter().position(|&byte| byte == b'\n');
        self.bytes.extend(&chunk[..end.unwrap_or(count)]);
        let answer = match end {
            _ if self.bytes.len() > MOST_LINE_BYTES => Err(anyhow!("the line is too long")),
            Some(_) => daemon.answer(&self.stream, &self.bytes),
            None => return true,
        };
        let refusal = |error: &anyhow::Error| format!("no {}\n", shimgate_gate::explain::shown(&error.to_string()));
        let reply = answer.as_ref().map_or_else(refusal, |answer| format!("ok {}\n", answer.reply));
        self.bytes = reply.into();
        self.is_answered = true;
        let stays = self.advance(daemon, chunk);
        if let Ok(Answered { call: Some(call), .. }) = answer
            && !stays
            && !self.bytes.is_empty()
        {
            daemon.retract(call);
        }
        stays
    }
}

pub fn serve(listener: &UnixListener, daemon: &Daemon) -> ! {
    let mut clients = VecDeque::<Client>::new();
    let mut chunk = vec![0; 64 << 10];
    loop {
        let wanted = |client: &Client| if client.is_answered { PollFlags::POLLOUT } else { PollFlags::POLLIN };
        let waits = clients.iter().map(|client| PollFd::new(client.stream.as_fd(), wanted(client)));
        let mut waits: Vec<PollFd> = waits.chain([PollFd::new(listener.as_fd(), PollFlags::POLLIN)]).collect();
        let milliseconds = if clients.is_empty() { None } else { Some(1000u16) };
        let _ = poll(&mut waits, milliseconds);
        let mut ready = Vec::from_iter(waits.iter().map(|wait| wait.any() == Some(true))).into_iter();

        let mut held = 0;
        clients.retain_mut(|client| {
            let is_ready = ready.next() == Some(true);
            let stays = (!is_ready || client.advance(daemon, &mut chunk)) && client.since.elapsed() < DEADLINE;
            held += if stays { client.bytes.len() } else { 0 };
            stays
        });
        while held > MOST_HELD_BYTES
            && let Some(largest) = (0..clients.len()).max_by_key(|&at| clients[at].bytes.len())
        {
            held -= clients.remove(largest).map_or(0, |client| client.bytes.len());
        }
        if ready.next() == Some(true)
            && let Ok((stream, _)) = listener.accept()
            && stream.set_nonblocking(true).is_ok()
        {
            let mut client = Client { stream, since: Instant::now(), bytes: Vec::new(), is_answered: false };
            if client.advance(daemon, &mut chunk) {
                clients.push_back(client);
                clients.drain(..clients.len().saturating_sub(MOST_CLIENTS));
            }
        }
    }
}
