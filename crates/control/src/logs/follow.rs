//! Reading what is added to a chain, across rotations and restarts.

use std::io;
use std::path::PathBuf;

use anyhow::Result;

use super::{Chain, Record, Warn, chains, read};

/// How much of a growing chain has been read.
#[derive(Default, PartialEq)]
struct Position {
    newest_segment: Option<u64>,
    /// The length of the file that was the current one.
    bytes: u64,
    seq: Option<u64>,
}

impl Position {
    fn at_end_of(chain: &Chain) -> Position {
        let parts = chain.parts.as_deref().unwrap_or_default();
        Position {
            newest_segment: parts.iter().filter_map(|part| part.last_seq).max(),
            bytes: parts.last().filter(|part| part.last_seq.is_none()).map_or(0, |part| part.length),
            seq: chain.head.map(|head| head.seq),
        }
    }
}

pub struct Follower {
    path: PathBuf,
    position: Position,
}

impl Follower {
    /// Starts where `chain` ends. A chain on standard input cannot be followed.
    pub fn after(chain: &Chain) -> Option<Follower> {
        Some(Follower { path: chain.path.clone()?, position: Position::at_end_of(chain) })
    }

    /// For a log that may have yet to be made.
    pub fn from_start(path: PathBuf) -> Follower {
        Follower { path, position: Position::default() }
    }

    /// Shows `visit` the records that have been added since the last time.
    pub fn catch_up(&mut self, warn: Warn, mut visit: impl FnMut(Record, &[u8]) -> io::Result<()>) -> Result<()> {
        let (_, mut chain) = chains::find_one(Some(self.path.clone()), false)?;
        let end = Position::at_end_of(&chain);
        if end == self.position {
            return Ok(());
        }
        let was_restarted = end.seq < self.position.seq;
        if was_restarted {
            self.position = Position::default();
        }
        let seen = &self.position;
        let parts = chain.parts.get_or_insert_default();
        parts.retain(|part| part.last_seq.is_none() || part.last_seq > seen.newest_segment);
        // The first one left is the file that was current, though it may have been rotated since.
        if let Some(first) = parts.first_mut()
            && first.length >= seen.bytes
            && !first.name.ends_with(".gz")
        {
            first.start = seen.bytes;
        }
        read(chain, warn, |record, line| if Some(record.seq) > seen.seq { visit(record, line) } else { Ok(()) })?;
        self.position = end;
        Ok(())
    }
}
