//! The form of `policies/confinement.toml`, which says what each list is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::Effect;
use crate::pattern;

/// Each string is a list with spaces between its items.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Confinement {
    pub(super) open_ports: Vec<u16>,
    pub route_probes: String,
    pub proxy_variables: String,
    pub resolver_sockets: String,
    pub(super) diverting_variables: String,
    pub(super) public_files: String,
    pub(super) settings_files: String,
    pub(super) sockets: BTreeMap<String, SocketKind>,
    pub(super) services: Vec<Service>,
}

/// A kind of socket through which its client can do more than the gate sees.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SocketKind {
    pub what: String,
    pub effect: Effect,
    pub(super) paths: String,
    #[serde(default)]
    pub(super) variables: String,
    /// Many programs try it and do without, so nobody is asked.
    #[serde(default)]
    pub is_optional: bool,
}

/// What some commands, or an agent, reach without naming it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    pub(super) commands: Vec<String>,
    pub(super) parts: Vec<String>,
    pub(super) hosts: String,
    pub(super) variables: String,
    pub(super) files: String,
    pub(super) stores: String,
    pub(super) sockets: String,
    pub(super) is_registry: bool,
    pub(super) is_transport: bool,
    /// The agent works with the model providers of `policies/network.toml`.
    pub(super) any_provider: bool,
    pub(super) hint: Option<Hint>,
}

/// Words for a tool that cannot work confined, if its configuration has a line, or lacks one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Hint {
    #[serde(default)]
    pub file: String,
    pub with: Option<String>,
    pub without: Option<String>,
    pub says: String,
}

impl Service {
    /// Whether `command`, a tool and its subcommands, is one of its own or lies under one.
    pub(super) fn serves(&self, command: &str) -> bool {
        let ends = command.match_indices(' ').map(|(at, _)| at).chain([command.len()]);
        ends.into_iter().any(|end| pattern::matches_any(&self.commands, &command[..end]))
    }

    /// The first of its hosts that is none.
    pub fn check(&self) -> Result<(), String> {
        self.hosts.split_whitespace().try_for_each(|host| crate::policy::HostRule::parse(host).map(drop))
    }
}

impl Confinement {
    pub fn check(&self) -> Result<(), String> {
        let mut kinds = self.services.iter().flat_map(|service| service.sockets.split_whitespace());
        if let Some(kind) = kinds.find(|kind| !self.sockets.contains_key(*kind)) {
            return Err(format!("`{kind}` is no kind of socket"));
        }
        self.services.iter().try_for_each(Service::check)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_serves_its_commands_and_those_under_them() {
        let service = Service { commands: vec!["npm".into(), "git remote*".into()], ..Service::default() };
        for (command, expected) in [
            ("npm", true),
            ("npm install", true),
            ("npmx", false),
            ("git", false),
            ("git remote-ext a", true),
            ("", false),
        ] {
            assert_eq!(service.serves(command), expected, "{command}");
        }
    }
}
