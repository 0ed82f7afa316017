//! Writes files back. No link is followed on the way, and a file only takes its name once it is whole.

use std::collections::HashMap;
use std::fs::{File, Permissions};
use std::io::{self, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat, renameat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, mkdirat};
use nix::unistd::{Gid, Uid, UnlinkatFlags, fchownat, linkat, symlinkat, unlinkat};
use shimgate_engine::path::{self, join};
use shimgate_engine::text::to_path;

use super::{Failure, Source};
use crate::filter::Filter;
use crate::git::Repositories;
use crate::tree::{Histories, Node, Scanner};
use crate::{Content, Kind, Saved, Stamp};

/// The name is always the same, so that a restore which is killed leaves nothing that the next does not clear.
const STAGED: &str = ".shimgate-restoring";
/// A directory on the way may be one that can be entered and not listed.
#[cfg(target_os = "linux")]
const ENTER: OFlag = OFlag::O_PATH;
#[cfg(not(target_os = "linux"))]
const ENTER: OFlag = OFlag::O_RDONLY;
const OWNER_ALL: u32 = 0o700;

fn mode(permissions: u32) -> Mode {
    Mode::from_bits_truncate(permissions as _)
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Opens `path` a component at a time, and makes those that are missing.
fn enter(path: &str) -> io::Result<OwnedFd> {
    let flags = ENTER | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let mut directory = open("/", flags, Mode::empty())?;
    let mut reached = String::new();
    for name in path.split('/').filter(|name| !name.is_empty()) {
        reached = format!("{reached}/{name}");
        if Stamp::at(&directory, name) == Err(Errno::ENOENT) {
            mkdirat(&directory, &to_path(name), mode(0o777))?;
        }
        directory = openat(&directory, &to_path(name), flags, Mode::empty()).map_err(|error| match error {
            Errno::ENOTDIR | Errno::ELOOP => {
                io::Error::other(format!("{reached} is now a link or a file, and is not followed"))
            }
            error => error.into(),
        })?;
    }
    Ok(directory)
}

pub(super) struct Writer<'w> {
    source: &'w Source<'w>,
    /// For each inode that had several names, how many of them are being restored.
    names: HashMap<u64, u64>,
    /// The file that the other names of an inode are to be linked to.
    restored: HashMap<u64, String>,
    /// The workspace's files by their inodes, once one has been looked for.
    by_inode: Option<HashMap<u64, String>>,
    /// The permissions that directories get at the end. Until then their owner can write in them.
    modes: HashMap<String, u32>,
    notes: Vec<String>,
}

impl<'w> Writer<'w> {
    pub fn new<'f>(source: &'w Source, files: impl Iterator<Item = &'f Saved>) -> Writer<'w> {
        let mut names = HashMap::new();
        for saved in files.filter(|saved| saved.stamp.is_file() && saved.stamp.links > 1) {
            *names.entry(saved.stamp.inode).or_default() += 1;
        }
        Writer { source, names, restored: HashMap::new(), by_inode: None, modes: HashMap::new(), notes: Vec::new() }
    }

    pub fn put_back(&mut self, saved: &Saved) -> io::Result<()> {
        let (parent, name) = split(&saved.path);
        let directory = enter(parent)?;
        let permissions = Stamp::at(&directory, ".").map_or(OWNER_ALL, |stamp| stamp.permissions());
        if permissions & OWNER_ALL != OWNER_ALL && set_mode(&directory, ".", permissions | OWNER_ALL).is_ok() {
            self.modes.entry(parent.to_owned()).or_insert(permissions);
        }
        let _ = unlinkat(&directory, STAGED, UnlinkatFlags::NoRemoveDir);
        let staged = match &saved.kind {
            Kind::Directory => return self.make_directory(&directory, saved),
            Kind::Link(target) => symlinkat(&to_path(target), &directory, STAGED).map_err(io::Error::from),
            Kind::File(content) => self.stage_file(&directory, saved, content),
        };
        let placed = staged.and_then(|()| self.place(&directory, name, saved));
        // Renaming leaves both names if they are one file already.
        let _ = unlinkat(&directory, STAGED, UnlinkatFlags::NoRemoveDir);
        placed
    }

    fn make_directory(&mut self, parent: &OwnedFd, saved: &Saved) -> io::Result<()> {
        let name = path::name(&saved.path);
        let present = Stamp::at(parent, name).ok();
        if !present.is_some_and(|stamp| stamp.is_directory()) {
            if present.is_some() {
                unlinkat(parent, &to_path(name), UnlinkatFlags::NoRemoveDir)?;
            }
            mkdirat(parent, &to_path(name), mode(OWNER_ALL))?;
            let uid = Uid::from_raw(saved.stamp.uid);
            let gid = Gid::from_raw(saved.stamp.gid);
            // Only root can give a file away.
            let _ = fchownat(parent, &to_path(name), Some(uid), Some(gid), AtFlags::AT_SYMLINK_NOFOLLOW);
        }
        self.modes.insert(saved.path.clone(), saved.stamp.permissions());
        set_mode(parent, name, saved.stamp.permissions() | OWNER_ALL)
    }

    fn stage_file(&mut self, directory: &OwnedFd, saved: &Saved, content: &Content) -> io::Result<()> {
        if let Some(twin) = self.twin_of(saved) {
            let (parent, name) = split(&twin);
            if linkat(enter(parent)?, &to_path(name), directory, STAGED, AtFlags::empty()).is_ok() {
                return Ok(());
            }
        }
        let flags = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let file = File::from(openat(directory, STAGED, flags, mode(0o600))?);
        self.source.copy_out(content, saved.stamp.size, &file)?;
        let _ = fchown(&file, Some(saved.stamp.uid), Some(saved.stamp.gid));
        file.set_permissions(Permissions::from_mode(saved.stamp.permissions()))?;
        // A file that takes another's place keeps the present time, so that builds notice it.
        if Stamp::of(&saved.path).is_err() {
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(saved.stamp.modified.max(0) as u64))?;
        }
        Ok(())
    }

    /// Another name that the file had, and that holds it now.
    fn twin_of(&mut self, saved: &Saved) -> Option<String> {
        let inode = saved.stamp.inode;
        let restoring = *self.names.get(&inode)?;
        let twin = match self.restored.get(&inode) {
            Some(restored) => restored.clone(),
            None if restoring < saved.stamp.links => self.by_inode().get(&inode)?.clone(),
            None => return None,
        };
        let now = Stamp::of(&twin).ok()?;
        Saved { path: twin.clone(), ..saved.clone() }.has_content(&now).then_some(twin)
    }

    fn by_inode(&mut self) -> &HashMap<u64, String> {
        let source = self.source;
        self.by_inode.get_or_insert_with(|| {
            let mut filter = Filter { rules: &source.rules, repositories: Repositories::new(source.host.world) };
            let mut top = Node::unseen(source.root.clone());
            Scanner::new(&mut filter, Histories::None).scan(&mut top, false);
            let mut by_inode = HashMap::new();
            top.walk(&source.root, &mut |path, node| drop(by_inode.insert(node.stamp.inode, path.to_owned())));
            by_inode
        })
    }

    fn place(&mut self, directory: &OwnedFd, name: &str, saved: &Saved) -> io::Result<()> {
        let present = Stamp::at(directory, name).ok();
        let is_shared = |now: Stamp| {
            let has_other_names = self.names.get(&now.inode).is_some_and(|&restoring| restoring < now.links);
            has_other_names && (now.inode, now.links) == (saved.stamp.inode, saved.stamp.links)
        };
        if present.is_some_and(is_shared) && write_through(directory, name, saved).is_ok() {
            return Ok(());
        }
        let is_directory = present.is_some_and(|now| now.is_directory());
        if is_directory && unlinkat(directory, &to_path(name), UnlinkatFlags::RemoveDir).is_err() {
            let aside = format!("{name}.{}", self.source.id);
            renameat(directory, &to_path(name), directory, &to_path(&aside))?;
            self.notes.push(format!("a new directory stood at {}, and is now {aside}", saved.path));
        }
        renameat(directory, STAGED, directory, &to_path(name))?;
        if self.names.contains_key(&saved.stamp.inode) {
            self.restored.entry(saved.stamp.inode).or_insert_with(|| saved.path.clone());
        }
        Ok(())
    }

    /// Gives directories their permissions, the deepest first.
    pub fn finish(self, notes: &mut Vec<String>, failures: &mut Vec<Failure>) {
        let mut modes = Vec::from_iter(self.modes);
        modes.sort();
        for (path, permissions) in modes.into_iter().rev() {
            let set = enter(&path).and_then(|directory| set_mode(&directory, ".", permissions));
            failures.extend(set.err().map(|error| Failure { subject: join("/", &path), error }));
        }
        notes.extend(self.notes);
    }
}

fn set_mode(directory: &OwnedFd, name: &str, permissions: u32) -> io::Result<()> {
    Ok(fchmodat(directory, &to_path(name), mode(permissions), FchmodatFlags::FollowSymlink)?)
}

/// The command wrote through one of several names of the file, so the staged bytes have to go back the same way.
fn write_through(directory: &OwnedFd, name: &str, saved: &Saved) -> io::Result<()> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    let mut staged = File::from(openat(directory, STAGED, flags | OFlag::O_RDONLY, Mode::empty())?);
    let mut file = File::from(openat(directory, &to_path(name), flags | OFlag::O_WRONLY, Mode::empty())?);
    staged.rewind()?;
    let length = io::copy(&mut staged, &mut file)?;
    file.set_len(length)?;
    file.set_permissions(Permissions::from_mode(saved.stamp.permissions()))
}
