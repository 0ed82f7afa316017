//! A caller's order: spend a pass, take the answer to its request, or file that request.

use std::io;

use super::entry::{Change, DAY, Entry, State, Visit};
use super::passes::{Claim, Passes};
use super::request::hash;
use super::salt::Salt;
use super::session::{Failure, Session, refused};
use super::store::now;
use super::{Ask, Grant, Request, RequestState};
use crate::event::Event;
use crate::explain;

/// How many requests of one account may wait. One more pushes the oldest out.
const MOST_WAITING: usize = 200;
const MOST_REQUEST_BYTES: usize = 512 << 10;
/// The start of the key of an entry that holds passes.
const PASSES: &str = "inner-";

impl Session<'_> {
    pub fn ask(&self, ask: &Ask) -> Result<RequestState, Failure> {
        let salt = Salt::of_store(self.store.dir())?;
        if let Some(granted) = self.spend_pass(ask, &salt)? {
            return Ok(granted);
        }
        let unsalted_key = hash([&self.peer.uid.to_string(), ask.digest.as_str()]);
        let key = salt.hash(&unsalted_key);
        // Release 0.1.0 stored its entries under the unsalted key.
        let found = match self.entry(&key)? {
            None => self.entry(&unsalted_key)?,
            salted => salted,
        };
        let is_new = found.is_none();
        let mut entry = match found {
            Some(entry) => entry,
            None => self.file(key, ask)?,
        };
        match entry.visit(Visit { is_trial: ask.is_trial, is_leaving: ask.is_leaving }, now()) {
            Change::None => {}
            Change::Updated => self.store.put(&entry)?,
            Change::UsedUp => self.store.remove(&entry)?,
        }
        let id = entry.id.clone();
        Ok(match entry.state.clone() {
            State::Waiting { .. } => {
                self.store.touch(&entry)?;
                RequestState::Pending { id, is_new, is_watched: self.local.feed().is_watched() }
            }
            State::Granted(Grant { by, .. }) | State::Passes { by, .. } => {
                if !ask.is_trial {
                    self.leave_passes(&entry, &by, ask, &salt)?;
                }
                RequestState::Granted { id, by }
            }
            State::Rejected { by, note } => RequestState::Rejected { id, by, note },
        })
    }

    fn spend_pass(&self, ask: &Ask, salt: &Salt) -> io::Result<Option<RequestState>> {
        if ask.lineage.is_empty() {
            return Ok(None);
        }
        for mut entry in self.current(PASSES)? {
            if let State::Passes { by, passes } = &mut entry.state
                && entry.uid == self.peer.uid
                && passes.spend_on(&Claim::of(ask), salt)
            {
                let granted = RequestState::Granted { id: entry.id.clone(), by: by.clone() };
                self.store.put(&entry)?;
                return Ok(Some(granted));
            }
        }
        Ok(None)
    }

    fn leave_passes(&self, approved: &Entry, by: &str, ask: &Ask, salt: &Salt) -> io::Result<()> {
        let passes = Passes::left_by(&Claim::of(ask), salt);
        if !passes.are_of_use() {
            return Ok(());
        }
        let key = format!("{PASSES}{}-{}-{}", approved.id, self.peer.pid, now());
        self.store.put(&approved.leaving(key, by.to_owned(), passes, now()))
    }

    fn file(&self, key: String, ask: &Ask) -> Result<Entry, Failure> {
        let id = hash([&key, &now().to_string()].map(String::as_str))[..8].to_owned();
        let uid = self.peer.uid;
        let user = if self.peer.is_verified { Some(self.peer.name.clone()) } else { ask.request.user.clone() };
        let signed = |request: &Request| Request { id: id.clone(), uid, user: user.clone(), ..request.clone() };
        let request = signed(&ask.request);
        if serde_json::to_vec(&request).map_err(io::Error::from)?.len() > MOST_REQUEST_BYTES {
            let most = MOST_REQUEST_BYTES >> 10;
            return Err(refused(format!("the request is larger than {most} KiB; split it into smaller commands")));
        }
        self.make_room()?;

        let entry = Entry {
            key,
            id: id.clone(),
            command: explain::written(request.text.as_deref(), &request.argv),
            cwd: explain::shown(&request.cwd),
            confirm: if request.is_typed() { "typed" } else { "action" }.into(),
            uid,
            since: now(),
            until: now() + DAY,
            state: State::Waiting { is_kept: false },
            // A daemon may come back with another key, and has only the one log.
            log: if self.peer.is_verified { None } else { self.local.log().cloned() },
            logged: ask.logged.as_ref().map(|logged| logged.argv.clone()),
        };
        self.note(&entry, &Event::Request(signed(ask.logged.as_ref().unwrap_or(&ask.request))))?;
        self.store.put_request(&entry, &request)?;
        self.store.put(&entry)?;
        Ok(entry)
    }

    /// Withdraws the peer's oldest requests until one more may wait.
    fn make_room(&self) -> io::Result<()> {
        let mut waiting = self.current("")?;
        waiting.retain(|entry| entry.is_waiting() && entry.uid == self.peer.uid);
        waiting.iter().rev().skip(MOST_WAITING - 1).try_for_each(|oldest| self.withdraw(oldest))
    }
}
