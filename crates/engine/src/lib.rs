//! Turns a call and a compiled policy into a decision.
//!
//! ```text
//! argv ──catalog──▶ effects ──policy──▶ decision
//!       (analysis)           (judge)
//! ```
//!
//! Nothing here runs, writes, prints or contacts anything. What it needs to know comes through [`World`].
#![forbid(unsafe_code)]

mod analysis;
mod argv;
pub mod catalog;
mod decision;
mod device;
mod effect;
mod floor;
mod judge;
mod language;
pub mod limits;
mod model;
mod net;
mod parts;
pub mod path;
pub mod pattern;
pub mod policy;
mod push_rules;
mod rulebook;
pub mod rules;
mod shell;
pub mod submitted;
pub mod table;
pub mod text;
mod windows;
mod word;
mod world;

pub use decision::{Decision, DeviceView, EffectView, Finding, Reason, Stake};
pub use effect::{Effect, Layer, Level, Mark, Marks};
pub use floor::{CANARY, is_operator_verb};
pub use judge::judge;
pub use language::{Repository, git_settings, is_tracked};
pub use model::{Access, Action, Call, Entrance};
pub use parts::Part;
pub use rulebook::Rulebook;
pub use shell::split;
pub use world::{Entry, World};
