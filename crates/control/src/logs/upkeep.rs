//! Looking after a log: its head, pruning it, and starting it afresh. The last two are themselves recorded.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use shimgate_audit::{Fault, Key, Link, Log, Part};

use super::chains::{self, Reader};
use super::{Chain, Checks, Record, Warn, read};

/// The last record in the parts of `chain` that are wanted.
fn last_record(mut chain: Chain, warn: Warn, is_wanted: impl Fn(&Part) -> bool) -> Result<Option<Record>> {
    if let Some(parts) = &mut chain.parts {
        parts.retain(is_wanted);
    }
    let mut last = None;
    read(chain, warn, |record, _| {
        last = Some(record);
        Ok(())
    })?;
    Ok(last)
}

/// The last record's number and seal.
pub fn head(chain: Chain, warn: Warn) -> Result<Link> {
    if let Some(head) = chain.head.filter(|head| head.seq > 0) {
        return Ok(head);
    }
    let name = chain.name.clone();
    let last = last_record(chain, warn, |_| true)?;
    last.and_then(|record| record.link()).with_context(|| format!("{name} holds no record"))
}

/// Moves the chain at `path` aside and starts a new one. Gives the directory that the old one is in.
pub fn restart(path: &Path, chain: Chain, reason: &str, key: Option<&Path>, warn: Warn) -> Result<PathBuf> {
    let last = last_record(chain, warn, |part| part.last_seq.is_none())?;
    let is_keyed = last.is_some_and(|record| record.is_keyed);
    ensure!(!is_keyed || key.is_some(), "{} is sealed with a key; give it with --audit-key", path.display());
    Ok(Log::new(path, key.map(Key::load).transpose()?).restart(reason)?)
}

/// Which segments stay.
pub struct Retention {
    /// A segment that ends at or after this time stays.
    pub since: Option<Timestamp>,
    /// So do this many of the newest.
    pub newest: usize,
}

pub enum Pruned {
    /// The chain is not intact, and pruning could hide that.
    Refused(Fault),
    Nothing,
    Segments {
        count: usize,
        through: Link,
    },
}

/// Deletes old segments of the chain at `path`. The last of the keys seals the record of that.
pub fn prune(
    path: &Path,
    chain: Chain,
    retention: &Retention,
    checks: &Checks,
    watch: impl Fn(Reader) -> Reader,
    warn: Warn,
) -> Result<Pruned> {
    let mut segments = Vec::from_iter(chain.parts.iter().flatten().filter_map(|part| part.last_seq));
    if let Err(fault) = checks.verify_watched(chain, watch)? {
        return Ok(Pruned::Refused(fault));
    }
    segments.truncate(segments.len().saturating_sub(retention.newest));
    let mut through = None;
    for segment in segments {
        let (_, chain) = chains::find_one(Some(path.to_owned()), false)?;
        match last_record(chain, warn, |part| part.last_seq == Some(segment))? {
            Some(last) if retention.since.is_none_or(|since| last.time < Some(since)) => through = last.link(),
            _ => break,
        }
    }
    let Some(through) = through else { return Ok(Pruned::Nothing) };
    let key = checks.keys.last().map(|path| Key::load(path)).transpose()?;
    Ok(Pruned::Segments { count: Log::new(path, key).prune(through)?, through })
}
