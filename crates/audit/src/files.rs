//! The files of one log: the current one, its older segments, and the head file that is also the lock.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;

use crate::line::Link;

/// A stopped process holds its lock for ever, so waiting has to end.
const LOCK_DEADLINE: Duration = Duration::from_secs(5);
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

/// Opens a file for its owner alone, on a descriptor above 2: with stderr closed, a message must not land in the log.
pub(crate) fn open_private(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    let file = options.mode(0o600).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)?;
    if file.as_raw_fd() > 2 { Ok(file) } else { file.try_clone() }
}

/// Takes a lock on `file` by `try_lock`, or gives up after some seconds.
pub fn wait_for_lock(file: &File, try_lock: fn(&File) -> Result<(), TryLockError>) -> io::Result<()> {
    let (mut started, mut pause) = (None, Duration::from_micros(50));
    loop {
        match try_lock(file) {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if started.get_or_insert_with(Instant::now).elapsed() > LOCK_DEADLINE => {
                let seconds = LOCK_DEADLINE.as_secs();
                let message = format!("another process has held its lock for {seconds} seconds; it may be stopped");
                return Err(io::Error::new(io::ErrorKind::TimedOut, message));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(pause),
        }
        pause = (pause * 2).min(Duration::from_millis(5));
    }
}

/// The head file. Dropping it lets go of its lock.
pub(crate) struct Head(File);

impl Head {
    pub fn lock(log: &Path) -> io::Result<Head> {
        let file = open_private(File::options().read(true).write(true).create(true), &head_path(log))?;
        wait_for_lock(&file, File::try_lock).map(|()| Head(file))
    }

    pub fn try_lock(&self) -> bool {
        self.0.try_lock().is_ok()
    }

    pub fn unlock(&self) -> io::Result<()> {
        self.0.unlock()
    }

    pub fn metadata(&self) -> io::Result<fs::Metadata> {
        self.0.metadata()
    }

    /// The last record that was appended, and the current file's length after it.
    pub fn read(&self) -> Option<(Link, u64)> {
        let mut bytes = [0; HEAD_BYTES];
        self.0.read_exact_at(&mut bytes, 0).ok()?;
        let (link, length) = str::from_utf8(&bytes).ok()?.trim_end().split_once(' ')?;
        Some((link.parse().ok()?, length.parse().ok()?))
    }

    /// Always the same number of bytes in the same place, so that it works on a full disk.
    pub fn write(&self, link: Link, length: u64) -> io::Result<()> {
        self.0.write_all_at(format!("{:020}:{} {length:020}\n", link.seq, link.mac_text()).as_bytes(), 0)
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
    pub fn open(self) -> io::Result<impl Read + Send + use<>> {
        let mut file = self.held.map_or_else(|| File::open(&self.path), Ok)?;
        if self.start > 0 {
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
    let lock =
        File::open(head_path(log)).ok().inspect(|file| drop(wait_for_lock(file, File::try_lock_shared))).map(Head);
    let part = |path: PathBuf, last_seq: Option<u64>, held: Option<File>| {
        let metadata = fs::metadata(&path)?;
        let length = if metadata.is_file() { metadata.len() } else { u64::MAX };
        Ok(Part { name: path.display().to_string(), length, last_seq, start: 0, path, held })
    };
    let older = segments(log).unwrap_or_default();
    let mut parts = older.into_iter().map(|(seq, path)| part(path, Some(seq), None)).collect::<io::Result<Vec<_>>>()?;
    let head = lock.as_ref().and_then(Head::read).map(|(link, _)| link);
    match File::open(log) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && (head.is_some() || !parts.is_empty()) => {}
        file => parts.push(part(log.to_owned(), None, Some(file?))?),
    }
    Ok(Opened { parts, head })
}
