//! `gatectl keygen`: a key for sealing the audit log.

use std::path::PathBuf;

use anyhow::Result;
use shimgate_control::disk::keys;

use crate::ui::exit;
use crate::ui::output::say;

#[derive(clap::Args)]
pub struct Args {
    /// The file to make. An existing one is never replaced: old records need their key
    file: PathBuf,
}

pub fn run(args: Args) -> Result<u8> {
    let key = keys::make(&args.file)?;
    say(format!("made key {} in {}; use it with --audit-key", key.id(), args.file.display()))?;
    Ok(exit::OK)
}
