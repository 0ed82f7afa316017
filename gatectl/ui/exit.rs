//! The exit statuses of `check`, `verify` and the other subcommands, and errors that carry one.

use shimgate_control::BadInput;
use shimgate_engine::Level;

pub const OK: u8 = 0;
/// Denied; or, for `verify` and the tests of policies, broken.
pub const DENIED: u8 = 1;
pub const NEEDS_CONFIRMATION: u8 = 2;
/// The policy, the gate or a file could not be used. Every error ends with this unless it is a [`Status`] or [`BadInput`].
pub const FAILED: u8 = 3;
pub const BAD_JSON: u8 = 4;
pub const USAGE: u8 = 5;

/// An error with an exit status of its own.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Status(pub u8, pub String);

pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Status(USAGE, message.into()).into()
}

pub fn of_error(error: &anyhow::Error) -> u8 {
    if let Some(Status(status, _)) = error.downcast_ref() {
        return *status;
    }
    match error.downcast_ref() {
        Some(BadInput::Usage(_)) => USAGE,
        Some(BadInput::Malformed(_)) => BAD_JSON,
        None => FAILED,
    }
}

pub fn of(level: Level) -> u8 {
    match level {
        Level::Run | Level::Plan => OK,
        Level::Ask | Level::Typed => NEEDS_CONFIRMATION,
        Level::Deny => DENIED,
    }
}
