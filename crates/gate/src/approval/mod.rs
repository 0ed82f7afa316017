//! Asking a person. `docs/approval.md` describes it as they see it.
//!
//! A caller and an operator never talk to each other. Both send [`Order`]s to a [`LocalBackend`], which keeps the requests
//! and writes each change to the chain before it takes effect.

mod answering;
mod asking;
mod entry;
mod feed;
mod local;
mod notify;
mod passes;
pub mod prompt;
mod request;
mod salt;
mod session;
mod store;
mod wait;

use serde::{Deserialize, Serialize};
use shimgate_engine::Part;

pub use local::{LocalBackend, Peer};
pub use passes::Referral;
pub(crate) use request::ask;
pub use request::{Command, Effect, Request};
pub(crate) use wait::obtain;

use crate::process::Process;

/// How long a grant lasts unless the operator says otherwise.
pub const GRANT_SECONDS: u32 = 15 * 60;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// Takes the answer to this request if there is one, and otherwise files it or says that its caller still waits.
    Ask(Box<Ask>),
    /// The requests and grants that the sender may see.
    List,
    Show {
        id: String,
    },
    Answer {
        id: String,
        answer: Answer,
        through: Option<String>,
    },
    Revoke {
        id: String,
    },
    /// Says that an operator is there, and gives the feed from this offset on.
    Watch {
        after: Option<u64>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ask {
    pub request: Request,
    /// The request as the log is to hold it, if that masks more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logged: Option<Request>,
    /// A hash of everything that a grant is bound to.
    pub digest: String,
    /// The commands in the call that need approval, with their words hidden.
    pub parts: Vec<Part>,
    /// The process that will start the inner commands. It is absent for a hook, which only sees them beforehand.
    pub holder: Option<Process>,
    /// The caller and its ancestors, if a wrapper's approval may cover it.
    pub lineage: Vec<Process>,
    /// The caller will not wait, so the request has to outlast it.
    pub is_leaving: bool,
    /// The answer is only looked at, and stays for the call itself.
    pub is_trial: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// One use, within this many seconds.
    Once(u32),
    /// Any number of uses.
    While(u32),
    /// One use, and the operator is adding a rule.
    Always,
    /// The same, with a rule for all calls of its kind. It is only ever given as `Always`.
    AlwaysAlike,
    Reject(String),
}

impl Answer {
    /// How long the grant lasts, if this answer makes one.
    fn grant_seconds(&self) -> Option<u32> {
        match self {
            Answer::Once(seconds) | Answer::While(seconds) => Some(*seconds),
            Answer::Always | Answer::AlwaysAlike => Some(GRANT_SECONDS),
            Answer::Reject(_) => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    #[serde(rename = "standing")]
    RequestState(RequestState),
    Listed(Vec<Summary>),
    Shown(Box<Request>),
    Done,
    Feed {
        lines: Vec<String>,
        next: u64,
    },
}

/// Where a call's request stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RequestState {
    Granted {
        id: String,
        by: String,
    },
    Rejected {
        id: String,
        by: String,
        note: String,
    },
    Pending {
        id: String,
        is_new: bool,
        is_watched: bool,
    },
    Abandoned {
        id: String,
    },
    Failed(String),
    /// No request is filed, since the agent is to ask its own user.
    Referred,
    /// It is a part of a referred command, which the agent would not have started unless its user had agreed.
    Confirmed,
}

impl RequestState {
    pub(crate) fn approver(&self) -> Option<&str> {
        match self {
            RequestState::Granted { by, .. } => Some(by),
            RequestState::Confirmed => Some("the agent's user (in its own prompt)"),
            _ => None,
        }
    }

    pub(crate) fn may_run(&self) -> bool {
        matches!(self, RequestState::Granted { .. } | RequestState::Referred | RequestState::Confirmed)
    }

    pub(crate) fn id(&self) -> Option<&str> {
        match self {
            RequestState::Granted { id, .. }
            | RequestState::Rejected { id, .. }
            | RequestState::Pending { id, .. }
            | RequestState::Abandoned { id } => Some(id),
            RequestState::Failed(_) | RequestState::Referred | RequestState::Confirmed => None,
        }
    }
}

/// A request or a grant, in brief. Times are milliseconds since 1970.
#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    pub id: String,
    /// The command and `cwd` are ready for a terminal.
    pub command: String,
    pub cwd: String,
    pub confirm: String,
    pub uid: u32,
    pub since: i64,
    pub until: i64,
    /// A request that waits for its answer has none.
    pub grant: Option<Grant>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub by: String,
    pub uses: Uses,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Uses {
    Once,
    Any,
    /// Once for each command inside an approved wrapper.
    Inner,
}
