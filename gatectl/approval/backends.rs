//! Every place where this user's gates send requests: their own files, and any daemon.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Result, bail};
use nix::unistd::Uid;
use shimgate_control::disk::files::absolute;
use shimgate_control::gates::{account_name, registry};
use shimgate_control::spec::{GateSpec, Homes};
use shimgate_gate::approval::{Answer, LocalBackend, Order, Peer, Reply, Request, Summary};
use shimgate_gate::backend::{Backend, Error};
use shimgate_gate::{layout, to_path};

use crate::warn;

#[derive(clap::Args)]
pub struct Backends {
    /// Only the `gatectl serve` on this socket [default: your own gates, the daemons that they use, and the machine's]
    #[arg(long, value_name = "SOCKET")]
    server: Option<PathBuf>,
}

impl Backends {
    pub fn open(&self) -> Result<Vec<Backend>> {
        if let Some(socket) = &self.server {
            return Ok(vec![Backend::Remote(absolute(socket)?)]);
        }
        let homes = Homes::find()?;
        let used = registry::all(&homes).into_iter().filter_map(|dir| GateSpec::read(&dir).ok()?.policy_spec.server);
        let mut sockets: Vec<String> =
            used.chain([layout::SERVER.into()]).filter(|own| UnixStream::connect(to_path(own)).is_ok()).collect();
        sockets.sort();
        sockets.dedup();
        let own = Backend::Local(
            LocalBackend::new(homes.approvals(), None),
            Peer::this_account(account_name(Uid::current().as_raw())),
        );
        Ok([own].into_iter().chain(sockets.into_iter().map(Backend::Remote)).collect())
    }
}

pub fn list_one(backend: &Backend) -> Result<Vec<Summary>, Error> {
    Ok(if let Reply::Listed(entries) = backend.send(&Order::List)? { entries } else { Vec::new() })
}

/// Oldest first. One daemon that is down does not hide the other backends.
pub fn list(backends: &[Backend]) -> Result<Vec<(&Backend, Summary)>> {
    let mut all = Vec::new();
    for backend in backends {
        match list_one(backend) {
            Err(error @ Error::Unreachable(..)) if backends.len() > 1 => warn(error.to_string()),
            entries => all.extend(entries?.into_iter().map(|entry| (backend, entry))),
        }
    }
    all.sort_by_key(|(_, entry)| entry.since);
    Ok(all)
}

/// The backend that knows `id`, or else one that will say that it does not.
pub fn holder<'d>(backends: &'d [Backend], id: &str) -> Result<&'d Backend> {
    Ok(list(backends)?.into_iter().find(|(_, entry)| entry.id == id).map_or(&backends[0], |(backend, _)| backend))
}

pub fn show(backend: &Backend, id: &str) -> Result<Request> {
    match backend.send(&Order::Show { id: id.into() })? {
        Reply::Shown(request) => Ok(*request),
        _ => bail!("the daemon's answer does not fit the question"),
    }
}

/// Gives the answer, and a line that says so.
pub fn answer(backend: &Backend, id: &str, answer: Answer) -> Result<String> {
    let done = match &answer {
        Answer::Once(_) | Answer::Always => format!("approved {id} for one use"),
        Answer::While(seconds) => format!("approved {id} for {seconds} seconds; `gatectl revoke {id}` ends that"),
        Answer::Reject(_) => format!("rejected {id}"),
    };
    backend.send(&Order::Answer { id: id.into(), answer, through: None })?;
    Ok(done)
}
