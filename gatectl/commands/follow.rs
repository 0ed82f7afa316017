//! `gatectl follow-path`: the hidden subcommand that links new tools while a run lasts.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use shimgate_control::gates::follow;

use crate::ui::exit;

#[derive(clap::Args)]
pub struct Args {
    gate: PathBuf,
    /// The process whose end is the end of the run
    pid: i32,
    run: String,
}

/// Starts the follower of the gate in `dir`, for as long as this process lives.
pub fn start(dir: &Path, run: &str) -> Result<()> {
    let mut follower = Command::new(std::env::current_exe()?);
    follower.arg("follow-path").arg(dir).arg(std::process::id().to_string()).arg(run);
    follow::start(follower)
}

pub fn run(args: Args) -> Result<u8> {
    follow::follow(&args.gate, args.pid, &args.run)?;
    Ok(exit::OK)
}
