//! One workspace's part of the store, under its lock: commands begin, have their victims saved, and are settled.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use shimgate_audit::{Lock, private};
use shimgate_engine::{Threat, text};

use crate::backup::{self, Backup, Header, Part, Totals};
use crate::blame::{self, Suspect};
use crate::checkpoint::{Checkpoint, Coverage};
use crate::copier::{self, Copier, Wanted};
use crate::filter::{Filter, Rules};
use crate::git::refs::SavedRef;
use crate::git::{Repositories, Status};
use crate::objects::{Objects, on_disk};
use crate::running::{Held, Owner, Running};
use crate::saved::{Kind, Saved, Stamp};
use crate::store::{self, BACKUPS, CHECKPOINTS, ROOT, RULES, RUNNING, Staging, Store, USAGE, Usage};
use crate::survey::{Found, FoundRef, Survey};
use crate::{Host, SECOND};

/// Each wait for the lock lasts 5 seconds. The holder may be copying gigabytes.
const LOCK_WAITS: usize = 24;
/// A command that is still there when its agent begins another this much later is taken to run in the background.
const TOGETHER: i64 = 2 * SECOND;
/// The caller is told before this much is copied.
const LONG_WORK_BYTES: u64 = 200 << 20;
/// A command that names more victims than this does not claim the rest.
const MOST_CLAIMS: usize = 200;

pub struct Workspace<'w> {
    pub(crate) host: Host<'w>,
    pub(crate) store: Store,
    pub root: String,
    pub(crate) dir: PathBuf,
    pub rules: Rules,
    pub(crate) staging: Staging,
    pub(crate) objects: Objects,
    pub(crate) usage: Usage,
    /// The backups that have been settled under this lock, for the log.
    pub settled: Vec<(Header, Totals)>,
    _lock: Lock,
}

impl<'w> Workspace<'w> {
    /// Makes its part of the store if there is none. `rules` hold from now on.
    pub fn open(host: Host<'w>, store: &Store, root: &str, rules: &Rules) -> io::Result<Workspace<'w>> {
        let mut workspace = loop {
            private::make_directory(&store.directory_of(root))?;
            if let Some(workspace) = Workspace::existing(host, store, root)? {
                break workspace;
            }
        };
        if workspace.rules != *rules || !store.has(root) {
            workspace.staging.replace(&workspace.dir.join(RULES), &serde_json::to_vec(rules)?)?;
            workspace.staging.replace(&workspace.dir.join(ROOT), &text::to_bytes(root))?;
            workspace.rules = rules.clone();
        }
        workspace.expire_if_due()?;
        Ok(workspace)
    }

    /// Goes by the rules that it was last given. Nothing if the store has no such workspace.
    pub fn existing(host: Host<'w>, store: &Store, root: &str) -> io::Result<Option<Workspace<'w>>> {
        let mut waits = 1..LOCK_WAITS;
        loop {
            match Workspace::locked(host, store, root, Lock::exclusive) {
                Err(error) if error.kind() == ErrorKind::TimedOut => match waits.next() {
                    Some(1) => (host.tell)("waiting for another command's backup"),
                    Some(_) => {}
                    None => return Err(error),
                },
                locked => return locked,
            }
        }
    }

    pub(crate) fn locked(
        host: Host<'w>,
        store: &Store,
        root: &str,
        lock: fn(File) -> io::Result<Lock>,
    ) -> io::Result<Option<Workspace<'w>>> {
        let dir = store.directory_of(root);
        let directory = match File::open(&dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            directory => directory?,
        };
        let inode = directory.metadata()?.ino();
        let _lock = lock(directory)?;
        // Pruning may have removed it while this waited.
        if !dir.metadata().is_ok_and(|now| now.ino() == inode) {
            return Ok(None);
        }
        let staging = store.staging(root);
        staging.clear();
        Ok(Some(Workspace {
            host,
            store: store.clone(),
            root: root.to_owned(),
            rules: store::read_json(&dir.join(RULES)).unwrap_or_default(),
            objects: Objects::of(&dir, staging.clone()),
            usage: Usage::of(&dir),
            settled: Vec::new(),
            staging,
            dir,
            _lock,
        }))
    }

    /// It tries, since a sandbox's refusal shows in no other way.
    pub fn is_read_only(&self) -> bool {
        let is_refusal =
            |error: io::Error| matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem);
        self.staging.file().is_err_and(is_refusal)
    }

    pub(crate) fn backup_path(&self, id: &str) -> PathBuf {
        backup::path_in(&self.dir.join(BACKUPS), id)
    }

    fn running_path(&self, id: &str) -> PathBuf {
        self.dir.join(RUNNING).join(format!("{id}.json"))
    }

    /// The oldest comes first.
    pub fn running(&self) -> Vec<Running> {
        self.store.running(&self.root)
    }

    /// The command as the store has it, which another of its calls may have added to.
    fn stored(&self, command: &Running) -> Running {
        store::read_json(&self.running_path(&command.header.id)).unwrap_or_else(|_| command.clone())
    }

    fn write_running(&self, running: &Running) -> io::Result<()> {
        self.staging.replace(&self.running_path(&running.header.id), &serde_json::to_vec(running)?)
    }

    pub(crate) fn write_usage(&self) -> io::Result<()> {
        self.staging.replace(&self.dir.join(USAGE), &serde_json::to_vec(&self.usage)?)
    }

    fn grow(&mut self, bytes: u64) -> io::Result<()> {
        self.usage.bytes += bytes;
        if bytes == 0 { Ok(()) } else { self.write_usage() }
    }

    /// Takes a checkpoint of each of `roots` for `command`. It leaves room for the large victims of `survey`.
    pub fn begin(&mut self, command: &mut Running, roots: &[String], survey: &Survey) -> io::Result<()> {
        let held = self.reconcile(roots, survey.large_bytes())?;
        for mut other in self.running() {
            let is_same_agent = other.header.run == command.header.run && other.header.id != command.header.id;
            let is_earlier = other.header.started + TOGETHER < command.header.started;
            let is_hooked = matches!(other.owner, Owner::Hook(_));
            // A hook may never be told of a command's end. One that has lost something has at least been run.
            if is_same_agent && is_hooked && (is_earlier || self.has_lost_something(&other.header.id)) {
                self.close(other, true)?;
            } else if is_same_agent && is_earlier && !other.is_in_background {
                other.is_in_background = true;
                self.write_running(&other)?;
            }
        }
        *command = self.stored(command);
        command.held.extend(held.into_iter().filter(|held| roots.contains(&held.root)));
        command.claims.extend(survey.claims.iter().take(MOST_CLAIMS).cloned());
        self.write_running(command)
    }

    fn has_lost_something(&self, id: &str) -> bool {
        self.backup(id).is_ok_and(|backup| !backup.is_empty())
    }

    /// Saves the victims of one of `command`'s calls, which `caller` is about to make.
    pub fn save(&mut self, command: &mut Running, survey: Survey, caller: Option<String>) -> io::Result<Totals> {
        self.reconcile(&[], 0)?;
        let Survey { mut files, refs, mut filter, claims, .. } = survey;
        let path = self.backup_path(&command.header.id);
        // Reading the backup so far is only worth it if that may spare a long copy.
        if files.iter().map(|found| found.saved.stamp.size).sum::<u64>() > 1 << 20 || files.len() > 1000 {
            let earlier = Backup::read(&path).ok();
            let stamps = earlier.as_ref().map(Backup::stamps).unwrap_or_default();
            files.retain(|found| stamps.get(found.saved.path.as_str()) != Some(&found.saved.stamp));
        }
        *command = self.stored(command);
        command.updated = crate::now();
        command.callers.retain(|earlier| (self.host.is_running)(earlier) != Some(false));
        command.callers.extend(caller);
        let spare = MOST_CLAIMS.saturating_sub(command.claims.len());
        command.claims.extend(claims.into_iter().take(spare));
        self.write_running(command)?;

        let policy = self.rules.policy.clone();
        let mut wanted = [Vec::new(), Vec::new()];
        for found in &mut files {
            if let Kind::File(content) = &mut found.saved.kind {
                let is_sure = found.threat == Threat::Sure;
                let most_bytes = if is_sure { u64::MAX } else { policy.max_file };
                let file =
                    Wanted { path: found.saved.path.clone(), stamp: &mut found.saved.stamp, content, most_bytes };
                wanted[usize::from(!is_sure)].push(file);
            }
        }
        let [sure, possible] = wanted;
        let room = policy.max_size.saturating_sub(self.usage.held);
        let mut chosen = copier::choose(sure, &mut filter.repositories, room);
        let spare = (room - copier::bytes_of(&chosen)).min(policy.max_file);
        chosen.extend(copier::choose(possible, &mut filter.repositories, spare));
        self.copy(chosen)?;

        // A file that git has, or that has gone meanwhile, is no loss of this call's.
        let mut is_lost = |saved: &Saved| {
            Stamp::of(&saved.path).is_ok()
                && !matches!(filter.repositories.status(&saved.path, &saved.stamp), Status::Committed(_))
        };
        files.retain(|found| found.saved.unsaved().is_none() || found.threat == Threat::Sure && is_lost(&found.saved));
        let mut part = Part { repositories: filter.repositories.all(), ..Part::default() };
        let saved = |found: Found| Saved { is_precaution: found.threat == Threat::Possible, ..found.saved };
        part.files = files.into_iter().map(saved).collect();
        for FoundRef { mut saved, is_head } in refs {
            if !is_head {
                self.copy_commits(&mut saved)?;
            }
            part.refs.push(saved);
        }
        let totals = Totals::of_victims(&part);
        self.append(&command.header, &part)?;
        Ok(totals)
    }

    fn append(&mut self, header: &Header, part: &Part) -> io::Result<()> {
        if part.is_empty() {
            return Ok(());
        }
        let bytes = backup::append(&self.staging, &self.backup_path(&header.id), header, part)?;
        self.grow(bytes)
    }

    fn copy(&mut self, mut wanted: Vec<Wanted>) -> io::Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let bytes = copier::bytes_of(&wanted);
        let room = self.make_room(bytes)?;
        copier::keep_within(&mut wanted, room);
        if bytes >= LONG_WORK_BYTES {
            (self.host.tell)(&format!("backing up {} first", crate::size(bytes)));
        }
        // It is counted first, so that a copy which is killed cannot take the store past its cap unnoticed.
        let counted = self.usage.bytes;
        self.grow(copier::bytes_of(&wanted))?;
        let mut copier = Copier::new(&self.objects);
        let copied = copier.copy(wanted);
        self.usage.bytes = counted + copier.growth;
        copied.and(self.write_usage())
    }

    fn copy_commits(&mut self, saved: &mut SavedRef) -> io::Result<()> {
        let most = self.rules.most_commit_bytes();
        let Some(bytes) = saved.copy_commits(self.host.world, most) else { return Ok(()) };
        let added = self.objects.add_bytes(&bytes)?;
        saved.copy = Some(added.id);
        self.grow(added.growth)
    }

    /// Notes that the gate has seen a command end. The next look settles it.
    pub fn note_end(&self, id: &str, time: i64) -> io::Result<()> {
        let Ok(mut running) = store::read_json::<Running>(&self.running_path(id)) else { return Ok(()) };
        running.header.ended.get_or_insert(time);
        self.write_running(&running)
    }

    /// Notes that a command has turned out to be an agent. What changes from now on is its commands' doing, or nobody's.
    pub fn note_agent(&self, id: &str) -> io::Result<()> {
        let Ok(mut running) = store::read_json::<Running>(&self.running_path(id)) else { return Ok(()) };
        running.header.command = None;
        self.write_running(&running)
    }

    /// Settles the commands that are over.
    pub fn settle(&mut self) -> io::Result<()> {
        self.reconcile(&[], 0).map(drop)
    }

    /// Also finds what the commands that still run have destroyed so far.
    pub fn refresh(&mut self) -> io::Result<()> {
        let roots = Vec::from_iter(self.running().into_iter().flat_map(|running| running.held).map(|held| held.root));
        self.reconcile(&roots, 0).map(drop)
    }

    /// Looks at `roots`, and at the trees of the commands that are over, which it then closes.
    fn reconcile(&mut self, roots: &[String], reserved: u64) -> io::Result<Vec<Held>> {
        let running = self.running();
        let all =
            Vec::from_iter(running.iter().map(|running| Suspect { running, is_over: running.is_over(self.host) }));
        let over = Vec::from_iter(all.iter().filter(|suspect| suspect.is_over).map(|suspect| suspect.running));
        let of_those_over = over.iter().flat_map(|running| &running.held).map(|held| &held.root);
        let mut held = Vec::new();
        for root in BTreeSet::from_iter(roots.iter().chain(of_those_over)) {
            let suspects = Vec::from_iter(all.iter().copied().filter(|suspect| suspect.running.holds(root)));
            held.push(self.checkpoint(root, &suspects, reserved)?);
        }
        for running in over {
            self.close(running.clone(), false)?;
        }
        Ok(held)
    }

    fn checkpoint_path(&self, root: &str) -> PathBuf {
        self.dir.join(CHECKPOINTS).join(store::name_for(root))
    }

    fn checkpoint(&mut self, root: &str, suspects: &[Suspect], reserved: u64) -> io::Result<Held> {
        let since = crate::now();
        let path = self.checkpoint_path(root);
        let mut checkpoint = Checkpoint::read(&path).unwrap_or_else(|| Checkpoint::empty(root));
        let rules = self.rules.clone();
        let mut filter = Filter { rules: &rules, repositories: Repositories::new(self.host.world) };
        let look = checkpoint.look(self.host.world, &mut filter)?;
        // The losses are written before the checkpoint forgets them.
        self.share_out(look.lost, suspects)?;
        if look.has_changed {
            let share = (rules.policy.max_size / 2).min(rules.policy.max_size.saturating_sub(reserved));
            let room = share.saturating_sub(checkpoint.extent().copied_bytes);
            self.copy(copier::choose(checkpoint.wanted(rules.policy.max_file), &mut filter.repositories, room))?;
            let bytes = checkpoint.encode()?;
            let earlier = path.metadata().map_or(0, |file| on_disk(file.len()));
            self.staging.replace(&path, &bytes)?;
            self.usage.bytes = self.usage.bytes.saturating_sub(earlier) + on_disk(bytes.len() as u64);
            self.usage.held = checkpoint.extent().copied_bytes;
            self.write_usage()?;
        } else {
            // Its time says when it was last of use.
            File::open(&path)?.set_modified(std::time::SystemTime::now())?;
        }
        Ok(Held { root: root.to_owned(), since, is_whole: checkpoint.extent().is_whole })
    }

    /// Adds each loss to the backups of those to blame, or to one of its own if there is nobody.
    fn share_out(&mut self, lost: Part, suspects: &[Suspect]) -> io::Result<()> {
        let is_command = |suspect: &Suspect| suspect.running.header.command.is_some() && suspect.has_run(&lost.files);
        let suspects = &Vec::from_iter(suspects.iter().copied().filter(is_command));
        let mut shares = BTreeMap::<Vec<usize>, Part>::new();
        for saved in lost.files {
            let changed = Stamp::of(&saved.path).ok().map(|now| now.changed);
            shares.entry(blame::for_loss(suspects, &saved.path, changed)).or_default().files.push(saved);
        }
        for saved in lost.refs {
            shares.entry(blame::for_loss(suspects, "", None)).or_default().refs.push(saved);
        }
        for (blamed, part) in shares {
            let part = Part { repositories: lost.repositories.clone(), is_shared: blamed.len() > 1, ..part };
            for &at in &blamed {
                self.append(&suspects[at].running.header, &part)?;
            }
            if blamed.is_empty() {
                let header = Header::new(None);
                self.append(&header, &part)?;
                self.finish(&Header { ended: Some(header.started), ..header })?;
            }
        }
        Ok(())
    }

    /// No later loss is put down to the command. Its victims stay listed for as long as they may yet be destroyed.
    fn close(&mut self, mut running: Running, may_go_on: bool) -> io::Result<()> {
        let has_victims = self.backup_path(&running.header.id).exists();
        if has_victims && (may_go_on || running.has_caller_left(self.host)) {
            running.held.clear();
            running.header.ended = None;
            return self.write_running(&running);
        }
        self.finish(&running.header)?;
        fs::remove_file(self.running_path(&running.header.id))
    }

    fn finish(&mut self, header: &Header) -> io::Result<()> {
        let path = self.backup_path(&header.id);
        // A damaged one stays as it is, and is reported when it is listed.
        let Ok(mut backup) = Backup::read(&path) else { return Ok(()) };
        let command = header.command.clone().or(backup.header.command);
        backup.header = Header { is_settled: true, command, ..header.clone() };
        backup.cut_down(self.host.world);
        if backup.is_empty() {
            return fs::remove_file(path);
        }
        for saved in backup.refs.iter_mut().filter(|saved| saved.copy.is_none()) {
            self.copy_commits(saved)?;
        }
        self.staging.replace(&path, &backup.encode()?)?;
        self.settled.push((backup.header.clone(), backup.totals()));
        Ok(())
    }

    /// The ids of its backups, in no order.
    pub fn ids(&self) -> Vec<String> {
        let files = store::files_in(&self.dir.join(BACKUPS));
        files.iter().filter_map(|file| file.file_stem().map(text::to_text)).collect()
    }

    /// One that is not settled yet has what is lost so far, and may be empty.
    pub fn backup(&self, id: &str) -> io::Result<Backup> {
        let mut backup = Backup::read(&self.backup_path(id))?;
        if !backup.header.is_settled {
            backup.cut_down(self.host.world);
        }
        Ok(backup)
    }

    pub fn coverage(&self) -> Vec<Coverage> {
        let files = store::files_in(&self.dir.join(CHECKPOINTS));
        files.iter().filter_map(|file| Checkpoint::read(file)).map(|checkpoint| checkpoint.coverage()).collect()
    }
}
