//! What an agent did in one run: its own commands and edits, with all that they started folded into them.

mod backups;
mod folding;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use memchr::memmem;
use serde::Serialize;
use shimgate_gate::Text;
use shimgate_gate::event::{Event, Start};
use shimgate_undo::Totals;

pub use self::folding::Folding;
use crate::BadInput;
use crate::logs::{self, Chain, Record, Warn};

#[derive(Default, Serialize)]
pub struct RunSummary {
    pub run: String,
    /// These are absent or empty for a session that only had a hook.
    pub argv: Vec<Text>,
    pub agent: Option<String>,
    pub level: Option<String>,
    pub preset: Option<String>,
    pub workspace: Option<Text>,
    pub started: Option<Timestamp>,
    /// The time of its last record.
    pub last_seen: Option<Timestamp>,
    pub commands: Vec<Command>,
    /// How many calls the agent made for itself, and how many files its tools only read.
    pub housekeeping: usize,
    pub reads: usize,
    pub files: BTreeSet<Text>,
    pub undo: Vec<Undoable>,
    pub published: Vec<Published>,
    pub hosts: BTreeSet<Text>,
    pub devices: BTreeSet<Text>,
    pub approvals: Vec<Approval>,
    /// The ids of its backups, each with the index of its command.
    #[serde(skip)]
    backups: BTreeMap<String, Option<usize>>,
}

#[derive(Default, Serialize)]
pub struct Command {
    /// The number of its first record.
    pub seq: u64,
    pub time: Option<Timestamp>,
    pub kind: Kind,
    /// It is as the model wrote it.
    pub text: Text,
    pub cwd: Option<Text>,
    /// It is `exec` if it ran, and otherwise as in its record.
    pub outcome: String,
    pub status: Option<i32>,
    pub signal: Option<i32>,
    pub duration_ms: Option<u64>,
    /// How many calls are folded into it.
    pub calls: usize,
    /// The command itself, or the calls in it, that did not run.
    pub stopped: Vec<Stopped>,
    pub backup: Option<String>,
    /// The hosts and sockets that it connected to, in a run whose connections are judged.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<Text>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Command,
    /// One of the agent's own tools changes a file.
    Edit,
    /// Any other use of a tool that does more than read.
    Tool,
}

#[derive(Serialize)]
pub struct Stopped {
    pub text: Text,
    pub outcome: String,
    pub why: Text,
    pub request: Option<Text>,
}

#[derive(Serialize)]
pub struct Undoable {
    pub backup: String,
    pub command: Option<Text>,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(PartialEq, Serialize)]
pub struct Published {
    pub text: Text,
    pub effect: String,
    pub target: Option<Text>,
}

#[derive(Serialize)]
pub struct Approval {
    pub request: Option<Text>,
    pub by: Text,
    pub text: Text,
}

impl Command {
    pub fn has_failed(&self) -> bool {
        self.signal.is_some() || self.status.is_some_and(|status| status != 0)
    }
}

/// `gatectl adb-gate` opens with a `run` record too.
fn is_adb_gate(start: &Start) -> bool {
    start.argv.get(1).is_some_and(|word| &**word == "adb-gate")
}

/// The id of the run that `line` opens, if it opens one that has a program of the user's.
fn opened_by(line: &[u8]) -> Option<String> {
    memmem::find(&line[..line.len().min(200)], br#""event":"run""#)?;
    match Record::parse(line).ok()?.event {
        Event::Run(start) if !is_adb_gate(&start) && !start.doctor => start.run,
        _ => None,
    }
}

/// The run whose id starts with `wanted`, or else the latest. Its backups are looked up in the store.
pub fn of_run(mut chain: Chain, wanted: Option<&str>, warn: Warn) -> Result<RunSummary> {
    let name = chain.name.clone();
    let mut found = None;
    logs::rewind(&mut chain, |line| {
        found = opened_by(line).filter(|id| id.starts_with(wanted.unwrap_or_default()));
        found.is_some()
    })?;
    // A session that only had a hook has no opening record.
    let id =
        found.or(wanted.map(str::to_owned)).ok_or_else(|| anyhow!("{name} holds no run; `gatectl run` starts one"))?;
    let mut folding = Folding::new(&id);
    let of_run = memmem::Finder::new(&id);
    // A time limit's `result` names its call, and no run.
    let is_result = memmem::Finder::new(br#""event":"result""#);
    let may_matter = |line: &[u8]| of_run.find(line).is_some() || is_result.find(line).is_some();
    logs::read_where(chain, warn, may_matter, |record, _| {
        folding.add(&record);
        Ok(())
    })?;
    let mut summary = folding.finish();
    if summary.started.is_none() {
        return Err(BadInput::Usage(format!("{name} has no run `{id}`; `gatectl runs` lists them")).into());
    }
    backups::look_up(&mut summary);
    Ok(summary)
}

/// Folds the records of many runs at once.
#[derive(Default)]
pub struct Runs {
    order: Vec<String>,
    foldings: BTreeMap<String, Folding>,
    /// The ids of the trials of `gatectl doctor`.
    trials: BTreeSet<String>,
}

impl Runs {
    /// The last `count` runs of `chain`, newest first.
    pub fn last(mut chain: Chain, count: usize, warn: Warn) -> Result<Vec<RunSummary>> {
        let mut missing = count;
        logs::rewind(&mut chain, |line| {
            missing -= usize::from(missing > 0 && opened_by(line).is_some());
            missing == 0
        })?;
        let mut runs = Runs::default();
        logs::read(chain, warn, |record, _| {
            runs.add(&record, usize::MAX);
            Ok(())
        })?;
        let mut all = runs.finish();
        // One that began earlier has only been seen in part.
        all.retain(|summary| missing > 0 || summary.level.is_some());
        all.truncate(count);
        Ok(all)
    }

    /// Only the latest `most` runs are kept.
    pub fn add(&mut self, record: &Record, most: usize) {
        let id = record.columns().run;
        let is_gate = matches!(&record.event, Event::Run(start) if is_adb_gate(start));
        let may_begin = matches!(record.event, Event::Run(_) | Event::Call(_)) && !is_gate && !id.is_empty();
        if matches!(&record.event, Event::Run(start) if start.doctor) {
            self.trials.insert(id.to_owned());
        }
        if may_begin && !self.foldings.contains_key(id) && !self.trials.contains(id) {
            self.order.push(id.to_owned());
            self.foldings.insert(id.to_owned(), Folding::new(id));
            if self.order.len() > most {
                self.foldings.remove(&self.order.remove(0));
            }
        }
        if let Some(folding) = self.foldings.get_mut(id) {
            folding.add(record);
        }
    }

    /// The newest is first.
    pub fn finish(mut self) -> Vec<RunSummary> {
        self.order.iter().rev().filter_map(|id| self.foldings.remove(id)).map(Folding::finish).collect()
    }
}
