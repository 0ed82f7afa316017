//! The DNS stub. A socket that is aimed at the resolver is swapped for one that leads here, so that each name is judged
//! before it leaves the machine, and each address in an answer is known by its name.

mod lookup;
mod message;

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use shimgate_gate::sys::seccomp::Response;

use self::lookup::Client;
use super::sockets::Payload;
use super::swap::errno;
use super::{Handle, HeldAccess};
use crate::linux::supervisor::locked;
use crate::linux::target::Target;

/// The stub knows this many of the latest sockets. A C library makes one for each name.
const MOST_SOCKETS: usize = 4096;
/// Past this many look-ups at once, a query is dropped, and its client asks again.
const MOST_LOOKUPS: usize = 512;
const MOST_QUERY_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Stub {
    socket: Mutex<Option<Arc<UdpSocket>>>,
    swapped: Mutex<Swapped>,
    lookups: AtomicUsize,
}

/// One of the look-ups that are under way.
struct Turn<'s>(&'s AtomicUsize);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// The UDP sockets that have been handed out.
#[derive(Default)]
struct Swapped {
    by_port: HashMap<u16, Arc<Mutex<Session>>>,
    /// The key is the socket's link in `/proc`.
    ports: HashMap<String, u16>,
}

struct Session {
    client: Client,
    link: String,
    /// The resolver's address as the client has written it.
    sender: Vec<u8>,
}

impl Stub {
    fn socket(&'static self, handle: Handle) -> io::Result<Arc<UdpSocket>> {
        let mut slot = locked(&self.socket);
        if let Some(socket) = &*slot {
            return Ok(socket.clone());
        }
        let socket = Arc::new(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?);
        let served = socket.clone();
        std::thread::Builder::new().spawn(move || self.serve(handle, &served))?;
        Ok(slot.insert(socket).clone())
    }

    fn serve(&'static self, handle: Handle, socket: &Arc<UdpSocket>) {
        let mut query = [0; MOST_QUERY_BYTES];
        loop {
            let Ok((length, from)) = socket.recv_from(&mut query) else { continue };
            let session = locked(&self.swapped).by_port.get(&from.port()).cloned();
            if let Some(session) = session {
                let client = locked(&session).client.clone();
                self.answer(handle, client, query[..length].to_vec(), socket.clone(), from.port());
            }
        }
    }

    fn answer(&'static self, handle: Handle, client: Client, query: Vec<u8>, socket: Arc<UdpSocket>, port: u16) {
        let Some(turn) = self.take_turn() else { return };
        // If no thread can be started, the query is dropped like one past the limit.
        let _ = std::thread::Builder::new().spawn(move || {
            if let Some(reply) = client.answer_datagram(handle, &query) {
                let _ = socket.send_to(&reply, (Ipv4Addr::LOCALHOST, port));
            }
            drop(turn);
        });
    }

    fn take_turn(&self) -> Option<Turn<'_>> {
        let earlier = self.lookups.fetch_add(1, SeqCst);
        let turn = Turn(&self.lookups);
        (earlier < MOST_LOOKUPS).then_some(turn)
    }

    /// The session of one of the caller's descriptors, and its port.
    fn session_of(&self, target: &Target, socket: RawFd) -> Option<(u16, Arc<Mutex<Session>>)> {
        if locked(&self.swapped).ports.is_empty() {
            return None;
        }
        let link = target.link(&format!("fd/{socket}"))?;
        let swapped = locked(&self.swapped);
        let port = *swapped.ports.get(&link)?;
        Some((port, swapped.by_port.get(&port)?.clone()))
    }
}

impl Swapped {
    fn add(&mut self, port: u16, session: Session) {
        if self.by_port.len() >= MOST_SOCKETS {
            self.forget_closed();
        }
        self.ports.insert(session.link.clone(), port);
        if let Some(old) = self.by_port.insert(port, Arc::new(Mutex::new(session))) {
            self.ports.remove(&locked(&old).link);
        }
    }

    /// A port that can be bound again is no longer anyone's.
    fn forget_closed(&mut self) {
        self.by_port.retain(|&port, _| UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).is_err());
        self.ports.retain(|_, port| self.by_port.contains_key(port));
    }
}

impl HeldAccess<'_> {
    fn client(&self, resolver: SocketAddr) -> Client {
        Client { asker: self.asker().released(), resolver }
    }

    pub(super) fn connect_to_stub(&self, socket: RawFd, resolver: SocketAddr, written: &[u8]) -> nix::Result<Response> {
        if self.is_datagram(socket) {
            self.swap_datagram(socket, resolver, written)?;
        } else {
            let stream = self.swap_stream(socket)?;
            let client = self.client(resolver);
            let handle = self.context.handle();
            std::thread::Builder::new().spawn(move || client.serve_stream(handle, stream)).map_err(errno)?;
        }
        Ok(Response::Return(0))
    }

    /// Gives the port of the new socket.
    fn swap_datagram(&self, socket: RawFd, resolver: SocketAddr, written: &[u8]) -> nix::Result<u16> {
        let stub = &self.context.reach.stub;
        let aimed = || {
            let new = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
            new.connect(stub.socket(self.context.handle())?.local_addr()?)?;
            Ok((new.local_addr()?.port(), new))
        };
        let (port, new) = aimed().map_err(errno)?;
        let link = Target::own_link(&format!("fd/{}", new.as_raw_fd())).ok_or(Errno::EIO)?;
        locked(&stub.swapped).add(port, Session { client: self.client(resolver), link, sender: written.to_vec() });
        self.swap(socket, &new)?;
        Ok(port)
    }

    /// The query goes to the stub from here, since the kernel would send it where the caller has said.
    pub(super) fn send_to_stub(
        &self,
        socket: RawFd,
        resolver: SocketAddr,
        written: &[u8],
        payload: Payload,
    ) -> nix::Result<Response> {
        if !self.is_datagram(socket) {
            return Err(Errno::EOPNOTSUPP);
        }
        let mut query = Vec::new();
        for piece in payload()?.into_iter().filter(|piece| piece.length > 0) {
            if piece.length > MOST_QUERY_BYTES - query.len() {
                return Err(Errno::EMSGSIZE);
            }
            query.extend(self.target.memory.bytes(piece.address, piece.length)?);
        }
        let stub = &self.context.reach.stub;
        let port = match stub.session_of(self.target, socket) {
            Some((port, session)) => {
                locked(&session).sender = written.to_vec();
                port
            }
            None => self.swap_datagram(socket, resolver, written)?,
        };
        let length = query.len();
        let handle = self.context.handle();
        stub.answer(handle, self.client(resolver), query, stub.socket(handle).map_err(errno)?, port);
        Ok(Response::Return(length as i64))
    }

    pub(super) fn receive_message(&self, socket: RawFd, header: u64) -> Response {
        let memory = &self.target.memory;
        self.receive(socket, || Ok((memory.word(header, 0)?, memory.offset(header, 1))))
    }

    /// musl and c-ares drop an answer that has not come from their resolver. So that address is written for them, and the
    /// kernel is told that there is no room for the stub's. `places` gives where the address and its length are.
    pub(super) fn receive(&self, socket: RawFd, places: impl Fn() -> nix::Result<(u64, u64)>) -> Response {
        let disguise = |sender: &[u8]| {
            let memory = &self.target.memory;
            let (from, length_at) = places()?;
            let room = memory.number(length_at, 4)? as usize;
            if from == 0 || room == 0 || !self.is_waiting() {
                return Ok(());
            }
            memory.write(from, &sender[..sender.len().min(room)])?;
            memory.write(length_at, &[0; 4])
        };
        if let Some((_, session)) = self.context.reach.stub.session_of(self.target, socket) {
            // If that fails, so does the call.
            let _: nix::Result<()> = disguise(&locked(&session).sender);
        }
        Response::Continue
    }
}

pub fn read_untrusted(bytes: &[u8]) {
    message::asked_name(bytes);
    message::refuse(bytes, message::Refusal::NoSuchName);
    message::resolved(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookup_just_past_the_limit_gets_no_turn_until_another_ends() {
        let stub = Stub::default();
        let mut turns = Vec::from_iter(std::iter::from_fn(|| stub.take_turn()));
        assert_eq!(turns.len(), 512);
        turns.pop();
        assert!(stub.take_turn().is_some());
    }
}
