//! What one command deleted or overwrote.
//!
//! Its file has a line for the header, and one more each time that something is saved. A line counts once it has its end.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shimgate_engine::{Repository, World};

use crate::git::refs::{STASH, SavedRef};
use crate::saved::{Id, Kind, Saved, Stamp, Unfollowed};
use crate::store::Staging;

/// A command whose end was not seen is not blamed for a later change than this to a file that it did not name.
const USUAL_LIFE: i64 = 60 * crate::SECOND;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub id: String,
    pub started: i64,
    /// The command, without its credentials. It is absent for what changed while no command ran.
    pub command: Option<String>,
    pub cwd: Option<String>,
    pub run: Option<String>,
    /// The directory of the gate that admitted it.
    pub gate: Option<String>,
    /// The backup that it restores, if it is a restore.
    pub restores: Option<String>,
    /// When it ended, if the gate saw that.
    pub ended: Option<i64>,
    /// Its list has been cut down to what it really destroyed.
    pub is_settled: bool,
}

impl Header {
    pub fn new(command: Option<String>) -> Header {
        let started = crate::now();
        // With no randomness to be had, the clock gives an id that is as unlikely to be taken.
        let id = getrandom::u32().unwrap_or(started as u32);
        Header { id: format!("{id:08x}"), started, command, ..Header::default() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Part {
    pub files: Vec<Saved>,
    pub refs: Vec<SavedRef>,
    /// Where the blobs of committed files are.
    pub repositories: Vec<Repository>,
    /// Another command ran at the same time, and may have done this.
    pub is_shared: bool,
}

impl Part {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.refs.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct Backup {
    pub header: Header,
    /// They are in the order of their paths, so a directory comes before what it holds.
    pub files: Vec<Saved>,
    pub refs: Vec<SavedRef>,
    pub(crate) repositories: Vec<Repository>,
    /// Another command ran at the same time, and may have done some of it.
    pub is_shared: bool,
}

/// Directories are only counted where nothing else is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub deleted: usize,
    pub overwritten: usize,
    pub refs: usize,
    /// How many of those files have no copy.
    pub unsaved: usize,
    pub bytes: u64,
}

impl Totals {
    /// What has been saved ahead of a call. All of it counts as about to be overwritten.
    pub(crate) fn of_victims(part: &Part) -> Totals {
        let Part { files, refs, .. } = part.clone();
        Backup { header: Header::default(), files, refs, repositories: Vec::new(), is_shared: false }.totals()
    }
}

pub(crate) fn path_in(backups: &Path, id: &str) -> PathBuf {
    backups.join(format!("{id}.jsonl"))
}

fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

/// The length of what ends with the last newline.
fn whole_lines(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1)
}

/// Adds `part` to a command's backup, and gives the bytes that this took.
pub(crate) fn append(staging: &Staging, path: &Path, header: &Header, part: &Part) -> io::Result<u64> {
    let part = line(part)?;
    let mut file = match File::options().read(true).append(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let whole = [line(header)?, part].concat();
            staging.replace(path, &whole)?;
            return Ok(crate::objects::on_disk(whole.len() as u64));
        }
        file => file?,
    };
    let mut last = [0];
    file.read_exact_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    if last != *b"\n" {
        // A writer was killed in the middle of a line, before its command could start.
        file.set_len(whole_lines(&fs::read(path)?) as u64)?;
    }
    file.write_all(&part)?;
    if staging.fsync {
        file.sync_all()?;
    }
    Ok(part.len() as u64)
}

impl Backup {
    pub fn read(path: &Path) -> io::Result<Backup> {
        let bytes = fs::read(path)?;
        let damaged = |error| io::Error::new(ErrorKind::InvalidData, format!("{} is damaged: {error}", path.display()));
        let mut lines = bytes[..whole_lines(&bytes)].split_inclusive(|&byte| byte == b'\n');
        let header = serde_json::from_slice(lines.next().unwrap_or_default()).map_err(damaged)?;
        let parts = lines.map(|line| serde_json::from_slice(line).map_err(damaged));
        Ok(Backup::of_parts(header, parts.collect::<io::Result<_>>()?))
    }

    /// Of the versions of one path or ref, the one from before the command counts.
    fn of_parts(header: Header, parts: Vec<Part>) -> Backup {
        let mut backup =
            Backup { header, files: Vec::new(), refs: Vec::new(), repositories: Vec::new(), is_shared: false };
        let mut named = HashSet::new();
        for part in parts {
            backup.files.extend(part.files);
            for saved in part.refs {
                let stash = (saved.name == STASH).then(|| saved.id.clone());
                if named.insert((saved.repository.common_dir.clone(), saved.name.clone(), stash)) {
                    backup.refs.push(saved);
                }
            }
            for repository in part.repositories {
                if !backup.repositories.contains(&repository) {
                    backup.repositories.push(repository);
                }
            }
            backup.is_shared |= part.is_shared;
        }
        let rank = |saved: &Saved| (saved.unsaved().is_some(), saved.stamp.changed);
        backup.files.sort_by(|left, right| left.path.cmp(&right.path).then(rank(left).cmp(&rank(right))));
        backup.files.dedup_by(|later, earlier| later.path == earlier.path);
        backup
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let Backup { header, files, refs, repositories, is_shared } = self.clone();
        Ok([line(&header)?, line(&Part { files, refs, repositories, is_shared })?].concat())
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.refs.is_empty()
    }

    /// Leaves out what is still as it was, and notes what the command has left of the rest.
    pub(crate) fn cut_down(&mut self, world: &dyn World) {
        let Header { started, ended, .. } = self.header;
        let mut disk = Unfollowed::default();
        self.files.retain_mut(|saved| {
            let Some(now) = disk.stamp(&saved.path) else {
                saved.is_deleted = true;
                return true;
            };
            saved.left = ended.is_some_and(|ended| now.changed <= ended).then_some(now);
            // A large file that goes on being used, such as a log or a database, would be listed under every command.
            let is_in_use = saved.unsaved().is_some() && now.inode == saved.stamp.inode && now.size >= saved.stamp.size;
            let is_anothers = saved.is_precaution && now.changed > ended.unwrap_or(started + USUAL_LIFE);
            !is_in_use && !is_anothers && !saved.is_in_place(&now)
        });
        self.refs.retain_mut(|saved| {
            saved.left = ended.and_then(|_| saved.current(world));
            // The refs of a repository that is gone come back with its files.
            Stamp::of(&saved.repository.common_dir).is_ok() && saved.is_lost(world)
        });
    }

    pub fn totals(&self) -> Totals {
        let are_all_directories = self.files.iter().all(|saved| saved.kind == Kind::Directory);
        let mut totals = Totals { refs: self.refs.len(), ..Totals::default() };
        for saved in self.files.iter().filter(|saved| are_all_directories || saved.kind != Kind::Directory) {
            *if saved.is_deleted { &mut totals.deleted } else { &mut totals.overwritten } += 1;
            totals.unsaved += usize::from(saved.unsaved().is_some());
            if matches!(saved.kind, Kind::File(_)) && saved.unsaved().is_none() {
                totals.bytes += saved.stamp.size;
            }
        }
        totals
    }

    /// The stamp of each path that it has a copy of.
    pub(crate) fn stamps(&self) -> BTreeMap<&str, Stamp> {
        let copied = self.files.iter().filter(|saved| saved.unsaved().is_none());
        copied.map(|saved| (saved.path.as_str(), saved.stamp)).collect()
    }
}

/// Every object that the file at `path` names, also for versions that do not count.
pub(crate) fn objects_of(path: &Path) -> io::Result<HashSet<Id>> {
    let bytes = fs::read(path)?;
    let mut objects = HashSet::new();
    for line in bytes.split(|&byte| byte == b'\n').skip(1) {
        let Ok(Part { files, refs, .. }) = serde_json::from_slice(line) else { continue };
        for saved in files {
            if let Kind::File(content) = saved.kind {
                objects.extend(content.object().cloned());
            }
        }
        objects.extend(refs.into_iter().filter_map(|saved| saved.copy));
    }
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::saved::{Content, Unsaved};
    use crate::store::Store;

    fn version(path: &str, changed: i64, content: Content) -> Part {
        let saved = Saved::new(path.into(), Kind::File(content), Stamp { changed, ..Stamp::default() });
        Part { files: vec![saved], ..Part::default() }
    }

    #[test]
    fn the_oldest_version_that_has_a_copy_counts() {
        let copied = |byte| Content::Object(Id([byte].into()));
        let parts = vec![
            version("/a", 3, copied(3)),
            version("/a", 2, copied(2)),
            version("/a", 1, Content::Unsaved(Unsaved::TooLarge)),
        ];
        let kinds: Vec<Kind> =
            Backup::of_parts(Header::default(), parts).files.into_iter().map(|saved| saved.kind).collect();
        assert_eq!(kinds, [Kind::File(copied(2))]);
    }

    #[test]
    fn a_torn_line_is_passed_over_and_a_damaged_one_is_not() {
        let scratch = tempfile::tempdir().unwrap();
        let staging = Store::at(scratch.path().to_str().unwrap(), false).staging("/w");
        let path = scratch.path().join("x.jsonl");
        let add = |name| append(&staging, &path, &Header::default(), &version(name, 0, Content::PENDING)).unwrap();
        let paths = || Vec::from_iter(Backup::read(&path).unwrap().files.into_iter().map(|saved| saved.path));
        add("/a");
        File::options().append(true).open(&path).unwrap().write_all(b"{\"files\":[{").unwrap();
        assert_eq!(paths(), ["/a"]);
        add("/b");
        assert_eq!(paths(), ["/a", "/b"]);
        File::options().append(true).open(&path).unwrap().write_all(b"junk\n").unwrap();
        assert!(Backup::read(&path).unwrap_err().to_string().contains("is damaged"));
    }
}
