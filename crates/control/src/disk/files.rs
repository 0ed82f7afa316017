//! Writing files so that a reader sees all of the old one or all of the new.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimgate_engine::path::Files;
use shimgate_gate::{Machine, to_path, to_text};
use tempfile::{NamedTempFile, TempPath};

/// Makes `directory` and those above it, for their owner alone.
pub fn make_private(directory: &Path) -> Result<()> {
    shimgate_audit::private::make_directory(directory).with_context(|| format!("cannot make {}", directory.display()))
}

/// A file beside `path` that holds `bytes`, ready to take its place.
pub fn stage(path: &Path, bytes: &[u8], mode: u32) -> Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(Path::new("/"));
    make_private(directory)?;
    let staged = NamedTempFile::new_in(directory).and_then(|mut file| {
        file.write_all(bytes)?;
        file.as_file().set_permissions(Permissions::from_mode(mode)).map(|()| file)
    });
    staged.with_context(|| format!("cannot write {}", path.display()))
}

pub fn commit(staged: TempPath, path: &Path) -> Result<()> {
    staged.persist(path).with_context(|| format!("cannot replace {}", path.display()))
}

pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    commit(stage(path, bytes, mode)?.into_temp_path(), path)
}

/// Makes `path` absolute, as the engine's text, and leaves its links as they are.
pub fn absolute(path: &Path) -> Result<String> {
    Ok(to_text(std::path::absolute(path).with_context(|| format!("cannot use the path `{}`", path.display()))?))
}

/// Gives `path` absolute and with its links resolved. It need not exist.
pub fn real(path: &Path) -> Result<PathBuf> {
    let absolute = absolute(path)?;
    Ok(to_path(&Files::new(&Machine).real(&absolute)))
}
