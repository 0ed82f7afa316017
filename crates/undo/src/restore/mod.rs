//! Puts back what a backup holds. A restore is a command like any other, so what it replaces is saved first.

mod files;
mod refs;
mod source;

use std::io;

use shimgate_engine::path::is_within;
use shimgate_engine::{Loss, Threat, Victim, WhichFiles, WhichRefs, World};

use self::files::Writer;

pub use self::source::Source;
use crate::git::refs::{HEAD, STASH};
use crate::{Backup, Kind, Saved, SavedRef, Stamp, Unfollowed};

/// What a restore would find in a path's or a ref's place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Present {
    /// It is as the backup has it.
    Same,
    Nothing,
    /// It is what the command left there.
    AsLeft,
    /// It has changed since the command ended.
    Later,
    /// The gate did not see the command end, so it may have.
    MaybeLater,
}

/// All or part of a backup, held against what is there now.
pub struct Comparison {
    pub files: Vec<(Saved, Present)>,
    pub refs: Vec<(SavedRef, Present)>,
}

/// A path or a ref that could not be put back, and why.
pub struct Failure {
    pub subject: String,
    pub error: io::Error,
}

fn present(saved: &Saved, disk: &mut Unfollowed) -> Present {
    let Some(now) = disk.stamp(&saved.path) else { return Present::Nothing };
    // Another link to the file changes its stamp, and nothing that it holds.
    let version = |stamp: &Stamp| (stamp.mode, stamp.inode, stamp.size, stamp.modified);
    match &saved.left {
        _ if saved.is_in_place(&now) => Present::Same,
        Some(left) if version(left) == version(&now) || left.is_directory() && left.mode == now.mode => Present::AsLeft,
        Some(_) => Present::Later,
        None if saved.is_deleted => Present::Later,
        None => Present::MaybeLater,
    }
}

fn present_ref(saved: &SavedRef, world: &dyn World, was_seen_to_end: bool) -> Present {
    match saved.current(world) {
        _ if !saved.is_lost(world) => Present::Same,
        // These come back under a name of their own.
        _ if saved.name == STASH || saved.name == HEAD => Present::Nothing,
        None => Present::Nothing,
        current if current == saved.left => Present::AsLeft,
        Some(_) if was_seen_to_end => Present::Later,
        Some(_) => Present::MaybeLater,
    }
}

impl Comparison {
    /// With `paths`, only what lies under them counts, with the directories that lead to it, and no ref does.
    pub fn of(backup: &Backup, paths: &[String], world: &dyn World) -> Comparison {
        let is_chosen = |saved: &&Saved| {
            let leads_to = |path: &String| saved.kind == Kind::Directory && is_within(path, &saved.path);
            paths.is_empty() || paths.iter().any(|path| is_within(&saved.path, path) || leads_to(path))
        };
        let was_seen_to_end = backup.header.ended.is_some();
        let mut disk = Unfollowed::default();
        let of_file = |saved: &Saved| match present(saved, &mut disk) {
            // It had changed again by the time that the gate looked.
            Present::MaybeLater if was_seen_to_end => (saved.clone(), Present::Later),
            found => (saved.clone(), found),
        };
        let refs = if paths.is_empty() { &backup.refs[..] } else { &[] };
        Comparison {
            files: backup.files.iter().filter(is_chosen).map(of_file).collect(),
            refs: refs.iter().map(|saved| (saved.clone(), present_ref(saved, world, was_seen_to_end))).collect(),
        }
    }

    /// Leaves out what is in place already.
    pub fn only_lost(mut self) -> Comparison {
        self.files.retain(|(_, present)| *present != Present::Same);
        self.refs.retain(|(_, present)| *present != Present::Same);
        self
    }

    /// What restoring would destroy in its turn.
    pub fn victims(&self) -> Vec<Victim> {
        let mut losses = Vec::new();
        let mut disk = Unfollowed::default();
        for (saved, _) in self.files.iter().filter(|(saved, _)| saved.unsaved().is_none()) {
            // A directory is moved aside or kept, so only its own mode is at stake.
            let Some(now) = disk.stamp(&saved.path) else { continue };
            let which = if now.is_directory() { WhichFiles::Named(Vec::new()) } else { WhichFiles::All };
            losses.push(Loss::Files { path: saved.path.clone(), which, threat: Threat::Sure });
        }
        for (saved, _) in
            self.refs.iter().filter(|(saved, present)| *present != Present::Nothing && saved.remote.is_none())
        {
            losses.push(Loss::Refs {
                repository: saved.repository.clone(),
                which: WhichRefs::Named(vec![saved.name.clone()]),
            });
        }
        losses.into_iter().map(|loss| Victim { loss, invocation: 0 }).collect()
    }

    /// Goes on past a failure. `progress` is called for each path, and `notes` gets what the operator should be told.
    pub fn restore(&self, source: &Source, progress: &dyn Fn(), notes: &mut Vec<String>) -> Vec<Failure> {
        let mut failures = Vec::new();
        let mut writer = Writer::new(source, self.files.iter().map(|(saved, _)| saved));
        let mut put_back = |is_wanted: &dyn Fn(&Saved) -> bool, failures: &mut Vec<Failure>| {
            for (saved, _) in self.files.iter().filter(|(saved, _)| is_wanted(saved)) {
                failures
                    .extend(writer.put_back(saved).err().map(|error| Failure { subject: saved.path.clone(), error }));
                progress();
            }
        };
        // A repository has to be there before its refs and its blobs can be, and moving a branch changes files.
        let comes_first = |saved: &Saved| saved.kind == Kind::Directory || saved.is_of_git();
        put_back(&comes_first, &mut failures);
        for (saved, _) in &self.refs {
            let restored = refs::put_back(source, saved, notes);
            failures.extend(restored.err().map(|error| Failure { subject: saved.title(), error }));
        }
        put_back(&|saved| !comes_first(saved), &mut failures);
        writer.finish(notes, &mut failures);
        failures
    }
}
