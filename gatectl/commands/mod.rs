//! A module for each subcommand: arguments in, words out.

pub mod catalog;
pub mod check;
pub mod doctor;
pub mod follow;
pub mod init;
pub mod keygen;
pub mod manual;
pub mod options;
pub mod policy;
pub mod quote;
pub mod run;
