//! `gatectl verify`: whether each chain is whole and unchanged.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use shimgate_audit::Link;
use shimgate_control::logs::chains::{self, Reader};
use shimgate_control::logs::{Chain, Checks, Verified, verified_json};

use crate::ui::exit;
use crate::ui::output::{print_json, say};

/// A smaller log is done before anyone would look for progress.
const LONG_WORK: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object for each chain
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    checks: CheckArgs,
    /// Logs, directories of logs, or `-` for standard input [default: your own log]
    logs: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Require every record to be sealed with this key; repeat it for each key that the log has had
    #[arg(long, value_name = "FILE")]
    audit_key: Vec<PathBuf>,
    /// Require the chain to hold this record, as `gatectl log head` printed it
    #[arg(long, value_name = "SEQ:MAC")]
    head: Vec<Link>,
    /// Require the chain to hold the record of each checkpoint in this file, from `gatectl log checkpoint`; may repeat
    #[arg(long, value_name = "FILE", requires = "signer")]
    checkpoint: Vec<PathBuf>,
    /// The public key that has signed the checkpoints; may repeat
    #[arg(long, value_name = "FILE.pub", requires = "checkpoint")]
    signer: Vec<PathBuf>,
}

impl From<CheckArgs> for Checks {
    fn from(args: CheckArgs) -> Checks {
        Checks { keys: args.audit_key, heads: args.head, checkpoints: args.checkpoint, signers: args.signer }
    }
}

/// Shows how much of a long chain has been verified, for as long as it lives.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn of(chain: &Chain) -> Result<Progress> {
        let bar = match chain.length() {
            Some(length) if length < LONG_WORK => ProgressBar::hidden(),
            Some(length) => ProgressBar::new(length)
                .with_style(ProgressStyle::with_template("verifying {wide_bar} {bytes} of {total_bytes}")?),
            None => ProgressBar::new_spinner().with_style(ProgressStyle::with_template("verifying {spinner} {bytes}")?),
        };
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Ok(Progress(bar))
    }

    pub fn watch(&self, file: Reader) -> Reader {
        Box::new(self.0.wrap_read(file))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

pub fn with_progress(checks: &Checks, chain: Chain) -> Result<Verified> {
    let progress = Progress::of(&chain)?;
    checks.verify_watched(chain, |file| progress.watch(file))
}

pub fn run(args: Args) -> Result<u8> {
    let checks = Checks::from(args.checks);
    let mut status = exit::OK;
    for chain in chains::find(&args.logs, checks.is_keyed())? {
        let name = chain.name.clone();
        let has_head = chain.head.is_some();
        let result = with_progress(&checks, chain)?;
        if args.json {
            print_json(&verified_json(&name, &result))?;
        } else {
            say(checks.describe(&name, has_head, &result))?;
        }
        status = worse(status, &result);
    }
    Ok(status)
}

/// The exit status after one more chain.
pub fn worse(status: u8, result: &Verified) -> u8 {
    match result {
        Err(fault) if fault.kind.is_break() => exit::DENIED,
        Err(_) if status == exit::OK => exit::FAILED,
        _ => status,
    }
}
