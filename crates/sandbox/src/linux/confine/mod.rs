//! Landlock holds the whole tree to its capabilities.

mod masks;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus,
};
use shimgate_engine::path::Files;
use shimgate_engine::policy::{Capabilities, Mask};
use shimgate_gate::{Machine, to_path, to_text};

use crate::Confined;

/// A kernel may lack each of these rights, and the text says what that means.
const LATER_RIGHTS: [(AccessFs, &str); 2] = [
    (AccessFs::Truncate, "this kernel's Landlock (before Linux 6.2) cannot stop a file anywhere from being truncated"),
    (AccessFs::Refer, "this kernel's Landlock (before Linux 5.19) refuses every move of a file to another directory"),
];

pub struct Confinement {
    ruleset: RulesetCreated,
    masks: Vec<Mask>,
}

fn is_supported(right: AccessFs) -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(right).is_ok()
}

pub fn probe() -> Result<()> {
    ensure!(
        is_supported(AccessFs::WriteFile),
        "this kernel has no Landlock, or it is switched off. It needs Linux 5.13 with CONFIG_SECURITY_LANDLOCK, and `landlock` \
         in /sys/kernel/security/lsm, which the boot option `lsm=` sets"
    );
    Ok(())
}

impl Confinement {
    pub fn prepare(mut capabilities: Capabilities) -> Result<(Confinement, Confined)> {
        let mut caveats = Vec::new();
        for (right, caveat) in LATER_RIGHTS {
            if !is_supported(right) {
                caveats.push(caveat.to_owned());
            }
        }
        caveats.append(&mut capabilities.caveats);
        caveats.extend(try_masks(&mut capabilities.masked)?);

        // What does not exist cannot be granted.
        capabilities.temp.retain(|root| to_path(root).exists());
        let mut writable = [paths(&capabilities.devices), paths(&capabilities.writable)].concat();
        let holes = paths(&capabilities.holes);
        for root in paths(&capabilities.temp) {
            carve(&root, &holes, &mut writable);
        }
        let new_temp = replace_closed_temp(&writable, &mut caveats)?;
        writable.extend(new_temp.as_deref().map(to_path));
        capabilities.writable.extend(new_temp.clone());

        let ruleset = ruleset(&writable, &paths(&capabilities.unreadable), paths(&capabilities.readable))?;
        let confinement = Confinement { ruleset, masks: capabilities.masked.clone() };
        Ok((confinement, Confined { capabilities, new_temp, caveats }))
    }

    /// Confines this process, and all that it starts.
    pub fn enter(self) -> Result<()> {
        masks::apply(&self.masks)?;
        ensure!(self.ruleset.restrict_self()?.ruleset != RulesetStatus::NotEnforced, "Landlock did not take effect");
        Ok(())
    }
}

fn paths(texts: &[String]) -> Vec<PathBuf> {
    texts.iter().map(|text| to_path(text)).collect()
}

/// Empties `masks` if this machine does not allow them. Gives a caveat for each path that will not be hidden.
fn try_masks(masks: &mut Vec<Mask>) -> Result<Vec<String>> {
    let mut caveats = Vec::new();
    if !masks.is_empty() && !masks::are_possible(masks)? {
        for mask in masks.drain(..) {
            caveats.push(format!(
                "the kernel cannot keep allowed code from the blocked {}: it lies in a writable tree, and this machine \
                 allows no mount namespace. Move it out of that tree",
                to_path(&mask.path).display()
            ));
        }
    }
    for mask in masks.iter().filter(|mask| mask.is_tracked) {
        caveats.push(format!(
            "git tracks the blocked {}, so the kernel keeps allowed code from changing it but cannot hide it",
            to_path(&mask.path).display()
        ));
    }
    Ok(caveats)
}

/// Makes a new temp directory inside the usual one, if that could not be granted as a whole.
fn replace_closed_temp(writable: &[PathBuf], caveats: &mut Vec<String>) -> Result<Option<String>> {
    let usual = std::env::temp_dir();
    let usual = std::path::absolute(&usual).with_context(|| format!("cannot use the path `{}`", usual.display()))?;
    let usual = to_path(&Files::new(&Machine).real(&to_text(usual)));
    if writable.iter().any(|root| usual.starts_with(root)) {
        return Ok(None);
    }
    let new = tempfile::Builder::new().prefix("shimgate-").tempdir_in(&usual)?.keep();
    caveats.push(format!(
        "{} holds files to keep out of reach, so nothing new can be made directly in it; TMPDIR is {}",
        usual.display(),
        new.display()
    ));
    Ok(Some(to_text(new)))
}

/// Landlock can only grant. So a tree with holes in it is granted as all that lies beside the way to each hole.
fn carve(root: &Path, holes: &[PathBuf], granted: &mut Vec<PathBuf>) {
    if root.is_symlink() || holes.iter().any(|hole| hole == root || is_side_file(root, hole)) {
        return;
    }
    if !holes.iter().any(|hole| hole.starts_with(root)) {
        granted.push(root.to_owned());
        return;
    }
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        carve(&entry.path(), holes, granted);
    }
}

/// Whether `path` goes with the file `hole`, as `audit.jsonl.lock` goes with the log.
fn is_side_file(path: &Path, hole: &Path) -> bool {
    to_text(path).starts_with(&format!("{}.", to_text(hole))) && hole.is_file()
}

fn ruleset(writable: &[PathBuf], unreadable: &[PathBuf], mut readable: Vec<PathBuf>) -> Result<RulesetCreated> {
    let writes = AccessFs::from_write(ABI::V3);
    let mut reads = BitFlags::<AccessFs>::EMPTY;
    if unreadable.is_empty() {
        readable.clear();
    } else {
        reads |= AccessFs::ReadFile;
        carve(Path::new("/"), unreadable, &mut readable);
    }
    let mut ruleset = Ruleset::default().handle_access(writes | reads)?.create().context("cannot use Landlock")?;
    for path in writable {
        ruleset = grant(ruleset, path, writes | reads)?;
    }
    for path in &readable {
        ruleset = grant(ruleset, path, reads)?;
    }
    Ok(ruleset)
}

fn grant(ruleset: RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> Result<RulesetCreated> {
    // A pipe or a socket cannot have a rule, and needs none.
    let (Ok(file), Ok(real)) = (PathFd::new(path), path.canonicalize()) else { return Ok(ruleset) };
    let rights = if real.is_dir() { rights } else { rights & AccessFs::from_file(ABI::V3) };
    ruleset.add_rule(PathBeneath::new(file, rights)).with_context(|| path.display().to_string())
}
