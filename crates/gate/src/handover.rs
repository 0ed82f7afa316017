//! How a process inside a supervised run has the supervisor admit its call.
//!
//! It calls `execveat` with an agreed descriptor that cannot exist, and the question as its argv. The supervisor sees
//! that as it sees every exec, and sets the result; with no supervisor the kernel says EBADF. So it needs no socket,
//! variable or writable file, and works inside an agent's own sandbox.
//!
//! A running supervisor may be of an earlier release than the shim, so this must not change.

use std::os::fd::RawFd;

use shimgate_audit::Receipt;

use crate::exec::c_string;
use crate::{Real, RealError, Stop, sys};

pub const DESCRIPTOR: RawFd = -0x5347;

pub enum Question {
    /// From a link. The supervisor explains a stop on standard error.
    Tool { argv: Vec<String>, real: Result<Real, RealError> },
    /// From a hook, which gets the explanation on a descriptor of its choice.
    Line { text: String, cwd: String, descriptor: RawFd },
}

impl Question {
    pub fn read(mut words: Vec<String>) -> Option<Question> {
        let rest = words.split_off(2.min(words.len()));
        let real = match (&words[..], &rest[..]) {
            ([kind, descriptor], [cwd, text]) if kind == "line" => {
                return Some(Question::Line {
                    text: text.clone(),
                    cwd: cwd.clone(),
                    descriptor: descriptor.parse().ok()?,
                });
            }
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

pub fn ask_for_line(text: &str, cwd: &str, descriptor: RawFd) -> Option<Result<Receipt, Stop>> {
    ask(["line", &descriptor.to_string(), cwd, text])
}
