//! `--confine`: Landlock keeps the whole tree from writing where policy does not let a command write.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus,
};
use shimgate_compile::{Agent, tool_caches};
use shimgate_control::BUILTIN;
use shimgate_control::disk::files;
use shimgate_engine::path::Files;
use shimgate_engine::policy::{Place, Places};
use shimgate_engine::{Action, Call, Entrance, Level, Rulebook, is_tracked, judge, pattern};
use shimgate_gate::{Machine, Variables, to_path, to_text};

use super::masks::{self, Mask};

/// Terminals and their kin, and what an emulator needs: the hypervisor and the graphics cards.
const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/tty /dev/ptmx /dev/pts /proc/self/fd/1 /proc/self/fd/2 \
    /dev/kvm /dev/dri /dev/dxg /dev/kfd /dev/nvidia*";
/// What a kernel may lack, and what it then means.
const LATER_RIGHTS: [(AccessFs, &str); 2] = [
    (AccessFs::Truncate, "this kernel's Landlock (before Linux 6.2) cannot stop a file anywhere from being truncated"),
    (AccessFs::Refer, "this kernel's Landlock (before Linux 5.19) refuses every move of a file to another directory"),
];

pub struct Confinement {
    ruleset: RulesetCreated,
    masks: Vec<Mask>,
    /// What falls short here, a line each.
    pub caveats: Vec<String>,
}

fn is_supported(right: AccessFs) -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(right).is_ok()
}

pub fn probe() -> Result<()> {
    ensure!(is_supported(AccessFs::WriteFile), "this kernel has no Landlock, or it is switched off");
    Ok(())
}

/// Landlock can only grant. So a tree with holes in it is granted as all that lies beside the way to each hole.
fn carve(root: &Path, holes: &[PathBuf], granted: &mut Vec<PathBuf>) {
    let is_side_file =
        |hole: &PathBuf| to_text(root).strip_prefix(&to_text(hole)).is_some_and(|rest| rest.starts_with('.'));
    if holes.iter().any(|hole| hole == root || hole.is_file() && is_side_file(hole)) || root.is_symlink() {
        return;
    } else if !holes.iter().any(|hole| hole.starts_with(root)) {
        return granted.push(root.to_owned());
    }
    fs::read_dir(root).into_iter().flatten().flatten().for_each(|entry| carve(&entry.path(), holes, granted));
}

/// The gate's own files.
fn guarded(places: &Places) -> Vec<PathBuf> {
    places.protected.iter().chain(&places.keys).chain([&places.log]).map(|path| to_path(path)).collect()
}

/// Whether policy lets a file in `root` be written. A redirection asks about no tool.
fn may_write(book: &Rulebook, root: &str) -> Result<bool> {
    Ok(judge(book, &Machine, Call::new(Action::Shell("> a-new-file"), Some(root), Entrance::Link))?.level
        != Level::Deny)
}

fn make_caches(home: &str) {
    for (_, caches) in tool_caches(BUILTIN).iter().filter(|(tool, _)| which::which(tool).is_ok()) {
        for cache in caches.split_whitespace() {
            // In a home that cannot be written, the tool would fail without the gate too.
            let _ = files::make_private(&to_path(&cache.replacen('~', home, 1)));
        }
    }
}

/// The blocked paths that exist. What the kernel cannot hold of the patterns goes into `caveats`.
fn blocked(places: &Places, caveats: &mut Vec<String>) -> Vec<PathBuf> {
    let mut existing = Vec::new();
    for (pattern, _) in &places.blocked {
        let found = Files::new(&Machine).glob("/", pattern);
        if !pattern::is_literal(pattern) {
            caveats.push(format!(
                "the kernel knows no wildcards, so of the blocked {pattern} it keeps allowed code only from the {} \
                 path(s) that a shell would find for it now",
                found.len()
            ));
        } else if found.is_empty() {
            caveats
                .push(format!("the blocked {pattern} does not exist, so the kernel cannot keep allowed code from it"));
        }
        existing.extend(found.iter().filter_map(|path| to_path(path).canonicalize().ok()));
    }
    existing.sort();
    existing.dedup_by(|inner, outer| inner.starts_with(outer));
    existing
}

/// Masks for `paths`, if this machine allows them.
fn mask(paths: Vec<PathBuf>, caveats: &mut Vec<String>) -> Result<Vec<Mask>> {
    let files = Files::new(&Machine);
    let masks =
        Vec::from_iter(paths.into_iter().map(|path| Mask { is_tracked: is_tracked(&files, &to_text(&path)), path }));
    if !masks.is_empty() && !masks::are_possible(&masks)? {
        caveats.extend(masks.iter().map(|mask| {
            format!(
                "the kernel cannot keep allowed code from the blocked {}: it lies in a writable tree, and this machine \
                 allows no mount namespace. Move it out of that tree",
                mask.path.display()
            )
        }));
        return Ok(Vec::new());
    }
    caveats.extend(masks.iter().filter(|mask| mask.is_tracked).map(|mask| {
        format!(
            "git tracks the blocked {}, so the kernel keeps allowed code from changing it but cannot hide it",
            mask.path.display()
        )
    }));
    Ok(masks)
}

impl Confinement {
    pub fn spec(book: &Rulebook, agent: Option<&Agent>, variables: &mut Variables) -> Result<Confinement> {
        let places = &book.policy.places;
        let guarded = guarded(places);
        let devices = DEVICES.split_whitespace().flat_map(|pattern| Files::new(&Machine).glob("/", pattern));
        let mut writable = Vec::from_iter(devices.map(|device| to_path(&device)));
        let mut caveats =
            Vec::from_iter(LATER_RIGHTS.iter().filter(|(right, _)| !is_supported(*right)).map(|own| own.1.to_owned()));
        let roots = |kind: Place| places.roots.iter().filter(move |(_, place)| *place == kind).map(|(root, _)| root);
        let mut not_temp = [guarded.clone(), vec![to_path(&places.home)]].concat();

        for root in roots(Place::Workspace) {
            if !may_write(book, root)? {
                not_temp.push(to_path(root));
            } else if let Some(inside) = guarded.iter().find(|own| own.starts_with(to_path(root))) {
                bail!("--confine cannot keep {} out of reach inside the workspace {root}; move it", inside.display());
            } else {
                writable.push(to_path(root));
            }
        }
        for path in agent.iter().flat_map(|agent| &agent.state) {
            let path = to_path(&Agent::fill(path, &places.home));
            // What does not exist cannot be granted.
            if !path.exists() && path.extension().is_none_or(|ending| ending != "json") {
                files::make_private(&path)?;
            }
            writable.push(path);
        }
        let is_granted = |path: &PathBuf| writable.iter().any(|root| path.starts_with(root));
        let (inside_granted, mut unreadable): (Vec<_>, Vec<_>) =
            blocked(places, &mut caveats).into_iter().partition(is_granted);
        let masks = mask(inside_granted, &mut caveats)?;
        writable.retain(|root| !unreadable.iter().any(|hole| root.starts_with(hole)));
        not_temp.extend(unreadable.iter().cloned());
        make_caches(&places.home);
        let open_temp =
            roots(Place::Temp).filter(|root| !unreadable.iter().any(|hole| to_path(root).starts_with(hole)));
        open_temp.for_each(|root| carve(&to_path(root), &not_temp, &mut writable));
        let temp = files::real(&std::env::temp_dir())?;
        if !writable.iter().any(|root| temp.starts_with(root)) {
            let fresh = tempfile::Builder::new().prefix("shimgate-").tempdir_in(&temp)?.keep();
            caveats.push(format!(
                "{} holds files to keep out of reach, so nothing new can be made directly in it; TMPDIR is {}",
                temp.display(),
                fresh.display()
            ));
            variables.set("TMPDIR", &to_text(&fresh));
            writable.push(fresh);
        }

        unreadable.extend(places.keys.iter().map(|key| to_path(key)));
        let writes = AccessFs::from_write(ABI::V3);
        let mut reads = BitFlags::<AccessFs>::EMPTY;
        let mut readable = Vec::new();
        if !unreadable.is_empty() {
            reads |= AccessFs::ReadFile;
            carve(Path::new("/"), &unreadable, &mut readable);
        }
        let mut ruleset = Ruleset::default().handle_access(writes | reads)?.create().context("cannot use Landlock")?;
        for (path, rights) in
            writable.iter().map(|path| (path, writes | reads)).chain(readable.iter().map(|path| (path, reads)))
        {
            // A pipe or a socket cannot have a rule, and needs none.
            if let (Ok(file), Ok(real)) = (PathFd::new(path), path.canonicalize()) {
                let rights = if real.is_dir() { rights } else { rights & AccessFs::from_file(ABI::V3) };
                ruleset =
                    ruleset.add_rule(PathBeneath::new(file, rights)).with_context(|| path.display().to_string())?;
            }
        }
        caveats.extend(agent.and_then(|agent| agent.confine_note.clone()));
        Ok(Confinement { ruleset, masks, caveats })
    }

    /// What to know when a tool fails, since the kernel's refusal does not name the gate.
    pub fn hint(&self) -> &'static str {
        "a write outside the workspace, temp and toolchain caches fails with \"Permission denied\"; \
         `paths.write` in the policy opens another place"
    }

    /// Confines this process, and all that it starts.
    pub fn enter(self) -> Result<()> {
        masks::apply(&self.masks)?;
        ensure!(self.ruleset.restrict_self()?.ruleset != RulesetStatus::NotEnforced, "Landlock did not take effect");
        Ok(())
    }
}
