//! Audit logs, for their readers: finding chains, reading, filtering and following them, verifying, and upkeep.

mod activity;
pub mod chains;
mod checkpoint;
mod filter;
mod follow;
mod read;
mod record;
mod rewind;
mod times;
pub mod upkeep;
mod verify;

pub use activity::{Activity, Counts};
pub use chains::Chain;
pub use checkpoint::Signer;
pub use filter::{DecisionFilter, Filter};
pub use follow::Follower;
pub use read::{Warn, read, read_where};
pub use record::{Columns, EffectColumn, Fate, Record};
pub use rewind::rewind;
pub use verify::{Checks, Verified, verified_json};
