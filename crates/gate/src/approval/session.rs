//! One order to a [`LocalBackend`], under the store's lock: finding entries, and ending those that have lapsed.

use std::io;

use super::entry::{Entry, State};
use super::store::Store;
use super::{LocalBackend, Peer, Request, Summary};
use crate::backend::Error;
use crate::event::{Event, Removal};
use crate::explain;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Store(#[from] io::Error),
    #[error(transparent)]
    Other(#[from] Error),
}

pub(super) fn refused(reason: impl Into<String>) -> Failure {
    Failure::Other(Error::Refused(reason.into()))
}

pub(super) struct Session<'s> {
    pub local: &'s LocalBackend,
    pub peer: &'s Peer,
    pub store: Store,
}

/// A request that waits for its answer.
pub(super) struct Waiting {
    pub entry: Entry,
    pub request: Request,
}

impl Session<'_> {
    /// Writes `event` to the chain that the entry's request went to.
    pub fn note(&self, entry: &Entry, event: &Event) -> Result<(), Error> {
        self.local.record_in(entry.log.as_ref(), self.peer, &event.encode()?)
    }

    pub fn removal(&self, entry: &Entry) -> Removal {
        let (argv, text) = match (&entry.logged, self.store.request(entry)) {
            (Some(argv), _) => (argv.clone(), None),
            (None, request) => request.map(|request| (request.argv, request.text)).unwrap_or_default(),
        };
        Removal { request: entry.id.clone(), argv, text, by: None }
    }

    /// Removes a request that has had no answer.
    pub fn withdraw(&self, entry: &Entry) -> io::Result<()> {
        // Taking something away is safe with no record, and a log that is gone must not make it last for ever.
        let _ = self.note(entry, &Event::Withdraw(self.removal(entry)));
        self.store.remove(entry)
    }

    fn unless_lapsed(&self, entry: Entry) -> io::Result<Option<Entry>> {
        if !self.store.has_lapsed(&entry) {
            return Ok(Some(entry));
        }
        if entry.is_waiting() {
            self.withdraw(&entry)?;
        } else {
            self.store.remove(&entry)?;
        }
        Ok(None)
    }

    /// The entry with this key, if it still holds.
    pub fn entry(&self, key: &str) -> io::Result<Option<Entry>> {
        match self.store.get(key) {
            Some(entry) => self.unless_lapsed(entry),
            None => Ok(None),
        }
    }

    /// The entries whose key has this start, that still hold, and that the peer may see. The oldest is first.
    pub fn current(&self, start: &str) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in self.store.all(start)? {
            entries.extend(self.unless_lapsed(entry)?);
        }
        entries.retain(|entry| self.peer.is_operator || entry.uid == self.peer.uid);
        Ok(entries)
    }

    pub fn list(&self) -> io::Result<Vec<Summary>> {
        let mut entries = self.current("")?;
        entries.retain(|entry| !matches!(entry.state, State::Rejected { .. }));
        Ok(entries.iter().map(Entry::summary).collect())
    }

    pub fn waiting(&self, id: &str) -> Result<Waiting, Failure> {
        if let Some(entry) = self.current("")?.into_iter().find(|entry| entry.id == id && entry.is_waiting())
            && let Some(request) = self.store.request(&entry)
        {
            return Ok(Waiting { entry, request });
        }
        Err(refused(format!("no request {} is waiting; see `gatectl pending`", explain::shown(id))))
    }
}
