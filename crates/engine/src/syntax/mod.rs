//! Readers of the languages and file formats that tools have. They know nothing of effects or of policy.

pub(crate) mod argv;
pub(crate) mod awk;
pub mod command_string;
pub(crate) mod dotenv;
pub mod git;
pub(crate) mod inline;
pub(crate) mod sed;
pub(crate) mod shell;
pub(crate) mod sql;
pub(crate) mod url;

/// Something that a program does beyond reading its input and printing.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ProgramAction {
    Read(String),
    Write(String),
    /// Runs this shell text, or something that is only known at run time.
    Run(Option<String>),
    ChangesDatabase,
    /// Deletes rows, tables or databases.
    DropsData,
}
