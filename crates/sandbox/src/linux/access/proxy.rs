//! A proxy that the run's variables name. It would take any code anywhere, so each request to it is judged on its way.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::RawFd;

use nix::errno::Errno;
use shimgate_engine::policy::rights::Charter;
use shimgate_engine::{Destination, Effect, Endpoint, Ground, Host};
use shimgate_gate::sys::seccomp::Response;

use super::names::Names;
use super::swap::errno;
use super::{Asker, Handle, HeldAccess};

const MOST_HEAD_BYTES: u64 = 64 << 10;
const MOST_HEADERS: usize = 200;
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

/// The start of a request.
#[derive(Debug, PartialEq)]
struct Head {
    bytes: Vec<u8>,
    endpoint: Endpoint,
    body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Body {
    Length(u64),
    Chunked,
    /// The request is a `CONNECT`.
    Tunnel,
}

fn malformed() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

fn read_line(input: &mut impl BufRead, bytes: &mut Vec<u8>) -> io::Result<bool> {
    let start = bytes.len();
    input.take(MOST_HEAD_BYTES.saturating_sub(start as u64)).read_until(b'\n', bytes)?;
    match &bytes[start..] {
        b"\r\n" | b"\n" => Ok(false),
        [.., b'\n'] => Ok(true),
        _ => Err(malformed()),
    }
}

/// The lines up to an empty one, and that one too.
fn read_lines(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while read_line(input, &mut bytes)? {}
    Ok(bytes)
}

impl Head {
    /// Nothing if the proxy could take it for a request to another host, or of another length.
    fn parse(bytes: Vec<u8>) -> Option<Head> {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&bytes).ok()?.is_complete().then_some(())?;
        let values = |name: &str| {
            let named = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
            Vec::from_iter(named.map(|header| String::from_utf8_lossy(header.value).to_ascii_lowercase()))
        };
        let body = match (&values("content-length")[..], &values("transfer-encoding")[..]) {
            _ if request.method? == "CONNECT" => Body::Tunnel,
            ([], []) => Body::Length(0),
            ([length], []) => Body::Length(length.parse().ok()?),
            ([], [coding]) if coding == "chunked" => Body::Chunked,
            _ => return None,
        };
        let (authority, usual_port) = match request.path?.split_once("://") {
            None if body == Body::Tunnel => (request.path?, 443),
            Some(("https", rest)) => (rest.split(['/', '?']).next()?, 443),
            Some((_, rest)) => (rest.split(['/', '?']).next()?, 80),
            None => return None,
        };
        let endpoint = Endpoint::parse(authority).filter(|_| !authority.contains(['\\', '#', '/', '%']))?;
        let endpoint = Endpoint { port: endpoint.port.or(Some(usual_port)), ..endpoint };
        Some(Head { bytes, endpoint, body })
    }
}

fn copy_chunks(input: &mut impl BufRead, output: &mut impl Write) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        read_line(input, &mut line)?;
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
            return Err(malformed());
        };
        output.write_all(&line)?;
        if size == 0 {
            return output.write_all(&read_lines(input)?);
        }
        io::copy(&mut input.take(size.saturating_add(2)), output)?;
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

pub fn read_untrusted(mut bytes: &[u8]) {
    let _ = read_lines(&mut bytes).map(Head::parse);
    let _ = copy_chunks(&mut bytes, &mut io::sink());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_names_one_host_and_has_one_length() {
        for (start, expected) in [
            ("CONNECT a.example:22 HTTP/1.1", Some(("a.example:22", Body::Tunnel))),
            ("GET http://A.example/x?y HTTP/1.1", Some(("a.example:80", Body::Length(0)))),
            ("PUT http://[::1]:8/ HTTP/1.1\r\nContent-Length: 5", Some(("[::1]:8", Body::Length(5)))),
            ("POST https://a.example HTTP/1.1\r\nTransfer-Encoding: Chunked", Some(("a.example:443", Body::Chunked))),
            ("GET /x HTTP/1.1\r\nHost: a.example", None),
            ("GET http://a.example\\@b.example/ HTTP/1.1", None),
            ("GET http://a.example#@b.example/ HTTP/1.1", None),
            ("PUT http://a.example/ HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked", None),
            ("PUT http://a.example/ HTTP/1.1\r\nContent-Length: 5\r\nContent-Length: 6", None),
        ] {
            let head = Head::parse(format!("{start}\r\n\r\n").into_bytes());
            let found = head.map(|head| (head.endpoint.to_string(), head.body));
            assert_eq!(found, expected.map(|(endpoint, body)| (endpoint.to_owned(), body)), "{start}");
        }
    }

    #[test]
    fn a_head_past_its_limit_is_refused() {
        let head = |length: u64| format!("{}\n\n", "a".repeat(length as usize - 2));
        assert!(read_lines(&mut head(MOST_HEAD_BYTES).as_bytes()).is_ok());
        assert!(read_lines(&mut head(MOST_HEAD_BYTES + 1).as_bytes()).is_err());
    }

    #[test]
    fn chunks_end_where_the_next_request_starts() {
        let mut input = &b"2\r\nab\r\n0\r\nTrailer: x\r\n\r\nGET"[..];
        let mut output = Vec::new();
        copy_chunks(&mut input, &mut output).unwrap();
        assert_eq!((input, &output[..]), (&b"GET"[..], &b"2\r\nab\r\n0\r\nTrailer: x\r\n\r\n"[..]));
    }
}
