//! What the log's last records say that a process was started as. Its own words may have changed since: a script ends
//! in `exec`, and npm gives itself a title.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use serde::Deserialize;
use shimgate_engine::Effect;

use crate::process::Process;
use crate::{Text, to_path};

/// A process's start is only known to the clock's tick.
const TICK_NANOSECONDS: i128 = 20_000_000;

#[derive(Deserialize)]
pub(crate) struct Record {
    pub seq: u64,
    time: String,
    pub argv: Vec<Text>,
    outcome: String,
    pub effects: Vec<ListedEffect>,
    pub request: Option<String>,
    pub approved_by: Option<String>,
    pub via: Option<String>,
    pid: u32,
    run: Option<String>,
    pub policy: String,
}

#[derive(Deserialize)]
pub(crate) struct ListedEffect {
    pub effect: Effect,
}

#[derive(Default)]
pub(crate) struct Admitted {
    tail: String,
}

impl Admitted {
    /// Takes in the last `bytes` of `log`.
    pub fn read(log: &str, bytes: u64) -> io::Result<Admitted> {
        let mut file = File::open(to_path(log))?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
        let mut tail = Vec::new();
        file.read_to_end(&mut tail)?;
        Ok(Admitted { tail: String::from_utf8_lossy(&tail).into_owned() })
    }

    /// The calls of `process` that have run, the latest first.
    pub fn records_of(&self, process: Process) -> impl Iterator<Item = Record> {
        let started = process.start_time().map_or(i128::MAX, |started| i128::from(started) - TICK_NANOSECONDS);
        let is_since = move |time: jiff::Timestamp| time.as_nanosecond() >= started;
        let mark = format!("\"pid\":{},", process.pid);
        let lines = self.tail.lines().rev().filter(move |line| line.contains(&mark));
        let records = lines.filter_map(|line| serde_json::from_str::<Record>(line).ok());
        records.filter(move |record| {
            record.pid == process.pid && record.outcome == "exec" && record.time.parse().is_ok_and(is_since)
        })
    }

    /// The words of those that it has made in `run`.
    pub fn calls_of(&self, process: Process, run: Option<&str>) -> Vec<Vec<String>> {
        let in_run = self.records_of(process).filter(|record| record.run.as_deref() == run);
        in_run.map(|record| record.argv.into_iter().map(|word| word.0).collect()).collect()
    }
}
