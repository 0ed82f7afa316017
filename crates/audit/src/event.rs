//! The events that the chain writes about itself.

use serde::{Deserialize, Serialize};

/// An incomplete last line was set aside.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repair {
    pub bytes: usize,
    /// The file that now holds the line.
    pub saved: String,
}

impl Repair {
    pub const NAME: &str = "repair";
}

/// Records were found to be gone.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gap {
    /// The last record that is still in the file.
    pub found: Option<u64>,
}

impl Gap {
    pub const NAME: &str = "gap";
}

/// Old segments were deleted.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Prune {
    /// The last record that was deleted, as `SEQ:MAC`.
    pub through: String,
    pub files: usize,
}

impl Prune {
    pub const NAME: &str = "prune";
}

/// The old chain was moved aside, and a new one began.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Restart {
    pub reason: String,
    pub old_head: Option<String>,
    pub moved_to: String,
}

impl Restart {
    pub const NAME: &str = "restart";
}
