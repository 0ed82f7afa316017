//! A policy as compiled: the preset with every layer folded in, and the rules that are looked up per call.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

mod capabilities;
mod execs;
mod programs;
mod supervision;

pub use self::capabilities::{Capabilities, Mask, Unconfinable};
pub use self::execs::{ExecRules, Identity, Parent, Program, is_plain_tool};
pub use self::programs::{ForbiddenOptions, Programs};
pub use self::supervision::Supervision;
use crate::catalog::Side;
use crate::effect::{Effect, Layer, Level, Mark, Marks, named};
use crate::model::Entrance;
use crate::pattern;

/// Table keys of the values that are not commands or rules.
pub mod key {
    pub const POLICY: &str = "0/policy";
    pub const PATHS: &str = "0/paths";
    pub const NETWORK: &str = "1/network";
    pub const HOSTS: &str = "1/hosts";
    pub const PROGRAMS: &str = "0/programs";
    pub const WINDOWS: &str = "windows";
    pub const GIT_SUBCOMMANDS: &str = "git-subcommands";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    /// SHA-256 of all that the policy was compiled from.
    pub digest: String,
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
        let add = |risk: u8, mark: Mark| risk.saturating_add(self.modifiers[mark as usize]);
        marks.iter().fold(self.scores[effect as usize], add).min(100)
    }

    pub fn level(&self, effect: Effect, marks: Marks) -> Level {
        if marks.iter().any(|mark| self.denied_marks.has(mark)) {
            return Level::Deny;
        }
        let risk = self.risk(effect, marks);
        let passed = self.thresholds.iter().flatten().filter(|&&threshold| risk >= threshold).count();
        self.levels[effect as usize].max(Level::ALL[passed])
    }
}

named! {
    /// What kind of place a path lies in.
    Place {
        Workspace = "workspace",
        Temp = "temp",
        Outside = "outside",
        System = "system",
    }
}

/// Every path here is absolute, with its links resolved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Places {
    /// The first workspace, which relative paths in rules start from.
    pub workspace: String,
    pub home: String,
    /// The longest one that holds a path gives its place.
    pub roots: Vec<(String, Place)>,
    /// Patterns for what nothing may touch.
    pub blocked: Vec<(String, Layer)>,
    /// A named path has to lie in a directory of every list.
    pub jails: Vec<(Layer, Vec<String>)>,
    /// The gate, its policy and its log, which no call may change.
    pub protected: Vec<String>,
    /// The log, whose side files and older segments share its name as a prefix.
    pub log: String,
    /// Audit keys, which no call may read.
    pub keys: Vec<String>,
    /// Credentials that lie elsewhere than the built-in lists say, because a variable has moved them.
    pub secrets: Vec<String>,
    /// The directory of the gate that holds this policy, if one does.
    pub gate: Option<String>,
}

impl Places {
    pub fn of(&self, path: &str) -> Place {
        let holding = self.roots.iter().filter(|(root, _)| crate::path::is_within(path, root));
        let nearest = holding.min_by_key(|(root, place)| (std::cmp::Reverse(root.len()), *place));
        nearest.map_or(Place::Outside, |(_, place)| *place)
    }
}

/// The built-in lists of paths, as space-separated patterns. See `policies/paths.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PathLists {
    pub free: String,
    pub disks: String,
    pub memory: String,
    pub cron: String,
    pub top_level: String,
    pub secret_directories: String,
    pub secrets_in_home: String,
    pub secret_paths: String,
    pub secret_names: String,
    pub harmless_names: String,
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
    /// Whether an MCP client's user may confirm an `action`.
    pub elicit: bool,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    pub layer: Layer,
    /// [`Level::Run`] for an allow rule.
    pub level: Level,
    pub subject: Subject,
    /// Commands that the rule leaves alone.
    pub except: Vec<Spelling>,
    pub because: String,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Subject {
    Command(Spelling),
    Effect(Effect),
}

/// A command as a rule spells it, and as the catalog parses that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spelling {
    pub argv: Vec<String>,
    /// The outermost command, then each one inside the last.
    pub chain: Vec<Shape>,
}

/// One parsed command, whose values and operands are patterns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape {
    pub side: Side,
    pub path: Vec<String>,
    /// Each option's spellings, and its values.
    pub options: Vec<(String, Vec<String>)>,
    pub operands: Vec<String>,
}

/// Each list that is not empty has to hold a match.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conditions {
    /// Patterns, of which those that start with `!` exclude.
    pub devices: Vec<String>,
    pub packages: Vec<String>,
    pub targets: Vec<String>,
    pub directories: Vec<String>,
    /// The command may have no option or operand that the rule does not spell.
    pub is_exact: bool,
    pub uids: Option<Vec<u32>>,
    pub gids: Option<Vec<u32>>,
    pub terminal: Option<bool>,
    pub ssh: Option<bool>,
    pub window: Option<Window>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Window {
    /// Bit 0 is Monday. A window that passes midnight belongs to the day on which it opens.
    pub days: u8,
    /// Minutes after local midnight; the end is not included.
    pub start: u16,
    pub end: u16,
    /// From when each offset from UTC holds, in seconds. The shim reads no time zone files.
    pub offsets: Vec<(i64, i32)>,
}

impl Window {
    pub fn holds(&self, now: i64) -> bool {
        let offset = self.offsets.iter().rev().find(|(since, _)| *since <= now).or(self.offsets.first());
        let minutes = (now + offset.map_or(0, |&(_, offset)| i64::from(offset))).div_euclid(60);
        let since_opening = minutes - i64::from(self.start);
        let length = (i64::from(self.end) - i64::from(self.start) - 1).rem_euclid(1440) + 1;
        // The first day of 1970 was a Thursday.
        let weekday = (since_opening.div_euclid(1440) + 3).rem_euclid(7);
        since_opening.rem_euclid(1440) < length && self.days & 1 << weekday != 0
    }
}
