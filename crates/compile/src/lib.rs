//! Compiles the catalog and policy files into the tables that the engine reads.
//!
//! This is a crate of its own so that the shim, which only reads tables, cannot come to depend on TOML.
#![forbid(unsafe_code)]

mod agents;
mod builtin;
mod catalog;
mod policy;
mod sample;
mod setup;
mod source;

pub use agents::adapter::{Adapter, Payload, Reply, Tool};
pub use agents::placing::{Attach, Install, Settings, Switch, Template};
pub use agents::{Agent, Daemon, Elsewhere, Moves, NewPlace};
pub use builtin::{Builtin, preset_names, tool_caches, tool_names};
pub use catalog::examples;
pub use policy::{Compiled, LayerFile, Origin, Setting, compile, json_schema};
pub use sample::Sample;
pub use setup::{Setup, confinement, setup, supervision};
pub use source::{Error, Source};
