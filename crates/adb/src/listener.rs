//! The port of `gatectl adb-gate`.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use socket2::SockRef;

use crate::stream::Stream;
use crate::{AdbGate, Client, Server};

pub struct Listener(TcpListener);

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Listener> {
        TcpListener::bind(address).map(Listener)
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Serves until it is closed.
    pub fn serve(&self, adb_gate: &Arc<AdbGate>, server: &Server) {
        loop {
            match self.0.accept().and_then(|(stream, _)| Stream::new(stream.into())) {
                Ok(stream) => {
                    let shared = adb_gate.clone();
                    let identify = move |stream: &Stream| {
                        let gate = (shared.gate)();
                        Client::of(stream, gate.settings.server.is_none().then_some(&gate.settings.log.path))
                    };
                    adb_gate.serve(stream, server.clone(), None, identify);
                }
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
                // There may be descriptors again once a client has gone.
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    /// Frees the port, and ends [`Listener::serve`].
    pub fn close(&self) {
        let _ = SockRef::from(&self.0).shutdown(std::net::Shutdown::Both);
    }
}
