//! The open files of a log: finding where the chain stands, repairing its tail, and writing the next record.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use nix::sys::resource::{Resource, getrlimit};
use serde::Serialize;

use crate::append::{AppendError, Log, Receipt, json};
use crate::files::{self, Head, beside, open_private};
use crate::key::Key;
use crate::line::{self, Line, Link, MOST_RECORD_BYTES};

#[derive(Serialize)]
struct Repair {
    bytes: usize,
    saved: String,
}

#[derive(Serialize)]
struct Gap {
    /// The last record that is still in the file.
    found: Option<u64>,
}

/// A file's device and inode.
type Identity = (u64, u64);

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

/// A writer that has let go of the lock but not of its files, in a process that appends again and again.
pub struct Resting(Writer);

impl Resting {
    /// Takes the lock again. Nothing if anybody has been at the files or the key meanwhile.
    pub fn resume(self, log: &Log) -> Option<Writer> {
        let has_same_key = self.0.log.key.as_ref().map(Key::id) == log.key.as_ref().map(Key::id);
        let writer = Some(self.0).filter(|_| has_same_key)?;
        let (head, known) = writer.known_head.as_ref().filter(|_| writer.head.try_lock())?;
        let (head, log) = (head.metadata().ok()?, writer.log.path.metadata().ok()?);
        ((identity(&head), identity(&log), log.len()) == (*known, writer.identity, writer.length)).then_some(writer)
    }
}

/// The log while its lock is held.
pub struct Writer {
    log: Log,
    head: Head,
    /// The head's path, and the file that is held for it.
    known_head: Option<(PathBuf, Identity)>,
    file: File,
    identity: Identity,
    length: u64,
    last: Link,
    /// The caller's limit on file size. Writing past it would kill this process.
    most_bytes: u64,
}

impl Writer {
    /// `fields` must be a JSON object, and `event` a plain word.
    pub fn append(&mut self, event: &str, fields: &[u8]) -> Result<Receipt, AppendError> {
        self.write(event, fields).map_err(|cause| self.log.failed(cause))
    }

    pub fn rest(mut self) -> Option<Resting> {
        if self.known_head.is_none() {
            self.known_head = Some((files::head_path(&self.log.path), identity(&self.head.metadata().ok()?)));
        }
        self.head.unlock().ok().map(|()| Resting(self))
    }

    pub(crate) fn open(log: &Log, head: Head) -> io::Result<Writer> {
        let (file, metadata) = open_current(log)?;
        let (kept, most_bytes) = (head.read(), getrlimit(Resource::RLIMIT_FSIZE)?.0);
        let (identity, length) = (identity(&metadata), metadata.len());
        let mut writer =
            Writer { log: log.clone(), head, known_head: None, file, identity, length, last: Link::START, most_bytes };
        match kept {
            Some((last, length)) if length == writer.length => writer.last = last,
            _ => writer.recover(kept.map(|(last, _)| last))?,
        }
        Ok(writer)
    }

    /// The file is not as the last writer left it: that writer died, or somebody has been at the file.
    fn recover(&mut self, kept: Option<Link>) -> io::Result<()> {
        let (line, torn) = tail(&self.file, self.length)?;
        let found = match line {
            Some(line) => Line::parse(&line).map(|line| line.link),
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
        self.last = kept.filter(is_cut).or(found).ok_or_else(unreadable)?;
        if !torn.is_empty() {
            let is_ours = torn.iter().zip(br#"{"v":"#).all(|(byte, start)| byte == start || *byte == 0);
            if !is_ours && kept.is_none() {
                return Err(unreadable());
            }
            self.check_room(0, self.length + 1024)?;
            let saved = beside(&self.log.path, ".torn");
            let mut aside = open_private(File::options().append(true).create(true), &saved)?;
            self.check_room(aside.metadata()?.len(), torn.len() as u64 + 1)?;
            aside.write_all(&[&torn[..], b"\n"].concat())?;
            self.length -= torn.len() as u64;
            self.file.set_len(self.length)?;
            self.write("repair", &json(&Repair { bytes: torn.len(), saved: saved.display().to_string() }))?;
        }
        if kept.as_ref().is_some_and(is_cut) {
            self.write("gap", &json(&Gap { found: found.map(|found| found.seq) }))?;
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
        Ok(tail(&file, file.metadata()?.len())?.0.and_then(|line| Some(Line::parse(&line)?.link)))
    }

    fn check_room(&self, length: u64, more: u64) -> io::Result<()> {
        if length + more > self.most_bytes {
            return Err(io::Error::other(format!(
                "this process may not write files past {} bytes (see `ulimit -f`)",
                self.most_bytes
            )));
        }
        Ok(())
    }

    pub(crate) fn write(&mut self, event: &str, fields: &[u8]) -> io::Result<Receipt> {
        let (line, link) = line::compose(self.last, jiff::Timestamp::now(), event, fields, self.log.key.as_ref());
        if line.len() > MOST_RECORD_BYTES {
            return Err(io::Error::other(format!("the record would be larger than {} MiB", MOST_RECORD_BYTES >> 20)));
        }
        if self.length > 0 && self.length + line.len() as u64 > self.log.rotate_at {
            self.rotate()?;
        }
        self.check_room(self.length, line.len() as u64)?;
        let written =
            self.file.write_all(&line).and_then(|()| if self.log.fsync { self.file.sync_data() } else { Ok(()) });
        if let Err(error) = written {
            // If this fails too, the next writer finds a torn tail and repairs it.
            let _ = self.file.set_len(self.length);
            return Err(error);
        }
        (self.last, self.length) = (link, self.length + line.len() as u64);
        // The record counts even if this fails: the next writer then reads the tail.
        let _ = self.head.write(link, self.length);
        Ok(Receipt(link.seq))
    }

    fn rotate(&mut self) -> io::Result<()> {
        let segment = files::segment_path(&self.log.path, self.last.seq);
        if !segment.exists() {
            fs::rename(&self.log.path, segment)?;
            let (file, metadata) = open_current(&self.log)?;
            (self.file, self.identity, self.length) = (file, identity(&metadata), 0);
            self.head.write(self.last, 0)?;
        }
        Ok(())
    }
}

fn open_current(log: &Log) -> io::Result<(File, Metadata)> {
    let file = open_private(File::options().read(true).append(true).create(true), &log.path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("it is not a regular file")) }
}

/// The last whole line of `file`, and the bytes after it.
fn tail(file: &File, length: u64) -> io::Result<(Option<Vec<u8>>, Vec<u8>)> {
    let mut window = 4096;
    loop {
        let mut bytes = vec![0; window.min(length) as usize];
        file.read_exact_at(&mut bytes, length - window.min(length))?;
        let mut pieces = bytes.rsplitn(3, |&byte| byte == b'\n').map(<[u8]>::to_vec);
        let (torn, line) = (pieces.next().unwrap_or_default(), pieces.next());
        if pieces.next().is_some() || window >= length {
            return Ok((line, torn));
        } else if window > 2 * MOST_RECORD_BYTES as u64 {
            return Err(io::Error::other("it does not end in a record"));
        }
        window *= 4;
    }
}
