//! Which stretches of a chain may hold a record from some time on.
//!
//! The clock can step back, so no search by time can be trusted. Instead the first reader notes the latest time in each
//! block of a file, and later ones read only the blocks that may matter. The notes are a cache, and may be deleted.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use flate2::bufread::MultiGzDecoder;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use shimgate_audit::{MOST_RECORD_BYTES, Part};

use super::rewind::is_gzipped;
use super::{Chain, Record};
use crate::disk::files;
use crate::gates::short_hash;

const BLOCK_BYTES: u64 = 256 << 10;
/// The ends of a record hold its seal and that of the one before it, so this many bytes tell a file from any other.
const MARK_BYTES: u64 = 160;

#[derive(Default, Serialize, Deserialize)]
struct Index {
    blocks: Vec<Block>,
    /// A hash of the bytes before the last block's end.
    mark: String,
}

#[derive(Serialize, Deserialize)]
struct Block {
    end: u64,
    latest: Timestamp,
}

/// Drops from `chain` what is known to lie before `since`. The notes are kept in `cache`.
pub fn keep_since(chain: &mut Chain, since: Timestamp, cache: &Path) -> Result<()> {
    let Some(parts) = &mut chain.parts else { return Ok(()) };
    for part in std::mem::take(parts) {
        // Whatever is wrong with a file is reported when it is read.
        let Some(index) =
            part.file().filter(|_| part.length > BLOCK_BYTES).and_then(|file| Index::of(&part, &file, cache).ok())
        else {
            parts.push(part);
            continue;
        };
        let mut wanted_from = None;
        let mut start = 0;
        for block in &index.blocks {
            if block.latest >= since {
                wanted_from.get_or_insert(start);
            } else if let Some(from) = wanted_from.take() {
                parts.push(part.range(from, start)?);
            }
            start = block.end;
        }
        let from = wanted_from.unwrap_or(start);
        if from < part.length {
            parts.push(part.range(from, part.length)?);
        }
    }
    Ok(())
}

fn mark(file: &File, end: u64) -> io::Result<String> {
    let mut bytes = vec![0; end.min(MARK_BYTES) as usize];
    let start = end - bytes.len() as u64;
    file.read_exact_at(&mut bytes, start)?;
    Ok(short_hash(&bytes))
}

/// A line whose time cannot be read has to be shown to the reader, which warns of it.
fn time_of(line: &[u8]) -> Timestamp {
    let as_written = || {
        let after = &line[memchr::memmem::find(line.get(..128)?, br#"","time":""#)? + 10..];
        str::from_utf8(&after[..memchr::memchr(b'"', after)?]).ok()?.parse().ok()
    };
    as_written().or_else(|| Record::parse(line).ok()?.time).unwrap_or(Timestamp::MAX)
}

/// Reads whole lines until it has had `bytes`. Gives how many it did, and their latest time.
fn read_block(lines: &mut impl BufRead, bytes: u64) -> io::Result<(u64, Timestamp)> {
    let mut line = Vec::new();
    let mut length = 0;
    let mut latest = Timestamp::MIN;
    while length < bytes && lines.take(MOST_RECORD_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
        length += line.len() as u64;
        latest = latest.max(time_of(&line));
        line.clear();
    }
    Ok((length, latest))
}

impl Index {
    /// What is noted of `part`, brought up to date.
    fn of(part: &Part, file: &File, cache: &Path) -> io::Result<Index> {
        let path = cache.join(format!("{}.json", mark(file, MARK_BYTES)?));
        let noted = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Index>(&bytes).ok());
        let fits =
            |index: &Index| index.end() <= part.length && mark(file, index.end()).is_ok_and(|mark| mark == index.mark);
        let mut index = noted.filter(fits).unwrap_or_default();
        let known = index.end();
        if is_gzipped(file) && known == 0 {
            let packed = BufReader::new(part.range(0, part.length)?.open()?);
            let (_, latest) = read_block(&mut BufReader::new(MultiGzDecoder::new(packed)), u64::MAX)?;
            index.blocks.push(Block { end: part.length, latest });
        } else if part.length - known > BLOCK_BYTES {
            let mut lines = BufReader::with_capacity(1 << 16, part.range(known, part.length)?.open()?);
            // The last stretch may still grow, or end in half a line.
            while let (length, latest) = read_block(&mut lines, BLOCK_BYTES)?
                && length > 0
                && index.end() + length < part.length
            {
                index.blocks.push(Block { end: index.end() + length, latest });
            }
        }
        if index.end() > known {
            index.mark = mark(file, index.end())?;
            // Without the note, the next reader only has more to read.
            let _ = files::replace(&path, &serde_json::to_vec(&index)?, 0o600);
        }
        Ok(index)
    }

    fn end(&self) -> u64 {
        self.blocks.last().map_or(0, |block| block.end)
    }
}
