//! A shell that is fed from standard input. Lines are held until they make a statement, and that is admitted.

use std::io;
use std::net::Shutdown;
use std::sync::Mutex;

use shimgate_engine::{DeviceState, InputUse, Statement, text};
use shimgate_gate::Stop;

use crate::admission::{Admission, Subject};
use crate::locked;
use crate::protocol::packet::{self, Packet};
use crate::protocol::service::Shell;
use crate::stream::Stream;

/// A statement that is longer than this is judged as far as it has come, which refuses it.
const MOST_STATEMENT_BYTES: usize = 64 << 10;
/// Past this much of them, earlier statements are only known to have left the shell somewhere.
const MOST_EARLIER_BYTES: usize = 16 << 10;
const SOMEWHERE: &str = "cd \"$PWD\"\n";

pub fn serve(admission: &Admission, serial: &str, upstream: &Stream) {
    let client = admission.stream;
    // The gate's own words go between the device's packets.
    let to_client = Mutex::new(client);
    let tell = |packet: &[u8]| locked(&to_client).send(packet);
    std::thread::scope(|scope| {
        let output = std::thread::Builder::new().spawn_scoped(scope, || {
            while let Ok(Some(Packet { kind, data })) = next_packet(upstream)
                && tell(&packet::of(kind, &data)).is_ok()
            {}
            client.shut(Shutdown::Write);
        });
        let mut shell = FedShell {
            admission,
            serial,
            upstream,
            held: Vec::new(),
            earlier: String::new(),
            has_run_any: false,
            reading: Reading::Statements,
        };
        if output.is_ok()
            && let Err(stop) = shell.pass_input()
        {
            let done = "the statements before it did, so leave those out that must not run twice";
            let stop = if shell.has_run_any { stop.midway(done) } else { stop };
            let _ = tell(&packet::of(packet::ERRORS, stop.text().as_bytes()));
            let exit = packet::of(packet::INPUT, format!("exit {}\n", stop.status).as_bytes());
            let _ = upstream.send(&[exit, packet::of(packet::END_OF_INPUT, &[])].concat());
            while let Ok(Some(_)) = next_packet(client) {}
        }
        upstream.shut(Shutdown::Both);
    });
}

fn next_packet(stream: &Stream) -> io::Result<Option<Packet>> {
    stream.next()?.map(|mut input| packet::read(&mut input)).transpose()
}

/// What the shell takes the next line for.
enum Reading {
    Statements,
    /// This many lines are for `read`.
    Data(usize),
    /// Nobody knows, and the operator has let that pass.
    Unknown,
}

struct FedShell<'f> {
    admission: &'f Admission<'f>,
    serial: &'f str,
    upstream: &'f Stream,
    held: Vec<u8>,
    earlier: String,
    has_run_any: bool,
    reading: Reading,
}

impl FedShell<'_> {
    /// It ends well when the client has gone.
    fn pass_input(&mut self) -> Result<(), Stop> {
        let unreadable = |error| Stop::failure(format!("the adb gate cannot read the shell's input: {error}"));
        while let Some(Packet { kind, data }) = next_packet(self.admission.stream).map_err(unreadable)? {
            if kind == packet::INPUT {
                data.split_inclusive(|&byte| byte == b'\n').try_for_each(|piece| self.take(piece))?;
                continue;
            } else if kind == packet::END_OF_INPUT && !self.held.is_empty() {
                self.consider(true)?;
            }
            self.send(kind, &data);
        }
        Ok(())
    }

    /// If the shell has ended, the client hears of that by itself.
    fn send(&self, kind: u8, data: &[u8]) {
        let _ = self.upstream.send(&packet::of(kind, data));
    }

    /// `piece` is a line, or a part of one.
    fn take(&mut self, piece: &[u8]) -> Result<(), Stop> {
        if let Reading::Unknown = self.reading {
            self.send(packet::INPUT, piece);
            return Ok(());
        }
        self.held.extend_from_slice(piece);
        let is_too_long = self.held.len() > MOST_STATEMENT_BYTES;
        if piece.ends_with(b"\n") || is_too_long { self.consider(is_too_long) } else { Ok(()) }
    }

    /// Passes on what is held, if it is whole or no more of it will be waited for.
    fn consider(&mut self, is_final: bool) -> Result<(), Stop> {
        // mksh passes over a NUL.
        let lines = text::from_bytes(&self.held).replace('\0', "");
        match self.reading {
            // Whether a backslash continues the line depends on `read`'s options.
            Reading::Data(_)
                if lines.ends_with("\\\n") || !lines.ends_with('\n') && self.held.len() > MOST_STATEMENT_BYTES =>
            {
                self.lose_track("read")?
            }
            Reading::Data(1) => self.reading = Reading::Statements,
            Reading::Data(count) => self.reading = Reading::Data(count - 1),
            Reading::Statements | Reading::Unknown => {
                match self.admission.with_rulebook(|_, book| Ok(Statement::read(book, &lines)))? {
                    Some(statement) if self.held.len() <= MOST_STATEMENT_BYTES => self.admit(&lines, &statement)?,
                    None if !is_final => return Ok(()),
                    _ => self.admit_words(&Shell::words(&lines), None)?,
                }
                self.has_run_any = true;
            }
        }
        self.send(packet::INPUT, &self.held);
        self.held.clear();
        Ok(())
    }

    fn admit(&mut self, lines: &str, statement: &Statement) -> Result<(), Stop> {
        if statement.is_empty {
            return Ok(());
        }
        self.admit_words(&Shell::words(lines.strip_suffix('\n').unwrap_or(lines)), None)?;
        if statement.changes_shell {
            self.earlier.push_str(lines);
        }
        if self.earlier.len() > MOST_EARLIER_BYTES {
            self.earlier = SOMEWHERE.into();
        }
        match statement.input {
            InputUse::Lines(0) => {}
            InputUse::Lines(count) => self.reading = Reading::Data(count),
            InputUse::Unknown => self.lose_track(lines)?,
        }
        Ok(())
    }

    /// From here on it is a shell that cannot be read.
    fn lose_track(&mut self, last_read: &str) -> Result<(), Stop> {
        self.admit_words(&Shell::words(""), Some(last_read))?;
        self.reading = Reading::Unknown;
        Ok(())
    }

    fn admit_words(&self, words: &[String], last_read: Option<&str>) -> Result<(), Stop> {
        let state = DeviceState { earlier_statements: &self.earlier, last_read, ..DeviceState::default() };
        self.admission.admit(Subject { state, is_statement: true, ..Subject::new(Some(self.serial), words) })
    }
}
