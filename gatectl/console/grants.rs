//! The approvals that can still be used.

use anyhow::Result;
use crossterm::event::KeyCode;
use jiff::Timestamp;
use shimgate_control::requests::{self, Waiting, Watcher};
use shimgate_engine::text::printable;

use super::page::{Page, Row, Size, Tone, moved};
use crate::commands::approval::uses_in_words;
use crate::ui::times;

#[derive(Default)]
pub struct Grants {
    /// The newest is first.
    held: Vec<Waiting>,
    selected: Option<String>,
}

impl Grants {
    pub fn count(&self) -> usize {
        self.held.len()
    }

    pub fn update(&mut self, grants: Vec<Waiting>) {
        self.held.clear();
        // The passes that a grant has left share its id.
        for grant in grants.into_iter().rev() {
            if self.held.iter().all(|other| other.id != grant.id) {
                self.held.push(grant);
            }
        }
        if self.index().is_none() {
            self.selected = self.held.first().map(|held| held.id.clone());
        }
    }

    fn index(&self) -> Option<usize> {
        self.held.iter().position(|held| Some(&held.id) == self.selected.as_ref())
    }

    pub fn page(&self, _: Size) -> Page {
        let row = |held: &Waiting| {
            let grant = held.summary.grant.as_ref()?;
            let left = times::distance(Timestamp::from_millisecond(held.summary.until).unwrap_or_default());
            let text = format!(
                "{}  {left:>6} left  {}  # {}; by {}",
                held.id,
                held.summary.command,
                uses_in_words(grant.uses),
                grant.by
            );
            Some(Row::new(printable(&text), Tone::Plain))
        };
        match Vec::from_iter(self.held.iter().filter_map(row)) {
            list if list.is_empty() => Page { list: vec![Row::new("No grants.", Tone::Quiet)], ..Page::default() },
            list => Page { list, selected: self.index(), keys: "x revoke".into(), ..Page::default() },
        }
    }

    pub fn press(&mut self, key: KeyCode, watcher: &Watcher) -> Result<String> {
        let Some(at) = self.index() else { return Ok(String::new()) };
        if let Some(index) = moved(key, at, self.held.len()) {
            self.selected = Some(self.held[index].id.clone());
        } else if key == KeyCode::Char('x') {
            let held = &self.held[at];
            requests::revoke(watcher.backend_of(held), &held.id)?;
            return Ok(format!("revoked {}", held.id));
        }
        Ok(String::new())
    }
}
