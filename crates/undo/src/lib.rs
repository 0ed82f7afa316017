//! Saves the work that a command could destroy, and puts it back. It decides nothing: `admit` says when.
//!
//! ```text
//! victims ──Survey──▶ Workspace::save ──────────────▶ Backup ──restore──▶ files and refs
//! a tree ──Scanner──▶ Checkpoint ──what it lost──▶──┘
//! ```
//!
//! `docs/undo.md` has the format of the store.

mod backup;
mod blame;
mod checkpoint;
mod copier;
mod filter;
mod git;
mod objects;
mod prune;
pub mod restore;
mod running;
mod saved;
mod stake;
mod store;
mod survey;
mod tree;
mod untouched;
mod workspace;

use shimgate_engine::World;

pub use self::backup::{Backup, Header, Totals};
pub use self::checkpoint::{Checkpoint, Coverage};
pub use self::filter::{Exclusion, Rules};
pub use self::git::refs::{STASH, SavedRef};
pub use self::running::{Held, Owner, Running};
pub use self::saved::{Content, Kind, Saved, Stamp, Unfollowed, Unsaved};
pub use self::stake::{count, size};
pub use self::store::{Store, Usage};
pub use self::survey::{Cover, SPARE_BYTES, Survey};
pub use self::untouched::use_all_cores;
pub use self::workspace::Workspace;

/// What backups need to know of this machine.
#[derive(Clone, Copy)]
pub struct Host<'h> {
    pub world: &'h dyn World,
    /// Whether the process of this name is still there. It gives nothing if that cannot be seen from here.
    pub is_running: fn(&str) -> Option<bool>,
    /// Shows one line about work that will take long.
    pub tell: &'h dyn Fn(&str),
}

const SECOND: i64 = 1_000_000_000;

/// Nanoseconds since 1970, as every time in a backup is.
pub fn now() -> i64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as i64)
}
