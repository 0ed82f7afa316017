//! `gatectl policy suggest`: rules that would have let stopped calls through. It only prints them.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use shimgate_control::logs::chains;
use shimgate_control::policy::suggest::{self, Suggestion};

use crate::commands::options::PolicyArgs;
use crate::ui::exit;
use crate::ui::output::warn;

#[derive(clap::Args)]
pub struct Args {
    /// Logs, or directories of logs [default: the one that the gate options name]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    options: PolicyArgs,
}

pub fn run(mut args: Args) -> Result<u8> {
    let policy_spec = args.options.policy_spec()?;
    let mut out = io::stdout().lock();
    if args.logs.is_empty() {
        args.logs.extend(args.options.audit_log.clone());
    }
    let stopped = suggest::stopped_calls(chains::find(&args.logs, policy_spec.key.is_some())?, &warn)?;
    let suggestions = suggest::for_calls(&policy_spec, &stopped)?;
    for Suggestion { text, count } in &suggestions {
        writeln!(out, "# Stopped {count} time(s).\n{text}")?;
    }
    if suggestions.is_empty() {
        writeln!(out, "# The log holds no call that this policy stops.")?;
    }
    Ok(exit::OK)
}
