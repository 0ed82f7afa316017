//! The operator's library: all that a front end needs to specify, install, find and look after gates.
//!
//! It parses no command line and prints nothing. A warning is returned to the caller.

pub mod adb;
pub mod agents;
pub mod disk;
pub mod gates;
pub mod health;
pub mod hooks;
pub mod logs;
pub mod policy;
pub mod requests;
pub mod runs;
pub mod spec;
pub mod submit;
pub mod summary;
pub mod undo;

pub use shimgate_builtin::{BUILD, BUILTIN};

/// An error in what the caller gave, which a front end may want to tell from a failure.
#[derive(Debug, thiserror::Error)]
pub enum BadInput {
    /// An option has a value that cannot be used.
    #[error("{0}")]
    Usage(String),
    /// A document cannot be read as what it should be.
    #[error("{0}")]
    Malformed(String),
}
