//! Gates on disk: making them, finding them and keeping them up to date.

mod current;
pub mod follow;
mod install;
pub mod lasting;
pub mod links;
pub mod registry;
pub mod sdk;
pub(crate) mod shim;
pub mod unused;

use anyhow::Result;
use nix::unistd::User;
use sha2::{Digest, Sha256};

pub use self::current::Current;
pub use self::install::{Opened, prepare_log};
use crate::disk::keys;

pub fn account_name(uid: u32) -> String {
    User::from_uid(uid.into()).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

pub fn new_run_id() -> Result<String> {
    Ok(hex::encode(keys::random::<8>()?))
}

pub(crate) fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}
