//! A proxy that the run's variables name. It would take any code anywhere, so each request to it is judged on its way.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::RawFd;

use nix::errno::Errno;
use shimgate_engine::policy::rights::Charter;
use shimgate_engine::{Destination, Effect, Endpoint, Ground, Host};
use shimgate_gate::sys::seccomp::Response;

use super::http::{Body, Head, copy_chunks, malformed, read_lines};
use super::names::Names;
use super::swap::errno;
use super::{Asker, Handle, HeldAccess};

const FORBIDDEN: &[u8] = b"HTTP/1.1 403 Stopped by shimgate\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

pub(super) struct Proxy {
    endpoint: Endpoint,
    /// It is spoken to in plain HTTP, and not in SOCKS or over TLS.
    is_readable: bool,
}

impl Proxy {
    pub fn all(charter: &Charter) -> Vec<Proxy> {
        let variables = charter.data().proxy_variables.split_whitespace();
        variables.filter_map(|name| charter.configuration().variable(name)).flat_map(|url| Proxy::at(&url)).collect()
    }

    /// Clients disagree on the port of a proxy that is given none.
    fn at(url: &str) -> Vec<Proxy> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let Some(endpoint) = Endpoint::parse(rest.trim_end_matches('/')) else { return Vec::new() };
        let is_readable = scheme.eq_ignore_ascii_case("http");
        let ports = endpoint.port.map_or(vec![if is_readable { 80 } else { 443 }, 1080], |port| vec![port]);
        ports
            .into_iter()
            .map(|port| Proxy { endpoint: Endpoint { port: Some(port), ..endpoint.clone() }, is_readable })
            .collect()
    }

    pub fn is_among(&self, names: &[&str]) -> bool {
        matches!(&self.endpoint.host, Host::Name(own) if names.contains(&own.as_str()))
    }

    pub fn is_at(&self, names: &Names, address: &Endpoint) -> bool {
        let own = &self.endpoint;
        own.port == address.port
            && (own == address
                || own.is_loopback() && address.is_loopback()
                || names.of(address).iter().any(|chain| chain.contains(own)))
    }
}

impl HeldAccess<'_> {
    pub(super) fn connect_through(
        &self,
        proxy: &Proxy,
        socket: RawFd,
        address: SocketAddr,
        asker: Asker,
    ) -> nix::Result<Response> {
        let context = self.context;
        if !proxy.is_readable {
            let what = "a proxy whose requests the gate cannot read".to_owned();
            let destination =
                Destination::Power { address: proxy.endpoint.to_string(), effect: Effect::NetOther, what };
            let has_hosts = asker.rights().is_agent || asker.rights().has_hosts();
            let judged = context.judge(&asker, destination, if has_hosts { Ground::Service } else { Ground::None });
            let is_permitted = judged.is_some_and(|judged| context.permit(&asker, judged, true));
            return if is_permitted { Ok(Response::Continue) } else { Err(Errno::EACCES) };
        }
        let client = self.swap_stream(socket)?;
        let relay = Relay { handle: context.handle(), asker: asker.released(), proxy: address };
        std::thread::Builder::new().spawn(move || relay.serve(&client)).map_err(errno)?;
        Ok(Response::Return(0))
    }
}

/// Stands between one client and the proxy.
struct Relay {
    handle: Handle,
    asker: Asker,
    proxy: SocketAddr,
}

impl Relay {
    /// The next request, if it may be made. Otherwise the client has been told.
    fn next(&self, input: &mut BufReader<&TcpStream>) -> io::Result<Head> {
        let head = Head::parse(read_lines(input)?);
        let permit = |head: &Head| {
            self.handle.with(|context| {
                let judged = context.judge_host(&self.asker, head.endpoint.clone(), Vec::new());
                judged.is_some_and(|judged| context.permit(&self.asker, judged, true))
            })
        };
        head.filter(|head| permit(head) == Some(true)).ok_or_else(|| {
            let _ = input.get_mut().write_all(FORBIDDEN);
            io::ErrorKind::PermissionDenied.into()
        })
    }

    fn serve(&self, client: &TcpStream) -> io::Result<()> {
        let mut input = BufReader::new(client);
        let first = self.next(&mut input)?;
        let proxy = &TcpStream::connect(self.proxy)?;
        proxy.set_nodelay(true)?;
        let mut answers = BufReader::new(proxy);
        { proxy }.write_all(&first.bytes)?;
        let mut is_open = true;
        if first.body == Body::Tunnel {
            // Unless the tunnel is made, what the client sends next would be a request that nobody has judged.
            let answer = read_lines(&mut answers)?;
            is_open = answer.get("HTTP/1.1 ".len()) == Some(&b'2');
            { client }.write_all(&answer)?;
        }
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || {
                let _ = io::copy(&mut answers, &mut { client });
                let _ = client.shutdown(Shutdown::Write);
            })?;
            let sent = if is_open { self.pass_on(&mut input, proxy, first.body) } else { Ok(()) };
            let _ = proxy.shutdown(Shutdown::Write);
            sent
        })
    }

    /// Passes on the rest of a request, and then each later one.
    fn pass_on(&self, input: &mut BufReader<&TcpStream>, mut proxy: &TcpStream, mut body: Body) -> io::Result<()> {
        loop {
            match body {
                Body::Tunnel => return io::copy(input, &mut proxy).map(drop),
                Body::Length(length) => drop(io::copy(&mut input.take(length), &mut proxy)?),
                Body::Chunked => copy_chunks(input, &mut proxy)?,
            }
            let head = self.next(input)?;
            if head.body == Body::Tunnel {
                return Err(malformed());
            }
            proxy.write_all(&head.bytes)?;
            body = head.body;
        }
    }
}
