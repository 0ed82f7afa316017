//! Requests and grants on disk: `KEY.json` for each, and `KEY.request` with all that an operator is shown.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use shimgate_audit::{Lock, private};

use super::Request;
use super::entry::{Entry, State};

/// A waiting caller, or a watching operator, that has been silent for this long is gone.
const SILENCE: Duration = Duration::from_secs(2);

/// Milliseconds since 1970.
pub(super) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}

/// Makes the file if it is missing, and marks it with the time.
pub(super) fn touch(path: &Path) -> io::Result<()> {
    private::open(File::options().append(true), path)?.set_modified(SystemTime::now())
}

pub(super) fn is_fresh(path: &Path) -> bool {
    let age = |time: SystemTime| time.elapsed().unwrap_or_else(|ahead| ahead.duration());
    path.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|time| age(time) < SILENCE)
}

/// The directory, locked for as long as this lives.
pub(super) struct Store {
    dir: PathBuf,
    _lock: Lock,
}

impl Store {
    pub fn lock(dir: PathBuf) -> io::Result<Store> {
        private::make_directory(&dir)?;
        let lock = Lock::exclusive(File::open(&dir)?)?;
        Ok(Store { dir, _lock: lock })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    fn path(&self, key: &str, ending: &str) -> PathBuf {
        self.dir.join(format!("{key}.{ending}"))
    }

    fn read<T: DeserializeOwned>(&self, key: &str, ending: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.path(key, ending)).ok()?).ok()
    }

    fn write(&self, key: &str, ending: &str, value: &impl Serialize) -> io::Result<()> {
        let staged = self.dir.join("staged");
        // One that a killed writer left behind may have any mode.
        let _ = fs::remove_file(&staged);
        private::open(File::options().write(true), &staged)?.write_all(&serde_json::to_vec(value)?)?;
        fs::rename(staged, self.path(key, ending))
    }

    /// An entry that cannot be read grants nothing, and is as good as absent.
    pub fn get(&self, key: &str) -> Option<Entry> {
        self.read(key, "json").map(|entry| Entry { key: key.into(), ..entry })
    }

    /// The entries whose key starts with `start`, oldest first.
    pub fn all(&self, start: &str) -> io::Result<Vec<Entry>> {
        let names = fs::read_dir(&self.dir)?.flatten().filter_map(|file| file.file_name().into_string().ok());
        let names = names.filter(|name| name.starts_with(start));
        let mut entries: Vec<Entry> = names.filter_map(|name| self.get(name.strip_suffix(".json")?)).collect();
        entries.sort_by_key(|entry| entry.since);
        Ok(entries)
    }

    pub fn put(&self, entry: &Entry) -> io::Result<()> {
        self.write(&entry.key, "json", entry)
    }

    pub fn request(&self, entry: &Entry) -> Option<Request> {
        self.read(&entry.key, "request")
    }

    pub fn put_request(&self, entry: &Entry, request: &Request) -> io::Result<()> {
        self.write(&entry.key, "request", request)
    }

    pub fn remove(&self, entry: &Entry) -> io::Result<()> {
        fs::remove_file(self.path(&entry.key, "json"))?;
        let _ = fs::remove_file(self.path(&entry.key, "request"));
        Ok(())
    }

    /// Notes that a caller is still waiting for it.
    pub fn touch(&self, entry: &Entry) -> io::Result<()> {
        touch(&self.path(&entry.key, "json"))
    }

    pub fn has_lapsed(&self, entry: &Entry) -> bool {
        let is_of_use = match &entry.state {
            State::Waiting { is_kept } => *is_kept || is_fresh(&self.path(&entry.key, "json")),
            State::Passes { passes, .. } => passes.are_of_use(),
            State::Granted(_) | State::Rejected { .. } => true,
        };
        !is_of_use || !entry.is_in_time(now())
    }
}
