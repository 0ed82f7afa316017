//! `gatectl log`: reading a chain. It does not verify one.

mod filter;
pub mod report;
mod upkeep;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use shimgate_control::logs::{self, Filter, Follower, chains};

use self::filter::FilterArgs;
use crate::ui::exit;
use crate::ui::output::warn;
use crate::ui::printer::{Form, Printer};

const FOLLOW_TICK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<upkeep::Command>,
    /// Logs, directories of logs, or `-` for standard input [default: your own log]
    logs: Vec<PathBuf>,
    /// The same as giving the log as an operand
    #[arg(long, value_name = "FILE")]
    audit_log: Vec<PathBuf>,
    /// Print the records as they are, one JSON object a line
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Show each command with the shell text that its agent wrapped around it
    #[arg(long, conflicts_with_all = ["json", "csv"])]
    wrapper: bool,
    /// Only the last N that pass the filters
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<usize>,
    /// Go on printing records as they are added
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(mut args: Args) -> Result<u8> {
    if let Some(command) = args.command {
        return upkeep::run(command);
    }
    args.logs.append(&mut args.audit_log);
    let found = chains::find(&args.logs, false)?;
    let filter = Filter::from(args.filter);
    let follower = match &found[..] {
        [chain] if args.follow => Follower::after(chain),
        _ => None,
    };
    if args.follow && follower.is_none() {
        return Err(exit::usage("--follow takes one log, on disk"));
    }
    let mut printer = Printer::new(if args.json {
        Form::Json
    } else if args.csv {
        Form::Csv
    } else {
        Form::Lines { with_wrapper: args.wrapper }
    })?;
    let mut last = VecDeque::new();
    for mut chain in found {
        filter.narrow(&mut chain, args.last)?;
        logs::read(chain, &warn, |record, line| match args.last {
            _ if !filter.passes(&record) => Ok(()),
            None => printer.print(&record, line),
            Some(count) => {
                last.push_back((record, line.to_vec()));
                last.drain(..last.len().saturating_sub(count));
                Ok(())
            }
        })?;
    }
    last.iter().try_for_each(|(record, line)| printer.print(record, line))?;
    printer.flush()?;
    let Some(mut follower) = follower else { return Ok(exit::OK) };
    loop {
        std::thread::sleep(FOLLOW_TICK);
        follower.catch_up(
            &warn,
            |record, line| if filter.passes(&record) { printer.print(&record, line) } else { Ok(()) },
        )?;
        printer.flush()?;
    }
}
