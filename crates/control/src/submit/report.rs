//! What became of one submitted command.

use std::os::unix::process::ExitStatusExt;

use serde::{Serialize, Serializer};
use shimgate_engine::{Decision, Level};
use shimgate_gate::event::Outcome;
use shimgate_gate::limited::Finished;
use shimgate_gate::{Stop, Text};

use super::Command;

/// How a command or a plan went, in a word.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Ok,
    Denied,
    NeedsConfirmation,
    GateFailed,
    /// The tool was not found, or could not be started.
    NotRun,
    /// It ran, and failed or met its time limit.
    CommandFailed,
}

impl Status {
    /// The number that a plan's report gives, and that `gatectl` exits with.
    pub fn code(self) -> u8 {
        match self {
            Status::Ok => 0,
            Status::Denied => 1,
            Status::NeedsConfirmation => 2,
            Status::GateFailed => 3,
            Status::NotRun => 6,
            Status::CommandFailed => 7,
        }
    }

    fn of_level(level: Level) -> Status {
        match level {
            Level::Run | Level::Plan => Status::Ok,
            Level::Ask | Level::Typed => Status::NeedsConfirmation,
            Level::Deny => Status::Denied,
        }
    }
}

pub struct Report {
    pub argv: Vec<Text>,
    pub decision: Decision,
    pub outcome: Outcome,
    pub request: Option<String>,
    pub stop: Option<Stop>,
    pub ran: Option<Finished>,
    /// The limits that it met.
    pub notes: Vec<String>,
}

impl Report {
    pub(super) fn of(command: &Command, decision: Decision) -> Report {
        let argv = command.words.clone().unwrap_or_else(|_| vec![command.text.clone()]).into_iter().map(Text).collect();
        Report { argv, decision, outcome: Outcome::Judged, request: None, stop: None, ran: None, notes: Vec::new() }
    }

    pub fn status(&self) -> Status {
        if let Some(ran) = &self.ran {
            return if ran.status.success() && !ran.timed_out { Status::Ok } else { Status::CommandFailed };
        }
        match self.outcome {
            Outcome::Judged => Status::of_level(self.decision.level),
            Outcome::Skipped => Status::Ok,
            _ if self.stop.as_ref().is_some_and(|stop| stop.status == Stop::GATE_FAILED) => Status::GateFailed,
            Outcome::Denied => Status::Denied,
            Outcome::NotFound | Outcome::ExecFailed => Status::NotRun,
            Outcome::Unapproved | Outcome::Rejected | Outcome::Interrupted | Outcome::Referred => {
                Status::NeedsConfirmation
            }
            Outcome::Exec | Outcome::Loop | Outcome::Unsaved => Status::GateFailed,
        }
    }

    /// What the submitter is told beside the command's own output. It may be empty.
    pub fn message(&self) -> String {
        let notes = self.notes.iter().map(|note| format!("shimgate: {note}\n"));
        self.stop.iter().map(Stop::text).chain(notes).collect()
    }
}

#[derive(Serialize)]
struct Fields<'r> {
    argv: &'r [Text],
    #[serde(flatten)]
    decision: &'r Decision,
    outcome: Outcome,
    request: &'r Option<String>,
    message: String,
    exit_status: Option<i32>,
    signal: Option<i32>,
    stdout: std::borrow::Cow<'r, str>,
    stderr: std::borrow::Cow<'r, str>,
    /// The exact bytes, where the text above had to replace some.
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout_hex: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr_hex: Option<String>,
    duration_ms: u64,
    truncated: bool,
    timed_out: bool,
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ran = self.ran.as_ref();
        let bytes = |stream: usize| ran.map_or(&[][..], |ran| &ran.output[stream]);
        let exact = |stream: usize| str::from_utf8(bytes(stream)).is_err().then(|| hex::encode(bytes(stream)));
        Fields {
            argv: &self.argv,
            decision: &self.decision,
            outcome: self.outcome,
            request: &self.request,
            message: self.message(),
            exit_status: ran.and_then(|ran| ran.status.code()),
            signal: ran.and_then(|ran| ran.status.signal()),
            stdout: String::from_utf8_lossy(bytes(0)),
            stderr: String::from_utf8_lossy(bytes(1)),
            stdout_hex: exact(0),
            stderr_hex: exact(1),
            duration_ms: ran.map_or(0, |ran| ran.duration.as_millis() as u64),
            truncated: ran.is_some_and(|ran| ran.truncated),
            timed_out: ran.is_some_and(|ran| ran.timed_out),
        }
        .serialize(serializer)
    }
}
