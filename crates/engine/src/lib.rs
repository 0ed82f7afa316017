//! Turns an action and a compiled policy into a decision.
//!
//! ```text
//! Action ──syntax, catalog──▶ Facts ──policy──▶ Decision
//!          (`analysis`)              (`judge`)
//! ```
//!
//! Nothing here runs, writes, prints or contacts anything. What it needs to know comes through [`World`].
#![forbid(unsafe_code)]

mod analysis;
pub mod catalog;
pub mod limits;
mod model;
pub mod path;
pub mod pattern;
pub mod policy;
mod rulebook;
mod syntax;
pub mod table;
pub mod text;
mod world;

pub use analysis::credentials::{Credentials, credentials};
pub use analysis::{InputUse, Statement, device_command, is_bare_shell};
pub use model::{
    Access, Action, Call, Cause, Circumstance, Connection, Decision, Destination, DeviceCommand, DeviceState,
    DeviceView, Effect, EffectView, Entrance, Finding, Ground, JudgedFinding, Layer, Level, Loss, MCP_PREFIX, Mark,
    Marks, Obstacle, Origin, Outlook, Reason, Routine, Stake, Target, Threat, ToolUse, Usage, Verb, Victim, WhichFiles,
    WhichRefs,
};
pub use policy::floor::{CANARY, CANARY_ADDRESS, is_operator_verb};
pub use policy::judge::judge;
pub use policy::parts::Part;
pub use policy::rules;
pub use rulebook::{Build, Rulebook};
pub use syntax::command_string as submitted;
pub use syntax::git::{self, Repository, git_settings, is_tracked};
pub use syntax::shell::{last_argument_of, split};
pub use syntax::url::{Endpoint, Host};
pub use world::{Entry, World};
