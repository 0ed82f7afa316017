//! Finding gates: the one that this process is in, and all of this user's.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shimgate_gate::process::{self, Process};
use shimgate_gate::{layout, to_path};

use crate::disk::files;
use crate::gates::{short_hash, unused};
use crate::spec::{GateSpec, Homes, SPEC_FILE};

pub fn is_gate(dir: &Path) -> bool {
    dir.join(SPEC_FILE).is_file() || dir.join(layout::SHIM).is_file() && dir.join(layout::SNAPSHOT).is_file()
}

pub fn search_path() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect()
}

/// The first gate on PATH.
pub fn enclosing() -> Option<PathBuf> {
    search_path()
        .iter()
        .filter(|directory| directory.ends_with(layout::BIN))
        .filter_map(|bin| bin.parent())
        .find(|dir| is_gate(dir))
        .map(Path::to_owned)
}

/// Whether this process is under `gatectl run`, or has a gate as its whole PATH. A gate in front of an ordinary PATH may
/// be the operator's own. The ancestors count too, since a caller can change its own variables.
pub fn is_inside_one() -> bool {
    std::env::vars_os().any(|(name, value)| shows_gate(name.as_bytes(), value.as_bytes()))
        || process::lineage(std::process::id()).into_iter().skip(1).any(has_gated_variables)
}

fn shows_gate(name: &[u8], value: &[u8]) -> bool {
    if name != b"PATH" {
        return name == layout::RUN_VARIABLE.as_bytes();
    }
    let bin = Path::new(OsStr::from_bytes(value));
    !value.contains(&b':') && bin.ends_with(layout::BIN) && bin.parent().is_some_and(is_gate)
}

fn has_gated_variables(process: Process) -> bool {
    let variables = fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
    variables.split(|&byte| byte == 0).any(is_gated_entry)
}

fn is_gated_entry(entry: &[u8]) -> bool {
    let Some(at) = entry.iter().position(|&byte| byte == b'=') else { return false };
    shows_gate(&entry[..at], &entry[at + 1..])
}

/// The link by which the gate in `dir` is listed, if `gatectl init` made it.
pub fn registration(homes: &Homes, dir: &Path) -> PathBuf {
    to_path(&homes.gates()).join(format!("init-{}", short_hash(dir.as_os_str().as_encoded_bytes())))
}

/// Lists a gate of `gatectl init` with the others, so that `gatectl sync` finds it.
pub fn register(homes: &Homes, dir: &Path) -> Result<()> {
    files::make_private(&to_path(&homes.gates()))?;
    let link = registration(homes, dir);
    if !link.is_symlink() {
        symlink(dir, &link)?;
    }
    Ok(())
}

/// This user's gates, but for those whose workspace is gone and those that only wait to be removed.
pub fn all(homes: &Homes) -> Vec<PathBuf> {
    let entries = fs::read_dir(to_path(&homes.gates())).into_iter().flatten().flatten();
    let mut dirs: Vec<PathBuf> =
        entries.filter_map(|entry| entry.path().canonicalize().ok()).filter(|dir| is_gate(dir)).collect();
    dirs.retain(|dir| GateSpec::read(dir).map_or(true, |spec| to_path(&spec.policy_spec.anchor).is_dir()));
    dirs.retain(|dir| !unused::is_obsolete(homes, dir));
    dirs.sort();
    dirs
}

/// This user's gates that have the file at `policy` as a layer.
pub fn users_of(homes: &Homes, policy: &str) -> Vec<PathBuf> {
    let real = |path: &str| files::real(&to_path(path)).ok();
    let mut dirs = all(homes);
    dirs.retain(|dir| {
        let Ok(GateSpec { policy_spec, .. }) = GateSpec::read(dir) else { return false };
        [real(&policy_spec.user_policy()), real(&policy_spec.project_policy())].contains(&real(policy))
    });
    dirs
}
