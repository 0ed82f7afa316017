//! `gatectl log head`, `checkpoint`, `prune` and `restart`. The last two are themselves recorded.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use jiff::Timestamp;
use shimgate_control::logs::upkeep::{self, Pruned, Retention};
use shimgate_control::logs::{Checks, Signer, chains};

use crate::commands::verify::{CheckArgs, Progress, with_progress};
use crate::ui::exit::{self, Status};
use crate::ui::output::{say, warn};
use crate::ui::times;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the last record's SEQ:MAC, to keep elsewhere for `gatectl verify --head`
    Head {
        /// The log [default: your own]
        log: Option<PathBuf>,
    },
    /// Verify the log and print its head, signed with an OpenSSH key, for `gatectl verify --checkpoint` or `ssh-keygen -Y verify`
    Checkpoint {
        /// An Ed25519 private key with no passphrase
        #[arg(long, value_name = "FILE")]
        sign_key: PathBuf,
        #[command(flatten)]
        checks: CheckArgs,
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
        checks: CheckArgs,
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

pub fn run(command: Command) -> Result<u8> {
    say(match command {
        Command::Checkpoint { sign_key, checks, log } => {
            return checkpoint(log, &Signer::load(&sign_key)?, &checks.into());
        }
        Command::Head { log } => {
            let (_, chain) = chains::find_one(log, false)?;
            upkeep::head(chain, &warn)?.to_string()
        }
        Command::Prune { before, keep, checks, log } => {
            prune(log, &Retention { since: before, newest: keep.unwrap_or(0) }, &checks.into())?
        }
        Command::Restart { reason, audit_key, log } => {
            let (path, chain) = chains::find_one(log, audit_key.is_some())?;
            let aside = upkeep::restart(&path, chain, &reason, audit_key.as_deref(), &warn)?;
            format!("started {} afresh; the old chain is in {}", path.display(), aside.display())
        }
    })?;
    Ok(exit::OK)
}

fn checkpoint(log: Option<PathBuf>, signer: &Signer, checks: &Checks) -> Result<u8> {
    let (_, chain) = chains::find_one(log, checks.is_keyed())?;
    let name = chain.name.clone();
    match with_progress(checks, chain)? {
        Ok(summary) => io::stdout().write_all(signer.sign(summary.head)?.as_bytes())?,
        fault => bail!("nothing was signed: {}", checks.describe(&name, false, &fault)),
    }
    Ok(exit::OK)
}

fn prune(log: Option<PathBuf>, retention: &Retention, checks: &Checks) -> Result<String> {
    let (path, chain) = chains::find_one(log, checks.is_keyed())?;
    let name = chain.name.clone();
    let progress = Progress::of(&chain)?;
    match upkeep::prune(&path, chain, retention, checks, |file| progress.watch(file), &warn)? {
        Pruned::Refused(fault) => {
            let problem = checks.describe(&name, true, &Err(fault));
            Err(Status(exit::DENIED, format!("nothing was pruned, since that could hide this: {problem}")).into())
        }
        Pruned::Nothing => Ok("no segment is old enough to prune".into()),
        Pruned::Segments { count, through } => Ok(format!("pruned {count} segment(s), through record {}", through.seq)),
    }
}
