//! Where an adb server listens.

use std::fmt;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use socket2::SockAddr;

pub const USUAL_PORT: u16 = 5037;
const PATH_PREFIX: &str = "localfilesystem:";
const ABSTRACT_PREFIX: &str = "localabstract:";

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Tcp(SocketAddr),
    /// An abstract name starts with a NUL.
    Unix(PathBuf),
}

impl Address {
    pub fn loopback(port: u16) -> Address {
        Address::Tcp((Ipv4Addr::LOCALHOST, port).into())
    }

    /// `HOST:PORT`, a port, or what adb's `-L` takes. adb prefers IPv4, and so does this.
    pub fn parse(text: &str) -> io::Result<Address> {
        if let Some(address) = Address::without_lookup(text) {
            return Ok(address);
        }
        let found = text.strip_prefix("tcp:").unwrap_or(text).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        found.map(Address::Tcp).ok_or(io::ErrorKind::NotFound.into())
    }

    /// The same, for text that needs no name to be resolved.
    pub(crate) fn without_lookup(text: &str) -> Option<Address> {
        if let Some(path) = text.strip_prefix(PATH_PREFIX).or(text.strip_prefix("local:")) {
            return Some(Address::Unix(path.into()));
        } else if let Some(name) = text.strip_prefix(ABSTRACT_PREFIX) {
            return Some(Address::Unix(format!("\0{name}").into()));
        }
        let text = text.strip_prefix("tcp:").unwrap_or(text);
        let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
        port.map(Address::loopback).or_else(|_| text.parse().map(Address::Tcp)).ok()
    }

    /// The server of a client that has these variables.
    pub fn by_variables(variable: impl Fn(&str) -> Option<String>) -> io::Result<Address> {
        let given = |name| variable(name).filter(|value| !value.is_empty());
        let host = given("ANDROID_ADB_SERVER_ADDRESS").unwrap_or("localhost".into());
        let port = given("ANDROID_ADB_SERVER_PORT").unwrap_or(USUAL_PORT.to_string());
        Address::parse(&given("ADB_SERVER_SOCKET").unwrap_or(format!("{host}:{port}")))
    }

    pub fn port(&self) -> Option<u16> {
        match self {
            Address::Tcp(address) => Some(address.port()),
            Address::Unix(_) => None,
        }
    }

    /// Whether a connection to it stays on this machine's loopback.
    pub fn is_loopback(&self) -> bool {
        matches!(self, Address::Tcp(address) if address.ip().to_canonical().is_loopback() || address.ip().is_unspecified())
    }

    /// As adb's `-L` takes it.
    pub fn spec(&self) -> String {
        match self {
            Address::Tcp(address) if self.is_loopback() => format!("tcp:{}", address.port()),
            Address::Tcp(address) => format!("tcp:{address}"),
            Address::Unix(_) => self.to_string(),
        }
    }

    pub(crate) fn socket_address(&self) -> io::Result<SockAddr> {
        match self {
            Address::Tcp(address) => Ok((*address).into()),
            Address::Unix(path) => SockAddr::unix(path),
        }
    }

    /// The argument of a `connect`, as Linux lays it out.
    pub fn from_bytes(bytes: &[u8]) -> Option<Address> {
        let (family, rest) = bytes.split_first_chunk()?;
        let port = rest.first_chunk().map(|port| u16::from_be_bytes(*port));
        match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => Some(Address::Tcp((*rest.get(2..)?.first_chunk::<4>()?, port?).into())),
            libc::AF_INET6 => Some(Address::Tcp((*rest.get(6..)?.first_chunk::<16>()?, port?).into())),
            libc::AF_UNIX => {
                let end = if *rest.first()? == 0 { None } else { rest.iter().position(|&byte| byte == 0) };
                let path = shimgate_engine::text::from_bytes(&rest[..end.unwrap_or(rest.len())]);
                Some(Address::Unix(shimgate_gate::to_path(&path)))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Address::Tcp(address) => address.fmt(out),
            Address::Unix(path) => match path.to_string_lossy().strip_prefix('\0') {
                Some(name) => write!(out, "{ABSTRACT_PREFIX}{name}"),
                None => write!(out, "{PATH_PREFIX}{}", path.display()),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_adbs_spellings_is_read() {
        for (text, expected) in [
            ("6000", "127.0.0.1:6000"),
            ("tcp:6000", "127.0.0.1:6000"),
            ("tcp:localhost:6000", "127.0.0.1:6000"),
            ("[::1]:6000", "[::1]:6000"),
            ("local:/a/b", "localfilesystem:/a/b"),
            ("localabstract:a", "localabstract:a"),
        ] {
            assert_eq!(Address::parse(text).unwrap().to_string(), expected);
        }
        assert!(Address::parse("70000").is_err());
    }
}
