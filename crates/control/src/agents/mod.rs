//! What an agent's profile means on this machine.

pub mod daemons;
pub mod moves;
