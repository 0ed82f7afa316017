//! What a report shows of a log: how many calls there were in each minute, and the latest records.

use std::collections::{BTreeMap, VecDeque};

use super::{Fate, Record};

/// How many routine records are kept, and how many others. All are counted.
const MOST_KEPT: usize = 10_000;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub ran: u64,
    pub approved: u64,
    pub stopped: u64,
}

#[derive(Default)]
pub struct Activity {
    /// The calls of each minute since 1970.
    pub minutes: BTreeMap<i64, Counts>,
    /// How many records were counted and not kept.
    pub left_out: usize,
    notable: VecDeque<Record>,
    routine: VecDeque<Record>,
}

impl Activity {
    pub fn add(&mut self, record: Record) {
        if let Some(time) = record.time {
            let minute = self.minutes.entry(time.as_second().div_euclid(60));
            match record.fate() {
                Fate::Ran => minute.or_default().ran += 1,
                Fate::Approved => minute.or_default().approved += 1,
                Fate::Stopped => minute.or_default().stopped += 1,
                Fate::Referred | Fate::NoCall => {}
            }
        }
        let kept = if record.is_routine() { &mut self.routine } else { &mut self.notable };
        kept.push_back(record);
        if kept.len() > MOST_KEPT {
            kept.pop_front();
            self.left_out += 1;
        }
    }

    /// The records that were kept, newest first.
    pub fn records(&self) -> Vec<&Record> {
        let mut records: Vec<&Record> = self.notable.iter().chain(&self.routine).collect();
        records.sort_by_key(|record| std::cmp::Reverse((record.time, record.seq)));
        records
    }
}
