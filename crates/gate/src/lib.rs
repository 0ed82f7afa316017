//! A gate on disk, and the one way from a call to its exec.
//!
//! ```text
//! Gate::open ──▶ admit (judge, ask, save, log) ──▶ Admitted::start
//!                          │          │
//!                          Backend: a LocalBackend in this process, or in `gatectl serve`
//! ```

mod adb_call;
mod admit;
pub mod approval;
pub mod backend;
mod caller;
mod draft;
pub mod event;
mod exec;
pub mod explain;
pub mod handover;
pub mod layout;
pub mod limited;
mod machine;
pub mod process;
mod real;
pub mod snapshot;
mod stop;
mod stopped;
mod stored;
#[allow(unsafe_code)]
pub mod sys;
pub mod undo;
mod written;

pub use adb_call::AdbCall;
pub use admit::{Approval, Attempt, Verdict, admit, ask_ahead};
pub use caller::{Caller, Patience, ThisProcess};
pub use exec::{Admitted, Launch, Variables};
pub use machine::Machine;
pub use real::{Error as RealError, Real, find_real};
pub use shimgate_engine::text::{to_path, to_text};
pub use snapshot::{Gate, Habits, LogPlace, Settings};
pub use stop::Stop;
pub use stored::{Text, TextRef};
pub use written::masked;
