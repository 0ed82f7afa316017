//! How a process inside a supervised run has the supervisor admit its call.
//!
//! It calls `execveat` with an agreed descriptor that cannot exist, and the question as its argv. The supervisor sees
//! that as it sees every exec, and sets the result; with no supervisor the kernel says EBADF. So it needs no socket,
//! variable or writable file, and works inside an agent's own sandbox.
//!
//! A running supervisor may be of an earlier release than the shim, so a question never changes its form.

use std::os::fd::RawFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shimgate_audit::Receipt;
use shimgate_engine::{Action, Call, Entrance, ToolUse};

use crate::exec::c_string;
use crate::{Real, RealError, Stop, sys};

pub const DESCRIPTOR: RawFd = -0x5347;
/// A hook that asks with `line` denies by itself at 50 seconds, and its request is then withdrawn. This leaves it for the retry.
const LINE_PATIENCE: Duration = Duration::from_secs(42);

pub enum Question {
    /// From a link. The supervisor explains a stop on standard error.
    Tool { argv: Vec<String>, real: Result<Real, RealError> },
    /// From a hook.
    Shown(Shown),
    /// From a hook: the use of a tool that had this id has ended.
    Ended(Option<String>),
}

/// What an agent has shown to its hook.
#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub subject: Subject,
    pub cwd: Option<String>,
    /// The agent's id for this use of a tool.
    pub id: Option<String>,
    /// The hook gets the explanation on this descriptor.
    pub descriptor: RawFd,
    /// How long the hook can wait for an approval.
    pub patience: Duration,
    /// Whether the agent can put a question to its own user.
    pub can_refer: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Line(String),
    Tool(ToolUse),
}

impl Shown {
    pub fn call(&self) -> Call<'_> {
        let action = match &self.subject {
            Subject::Line(line) => Action::Shell(line),
            Subject::Tool(tool_use) => Action::Tool(tool_use),
        };
        Call::new(action, self.cwd.as_deref(), Entrance::Hook)
    }
}

impl Question {
    pub fn read(mut words: Vec<String>) -> Option<Question> {
        let rest = words.split_off(2.min(words.len()));
        let real = match (&words[..], &rest[..]) {
            ([kind, descriptor], [cwd, text]) if kind == "line" => {
                return Some(Question::Shown(Shown {
                    subject: Subject::Line(text.clone()),
                    cwd: cwd.starts_with('/').then(|| cwd.clone()),
                    id: None,
                    descriptor: descriptor.parse().ok()?,
                    patience: LINE_PATIENCE,
                    can_refer: false,
                }));
            }
            ([kind, json], []) if kind == "shown" => return serde_json::from_str(json).ok().map(Question::Shown),
            ([kind, json], []) if kind == "ended" => return serde_json::from_str(json).ok().map(Question::Ended),
            ([kind, path], [_, ..]) if kind == "tool" => Ok(Real { path: path.clone(), trail: None }),
            ([kind, _], [_, ..]) if kind == "missing" => Err(RealError::Missing),
            ([kind, path], [_, ..]) if kind == "loop" => Err(RealError::Loop(path.clone())),
            _ => return None,
        };
        Some(Question::Tool { argv: rest, real })
    }
}

/// The value that the supervisor makes the call return.
pub fn answer(result: &Result<Receipt, Stop>) -> i64 {
    result.as_ref().map_or_else(|stop| stop.status.into(), |receipt| (receipt.seq() << 8) as i64)
}

/// Gives nothing if no supervisor is listening.
fn ask<'w>(words: impl IntoIterator<Item = &'w str>) -> Option<Result<Receipt, Stop>> {
    let value = sys::exec_at(DESCRIPTOR, &Vec::from_iter(words.into_iter().map(c_string)));
    Some(match value {
        Err(nix::Error::ENOSYS) => Err(Stop::failure("the supervisor has ended, so no program can start")),
        Err(_) => return None,
        Ok(value) if value as u8 == 0 => Ok(Receipt::relayed(value as u64 >> 8)),
        Ok(value) => Err(Stop { status: value as u8, message: String::new() }),
    })
}

pub(crate) fn ask_for_tool(argv: &[String], real: &Result<Real, RealError>) -> Option<Result<Receipt, Stop>> {
    let start = match real {
        Ok(real) => ["tool", &real.path],
        Err(RealError::Missing) => ["missing", ""],
        Err(RealError::Loop(path)) => ["loop", path],
    };
    ask(start.into_iter().chain(argv.iter().map(String::as_str)))
}

/// A supervisor of release 0.1.0 only knows the question `line`.
pub fn ask_for_hook(shown: &Shown) -> Option<Result<Receipt, Stop>> {
    ask(["shown", &serde_json::to_string(shown).ok()?]).or_else(|| {
        let Subject::Line(text) = &shown.subject else { return None };
        ask(["line", &shown.descriptor.to_string(), shown.cwd.as_deref().unwrap_or_default(), text])
    })
}

/// Says whether a supervisor has taken the news.
pub fn tell_of_end(id: Option<&str>) -> bool {
    ask(["ended", &serde_json::json!(id).to_string()]).is_some()
}
