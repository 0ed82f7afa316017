//! Where records and approvals go: to a [`LocalBackend`] in this process, or to the one in `gatectl serve`.
//!
//! The daemon reads one line and answers with one line:
//!
//! ```text
//! record EVENT {…}    ok SEQ         `note` for `record` also shows it to operators who are watching
//! order {…}           ok {…}         or, to either: no REASON
//! ```

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::sys::socket::{UnixAddr, connect};
use shimgate_audit::Receipt;

use crate::approval::{LocalBackend, Order, Peer, Reply};
use crate::event::Event;
use crate::{Settings, sys, to_path};

/// The longest line, in either direction.
pub const MOST_LINE_BYTES: usize = 8 << 20;
/// How long either side waits for the other. It is longer than the wait for the log's lock.
pub const DEADLINE: Duration = Duration::from_secs(6);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Refused(String),
    #[error("cannot reach `gatectl serve` at {0}: {1}")]
    Unreachable(String, io::Error),
    #[error("cannot use the approvals in {0}: {1}")]
    Store(String, io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Log(#[from] shimgate_audit::AppendError),
    #[error(transparent)]
    Key(#[from] shimgate_audit::KeyError),
}

pub enum Backend {
    Local(LocalBackend, Peer),
    /// The path of a socket.
    Remote(String),
}

impl Backend {
    pub fn of(settings: &Settings) -> Backend {
        if let Some(socket) = &settings.server {
            return Backend::Remote(socket.clone());
        }
        let (_, owner_name) = &settings.owner;
        let local = LocalBackend::new(settings.approvals.clone(), Some(settings.log.clone()));
        Backend::Local(local, Peer::this_account(owner_name.clone()))
    }

    /// See [`LocalBackend::lasting`].
    pub fn lasting(self) -> Backend {
        match self {
            Backend::Local(local, peer) => Backend::Local(local.lasting(), peer),
            remote => remote,
        }
    }

    /// Appends to the chain.
    pub fn record(&self, event: &Event, is_noteworthy: bool) -> Result<Receipt, Error> {
        let event = event.encode()?;
        match self {
            Backend::Local(local, peer) => local.record(peer, &event, is_noteworthy),
            Backend::Remote(socket) => {
                let verb = if is_noteworthy { "note " } else { "record " };
                let line = [verb.as_bytes(), event.kind.name().as_bytes(), b" ", &event.fields, b"\n"].concat();
                exchange(socket, &line, |seq| seq.parse().ok().map(Receipt::relayed))
            }
        }
    }

    pub fn send(&self, order: &Order) -> Result<Reply, Error> {
        match self {
            Backend::Local(local, peer) => local.handle(peer, order),
            Backend::Remote(socket) => {
                let json = serde_json::to_vec(order)?;
                exchange(socket, &[b"order ", &json[..], b"\n"].concat(), |reply| serde_json::from_str(reply).ok())
            }
        }
    }
}

fn exchange<T>(path: &str, line: &[u8], parse: impl Fn(&str) -> Option<T>) -> Result<T, Error> {
    if line.len() > MOST_LINE_BYTES {
        return Err(Error::Refused(format!("`gatectl serve` takes at most {} MiB at once", MOST_LINE_BYTES >> 20)));
    }
    let unreachable = |error: io::Error| match error.kind() {
        io::ErrorKind::WouldBlock => Error::Unreachable(path.into(), io::Error::other("it does not answer")),
        _ => Error::Unreachable(path.into(), error),
    };
    let unreadable = || unreachable(io::Error::other("it gave no answer that can be read"));
    let reply = talk(path, line).map_err(unreachable)?;
    match reply.strip_suffix('\n').and_then(|reply| reply.split_once(' ')) {
        Some(("no", reason)) => Err(Error::Refused(reason.into())),
        Some(("ok", rest)) => parse(rest).ok_or_else(unreadable),
        _ => Err(unreadable()),
    }
}

/// Sends one line to the daemon, and reads one back.
fn talk(path: &str, line: &[u8]) -> io::Result<String> {
    let stream = sys::unix_socket()?;
    // This also bounds `connect`, which waits while a stopped daemon's queue is full.
    stream.set_write_timeout(Some(DEADLINE))?;
    stream.set_read_timeout(Some(DEADLINE))?;
    connect(stream.as_raw_fd(), &UnixAddr::new(&to_path(path))?)?;
    (&stream).write_all(line)?;
    let mut reply = String::new();
    let mut reader = BufReader::with_capacity(1024, (&stream).take(MOST_LINE_BYTES as u64));
    if let Err(error) = reader.read_line(&mut reply) {
        // After this the daemon's answer has either arrived or fails to be sent, so both sides agree on the outcome.
        stream.shutdown(Shutdown::Both)?;
        if reader.read_line(&mut reply).is_err() || !reply.ends_with('\n') {
            return Err(error);
        }
    }
    Ok(reply)
}
