//! A held `connect`, in a run whose adb clients are steered to an adb gate.

use nix::errno::Errno;
use shimgate_adb::{Address, Client, Direction, Steering};
use shimgate_engine::policy::Standing;
use shimgate_engine::{Action, Call, Entrance, Obstacle, Origin, World};
use shimgate_gate::sys::seccomp::{self, Connect, Response};
use shimgate_gate::undo::{Belonging, Provenance};
use shimgate_gate::{Attempt, process};

use super::Exec;
use super::caller::Held;
use crate::linux::target::Target;

/// This is the size of the largest kind of address.
const MOST_ADDRESS_BYTES: usize = 128;

impl Exec<'_> {
    pub(super) fn steer(&self, target: &Target, connect: Connect) -> Response {
        let Some(steering) = &self.supervisor.run.adb_gate else { return Response::Continue };
        let bytes = target.memory.bytes(connect.address, connect.length.min(MOST_ADDRESS_BYTES));
        let Some(address) = bytes.ok().and_then(|bytes| Address::from_bytes(&bytes)) else { return Response::Continue };
        // In an agent's own sandbox, loopback is another one.
        let is_ours = || address.port().is_none() || target.link("ns/net") == Target::own_link("ns/net");
        match steering.direction(target.pid, &address) {
            Direction::ToServer if is_ours() => self.hand_to_gate(steering, target, connect, &address),
            Direction::ToDevice if is_ours() => self.refuse_direct(target, &address),
            _ => Response::Continue,
        }
    }

    fn hand_to_gate(&self, steering: &Steering, target: &Target, connect: Connect, address: &Address) -> Response {
        let leader = target.leader();
        let socket = match seccomp::descriptor_of(leader, connect.socket) {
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
            origin: if let Standing::Within(origin) = kin.caller.standing { origin } else { Origin::Agent },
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
