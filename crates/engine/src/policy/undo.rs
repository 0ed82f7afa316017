//! What policy says of backups.

use serde::{Deserialize, Serialize};

use crate::path::{self, is_listed};
use crate::pattern;

/// It is kept apart from the rest of the policy, so that a call which destroys nothing does not decode it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UndoPolicy {
    pub is_enabled: bool,
    /// The bytes that all backups may take together.
    pub max_size: u64,
    pub days: u32,
    /// A checkpoint leaves out a file of more bytes than this.
    pub max_file: u64,
    /// Patterns for the paths that the operator does not want saved.
    pub excluded: Vec<String>,
    /// The workspaces that every checkpoint covers.
    pub roots: Vec<String>,
    pub rebuilt: Rebuilt,
}

/// The names of build output and dependencies. `policies/undo.toml` says what each list is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rebuilt {
    plain_directories: String,
    directories: String,
    endings: String,
}

/// How far a name shows that a path can be built or fetched again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    Not,
    /// It does if git ignores the path.
    IfIgnored,
    /// It does too where there is no repository to ask.
    Plainly,
}

impl Rebuilt {
    pub fn naming(&self, name: &str, is_directory: bool) -> Naming {
        let has_ending = || {
            name.rsplit_once('.')
                .is_some_and(|(_, ending)| self.endings.split_ascii_whitespace().any(|own| own == ending))
        };
        if is_directory && is_listed(&self.plain_directories, name) || !is_directory && has_ending() {
            Naming::Plainly
        } else if is_directory && is_listed(&self.directories, name) {
            Naming::IfIgnored
        } else {
            Naming::Not
        }
    }
}

/// Whether one of `patterns` fits `path` or a directory above it.
pub fn is_under_any(patterns: &[String], path: &str) -> bool {
    !patterns.is_empty() && path::ancestors(path).any(|above| pattern::matches_any(patterns, above))
}
