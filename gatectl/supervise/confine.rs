//! `--confine`: Landlock keeps the whole tree from writing where policy does not let a command write.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus,
};
use shimgate_compile::Agent;
use shimgate_engine::path::join;
use shimgate_engine::policy::{Place, Places};
use shimgate_engine::{Call, Input, Level, Rulebook, judge};
use shimgate_gate::{Machine, Variables, to_path, to_text};

use crate::files;

const DEVICES: [&str; 8] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/proc/self/fd/1", "/proc/self/fd/2"];
/// What a kernel may lack, and what it then means.
const LATER_RIGHTS: [(AccessFs, &str); 2] = [
    (AccessFs::Truncate, "this kernel's Landlock (before Linux 6.2) cannot stop a file anywhere from being truncated"),
    (AccessFs::Refer, "this kernel's Landlock (before Linux 5.19) refuses every move of a file to another directory"),
];

pub struct Confinement {
    ruleset: RulesetCreated,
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

impl Confinement {
    pub fn plan(book: &Rulebook, agent: Option<&Agent>, variables: &mut Variables) -> Result<Confinement> {
        let places = &book.policy.places;
        let (guarded, mut writable) = (guarded(places), Vec::from_iter(DEVICES.map(PathBuf::from)));
        let mut caveats =
            Vec::from_iter(LATER_RIGHTS.iter().filter(|(right, _)| !is_supported(*right)).map(|own| own.1.to_owned()));
        let roots = |kind: Place| places.roots.iter().filter(move |(_, place)| *place == kind).map(|(root, _)| root);
        let mut not_temp = [guarded.clone(), vec![to_path(&places.home)]].concat();

        for root in roots(Place::Workspace) {
            let probe = ["touch".to_owned(), join(root, "file")];
            if judge(book, &Machine, Call::new(Input::Argv(&probe), Some(root)))?.level == Level::Deny {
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
        roots(Place::Temp).for_each(|root| carve(&to_path(root), &not_temp, &mut writable));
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

        let (writes, keys) =
            (AccessFs::from_write(ABI::V3), Vec::from_iter(places.keys.iter().map(|key| to_path(key))));
        let reads: BitFlags<AccessFs> = if keys.is_empty() { BitFlags::EMPTY } else { AccessFs::ReadFile.into() };
        let mut readable = Vec::new();
        if !keys.is_empty() {
            carve(Path::new("/"), &keys, &mut readable);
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
        Ok(Confinement { ruleset, caveats })
    }

    /// What to know when a tool fails, since the kernel's refusal does not name the gate.
    pub fn hint(&self) -> &'static str {
        "a write outside the workspace, temp and toolchain caches fails with \"Permission denied\"; \
         `paths.write` in the policy opens another place"
    }

    /// Confines this process, and all that it starts.
    pub fn enter(self) -> Result<()> {
        ensure!(self.ruleset.restrict_self()?.ruleset != RulesetStatus::NotEnforced, "Landlock did not take effect");
        Ok(())
    }
}
