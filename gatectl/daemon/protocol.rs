//! What the daemon makes of one line. `shimgate_gate::backend` describes the lines.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, poll};
use nix::unistd::{Group, Uid, User};
use serde::de::IgnoredAny;
use serde_json::json;
use shimgate_control::gates::account_name;
use shimgate_gate::approval::{LocalBackend, Peer};
use shimgate_gate::backend::MOST_LINE_BYTES;
use shimgate_gate::event::{Encoded, Event, Kind, Name, Outcome, Retract};
use shimgate_gate::sys;

use crate::ui::output::warn;

const RESERVED_KEYS: [&str; 8] = ["v", "seq", "prev", "time", "event", "key", "mac", "peer"];

pub struct Daemon {
    pub local: LocalBackend,
    pub operators: Vec<u32>,
    pub operator_groups: Vec<String>,
}

impl Daemon {
    /// Groups are looked up each time, so that leaving one takes effect at once.
    fn is_operator(&self, uid: u32) -> bool {
        [0, Uid::current().as_raw()].contains(&uid)
            || self.operators.contains(&uid)
            || self.operator_groups.iter().any(|group| is_member(uid, group))
    }

    pub fn answer(&self, stream: &UnixStream, line: &[u8]) -> Result<Answered> {
        let sys::Credentials { uid, pid } = sys::peer_credentials(stream)?;
        let peer = Peer { uid, pid, name: String::new(), is_operator: false, is_verified: true };
        match str::from_utf8(line)?.split_once(' ') {
            Some(("order", order)) => self.order(stream, peer, order),
            Some(("record", rest)) => self.record(stream, peer, read_event(rest)?, false),
            Some(("note", rest)) => self.record(stream, peer, read_event(rest)?, true),
            _ => bail!("this is no request that `gatectl serve` knows"),
        }
    }

    fn order(&self, stream: &UnixStream, peer: Peer, order: &str) -> Result<Answered> {
        let peer = Peer { name: account_name(peer.uid), is_operator: self.is_operator(peer.uid), ..peer };
        ensure!(order.len() <= MOST_LINE_BYTES / 8, "the request is too large; split it into smaller commands");
        // An order that was given up must not use a grant up, or answer a request.
        ensure!(!has_left(stream), "its sender has left");
        let reply = self.local.handle(&peer, &serde_json::from_str(order)?)?;
        Ok(Answered { reply: serde_json::to_string(&reply)?, call: None })
    }

    fn record(&self, stream: &UnixStream, peer: Peer, event: Encoded, is_noteworthy: bool) -> Result<Answered> {
        let is_call = event.kind == Kind::Call;
        if is_call && has_left(stream) {
            self.local.record(&peer, &Encoded { fields: as_interrupted(&event.fields)?, ..event }, true)?;
            bail!("its sender has left");
        }
        let seq = self.local.record(&peer, &event, is_noteworthy)?.seq();
        Ok(Answered { reply: seq.to_string(), call: is_call.then_some(LoggedCall { peer, seq }) })
    }

    /// Logs that a call did not run after all: its caller gave up while the record was being written.
    pub fn retract(&self, LoggedCall { peer, seq }: LoggedCall) {
        let event = Event::Retract(Retract { call: seq }).encode().map_err(Into::into);
        if let Err(error) = event.and_then(|event| self.local.record(&peer, &event, true)) {
            warn(format!("call {seq} did not run, and that could not be logged: {error}"));
        }
    }
}

pub struct Answered {
    pub reply: String,
    pub call: Option<LoggedCall>,
}

/// The sender and the number of a `call` record that was written.
pub struct LoggedCall {
    peer: Peer,
    seq: u64,
}

fn is_member(uid: u32, group: &str) -> bool {
    let (Ok(Some(group)), Ok(Some(user))) = (Group::from_name(group), User::from_uid(uid.into())) else { return false };
    user.gid == group.gid || group.mem.contains(&user.name)
}

/// Reads `EVENT {…}`. The fields stay as they came, since the client may be of another release.
fn read_event(text: &str) -> Result<Encoded> {
    let (name, fields) = text.split_once(' ').context("a record needs an event and its fields")?;
    let kind = match Name::<Kind>::parse(name) {
        Name::Known(kind) if kind.is_open_to_clients() => kind,
        Name::Known(_) => bail!("a client cannot log that event"),
        _ => bail!(
            "a client cannot log that event, which this daemon does not know; restart `gatectl serve` after an upgrade"
        ),
    };
    ensure!(fields.starts_with("{\"") && fields.ends_with('}') && !fields.contains('\r'), "malformed fields");
    check_keys(fields)?;
    Ok(Encoded { kind, fields: fields.into() })
}

/// Whether the client has given up waiting, and so has been told that nothing ran.
fn has_left(stream: &UnixStream) -> bool {
    let mut wait = [PollFd::new(stream.as_fd(), PollFlags::empty())];
    poll(&mut wait, 0u8) == Ok(1)
}

/// The fields of a call's record, for a call that did not go on to run.
fn as_interrupted(fields: &[u8]) -> Result<Vec<u8>> {
    let mut fields: serde_json::Value = serde_json::from_slice(fields)?;
    if fields["outcome"] == json!(Outcome::Exec) {
        fields["outcome"] = json!(Outcome::Interrupted);
    }
    Ok(serde_json::to_vec(&fields)?)
}

/// Checks that `fields` is JSON, and that none of its keys could pass for the chain's own.
fn check_keys(fields: &str) -> Result<()> {
    #[derive(PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
    #[serde(from = "String")]
    struct IsReserved(bool);
    impl From<String> for IsReserved {
        fn from(key: String) -> IsReserved {
            IsReserved(RESERVED_KEYS.contains(&key.as_str()))
        }
    }
    let keys: BTreeMap<IsReserved, IgnoredAny> = serde_json::from_str(fields)?;
    ensure!(!keys.contains_key(&IsReserved(true)), "a client cannot set the chain's own keys");
    Ok(())
}
