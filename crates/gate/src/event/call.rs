//! The `call` event. Every command pays for writing one, so its text is borrowed.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use shimgate_engine::{Effect, Entrance, Layer, Level, Origin, Usage};

use super::Name;
use crate::TextRef;

/// A command was judged.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Call<'a> {
    pub argv: Vec<TextRef<'a>>,
    /// The command as the model wrote it, if `argv` is a shell or a wrapper around that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<TextRef<'a>>,
    /// What `argv` means, if it is the use of an agent's own tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<Usage>,
    pub cwd: Option<TextRef<'a>>,
    /// See [`Level::decision`].
    pub decision: Cow<'a, str>,
    /// See [`Level::confirm`].
    pub confirm: Cow<'a, str>,
    pub outcome: Name<Outcome>,
    pub risk: Option<u8>,
    pub understood: bool,
    pub rule: TextRef<'a>,
    pub layer: Name<Layer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<TextRef<'a>>,
    /// The level that observe-only mode waived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed: Option<Name<Level>>,
    pub effects: Vec<CallEffect<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_string: Option<TextRef<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<TextRef<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rewritten: bool,
    /// The names of the variables that the tool does not get.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<TextRef<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<TextRef<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<TextRef<'a>>,
    /// A call through a link has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Name<Entrance>>,
    pub origin: Name<Origin>,
    /// The `seq` of the enclosing call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<u64>,
    /// What the call is the first of, if a supervisor or the agent's profile tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub begins: Option<Name<Begins>>,
    /// With no supervisor, this is all that tells which call encloses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<CallBackup>,
    pub real: Option<TextRef<'a>>,
    pub uid: u32,
    pub user: Option<TextRef<'a>>,
    pub pid: u32,
    pub run: Option<TextRef<'a>>,
    /// The policy's digest.
    pub policy: Cow<'a, str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Begins {
    /// One of the model's commands.
    Command,
    /// A shell that the agent runs for itself.
    Setup,
}

impl fmt::Display for Begins {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Call<'_> {
    pub fn is_allowed(&self) -> bool {
        self.decision == Level::Run.decision()
    }

    pub fn is_denied(&self) -> bool {
        self.decision == Level::Deny.decision()
    }

    /// Whether policy let it run, and pointed it out to the operator.
    pub fn is_noted(&self) -> bool {
        self.confirm == Level::Plan.confirm()
    }

    pub fn needed_approval(&self) -> bool {
        self.confirm == Level::Ask.confirm() || self.confirm == Level::Typed.confirm()
    }

    /// Whether policy stopped the call, or would have but for an approval or observe-only mode.
    pub fn met_a_rule(&self) -> bool {
        let was_waived = self.observed.as_ref().is_some_and(|level| *level != Level::Plan);
        self.is_denied() || self.needed_approval() || was_waived
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CallEffect<'a> {
    pub effect: Name<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<TextRef<'a>>,
    /// How many more targets were judged but are not listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more: Option<usize>,
}

/// What was saved before a call ran.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CallBackup {
    /// The id under which its command is listed, if it turns out to destroy something.
    pub id: String,
    /// Whether a checkpoint was taken. The rest counts the victims that no checkpoint held.
    pub checkpoint: bool,
    pub files: usize,
    pub refs: usize,
    pub bytes: u64,
}

/// What became of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// It went on to run, or a hook let it.
    Exec,
    Denied,
    Unapproved,
    Rejected,
    /// It was left to the agent's own prompt, whose answer the gate is not told.
    Referred,
    /// Its caller gave up waiting.
    Interrupted,
    NotFound,
    /// Another shim kept sending it back to the gate.
    Loop,
    /// It was approved as backed up, and the backup then failed.
    Unsaved,
    /// It was admitted and did not start. Only the report on a submitted command says so.
    ExecFailed,
    /// Its plan ended without it. Only a report says so.
    Skipped,
    /// It was judged in a dry run. Only a report says so.
    Judged,
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}
