//! Brings one client's requests to `admit`.

use std::cell::{OnceCell, RefCell};

use nix::sys::signal::Signal;
use shimgate_engine::{
    Action, Call, Cause, Circumstance, Decision, DeviceState, Entrance, Obstacle, Rulebook, Target, World, judge,
};
use shimgate_gate::backend::Backend;
use shimgate_gate::undo::{Belonging, Provenance};
use shimgate_gate::{Approval, Attempt, Caller, Gate, Stop, admit};

use crate::client::far_end;
use crate::stream::Stream;
use crate::{AdbGate, Client, Server};

pub struct Admission<'a> {
    pub adb_gate: &'a AdbGate,
    pub stream: &'a Stream,
    pub server: &'a Server,
    pub identify: &'a (dyn Fn(&Stream) -> Client + Sync),
    /// A client that only shakes hands is never looked up.
    pub client: OnceCell<Client>,
    /// The paths at which this client has been let make files.
    pub written: RefCell<Vec<String>>,
}

/// What is to be admitted.
#[derive(Clone, Copy)]
pub struct Subject<'s> {
    pub serial: Option<&'s str>,
    /// adb's words for it, after the serial.
    pub words: &'s [String],
    pub state: DeviceState<'s>,
    /// It came on a shell's standard input, so no call of adb has shown it.
    pub is_statement: bool,
}

impl<'s> Subject<'s> {
    pub fn new(serial: Option<&'s str>, words: &'s [String]) -> Subject<'s> {
        Subject { serial, words, state: DeviceState::default(), is_statement: false }
    }

    fn argv(&self) -> Vec<String> {
        let selection = self.serial.into_iter().flat_map(|serial| ["-s", serial]);
        std::iter::once("adb").chain(selection).map(str::to_owned).chain(self.words.iter().cloned()).collect()
    }
}

impl Admission<'_> {
    pub fn client(&self) -> &Client {
        self.client.get_or_init(|| (self.identify)(self.stream))
    }

    pub fn with_rulebook<T>(&self, use_it: impl FnOnce(&Gate, &Rulebook) -> Result<T, Stop>) -> Result<T, Stop> {
        let gate = (self.adb_gate.gate)();
        use_it(&gate, &gate.rulebook().map_err(Stop::failure)?)
    }

    pub fn admit(&self, subject: Subject) -> Result<(), Stop> {
        self.with_rulebook(|gate, book| {
            let client = self.client();
            let argv = subject.argv();
            let cwd = client.cwd().unwrap_or_else(|| book.policy.places.workspace.clone());
            let decide = |call| judge(book, client, call).map_err(Stop::failure);
            let mut call =
                Call { device_state: subject.state, ..Call::new(Action::Exec(&argv), Some(&cwd), Entrance::Adb) };
            let mut decision = decide(call)?;
            let empty_paths = self.empty_paths(subject, &decision);
            if !empty_paths.is_empty() {
                call.device_state.empty_paths = &empty_paths;
                decision = decide(call)?;
            }
            let earlier = client.call.as_ref();
            if subject.is_statement || !earlier.is_some_and(|earlier| earlier.covers(&decision, &book.policy.digest)) {
                let approval =
                    earlier.filter(|_| subject.is_statement).and_then(|earlier| earlier.approval_for(&decision));
                self.conclude(gate, book, call, approval)?;
            }
            self.adb_gate.made.begin(subject.serial.unwrap_or_default(), &empty_paths);
            self.written.borrow_mut().extend(empty_paths);
            Ok(())
        })
    }

    /// Logs what no policy lets through, and gives the reason.
    pub fn refuse(&self, subject: Subject, obstacle: Obstacle) -> Stop {
        let argv = subject.argv();
        let cwd = self.client().cwd();
        let call = Call::new(Action::Unreadable(&argv, obstacle), cwd.as_deref(), Entrance::Adb);
        let refused = self.with_rulebook(|gate, book| self.conclude(gate, book, call, None));
        refused.err().unwrap_or_else(|| Stop::failure("the adb gate cannot follow this request"))
    }

    fn conclude(&self, gate: &Gate, book: &Rulebook, call: Call, approval: Option<Approval>) -> Result<(), Stop> {
        let caller = Requester { client: self.client(), stream: self.stream, approval };
        let attempt = Attempt { call, real: None, dropped: &[] };
        admit(gate, book, &Backend::of(&gate.settings), &caller, &attempt)?.result.map(drop)
    }

    /// Of the files in shared storage that `decision` takes to be overwritten, those that hold nothing of the user's.
    fn empty_paths(&self, subject: Subject, decision: &Decision) -> Vec<String> {
        // To a shell such a path may be a pattern.
        let is_plain = |path: &str| subject.words[0] == "push" || !path.contains(['*', '?', '[']);
        let findings = decision.findings.iter().map(|judged| &judged.finding);
        let overwriting =
            findings.filter(|finding| *finding.cause() == Cause::Circumstance(Circumstance::OverwritesSharedFile));
        let paths = Vec::from_iter(overwriting.filter_map(|finding| match &finding.target {
            Some(Target::DevicePath { path, .. }) if is_plain(path) => Some(path.clone()),
            _ => None,
        }));
        match subject.serial {
            Some(serial) if !paths.is_empty() => self.adb_gate.made.disposable(self.server, serial, paths),
            _ => Vec::new(),
        }
    }

    /// The client is done with the device.
    pub fn finish(&self, serial: &str) {
        let written = self.written.take();
        if !written.is_empty() {
            self.adb_gate.made.finish(self.server, serial, &written);
        }
    }
}

struct Requester<'r> {
    client: &'r Client,
    stream: &'r Stream,
    approval: Option<Approval>,
}

impl Caller for Requester<'_> {
    fn world(&self) -> &dyn World {
        self.client
    }

    fn pid(&self) -> u32 {
        self.client.process.map_or(0, |process| process.pid)
    }

    fn run(&self) -> Option<String> {
        self.client.run.clone()
    }

    fn provenance(&self) -> Provenance<'_> {
        let parent = self.client.call.as_ref().and_then(|call| call.seq);
        Provenance { origin: self.client.origin, parent, belonging: Belonging::Later, ..Provenance::default() }
    }

    fn earlier_approval(&self) -> Option<&Approval> {
        self.approval.as_ref()
    }

    /// The protocol has no place for a word before the answer.
    fn tell(&self, _: &str) {}

    /// A client that goes in the middle of a push leaves its farewell queued behind the data.
    fn interruption(&self) -> Option<Signal> {
        let is_gone = self.stream.has_hung_up() || far_end(self.stream).is_some_and(|socket| socket.inode == 0);
        is_gone.then_some(Signal::SIGHUP)
    }
}
