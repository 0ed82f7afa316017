//! Which Unix sockets grant power.

use super::configured::expand;
use super::{Charter, Configuration, Confinement, SocketKind};
use crate::model::Destination;
use crate::path::Files;
use crate::{World, pattern};

/// A socket of a kind that grants power, which was there when the run began.
pub struct PowerSocket {
    /// It has its links resolved. An abstract name starts with `@`.
    pub address: String,
    pub kind: String,
}

pub(super) fn find(data: &Confinement, world: &dyn World, configuration: &dyn Configuration) -> Vec<PowerSocket> {
    let mut found = Vec::new();
    for (name, kind) in &data.sockets {
        let values = kind.variables.split_whitespace().filter_map(|variable| configuration.variable(variable));
        let mut addresses = Vec::from_iter(values.filter_map(|value| in_variable(&value)));
        for pattern in patterns(kind, configuration) {
            addresses.extend(Files::new(world).glob("/", &pattern));
        }
        for address in addresses {
            let address = if address.starts_with('@') { address } else { Files::new(world).real(&address) };
            found.push(PowerSocket { address, kind: name.clone() });
        }
    }
    found
}

fn patterns(kind: &SocketKind, configuration: &dyn Configuration) -> Vec<String> {
    kind.paths.split_whitespace().flat_map(|template| expand(template, configuration)).collect()
}

/// A path, or an address as Docker, tmux or D-Bus writes it.
fn in_variable(value: &str) -> Option<String> {
    let address = value.split([',', ';']).next()?;
    if let Some(name) = address.strip_prefix("unix:abstract=") {
        return Some(format!("@{name}"));
    }
    let path =
        ["unix:path=", "unix://", "unix:"].iter().find_map(|start| address.strip_prefix(start)).unwrap_or(address);
    path.starts_with('/').then(|| path.to_owned())
}

impl Charter {
    pub fn power_sockets(&self) -> &[PowerSocket] {
        &self.sockets
    }

    /// The name of the kind of the socket at `address`, if it is one that grants power.
    pub fn kind_of_socket(&self, address: &str) -> Option<&str> {
        if let Some(known) = self.sockets.iter().find(|socket| socket.address == address) {
            return Some(&known.kind);
        }
        let is_its = |kind: &SocketKind| pattern::matches_any(&patterns(kind, &*self.configuration), address);
        self.data.sockets.iter().find(|(_, kind)| is_its(kind)).map(|(name, _)| name.as_str())
    }

    pub fn socket_kind(&self, name: &str) -> &SocketKind {
        &self.data.sockets[name]
    }
}

impl SocketKind {
    pub fn at(&self, address: &str) -> Destination {
        Destination::Power { address: address.to_owned(), effect: self.effect, what: self.what.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_names_its_socket_in_its_tools_own_way() {
        for (value, expected) in [
            ("/tmp/ssh-a/agent.1", Some("/tmp/ssh-a/agent.1")),
            ("/tmp/tmux-0/default,812,0", Some("/tmp/tmux-0/default")),
            ("unix:///run/docker.sock", Some("/run/docker.sock")),
            ("unix:path=/run/user/1/bus,guid=2", Some("/run/user/1/bus")),
            ("unix:abstract=/tmp/dbus-x,guid=2", Some("@/tmp/dbus-x")),
            ("tcp://docker.example:2376", None),
            ("", None),
        ] {
            assert_eq!(in_variable(value).as_deref(), expected, "{value}");
        }
    }
}
