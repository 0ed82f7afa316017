//! A restore as a command of its own: judged if an agent asks for it, backed up, logged, and then done.

use anyhow::{Context, Result, bail};
use shimgate_engine::{Access, World, text};
use shimgate_gate::backend::Backend;
use shimgate_gate::event::{Event, Restore};
use shimgate_gate::undo::AgentCommand;
use shimgate_gate::{Machine, Text, layout, process};
use shimgate_undo::restore::{Comparison, Failure, Source};
use shimgate_undo::{Backup, Cover, Header, Kind, Owner, Running, Survey, Workspace};

use super::{Backups, choose, gate_of, nothing_in};
use crate::BadInput;
use crate::spec::{GateOptions, PolicyOptions};

/// A restore that has been worked out, and has changed nothing yet.
pub struct Restoring {
    pub backup: Backup,
    /// What is not in place.
    pub lost: Comparison,
    paths: Vec<String>,
}

pub struct Restored {
    /// The id of the backup of what it replaced, if it replaced anything.
    pub saved_as: Option<String>,
    pub failures: Vec<Failure>,
    pub notes: Vec<String>,
}

impl<'b> Backups<'b> {
    fn open_with_backups(&self) -> Result<Workspace<'b>> {
        self.open()?.ok_or_else(|| nothing_in(&self.root))
    }

    /// One backup, held against what is there now, and where its bytes are read from. `paths` are absolute.
    pub fn compare(&self, name: &str, paths: &[String]) -> Result<(Backup, Comparison, Source<'b>)> {
        let workspace = self.open_with_backups()?;
        let backup = choose(&workspace, name)?;
        let has = |path: &String| backup.files.iter().any(|saved| shimgate_engine::path::is_within(&saved.path, path));
        if let Some(stray) = paths.iter().find(|path| !has(path)) {
            let id = &backup.header.id;
            if let Some(original) = &backup.header.restores {
                bail!(BadInput::Usage(format!(
                    "the backup {id} is of a restore, and has nothing at {stray}; try {original}"
                )));
            }
            bail!(BadInput::Usage(format!(
                "the backup {id} has nothing at {stray}; `gatectl undo show {id}` lists its files"
            )));
        }
        let comparison = Comparison::of(&backup, paths, &Machine);
        let source = Source::of(&workspace, &backup);
        Ok((backup, comparison, source))
    }

    pub fn prepare(&self, name: &str, paths: &[String]) -> Result<Restoring> {
        let (backup, comparison, _) = self.compare(name, paths)?;
        let lost = comparison.only_lost();
        for (saved, _) in &lost.files {
            // That judges the name itself, and not where a link that stands there now leads.
            if self.is_withheld(&saved.path, Access::Remove)? {
                bail!(
                    "policy does not let you write {} unasked; name other paths, or ask the user to restore it",
                    saved.path
                );
            }
        }
        Ok(Restoring { backup, lost, paths: paths.to_vec() })
    }

    /// `progress` is called for each path.
    pub fn restore(&self, restoring: &Restoring, progress: &dyn Fn()) -> Result<Restored> {
        let Restoring { backup, lost, paths } = restoring;
        let mut workspace = self.open_with_backups()?;
        let source = Source::of(&workspace, backup);
        let words = [&["gatectl", "undo", "restore", &backup.header.id].map(String::from)[..], paths].concat();
        let header = Header {
            cwd: Machine.cwd(),
            run: Machine.variable(layout::RUN_VARIABLE),
            gate: backup.header.gate.clone(),
            restores: Some(backup.header.id.clone()),
            ..Header::new(Some(text::quote_all(&words)))
        };
        let owner = Owner::Process(process::name_of(std::process::id()).unwrap_or_default());
        let mut running = Running::new(header, owner);
        let is_left_to_supervisor = workspace.is_read_only() && self.is_checkpointed(&workspace, lost);
        let mut command = None;
        if !is_left_to_supervisor {
            let backend = self.backend(backup)?;
            self.save_what_is_replaced(&mut workspace, &mut running, lost)?;
            let restore = Restore {
                backup: backup.header.id.clone(),
                paths: paths.iter().cloned().map(Text).collect(),
                files: lost.files.len(),
                refs: lost.refs.len(),
                saved_as: running.header.id.clone(),
                user: crate::gates::account_name(Machine.uid()),
                run: running.header.run.clone(),
            };
            backend
                .record(&Event::Restore(restore), true)
                .context("nothing was restored, since that cannot be logged")?;
            command = Some((AgentCommand::resume(running.clone(), self.store.clone(), self.root.clone()), backend));
        }
        // git may be started, and inside a gate it needs the lock.
        drop(workspace);

        let mut notes = Vec::new();
        let failures = lost.restore(&source, progress, &mut notes);
        let mut saved_as = None;
        if let Some((command, backend)) = command {
            // If this fails, the next look settles it.
            let _ = command.end(&backend);
            let is_listed = self.open()?.is_some_and(|workspace| workspace.ids().contains(&running.header.id));
            saved_as = is_listed.then_some(running.header.id);
        }
        Ok(Restored { saved_as, failures, notes })
    }

    /// Inside a sandbox nothing can be saved or logged from here. The supervisor has then done both for this very call.
    fn is_checkpointed(&self, workspace: &Workspace, lost: &Comparison) -> bool {
        let ancestors = Vec::from_iter(process::lineage(std::process::id()));
        let is_supervised = self.gate.as_ref().is_some_and(|gate| gate.settings.is_supervised);
        let run = Machine.variable(layout::RUN_VARIABLE);
        let is_ours = |running: &Running| match &running.owner {
            // A sandbox may have numbered its processes afresh.
            Owner::Process(name) => {
                process::by_name(name).map_or(running.header.run == run, |owner| ancestors.contains(&owner))
            }
            Owner::Hook(_) => false,
        };
        let is_whole = |running: &Running| running.held.iter().any(|held| held.root == self.root && held.is_whole);
        let is_small =
            |path: &str| shimgate_undo::Stamp::of(path).map_or(true, |now| now.size <= workspace.rules.policy.max_file);
        is_supervised
            && workspace.running().iter().any(|running| is_ours(running) && is_whole(running))
            && lost.files.iter().all(|(saved, _)| saved.kind == Kind::Directory || is_small(&saved.path))
    }

    fn save_what_is_replaced(&self, workspace: &mut Workspace, running: &mut Running, lost: &Comparison) -> Result<()> {
        let mut rules = workspace.rules.clone();
        rules.policy.is_enabled = true;
        let mut survey = Survey::take(self.host, &rules, &self.store, &self.root, &lost.victims(), &Cover::default());
        if survey.falls_short() {
            bail!(
                "nothing was restored, since it would replace {}; move those files away first",
                survey.at_stake(false)
            );
        }
        let replaces_something = !survey.is_empty();
        match workspace.save(running, survey, None) {
            Ok(saved) if saved.unsaved > 0 => {
                bail!("nothing was restored, since what it would replace cannot be backed up")
            }
            Err(error) if replaces_something => {
                bail!("nothing was restored, since what it would replace cannot be backed up: {error}")
            }
            // A full store must not keep deleted files from coming back.
            _ => Ok(()),
        }
    }

    /// The log of the caller's gate, or of the one that admitted the command, or else the usual one.
    fn backend(&self, backup: &Backup) -> Result<Backend> {
        if let Some(gate) = &self.gate {
            return Ok(Backend::of(&gate.settings));
        } else if let Some(gate) = gate_of(&backup.header.gate) {
            return Ok(Backend::of(&gate.settings));
        }
        Ok(Backend::of(&GateOptions::from(PolicyOptions::default()).spec()?.open_shared()?.gate.settings))
    }
}
