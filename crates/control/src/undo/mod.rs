//! The backups of one workspace, as an operator or an agent may list, read and restore them.

mod restore;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use shimgate_engine::path::{self, Files};
use shimgate_engine::{Access, Action, Call, Entrance, judge};
use shimgate_gate::backend::Backend;
use shimgate_gate::undo::{host, record_settled};
use shimgate_gate::{Gate, Machine, to_text};
use shimgate_undo::{Backup, Host, Store, Totals, Workspace, count};

pub use self::restore::{Restored, Restoring};
use crate::disk::files;
use crate::gates::registry;
use crate::spec::{Homes, PolicyOptions};
use crate::{BUILD, BadInput};

/// `deleted 2 files, overwrote 1`.
pub fn in_words(totals: &Totals) -> String {
    let mut parts = Vec::from_iter((totals.deleted > 0).then(|| format!("deleted {}", count(totals.deleted, "file"))));
    match totals.overwritten {
        0 => {}
        number if parts.is_empty() => parts.push(format!("overwrote {}", count(number, "file"))),
        number => parts.push(format!("overwrote {number}")),
    }
    parts.extend((totals.refs > 0).then(|| format!("dropped or moved {}", count(totals.refs, "ref"))));
    parts.extend((totals.unsaved > 0).then(|| format!("{} NOT backed up", totals.unsaved)));
    parts.join(", ")
}

pub struct Backups<'b> {
    pub host: Host<'b>,
    pub store: Store,
    /// The directory of the store.
    pub path: String,
    pub root: String,
    /// The gate that the caller is in, if an agent is calling. What it may read and write bounds what it is shown and restores.
    pub gate: Option<Gate>,
}

/// The backups that can be read, the newest first, and a line for each that cannot.
#[derive(Default)]
pub struct Listing {
    pub backups: Vec<Backup>,
    pub problems: Vec<String>,
}

impl<'b> Backups<'b> {
    /// `workspace` need not exist, since it may be what was deleted.
    pub fn find(workspace: Option<&Path>, tell: &'b dyn Fn(&str)) -> Result<Backups<'b>> {
        let host = host(tell);
        if registry::is_inside_one() {
            let dir =
                registry::enclosing().context("this is inside a gate that is not on PATH; ask the user to run it")?;
            let gate = Gate::open(&dir, BUILD)?;
            let places = gate.rulebook()?.policy.places;
            let is_own = |chosen: &Path| files::real(chosen).is_ok_and(|real| to_text(real) == places.workspace);
            if !workspace.is_none_or(is_own) {
                bail!("inside a gate, only the backups of its own workspace can be used");
            }
            let store = Store::at(&places.backups, gate.settings.log.fsync);
            return Ok(Backups { host, store, path: places.backups, root: places.workspace, gate: Some(gate) });
        }
        let path = Files::new(&Machine).real(&Homes::find()?.backups());
        let store = Store::at(&path, false);
        let start = match workspace {
            Some(chosen) => to_text(files::real(chosen)?),
            None => {
                Machine.cwd().context("the current directory has been deleted; name the workspace with --workspace")?
            }
        };
        let root = match workspace {
            Some(_) => start,
            None => {
                let usual = PolicyOptions::default().policy_spec()?.anchor;
                // A run in the home has no workspace, and its backups are not those of every project.
                let home = Files::new(&Machine).real(&Homes::find()?.home);
                let is_it = |above: &&str| store.has(above) && (*above == start || !path::is_within(&home, above));
                path::ancestors(&start).find(is_it).map_or(usual, str::to_owned)
            }
        };
        Ok(Backups { host, store, path, root, gate: None })
    }

    /// Takes the lock, and brings the backups up to date. Nothing if the workspace has none.
    pub fn open(&self) -> Result<Option<Workspace<'b>>> {
        let failed = || format!("cannot read the backups in {}", self.path);
        let Some(mut workspace) = Workspace::existing(self.host, &self.store, &self.root).with_context(failed)? else {
            if self.gate.is_some()
                && std::fs::read_dir(shimgate_gate::to_path(&self.path))
                    .is_err_and(|error| error.kind() != std::io::ErrorKind::NotFound)
            {
                bail!("the backups are hidden from this run; ask the user to run `gatectl undo`");
            }
            return Ok(None);
        };
        // In a sandbox the store is read-only, and the supervisor keeps it up to date. On a full disk it can still be read.
        let _ = workspace.refresh().and_then(|()| workspace.expire_now());
        for (header, totals) in std::mem::take(&mut workspace.settled) {
            if let Some(gate) = gate_of(&header.gate) {
                workspace.settled = vec![(header, totals)];
                record_settled(&mut workspace, &Backend::of(&gate.settings));
            }
        }
        Ok(Some(workspace))
    }

    pub fn list(&self) -> Result<Listing> {
        Ok(self.open()?.as_ref().map(listing).unwrap_or_default())
    }

    /// Whether an agent may not touch `path` in this way without asking. An operator may touch any.
    pub fn is_withheld(&self, path: &str, access: Access) -> Result<bool> {
        let Some(gate) = &self.gate else { return Ok(false) };
        let call = Call::new(Action::File(path, access), Some(&self.root), Entrance::Link);
        Ok(judge(&gate.rulebook()?, &Machine, call)?.level.stops())
    }
}

/// The workspaces that have backups.
pub fn workspaces() -> Result<Vec<String>> {
    Ok(Store::at(&Files::new(&Machine).real(&Homes::find()?.backups()), false).roots())
}

fn gate_of(dir: &Option<String>) -> Option<Gate> {
    Gate::open(&shimgate_gate::to_path(dir.as_deref()?), BUILD).ok()
}

fn listing(workspace: &Workspace) -> Listing {
    let mut listing = Listing::default();
    for id in workspace.ids() {
        match workspace.backup(&id) {
            Ok(backup) if backup.is_empty() => {}
            Ok(backup) => listing.backups.push(backup),
            Err(error) => listing.problems.push(format!("the backup {id} cannot be read: {error}")),
        }
    }
    listing.backups.sort_by_key(|backup| std::cmp::Reverse(backup.header.started));
    listing
}

/// The backup that `name` stands for: `last`, an id, or the start of one.
pub fn choose(workspace: &Workspace, name: &str) -> Result<Backup> {
    if name == "last" {
        let Listing { backups, problems } = listing(workspace);
        if let Some(problem) = problems.first() {
            bail!("{problem}. It may be the last, so name another by its id");
        }
        // A restore that was cut short is to be run again, not undone.
        let counts = |backup: &Backup| {
            backup.header.command.is_some() && (backup.header.restores.is_none() || backup.header.ended.is_some())
        };
        return backups.into_iter().find(counts).ok_or_else(|| nothing_in(&workspace.root));
    }
    let ids = Vec::from_iter(workspace.ids().into_iter().filter(|id| !name.is_empty() && id.starts_with(name)));
    match &ids[..] {
        [id] => workspace.backup(id).with_context(|| format!("the backup {id} cannot be read")),
        [] => bail!(BadInput::Usage(format!("{} has no backup `{name}`; `gatectl undo` lists them", workspace.root))),
        _ => bail!(BadInput::Usage(format!("`{name}` is the start of {} ids; give more of it", ids.len()))),
    }
}

pub fn nothing_in(root: &str) -> anyhow::Error {
    anyhow!(
        "no command has deleted or overwritten anything in {root}, as far as its backups go; `gatectl undo --all` also lists what changed between commands"
    )
}
