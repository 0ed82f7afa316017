//! One query: its name is judged, and then the real resolver is asked.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use shimgate_engine::{Endpoint, Level};

use super::message::{self, Refusal};
use crate::linux::access::names::host;
use crate::linux::access::{Asker, Context, Handle};

/// A C library gives up on a resolver after this long.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Client {
    pub asker: Asker,
    /// The resolver that it meant to ask.
    pub resolver: SocketAddr,
}

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Udp,
    Tcp,
}

fn read_framed(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 2];
    stream.read_exact(&mut length)?;
    let mut message = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut message)?;
    Ok(message)
}

fn write_framed(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(message.len() as u16).to_be_bytes(), message].concat())
}

impl Client {
    pub fn answer_datagram(&self, handle: Handle, query: &[u8]) -> Option<Vec<u8>> {
        handle.with(|context| self.answer(context, query, Transport::Udp))?
    }

    pub fn serve_stream(&self, handle: Handle, mut stream: TcpStream) -> Option<()> {
        loop {
            let query = read_framed(&mut stream).ok()?;
            let reply = handle.with(|context| self.answer(context, &query, Transport::Tcp))??;
            write_framed(&mut stream, &reply).ok()?;
        }
    }

    fn answer(&self, context: Context, query: &[u8], transport: Transport) -> Option<Vec<u8>> {
        let name = message::asked_name(query).ok_or(Refusal::NoSuchName);
        let reply = name.and_then(|name| {
            self.permit(context, &name, transport)?;
            let reply = self.forward(query, transport).map_err(|_| Refusal::Failure)?;
            note(context, &name, &reply);
            Ok(reply)
        });
        reply.map_or_else(|refusal| message::refuse(query, refusal), Some)
    }

    fn permit(&self, context: Context, name: &str, transport: Transport) -> Result<(), Refusal> {
        let names = &context.reach.names;
        let readings = names.readings(name);
        if name.ends_with(".arpa") {
            // Programs look their peers up in passing, and do without. Whoever owns a public address would see the query.
            let is_private =
                message::reversed(name).is_some_and(|ip| !Endpoint::of_address(ip.into(), None).is_public());
            return if is_private { Ok(()) } else { Err(Refusal::NoSuchName) };
        } else if readings.iter().any(|name| name.rsplit('.').next() == Some("invalid")) {
            return Err(Refusal::NoSuchName);
        } else if names.is_this_machine(name) || context.reach.proxies.iter().any(|proxy| proxy.is_among(&readings)) {
            return Ok(());
        }
        let judge =
            |name: &&str| context.judge_host(&self.asker, Endpoint { host: host(name)?, port: None }, Vec::new());
        let mut judged = readings.iter().map(judge).collect::<Option<Vec<_>>>().ok_or(Refusal::NoSuchName)?;
        let denied = judged.iter().position(|judged| judged.level() == Level::Deny);
        let settled = judged.iter().position(|judged| context.is_settled(&self.asker, judged));
        let is_unattended = context.book.policy.preset.unattended;
        let judged = judged.swap_remove(denied.filter(|_| !is_unattended).or(settled).unwrap_or(0));
        // A client gives up on UDP within seconds. Told that the answer is too long, it asks again over TCP, and waits.
        if transport == Transport::Udp && context.is_worth_waiting(&self.asker, &judged) {
            return Err(Refusal::Truncated);
        }
        if context.permit(&self.asker, judged, transport == Transport::Tcp) { Ok(()) } else { Err(Refusal::NoSuchName) }
    }

    fn forward(&self, query: &[u8], transport: Transport) -> io::Result<Vec<u8>> {
        let reply = self.forward_datagram(query)?;
        // The client may be on TCP only because the stub has sent it there, and the resolver may have none.
        let is_truncated = reply.get(2).is_some_and(|flags| flags & 2 != 0);
        if transport == Transport::Udp || !is_truncated {
            return Ok(reply);
        }
        let mut stream = TcpStream::connect_timeout(&self.resolver, TIMEOUT)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        write_framed(&mut stream, query)?;
        read_framed(&mut stream)
    }

    fn forward_datagram(&self, query: &[u8]) -> io::Result<Vec<u8>> {
        let socket = match self.resolver {
            SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?,
            SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?,
        };
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.connect(self.resolver)?;
        socket.send(query)?;
        let mut reply = vec![0; u16::MAX.into()];
        let length = socket.recv(&mut reply)?;
        reply.truncate(length);
        Ok(reply)
    }
}

fn note(context: Context, name: &str, reply: &[u8]) {
    let names = &context.reach.names;
    let resolved = message::resolved(reply);
    let aliases = Vec::from_iter(resolved.aliases.iter().filter_map(|alias| host(alias)));
    for reading in names.readings(name).into_iter().rev().filter_map(host) {
        for &address in &resolved.addresses {
            names.note(address, [std::slice::from_ref(&reading), &aliases].concat());
        }
    }
}
