//! The adb gate: by itself, or for one run.

mod moved;
mod signs;
mod takeover;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use shimgate_adb::{AdbGate, Address, Listener, Server, Steering, USUAL_PORT};
use shimgate_gate::to_text;

pub use self::signs::{has_native_adb, ungated_sign};
use self::takeover::Takeover;
use crate::BadInput;
use crate::gates::{Current, Opened, new_run_id};
use crate::runs::Opening;
use crate::spec::{GateSpec, Homes};

/// The server that this process's variables name.
fn usual_server() -> Result<Address> {
    Address::by_variables(|name| std::env::var_os(name).map(to_text))
        .context("cannot find the adb server that the variables name")
}

pub(crate) fn steering(current: Arc<Current>, homes: &Homes) -> Steering {
    let homes = homes.clone();
    Steering::new(AdbGate::new(Box::new(move || current.get())), Box::new(move |address| moved::find(&homes, address)))
}

/// A `gatectl adb-gate` that has its port, and has yet to serve.
pub struct Standalone {
    pub listener: Listener,
    pub server: Server,
    pub gate: Arc<Current>,
    takeover: Option<Takeover>,
}

impl Standalone {
    /// With no `upstream` it stands before the usual server, and moves that away if it wants its port.
    pub fn prepare(
        spec: &mut GateSpec,
        listen: Option<Address>,
        upstream: Option<Address>,
        warnings: &mut Vec<String>,
    ) -> Result<Standalone> {
        let usual = usual_server()?;
        let listen = listen.unwrap_or(if usual.is_loopback() { usual.clone() } else { Address::loopback(USUAL_PORT) });
        let address = on_loopback(&listen)?;
        let is_in_the_way = |server: &Address| server.is_loopback() && server.port() == listen.port();
        if upstream.as_ref().is_some_and(is_in_the_way) {
            return Err(BadInput::Usage(format!(
                "{listen} cannot be both the gate and the server; leave --upstream out to move the server"
            ))
            .into());
        }
        let Opened { gate, warning } = spec.open_shared()?;
        warnings.extend(warning);
        let argv = ["gatectl".into(), "adb-gate".into(), "--listen".into(), listen.to_string()];
        let id = new_run_id()?;
        let record = || Opening::Server { id: &id, argv: &argv }.record(&gate, spec);
        let (listener, server, takeover) = if upstream.is_none() && is_in_the_way(&usual) {
            moved::check_free(&spec.policy_spec.homes, &listen)?;
            record()?;
            let (takeover, listener) = Takeover::begin(spec, address, warnings)?;
            (listener, takeover.server.clone(), Some(takeover))
        } else {
            let listener = Listener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
            record()?;
            (listener, Server::at(upstream.unwrap_or(usual)), None)
        };
        Ok(Standalone { listener, server, gate: Arc::new(Current::new(gate)), takeover })
    }

    /// Serves until the listener is closed.
    pub fn serve(&self) {
        let current = self.gate.clone();
        self.listener.serve(&AdbGate::new(Box::new(move || current.get())), &self.server);
    }

    pub fn has_moved_server(&self) -> bool {
        self.takeover.is_some()
    }

    /// Puts the real server back, if it was moved.
    pub fn end(self, warnings: &mut Vec<String>) -> Result<()> {
        drop(self.listener);
        self.takeover.map_or(Ok(()), |takeover| takeover.end(warnings))
    }
}

fn on_loopback(address: &Address) -> Result<SocketAddr, BadInput> {
    match address {
        Address::Tcp(address) if address.ip().is_loopback() => Ok(*address),
        _ => Err(BadInput::Usage(format!(
            "{address} is not on loopback, and adb's protocol has no authentication; give an address such as 127.0.0.1:{USUAL_PORT}"
        ))),
    }
}
