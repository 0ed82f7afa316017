//! Moves the real adb server to a private socket, and back.
//!
//! A server cannot change its address, so it is ended and another is started. That one is given the first one's network
//! devices and forwards.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use shimgate_adb::{Address, Listener, Server};
use shimgate_gate::sys;
use tempfile::TempDir;

use super::{moved, signs};
use crate::spec::{GateSpec, Homes};

const PATIENCE: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(20);
/// A server that keeps ending is started again no more often than this.
const BETWEEN_STARTS: Duration = Duration::from_secs(1);

pub(super) struct Takeover {
    pub server: Server,
    adb: PathBuf,
    port: u16,
    homes: Homes,
    is_ending: Arc<AtomicBool>,
    keeper: JoinHandle<()>,
    _directory: TempDir,
}

/// What a server has been told, and a new one has to be told again.
#[derive(Default)]
struct Setup {
    devices: Vec<String>,
    /// Each is a serial and two ends, with spaces between.
    forwards: Vec<String>,
}

impl Setup {
    fn of(server: &Server) -> Setup {
        let forwards = server.query("host:list-forward").ok().and_then(Result::ok).unwrap_or_default();
        Setup { devices: server.devices(), forwards: forwards.lines().map(str::to_owned).collect() }
    }

    fn restore(&self, server: &Server, warnings: &mut Vec<String>) {
        for address in self.devices.iter().filter(|serial| serial.contains(':')) {
            let _ = server.query(&format!("host:connect:{address}"));
        }
        let missing = || {
            let present = server.devices();
            Vec::from_iter(self.devices.iter().filter(|serial| !present.contains(serial)))
        };
        until(|| missing().is_empty().then_some(()));
        warnings.extend(missing().iter().map(|serial| format!("the device {serial} has not come back")));
        for forward in &self.forwards {
            let [serial, near, far] = Vec::from_iter(forward.split(' '))[..] else { continue };
            if !matches!(server.order(&format!("host-serial:{serial}:forward:{near};{far}")), Ok(Ok(()))) {
                warnings.push(format!("the forward from {near} to {far} on {serial} is lost"));
            }
        }
    }
}

fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            None if started.elapsed() < PATIENCE => std::thread::sleep(TICK),
            done => return done,
        }
    }
}

fn is_running(server: &Server) -> bool {
    matches!(server.query("host:version"), Ok(Ok(_)))
}

fn adb_at(adb: &PathBuf, address: &Address) -> Command {
    let mut command = Command::new(adb);
    command.arg("-L").arg(address.spec()).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

impl Takeover {
    pub fn begin(spec: &GateSpec, address: SocketAddr, warnings: &mut Vec<String>) -> Result<(Takeover, Listener)> {
        let adb = signs::real_adb(spec)
            .context("cannot find adb on PATH or in an Android SDK; --upstream names a server that is running")?;
        let base = dirs::runtime_dir().filter(|base| base.is_dir()).unwrap_or_else(std::env::temp_dir);
        let directory = tempfile::Builder::new()
            .prefix("shimgate-adb-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(base)?;
        let socket = directory.path().join("server");
        let old = Server::at(Address::Tcp(address));
        let mut setup = Setup::default();
        let listener = match Listener::bind(address) {
            Ok(listener) => listener,
            Err(_) if is_running(&old) => {
                setup = Setup::of(&old);
                if let Ok(Err(refusal)) = old.order("host:kill") {
                    bail!("the adb server on {address} will not end: {refusal}");
                }
                until(|| Listener::bind(address).ok())
                    .with_context(|| format!("the adb server on {address} has not given up its port"))?
            }
            Err(error) => {
                return Err(error)
                    .with_context(|| format!("cannot listen on {address}, and no adb server answers there"));
            }
        };
        let server = Server { address: Address::Unix(socket.clone()), is_kept_running: true };
        let is_ending = Arc::<AtomicBool>::default();
        let keeper = keep_running(adb_at(&adb, &server.address), socket.clone(), is_ending.clone())?;
        let homes = spec.policy_spec.homes.clone();
        let takeover = Takeover { server, adb, port: address.port(), homes, is_ending, keeper, _directory: directory };
        let started = match is_running(&takeover.server) {
            true => moved::note(&takeover.homes, takeover.port, socket),
            false => Err(anyhow::anyhow!(
                "{} does not start a server on {}",
                takeover.adb.display(),
                takeover.server.address
            )),
        };
        if let Err(error) = started {
            drop(listener);
            takeover.put_back(&setup, warnings)?;
            return Err(error);
        }
        setup.restore(&takeover.server, warnings);
        Ok((takeover, listener))
    }

    /// The port must be free by now.
    pub fn end(self, warnings: &mut Vec<String>) -> Result<()> {
        let setup = Setup::of(&self.server);
        self.put_back(&setup, warnings)
    }

    fn put_back(self, setup: &Setup, warnings: &mut Vec<String>) -> Result<()> {
        moved::forget(&self.homes, self.port);
        self.is_ending.store(true, SeqCst);
        self.keeper.thread().unpark();
        let _ = self.keeper.join();
        let usual = Server::at(Address::loopback(self.port));
        let started = sys::detach(adb_at(&self.adb, &usual.address).arg("start-server")).status();
        ensure!(
            started.is_ok() && until(|| is_running(&usual).then_some(())).is_some(),
            "cannot start the adb server again; run `adb start-server`"
        );
        setup.restore(&usual, warnings);
        Ok(())
    }
}

/// Starts the server again whenever it ends, as after `adb kill-server`. It dies with this process, and so frees its devices.
fn keep_running(mut adb: Command, socket: PathBuf, is_ending: Arc<AtomicBool>) -> Result<JoinHandle<()>> {
    // In a group of its own it is spared the Ctrl-C that ends the gate, which still has questions for it.
    std::os::unix::process::CommandExt::process_group(sys::tie(adb.args(["nodaemon", "server"]), Vec::new()), 0);
    let keep = move || {
        while !is_ending.load(SeqCst) {
            let started = Instant::now();
            let _ = std::fs::remove_file(&socket);
            if let Ok(mut server) = adb.spawn() {
                while !is_ending.load(SeqCst) && matches!(server.try_wait(), Ok(None)) {
                    std::thread::park_timeout(10 * TICK);
                }
                let _ = server.kill();
                let _ = server.wait();
            }
            if !is_ending.load(SeqCst) {
                std::thread::park_timeout(BETWEEN_STARTS.saturating_sub(started.elapsed()));
            }
        }
    };
    Ok(std::thread::Builder::new().spawn(keep)?)
}
