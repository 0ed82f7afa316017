//! The names of the events, and who may log each.

use std::fmt;

use shimgate_audit::event::{Gap, Prune, Repair, Restart};

/// A record's `event`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Call,
    Result,
    Retract,
    Helper,
    Connect,
    Secret,
    Backup,
    Restore,
    Run,
    Init,
    Serve,
    Plan,
    Request,
    Answer,
    Revoke,
    Withdraw,
    Repair,
    Gap,
    Prune,
    Restart,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Call => "call",
            Kind::Result => "result",
            Kind::Retract => "retract",
            Kind::Helper => "helper",
            Kind::Connect => "connect",
            Kind::Secret => "secret",
            Kind::Backup => "backup",
            Kind::Restore => "restore",
            Kind::Run => "run",
            Kind::Init => "init",
            Kind::Serve => "serve",
            Kind::Plan => "plan",
            Kind::Request => "request",
            Kind::Answer => "answer",
            Kind::Revoke => "revoke",
            Kind::Withdraw => "withdraw",
            Kind::Repair => Repair::NAME,
            Kind::Gap => Gap::NAME,
            Kind::Prune => Prune::NAME,
            Kind::Restart => Restart::NAME,
        }
    }

    /// Whether `gatectl serve` takes this event from a client. Only the daemon and its chain write the others.
    pub fn is_open_to_clients(self) -> bool {
        match self {
            Kind::Call | Kind::Result | Kind::Helper | Kind::Run | Kind::Init | Kind::Plan => true,
            Kind::Connect | Kind::Secret | Kind::Backup | Kind::Restore => true,
            Kind::Serve | Kind::Retract | Kind::Request | Kind::Answer | Kind::Revoke | Kind::Withdraw => false,
            Kind::Repair | Kind::Gap | Kind::Prune | Kind::Restart => false,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}
