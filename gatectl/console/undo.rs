//! The backups of all workspaces, newest first, with the diff of the selected one.

use anyhow::Result;
use crossterm::event::KeyCode;
use jiff::Timestamp;
use shimgate_control::undo::{self, Backups, Restored, in_words};
use shimgate_engine::path;
use shimgate_engine::text::{clip, printable};
use shimgate_gate::to_path;
use shimgate_undo::restore::Present;
use shimgate_undo::{Kind, count};

use super::page::{Details, Page, Row, Size, Tone, moved};
use crate::commands::undo::{list, show};
use crate::ui::times;

const MOST_BACKUPS: usize = 500;

#[derive(Default)]
pub struct Undo {
    listed: Vec<Listed>,
    selected: usize,
    details: Details,
    question: Option<String>,
}

struct Listed {
    root: String,
    id: String,
    started: Timestamp,
    command: String,
    totals: String,
}

fn backups_of(root: &str) -> Result<Backups<'static>> {
    Backups::find(Some(&to_path(root)), &|_| ())
}

fn diff_row(line: &str) -> Row {
    let tone = match line.as_bytes() {
        [b'-', b'-', b'-', b' ', ..] | [b'+', b'+', b'+', b' ', ..] => Tone::Strong,
        [b'-', ..] => Tone::Bad,
        [b'+', ..] => Tone::Good,
        [b'@', ..] => Tone::Quiet,
        _ => Tone::Plain,
    };
    Row::new(printable(&line.replace('\t', "    ")), tone)
}

impl Undo {
    pub fn is_asking(&self) -> bool {
        self.question.is_some()
    }

    /// Gives the first problem, if a backup cannot be read.
    pub fn load(&mut self) -> Result<String> {
        self.listed.clear();
        let mut problems = Vec::new();
        for root in undo::workspaces()? {
            let listing = backups_of(&root)?.list()?;
            problems.extend(listing.problems);
            self.listed.extend(listing.backups.iter().filter(|backup| list::is_usual(backup)).map(|backup| Listed {
                root: root.clone(),
                id: backup.header.id.clone(),
                started: Timestamp::from_millisecond(backup.header.started / 1_000_000).unwrap_or_default(),
                command: printable(list::title(backup)),
                totals: in_words(&backup.totals()),
            }));
        }
        self.listed.sort_by_key(|listed| std::cmp::Reverse(listed.started));
        self.listed.truncate(MOST_BACKUPS);
        self.select(0)?;
        Ok(problems.into_iter().next().unwrap_or_default())
    }

    fn select(&mut self, index: usize) -> Result<()> {
        self.selected = index;
        self.details = Details::default();
        let Some(listed) = self.listed.get(index) else { return Ok(()) };
        let backups = backups_of(&listed.root)?;
        let (backup, comparison, source) = backups.compare(&listed.id, &[])?;
        let mut text = anstream::StripStream::new(Vec::new());
        show::write(&mut text, &backups, &backup, &comparison, Some(&source))?;
        self.details.rows = String::from_utf8_lossy(&text.into_inner()).lines().map(diff_row).collect();
        Ok(())
    }

    pub fn page(&self, size: Size) -> Page {
        if self.listed.is_empty() {
            return Page {
                list: vec![Row::new("Nothing to undo.", Tone::Quiet)],
                keys: "l look again".into(),
                ..Page::default()
            };
        }
        let row = |listed: &Listed| {
            let command = clip(&listed.command, size.columns / 2);
            let text = format!(
                "{:>7}  {command}  # {}, in {}",
                times::distance(listed.started),
                listed.totals,
                path::name(&listed.root)
            );
            Row::new(printable(&text), Tone::Plain)
        };
        Page {
            list: self.listed.iter().map(row).collect(),
            selected: Some(self.selected),
            details: Some(self.details.clone()),
            question: self.question.clone(),
            keys: if self.is_asking() { "y restores  any other key goes back" } else { "u restore  l look again" }
                .into(),
        }
    }

    pub fn press(&mut self, key: KeyCode, size: Size) -> Result<String> {
        if self.question.take().is_some() {
            return if key == KeyCode::Char('y') { self.restore() } else { Ok("nothing was restored".into()) };
        }
        match (key, moved(key, self.selected, self.listed.len())) {
            (_, Some(index)) => self.select(index)?,
            (KeyCode::Char('l'), _) => return self.load(),
            (KeyCode::Char('u'), _) if !self.listed.is_empty() => return self.ask(),
            _ => drop(self.details.scroll(key, size)),
        }
        Ok(String::new())
    }

    fn ask(&mut self) -> Result<String> {
        let listed = &self.listed[self.selected];
        let lost = backups_of(&listed.root)?.prepare(&listed.id, &[])?.lost;
        if lost.files.is_empty() && lost.refs.is_empty() {
            return Ok("all of it is in place already".into());
        }
        let later =
            lost.files.iter().filter(|(_, present)| matches!(present, Present::Later | Present::MaybeLater)).count();
        let warning =
            if later > 0 { format!(" {later} may hold later work, which is backed up first.") } else { String::new() };
        self.question = Some(format!("Restore {}?{warning} ", listed.id));
        Ok(String::new())
    }

    fn restore(&mut self) -> Result<String> {
        let listed = &self.listed[self.selected];
        let backups = backups_of(&listed.root)?;
        let restoring = backups.prepare(&listed.id, &[])?;
        let Restored { failures, notes, .. } = backups.restore(&restoring, &|| ())?;
        let files = restoring.lost.files.iter().filter(|(saved, _)| saved.kind != Kind::Directory).count();
        let refs = restoring.lost.refs.len();
        let mut done = match failures.first() {
            Some(first) => {
                vec![format!("{} could not be restored; {}: {}", failures.len(), first.subject, first.error)]
            }
            None if refs == 0 => vec![format!("restored {}", count(files, "file"))],
            None => vec![format!("restored {} and {}", count(files, "file"), count(refs, "ref"))],
        };
        done.extend(notes);
        self.load()?;
        Ok(done.join("; "))
    }
}
