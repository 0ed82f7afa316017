//! Stands between adb's clients and its server, and admits each request as the call of adb that would send it.
//!
//! ```text
//! client ──▶ session ──▶ admission ──▶ server ──▶ device
//!               ├─ sync        each file
//!               └─ fed_shell   each statement
//! ```
//!
//! A connection comes from the [`Listener`] of `gatectl adb-gate`, or from a supervisor through [`Steering`].

mod address;
mod admission;
mod client;
mod fed_shell;
mod listener;
mod made;
pub mod protocol;
mod relay;
mod server;
mod session;
mod sockets;
mod steering;
mod stream;
mod sync;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shimgate_gate::Gate;

pub use self::address::{Address, USUAL_PORT};
pub use self::client::Client;
pub use self::listener::Listener;
use self::protocol::frame;
pub use self::server::Server;
use self::session::Session;
pub use self::sockets::is_listened_on;
pub use self::steering::{Direction, Steering};
use self::stream::Stream;

/// One more is turned away.
const MOST_CLIENTS: usize = 512;

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What all connections share.
pub struct AdbGate {
    /// This gives the gate as it is now, since a `gatectl sync` may come at any time.
    gate: Box<dyn Fn() -> Arc<Gate> + Send + Sync>,
    made: made::Made,
    clients: AtomicUsize,
}

/// A client's connection, which counts towards [`MOST_CLIENTS`] for as long as this lives.
struct Seat(Arc<AdbGate>);

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.clients.fetch_sub(1, SeqCst);
    }
}

impl AdbGate {
    pub fn new(gate: Box<dyn Fn() -> Arc<Gate> + Send + Sync>) -> Arc<AdbGate> {
        Arc::new(AdbGate { gate, made: made::Made::default(), clients: AtomicUsize::default() })
    }

    /// Serves one connection in a thread of its own. `upstream` is one to `server`, if that has been made already.
    fn serve(
        self: &Arc<AdbGate>,
        stream: Stream,
        server: Server,
        upstream: Option<Stream>,
        identify: impl Fn(&Stream) -> Client + Send + Sync + 'static,
    ) {
        let seat = Seat(self.clone());
        if self.clients.fetch_add(1, SeqCst) >= MOST_CLIENTS {
            let _ = stream.send(&frame::failure(&format!("shimgate: the adb gate already has {MOST_CLIENTS} clients")));
            return;
        }
        // If there can be no more threads, the connection is closed.
        let _ = std::thread::Builder::new().spawn(move || {
            let seat = seat;
            Session::new(&seat.0, &stream, &server, upstream, &identify).run();
        });
    }
}
