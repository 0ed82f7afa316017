//! A gate's copy of the shim. One user's gates share it by hard links, so it lasts for as long as any of them needs it.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use shimgate_engine::policy::{Place, Places};
use shimgate_gate::{layout, to_path, to_text};
use tempfile::TempPath;

use crate::BUILD;
use crate::disk::files;
use crate::spec::Homes;

const MODE: u32 = 0o755;

fn is_copy_of(original: &Metadata, path: &Path) -> bool {
    let stamp = |file: &Metadata| (file.len(), file.mtime(), file.mtime_nsec());
    path.symlink_metadata().is_ok_and(|copy| stamp(&copy) == stamp(original) && copy.mode() & 0o7777 == MODE)
}

/// The shims of all this user's gates.
fn all(homes: &Homes) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(to_path(&homes.gates())).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some(entry.path().canonicalize().ok()?.join(layout::SHIM)))
}

/// The shim that came with this `gatectl`, ready to take its name in `dir`. Nothing if the gate has that already.
pub fn stage(dir: &Path, homes: &Homes) -> Result<Option<TempPath>> {
    let beside = std::env::current_exe()?.with_file_name(layout::SHIM);
    let source = if beside.exists() {
        beside
    } else {
        which::which(layout::SHIM).context("cannot find gate-shim beside gatectl or on PATH")?
    };
    let original = source.metadata()?;
    let target = dir.join(layout::SHIM);
    if is_copy_of(&original, &target) {
        return Ok(None);
    }
    let banner = Command::new(&source).output().with_context(|| format!("cannot run {}", source.display()))?.stderr;
    let is_same_build = String::from_utf8_lossy(&banner).contains(&format!("{:016x}", BUILD.id));
    ensure!(is_same_build, "{} is from another build than this gatectl; install the two together", source.display());

    let bytes = fs::read(&source)?;
    let is_ours = |shim: &PathBuf| shim.metadata().is_ok_and(|file| file.uid() == Uid::effective().as_raw());
    let is_sound =
        |shim: &PathBuf| is_copy_of(&original, shim) && is_ours(shim) && fs::read(shim).is_ok_and(|own| own == bytes);
    let link = |shim: PathBuf| tempfile::Builder::new().make_in(dir, |new| fs::hard_link(&shim, new)).ok();
    match all(homes).filter(is_sound).find_map(link) {
        Some(linked) => Ok(Some(linked.into_temp_path())),
        None => stage_copy(&target, &bytes, &original).map(Some),
    }
}

fn stage_copy(target: &Path, bytes: &[u8], original: &Metadata) -> Result<TempPath> {
    let staged = files::stage(target, bytes, MODE)?;
    staged.as_file().set_modified(original.modified()?)?;
    // Closed, since a file that is open for writing cannot be run.
    Ok(staged.into_temp_path())
}

/// Gives a shim of its own to each gate that a confined run can write to, so that it cannot change the others' through that.
pub fn unshare_writable(homes: &Homes, places: &Places) -> Result<()> {
    let is_writable = |shim: &PathBuf| matches!(places.of(&to_text(shim)), Place::Workspace | Place::Temp);
    let is_guarded = |shim: &Path| places.protected.iter().any(|protected| shim.starts_with(to_path(protected)));
    for shim in all(homes).filter(is_writable).filter(|shim| !is_guarded(shim)) {
        if let Some(shared) = shim.metadata().ok().filter(|file| file.nlink() > 1) {
            files::commit(stage_copy(&shim, &fs::read(&shim)?, &shared)?, &shim)?;
        }
    }
    Ok(())
}
