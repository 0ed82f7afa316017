//! The real adb server, and what the gate asks of it for itself.

use std::io;
use std::time::{Duration, Instant};

use crate::Address;
use crate::protocol::request::Selector;
use crate::protocol::{frame, sync};
use crate::stream::{DEADLINE, Stream};

#[derive(Clone)]
pub struct Server {
    pub address: Address,
    /// Something starts it again whenever it ends, so a refused connection is worth another try.
    pub is_kept_running: bool,
}

/// The inner error is the server's own message.
pub type Answer<T> = io::Result<Result<T, String>>;

pub(crate) fn ask(stream: &Stream, request: &str) -> Answer<()> {
    stream.send(&frame::of(request))?;
    frame::read_status(&mut stream.promptly())
}

impl Server {
    pub fn at(address: Address) -> Server {
        Server { address, is_kept_running: false }
    }

    pub(crate) fn connect(&self) -> io::Result<Stream> {
        let started = Instant::now();
        loop {
            match Stream::connect(&self.address) {
                Err(_) if self.is_kept_running && started.elapsed() < DEADLINE => {
                    std::thread::sleep(Duration::from_millis(20))
                }
                connected => return connected,
            }
        }
    }

    /// For a request whose answer is only its status.
    pub fn order(&self, request: &str) -> Answer<()> {
        ask(&self.connect()?, request)
    }

    /// For a request whose answer is a text.
    pub fn query(&self, request: &str) -> Answer<String> {
        let stream = self.connect()?;
        match ask(&stream, request)? {
            Ok(()) => frame::read(&mut stream.promptly()).map(Ok),
            Err(message) => Ok(Err(message)),
        }
    }

    pub(crate) fn serial_of(&self, selector: &Selector) -> Answer<String> {
        self.query(&selector.request("get-serialno"))
    }

    /// The serials of the devices that have answered it.
    pub fn devices(&self) -> Vec<String> {
        let list = self.query("host:devices").ok().and_then(Result::ok).unwrap_or_default();
        let rows = list.lines().filter_map(|row| row.split_once('\t'));
        rows.filter(|(_, state)| !matches!(*state, "offline" | "connecting")).map(|(serial, _)| serial.into()).collect()
    }

    /// What the device has at each of `paths`.
    pub(crate) fn look(&self, serial: &str, paths: &[String]) -> io::Result<Vec<sync::Stat>> {
        let stream = self.connect()?;
        for request in [&format!("host:transport:{serial}"), "sync:"] {
            ask(&stream, request)?.map_err(io::Error::other)?;
        }
        let mut found = Vec::new();
        for path in paths {
            stream.send(&sync::message(b"STAT", path))?;
            found.push(sync::Stat::read(&mut stream.promptly())?);
        }
        stream.send(sync::QUIT)?;
        Ok(found)
    }
}
