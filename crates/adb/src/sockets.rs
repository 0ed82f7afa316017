//! Who has a TCP socket on this machine, as Linux's `sock_diag(7)` and `/proc` tell. Nothing here connects to it.

use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Mutex;

use shimgate_gate::process;
use socket2::{Domain, Protocol, Socket, Type};

use crate::locked;

const AF_NETLINK: i32 = 16;
const NETLINK_SOCK_DIAG: i32 = 4;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const REQUEST_BYTES: u32 = 72;
/// Where an answer has the socket's account and its inode.
const UID_AT: usize = 80;
const INODE_AT: usize = 84;
/// How many owners are tried before all other processes are.
const MOST_RECENT: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub uid: u32,
    /// It is 0 once every process has closed the socket.
    pub inode: u32,
}

fn padded(address: IpAddr) -> [u8; 16] {
    let mut bytes = [0; 16];
    match address {
        IpAddr::V4(address) => bytes[..4].copy_from_slice(&address.octets()),
        IpAddr::V6(address) => bytes = address.octets(),
    }
    bytes
}

/// The socket at `local` that is connected to `remote`, or else the one that listens there.
pub(crate) fn find(local: SocketAddr, remote: SocketAddr) -> Option<Found> {
    let family = if local.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let is_request: u16 = 1;
    let request: [&[u8]; 12] = [
        &REQUEST_BYTES.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &is_request.to_ne_bytes(),
        &[0; 8],
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        // In any state.
        &[0xff; 4],
        &local.port().to_be_bytes(),
        &remote.port().to_be_bytes(),
        &padded(local.ip()),
        &padded(remote.ip()),
        // On any interface, and with any cookie.
        &[0; 4],
        &[0xff; 8],
    ];
    let kernel = Socket::new(Domain::from(AF_NETLINK), Type::DGRAM, Some(Protocol::from(NETLINK_SOCK_DIAG)));
    let kernel = kernel.ok().filter(|_| cfg!(target_os = "linux"))?;
    kernel.send(&request.concat()).ok()?;
    let mut answer = [0; 512];
    let length = (&kernel).read(&mut answer).ok()?;
    let number = |at: usize| Some(u32::from_ne_bytes(*answer[..length].get(at..)?.first_chunk()?));
    let is_found = answer[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes();
    is_found.then_some(Found { uid: number(UID_AT)?, inode: number(INODE_AT)? })
}

fn listener(address: SocketAddr) -> Option<Found> {
    let ip = address.ip().to_canonical();
    let nowhere = if ip.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
    find((ip, address.port()).into(), (nowhere, 0).into())
}

pub fn is_listened_on(address: SocketAddr) -> bool {
    listener(address).is_some()
}

/// The name of the program that listens at `address`.
pub(crate) fn listening_program(address: SocketAddr) -> Option<String> {
    process::program_name(owner(listener(address)?)?)
}

/// A client is usually the newest process, or one that has connected before.
pub(crate) fn owner(socket: Found) -> Option<u32> {
    static RECENT: Mutex<Vec<u32>> = Mutex::new(Vec::new());

    let link = format!("socket:[{}]", socket.inode);
    let has_it = |pid: &u32| {
        let mut descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        descriptors.any(|descriptor| descriptor.path().read_link().is_ok_and(|target| target.as_os_str() == &*link))
    };
    let known = locked(&RECENT).clone();
    let others = std::iter::once_with(process::all).flat_map(|all| all.into_iter().rev());
    let pid = known.into_iter().chain(others).filter(|&pid| pid != std::process::id()).find(has_it)?;
    let mut recent = locked(&RECENT);
    recent.retain(|&other| other != pid && process::status(other).is_some());
    recent.insert(0, pid);
    recent.truncate(MOST_RECENT);
    Some(pid)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_socket_is_found_until_it_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let client = TcpStream::connect(address).unwrap();
        let (_accepted, peer) = listener.accept().unwrap();
        let found = find(peer, address).unwrap();
        assert!(found.inode != 0 && found.uid == nix::unistd::getuid().as_raw() && is_listened_on(address));
        drop((client, listener));
        assert!(find(peer, address).is_none_or(|found| found.inode == 0) && !is_listened_on(address));
    }
}
