//! A held call that is no exec. A `connect` may be steered to an adb gate, and a guard has the last word on all of them.

use std::os::fd::RawFd;

use nix::errno::Errno;
use shimgate_adb::{Address, Client, Direction, Steering};
use shimgate_engine::{Action, Call, Entrance, Obstacle, World};
use shimgate_gate::sys::seccomp::{self, Access, Response, Span};
use shimgate_gate::undo::{Belonging, Provenance};
use shimgate_gate::{Attempt, process};

use super::Exec;
use super::caller::Held;
use crate::linux::access::{Context, HeldAccess, address_at};
use crate::linux::target::Target;

impl Exec<'_> {
    pub(super) fn decide_access(&self, target: &Target, access: Access) {
        let Exec { supervisor, gate, book, backend, .. } = *self;
        let guarded = supervisor.reach.as_ref().map_or(Some(Response::Continue), |reach| {
            let context = Context { supervisor, reach, gate, book, backend };
            HeldAccess { context, target, notice: &self.notice }.decide(access)
        });
        match (guarded, access) {
            (Some(Response::Continue), Access::Connect { socket, to }) => self.respond(self.steer(target, socket, to)),
            (Some(response), _) => self.respond(response),
            (None, _) => {}
        }
    }

    fn steer(&self, target: &Target, socket: RawFd, to: Span) -> Response {
        let Some(steering) = &self.supervisor.run.adb_gate else { return Response::Continue };
        let bytes = address_at(target, to);
        let Some(address) = bytes.ok().and_then(|bytes| Address::from_bytes(&bytes)) else { return Response::Continue };
        // In an agent's own sandbox, loopback is another one.
        let is_ours = || address.port().is_none() || target.link("ns/net") == Target::own_link("ns/net");
        match steering.direction(target.pid, &address) {
            Direction::ToServer if is_ours() => self.hand_to_gate(steering, target, socket, &address),
            Direction::ToDevice if is_ours() => self.refuse_direct(target, &address),
            _ => Response::Continue,
        }
    }

    fn hand_to_gate(&self, steering: &Steering, target: &Target, socket: RawFd, address: &Address) -> Response {
        let leader = target.leader();
        let socket = match seccomp::descriptor_of(leader, socket) {
            Ok(socket) if self.supervisor.listener.is_waiting(&self.notice) => socket,
            Ok(_) => return Response::Fail(Errno::EINTR),
            Err(error) => return Response::Fail(error),
        };
        let kin = self.supervisor.family.kin(leader);
        let is_adb = kin.is_own_label && process::program_name(leader).is_some_and(|name| name == "adb");
        let client = Client {
            process: kin.process,
            uid: target.uid(),
            run: Some(self.supervisor.run.id.clone()),
            origin: kin.caller.role.origin(),
            call: kin.caller.adb_call.filter(|_| is_adb).map(|call| (*call).clone()),
        };
        match steering.take_over(socket, address, client) {
            None => Response::Continue,
            Some(Ok(())) => Response::Return(0),
            Some(Err(error)) => Response::Fail(error.raw_os_error().map_or(Errno::ECONNREFUSED, Errno::from_raw)),
        }
    }

    fn refuse_direct(&self, target: &Target, address: &Address) -> Response {
        let words = [process::program_name(target.pid).unwrap_or_default(), "connect".into(), address.to_string()];
        let call = Call::new(Action::Unreadable(&words, Obstacle::DirectConnection), target.cwd(), Entrance::Adb);
        let provenance = Provenance { belonging: Belonging::Later, ..Provenance::default() };
        let caller = Held { exec: self, target, hook: None, approval: None, provenance };
        // That logs the refusal, and tells the caller.
        let _ = caller.admit(&Attempt { call, real: None, dropped: &[] });
        Response::Fail(Errno::EACCES)
    }
}
