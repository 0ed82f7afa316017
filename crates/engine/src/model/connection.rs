//! A connection that a process of a confined run is about to make.

use std::fmt;

use super::{Decision, Effect};
use crate::syntax::url::Endpoint;

/// A URL leaves these out, so a connection's target does too, and one rule holds for both.
const USUAL_PORTS: [u16; 3] = [22, 80, 443];

#[derive(Clone, Debug)]
pub struct Connection {
    pub destination: Destination,
    pub ground: Ground,
    /// The words for its record, with no credential in them.
    pub words: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Host {
        /// It has no port if the name is only being looked up.
        endpoint: Endpoint,
        /// The names and the address that the resolver has said it stands for.
        aliases: Vec<Endpoint>,
    },
    /// A socket or a proxy through which its client can do more than the gate sees.
    Power { address: String, effect: Effect, what: String },
}

/// Why the process may connect, if it may for more than policy says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ground {
    None,
    /// It is loopback, or the tool's own service. The preset lets that through, and rules still hold.
    Service,
    /// Its call was admitted for this host, so only the floor and `network.deny` have a say.
    Judged,
}

impl Connection {
    /// The host, if one answer about it is to serve all commands and all its ports. A dangerous port is asked about alone.
    pub fn whole_host(&self, decision: &Decision) -> Option<Endpoint> {
        let Destination::Host { endpoint, .. } = &self.destination else { return None };
        (!decision.has_effect(Effect::System)).then(|| Endpoint { port: None, ..endpoint.clone() })
    }
}

pub(crate) fn without_usual_port(endpoint: &Endpoint) -> Endpoint {
    Endpoint { host: endpoint.host.clone(), port: endpoint.port.filter(|port| !USUAL_PORTS.contains(port)) }
}

impl fmt::Display for Destination {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Destination::Host { endpoint, .. } => without_usual_port(endpoint).fmt(out),
            Destination::Power { address, .. } => address.fmt(out),
        }
    }
}
