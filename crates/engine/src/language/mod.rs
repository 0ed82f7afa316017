//! Tools that have a language or files of their own, which a catalog entry cannot describe.

pub(crate) mod awk;
pub(crate) mod git;

pub(crate) mod sed;
pub(crate) mod sql;

use crate::catalog::Placed;

/// Something that a program does beyond reading its input and printing.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ProgramAction {
    Read(String),
    Write(String),
    /// Runs this shell text, or something that is only known at run time.
    Run(Option<String>),
    Does(Placed, &'static str),
}

pub use git::{Repository, git_settings, is_tracked};
