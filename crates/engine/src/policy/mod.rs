//! A policy as compiled: the preset with every layer folded in, and the rules that are looked up per call.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

mod bounds;
mod capabilities;
mod execs;
pub(crate) mod floor;
pub mod hook;
pub(crate) mod judge;
mod layers;
mod losses;
mod origins;
pub(crate) mod parts;
mod places;
mod programs;
mod refusal;
pub mod rights;
pub mod rules;
mod runs_file;
mod supervision;
mod undo;
mod windows;
pub mod wrapper;

pub use self::capabilities::{Capabilities, Mask, Secrets, Unconfinable};
pub use self::execs::{ExecRules, Identity, Parent, Program, is_plain_tool};
pub use self::origins::{OriginRules, ProcessRole, Started};
pub use self::places::{DevicePaths, PathLists, Place, Places};
pub use self::programs::{ForbiddenOptions, Programs, ShellInput};
pub use self::rules::rule::{Conditions, Rule, Shape, Spelling, Subject, Window};
pub use self::supervision::Supervision;
pub use self::undo::{Naming, Rebuilt, UndoPolicy, is_under_any};
use crate::model::{Effect, Entrance, Layer, Level, Mark, Marks, named};
use crate::pattern;
use crate::syntax::url::Endpoint;

/// Table keys of the values that are not commands or rules.
pub mod key {
    pub const POLICY: &str = "0/policy";
    pub const PATHS: &str = "0/paths";
    pub const NETWORK: &str = "1/network";
    pub const HOSTS: &str = "1/hosts";
    pub const CONFINE: &str = "confine";
    pub const CREDENTIAL_HELPERS: &str = "credential-helpers";
    pub const UNDO: &str = "undo";
    pub const PROGRAMS: &str = "0/programs";
    pub const DEVICE_PATHS: &str = "device-paths";
    pub const WINDOWS: &str = "windows";
    pub const GIT_SUBCOMMANDS: &str = "git-subcommands";

    pub fn forbidden_options(tool: &str) -> String {
        ["0/floor/", tool].concat()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    /// SHA-256 of all that the policy was compiled from.
    pub digest: String,
    /// The same for the user's part alone. What the built-in data makes of a call is bound to its approval separately.
    pub approval_digest: String,
    pub preset: Preset,
    pub places: Places,
    pub device: DevicePolicy,
    pub environment: Environment,
    /// A tool has to match a pattern in every list.
    pub allowlists: Vec<(Layer, Vec<String>)>,
    /// The layer that switched stopping off. That does not reach the layers before it.
    pub observe: Option<Layer>,
    pub code_page: Option<u16>,
    pub has_rules: bool,
    pub has_tools: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preset {
    pub name: String,
    /// Indexed by [`Effect`].
    pub levels: Vec<Level>,
    /// The base risk of each [`Effect`].
    pub scores: Vec<u8>,
    /// What each [`Mark`] adds.
    pub modifiers: Vec<u8>,
    /// The risks at which the level rises to plan, ask and typed. Absent when nobody is there to ask.
    pub thresholds: Option<[u8; 3]>,
    pub denied_marks: Marks,
    pub unattended: bool,
}

impl Preset {
    pub fn risk(&self, effect: Effect, marks: Marks) -> u8 {
        let add = |risk: u8, mark: Mark| risk.saturating_add(self.modifiers[mark.index()]);
        marks.iter().fold(self.scores[effect.index()], add).min(100)
    }

    pub fn level(&self, effect: Effect, marks: Marks) -> Level {
        if marks.iter().any(|mark| self.denied_marks.has(mark)) {
            return Level::Deny;
        }
        let risk = self.risk(effect, marks);
        let steps = self.thresholds.into_iter().flatten().zip([Level::Plan, Level::Ask, Level::Typed]);
        let reached = steps.filter(|(threshold, _)| risk >= *threshold).map(|(_, level)| level);
        reached.fold(self.levels[effect.index()], Level::max)
    }
}

/// Names, networks and ports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostRule {
    pub host: HostPattern,
    pub port: Option<u16>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum HostPattern {
    Name(String),
    Network(IpNet),
}

/// The built-in lists of hosts. See `policies/network.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NetworkLists {
    pub metadata: Vec<HostRule>,
    pub inference: Vec<HostRule>,
    pub dangerous_ports: Vec<(u16, String)>,
}

impl NetworkLists {
    /// What listens on the port of `endpoint`, if that is one of the dangerous ones.
    pub(crate) fn dangerous_service(&self, endpoint: &Endpoint) -> Option<&str> {
        self.dangerous_ports.iter().find(|(port, _)| endpoint.port == Some(*port)).map(|(_, service)| service.as_str())
    }
}

/// What the layers say under `[confine]`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ConfinePolicy {
    pub network: bool,
    pub secrets: bool,
    /// These stores of secrets are not hidden.
    pub readable: Vec<String>,
    /// Each of these tools may read a hidden path.
    pub lent: Vec<(String, String)>,
}

/// The hosts that the preset and the layers name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hosts {
    pub listed: Vec<HostRule>,
    pub denied: Vec<(HostRule, Layer)>,
}

/// Characters that Windows turns into others on the way to a program. See `policies/windows.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WindowsTables {
    /// Inclusive ranges of code points.
    pub best_fit: Vec<(u32, u32)>,
    /// For each double-byte code page, the characters whose second byte is a backslash.
    pub backslash: Vec<(u16, String)>,
}

named! {
    /// What is done about shell syntax in the words for a device's shell.
    #[derive(Default)]
    ShellMode {
        #[default]
        Check = "check",
        Literal = "literal",
        Quote = "quote",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DevicePolicy {
    pub shell: ShellMode,
    /// Words that are accepted as shell syntax.
    pub fragments: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Environment {
    /// Whether a call through a link is scrubbed too.
    pub scrubs: bool,
    /// Patterns for the names that scrubbing keeps, with spaces between them.
    pub keep: String,
    pub set: Vec<(String, String)>,
}

impl Environment {
    /// Whether the caller's variable `name` is withheld from the tool.
    pub fn drops(&self, name: &str, entrance: Entrance) -> bool {
        self.is_scrubbed(entrance) && !self.keep.split_ascii_whitespace().any(|kept| pattern::matches(kept, name))
    }

    pub fn is_scrubbed(&self, entrance: Entrance) -> bool {
        entrance.is_submitted() || entrance.can_rewrite() && self.scrubs
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.set.iter().rev().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }
}

/// What the layers say of handling a call once it is judged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Handling {
    pub fsync: bool,
    pub rotate_at: Option<u64>,
    /// Seconds that a call waits for an operator who is watching.
    pub wait: Option<u32>,
    /// A command that is told of each new request, or nothing.
    pub notify: Vec<String>,
    /// Whether each new request is shown on the desktop.
    pub desktop: bool,
    /// Whether an MCP client's user may confirm an `action`.
    pub elicit: bool,
    /// Whether an agent's user may confirm an `action` in the agent's own prompt.
    pub in_agent: bool,
    /// Whether an unquoted operator in a command string is an ordinary character.
    pub literal_operators: bool,
    pub limits: Vec<Limit>,
}

/// One layer's bounds on running tools.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limit {
    /// Patterns for the tools that it is about.
    pub tools: Vec<String>,
    pub seconds: Option<u32>,
    /// For each of standard output and standard error.
    pub bytes: Option<u64>,
}

impl Handling {
    /// The tightest bounds on `tool`: seconds, and bytes.
    pub fn limits_on(&self, tool: &str) -> (Option<u32>, Option<u64>) {
        let own = || self.limits.iter().filter(|limit| pattern::matches_any(&limit.tools, tool));
        (own().filter_map(|limit| limit.seconds).min(), own().filter_map(|limit| limit.bytes).min())
    }
}
