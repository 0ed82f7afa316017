//! Rights follow the command: what each admitted call of a confined run may reach, beyond what all code may.
//!
//! A [`Charter`] is made once for a run. It gives each call its [`Rights`], and says what those come to for a host, a
//! socket or a hidden file. `policies/confinement.toml` has the data.

mod configured;
mod data;
mod sockets;
mod stores;

use std::sync::{Arc, OnceLock};

pub use self::configured::Configuration;
pub use self::data::{Confinement, Service, SocketKind};
pub use self::sockets::PowerSocket;
use super::{ConfinePolicy, HostPattern, HostRule, Place};
use crate::model::{Decision, Effect, Ground, Target};
use crate::path::{self, is_listed, is_within};
use crate::syntax::url::Endpoint;
use crate::{Rulebook, World, pattern};

/// What holds for all calls of one run.
pub struct Charter {
    data: Confinement,
    policy: ConfinePolicy,
    configuration: Box<dyn Configuration>,
    /// The agent's own provider, as its profile and its configuration name it.
    provider: Vec<HostRule>,
    sockets: Vec<PowerSocket>,
}

/// A call that has been admitted.
#[derive(Clone, Copy)]
pub struct AdmittedCall<'a> {
    pub argv: &'a [String],
    pub cwd: Option<&'a str>,
    /// The program's file, with its links resolved.
    pub real: &'a str,
    pub decision: &'a Decision,
    pub is_approved: bool,
    /// It starts the agent, and not a command of the agent's.
    pub is_agent: bool,
}

/// Why a tool gets no credentials and no socket of its own.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// Allowed code could have written its program.
    Local,
    /// An interpreter runs it as a module, and may find one of that name in the workspace.
    Module,
    /// This variable has been set inside the run, and can load code into it or divert it.
    Variable(String),
}

impl Doubt {
    /// What a stopped agent can do.
    pub fn remedy(&self) -> &'static str {
        match self {
            Doubt::Local => {
                "call an installed copy, or ask the user to give this one's path in the policy's `confine.lend`"
            }
            Doubt::Module => "call the tool by its own name",
            Doubt::Variable(_) => "call it without that variable, or ask the user to set it before `gatectl run`",
        }
    }
}

impl std::fmt::Display for Doubt {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Doubt::Local => write!(out, "this copy of it lies where allowed code can write"),
            Doubt::Module => write!(out, "an interpreter could find a module of that name in the workspace"),
            Doubt::Variable(name) => write!(out, "{name} has been set inside the run, and could divert it"),
        }
    }
}

/// What one admitted call may reach. The default is nothing.
#[derive(Default)]
pub struct Rights {
    pub argv: Vec<String>,
    pub is_agent: bool,
    pub is_approved: bool,
    pub doubt: Option<Doubt>,
    /// It runs what the gate cannot read, and so could have an engine or a terminal do anything.
    runs_code: bool,
    cwd: Option<String>,
    judged_hosts: Vec<Endpoint>,
    /// The secrets that it was admitted to read, and those that policy lends to its tool.
    paths: Vec<String>,
    /// Indexes into the charter's services.
    services: Vec<usize>,
    /// The hosts of those services. They are only looked for once it connects.
    service_hosts: OnceLock<Vec<HostRule>>,
    /// The nearest call above it that has hosts, which `ssh` may be carrying.
    above: Option<Arc<Rights>>,
}

impl Rights {
    /// The rights that come with a use of the agent's own tools, such as a fetch.
    pub fn of_tool_use(decision: &Decision) -> Rights {
        Rights { judged_hosts: judged_hosts(decision, true), paths: judged_secrets(decision), ..Rights::default() }
    }

    pub fn cwd(&self) -> Option<&str> {
        self.cwd.as_deref()
    }

    /// Whether it was admitted to read the secret at `path`, or has it on loan. The path has its links resolved.
    pub fn names(&self, path: &str) -> bool {
        self.paths.iter().any(|own| is_within(path, own))
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && !self.has_hosts()
    }

    /// Whether it was admitted to use the network at all.
    pub fn has_hosts(&self) -> bool {
        !self.judged_hosts.is_empty() || !self.services.is_empty()
    }
}

fn judged_hosts(decision: &Decision, with_listed: bool) -> Vec<Endpoint> {
    let mut hosts = Vec::new();
    for finding in decision.findings.iter().map(|judged| &judged.finding) {
        if let Some(Target::Host(endpoint)) = &finding.target
            && (with_listed || finding.effect != Effect::NetListed)
        {
            hosts.push(endpoint.clone());
        }
    }
    hosts
}

fn judged_secrets(decision: &Decision) -> Vec<String> {
    let reads =
        decision.findings.iter().map(|judged| &judged.finding).filter(|found| found.effect == Effect::ReadSecret);
    reads.filter_map(|finding| Some(finding.target.as_ref()?.touched()?.0.to_owned())).collect()
}

impl Charter {
    pub fn new(
        book: &Rulebook,
        world: &dyn World,
        data: Confinement,
        policy: ConfinePolicy,
        provider: Option<&Service>,
        configuration: Box<dyn Configuration>,
    ) -> Charter {
        let workspace = &book.policy.places.workspace;
        let mut hosts = Vec::from_iter(provider.iter().flat_map(|own| own.hosts(&*configuration, Some(workspace))));
        if provider.is_some_and(|own| own.any_provider) {
            hosts.extend_from_slice(&book.network().inference);
        }
        let sockets = sockets::find(&data, world, &*configuration);
        Charter { data, policy, configuration, provider: hosts, sockets }
    }

    pub fn data(&self) -> &Confinement {
        &self.data
    }

    pub fn configuration(&self) -> &dyn Configuration {
        &*self.configuration
    }

    /// `caller` is the process that made the call, and `parent` has the rights of the call that it belongs to.
    pub fn rights(
        &self,
        book: &Rulebook,
        caller: &dyn World,
        call: AdmittedCall,
        parent: Option<&Arc<Rights>>,
    ) -> Rights {
        let tools = Vec::from_iter(call.decision.tools.iter().map(|tool| tool.join(" ")));
        let own = tools.first().map_or("", String::as_str);
        let is_its = |service: &Service| tools.iter().any(|tool| service.serves(tool));
        let mut services = Vec::from_iter((0..self.data.services.len()).filter(|&at| is_its(&self.data.services[at])));
        let is_wrapped = services.iter().any(|&at| !self.data.services[at].serves(own));
        let is_installed = !matches!(book.policy.places.of(call.real), Place::Workspace | Place::Temp);
        let mut doubt = match (is_installed, is_wrapped) {
            _ if call.is_approved => None,
            (false, _) => Some(Doubt::Local),
            (true, true) => Some(Doubt::Module),
            (true, false) => None,
        };
        let mut judged_hosts =
            judged_hosts(call.decision, !services.iter().any(|&at| self.data.services[at].is_transport));

        if let Some(parent) = parent.filter(|parent| self.is_part_of(parent, call.argv)) {
            services.clone_from(&parent.services);
            judged_hosts.extend_from_slice(&parent.judged_hosts);
            doubt = if is_installed { parent.doubt.clone() } else { Some(Doubt::Local) };
        }
        let mut paths = judged_secrets(call.decision);
        let is_lent_to = |tool: &str| tool == call.real || is_installed && tool == path::name(&call.argv[0]);
        paths.extend(self.policy.lent.iter().filter(|(tool, _)| is_lent_to(tool)).map(|(_, path)| path.clone()));
        if doubt.is_none() && !services.is_empty() {
            doubt = self.changed_variable(caller).map(Doubt::Variable);
        }
        Rights {
            argv: call.argv.to_vec(),
            is_agent: call.is_agent,
            is_approved: call.is_approved,
            doubt,
            runs_code: call.decision.has_effect(Effect::Code) || call.decision.has_effect(Effect::Unknown),
            cwd: call.cwd.map(str::to_owned),
            judged_hosts,
            paths,
            services,
            service_hosts: OnceLock::new(),
            above: parent
                .and_then(|parent| if parent.has_hosts() { Some(parent.clone()) } else { parent.above.clone() }),
        }
    }

    /// Whether a tool is starting the program that does its work, as `mvn` does `java`.
    fn is_part_of(&self, parent: &Rights, argv: &[String]) -> bool {
        let command = || [path::name(&argv[0])].into_iter().chain(argv[1..].iter().map(String::as_str));
        self.services_of(parent).any(|service| {
            !service.parts.is_empty() && pattern::matches_any(&service.parts, &Vec::from_iter(command()).join(" "))
        })
    }

    fn changed_variable(&self, caller: &dyn World) -> Option<String> {
        let is_changed = |(name, value): &(String, String)| {
            is_listed(&self.data.diverting_variables, name)
                && !value.is_empty()
                && self.configuration.variable(name).as_ref() != Some(value)
        };
        caller.variables().into_iter().find(is_changed).map(|(name, _)| name)
    }

    fn services_of<'c>(&'c self, rights: &'c Rights) -> impl Iterator<Item = &'c Service> {
        rights.services.iter().map(|&at| &self.data.services[at])
    }

    /// A copy of a package manager in the workspace, as in a venv, still gets its registry.
    fn service_hosts<'r>(&self, rights: &'r Rights) -> &'r [HostRule] {
        rights.service_hosts.get_or_init(|| {
            let is_believed =
                |service: &&Service| service.is_registry || matches!(rights.doubt, None | Some(Doubt::Variable(_)));
            let services = self.services_of(rights).filter(is_believed);
            services.flat_map(|service| service.hosts(&*self.configuration, rights.cwd.as_deref())).collect()
        })
    }

    /// Why a call with these rights may reach `endpoint`. `is_loopback` is about the address that it stands for.
    pub fn ground(&self, book: &Rulebook, rights: &Rights, endpoint: &Endpoint, is_loopback: bool) -> Ground {
        let is_open = |port: u16| is_loopback && self.data.open_ports.contains(&port);
        let is_dangerous = book.network().dangerous_service(endpoint).is_some() && !endpoint.port.is_some_and(is_open);
        // A host that is named with no port does not bring its dangerous ones with it.
        let fits = |rule: &HostRule| rule.may_cover(endpoint) && (rule.port.is_some() || !is_dangerous);
        let carried = rights.above.as_deref().filter(|_| self.services_of(rights).any(|service| service.is_transport));
        let calls = || [rights].into_iter().chain(carried);
        if calls().flat_map(|call| &call.judged_hosts).any(|judged| fits(&exactly(judged))) {
            Ground::Judged
        } else if is_loopback && !is_dangerous
            || rights.is_agent && self.provider.iter().any(fits)
            || calls().flat_map(|call| self.service_hosts(call)).any(fits)
        {
            Ground::Service
        } else {
            Ground::None
        }
    }

    /// Whether a call with these rights may use a socket of this kind.
    pub fn may_use(&self, rights: &Rights, kind: &str) -> bool {
        let SocketKind { effect, is_optional, .. } = self.socket_kind(kind);
        let would_escape = rights.runs_code && !rights.is_approved && *effect == Effect::System && !is_optional;
        rights.doubt.is_none() && !would_escape && self.has_use_for(rights, kind)
    }

    /// What the call's tool will trip over in a confined run, as it is configured, and what to set.
    pub fn hints<'c>(&'c self, rights: &'c Rights) -> impl Iterator<Item = &'c str> {
        let hints = self.services_of(rights).filter_map(|service| service.hint.as_ref());
        hints.filter(|hint| hint.applies(&*self.configuration)).map(|hint| hint.says.as_str())
    }

    /// Whether a file of this name in the home holds settings, and never a secret.
    pub fn is_settings_file(&self, name: &str) -> bool {
        is_listed(&self.data.settings_files, name)
    }

    /// Whether `path` is in a store of the call's own tool.
    pub fn owns(&self, world: &dyn World, rights: &Rights, path: &str) -> bool {
        let mut own = self.services_of(rights).flat_map(|service| stores::of(service, world, &*self.configuration));
        own.any(|store| is_within(path, &store))
    }

    /// Whether the call's tool is one that uses sockets of this kind.
    pub fn has_use_for(&self, rights: &Rights, kind: &str) -> bool {
        self.services_of(rights).any(|service| is_listed(&service.sockets, kind))
    }
}

/// A rule for this host alone. A name that a command gave is no pattern.
fn exactly(endpoint: &Endpoint) -> HostRule {
    let host = match &endpoint.host {
        crate::Host::Name(name) => HostPattern::Name(pattern::escape(name)),
        crate::Host::Address(address) => HostPattern::Network((*address).into()),
    };
    HostRule { host, port: endpoint.port }
}
