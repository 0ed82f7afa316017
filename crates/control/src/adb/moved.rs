//! The note that says where a `gatectl adb-gate` has moved the real server to. A run's own adb gate goes straight there, so
//! that nothing is judged twice.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use shimgate_adb::Address;
use shimgate_gate::{process, to_path};

use crate::disk::files;
use crate::spec::Homes;

#[derive(Serialize, Deserialize)]
struct Note {
    /// The gate's process.
    process: Option<String>,
    server: PathBuf,
}

fn file(homes: &Homes, port: u16) -> PathBuf {
    to_path(&homes.adb_gates()).join(format!("{port}.json"))
}

pub(super) fn note(homes: &Homes, port: u16, server: PathBuf) -> Result<()> {
    let note = Note { process: process::name_of(std::process::id()), server };
    files::replace(&file(homes, port), &serde_json::to_vec(&note)?, 0o600)
}

pub(super) fn forget(homes: &Homes, port: u16) {
    let _ = std::fs::remove_file(file(homes, port));
}

/// The real server, if a gate of this user's is running at `address`.
pub(super) fn find(homes: &Homes, address: &Address) -> Option<Address> {
    let port = address.port().filter(|_| address.is_loopback())?;
    let note: Note = serde_json::from_slice(&std::fs::read(file(homes, port)).ok()?).ok()?;
    process::by_name(&note.process?)?.is_running().then_some(Address::Unix(note.server))
}

pub(super) fn check_free(homes: &Homes, address: &Address) -> Result<()> {
    ensure!(find(homes, address).is_none(), "a `gatectl adb-gate` is already running on {address}");
    Ok(())
}
