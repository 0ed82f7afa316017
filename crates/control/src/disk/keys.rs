//! Random bytes, and keys for sealing the audit log.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use shimgate_audit::Key;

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
