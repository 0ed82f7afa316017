//! Removing the gates of `gatectl run` that no run can use again.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use shimgate_audit::{private, wait_for_lock};
use shimgate_gate::{layout, to_path};

use crate::disk::files;
use crate::gates::registry;
use crate::spec::{GateSpec, Homes};

/// Each process that uses the gate holds a shared lock on this file.
const IN_USE: &str = "in-use";

/// An agent's sandbox may leave the gate read-only, so the file is only opened for writing to make it.
fn open_lock(dir: &Path) -> io::Result<File> {
    let path = dir.join(IN_USE);
    private::open(File::options().read(true).write(!path.exists()), &path)
}

/// Keeps the gate in `dir` from being removed until this process ends or execs.
pub fn keep(dir: &Path) -> Result<()> {
    let failed = || format!("cannot use {}", dir.display());
    loop {
        files::make_private(dir)?;
        let file = open_lock(dir).with_context(failed)?;
        wait_for_lock(&file, File::try_lock_shared).with_context(failed)?;
        // The gate may have been removed while this waited.
        if file.metadata()?.nlink() > 0 {
            std::mem::forget(file);
            return Ok(());
        }
    }
}

fn is_gone(path: &str) -> bool {
    to_path(path).symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// Whether `dir` is a gate of `gatectl run` whose workspace or `--policy` file is gone. If they come back, the next run
/// makes the same gate again.
pub fn is_obsolete(homes: &Homes, dir: &Path) -> bool {
    let Ok(spec) = GateSpec::read(dir) else { return false };
    if !is_gone(&spec.policy_spec.anchor) && !spec.policy_spec.policy.as_deref().is_some_and(is_gone) {
        return false;
    }
    let is_shared = files::real(&to_path(&homes.gates())).is_ok_and(|gates| dir.parent() == Some(&gates));
    is_shared && !registry::registration(homes, dir).is_symlink()
}

/// A daemon that outlives its run holds no lock, and still has the gate on its PATH.
fn is_on_some_path(dir: &Path) -> bool {
    let bin = dir.join(layout::BIN);
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut environments = processes.filter_map(|process| fs::read(process.path().join("environ")).ok());
    environments.any(|environment| has_on_path(&environment, &bin))
}

fn has_on_path(environment: &[u8], directory: &Path) -> bool {
    let paths = environment.split(|&byte| byte == 0).filter_map(|variable| variable.strip_prefix(b"PATH="));
    let mut listed = paths.flat_map(|path| path.split(|&byte| byte == b':'));
    listed.any(|entry| entry == directory.as_os_str().as_bytes())
}

fn remove_unless_in_use(dir: &Path) -> bool {
    let Ok(lock) = open_lock(dir) else { return false };
    lock.try_lock().is_ok() && !is_on_some_path(dir) && fs::remove_dir_all(dir).is_ok()
}

/// Gives how many gates were removed.
pub fn remove_all(homes: &Homes) -> usize {
    let entries = fs::read_dir(to_path(&homes.gates())).into_iter().flatten().flatten();
    let dirs = entries.filter_map(|entry| entry.path().canonicalize().ok());
    dirs.filter(|dir| is_obsolete(homes, dir) && remove_unless_in_use(dir)).count()
}
