//! One connection: the client may select a device, and then makes one request.

use std::cell::OnceCell;
use std::io::{self, Read};

use shimgate_engine::{DeviceState, Obstacle, is_bare_shell};
use shimgate_gate::Stop;

use crate::admission::{Admission, Subject};
use crate::protocol::request::{Host, Kind, Request, Selector};
use crate::protocol::service::{Service, Shell};
use crate::protocol::{frame, packet};
use crate::server::ask;
use crate::stream::Stream;
use crate::{AdbGate, Client, Server, fed_shell, relay, sync};

pub struct Session<'s> {
    admission: Admission<'s>,
    upstream: OnceCell<Stream>,
    /// The true serial of the device that has been selected.
    serial: Option<String>,
}

/// Why a session ends before its request has reached the server.
enum End {
    /// The client is told this in a `FAIL`.
    Failure(String),
    /// The client is sent this, as if its service had opened.
    Output(Vec<u8>),
}

impl From<Stop> for End {
    fn from(stop: Stop) -> End {
        End::Failure(stop.text())
    }
}

/// What the client is told of bytes that are no request.
pub fn unreadable(error: &io::Error) -> String {
    let why = if error.kind() == io::ErrorKind::UnexpectedEof { "it is cut short".into() } else { error.to_string() };
    Stop::failure(format!("the adb gate cannot read this request: {why}")).text()
}

impl<'s> Session<'s> {
    pub fn new(
        adb_gate: &'s AdbGate,
        stream: &'s Stream,
        server: &'s Server,
        upstream: Option<Stream>,
        identify: &'s (dyn Fn(&Stream) -> Client + Sync),
    ) -> Session<'s> {
        let admission =
            Admission { adb_gate, stream, server, identify, client: OnceCell::new(), written: Default::default() };
        Session { admission, upstream: upstream.map(OnceCell::from).unwrap_or_default(), serial: None }
    }

    pub fn run(mut self) {
        let served = self.serve();
        self.admission.finish(self.serial.as_deref().unwrap_or_default());
        let last_word = match served {
            Ok(()) => return,
            Err(End::Failure(message)) => frame::failure(&message),
            Err(End::Output(output)) => [frame::OKAY, &output].concat(),
        };
        drop(self.upstream);
        let _ = self.admission.stream.end_with(&last_word);
    }

    fn serve(&mut self) -> Result<(), End> {
        loop {
            let text =
                frame::read(&mut self.admission.stream.promptly()).map_err(|error| End::Failure(unreadable(&error)))?;
            match Request::parse(&text) {
                Request::Select { selector, wants_id } => self.select(&text, &selector, wants_id)?,
                Request::Host(host) => return self.ask_server(&text, &host),
                Request::Device(_) if self.serial.is_none() => return Err(self.unknown(&text)),
                Request::Device(service) => return self.open(&text, service),
                Request::Unknown => return Err(self.unknown(&text)),
            }
        }
    }

    fn subject<'w>(&'w self, words: &'w [String]) -> Subject<'w> {
        Subject::new(self.serial.as_deref(), words)
    }

    fn unknown(&self, text: &str) -> End {
        let words = ["raw".into(), text.replace('\0', "\u{fffd}")];
        self.admission.refuse(self.subject(&words), Obstacle::UnknownRequest).into()
    }

    fn lost(&self, error: io::Error) -> End {
        let why =
            if error.kind() == io::ErrorKind::UnexpectedEof { "it has hung up".into() } else { error.to_string() };
        let address = &self.admission.server.address;
        End::Failure(format!("shimgate: the adb gate has no answer from the adb server at {address}: {why}"))
    }

    /// The server's own refusal goes to the client as it is.
    fn answer<T>(&self, answer: crate::server::Answer<T>) -> Result<T, End> {
        answer.map_err(|error| self.lost(error))?.map_err(End::Failure)
    }

    fn upstream(&self) -> Result<&Stream, End> {
        if let Some(upstream) = self.upstream.get() {
            return Ok(upstream);
        }
        let upstream = self.admission.server.connect().map_err(|error| self.lost(error))?;
        Ok(self.upstream.get_or_init(|| upstream))
    }

    /// Selects the device by its true serial, so that the one which is judged is the one which is reached.
    fn select(&mut self, text: &str, selector: &Selector, wants_id: bool) -> Result<(), End> {
        let serial = self.answer(self.admission.server.serial_of(selector))?;
        let by_serial = format!("host:{}:{serial}", if wants_id { "tport:serial" } else { "transport" });
        let is_exact = matches!(selector, Selector::Id(_)) || by_serial == text;
        if is_exact {
            self.answer(ask(self.upstream()?, text))?;
        } else if self.answer(ask(self.upstream()?, &by_serial)).is_err() {
            // Two devices can have one serial, and the client's own selector tells them apart.
            self.upstream.take();
            self.answer(ask(self.upstream()?, text))?;
        }
        let mut id = vec![0; if wants_id { 8 } else { 0 }];
        self.upstream()?.promptly().read_exact(&mut id).map_err(|error| self.lost(error))?;
        self.serial = Some(serial);
        // If the client has gone, the next read says so.
        let _ = self.admission.stream.send(&[frame::OKAY, &id].concat());
        Ok(())
    }

    fn ask_server(&mut self, text: &str, host: &Host) -> Result<(), End> {
        let mut text = text.to_owned();
        if host.kind == Kind::OnDevice && self.serial.is_none() {
            let serial = self.answer(self.admission.server.serial_of(&host.selector))?;
            if host.selector == Selector::Any {
                text = Selector::Serial(serial.clone()).request(&host.command);
            }
            self.serial = Some(serial);
        } else if let (None, Selector::Serial(named)) = (&self.serial, &host.selector) {
            self.serial = Some(named.clone());
        }
        let subject = self.subject(&host.words);
        match host.kind {
            Kind::Handshake => {}
            Kind::Kill if self.is_kill_implicit() => {
                return Err(self.admission.refuse(subject, Obstacle::ImplicitKill).into());
            }
            _ => self.admission.admit(subject)?,
        }
        let client = self.admission.stream;
        let upstream = self.upstream()?;
        upstream.send(&frame::of(&text)).map_err(|error| self.lost(error))?;
        if matches!(host.kind, Kind::Handshake | Kind::Quick) {
            upstream.expect_answer().map_err(|error| self.lost(error))?;
        }
        let _ = relay::answer_only(client, upstream);
        Ok(())
    }

    /// An adb that finds a server of another version ends it, and starts its own.
    fn is_kill_implicit(&self) -> bool {
        self.admission.client().adb_words().is_some_and(|words| !words.iter().any(|word| word == "kill-server"))
    }

    fn open(&self, text: &str, service: Service) -> Result<(), End> {
        let serial = self.serial.as_deref().unwrap_or_default();
        match service {
            Service::Unknown => return Err(self.unknown(text)),
            Service::Sync => {
                sync::serve(&self.admission, serial, self.opened(text)?);
                return Ok(());
            }
            Service::Shell(shell) => {
                if self.admit_shell(&shell).map_err(|stop| self.refusal_of(&shell, stop))? {
                    fed_shell::serve(&self.admission, serial, self.opened(text)?);
                    return Ok(());
                }
            }
            Service::Other(words) => self.admission.admit(self.subject(&words))?,
        }
        let _ = relay::both_ways(self.admission.stream, self.opened(text)?);
        Ok(())
    }

    /// Passes the request on, and tells the client that its service is open.
    fn opened(&self, text: &str) -> Result<&Stream, End> {
        let upstream = self.upstream()?;
        upstream.send(&frame::of(text)).map_err(|error| self.lost(error))?;
        // A device may take its time, as over a reboot.
        upstream.is_readable_before_end_of(self.admission.stream);
        self.answer(frame::read_status(&mut upstream.promptly()))?;
        let _ = self.admission.stream.send(frame::OKAY);
        Ok(upstream)
    }

    /// Says whether the shell's statements are still to come. On a pty they cannot be told from keys that edit them.
    fn admit_shell(&self, shell: &Shell) -> Result<bool, Stop> {
        let is_fed =
            !shell.has_pty && self.admission.with_rulebook(|_, book| Ok(is_bare_shell(book, &shell.command)))?;
        let words = Shell::words(&shell.command);
        let state = DeviceState { has_gate_ahead: is_fed, ..DeviceState::default() };
        self.admission.admit(Subject { state, ..self.subject(&words) })?;
        Ok(is_fed)
    }

    /// adb's `uninstall`, `logcat` and `bugreport` take a `FAIL` for a device that has gone, and try again without end.
    /// The libraries take anything else for success.
    fn refusal_of(&self, shell: &Shell, stop: Stop) -> End {
        let would_retry =
            || self.admission.client().adb_words().is_some_and(|words| !words.iter().any(|word| word == "shell"));
        if shell.is_v2 {
            End::Output(
                [packet::of(packet::ERRORS, stop.text().as_bytes()), packet::of(packet::EXIT, &[stop.status])].concat(),
            )
        } else if would_retry() {
            End::Output(stop.text().into())
        } else {
            stop.into()
        }
    }
}
