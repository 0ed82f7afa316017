//! A command that has begun, and whose backup may still grow.

use serde::{Deserialize, Serialize};

use crate::backup::Header;
use crate::{Host, SECOND};

/// A command whose end cannot be seen is taken to be over this long after its last call.
const UNSEEN_LIFE: i64 = 600 * SECOND;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    /// The command lasts as long as the process of this name.
    Process(String),
    /// An agent has shown it to its hook, under this id if it gives one.
    Hook(Option<String>),
}

/// A tree that a checkpoint covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub root: String,
    /// When the checkpoint was begun.
    pub since: i64,
    /// It lacks nothing but large files, and what is left out on purpose.
    pub is_whole: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub header: Header,
    pub owner: Owner,
    /// The trees whose losses may be its doing.
    pub held: Vec<Held>,
    /// The paths that its judged calls destroy.
    pub(crate) claims: Vec<String>,
    /// The processes that victims were saved for. One may outlast the command.
    pub(crate) callers: Vec<String>,
    /// Its agent has gone on to other commands, as after starting a server.
    pub(crate) is_in_background: bool,
    pub(crate) updated: i64,
}

impl Running {
    pub fn new(header: Header, owner: Owner) -> Running {
        let updated = header.started;
        Running {
            header,
            owner,
            held: Vec::new(),
            claims: Vec::new(),
            callers: Vec::new(),
            is_in_background: false,
            updated,
        }
    }

    pub fn holds(&self, root: &str) -> bool {
        self.held.iter().any(|held| held.root == root)
    }

    fn is_recent(&self) -> bool {
        crate::now() - self.updated < UNSEEN_LIFE
    }

    pub(crate) fn is_over(&self, host: Host) -> bool {
        let goes_on = match &self.owner {
            _ if self.header.ended.is_some() => false,
            Owner::Process(process) => (host.is_running)(process).unwrap_or(self.is_recent()),
            Owner::Hook(_) => self.is_recent(),
        };
        !goes_on
    }

    /// Whether a victim that has been saved for it may yet be destroyed.
    pub(crate) fn has_caller_left(&self, host: Host) -> bool {
        self.callers.iter().any(|caller| (host.is_running)(caller).unwrap_or(self.is_recent()))
    }
}
