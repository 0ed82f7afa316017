//! `gatectl log head`, `prune` and `restart`. The last two are themselves recorded.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use shimgate_audit::{Key, Log};

use crate::chains::{self, Chain};
use crate::exit::{self, Status};
use crate::records::{self, Record};
use crate::times;
use crate::verify::Checks;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the last record's SEQ:MAC, to keep elsewhere for `gatectl verify --head`
    Head {
        /// The log [default: your own]
        log: Option<PathBuf>,
    },
    /// Delete old segments of an intact log, and record that
    #[command(group = clap::ArgGroup::new("which").required(true).args(["before", "keep"]))]
    Prune {
        /// Delete the segments that ended before this time, such as 2026-01-31 or 90d
        #[arg(long, value_name = "TIME", value_parser = times::moment)]
        before: Option<Timestamp>,
        /// Delete all but the newest N segments
        #[arg(long, value_name = "N")]
        keep: Option<usize>,
        #[command(flatten)]
        checks: Checks,
        /// The log [default: your own]
        log: Option<PathBuf>,
    },
    /// Move a damaged log aside, whole, and start a new chain that says why
    Restart {
        /// Why, for the new chain's first record
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// The key, if the log has one
        #[arg(long, value_name = "FILE")]
        audit_key: Option<PathBuf>,
        /// The log [default: your own]
        log: Option<PathBuf>,
    },
}

/// The last record in the parts of `chain` that `keep` keeps.
fn last_record(mut chain: Chain, keep: impl Fn(Option<u64>) -> bool) -> Result<Option<Record>> {
    chain.parts.iter_mut().for_each(|parts| parts.retain(|part| keep(part.last_seq)));
    let mut last = None;
    records::read(chain, |record, _| {
        last = Some(record);
        Ok(())
    })?;
    Ok(last)
}

pub fn run(command: Command) -> Result<u8> {
    let done = match command {
        Command::Head { log } => {
            let (path, chain) = chains::find_one(log, false)?;
            let head = match chain.head.filter(|head| head.seq > 0) {
                None => last_record(chain, |_| true)?.as_ref().and_then(Record::link),
                head => head,
            };
            head.with_context(|| format!("{} holds no record", path.display()))?.to_string()
        }
        Command::Prune { before, keep, checks, log } => prune(log, before, keep, &checks)?,
        Command::Restart { reason, audit_key, log } => {
            let (path, chain) = chains::find_one(log, audit_key.is_some())?;
            let is_keyed = last_record(chain, |segment| segment.is_none())?.is_some_and(|last| last.is_keyed);
            ensure!(
                !is_keyed || audit_key.is_some(),
                "{} is sealed with a key; give it with --audit-key",
                path.display()
            );
            let aside = Log::new(&path, audit_key.as_deref().map(Key::load).transpose()?).restart(&reason)?;
            format!("started {} afresh; the old chain is in {}", path.display(), aside.display())
        }
    };
    crate::say(done)?;
    Ok(exit::OK)
}

fn prune(log: Option<PathBuf>, before: Option<Timestamp>, keep: Option<usize>, checks: &Checks) -> Result<String> {
    let (path, chain) = chains::find_one(log, !checks.audit_key.is_empty())?;
    let name = chain.name.clone();
    let mut segments = Vec::from_iter(chain.parts.iter().flatten().filter_map(|part| part.last_seq));
    let verified = checks.verify(chain)?;
    if verified.is_err() {
        let problem = checks.describe(&name, true, &verified);
        return Err(Status(exit::DENIED, format!("nothing was pruned, since that could hide this: {problem}")).into());
    }
    segments.truncate(segments.len().saturating_sub(keep.unwrap_or(0)));
    let mut through = None;
    for segment in segments {
        let last = last_record(chains::find_one(Some(path.clone()), false)?.1, |own| own == Some(segment))?;
        match last.filter(|last| before.is_none_or(|before| last.time < Some(before))) {
            Some(last) => through = last.link(),
            None => break,
        }
    }
    let Some(through) = through else { return Ok("no segment is old enough to prune".into()) };
    let key = checks.audit_key.last().map(|path| Key::load(path)).transpose()?;
    Ok(format!("pruned {} segment(s), through record {}", Log::new(path, key).prune(through)?, through.seq))
}
