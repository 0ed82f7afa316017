//! The files of one log: the current one, its older segments, and the head file that is also the lock.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::line::Link;
use crate::lock::Lock;
use crate::private;

const HEAD_BYTES: usize = 20 + 1 + 64 + 1 + 20 + 1;

pub(crate) fn beside(log: &Path, suffix: &str) -> PathBuf {
    let mut name = OsString::from(log);
    name.push(suffix);
    name.into()
}

pub fn head_path(log: &Path) -> PathBuf {
    beside(log, ".head")
}

pub(crate) fn segment_path(log: &Path, last_seq: u64) -> PathBuf {
    beside(log, &format!(".{last_seq:012}"))
}

/// The older segments of `log`, oldest first, each with the number of its last record.
pub fn segments(log: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
    let directory = log.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let start = log.file_name().unwrap_or_default().as_encoded_bytes();
    let number = |name: &OsString| {
        let suffix = str::from_utf8(name.as_encoded_bytes().strip_prefix(start)?).ok()?.strip_prefix('.')?;
        Some(suffix.strip_suffix(".gz").unwrap_or(suffix)).filter(|digits| digits.len() >= 12)?.parse().ok()
    };
    let names = fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    let mut found: Vec<_> = names.iter().filter_map(|name| Some((number(name)?, log.with_file_name(name)))).collect();
    found.sort();
    // While gzip works, a segment is there twice.
    found.dedup_by_key(|(number, _)| *number);
    Ok(found)
}

/// What a head file holds: the last record that was appended, and the current file's length after it.
fn read_head(file: &File) -> Option<(Link, u64)> {
    let mut bytes = [0; HEAD_BYTES];
    file.read_exact_at(&mut bytes, 0).ok()?;
    let (link, length) = str::from_utf8(&bytes).ok()?.trim_end().split_once(' ')?;
    Some((link.parse().ok()?, length.parse().ok()?))
}

/// The head file, locked. Dropping it lets go of its lock.
pub(crate) struct Head(pub Lock);

impl Head {
    pub fn lock(log: &Path) -> io::Result<Head> {
        let file = private::open(File::options().read(true).write(true), &head_path(log))?;
        Lock::exclusive(file).map(Head)
    }

    pub fn read(&self) -> Option<(Link, u64)> {
        read_head(self.0.file())
    }

    /// Always the same number of bytes in the same place, so that it works on a full disk.
    pub fn write(&self, link: Link, length: u64) -> io::Result<()> {
        self.0.file().write_all_at(format!("{:020}:{} {length:020}\n", link.seq, link.mac_text()).as_bytes(), 0)
    }
}

/// One file of a chain, to be read in its turn.
pub struct Part {
    pub name: String,
    pub length: u64,
    /// For a segment, the number of its last record.
    pub last_seq: Option<u64>,
    /// Where reading starts.
    pub start: u64,
    path: PathBuf,
    /// The current file is opened at once, since it may be rotated or grow while the others are read.
    held: Option<File>,
}

impl Part {
    /// The file itself, to be read at chosen offsets. Nothing if it is no regular file.
    pub fn file(&self) -> Option<File> {
        let file = self.held.as_ref().map_or_else(|| File::open(&self.path), File::try_clone);
        file.ok().filter(|_| self.length < u64::MAX)
    }

    /// The bytes from `start` up to `end`, as a part of their own.
    pub fn range(&self, start: u64, end: u64) -> io::Result<Part> {
        let held = self.held.as_ref().map(File::try_clone).transpose()?;
        Ok(Part { name: self.name.clone(), length: end, last_seq: self.last_seq, start, path: self.path.clone(), held })
    }
    pub fn open(self) -> io::Result<impl Read + Send + use<>> {
        let mut file = match self.held.map_or_else(|| File::open(&self.path), Ok) {
            // The segment has been gzipped since it was listed. All of it is read, since offsets no longer hold.
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.last_seq.is_some() => {
                return Ok(File::open(beside(&self.path, ".gz")).map_err(|_| error)?.take(u64::MAX));
            }
            file => file?,
        };
        // Ranges of one file share their offset.
        if self.length < u64::MAX {
            file.seek(io::SeekFrom::Start(self.start))?;
        }
        Ok(file.take(self.length.saturating_sub(self.start)))
    }
}

/// A chain as it was at one moment.
pub struct Opened {
    pub parts: Vec<Part>,
    /// What the head file said at that moment.
    pub head: Option<Link>,
}

/// Finds the segments of `log` and its head, while no writer is part-way through an append.
pub fn open_chain(log: &Path) -> io::Result<Opened> {
    // A stopped writer must not keep the log from being read.
    let _lock = File::open(head_path(log)).and_then(Lock::shared);
    let part = |path: PathBuf, last_seq: Option<u64>, held: Option<File>| {
        let metadata = fs::metadata(&path).or_else(|error| fs::metadata(beside(&path, ".gz")).map_err(|_| error))?;
        let length = if metadata.is_file() { metadata.len() } else { u64::MAX };
        Ok(Part { name: path.display().to_string(), length, last_seq, start: 0, path, held })
    };
    let older = segments(log).unwrap_or_default();
    let mut parts = older.into_iter().map(|(seq, path)| part(path, Some(seq), None)).collect::<io::Result<Vec<_>>>()?;
    let head = File::open(head_path(log)).ok().and_then(|file| read_head(&file)).map(|(link, _)| link);
    match File::open(log) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && (head.is_some() || !parts.is_empty()) => {}
        file => parts.push(part(log.to_owned(), None, Some(file?))?),
    }
    Ok(Opened { parts, head })
}
