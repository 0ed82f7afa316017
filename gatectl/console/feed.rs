//! What is happening in all gates: each stopped or noteworthy call, and from the user's own logs the agents' commands.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::event::KeyCode;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use shimgate_control::logs::{Fate, Follower, Record, chains};
use shimgate_control::requests::News;
use shimgate_engine::{Entrance, Origin};
use shimgate_gate::event::{Begins, Event};
use shimgate_gate::explain::shown;

use super::page::{Page, Row, Size, Tone, moved};

const MOST_ROWS: usize = 1000;
/// How often it looks for the logs of new gates.
const SEARCH: Duration = Duration::from_secs(5);

pub struct Feed {
    /// The newest is first.
    rows: VecDeque<Row>,
    /// With none, the view follows the newest.
    selected: Option<usize>,
    followers: BTreeMap<PathBuf, Follower>,
    searched: Instant,
    /// The last command that a hook was shown, which is not listed again when it starts.
    last_shown: Option<String>,
    zone: TimeZone,
}

/// Whether the record is of something that an agent or an operator has done, and that the backends' feeds leave out.
fn is_only_in_log(record: &Record) -> bool {
    match &record.event {
        Event::Run(_) | Event::Backup(_) | Event::Restore(_) | Event::Answer(_) | Event::Revoke(_) => true,
        Event::Call(call) => {
            let is_unsupervised = call.parent_pid.is_some() && call.begins.is_none() && call.origin == Origin::Agent;
            let is_handed_over = call.via.as_ref().is_some_and(|via| *via != Entrance::Supervisor);
            let begins = call.begins.as_ref().is_some_and(|begins| *begins == Begins::Command);
            record.is_routine() && (begins || is_handed_over || is_unsupervised)
        }
        _ => false,
    }
}

impl Feed {
    pub fn new() -> Feed {
        let at_end = |log: PathBuf| {
            let follower =
                chains::find_one(Some(log.clone()), false).ok().and_then(|(_, chain)| Follower::after(&chain));
            (log.clone(), follower.unwrap_or_else(|| Follower::from_start(log)))
        };
        let followers = chains::of_gates().into_iter().map(at_end).collect();
        Feed {
            rows: VecDeque::new(),
            selected: None,
            followers,
            searched: Instant::now(),
            last_shown: None,
            zone: TimeZone::system(),
        }
    }

    pub fn update(&mut self, news: Vec<News>) {
        if self.searched.elapsed() > SEARCH {
            self.searched = Instant::now();
            for log in chains::of_gates() {
                self.followers.entry(log.clone()).or_insert_with(|| Follower::from_start(log));
            }
        }
        let mut records = VecDeque::new();
        let recent = Timestamp::now().checked_sub(3 * SEARCH).ok();
        for follower in self.followers.values_mut() {
            // A log that is not there yet has nothing to show.
            let _ = follower.catch_up(&drop, |record, _| {
                records.extend((is_only_in_log(&record) && record.time >= recent).then_some(record));
                records.drain(..records.len().saturating_sub(MOST_ROWS));
                Ok(())
            });
        }
        records.iter().for_each(|record| self.add_record(record));
        for news in news {
            match news {
                News::Record(record) => self.add_record(&record),
                News::Trouble(trouble) => self.add(Row::new(shown(&trouble), Tone::Bad)),
                News::Recovered => self.add(Row::new("reached it again", Tone::Good)),
            }
        }
    }

    fn add_record(&mut self, record: &Record) {
        if let (Event::Call(call), Fate::Ran) = (&record.event, record.fate()) {
            let is_shown = call.via.as_ref().is_some_and(|via| *via == Entrance::Hook);
            let earlier = std::mem::replace(&mut self.last_shown, is_shown.then(|| record.subject()));
            if !is_shown && earlier == Some(record.subject()) {
                return;
            }
        }
        let tone = match record.fate() {
            Fate::Stopped => Tone::Bad,
            Fate::Approved | Fate::Referred => Tone::Warning,
            Fate::Ran => Tone::Plain,
            Fate::NoCall => Tone::Quiet,
        };
        let time = record
            .time
            .map_or(String::new(), |time| time.to_zoned_datetime(self.zone.clone()).strftime("%T").to_string());
        let detail = record.detail();
        let separator = if detail.is_empty() { "" } else { "  # " };
        self.add(Row::new(
            format!("{time}  {:11}{}{separator}{detail}", shown(&record.verb()), record.subject()),
            tone,
        ));
    }

    fn add(&mut self, row: Row) {
        self.rows.push_front(row);
        self.rows.truncate(MOST_ROWS);
        self.selected = self.selected.map(|at| (at + 1).min(self.rows.len() - 1));
    }

    pub fn page(&self, size: Size) -> Page {
        if self.rows.is_empty() {
            return Page {
                list: vec![Row::new("Nothing has happened since the console started.", Tone::Quiet)],
                ..Page::default()
            };
        }
        let list = self.rows.iter().take(size.body_rows().max(self.selected.map_or(0, |at| at + 1))).cloned().collect();
        Page { list, selected: self.selected, keys: "newest first; home follows it again".into(), ..Page::default() }
    }

    pub fn press(&mut self, key: KeyCode, size: Size) -> Result<String> {
        let from = self.selected.unwrap_or(0);
        let to = match key {
            KeyCode::PageDown | KeyCode::Char(' ') => {
                Some((from + size.body_rows()).min(self.rows.len().saturating_sub(1)))
            }
            KeyCode::PageUp | KeyCode::Char('b') => Some(from.saturating_sub(size.body_rows())),
            _ => moved(key, from, self.rows.len()),
        };
        if let Some(to) = to {
            self.selected = (to > 0).then_some(to);
        }
        Ok(String::new())
    }
}
