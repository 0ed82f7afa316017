//! A module for each subcommand: arguments in, words out.

pub mod adb_gate;
pub mod approval;
pub mod catalog;
pub mod check;
pub mod doctor;
pub mod exec;
pub mod follow;
pub mod init;
pub mod keygen;
pub mod log;
pub mod manual;
pub mod options;
pub mod plan;
pub mod policy;
pub mod quote;
pub mod run;
pub mod submit;
pub mod summary;
pub mod undo;
pub mod verify;
pub mod watch;
