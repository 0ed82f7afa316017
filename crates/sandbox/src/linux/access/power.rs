//! Unix sockets. Most are open to all, and those that grant power only to the tools that they are for.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use shimgate_engine::path::{is_listed, join};
use shimgate_engine::policy::rights::{Charter, Doubt};
use shimgate_engine::{Ground, text};
use shimgate_gate::sys::seccomp::Response;
use shimgate_gate::{process, sys, to_path, to_text};
use socket2::{Domain, SockAddr, Socket, Type};

use super::HeldAccess;

/// A device, and an inode on it.
type Identity = (u64, u64);

/// The sockets that granted power when the run began, each with its kind. One in temp can be renamed, but keeps its inode.
pub(super) struct KnownSockets(Vec<(Identity, String)>);

fn identity(path: &str) -> Option<Identity> {
    fs::metadata(to_path(path)).ok().map(|file| (file.dev(), file.ino()))
}

impl KnownSockets {
    pub fn of(charter: &Charter) -> KnownSockets {
        let sockets = charter.power_sockets().iter().filter(|socket| socket.address.starts_with('/'));
        KnownSockets(sockets.filter_map(|socket| Some((identity(&socket.address)?, socket.kind.clone()))).collect())
    }

    fn kind_at(&self, path: &str) -> Option<&str> {
        let wanted = identity(path)?;
        self.0.iter().find(|(own, _)| *own == wanted).map(|(_, kind)| kind.as_str())
    }
}

/// Whether the server that listens at `address` is one of the run's own processes. Nothing if none listens.
fn is_served_inside(address: &str) -> Option<bool> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None).ok()?;
    let name = address.strip_prefix('@').map_or(address.to_owned(), |name| format!("\0{name}"));
    match SockAddr::unix(to_path(&name)).and_then(|name| socket.connect(&name)) {
        Err(error) if error.kind() == std::io::ErrorKind::ConnectionRefused => return None,
        Err(_) => return Some(false),
        Ok(()) => {}
    }
    let server = sys::peer_credentials(&UnixStream::from(socket)).map_or(0, |server| server.pid);
    Some(process::lineage(server).iter().any(|above| above.pid == std::process::id()))
}

impl HeldAccess<'_> {
    /// `name` is a path, or an abstract name that starts with a NUL.
    pub(super) fn connect_locally(&self, name: &str) -> nix::Result<Response> {
        let context = self.context;
        let charter = &context.reach.guard.charter;
        if context.reach.guard.confines_network && is_listed(&charter.data().resolver_sockets, name) {
            return Err(Errno::ENOENT);
        }
        let address = match name.strip_prefix('\0') {
            Some(name) => format!("@{name}"),
            None => self.real_path(name)?,
        };
        let kind = context.reach.sockets.kind_at(&address).or_else(|| charter.kind_of_socket(&address));
        let Some(name) = kind else { return Ok(Response::Continue) };
        let asker = self.asker();
        let kind = charter.socket_kind(name);
        let is_its_own = charter.may_use(asker.rights(), name) && self.runs_installed_program(&asker);
        if !is_its_own && is_served_inside(&address).ok_or(Errno::ECONNREFUSED)? {
            return Ok(Response::Continue);
        }
        let ground = if is_its_own { Ground::Service } else { Ground::None };
        let judged = context.judge(&asker, kind.at(&address), ground).ok_or(Errno::EACCES)?;
        if kind.is_optional && judged.level().stops() {
            context.record(&asker, &judged, false, "optional-socket");
            return Err(Errno::ECONNREFUSED);
        }
        if context.permit(&asker, judged, true) {
            return Ok(Response::Continue);
        }
        if let Some(doubt @ Doubt::Variable(_)) =
            asker.rights().doubt.as_ref().filter(|_| charter.has_use_for(asker.rights(), name))
        {
            asker.tell(
                context,
                &format!("shimgate: {} would have had it, but {doubt}\n", text::quote(&asker.rights().argv[0])),
            );
        }
        Err(Errno::EACCES)
    }

    /// Where `path` leads for the caller. The error is the one that the kernel would give.
    pub(super) fn real_path(&self, path: &str) -> nix::Result<String> {
        let own = format!("/proc/{}", self.target.pid);
        let path = join(&format!("{own}/cwd"), path);
        let through_proc = [("/proc/self/", ""), ("/proc/thread-self/", ""), ("/dev/fd/", "fd/")];
        let moved =
            through_proc.iter().find_map(|(start, to)| Some(format!("{own}/{to}{}", path.strip_prefix(start)?)));
        let real = fs::canonicalize(to_path(&moved.unwrap_or(path)));
        real.map(to_text).map_err(|error| error.raw_os_error().map_or(Errno::ENOENT, Errno::from_raw))
    }
}
