//! `gatectl serve`: a [`LocalBackend`] behind a unix socket, for an account that alone holds the key, the log and the grants.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::poll::{PollFd, PollFlags, poll};
use nix::unistd::{Group, Uid, User};
use serde::de::IgnoredAny;
use serde_json::json;
use shimgate_audit::Log;
use shimgate_control::disk::files::{self, absolute};
use shimgate_control::disk::keys;
use shimgate_control::gates::{self, account_name};
use shimgate_control::spec::Homes;
use shimgate_engine::text::printable;
use shimgate_gate::approval::{LocalBackend, Peer};
use shimgate_gate::backend::{DEADLINE, MOST_LINE_BYTES};
use shimgate_gate::event::{Encoded, Event, Kind, Name, Outcome, Retract, Serve};
use shimgate_gate::{LogPlace, layout, sys, to_path, to_text};

use crate::warn;

/// Past this many, the client that has been there longest is dropped.
const MOST_CLIENTS: usize = 512;
/// Past this, the client that has sent most is dropped.
const MOST_HELD_BYTES: usize = 10 << 20;
const RESERVED_KEYS: [&str; 8] = ["v", "seq", "prev", "time", "event", "key", "mac", "peer"];

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen
    #[arg(long, value_name = "FILE", default_value = layout::SERVER)]
    socket: PathBuf,
    /// The directory for the log, the key and the grants [default: under this account's state directory]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// The log [default: audit.jsonl in that directory]
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,
    /// The key [default: `key` in that directory, made if it is missing]
    #[arg(long, value_name = "FILE")]
    audit_key: Option<PathBuf>,
    /// An account, by name or number, that may approve; may repeat. Root and the daemon's own account always may
    #[arg(long, value_name = "USER", value_parser = account)]
    operator: Vec<u32>,
    /// A group whose members may approve; may repeat
    #[arg(long, value_name = "GROUP")]
    operator_group: Vec<String>,
    /// Let this group read the log, as a forwarder that drops its privileges must. This account has to be in it
    #[arg(long, value_name = "GROUP")]
    log_group: Option<String>,
    /// Flush each record to the disk before answering
    #[arg(long)]
    fsync: bool,
    /// The size past which the log moves on to a new file
    #[arg(long, value_name = "BYTES", default_value_t = Log::DEFAULT_ROTATE_AT)]
    rotate_at: u64,
}

fn account(name: &str) -> Result<u32> {
    name.parse().or_else(|_| Ok(User::from_name(name)?.context("there is no such account")?.uid.as_raw()))
}

struct Daemon {
    local: LocalBackend,
    args: Args,
}

impl Daemon {
    /// Groups are looked up each time, so that leaving one takes effect at once.
    fn is_operator(&self, uid: u32) -> bool {
        let is_member = |group: &String| {
            let found = Group::from_name(group).ok().flatten().zip(User::from_uid(uid.into()).ok().flatten());
            found.is_some_and(|(group, user)| user.gid == group.gid || group.mem.contains(&user.name))
        };
        [0, Uid::current().as_raw()].contains(&uid)
            || self.args.operator.contains(&uid)
            || self.args.operator_group.iter().any(is_member)
    }

    fn answer(&self, stream: &UnixStream, line: &[u8]) -> Result<Answered> {
        let sys::Credentials { uid, pid } = sys::peer_credentials(stream)?;
        let peer = Peer { uid, pid, name: String::new(), is_operator: false, is_verified: true };
        match str::from_utf8(line)?.split_once(' ') {
            Some(("order", order)) => {
                let peer = Peer { name: account_name(uid), is_operator: self.is_operator(uid), ..peer };
                ensure!(order.len() <= MOST_LINE_BYTES / 8, "the request is too large; split it into smaller commands");
                // An order that was given up must not use a grant up, or answer a request.
                ensure!(!has_left(stream), "its sender has left");
                let reply = serde_json::to_string(&self.local.handle(&peer, &serde_json::from_str(order)?)?)?;
                Ok(Answered { reply, call: None })
            }
            Some((verb @ ("record" | "note"), rest)) => {
                let (event, fields) = rest.split_once(' ').context("a record needs an event and its fields")?;
                let kind = match Name::<Kind>::parse(event) {
                    Name::Known(kind) if kind.is_open_to_clients() => kind,
                    _ => bail!("a client cannot log that event"),
                };
                ensure!(
                    fields.starts_with("{\"") && fields.ends_with('}') && !fields.contains('\r'),
                    "malformed fields"
                );
                check_keys(fields)?;
                let is_call = kind == Kind::Call;
                if is_call && has_left(stream) {
                    let fields = as_interrupted(fields)?;
                    self.local.record(&peer, &Encoded { kind, fields }, true)?;
                    bail!("its sender has left");
                }
                let seq = self.local.record(&peer, &Encoded { kind, fields: fields.into() }, verb == "note")?.seq();
                Ok(Answered { reply: seq.to_string(), call: is_call.then_some((peer, seq)) })
            }
            _ => bail!("this is no request that `gatectl serve` knows"),
        }
    }

    /// Logs that a call did not run after all: its caller gave up while the record was being written.
    fn retract(&self, peer: &Peer, seq: u64) {
        let event = Event::Retract(Retract { call: seq }).encode().map_err(Into::into);
        if let Err(error) = event.and_then(|event| self.local.record(peer, &event, true)) {
            warn(format!("call {seq} did not run, and that could not be logged: {error}"));
        }
    }
}

struct Answered {
    reply: String,
    /// The sender and the number of the `call` record that was written, if one was.
    call: Option<(Peer, u64)>,
}

/// Whether the client has given up waiting, and so has been told that nothing ran.
fn has_left(stream: &UnixStream) -> bool {
    let mut wait = [PollFd::new(stream.as_fd(), PollFlags::empty())];
    poll(&mut wait, 0u8) == Ok(1)
}

/// The fields of a call's record, for a call that did not go on to run.
fn as_interrupted(fields: &str) -> Result<Vec<u8>> {
    let mut fields: serde_json::Value = serde_json::from_str(fields)?;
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

/// One connection: a line is read, a line is written, and it is closed.
struct Client {
    stream: UnixStream,
    since: Instant,
    bytes: Vec<u8>,
    is_answered: bool,
}

impl Client {
    /// Goes as far as it can without waiting. False once it is done with.
    fn advance(&mut self, daemon: &Daemon, chunk: &mut [u8]) -> bool {
        let moved = if self.is_answered { self.stream.write(&self.bytes) } else { self.stream.read(chunk) };
        let count = match moved {
            Ok(count) if count > 0 => count,
            other => return other.is_err_and(|error| error.kind() == ErrorKind::WouldBlock),
        };
        if self.is_answered {
            self.bytes.drain(..count);
            return !self.bytes.is_empty();
        }
        let end = chunk[..count].iter().position(|&byte| byte == b'\n');
        self.bytes.extend(&chunk[..end.unwrap_or(count)]);
        let answer = match end {
            _ if self.bytes.len() > MOST_LINE_BYTES => Err(anyhow!("the line is too long")),
            Some(_) => daemon.answer(&self.stream, &self.bytes),
            None => return true,
        };
        let refusal = |error: &anyhow::Error| format!("no {}\n", shimgate_gate::explain::shown(&error.to_string()));
        let reply = answer.as_ref().map_or_else(refusal, |answer| format!("ok {}\n", answer.reply));
        self.bytes = reply.into();
        self.is_answered = true;
        let stays = self.advance(daemon, chunk);
        if let Ok(Answered { call: Some((peer, seq)), .. }) = answer
            && !stays
            && !self.bytes.is_empty()
        {
            daemon.retract(&peer, seq);
        }
        stays
    }
}

fn listen(path: &Path) -> Result<UnixListener> {
    if path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket()) {
        ensure!(UnixStream::connect(path).is_err(), "another daemon is listening there");
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    // Anyone may log and ask. The kernel says who they are.
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Each new file of the log takes over the group and the mode of the last. The key and the grants stay private.
fn share_log(log: &Path, group: &str) -> Result<()> {
    let gid = Group::from_name(group)?.context("there is no such group")?.gid.as_raw();
    let directory = log.parent().context("the log has no directory")?;
    for (path, rights) in [(directory, 0o5), (log, 0o4)] {
        let mode = path.metadata()?.permissions().mode();
        if mode & rights != rights {
            chown(path, None, Some(gid)).context("this account may not be in that group")?;
            fs::set_permissions(path, Permissions::from_mode(mode & !0o070 | rights << 3))?;
        }
    }
    Ok(())
}

pub fn run(args: Args) -> Result<u8> {
    sys::ignore_write_signals();
    for group in &args.operator_group {
        Group::from_name(group)?.with_context(|| format!("there is no group `{group}`"))?;
    }
    let state = to_path(&args.state.as_deref().map_or_else(|| Ok(Homes::find()?.served()), absolute)?);
    files::make_private(&state)?;
    let key = args.audit_key.clone().unwrap_or(state.join("key"));
    if args.audit_key.is_none() && !key.exists() {
        keys::make(&key)?;
    }
    let path = absolute(args.audit_log.as_deref().unwrap_or(&state.join("audit.jsonl")))?;
    let log = LogPlace { path, key: Some(absolute(&key)?), rotate_at: args.rotate_at, fsync: args.fsync };
    gates::prepare_log(&log)?;
    if let Some(group) = &args.log_group {
        share_log(&to_path(&log.path), group)
            .with_context(|| format!("cannot let the group `{group}` read the log"))?;
    }
    let listener = listen(&args.socket).with_context(|| format!("cannot listen on {}", args.socket.display()))?;
    let serve = Serve { operators: args.operator.clone(), operator_groups: args.operator_group.clone() };
    let started = Event::Serve(serve).encode()?;
    log.open()?.append_json(started.kind.name(), &started.fields)?;
    warn(format!("serving on {}, log {}", args.socket.display(), printable(&log.path)));

    let daemon = Daemon { local: LocalBackend::new(to_text(state.join("approvals")), Some(log)).lasting(), args };
    let mut clients = VecDeque::<Client>::new();
    let mut chunk = vec![0; 64 << 10];
    loop {
        let wanted = |client: &Client| if client.is_answered { PollFlags::POLLOUT } else { PollFlags::POLLIN };
        let waits = clients.iter().map(|client| PollFd::new(client.stream.as_fd(), wanted(client)));
        let mut waits: Vec<PollFd> = waits.chain([PollFd::new(listener.as_fd(), PollFlags::POLLIN)]).collect();
        let _ = poll(&mut waits, Some(1000u16).filter(|_| !clients.is_empty()));
        let mut ready = Vec::from_iter(waits.iter().map(|wait| wait.any() == Some(true))).into_iter();

        let mut held = 0;
        clients.retain_mut(|client| {
            let is_ready = ready.next() == Some(true);
            let stays = (!is_ready || client.advance(&daemon, &mut chunk)) && client.since.elapsed() < DEADLINE;
            held += if stays { client.bytes.len() } else { 0 };
            stays
        });
        while held > MOST_HELD_BYTES
            && let Some(largest) = (0..clients.len()).max_by_key(|&at| clients[at].bytes.len())
        {
            held -= clients.remove(largest).map_or(0, |client| client.bytes.len());
        }
        if ready.next() == Some(true)
            && let Ok((stream, _)) = listener.accept()
            && stream.set_nonblocking(true).is_ok()
        {
            let mut client = Client { stream, since: Instant::now(), bytes: Vec::new(), is_answered: false };
            if client.advance(&daemon, &mut chunk) {
                clients.push_back(client);
                clients.drain(..clients.len().saturating_sub(MOST_CLIENTS));
            }
        }
    }
}
