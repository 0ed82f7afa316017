//! Agents' pre-tool hooks: what they are given, and how an agent comes to have one. `policies/hooks/` has the adapters.

pub mod attach;
pub mod install;
mod keys;
mod merge;
mod patch;
pub mod payload;
pub(crate) mod sample;
mod switches;
mod template;

/// The most that a hook's input, or an agent's settings, may hold.
pub const MOST_BYTES: u64 = 16 << 20;
