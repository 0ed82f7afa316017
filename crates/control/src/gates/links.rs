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
use shimgate_compile::setup;
use shimgate_gate::{layout, to_path, to_text};

use crate::BUILTIN;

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

/// What a link leads to.
enum Target {
    Shim,
    /// The tool is left ungated, or is a shell library.
    Real(PathBuf),
}

impl Target {
    fn path(&self) -> PathBuf {
        match self {
            Target::Shim => Path::new("..").join(layout::SHIM),
            Target::Real(path) => path.clone(),
        }
    }
}

/// Gives each link that the gate should have, but for the names in `known`.
fn wanted(spec: &GateSpec, known: impl Fn(&OsStr) -> bool) -> HashMap<OsString, Target> {
    let mut wanted = HashMap::new();
    match &spec.tools {
        Some(tools) => wanted.extend(tools.iter().map(|name| (name.into(), Target::Shim))),
        None => {
            for directory in distinct(&spec.real_path) {
                let found =
                    programs(&directory, |name| name == layout::SHIM || wanted.contains_key(name) || known(name));
                wanted.extend(found.into_iter().map(|name| (name, Target::Shim)));
            }
            for name in setup(BUILTIN).sourced {
                wanted.extend(spec.on_real_path(&name).map(|real| (name.into(), Target::Real(real))));
            }
        }
    }
    for name in &spec.except {
        wanted.remove(OsStr::new(name));
        if spec.tools.is_none()
            && let Some(real) = spec.on_real_path(name)
        {
            wanted.insert(name.into(), Target::Real(real));
        }
    }
    if let Some(sdk) = &spec.android_sdk {
        wanted.extend(sdk::gated_tools(sdk).into_iter().map(|(name, _)| (name.into(), Target::Shim)));
    }
    wanted.retain(|name, _| !known(name));
    wanted
}

/// Gives each of `directories` that exists only once, whatever links lead to it.
fn distinct(directories: &[String]) -> HashSet<PathBuf> {
    directories.iter().filter_map(|directory| to_path(directory).canonicalize().ok()).collect()
}

pub fn update(spec: &GateSpec, dir: &Path, stale: Stale) -> Result<()> {
    let bin = dir.join(layout::BIN);
    let entries = fs::read_dir(&bin).with_context(|| format!("cannot read {}", bin.display()))?;
    let inodes: HashMap<OsString, u64> = entries.flatten().map(|entry| (entry.file_name(), entry.ino())).collect();
    let mut missing = wanted(spec, |name| stale == Stale::Keep && inodes.contains_key(name));
    if stale == Stale::Remove {
        // The links that share an inode are checked by one reading.
        let mut targets = HashMap::new();
        for (name, inode) in &inodes {
            let found = targets.entry(inode).or_insert_with(|| bin.join(name).read_link().ok());
            if missing.get(name).is_some_and(|target| Some(target.path()) == *found) {
                missing.remove(name);
            } else {
                fs::remove_file(bin.join(name))
                    .with_context(|| format!("cannot remove {}", bin.join(name).display()))?;
            }
        }
    }
    make(&bin, &missing)
}

/// The links to the shim are hard links of one symbolic link where they can be, so that a new one takes no inode.
fn make(bin: &Path, links: &HashMap<OsString, Target>) -> Result<()> {
    let open = File::open(bin).with_context(|| format!("cannot read {}", bin.display()))?;
    let mut model: Option<&OsStr> = None;
    for (name, target) in links {
        let is_shim = matches!(target, Target::Shim);
        if is_shim
            && let Some(model) = model
            && linkat(&open, model, &open, name.as_os_str(), AtFlags::empty()).is_ok()
        {
            continue;
        }
        match symlink(target.path(), bin.join(name)) {
            Ok(()) if is_shim => model = Some(name),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                return Err(error).with_context(|| format!("cannot link {}", bin.join(name).display()));
            }
            _ => {}
        }
    }
    Ok(())
}
