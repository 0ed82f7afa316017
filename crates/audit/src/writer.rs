//! The open files of a log: finding where the chain stands, repairing its tail, and writing the next record.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};

use nix::sys::resource::{Resource, getrlimit};

use crate::append::{AppendError, Log, Receipt, json};
use crate::event::{Gap, Repair};
use crate::files::{self, Head, beside};
use crate::key::Key;
use crate::line::{self, Line, Link, MOST_RECORD_BYTES};
use crate::lock::Lock;
use crate::private;

const GROUP_READS: u32 = 0o040;

/// A file's device and inode.
type Identity = (u64, u64);

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

/// The files of a writer that has let go of the lock, in a process that appends again and again.
pub struct Resting {
    log: Log,
    head: File,
    head_identity: Identity,
    current: Current,
}

impl Resting {
    /// Takes the lock again. Gives nothing if anybody has been at the files or the key meanwhile.
    pub fn resume(self, log: &Log) -> Result<Option<Writer>, AppendError> {
        if self.log.key.as_ref().map(Key::id) != log.key.as_ref().map(Key::id) || self.log.path != log.path {
            return Ok(None);
        }
        let head = Head(Lock::exclusive(self.head).map_err(|cause| log.failed(cause))?);
        let is_same_head = files::head_path(&log.path).metadata().is_ok_and(|now| identity(&now) == self.head_identity);
        let is_same_file = log
            .path
            .metadata()
            .is_ok_and(|now| identity(&now) == self.current.identity && now.len() == self.current.length);
        let head_identity = Some(self.head_identity);
        Ok((is_same_head && is_same_file).then_some(Writer {
            log: self.log,
            head,
            head_identity,
            current: self.current,
        }))
    }
}

/// The file that records are appended to, and where the chain stands in it.
struct Current {
    file: File,
    identity: Identity,
    length: u64,
    last: Link,
    /// The caller's limit on file size. Writing past it would kill this process.
    most_bytes: u64,
}

impl Current {
    fn open(log: &Log, last: Link) -> io::Result<Current> {
        let file = private::open(File::options().read(true).append(true), &log.path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (most_bytes, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        Ok(Current { file, identity: identity(&metadata), length: metadata.len(), last, most_bytes })
    }
}

/// The log while its lock is held.
pub struct Writer {
    log: Log,
    head: Head,
    /// This is known once the writer has rested.
    head_identity: Option<Identity>,
    current: Current,
}

impl Writer {
    /// `fields` must be a JSON object, and `event` a plain word.
    pub fn append(&mut self, event: &str, fields: &[u8]) -> Result<Receipt, AppendError> {
        self.write(event, fields).map_err(|cause| self.log.failed(cause))
    }

    pub fn rest(self) -> Option<Resting> {
        let head = self.head.0.release().ok()?;
        let head_identity = match self.head_identity {
            Some(known) => known,
            None => identity(&head.metadata().ok()?),
        };
        Some(Resting { log: self.log, head, head_identity, current: self.current })
    }

    pub(crate) fn open(log: &Log, head: Head) -> io::Result<Writer> {
        let current = Current::open(log, Link::START)?;
        let kept = head.read();
        let mut writer = Writer { log: log.clone(), head, head_identity: None, current };
        match kept {
            Some((last, length)) if length == writer.current.length => writer.current.last = last,
            _ => writer.recover(kept.map(|(last, _)| last))?,
        }
        Ok(writer)
    }

    /// The file is not as the last writer left it: that writer died, or somebody has been at the file.
    fn recover(&mut self, kept: Option<Link>) -> io::Result<()> {
        let (line, torn) = tail(&self.current.file, self.current.length)?;
        let found = match line {
            Some(line) => Line::parse(&line).map(|line| line.link()),
            None => self.end_of_segments(kept)?,
        };
        // The head is written after the record, so it may lag. If it leads or differs, records are gone, and
        // carrying on from the head keeps that plain to every later `verify`.
        let is_cut = |kept: &Link| found.is_none_or(|found| found.seq <= kept.seq && found != *kept);
        let unreadable = || {
            io::Error::other(
                "its last line is not a record; if it is the right file, see `gatectl verify` and `gatectl log restart`",
            )
        };
        self.current.last = kept.filter(is_cut).or(found).ok_or_else(unreadable)?;
        if !torn.is_empty() {
            let is_ours = torn.iter().zip(br#"{"v":"#).all(|(byte, start)| byte == start || *byte == 0);
            if !is_ours && kept.is_none() {
                return Err(unreadable());
            }
            self.check_room(0, self.current.length + 1024)?;
            let saved = beside(&self.log.path, ".torn");
            let mut aside = private::open(File::options().append(true), &saved)?;
            self.check_room(aside.metadata()?.len(), torn.len() as u64 + 1)?;
            aside.write_all(&[&torn[..], b"\n"].concat())?;
            self.current.length -= torn.len() as u64;
            self.current.file.set_len(self.current.length)?;
            self.write(Repair::NAME, &json(&Repair { bytes: torn.len(), saved: saved.display().to_string() }))?;
        }
        if kept.as_ref().is_some_and(is_cut) {
            self.write(Gap::NAME, &json(&Gap { found: found.map(|found| found.seq) }))?;
        }
        Ok(())
    }

    /// Where the chain stands when the current file holds no record.
    fn end_of_segments(&self, kept: Option<Link>) -> io::Result<Option<Link>> {
        let Some((seq, path)) = files::segments(&self.log.path)?.pop() else { return Ok(Some(Link::START)) };
        if let Some(kept) = kept.filter(|kept| kept.seq == seq) {
            return Ok(Some(kept));
        }
        let file = File::open(path)?;
        let (line, _) = tail(&file, file.metadata()?.len())?;
        Ok(line.and_then(|line| Some(Line::parse(&line)?.link())))
    }

    fn check_room(&self, length: u64, more: u64) -> io::Result<()> {
        if length + more > self.current.most_bytes {
            return Err(io::Error::other(format!(
                "this process may not write files past {} bytes (see `ulimit -f`)",
                self.current.most_bytes
            )));
        }
        Ok(())
    }

    pub(crate) fn write(&mut self, event: &str, fields: &[u8]) -> io::Result<Receipt> {
        let (line, link) =
            line::compose(self.current.last, jiff::Timestamp::now(), event, fields, self.log.key.as_ref());
        if line.len() > MOST_RECORD_BYTES {
            return Err(io::Error::other(format!("the record would be larger than {} MiB", MOST_RECORD_BYTES >> 20)));
        }
        if self.current.length > 0 && self.current.length + line.len() as u64 > self.log.rotate_at {
            self.rotate()?;
        }
        self.check_room(self.current.length, line.len() as u64)?;
        let written = self
            .current
            .file
            .write_all(&line)
            .and_then(|()| if self.log.fsync { self.current.file.sync_data() } else { Ok(()) });
        if let Err(error) = written {
            // If this fails too, the next writer finds a torn tail and repairs it.
            let _ = self.current.file.set_len(self.current.length);
            return Err(error);
        }
        self.current.last = link;
        self.current.length += line.len() as u64;
        // The record counts even if this fails: the next writer then reads the tail.
        let _ = self.head.write(link, self.current.length);
        Ok(Receipt(link.seq))
    }

    fn rotate(&mut self) -> io::Result<()> {
        let segment = files::segment_path(&self.log.path, self.current.last.seq);
        if !segment.exists() {
            let old = self.current.file.metadata()?;
            fs::rename(&self.log.path, segment)?;
            self.current = Current::open(&self.log, self.current.last)?;
            // Whoever was allowed to read the log, such as a forwarder, still may.
            if fchown(&self.current.file, None, Some(old.gid())).is_ok() {
                self.current.file.set_permissions(Permissions::from_mode(0o600 | old.mode() & GROUP_READS))?;
            }
            self.head.write(self.current.last, 0)?;
        }
        Ok(())
    }
}

/// The last whole line of `file`, and the bytes after it.
fn tail(file: &File, length: u64) -> io::Result<(Option<Vec<u8>>, Vec<u8>)> {
    let mut window = 4096;
    loop {
        let mut bytes = vec![0; window.min(length) as usize];
        file.read_exact_at(&mut bytes, length - window.min(length))?;
        let mut pieces = bytes.rsplitn(3, |&byte| byte == b'\n').map(<[u8]>::to_vec);
        let torn = pieces.next().unwrap_or_default();
        let line = pieces.next();
        if pieces.next().is_some() || window >= length {
            return Ok((line, torn));
        } else if window > 2 * MOST_RECORD_BYTES as u64 {
            return Err(io::Error::other("it does not end in a record"));
        }
        window *= 4;
    }
}
