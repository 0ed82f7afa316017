//! `gatectl verify`: whether each chain is whole and unchanged.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use shimgate_audit::{Fault, Key, Link, Summary, Verifier};
use shimgate_engine::text::printable;

use crate::chains::{self, Chain};
use crate::{exit, print_json, say};

/// A smaller log is done before anyone would look for progress.
const LONG_WORK: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object for each chain
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    checks: Checks,
    /// Logs, directories of logs, or `-` for standard input [default: your own log]
    logs: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct Checks {
    /// Require every record to be sealed with this key; repeat it for each key that the log has had
    #[arg(long, value_name = "FILE")]
    pub audit_key: Vec<PathBuf>,
    /// Require the chain to hold this record, as `gatectl log head` printed it
    #[arg(long, value_name = "SEQ:MAC")]
    head: Vec<Link>,
}

impl Checks {
    pub fn with_keys(audit_key: Vec<PathBuf>) -> Checks {
        Checks { audit_key, head: Vec::new() }
    }

    pub fn verify(&self, chain: Chain) -> Result<Result<Summary, Fault>> {
        let keys = self.audit_key.iter().map(|path| Key::load(path)).collect::<Result<Vec<_>, _>>()?;
        let mut verifier = Verifier::new(&keys, self.head.iter().copied().chain(chain.head).collect());
        let progress = match chain.length() {
            Some(length) if length < LONG_WORK => ProgressBar::hidden(),
            Some(length) => ProgressBar::new(length)
                .with_style(ProgressStyle::with_template("verifying {wide_bar} {bytes} of {total_bytes}")?),
            None => ProgressBar::new_spinner().with_style(ProgressStyle::with_template("verifying {spinner} {bytes}")?),
        };
        if !progress.is_hidden() {
            progress.enable_steady_tick(Duration::from_millis(200));
        }
        let read = chain.read(|file| Box::new(progress.wrap_read(file)), |name, file| verifier.read(name, file));
        progress.finish_and_clear();
        read.map(|()| verifier.finish())
    }

    /// The result in one line.
    pub fn describe(&self, name: &str, has_head: bool, result: &Result<Summary, Fault>) -> String {
        printable(&match result {
            Ok(Summary { records, head, pruned_through }) => {
                let pruned =
                    if *pruned_through > 0 { format!(" (1 to {pruned_through} were pruned)") } else { String::new() };
                let seal = if self.audit_key.is_empty() { "SHA-256" } else { "HMAC-SHA256" };
                let caveat = if has_head || !self.head.is_empty() {
                    ""
                } else {
                    "; with no --head, a cut at the end would not show"
                };
                format!("intact: {name}: {records} records{pruned}, {seal}, head {head}{caveat}")
            }
            Err(Fault { kind, file, line, seq, message }) => {
                format!(
                    "{}: {file}:{line}: seq {seq}: {message}",
                    if kind.is_break() { "broken" } else { "not checked" }
                )
            }
        })
    }
}

pub fn run(args: Args) -> Result<u8> {
    let mut status = exit::OK;
    for chain in chains::find(&args.logs, !args.checks.audit_key.is_empty())? {
        let name = chain.name.clone();
        let has_head = chain.head.is_some();
        let result = args.checks.verify(chain)?;
        if args.json {
            print_json(&as_json(&name, &result))?;
        } else {
            say(args.checks.describe(&name, has_head, &result))?;
        }
        status = worse(status, &result);
    }
    Ok(status)
}

/// The exit status after one more chain.
pub fn worse(status: u8, result: &Result<Summary, Fault>) -> u8 {
    match result {
        Err(fault) if fault.kind.is_break() => exit::DENIED,
        Err(_) if status == exit::OK => exit::FAILED,
        _ => status,
    }
}

pub fn as_json(name: &str, result: &Result<Summary, Fault>) -> serde_json::Value {
    match result {
        Ok(Summary { records, head, pruned_through }) => json!({
            "log": name, "intact": true, "records": records, "head": head.to_string(), "pruned_through": pruned_through,
        }),
        Err(fault) => json!({"log": name, "intact": false, "fault": fault}),
    }
}
