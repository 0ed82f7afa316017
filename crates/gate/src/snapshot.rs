//! A gate's compiled state in one file: its settings and its policy.
//!
//! ```text
//! "shimgate"  build:u64  modified:u64  checksum:u64  length:u64 * 2  then the two tables
//! ```
//!
//! A call checks each table entry that it uses. The file's time is in the header too, so any later change shows at
//! no cost, and the whole file is then checked against the checksum.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shimgate_audit::{Key, KeyError, Log};
use shimgate_engine::policy::Handling;
use shimgate_engine::table::{Damaged, Table, TableBuilder, checksum};
use shimgate_engine::{Build, Rulebook};

use crate::{layout, sys, to_path};

/// The mode of the snapshot, and of the spec beside it.
pub const MODE: u32 = 0o644;
const MAGIC: &[u8; 8] = b"shimgate";
const HEADER: usize = 6 * 8;
/// A file up to this size costs less to read than to map.
const MOST_READ_BYTES: usize = 16 << 10;
const SETTINGS: &str = "settings";

/// What a gate needs beside its policy. Paths are the engine's lossless text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// Where the gate was made, with links resolved.
    pub dir: String,
    pub real_path: Vec<String>,
    /// Tools whose real program is not looked for on the real PATH.
    pub pinned: Vec<(String, String)>,
    pub log: LogPlace,
    /// The directory of requests and grants.
    pub approvals: String,
    /// The socket of `gatectl serve`, which then holds the log and the grants in place of those two.
    pub server: Option<String>,
    pub handling: Handling,
    /// Whether a call is asked about on its own terminal.
    pub asks_here: bool,
    /// Whether a supervisor may be there to admit calls.
    pub is_supervised: bool,
    /// It is there if the gate has an agent's profile.
    pub agent: Option<Habits>,
    /// The account that made the gate. The shim looks up no names.
    pub owner: (u32, String),
}

/// How an agent runs the model's commands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Habits {
    pub wrapper: shimgate_engine::policy::wrapper::Wrapper,
    /// The seconds for which it waits for one, before it goes on without it.
    pub patience: Option<u32>,
    /// It cannot be interrupted until a command's first program has started.
    pub freezes: bool,
}

/// A log and how to write it, without the key itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogPlace {
    pub path: String,
    pub key: Option<String>,
    pub rotate_at: u64,
    pub fsync: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the gate's snapshot {}: {problem}; run `gatectl sync {}`", dir.join(layout::SNAPSHOT).display(), dir.display())]
pub struct Error {
    dir: PathBuf,
    problem: String,
}

/// The file's bytes. It has to be given the time `modified`, in seconds.
pub fn encode(build: Build, modified: u64, settings: &Settings, policy: Table) -> Vec<u8> {
    let mut builder = TableBuilder::default();
    builder.insert(SETTINGS, settings);
    let tables = [&builder.finish()[..], policy.0];
    let body = [&tables.map(|table| (table.len() as u64).to_le_bytes()).concat(), tables[0], tables[1]].concat();
    let header = [build.id, modified, checksum(&body)].map(u64::to_le_bytes).concat();
    [&MAGIC[..], &header, &body].concat()
}

/// Whether the gate in `dir` has exactly this snapshot already.
pub fn is_in_place(dir: &Path, build: Build, settings: &Settings, policy: Table) -> bool {
    let Ok((bytes, metadata)) = load(dir) else { return false };
    metadata.mtime_nsec() == 0
        && metadata.mode() & 0o7777 == MODE
        && **bytes == encode(build, metadata.mtime() as u64, settings, policy)
}

type Bytes = Box<dyn Deref<Target = [u8]> + Send + Sync>;

fn load(dir: &Path) -> io::Result<(Bytes, Metadata)> {
    let mut file = File::open(dir.join(layout::SNAPSHOT))?;
    let metadata = file.metadata()?;
    let length = metadata.len() as usize;
    if length > MOST_READ_BYTES {
        return Ok((Box::new(sys::map(&file, length)?), metadata));
    }
    let mut bytes = vec![0; length];
    file.read_exact(&mut bytes)?;
    Ok((Box::new(bytes), metadata))
}

pub struct Gate {
    pub dir: PathBuf,
    pub settings: Settings,
    bytes: Bytes,
    policy: Range<usize>,
    catalog: Table<'static>,
}

impl Gate {
    pub fn open(dir: &Path, build: Build) -> Result<Gate, Error> {
        let failed = |problem: &str| Error { dir: dir.to_owned(), problem: problem.into() };
        let (bytes, metadata) = load(dir).map_err(|error| failed(&error.to_string()))?;
        let damaged = || failed("it is damaged");
        let header = bytes.first_chunk::<HEADER>().filter(|header| header.starts_with(MAGIC)).ok_or_else(damaged)?;
        let [_, made_by, modified, sum, lengths @ ..] =
            std::array::from_fn::<_, 6, _>(|at| u64::from_le_bytes(header.as_chunks().0[at]));
        if made_by != build.id {
            return Err(failed("it is damaged, or was made by another version of shimgate"));
        }
        let is_untouched = (metadata.mtime(), metadata.mtime_nsec()) == (modified as i64, 0);
        let total = lengths.iter().try_fold(HEADER as u64, |total, &length| total.checked_add(length));
        if total != Some(metadata.len()) || !is_untouched && checksum(&bytes[4 * 8..]) != sum {
            return Err(damaged());
        }
        let policy = HEADER + lengths[0] as usize..HEADER + (lengths[0] + lengths[1]) as usize;
        let settings = Table(&bytes[HEADER..policy.start]).get(SETTINGS).ok().flatten().ok_or_else(damaged)?;
        Ok(Gate { dir: dir.to_owned(), settings, bytes, policy, catalog: build.catalog })
    }

    pub fn rulebook(&self) -> Result<Rulebook<'_>, Error> {
        Rulebook::open(Table(&self.bytes[self.policy.clone()]), self.catalog).map_err(|damage| self.damaged(damage))
    }

    pub fn damaged(&self, damage: Damaged) -> Error {
        Error { dir: self.dir.clone(), problem: format!("it is damaged ({damage})") }
    }
}

impl LogPlace {
    pub fn open(&self) -> Result<Log, KeyError> {
        let key = self.key.as_deref().map(|path| Key::load(&to_path(path))).transpose()?;
        Ok(Log { path: to_path(&self.path), key, rotate_at: self.rotate_at, fsync: self.fsync })
    }
}
