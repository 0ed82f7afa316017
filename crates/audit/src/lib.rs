//! The audit chain: JSON Lines in which each record seals its own bytes and the seal before it.
//!
//! `docs/audit.md` specifies the format. Nothing here knows of policy.
#![forbid(unsafe_code)]

mod append;
pub mod event;
mod files;
mod key;
mod line;
mod lock;
pub mod private;
mod scan;
mod verify;
mod writer;

pub use append::{AppendError, Log, Receipt};
pub use files::{Opened, Part, head_path, open_chain, segments};
pub use key::{Key, KeyError};
pub use line::{Link, MOST_RECORD_BYTES, VERSION};
pub use lock::{Lock, between_locks, wait_for_lock};
pub use shimgate_redact::Redactor;
pub use verify::{Fault, Kind, Summary, Verifier};
pub use writer::{Resting, Writer};
