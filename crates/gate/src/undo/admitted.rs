//! What the log's last records say that a process was started as. Its own words may have changed since: a script ends
//! in `exec`, and npm gives itself a title.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use serde::Deserialize;

use crate::process::Process;
use crate::{Text, to_path};

/// Some thousand records.
const TAIL_BYTES: u64 = 1 << 20;

/// A process's start is only known to the clock's tick.
const TICK_NANOSECONDS: i128 = 20_000_000;

#[derive(Deserialize)]
struct Record {
    time: String,
    argv: Vec<Text>,
    outcome: String,
    pid: u32,
    run: String,
}

#[derive(Default)]
pub(super) struct Admitted {
    tail: String,
    run: String,
}

impl Admitted {
    pub fn read(log: &str, run: &str) -> io::Result<Admitted> {
        let mut file = File::open(to_path(log))?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        let mut tail = Vec::new();
        file.read_to_end(&mut tail)?;
        Ok(Admitted { tail: String::from_utf8_lossy(&tail).into_owned(), run: run.to_owned() })
    }

    /// The calls that `process` has made through links, the latest first.
    pub fn calls_of(&self, process: Process) -> Vec<Vec<String>> {
        let Some(started) = process.start_time().filter(|_| !self.tail.is_empty()) else { return Vec::new() };

        let is_since = |time: jiff::Timestamp| time.as_nanosecond() >= i128::from(started) - TICK_NANOSECONDS;
        let mark = format!("\"pid\":{},", process.pid);
        let lines = self.tail.lines().rev().filter(|line| line.contains(&mark));
        let records = lines.filter_map(|line| serde_json::from_str::<Record>(line).ok());
        let is_its = |record: &Record| {
            record.pid == process.pid
                && record.run == self.run
                && record.outcome == "exec"
                && record.time.parse().is_ok_and(is_since)
        };
        records.filter(is_its).map(|record| record.argv.into_iter().map(|word| word.0).collect()).collect()
    }
}
