//! The keeper of a log and of approvals. It is the same code in a caller's process and in `gatectl serve`.

use std::io;
use std::sync::Mutex;

use shimgate_audit::{Log, Receipt, Resting, Writer};

use super::feed::Feed;
use super::passes::Passes;
use super::request::hash;
use super::salt::Salt;
use super::store::{Entry, Store, now};
use super::{Answer, Ask, GRANT_SECONDS, Grant, Order, Reply, Request, RequestState, Summary, Uses};
use crate::backend::Error;
use crate::event::{self, AnswerKind, Encoded, Event, Removal};
use crate::{LogPlace, explain, to_path};

/// For each account. One more pushes the oldest out.
const MOST_PENDING: usize = 200;
const MOST_REQUEST_BYTES: usize = 512 << 10;
const DAY: i64 = 24 * 3600 * 1000;
/// How long a rejection stays after the first caller has had it, for the others that are waiting.
const REJECTION_ECHO: i64 = 400;
const PASSES: &str = "inner-";

/// Who an order comes from.
pub struct Peer {
    pub uid: u32,
    pub pid: u32,
    pub name: String,
    pub is_operator: bool,
    /// The kernel has vouched for `uid` and `pid`, so they go into each record.
    pub is_verified: bool,
}

impl Peer {
    /// With no daemon, whoever can open the files is an operator.
    pub fn this_account(name: String) -> Peer {
        let uid = nix::unistd::getuid().as_raw();
        Peer { uid, pid: std::process::id(), name, is_operator: true, is_verified: false }
    }
}

pub struct LocalBackend {
    dir: String,
    /// An operator's own backend has none: each answer goes to the chain that its request went to.
    log: Option<LogPlace>,
    /// Where a lasting backend keeps that log open between records.
    resting: Option<Box<Mutex<Option<Resting>>>>,
}

impl LocalBackend {
    pub fn new(dir: String, log: Option<LogPlace>) -> LocalBackend {
        LocalBackend { dir, log, resting: None }
    }

    /// For a process that writes many records. A child that it forks afterwards shares its lock, so must exec.
    pub fn lasting(self) -> LocalBackend {
        LocalBackend { resting: Some(Box::default()), ..self }
    }

    fn feed(&self) -> Feed {
        Feed(to_path(&self.dir))
    }

    pub fn record(&self, peer: &Peer, event: &Encoded, is_noteworthy: bool) -> Result<Receipt, Error> {
        let log = open(self.log.as_ref())?;
        // The threads of a lasting backend take turns here, which is cheaper than at the file's lock.
        let mut resting = self.resting.as_ref().and_then(|resting| resting.lock().ok());
        let rested = resting.as_mut().and_then(|resting| resting.take());
        let resumed = rested.map_or(Ok(None), |rested| rested.resume(&log))?;
        let mut writer = resumed.map_or_else(|| log.lock(), Ok)?;
        let receipt = append(&mut writer, peer, event)?;
        match resting {
            Some(mut resting) => *resting = writer.rest(),
            None => drop(writer),
        }
        if is_noteworthy {
            self.feed().add(event);
        }
        Ok(receipt)
    }

    pub fn handle(&self, peer: &Peer, order: &Order) -> Result<Reply, Error> {
        if !peer.is_operator && matches!(order, Order::Answer { .. } | Order::Revoke { .. } | Order::Watch { .. }) {
            return Err(Error::Refused(format!("the account {} is not one of this daemon's operators", peer.name)));
        }
        let done = Store::lock(to_path(&self.dir)).map_err(Failure::from).and_then(|store| {
            let session = Session { local: self, peer, store };
            match order {
                Order::Ask(ask) => session.ask(ask).map(Reply::RequestState),
                Order::List => session.list().map(Reply::Listed),
                Order::Show { id } => Ok(Reply::Shown(Box::new(session.pending(id)?.1))),
                Order::Answer { id, answer, through } => session.answer(id, answer, through.as_deref()),
                Order::Revoke { id } => session.revoke(id),
                Order::Watch { after } => {
                    let (lines, next) = self.feed().watch(peer.pid, *after)?;
                    Ok(Reply::Feed { lines, next })
                }
            }
        });
        done.map_err(|failure| match failure {
            Failure::Store(error) => Error::Store(self.dir.clone(), error),
            Failure::Other(error) => error,
        })
    }
}

fn open(log: Option<&LogPlace>) -> Result<Log, Error> {
    Ok(log.ok_or_else(|| Error::Refused("there is no log to write to".into()))?.open()?)
}

fn append(writer: &mut Writer, peer: &Peer, event: &Encoded) -> Result<Receipt, Error> {
    let fields = &event.fields;
    if !peer.is_verified {
        return Ok(writer.append(event.kind.name(), fields)?);
    }
    let stamp = format!(r#","peer":{{"uid":{},"pid":{}}}}}"#, peer.uid, peer.pid);
    Ok(writer.append(event.kind.name(), &[&fields[..fields.len() - 1], stamp.as_bytes()].concat())?)
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Store(#[from] io::Error),
    #[error(transparent)]
    Other(#[from] Error),
}

fn refused<T>(reason: String) -> Result<T, Failure> {
    Err(Error::Refused(reason).into())
}

/// One order, under the store's lock.
struct Session<'s> {
    local: &'s LocalBackend,
    peer: &'s Peer,
    store: Store,
}

impl Session<'_> {
    fn note(&self, entry: &Entry, event: &Event) -> Result<(), Failure> {
        let log = entry.log.as_ref().or(self.local.log.as_ref());
        let event = event.encode().map_err(io::Error::from)?;
        Ok(append(&mut open(log)?.lock().map_err(Error::from)?, self.peer, &event).map(drop)?)
    }

    /// Logs that an entry ends, and removes it.
    fn end(&self, entry: &Entry, by: Option<&str>) -> Result<(), Failure> {
        let argv = entry.logged.clone().or_else(|| Some(self.store.request(entry)?.argv)).unwrap_or_default();
        let noted = {
            let removal = Removal { request: entry.summary.id.clone(), argv, by: by.map(str::to_owned) };
            self.note(entry, &if by.is_some() { Event::Revoke(removal) } else { Event::Withdraw(removal) })
        };
        // Taking something away is safe with no record, and a log that is gone must not make it last for ever.
        self.store.remove(entry)?;
        if by.is_some() { noted } else { Ok(()) }
    }

    fn unless_lapsed(&self, entry: Entry) -> Result<Option<Entry>, Failure> {
        match self.store.has_lapsed(&entry) {
            false => return Ok(Some(entry)),
            true if entry.is_pending() => self.end(&entry, None)?,
            true => self.store.remove(&entry)?,
        }
        Ok(None)
    }

    /// The entry with this key, if it still holds.
    fn entry(&self, key: &str) -> Result<Option<Entry>, Failure> {
        self.store.get(key).map_or(Ok(None), |entry| self.unless_lapsed(entry))
    }

    /// The entries that still hold and that the peer may see.
    fn current(&self, start: &str) -> Result<Vec<Entry>, Failure> {
        let all = self.store.all(start)?.into_iter().filter_map(|entry| self.unless_lapsed(entry).transpose());
        let mut all = all.collect::<Result<Vec<_>, _>>()?;
        all.retain(|entry| self.peer.is_operator || entry.summary.uid == self.peer.uid);
        Ok(all)
    }

    fn list(&self) -> Result<Vec<Summary>, Failure> {
        Ok(self.current("")?.into_iter().filter(|entry| entry.rejection.is_none()).map(|entry| entry.summary).collect())
    }

    fn pending(&self, id: &str) -> Result<(Entry, Request), Failure> {
        let entry = self.current("")?.into_iter().find(|entry| entry.summary.id == id && entry.is_pending());
        match entry.and_then(|entry| self.store.request(&entry).map(|request| (entry, request))) {
            Some(found) => Ok(found),
            None => refused(format!("no request {} is waiting; see `gatectl pending`", explain::shown(id))),
        }
    }

    fn ask(&self, ask: &Ask) -> Result<RequestState, Failure> {
        let salt = Salt::of_store(&to_path(&self.local.dir))?;
        let granted =
            |summary: &Summary, grant: &Grant| RequestState::Granted { id: summary.id.clone(), by: grant.by.clone() };
        for mut entry in if ask.lineage.is_empty() { Vec::new() } else { self.current(PASSES)? } {
            if let (Some(passes), Some(grant)) = (&mut entry.passes, &entry.summary.grant)
                && entry.summary.uid == self.peer.uid
                && passes.spend_on(ask, &salt)
            {
                self.store.put(&entry)?;
                return Ok(granted(&entry.summary, grant));
            }
        }
        let unsalted_key = hash([&self.peer.uid.to_string(), ask.digest.as_str()]);
        let key = salt.hash(&unsalted_key);
        // Release 0.1.0 stored its entries under the unsalted key.
        let found = match self.entry(&key)? {
            None => self.entry(&unsalted_key)?,
            salted => salted,
        };
        let is_new = found.is_none();
        let mut entry = found.map_or_else(|| self.file(key, ask), Ok)?;
        let id = entry.summary.id.clone();
        if let Some(grant) = &entry.summary.grant {
            if !ask.is_trial {
                if grant.uses == Uses::Once {
                    self.store.remove(&entry)?;
                }
                self.leave_passes(&entry, grant, ask, &salt)?;
            }
            return Ok(granted(&entry.summary, grant));
        } else if let Some((by, note)) = entry.rejection.clone() {
            if !ask.is_trial {
                entry.summary.until = entry.summary.until.min(now() + REJECTION_ECHO);
                self.store.put(&entry)?;
            }
            return Ok(RequestState::Rejected { id, by, note });
        } else if ask.is_leaving && !entry.is_kept {
            entry.is_kept = true;
            self.store.put(&entry)?;
        }
        self.store.touch(&entry)?;
        Ok(RequestState::Pending { id, is_new, is_watched: self.local.feed().is_watched() })
    }

    fn file(&self, key: String, ask: &Ask) -> Result<Entry, Failure> {
        let id = hash([&key, &now().to_string()].map(String::as_str))[..8].to_owned();
        let mut request = Request { id: id.clone(), uid: self.peer.uid, ..ask.request.clone() };
        request.user = if self.peer.is_verified { Some(self.peer.name.clone()) } else { request.user };
        if serde_json::to_vec(&request).map_err(io::Error::from)?.len() > MOST_REQUEST_BYTES {
            let most = MOST_REQUEST_BYTES >> 10;
            return refused(format!("the request is larger than {most} KiB; split it into smaller commands"));
        }
        let mut own = self.current("")?;
        own.retain(|entry| entry.is_pending() && entry.summary.uid == self.peer.uid);
        own.iter().rev().skip(MOST_PENDING - 1).try_for_each(|oldest| self.end(oldest, None))?;

        let summary = Summary {
            id,
            command: explain::command(&request.argv),
            cwd: explain::shown(&request.cwd.0),
            confirm: if request.is_typed() { "typed" } else { "action" }.into(),
            uid: self.peer.uid,
            since: now(),
            until: now() + DAY,
            grant: None,
        };
        // A daemon may come back with another key, and has only the one log.
        let log = self.local.log.clone().filter(|_| !self.peer.is_verified);
        let id = request.id.clone();
        let uid = request.uid;
        let user = request.user.clone();
        let logged = ask.logged.clone().map(|logged| Request { id, uid, user, ..logged });
        let argv = logged.as_ref().map(|logged| logged.argv.clone());
        let entry = Entry { key, summary, log, is_kept: false, rejection: None, passes: None, logged: argv };
        self.note(&entry, &Event::Request(logged.unwrap_or_else(|| request.clone())))?;
        self.store.put_request(&entry, &request)?;
        self.store.put(&entry)?;
        Ok(entry)
    }

    fn leave_passes(&self, approved: &Entry, grant: &Grant, ask: &Ask, salt: &Salt) -> io::Result<()> {
        let Some(passes) = Passes::left_by(ask, salt) else { return Ok(()) };
        let lasts = if ask.holder.is_some() { DAY } else { i64::from(GRANT_SECONDS) * 1000 };
        let grant = Some(Grant { by: grant.by.clone(), uses: Uses::Inner });
        self.store.put(&Entry {
            key: format!("{PASSES}{}-{}-{}", approved.summary.id, self.peer.pid, now()),
            summary: Summary { since: now(), until: now() + lasts, grant, ..approved.summary.clone() },
            log: approved.log.clone(),
            is_kept: true,
            rejection: None,
            passes: Some(passes),
            logged: None,
        })
    }

    fn answer(&self, id: &str, answer: &Answer, through: Option<&str>) -> Result<Reply, Failure> {
        let (mut entry, request) = self.pending(id)?;
        let by = through.map_or_else(|| self.peer.name.clone(), |way| format!("{} ({way})", self.peer.name));
        let (name, seconds, note) = match answer {
            Answer::While(_) | Answer::Always if request.is_typed() => {
                return refused("a typed approval is for one use: it needs its challenge each time".into());
            }
            Answer::Once(seconds) => (AnswerKind::Once, *seconds, None),
            Answer::While(seconds) => (AnswerKind::While, *seconds, None),
            Answer::Always => (AnswerKind::Always, GRANT_SECONDS, None),
            Answer::Reject(note) => (AnswerKind::Reject, GRANT_SECONDS, Some(note)),
        };
        entry.summary.since = now();
        entry.summary.until = now() + i64::from(seconds) * 1000;
        let lasts = note.is_none().then_some(seconds);
        let argv = entry.logged.as_ref().unwrap_or(&request.argv);
        let fields = event::Answer {
            request: id.into(),
            argv: argv.clone(),
            answer: name.into(),
            by: by.clone(),
            seconds: lasts,
            note: note.cloned(),
        };
        self.note(&entry, &Event::Answer(fields))?;
        let uses = if matches!(answer, Answer::While(_)) { Uses::Any } else { Uses::Once };
        match note {
            Some(note) => entry.rejection = Some((by, note.clone())),
            None => entry.summary.grant = Some(Grant { by, uses }),
        }
        self.store.put(&entry)?;
        Ok(Reply::Done)
    }

    fn revoke(&self, id: &str) -> Result<Reply, Failure> {
        let mut grants = self.current("")?;
        grants.retain(|entry| entry.summary.id == id && entry.summary.grant.is_some());
        if grants.is_empty() {
            return refused(format!("there is no grant {}; see `gatectl grants`", explain::shown(id)));
        }
        grants.iter().try_for_each(|entry| self.end(entry, Some(&self.peer.name))).map(|()| Reply::Done)
    }
}
