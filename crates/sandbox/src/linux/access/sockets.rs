//! A held `connect`, or a send that has an address.

use std::net::SocketAddr;
use std::os::fd::RawFd;

use nix::errno::Errno;
use nix::libc::{AF_INET, AF_NETLINK, AF_UNIX, AF_UNSPEC};
use shimgate_adb::Address;
use shimgate_engine::Endpoint;
use shimgate_gate::sys::seccomp::{self, Response, Span};
use shimgate_gate::to_text;

use super::verdict::Judged;
use super::{Asker, HeldAccess};
use crate::linux::target::Target;

/// This is the size of the largest kind of address.
const MOST_ADDRESS_BYTES: usize = 128;
/// The kernel takes no more messages in one call, and no more pieces in one message.
const MOST_PIECES: usize = 1024;
/// `struct mmsghdr` is this many words long.
const MESSAGE_WORDS: usize = 8;
/// A C library connects to these ports to sort the addresses of a name, and sends nothing.
const SORTING_PORTS: [u16; 2] = [0, 65535];

/// Gives the pieces of a send's payload.
pub(super) type Payload<'p> = &'p dyn Fn() -> nix::Result<Vec<Span>>;

pub fn address_at(target: &Target, span: Span) -> nix::Result<Vec<u8>> {
    target.memory.bytes(span.address, span.length.min(MOST_ADDRESS_BYTES))
}

fn family(address: &[u8]) -> Option<i32> {
    address.first_chunk().map(|family| u16::from_ne_bytes(*family).into())
}

impl HeldAccess<'_> {
    pub(super) fn connect(&self, socket: RawFd, to: Span) -> nix::Result<Response> {
        let bytes = address_at(self.target, to)?;
        match Address::from_bytes(&bytes) {
            Some(Address::Unix(path)) => self.connect_locally(&to_text(path)),
            _ if !self.context.reach.guard.confines_network => Ok(Response::Continue),
            Some(Address::Tcp(address)) if self.context.reach.names.is_resolver(address) => {
                self.connect_to_stub(socket, address, &bytes)
            }
            Some(Address::Tcp(address)) => self.reach_host(socket, address, true),
            None => of_no_host(&bytes),
        }
    }

    pub(super) fn send(&self, socket: RawFd, to: Span, payload: Payload) -> nix::Result<Response> {
        if to.address == 0 || to.length == 0 {
            return Ok(Response::Continue);
        }
        let mut bytes = address_at(self.target, to)?;
        // A UDP socket takes an address of no family for one of its own.
        if family(&bytes) == Some(AF_UNSPEC) {
            bytes[..2].copy_from_slice(&(AF_INET as u16).to_ne_bytes());
        }
        match Address::from_bytes(&bytes) {
            Some(Address::Unix(path)) => self.connect_locally(&to_text(path)),
            Some(Address::Tcp(address)) if self.context.reach.names.is_resolver(address) => {
                self.send_to_stub(socket, address, &bytes, payload)
            }
            Some(Address::Tcp(address)) => self.reach_host(socket, address, false),
            None => of_no_host(&bytes),
        }
    }

    /// The address in a `struct msghdr`.
    fn name_in(&self, header: u64) -> nix::Result<Span> {
        let memory = &self.target.memory;
        Ok(Span { address: memory.word(header, 0)?, length: memory.number(memory.offset(header, 1), 4)? as usize })
    }

    pub(super) fn send_message(&self, socket: RawFd, header: u64) -> nix::Result<Response> {
        let memory = &self.target.memory;
        let payload = || {
            let pieces = memory.word(header, 2)?;
            let piece = |at| {
                Ok(Span { address: memory.word(pieces, 2 * at)?, length: memory.word(pieces, 2 * at + 1)? as usize })
            };
            (0..MOST_PIECES.min(memory.word(header, 3)? as usize)).map(piece).collect()
        };
        self.send(socket, self.name_in(header)?, &payload)
    }

    pub(super) fn send_messages(&self, socket: RawFd, headers: u64, count: usize) -> nix::Result<Response> {
        for at in 0..count.min(MOST_PIECES) {
            let to = self.name_in(self.target.memory.offset(headers, at * MESSAGE_WORDS))?;
            // A caller that is told this sends its queries one by one.
            self.send(socket, to, &|| Err(Errno::ENOSYS))?;
        }
        Ok(Response::Continue)
    }

    pub(super) fn is_datagram(&self, socket: RawFd) -> bool {
        seccomp::protocol_of(self.target.pid, socket).is_some_and(|protocol| protocol.starts_with("UDP"))
    }

    fn reach_host(&self, socket: RawFd, address: SocketAddr, is_connect: bool) -> nix::Result<Response> {
        let context = self.context;
        let asker = self.asker();
        let is_sorting = is_connect && SORTING_PORTS.contains(&address.port()) && self.is_datagram(socket);
        let of_address = Endpoint::of_address(address.ip(), (!is_sorting).then_some(address.port()));
        if let Some(proxy) = context.reach.proxies.iter().find(|proxy| proxy.is_at(&context.reach.names, &of_address)) {
            return match is_connect {
                true if self.is_datagram(socket) => Ok(Response::Continue),
                true => self.connect_through(proxy, socket, address, asker),
                // This is TCP Fast Open, whose clients then connect as usual.
                false => Err(Errno::EOPNOTSUPP),
            };
        }
        let judged = self.best_reading(&asker, &of_address).ok_or(Errno::EACCES)?;
        if context.is_settled(&asker, &judged) {
            return if context.permit(&asker, judged, false) { Ok(Response::Continue) } else { Err(Errno::EACCES) };
        }
        let is_datagram = self.is_datagram(socket);
        let host = Endpoint { port: None, ..of_address }.to_string();
        let mut probes = context.reach.guard.charter.data().route_probes.split_whitespace();
        if is_connect && is_datagram && address.port() != 53 && probes.any(|probe| probe == host) {
            context.record(&asker, &judged, false, "route-probe");
            return Err(Errno::ENETUNREACH);
        }
        if context.permit(&asker, judged, true) { Ok(Response::Continue) } else { Err(Errno::EACCES) }
    }

    /// An address may have several names. It is judged by the latest of those that need no question, or else by the latest.
    fn best_reading(&self, asker: &Asker, address: &Endpoint) -> Option<Judged> {
        let context = self.context;
        let as_address = || context.judge_host(asker, address.clone(), Vec::new());
        if address.is_loopback() {
            let judged = as_address()?;
            if !judged.level().stops() {
                return Some(judged);
            }
        }
        let mut latest = None;
        for mut chain in context.reach.names.of(address) {
            let name = chain.remove(0);
            chain.push(address.clone());
            let judged = context.judge_host(asker, name, chain)?;
            if context.is_settled(asker, &judged) {
                return Some(judged);
            }
            latest.get_or_insert(judged);
        }
        let judged = as_address()?;
        let is_denied = latest.as_ref().is_some_and(|named: &Judged| named.level() == shimgate_engine::Level::Deny);
        if context.is_settled(asker, &judged) && !is_denied { Some(judged) } else { latest.or(Some(judged)) }
    }
}

/// An address that is too short for its family is none that the kernel would take either.
fn of_no_host(address: &[u8]) -> nix::Result<Response> {
    match family(address) {
        None | Some(AF_UNSPEC | AF_NETLINK | AF_UNIX) => Ok(Response::Continue),
        Some(_) => Err(Errno::EAFNOSUPPORT),
    }
}
