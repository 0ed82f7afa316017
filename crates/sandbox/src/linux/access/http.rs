//! Reads a request to an HTTP proxy as far as its host and its length.

use std::io::{self, BufRead, Read, Write};

use shimgate_engine::Endpoint;

const MOST_HEAD_BYTES: u64 = 64 << 10;
const MOST_HEADERS: usize = 200;

/// The start of a request.
#[derive(Debug, PartialEq)]
pub struct Head {
    pub bytes: Vec<u8>,
    pub endpoint: Endpoint,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    Length(u64),
    Chunked,
    /// The request is a `CONNECT`.
    Tunnel,
}

pub fn malformed() -> io::Error {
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
pub fn read_lines(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while read_line(input, &mut bytes)? {}
    Ok(bytes)
}

impl Head {
    /// Nothing if the proxy could take it for a request to another host, or of another length.
    pub fn parse(bytes: Vec<u8>) -> Option<Head> {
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

pub fn copy_chunks(input: &mut impl BufRead, output: &mut impl Write) -> io::Result<()> {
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
    fn one_header_too_many_is_refused() {
        let head = |count| format!("GET http://a.example/ HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(count));
        assert!(Head::parse(head(MOST_HEADERS).into_bytes()).is_some());
        assert!(Head::parse(head(MOST_HEADERS + 1).into_bytes()).is_none());
    }

    #[test]
    fn chunks_end_where_the_next_request_starts() {
        let mut input = &b"2\r\nab\r\n0\r\nTrailer: x\r\n\r\nGET"[..];
        let mut output = Vec::new();
        copy_chunks(&mut input, &mut output).unwrap();
        assert_eq!((input, &output[..]), (&b"GET"[..], &b"2\r\nab\r\n0\r\nTrailer: x\r\n\r\n"[..]));
    }
}
