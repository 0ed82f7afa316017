//! What `gatectl` prints, and the statuses that it ends with.

pub mod alert;
pub mod exit;
pub mod output;
pub mod printer;
pub mod times;
