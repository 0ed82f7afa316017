//! A policy file as it is written. The comments here become the descriptions in the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::catalog::entry::EntrySource;
use crate::source::{At, List};

pub(crate) type Texts = At<List<String>>;

/// A shimgate policy file.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "shimgate policy")]
pub(crate) struct LayerSource {
    /// read_only, ops_safe, dev_sandbox, dev_auto, ci_build, ci_deploy, ci_admin or danger_zone.
    pub preset: Option<At<String>>,
    /// Log what would have been stopped, and run it. The floor still holds.
    pub observe: Option<At<bool>>,
    pub rule: Vec<At<RuleSource>>,
    pub paths: Paths,
    pub network: Network,
    pub confine: Confine,
    pub git: Git,
    pub device: Device,
    pub environment: Environment,
    pub tools: Tools,
    pub windows: Windows,
    pub audit: Audit,
    pub approval: Approval,
    pub limits: Limits,
    pub exec: Exec,
    pub undo: Undo,
    /// Entries for tools that the built-in catalog lacks.
    pub catalog: BTreeMap<String, At<EntrySource>>,
}

/// One outcome for a command or an effect.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RuleSource {
    /// Shown in messages and in the log.
    pub name: Option<String>,
    /// Runs this command without asking. `*` and `?` are wildcards.
    pub allow: Texts,
    /// Asks before this command.
    pub ask: Texts,
    /// Asks for a typed confirmation before this command.
    pub typed: Texts,
    /// Denies this command.
    pub deny: Texts,
    /// Runs this effect without asking.
    pub allow_effect: Texts,
    /// Asks before this effect.
    pub ask_effect: Texts,
    /// Asks for a typed confirmation before this effect.
    pub typed_effect: Texts,
    /// Denies this effect.
    pub deny_effect: Texts,
    /// Commands that the rule leaves alone.
    pub except: Texts,
    /// Why the rule exists. A stopped agent is told this.
    pub because: String,
    /// Commands that the rule must take in, checked when the file is loaded.
    pub matches: Texts,
    /// Commands that the rule must not take in, checked when the file is loaded.
    pub not_matches: Texts,
    /// Patterns for the device's serial. One that starts with `!` excludes.
    pub device: Texts,
    /// Patterns for the app's package or bundle name. One that starts with `!` excludes.
    pub package: Texts,
    /// Patterns for what the effect falls on, as `gatectl check` shows it. One that starts with `!` excludes.
    pub target: Texts,
    /// Patterns for the directory that the command starts in.
    pub directory: Texts,
    /// The command may have no option or operand that the rule does not spell.
    pub exact: bool,
    /// Only for a discard in the workspace that is, or is not, backed up in full.
    pub backed_up: Option<bool>,
    /// Only for this kind of everyday call: topic-push, proposal, comment or plain-fetch.
    pub routine: Option<At<String>>,
    /// Only for, or never for, what an agent starts for itself. It holds wherever the gate cannot tell.
    pub housekeeping: Option<bool>,
    /// Only for these accounts.
    pub user: Texts,
    /// Only for these user ids.
    pub uid: List<u32>,
    /// Only for members of these groups.
    pub group: Texts,
    /// Only for members of these group ids.
    pub gid: List<u32>,
    /// Only with, or only without, a controlling terminal.
    pub terminal: Option<bool>,
    /// Only inside, or only outside, an SSH session.
    pub ssh: Option<bool>,
    /// Only in this window, such as `09:00-17:30`. It may pass midnight.
    pub time: Option<At<String>>,
    /// Only on these days, such as `mon-fri` or `sat`.
    pub days: Texts,
    /// The zone of `time` and `days`, such as `Europe/Berlin`. The default is the machine's.
    pub time_zone: Option<At<String>>,
}

/// Paths may start with `~` or `{workspace}`; a relative one starts at the workspace.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Paths {
    /// If given, every named path must lie inside one of these, or inside one that `write` lists.
    pub read: Option<Texts>,
    /// Places that count as workspace.
    pub write: Texts,
    /// Places that no command may name. `*` and `?` are wildcards.
    pub blocked: Texts,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Git {
    /// Patterns for the branches that are no topic branches, beside main, master and a remote's default.
    pub protected: Texts,
}

/// Hosts are names (`*.example.com`), addresses or networks (`10.0.0.0/8`), with an optional port.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Network {
    /// Hosts that count as listed.
    pub allow: Texts,
    /// Hosts that no command may name.
    pub deny: Texts,
}

/// What the kernel holds `gatectl run` to, beyond what `--confine` does.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Confine {
    /// Judge each connection, as --confine-network does.
    pub network: Option<At<bool>>,
    /// Hide the home's stores of secrets, as --confine-secrets does.
    pub secrets: Option<At<bool>>,
    /// Stores of secrets that are not hidden.
    pub readable: Texts,
    /// For an installed tool's name or a program's absolute path, the hidden paths that it may read.
    pub lend: BTreeMap<String, Texts>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Device {
    /// check, literal or quote.
    pub shell: Option<At<String>>,
    /// Words that are accepted as shell syntax, such as `|| echo none`.
    pub fragments: Texts,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Environment {
    /// inherit or scrub. The default depends on the preset.
    pub mode: Option<At<String>>,
    /// Patterns for more names that scrubbing keeps.
    pub keep: Texts,
    /// Variables that every tool is given.
    pub set: BTreeMap<String, At<String>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tools {
    /// If given, every other tool is denied.
    pub allow: Option<Texts>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Windows {
    /// The ANSI code page of Windows programs, if it is 932, 936 or 950.
    pub code_page: Option<At<u16>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Approval {
    /// Seconds that a call waits while `gatectl watch` is running. The default is 90.
    pub wait: Option<At<u32>>,
    /// A program and its arguments, given each new request as JSON on standard input.
    pub notify: Option<Texts>,
    /// Let the user of an MCP client confirm an `action` there.
    pub elicit: Option<At<bool>>,
    /// Leave an `action` that an agent's hook sees to the agent's own permission prompt, where it has one.
    pub in_agent: Option<At<bool>>,
    /// Show a desktop notification for each new request.
    pub desktop: Option<At<bool>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// Seconds after which a command, and all that it started, is ended.
    pub timeout: Option<At<u32>>,
    /// Bytes of standard output, and of standard error, after which the rest is dropped.
    pub max_output: Option<At<u64>>,
    /// Patterns for the tools that these limits are about. The default is all.
    pub tools: Option<Texts>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Exec {
    /// What an unquoted operator in a command string means: deny (the default), or literal.
    pub operators: Option<At<String>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Audit {
    /// Flush each record to the disk before the command runs.
    pub fsync: Option<At<bool>>,
    /// The size in bytes past which the log moves on to a new file. The default is 64 MiB.
    pub rotate_at: Option<At<u64>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Undo {
    /// Whether work is saved before a command can destroy it. The default is true.
    pub enabled: Option<At<bool>>,
    /// The most that all backups may take together. The default is "2 GiB".
    pub max_size: Option<At<Size>>,
    /// The days for which a backup is kept. The default is 14.
    pub days: Option<At<u32>>,
    /// A checkpoint leaves out a larger file, which is then only saved from a command that names it. The default is "32 MiB".
    pub max_file: Option<At<Size>>,
    /// Paths that are never saved. `*` and `?` are wildcards.
    pub exclude: Texts,
}

/// A number of bytes, or a text such as "500 MB".
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a size is a number of bytes, or a text such as \"500 MB\"")]
pub(crate) enum Size {
    Bytes(u64),
    Text(String),
}

pub fn json_schema() -> String {
    format!("{:#}\n", schemars::schema_for!(LayerSource).as_value())
}
