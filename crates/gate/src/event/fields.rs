//! The fields of the events other than `call` and `request`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Call, Kind, Name};
use crate::Text;

/// A command that the gate waited for has ended.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CallResult {
    /// The `seq` of the call's record.
    pub call: u64,
    pub real: Text,
    pub status: Option<i32>,
    pub signal: Option<i32>,
    pub timed_out: bool,
    pub truncated: bool,
    pub duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
}

/// A call did not run after all, since its caller gave up on the daemon while the record was being written.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Retract {
    /// The `seq` of the call's record.
    pub call: u64,
}

/// The supervisor let a program start as a part of the one that started it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Helper {
    /// The rule that lets it start.
    pub rule: String,
    pub real: Text,
    /// The program that started it.
    pub parent: Text,
    pub pid: u32,
    pub run: Option<String>,
}

/// A process of a confined run has reached for a host, a socket or a hidden file, and nobody had to be asked.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    pub target: Text,
    pub allowed: bool,
    pub rule: String,
    /// The `seq` of the call that the process runs.
    pub call: Option<u64>,
    pub pid: u32,
    pub run: String,
}

/// A command has turned out to delete or overwrite something, which can be restored.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Backup {
    pub backup: String,
    pub command: Option<String>,
    #[serde(flatten)]
    pub totals: shimgate_undo::Totals,
    pub run: Option<String>,
}

/// A backup is about to be restored.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Restore {
    pub backup: String,
    /// The paths that it is kept to. With none it is restored whole.
    pub paths: Vec<Text>,
    pub files: usize,
    pub refs: usize,
    /// The id of the backup of what it replaces.
    pub saved_as: String,
    pub user: String,
    /// The run inside which it was asked for, if an agent asked.
    pub run: Option<String>,
}

/// A gate is in use. The event also says what the gate does not cover.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    pub argv: Vec<Text>,
    pub level: String,
    pub gate: String,
    pub preset: String,
    pub agent: Option<String>,
    /// Whether the run has attached the agent's hook.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hook: bool,
    /// Whether the run's adb clients are steered to an adb gate.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adb_gate: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub confine_network: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub confine_secrets: bool,
    /// Whether it is only a trial that `gatectl doctor` has started.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub doctor: bool,
    pub workspaces: Vec<String>,
    /// If this is given, every other tool is ungated.
    pub only: Option<Vec<String>>,
    pub ungated: Vec<String>,
    pub uid: u32,
    pub user: String,
    pub run: Option<String>,
    /// The policy's digest.
    pub policy: String,
    /// What the kernel lets a confined run do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<serde_json::Value>,
}

/// The daemon has started.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Serve {
    pub operators: Vec<u32>,
    pub operator_groups: Vec<String>,
}

/// A plan is about to run.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub goal: String,
    pub strategy: String,
    pub source: String,
    pub actions: usize,
    pub run: String,
}

/// An operator has answered a request.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub request: String,
    pub argv: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<Text>,
    pub answer: Name<AnswerKind>,
    pub by: String,
    /// How long the grant lasts. A rejection has none.
    pub seconds: Option<u32>,
    /// Only a rejection has a note.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AnswerKind {
    Once,
    While,
    Always,
    Reject,
}

impl fmt::Display for AnswerKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A grant was revoked, or a request lapsed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Removal {
    pub request: String,
    pub argv: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<Text>,
    /// The operator who revoked it.
    pub by: Option<String>,
}

/// A record that this release cannot read as its kind, most likely because a later one wrote it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Unknown {
    #[serde(skip)]
    pub kind: Name<Kind>,
    /// The keys that it shares with a call.
    #[serde(skip)]
    pub call: Call<'static>,
    pub reason: Text,
}
