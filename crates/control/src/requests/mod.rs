//! Requests for approval, and grants, in every place where this user's gates send them: their own files, and any daemon.

pub mod always;
pub mod general;
mod watch;

use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Result, bail};
use nix::unistd::Uid;
use shimgate_gate::approval::{Answer, LocalBackend, Order, Peer, Reply, Request, Summary};
use shimgate_gate::backend::{Backend, Error};
use shimgate_gate::{layout, to_path};

pub use self::watch::{News, Waiting, Watcher};
use crate::disk::files::absolute;
use crate::gates::{account_name, registry};
use crate::spec::{GateSpec, Homes};

/// The daemon at `server`; or else this user's own files, the daemons that their gates use, and the machine's.
pub fn backends(server: Option<&Path>) -> Result<Vec<Backend>> {
    if let Some(socket) = server {
        return Ok(vec![Backend::Remote(absolute(socket)?)]);
    }
    let homes = Homes::find()?;
    let used = registry::all(&homes).into_iter().filter_map(|dir| GateSpec::read(&dir).ok()?.policy_spec.server);
    let mut sockets: Vec<String> = used.chain([layout::SERVER.into()]).collect();
    sockets.retain(|socket| UnixStream::connect(to_path(socket)).is_ok());
    sockets.sort();
    sockets.dedup();
    let peer = Peer::this_account(account_name(Uid::current().as_raw()));
    let local = Backend::Local(LocalBackend::new(homes.approvals(), None), peer);
    Ok([local].into_iter().chain(sockets.into_iter().map(Backend::Remote)).collect())
}

/// A request or a grant, and the backend that holds it.
pub struct Held<'b> {
    pub backend: &'b Backend,
    pub summary: Summary,
}

pub struct Listing<'b> {
    backends: &'b [Backend],
    /// The oldest is first.
    pub entries: Vec<Held<'b>>,
    /// One daemon that is down does not hide the other backends.
    pub warnings: Vec<String>,
}

impl<'b> Listing<'b> {
    pub fn of(backends: &'b [Backend]) -> Result<Listing<'b>> {
        let mut listing = Listing { backends, entries: Vec::new(), warnings: Vec::new() };
        for backend in backends {
            match list(backend) {
                Err(error @ Error::Unreachable(..)) if backends.len() > 1 => listing.warnings.push(error.to_string()),
                summaries => listing.entries.extend(summaries?.into_iter().map(|summary| Held { backend, summary })),
            }
        }
        listing.entries.sort_by_key(|held| held.summary.since);
        Ok(listing)
    }

    /// The backend that knows `id`, or else one that will say that it does not.
    pub fn holder(&self, id: &str) -> &'b Backend {
        self.entries.iter().find(|held| held.summary.id == id).map_or(&self.backends[0], |held| held.backend)
    }

    /// Each grant once, in the order of their ids. The passes that a grant has left share its id.
    pub fn grants(mut self) -> Vec<Held<'b>> {
        self.entries.retain(|held| held.summary.grant.is_some());
        self.entries.sort_by(|a, b| a.summary.id.cmp(&b.summary.id));
        self.entries.dedup_by(|a, b| a.summary.id == b.summary.id);
        self.entries
    }
}

fn list(backend: &Backend) -> Result<Vec<Summary>, Error> {
    Ok(if let Reply::Listed(summaries) = backend.send(&Order::List)? { summaries } else { Vec::new() })
}

pub fn show(backend: &Backend, id: &str) -> Result<Request> {
    match backend.send(&Order::Show { id: id.into() })? {
        Reply::Shown(request) => Ok(*request),
        _ => bail!("the daemon's answer does not fit the question"),
    }
}

pub fn answer(backend: &Backend, id: &str, answer: Answer) -> Result<(), Error> {
    backend.send(&Order::Answer { id: id.into(), answer, through: None }).map(drop)
}

pub fn revoke(backend: &Backend, id: &str) -> Result<(), Error> {
    backend.send(&Order::Revoke { id: id.into() }).map(drop)
}
