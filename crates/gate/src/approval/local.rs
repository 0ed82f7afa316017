//! The keeper of a log and of approvals. It is the same code in a caller's process and in `gatectl serve`.

use std::sync::Mutex;

use shimgate_audit::{Log, Receipt, Resting, Writer};

use super::feed::Feed;
use super::session::{Failure, Session};
use super::store::Store;
use super::{Order, Reply};
use crate::backend::Error;
use crate::event::Encoded;
use crate::{LogPlace, to_path};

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

    pub(super) fn feed(&self) -> Feed {
        Feed { dir: to_path(&self.dir) }
    }

    pub(super) fn log(&self) -> Option<&LogPlace> {
        self.log.as_ref()
    }

    pub fn record(&self, peer: &Peer, event: &Encoded, is_noteworthy: bool) -> Result<Receipt, Error> {
        let log = open(self.log.as_ref())?;
        // The threads of a lasting backend take turns here, which is cheaper than at the file's lock.
        let mut resting = self.resting.as_ref().and_then(|resting| resting.lock().ok());
        let rested = resting.as_mut().and_then(|resting| resting.take());
        let resumed = match rested {
            Some(rested) => rested.resume(&log)?,
            None => None,
        };
        let mut writer = match resumed {
            Some(writer) => writer,
            None => log.lock()?,
        };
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

    /// Appends to the chain at `place`, or else to this backend's.
    pub(super) fn record_in(&self, place: Option<&LogPlace>, peer: &Peer, event: &Encoded) -> Result<(), Error> {
        let mut writer = open(place.or(self.log()))?.lock()?;
        append(&mut writer, peer, event).map(drop)
    }

    pub fn handle(&self, peer: &Peer, order: &Order) -> Result<Reply, Error> {
        if !peer.is_operator && matches!(order, Order::Answer { .. } | Order::Revoke { .. } | Order::Watch { .. }) {
            return Err(Error::Refused(format!("the account {} is not one of this daemon's operators", peer.name)));
        }
        self.carry_out(peer, order).map_err(|failure| match failure {
            Failure::Store(error) => Error::Store(self.dir.clone(), error),
            Failure::Other(error) => error,
        })
    }

    fn carry_out(&self, peer: &Peer, order: &Order) -> Result<Reply, Failure> {
        let session = Session { local: self, peer, store: Store::lock(to_path(&self.dir))? };
        match order {
            Order::Ask(ask) => session.ask(ask).map(Reply::RequestState),
            Order::List => Ok(Reply::Listed(session.list()?)),
            Order::Show { id } => Ok(Reply::Shown(Box::new(session.waiting(id)?.request))),
            Order::Answer { id, answer, through } => {
                session.answer(id, answer, through.as_deref()).map(|()| Reply::Done)
            }
            Order::Revoke { id } => session.revoke(id).map(|()| Reply::Done),
            Order::Watch { after } => Ok(self.feed().watch(peer.pid, *after)?),
        }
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
