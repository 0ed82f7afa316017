//! `gatectl keygen`: a key for sealing the audit log.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use shimgate_audit::Key;

use crate::exit;

#[derive(clap::Args)]
pub struct Args {
    /// The file to make. An existing one is never replaced: old records need their key
    file: PathBuf,
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("the system gives no random bytes: {error}"))?;
    Ok(bytes)
}

pub fn make(path: &Path) -> Result<Key> {
    let bytes = random::<32>()?;
    let written = File::options().write(true).create_new(true).mode(0o600).open(path).and_then(|mut file| {
        file.set_permissions(Permissions::from_mode(0o600))?;
        writeln!(file, "{}", hex::encode(bytes))?;
        file.sync_all()
    });
    written.map(|()| Key::new(&bytes)).with_context(|| format!("cannot make {}", path.display()))
}

pub fn run(args: Args) -> Result<u8> {
    crate::say(format!("made key {} in {}; use it with --audit-key", make(&args.file)?.id(), args.file.display()))?;
    Ok(exit::OK)
}
