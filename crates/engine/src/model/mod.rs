//! The words that analysis, policy and the gate share.

mod action;

pub use action::{Action, Call, Entrance};

pub use crate::analysis::Access;
