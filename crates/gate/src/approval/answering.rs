//! An operator's orders: answer a request, or revoke a grant.

use super::Answer;
use super::session::{Failure, Session, Waiting, refused};
use super::store::now;
use crate::event::{self, AnswerKind, Event, Removal};
use crate::explain;

impl Session<'_> {
    /// `through` says how the answer was given, if not with `gatectl`.
    pub fn answer(&self, id: &str, answer: &Answer, through: Option<&str>) -> Result<(), Failure> {
        let Waiting { entry, request } = self.waiting(id)?;
        if request.is_typed() && matches!(answer, Answer::While(_) | Answer::Always | Answer::AlwaysAlike) {
            return Err(refused("a typed approval is for one use: it needs its challenge each time"));
        }
        let by = match through {
            Some(way) => format!("{} ({way})", self.peer.name),
            None => self.peer.name.clone(),
        };
        let (kind, note) = match answer {
            Answer::Once(_) => (AnswerKind::Once, None),
            Answer::While(_) => (AnswerKind::While, None),
            Answer::Always | Answer::AlwaysAlike => (AnswerKind::Always, None),
            Answer::Reject(note) => (AnswerKind::Reject, Some(note.clone())),
        };
        let event = Event::Answer(event::Answer {
            request: id.into(),
            text: request.text.filter(|_| entry.logged.is_none()),
            argv: entry.logged.clone().unwrap_or(request.argv),
            answer: kind.into(),
            by: by.clone(),
            seconds: answer.grant_seconds(),
            note,
        });
        let entry = entry.answered(answer, by, now());
        self.note(&entry, &event)?;
        Ok(self.store.put(&entry)?)
    }

    pub fn revoke(&self, id: &str) -> Result<(), Failure> {
        let mut grants = self.current("")?;
        grants.retain(|entry| entry.id == id && entry.grant().is_some());
        if grants.is_empty() {
            return Err(refused(format!("there is no grant {}; see `gatectl grants`", explain::shown(id))));
        }
        for entry in &grants {
            let removal = Removal { by: Some(self.peer.name.clone()), ..self.removal(entry) };
            let noted = self.note(entry, &Event::Revoke(removal));
            // The grant goes even if that could not be logged.
            self.store.remove(entry)?;
            noted?;
        }
        Ok(())
    }
}
