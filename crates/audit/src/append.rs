//! Adding a record. One that is not wholly written is taken back, and its command must not run.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::event::{Prune, Restart};
use crate::files::{self, Head, beside};
use crate::key::Key;
use crate::line::Link;
use crate::private;
use crate::writer::Writer;

#[derive(Debug, thiserror::Error)]
#[error("cannot write the audit log {}: {cause}", path.display())]
pub struct AppendError {
    path: PathBuf,
    cause: io::Error,
}

/// Proof that a record is in the log.
#[derive(Clone, Copy, Debug)]
pub struct Receipt(pub(crate) u64);

impl Receipt {
    /// For a record that another process, which holds the log, says it has written.
    pub fn relayed(seq: u64) -> Receipt {
        Receipt(seq)
    }

    pub fn seq(self) -> u64 {
        self.0
    }
}

#[derive(Clone)]
pub struct Log {
    pub path: PathBuf,
    pub key: Option<Key>,
    /// The size past which the current file becomes a segment.
    pub rotate_at: u64,
    pub fsync: bool,
}

impl Log {
    pub const DEFAULT_ROTATE_AT: u64 = 64 << 20;

    pub fn new(path: impl Into<PathBuf>, key: Option<Key>) -> Log {
        Log { path: path.into(), key, rotate_at: Log::DEFAULT_ROTATE_AT, fsync: false }
    }

    /// `fields` must serialize as an object, and `event` be a plain word.
    pub fn append(&self, event: &str, fields: &impl Serialize) -> Result<Receipt, AppendError> {
        self.append_json(event, &json(fields))
    }

    pub fn append_json(&self, event: &str, fields: &[u8]) -> Result<Receipt, AppendError> {
        self.lock()?.append(event, fields)
    }

    /// Waits for the log's lock.
    pub fn lock(&self) -> Result<Writer, AppendError> {
        self.locked(|head| Writer::open(self, head))
    }

    /// Deletes the segments that end at or before `through`, once the chain says so. Gives how many there were.
    pub fn prune(&self, through: Link) -> Result<usize, AppendError> {
        self.locked(|head| {
            let mut old = files::segments(&self.path)?;
            old.retain(|(last, _)| *last <= through.seq);
            Writer::open(self, head)?
                .write(Prune::NAME, &json(&Prune { through: through.to_string(), files: old.len() }))?;
            old.iter().try_for_each(|(_, path)| fs::remove_file(path)).map(|()| old.len())
        })
    }

    /// Moves the whole chain into a directory beside it, which it gives, and starts a new one that says why.
    pub fn restart(&self, reason: &str) -> Result<PathBuf, AppendError> {
        self.locked(|head| {
            let aside = beside(&self.path, &format!(".ended-{}", jiff::Timestamp::now().as_millisecond()));
            let into = |path: &Path| aside.join(path.file_name().unwrap_or_default());
            private::make_directory(&aside)?;
            fs::copy(files::head_path(&self.path), into(&files::head_path(&self.path)))?;
            let older = files::segments(&self.path)?.into_iter().map(|(_, path)| path);
            for path in older.chain([self.path.clone(), beside(&self.path, ".torn")]).filter(|path| path.exists()) {
                fs::rename(&path, into(&path))?;
            }
            let fields = Restart {
                reason: reason.to_owned(),
                old_head: head.read().map(|(link, _)| link.to_string()),
                moved_to: aside.display().to_string(),
            };
            head.write(Link::START, 0)?;
            Writer::open(self, head)?.write(Restart::NAME, &json(&fields)).map(|_| aside)
        })
    }

    fn locked<T>(&self, work: impl FnOnce(Head) -> io::Result<T>) -> Result<T, AppendError> {
        Head::lock(&self.path).and_then(work).map_err(|cause| self.failed(cause))
    }

    pub(crate) fn failed(&self, cause: io::Error) -> AppendError {
        AppendError { path: self.path.clone(), cause }
    }
}

pub(crate) fn json(fields: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    serde_json::to_writer(&mut bytes, fields).expect("a record's fields are plain data");
    bytes
}
