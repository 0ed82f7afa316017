//! Keeps the store within its cap and its days. It goes by the time at which each file was last written.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use shimgate_audit::Lock;
use shimgate_engine::text::to_text;

use crate::backup::{self, Backup};
use crate::checkpoint::Checkpoint;
use crate::objects::on_disk;
use crate::saved::{Id, Stamp};
use crate::store::{self, BACKUPS, CHECKPOINTS};
use crate::{SECOND, Workspace};

const HOUR: i64 = 3600 * SECOND;

/// A backup or a checkpoint.
struct Item {
    path: PathBuf,
    written: i64,
    bytes: u64,
    objects: HashSet<Id>,
    /// A command that is running needs it.
    is_pinned: bool,
    /// It holds what changed between commands, which goes first.
    is_minor: bool,
}

/// All that one workspace has.
struct Inventory {
    items: Vec<Item>,
    /// For each object, its bytes and how many items need it.
    objects: HashMap<Id, (u64, usize)>,
}

fn stamp_of(path: &Path) -> Stamp {
    Stamp::of(&to_text(path)).unwrap_or_default()
}

impl Inventory {
    fn of(workspace: &Workspace, is_in_use: bool) -> io::Result<Inventory> {
        let running = workspace.running();
        let ids = running.iter().flat_map(|running| [Some(&running.header.id), running.header.restores.as_ref()]);
        let pinned: HashSet<PathBuf> = ids.flatten().map(|id| workspace.backup_path(id)).collect();
        let item = |path: PathBuf, objects, is_pinned, is_minor| {
            let stamp = stamp_of(&path);
            Item { path, written: stamp.modified, bytes: on_disk(stamp.size), objects, is_pinned, is_minor }
        };
        let mut items = Vec::new();
        for path in store::files_in(&workspace.dir.join(BACKUPS)) {
            let is_minor = Backup::read(&path).is_ok_and(|backup| backup.header.command.is_none());
            items.push(item(path.clone(), backup::objects_of(&path)?, pinned.contains(&path), is_minor));
        }
        let is_watched = is_in_use || running.iter().any(|running| !running.held.is_empty());
        for path in store::files_in(&workspace.dir.join(CHECKPOINTS)) {
            let objects = Checkpoint::read(&path).map(|checkpoint| checkpoint.objects()).unwrap_or_default();
            items.push(item(path, objects, is_watched, false));
        }
        let mut objects: HashMap<_, _> =
            workspace.objects.all().into_iter().map(|(id, bytes)| (id, (bytes, 0))).collect();
        for id in items.iter().flat_map(|item| &item.objects) {
            objects.entry(id.clone()).and_modify(|(_, users)| *users += 1);
        }
        Ok(Inventory { items, objects })
    }

    fn bytes(&self) -> u64 {
        let needed = self.objects.values().filter(|(_, users)| *users > 0).map(|(bytes, _)| bytes);
        needed.chain(self.items.iter().map(|item| &item.bytes)).sum()
    }

    /// Gives the bytes that this frees.
    fn remove(&mut self, path: &Path) -> io::Result<u64> {
        let Some(item) = self.items.extract_if(.., |item| item.path == path).next() else { return Ok(0) };
        fs::remove_file(path)?;
        let mut freed = item.bytes;
        for id in &item.objects {
            if let Some((bytes, users)) = self.objects.get_mut(id) {
                *users -= 1;
                freed += if *users == 0 { *bytes } else { 0 };
            }
        }
        Ok(freed)
    }

    fn remove_where(&mut self, is_unwanted: impl Fn(&Item) -> bool) -> io::Result<()> {
        let unwanted = self.items.iter().filter(|item| !item.is_pinned && is_unwanted(item));
        Vec::from_iter(unwanted.map(|item| item.path.clone())).iter().try_for_each(|path| self.remove(path).map(drop))
    }

    /// Removes the objects that nothing needs any more, and counts what is left.
    fn sweep(self, workspace: &mut Workspace) -> io::Result<()> {
        for (id, _) in self.objects.iter().filter(|(_, (_, users))| *users == 0) {
            workspace.objects.remove(id)?;
        }
        workspace.usage.bytes = self.bytes();
        if store::files_in(&workspace.dir.join(CHECKPOINTS)).is_empty() {
            workspace.usage.held = 0;
        }
        workspace.write_usage()
    }
}

impl<'w> Workspace<'w> {
    /// The other workspaces that nobody is using this moment.
    fn others(&self) -> Vec<Workspace<'w>> {
        let roots = self.store.roots().into_iter().filter(|root| *root != self.root);
        roots.filter_map(|root| Workspace::locked(self.host, &self.store, &root, Lock::if_free).ok()?).collect()
    }

    /// Forgets the oldest backups until `bytes` more fit under the cap. Gives how many do fit.
    pub(crate) fn make_room(&mut self, bytes: u64) -> io::Result<u64> {
        let cap = self.rules.policy.max_size;
        let mut total = self.store.total_bytes();
        if total + bytes <= cap {
            return Ok(cap - total);
        }
        let mut others = self.others();
        let mut inventories = vec![Inventory::of(self, true)?];
        for other in &others {
            inventories.push(Inventory::of(other, false)?);
        }
        let counted: u64 = self.usage.bytes + others.iter().map(|other| other.usage.bytes).sum::<u64>();
        total = total.saturating_sub(counted) + inventories.iter().map(Inventory::bytes).sum::<u64>();

        let mut order = Vec::new();
        for (at, inventory) in inventories.iter().enumerate() {
            let unpinned = inventory.items.iter().filter(|item| !item.is_pinned);
            order.extend(unpinned.map(|item| (!item.is_minor, item.written, at, item.path.clone())));
        }
        order.sort();
        for (_, _, at, path) in order {
            if total + bytes > cap {
                total -= inventories[at].remove(&path)?;
            }
        }
        for (inventory, workspace) in inventories.into_iter().zip(std::iter::once(&mut *self).chain(&mut others)) {
            inventory.sweep(workspace)?;
        }
        Ok(cap.saturating_sub(total))
    }

    /// At most once an hour, forgets what has outlived its days in any workspace.
    pub fn expire_if_due(&mut self) -> io::Result<()> {
        if (crate::now() - self.usage.pruned).abs() < HOUR {
            return Ok(());
        }
        self.expire_now()
    }

    pub fn expire_now(&mut self) -> io::Result<()> {
        self.usage.pruned = crate::now();
        self.expire()?;
        for mut other in self.others() {
            if other.has_expired(BACKUPS) || other.has_expired(CHECKPOINTS) {
                // Commands of a run that was killed would pin their backups for ever.
                let _ = other.settle();
                other.expire()?;
            }
            other.remove_if_empty()?;
        }
        Ok(())
    }

    fn oldest_kept(&self) -> i64 {
        // With rules that cannot be read, nothing is known to be too old.
        let days = if self.rules.policy.days == 0 { u32::MAX } else { self.rules.policy.days };
        crate::now().saturating_sub(i64::from(days).saturating_mul(24 * HOUR))
    }

    fn has_expired(&self, kind: &str) -> bool {
        let oldest = self.oldest_kept();
        store::files_in(&self.dir.join(kind)).iter().any(|file| stamp_of(file).modified < oldest)
    }

    fn expire(&mut self) -> io::Result<()> {
        let oldest = self.oldest_kept();
        let mut inventory = Inventory::of(self, false)?;
        inventory.remove_where(|item| item.written < oldest)?;
        inventory.sweep(self)
    }

    /// Forgets the backups of these ids, or with none all that was last written before `before`. Gives the bytes freed.
    pub fn forget(&mut self, ids: &[String], before: i64) -> io::Result<u64> {
        let named: HashSet<PathBuf> = ids.iter().map(|id| self.backup_path(id)).collect();
        let mut inventory = Inventory::of(self, false)?;
        let had = inventory.bytes().max(self.usage.bytes);
        inventory
            .remove_where(|item| if ids.is_empty() { item.written < before } else { named.contains(&item.path) })?;
        inventory.sweep(self)?;
        Ok(had - self.usage.bytes)
    }

    pub fn remove_if_empty(self) -> io::Result<()> {
        let is_empty =
            [BACKUPS, CHECKPOINTS, store::RUNNING].iter().all(|kind| store::files_in(&self.dir.join(kind)).is_empty());
        if is_empty { fs::remove_dir_all(&self.dir) } else { Ok(()) }
    }
}
