//! The links in a gate's `bin`.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirEntryExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::fcntl::AtFlags;
use nix::unistd::{AccessFlags, access, faccessat, linkat};
use shimgate_gate::{layout, to_path, to_text};

use crate::gates::sdk;
use crate::spec::GateSpec;

#[derive(Clone, Copy, PartialEq)]
pub enum Stale {
    Remove,
    /// An upgrade takes a tool away for a moment, and a call in that moment should still be logged.
    Keep,
}

pub fn is_program(path: &Path) -> bool {
    access(path, AccessFlags::X_OK).is_ok() && path.is_file()
}

/// A search of PATH passes over a link that it cannot run and goes on to the real tool, so that must be found out first.
pub fn check_usable(dir: &Path) -> Result<()> {
    let elsewhere = "name another directory, or for `gatectl run` set XDG_STATE_HOME to one";
    ensure!(
        !to_text(dir).contains(':'),
        "the gate {} cannot go on PATH, since its path has a `:` in it; {elsewhere}",
        dir.display()
    );
    ensure!(
        is_program(&dir.join(layout::SHIM)),
        "no program in the gate {} can run, as on a file system mounted noexec, so nothing would be gated; {elsewhere}",
        dir.display()
    );
    Ok(())
}

/// The programs in `directory` that are not `known` already.
fn programs(directory: &Path, known: impl Fn(&OsStr) -> bool) -> Vec<OsString> {
    let Ok(open) = File::open(directory) else { return Vec::new() };
    let is_program = |entry: &DirEntry, name: &OsStr| {
        faccessat(&open, name, AccessFlags::X_OK, AtFlags::empty()).is_ok()
            && (entry.file_type().is_ok_and(|kind| kind.is_file()) || entry.path().is_file())
    };
    let entries = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| (entry.file_name(), entry));
    entries.filter(|(name, entry)| !known(name) && is_program(entry, name)).map(|(name, _)| name).collect()
}

/// Each link that the gate should have, and its target if that is not the shim. The names in `known` are left out.
fn wanted(spec: &GateSpec, known: impl Fn(&OsStr) -> bool) -> HashMap<OsString, Option<PathBuf>> {
    let mut wanted: HashMap<_, _> = spec.tools.iter().flatten().map(|name| (name.into(), None)).collect();
    let mut seen = HashSet::new();
    let directories = spec.real_path.iter().filter_map(|directory| to_path(directory).canonicalize().ok());
    for directory in directories.filter(|directory| spec.tools.is_none() && seen.insert(directory.clone())) {
        let found = programs(&directory, |name| name == layout::SHIM || wanted.contains_key(name) || known(name));
        wanted.extend(found.into_iter().map(|name| (name, None)));
    }
    for name in &spec.except {
        wanted.remove(OsStr::new(name));
        let real = spec.real_path.iter().map(|directory| to_path(directory).join(name)).find(|path| is_program(path));
        wanted.extend(real.filter(|_| spec.tools.is_none()).map(|real| (name.into(), Some(real))));
    }
    wanted.extend(spec.android_sdk.iter().flat_map(|sdk| sdk::gated_tools(sdk)).map(|(name, _)| (name.into(), None)));
    wanted.retain(|name, _| !known(name));
    wanted
}

/// The links to the shim are hard links of one symbolic link where they can be, so that a new one takes no inode and
/// one reading checks them all.
pub fn update(spec: &GateSpec, dir: &Path, stale: Stale) -> Result<()> {
    let bin = dir.join(layout::BIN);
    let shim = Path::new("..").join(layout::SHIM);
    let open = File::open(&bin).with_context(|| format!("cannot read {}", bin.display()))?;
    let present: HashMap<OsString, u64> =
        fs::read_dir(&bin)?.flatten().map(|entry| (entry.file_name(), entry.ino())).collect();
    let mut wanted = wanted(spec, |name| stale == Stale::Keep && present.contains_key(name));
    let mut targets = HashMap::new();
    let mut model = None;
    for (name, inode) in present.iter().filter(|_| stale == Stale::Remove) {
        let target = targets.entry(inode).or_insert_with(|| bin.join(name).read_link().ok());
        if wanted.get(name).is_some_and(|own| Some(own.as_ref().unwrap_or(&shim)) == target.as_ref()) {
            wanted.remove(name);
        } else {
            fs::remove_file(bin.join(name)).with_context(|| format!("cannot remove {}", bin.join(name).display()))?;
        }
    }
    for (name, target) in &wanted {
        let like = |model: &OsString| linkat(&open, &**model, &open, &**name, AtFlags::empty()).is_ok();
        if target.is_none() && model.is_some_and(like) {
            continue;
        }
        match symlink(target.as_ref().unwrap_or(&shim), bin.join(name)) {
            Ok(()) if target.is_none() => model = Some(name),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                return Err(error).with_context(|| format!("cannot link {}", bin.join(name).display()));
            }
            _ => {}
        }
    }
    Ok(())
}
