//! Records as they are read back, for the commands that show them.

use std::io::{self, BufRead, BufReader, Read};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use shimgate_audit::MOST_RECORD_BYTES;
use shimgate_engine::path;
use shimgate_gate::Text;
use shimgate_gate::explain::{self, shown};

use crate::chains::Chain;

/// The fields that any event may have. One that it lacks is empty.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Record {
    pub seq: u64,
    pub time: Option<Timestamp>,
    pub event: String,
    pub argv: Vec<Text>,
    pub cwd: Text,
    pub decision: String,
    pub confirm: String,
    pub outcome: String,
    pub observed: String,
    pub risk: Option<u8>,
    pub rule: Text,
    pub message: Text,
    pub effects: Vec<Effect>,
    pub device_string: Text,
    pub serial: Text,
    pub request: Text,
    pub approved_by: Text,
    pub user: Text,
    pub run: Text,
    pub key: Text,
    pub mac: String,
    answer: Text,
    by: Text,
    note: Text,
    level: Text,
    preset: Text,
    goal: Text,
    reason: Text,
    through: Text,
    real: Text,
    call: u64,
    status: Option<i32>,
    signal: Option<i32>,
    timed_out: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Effect {
    pub effect: String,
    pub target: Text,
}

/// What became of a call, or that the record is not one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Ran,
    Approved,
    Stopped,
    NoCall,
}

impl Record {
    pub fn argv(&self) -> Vec<String> {
        self.argv.iter().map(|word| word.0.clone()).collect()
    }

    pub fn tool(&self) -> &str {
        self.argv.first().map_or("", |program| path::name(&program.0))
    }

    /// Whether policy stopped the call, or would have but for an approval or observe-only mode.
    pub fn met_a_rule(&self) -> bool {
        self.decision == "deny"
            || matches!(&self.confirm[..], "action" | "typed")
            || !matches!(&self.observed[..], "" | "plan")
    }

    pub fn fate(&self) -> Fate {
        match &self.outcome[..] {
            _ if self.event != "call" => Fate::NoCall,
            "exec" if self.approved_by.0.is_empty() => Fate::Ran,
            "exec" => Fate::Approved,
            _ => Fate::Stopped,
        }
    }

    /// What happened, in a word.
    pub fn verb(&self) -> &str {
        match self.fate() {
            Fate::Ran if !self.observed.is_empty() => "observed",
            Fate::Ran if self.confirm == "plan" => "noted",
            Fate::Ran => "ran",
            Fate::Approved => "approved",
            Fate::Stopped => &self.outcome,
            Fate::NoCall => &self.event,
        }
    }

    /// What it happened to, ready for a terminal.
    pub fn subject(&self) -> String {
        match &self.event[..] {
            "result" => shown(&self.real.0),
            "plan" => shown(&self.goal.0),
            _ => explain::command(&self.argv),
        }
    }

    /// Why, or by whom, ready for a terminal. It may be empty.
    pub fn detail(&self) -> String {
        let Record { request: Text(request), by: Text(by), rule: Text(rule), message: Text(message), .. } = self;
        shown(&match &self.event[..] {
            "call" if self.fate() == Fate::Approved => format!("by {}, request {request}", self.approved_by.0),
            "call" if message.is_empty() => String::new(),
            "call" if request.is_empty() => format!("{rule}: {message}"),
            "call" | "request" => format!("request {request}, {rule}: {message}"),
            "answer" if self.note.0.is_empty() => format!("{} by {by}, request {request}", self.answer.0),
            "answer" => format!("{} by {by}, request {request}: {}", self.answer.0, self.note.0),
            "revoke" => format!("by {by}, request {request}"),
            "withdraw" => format!("request {request}"),
            "run" | "init" => format!("level {}, preset {}", self.level.0, self.preset.0),
            "result" => match (self.timed_out, self.status, self.signal) {
                (true, ..) => format!("call {} timed out", self.call),
                (_, Some(status), _) => format!("call {} exited with {status}", self.call),
                (.., signal) => format!("call {} was ended by signal {}", self.call, signal.unwrap_or(0)),
            },
            "retract" => format!("call {} did not run: its caller had given up waiting for the daemon", self.call),
            "prune" => format!("through {}", self.through.0),
            _ => self.reason.0.clone(),
        })
    }

    /// One line for a person, with colours for `anstream` to keep or strip.
    pub fn line(&self, zone: &TimeZone) -> String {
        let style = match self.fate() {
            Fate::Stopped => AnsiColor::Red.on_default(),
            Fate::Approved => AnsiColor::Yellow.on_default(),
            Fate::Ran => Style::new(),
            Fate::NoCall => Style::new().dimmed(),
        };
        let time =
            self.time.map_or(String::new(), |time| time.to_zoned_datetime(zone.clone()).strftime("%F %T").to_string());
        let detail = Some(self.detail()).filter(|detail| !detail.is_empty());
        let detail = detail.map_or(String::new(), |detail| format!("  # {detail}"));
        format!("{time}  {style}{:11}{style:#} {}{detail}", shown(self.verb()), self.subject())
    }
}

/// Shows `visit` each record of `chain` with its line. A line that is no record is reported and passed over.
pub fn read(chain: Chain, mut visit: impl FnMut(Record, &[u8]) -> io::Result<()>) -> Result<()> {
    chain.read(
        |file| file,
        |name, file| {
            let mut file = BufReader::with_capacity(1 << 16, file);
            let mut line = Vec::new();
            for number in 1.. {
                line.clear();
                if (&mut file).take(MOST_RECORD_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
                    break;
                }
                match serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line)) {
                    Ok(record) => visit(record, line.trim_ascii_end())?,
                    Err(_) => crate::warn(format!("{name}:{number}: this line is not a record; see `gatectl verify`")),
                }
            }
            Ok(())
        },
    )
}
