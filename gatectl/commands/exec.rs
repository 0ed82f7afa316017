//! `gatectl exec`: one command string, with no shell.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use shimgate_engine::Entrance;
use shimgate_gate::{ThisProcess, to_text};

use super::submit::SubmitArgs;
use crate::ui::output::print_json;

pub const DEFAULT_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Print the decision, the exit status and the output as one JSON object
    #[arg(long)]
    json: bool,
    /// The command, as one string. Quotes are honoured; nothing is expanded, chained or redirected
    #[arg(value_name = "COMMAND STRING")]
    command: OsString,
    #[command(flatten)]
    options: SubmitArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let runner = args.options.runner(Entrance::Exec, DEFAULT_BYTES)?;
    let this = ThisProcess::default();
    let report = runner.with(&this, |session| {
        let command = session.read_string(to_text(&args.command));
        session.perform(&command, true, args.json.then_some(u64::MAX))
    })?;
    if args.json {
        print_json(&report)?
    } else {
        io::stderr().write_all(report.message().as_bytes())?
    }
    Ok(report.status().code())
}
