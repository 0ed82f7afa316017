//! Why nothing ran.

use std::io::Write;

use shimgate_engine::text;

use crate::sys;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", message.trim_end())]
pub struct Stop {
    pub status: u8,
    /// Whole lines.
    pub message: String,
}

impl Stop {
    pub const NEEDS_APPROVAL: u8 = 75;
    /// Only a hook gets this. The call may run if the agent's user says so.
    pub const REFERRED: u8 = 76;
    pub const TIMED_OUT: u8 = 124;
    pub const GATE_FAILED: u8 = 125;
    pub const DENIED: u8 = 126;
    pub const NOT_FOUND: u8 = 127;
    pub(crate) const NOTHING_RAN: &str = "Nothing ran.";

    pub fn failure(error: impl std::fmt::Display) -> Stop {
        Stop { status: Stop::GATE_FAILED, message: format!("nothing ran: {}\n", text::printable(&error.to_string())) }
    }

    /// For one part of a longer job. `done` says what has happened before it.
    pub fn midway(self, done: &str) -> Stop {
        Stop {
            message: self.message.replace(Stop::NOTHING_RAN, &format!("This part did not run, but {done}.")),
            ..self
        }
    }

    /// The message as the caller sees it. It is empty if a supervisor has given it already.
    pub fn text(&self) -> String {
        if self.message.is_empty() { String::new() } else { format!("shimgate: {}", self.message) }
    }

    /// Tells the caller, and gives the status to exit with.
    pub fn report(self) -> u8 {
        sys::ignore_write_signals();
        let _ = std::io::stderr().write_all(self.text().as_bytes());
        self.status
    }
}
