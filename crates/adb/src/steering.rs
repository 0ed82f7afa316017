//! What becomes of each `connect` in a run with `--adb-gate`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use shimgate_engine::pattern;
use shimgate_gate::process;
use socket2::{SockAddr, Socket, Type};

use crate::client::adb_words;
use crate::stream::{DEADLINE, Stream};
use crate::{AdbGate, Address, Client, Server, USUAL_PORT, locked, sockets};

/// Maestro looks for a server here too.
const SECOND_PORT: u16 = 5038;
/// An emulator's adbd is on one of the odd ones. Other programs use them too, as Prisma Studio does 5555.
const EMULATOR_PORTS: RangeInclusive<u16> = 5555..=5683;
const EMULATORS: [&str; 4] = ["adbd", "qemu-system*", "emulator*", "crosvm"];
/// For this long the list of devices is not asked for again.
const FRESH: Duration = Duration::from_secs(1);

pub enum Direction {
    /// It has nothing to do with adb.
    Elsewhere,
    ToServer,
    ToDevice,
}

/// The address at which a server really is, if a `gatectl adb-gate` has taken its place.
pub type Moved = Box<dyn Fn(&Address) -> Option<Address> + Send + Sync>;

pub struct Steering {
    adb_gate: Arc<AdbGate>,
    moved: Moved,
    /// The usual servers, and each that a process of the run has named.
    servers: Mutex<Vec<Address>>,
    devices: Mutex<Option<Devices>>,
}

struct Devices {
    addresses: Vec<Address>,
    listed: Instant,
}

/// The servers that a process's variables name, and its words if it is adb. A host's name is not looked up, so a port
/// stands for itself on any host.
fn named_servers(words: &[String], variables: &[String]) -> Vec<Address> {
    let by_variable = variables.iter().filter_map(|entry| {
        entry.strip_prefix("ANDROID_ADB_SERVER_PORT=").or(entry.strip_prefix("ADB_SERVER_SOCKET="))
    });
    // The options of a subcommand, such as `shell am start -P`, come after a word that is neither an option nor a value.
    let is_global = |pair: &&[String]| pair.iter().any(|word| word.starts_with('-'));
    let by_option = words.windows(2).take_while(is_global).filter_map(|pair| match (&*pair[0], &*pair[1]) {
        ("-P" | "-L", value) => Some(value),
        (_, word) => word.strip_prefix("-P"),
    });
    let address =
        |text: &str| Address::without_lookup(text).or_else(|| Address::without_lookup(text.rsplit(':').next()?));
    by_variable.chain(by_option).filter_map(address).collect()
}

fn is_same_server(known: &Address, address: &Address) -> bool {
    known == address || known.port().is_some() && known.port() == address.port()
}

/// Where the server has connected to a device that has this serial.
fn address_of(serial: &str) -> Option<Address> {
    match serial.strip_prefix("emulator-") {
        Some(console) => Some(Address::loopback(console.parse::<u16>().ok()?.checked_add(1)?)),
        None if serial.contains(':') => Address::without_lookup(serial),
        None => None,
    }
}

impl Steering {
    pub fn new(adb_gate: Arc<AdbGate>, moved: Moved) -> Steering {
        let mut servers = vec![Address::loopback(USUAL_PORT), Address::loopback(SECOND_PORT)];
        servers.extend(named_servers(&[], &process::listed(std::process::id(), "environ")));
        let private = Vec::from_iter(servers.iter().filter_map(&moved));
        servers.extend(private);
        Steering { adb_gate, moved, servers: Mutex::new(servers), devices: Mutex::default() }
    }

    pub fn direction(&self, pid: u32, address: &Address) -> Direction {
        let words = adb_words(pid).unwrap_or_default();
        let is_known = |servers: &[Address]| servers.iter().any(|known| is_same_server(known, address));
        if !words.is_empty() || !is_known(&locked(&self.servers)) {
            let named = named_servers(&words, &process::listed(pid, "environ"));
            let mut servers = locked(&self.servers);
            for server in named {
                if !servers.contains(&server) {
                    servers.push(server);
                }
            }
        }
        // A server that was started inside the run has to reach its devices.
        let is_server = words.iter().any(|word| word == "server") && !words.iter().any(|word| word == "shell");
        let direction = if is_known(&locked(&self.servers)) {
            Direction::ToServer
        } else if !is_server && self.is_device(address) {
            return Direction::ToDevice;
        } else {
            return Direction::Elsewhere;
        };
        // It may be about to connect a device.
        locked(&self.devices).take();
        direction
    }

    fn is_device(&self, address: &Address) -> bool {
        let Address::Tcp(target) = *address else { return false };
        let may_be_emulator =
            address.is_loopback() && EMULATOR_PORTS.contains(&target.port()) && target.port() % 2 == 1;
        let is_emulator = |program: String| EMULATORS.iter().any(|name| pattern::matches(name, &program));
        let is_it = |device: &Address| match device {
            Address::Tcp(own) if own.port() == target.port() => {
                own.ip() == target.ip().to_canonical() || device.is_loopback() && address.is_loopback()
            }
            _ => false,
        };
        self.device_addresses().iter().any(is_it)
            || may_be_emulator && sockets::listening_program(target).is_some_and(is_emulator)
    }

    fn device_addresses(&self) -> Vec<Address> {
        let mut devices = locked(&self.devices);
        if let Some(known) = devices.as_ref().filter(|known| known.listed.elapsed() < FRESH) {
            return known.addresses.clone();
        }
        // Others go by the old list meanwhile, so that a server which has stalled holds up only this connection.
        let old = devices.take().map(|known| known.addresses).unwrap_or_default();
        *devices = Some(Devices { addresses: old, listed: Instant::now() + DEADLINE });
        drop(devices);
        let mut servers = locked(&self.servers).clone();
        servers.retain(|server| server.port() != Some(SECOND_PORT));
        let serials =
            servers.iter().flat_map(|server| Server::at((self.moved)(server).unwrap_or(server.clone())).devices());
        let addresses = Vec::from_iter(serials.filter_map(|serial| address_of(&serial)));
        *locked(&self.devices) = Some(Devices { addresses: addresses.clone(), listed: Instant::now() });
        addresses
    }

    /// Connects a client's `socket` to the gate, in place of the server at `address`. The result is what its own `connect`
    /// is to give, so with no server there adb starts one, as it always does. Nothing means that the call is to go ahead.
    pub fn take_over(&self, socket: OwnedFd, address: &Address, client: Client) -> Option<io::Result<()>> {
        let socket = Socket::from(socket);
        if socket.r#type().ok()? != Type::STREAM || socket.peer_addr().is_ok() {
            return None;
        }
        let reach = |address: Address| Ok((Stream::connect(&address)?, Server::at(address)));
        let private = (self.moved)(address).and_then(|private| reach(private).ok());
        Some(private.map_or_else(|| reach(address.clone()), io::Result::Ok).and_then(|(upstream, server)| {
            let (stream, result) = pair_with(&socket, address)?;
            self.adb_gate.serve(stream, server, Some(upstream), move |_| client.clone());
            result
        }))
    }
}

/// Connects `socket` to a listener that lasts only for that. Gives the other end, and what `connect` said: for a socket that
/// does not block, that it is in progress.
fn pair_with(socket: &Socket, address: &Address) -> io::Result<(Stream, io::Result<()>)> {
    let here = match address {
        Address::Tcp(address) if address.is_ipv4() => SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into(),
        Address::Tcp(address) if address.ip().to_canonical().is_ipv4() => {
            SocketAddr::from((IpAddr::from(Ipv4Addr::LOCALHOST.to_ipv6_mapped()), 0)).into()
        }
        Address::Tcp(_) => SocketAddr::from((Ipv6Addr::LOCALHOST, 0)).into(),
        // The kernel picks a name.
        Address::Unix(_) => SockAddr::unix("")?,
    };
    let listener = Socket::new(here.domain(), Type::STREAM, None)?;
    listener.bind(&here)?;
    listener.listen(1)?;
    listener.set_read_timeout(Some(DEADLINE))?;
    let result = match socket.connect(&listener.local_addr()?) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
        result => result,
    };
    let (accepted, peer) = listener.accept()?;
    if peer.as_socket().map(|peer| peer.port()) != socket.local_addr()?.as_socket().map(|own| own.port()) {
        return Err(io::ErrorKind::ConnectionAborted.into());
    }
    Ok((Stream::new(accepted)?, result))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_by_adbs_own_options_and_by_variables() {
        for (words, variables, expected) in [
            ("adb -P 6000 devices", "", "127.0.0.1:6000"),
            ("adb -s a -P6000 devices", "", "127.0.0.1:6000"),
            ("adb -L tcp:lab:6000 fork-server server", "", "127.0.0.1:6000"),
            ("adb -s a shell am start -P 7", "", ""),
            ("", "A=1 ADB_SERVER_SOCKET=localfilesystem:/a", "localfilesystem:/a"),
        ] {
            let split = |text: &str| Vec::from_iter(text.split(' ').map(String::from));
            let found = Vec::from_iter(named_servers(&split(words), &split(variables)).iter().map(Address::to_string));
            assert_eq!(found.join(" "), expected, "{words}");
        }
    }
}
