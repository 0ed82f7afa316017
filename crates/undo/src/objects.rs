//! Bytes by their SHA-256. An object is written under another name and then renamed, so one that is there is whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use sha2::{Digest, Sha256};
use shimgate_audit::private;
use shimgate_engine::text::to_path;

use crate::saved::{Content, Id, Stamp};
use crate::store::Staging;

/// A file takes at least this much of a disk.
const BLOCK: u64 = 4096;

pub(crate) fn on_disk(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of(BLOCK)
}

pub(crate) fn sha256(bytes: &[u8]) -> Id {
    Id(Sha256::digest(bytes)[..].into())
}

/// Copies all of `from`, and gives its SHA-256 and its length.
fn copy_hashing(mut from: impl Read, mut to: impl Write) -> io::Result<(Id, u64)> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    let mut length = 0;
    loop {
        let count = match from.read(&mut buffer) {
            Ok(0) => return Ok((Id(hasher.finalize()[..].into()), length)),
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            count => count?,
        };
        hasher.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        length += count as u64;
    }
}

/// A link or a FIFO may have taken the file's place since it was found.
pub(crate) fn open_file(path: &str) -> io::Result<File> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    File::options().read(true).custom_flags(flags.bits()).open(to_path(path))
}

/// Whether the file at `path` holds `content`, which it did when its stamp was `then`.
pub(crate) fn is_unchanged(path: &str, content: &Content, then: &Stamp, now: &Stamp) -> bool {
    if now.size != then.size {
        return false;
    }
    // The stamp alone is not asked where there is a hash, since a change within one tick of the clock leaves it.
    match content {
        Content::Unsaved(_) => (now.inode, now.modified) == (then.inode, then.modified),
        Content::Committed(blob) => crate::git::blob_id(path, blob.0.len()).as_ref() == Some(blob),
        Content::Object(wanted) | Content::Packed { sha256: wanted, .. } => {
            open_file(path).and_then(|file| copy_hashing(file, io::sink())).is_ok_and(|(found, _)| found == *wanted)
        }
    }
}

pub(crate) struct Objects {
    dir: PathBuf,
    staging: Staging,
}

/// An object, and how much of the disk it newly takes.
pub(crate) struct Added {
    pub id: Id,
    pub length: u64,
    pub growth: u64,
}

impl Objects {
    pub fn of(workspace: &Path, staging: Staging) -> Objects {
        Objects { dir: workspace.join("objects"), staging }
    }

    fn path(&self, id: &Id) -> PathBuf {
        self.dir.join(id.hex())
    }

    /// An object that is there already is replaced all the same, which mends one that has been damaged.
    fn commit(&self, staged: tempfile::NamedTempFile, id: Id, length: u64) -> io::Result<Added> {
        private::make_directory(&self.dir)?;
        let path = self.path(&id);
        let growth = if path.exists() { 0 } else { on_disk(length) };
        self.staging.commit(staged, &path)?;
        Ok(Added { id, length, growth })
    }

    pub fn add_bytes(&self, bytes: &[u8]) -> io::Result<Added> {
        let mut staged = self.staging.file()?;
        staged.write_all(bytes)?;
        self.commit(staged, sha256(bytes), bytes.len() as u64)
    }

    /// A hard link would be cheaper than a copy, but it would share whatever is written to the file later.
    pub fn add_file(&self, file: &File, most: u64) -> io::Result<Added> {
        let staged = self.staging.file()?;
        let (id, length) = if reflink_copy::reflink_file(file, staged.as_file()).is_ok() {
            copy_hashing(staged.as_file(), io::sink())?
        } else {
            copy_hashing(file.take(most), staged.as_file())?
        };
        self.commit(staged, id, length)
    }

    /// Writes out the `length` bytes of `content`. It fails, after writing, if they are not the ones that were saved.
    pub fn copy_out(&self, content: &Content, length: u64, to: impl Write) -> io::Result<()> {
        let (wanted, object, offset) = match content {
            Content::Object(object) => (object, object, 0),
            Content::Packed { sha256, object, offset } => (sha256, object, *offset),
            Content::Committed(_) | Content::Unsaved(_) => return Err(io::Error::other("it is not in the store")),
        };
        let damaged = |problem| io::Error::new(ErrorKind::InvalidData, format!("its backup is damaged: {problem}"));
        let mut file = File::open(self.path(object)).map_err(|error| match error.kind() {
            ErrorKind::NotFound => damaged("the object is missing"),
            _ => error,
        })?;
        file.seek(SeekFrom::Start(offset))?;
        let (found, _) = copy_hashing(file.take(length), to)?;
        if found == *wanted { Ok(()) } else { Err(damaged("the object does not match its hash")) }
    }

    /// Each object, with the room that it takes.
    pub fn all(&self) -> Vec<(Id, u64)> {
        let one = |entry: fs::DirEntry| {
            let id = hex::decode(entry.file_name().as_encoded_bytes()).ok()?;
            Some((Id(id.into()), on_disk(entry.metadata().ok()?.len())))
        };
        fs::read_dir(&self.dir).into_iter().flatten().flatten().filter_map(one).collect()
    }

    pub fn remove(&self, id: &Id) -> io::Result<()> {
        fs::remove_file(self.path(id))
    }
}
