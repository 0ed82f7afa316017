//! Reading and writing the operator's files.

pub mod files;
pub mod input;
pub mod keys;
