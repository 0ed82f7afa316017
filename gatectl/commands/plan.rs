//! `gatectl plan`: reading a plan, and showing how it went.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use nix::sys::signal::Signal;
use shimgate_control::disk::input;
use shimgate_control::submit::{MOST_PLAN_BYTES, MustBeSplit, Observer, Report, Steps, Submitter};
use shimgate_engine::{Entrance, Level};
use shimgate_gate::event::Outcome;
use shimgate_gate::{Caller, ThisProcess, explain};

use super::exec::DEFAULT_BYTES;
use super::submit::{SourceArg, SubmitArgs};
use crate::ui::exit::{self, Status};
use crate::ui::output::print_json;

#[derive(clap::Args)]
pub struct Args {
    /// Print the result, with each action's output, as one JSON object
    #[arg(long)]
    json: bool,
    /// Only judge the actions. Nothing runs, and nothing is logged
    #[arg(long)]
    dry_run: bool,
    /// Who writes the plans, for the log
    #[arg(long, value_enum, default_value_t)]
    source: SourceArg,
    /// {"goal":"…","strategy":"fail_fast"|"best_effort","actions":[{"cmd":"…"},{"argv":[…]}]} [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    options: SubmitArgs,
}

struct Console {
    this: ThisProcess,
    is_quiet: bool,
}

impl Console {
    fn say(&self, text: &str) {
        if !self.is_quiet {
            let _ = io::stderr().write_all(text.as_bytes());
        }
    }
}

impl Caller for Console {
    fn interruption(&self) -> Option<Signal> {
        self.this.interruption()
    }
}

impl Submitter for Console {
    fn begins(&self, command: &str) {
        self.say(&format!("shimgate: running {command}\n"));
    }
}

impl Observer for Console {
    fn judged(&self, goal: &str, reports: &[Report]) {
        if reports.iter().any(|report| report.decision.level == Level::Plan) {
            let _ = io::stderr().write_all(listing(goal, reports).as_bytes());
        }
    }

    fn ended(&self, report: &Report) {
        self.say(&report.message());
        if let Some(ran) = report.ran.as_ref().filter(|ran| !ran.status.success() && !ran.timed_out) {
            self.say(&format!("shimgate: that failed ({})\n", ran.status));
        }
    }
}

fn listing(goal: &str, reports: &[Report]) -> String {
    let row = |(at, report): (usize, &Report)| {
        let level = report.decision.level;
        let reasons = if level != Level::Run { explain::reasons(&report.decision) } else { String::new() };
        format!("{}. {}: {}\n{reasons}", at + 1, explain::outcome(level), explain::command(&report.argv))
    };
    format!("plan: {}\n{}", explain::shown(goal), reports.iter().enumerate().map(row).collect::<String>())
}

/// What is likely to be behind a syntax error.
fn hint(bytes: &[u8], error: &serde_json::Error) -> &'static str {
    let line = bytes.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = String::from_utf8_lossy(line.get(error.column().saturating_sub(1)..).unwrap_or_default());
    match rest.chars().next() {
        _ if bytes.trim_ascii_start().starts_with(b"[") => "; a plan is an object: {\"actions\": […]}",
        _ if !error.is_syntax() => "",
        Some('`') => "; take the Markdown fence away",
        Some('/' | '#') => "; JSON has no comments",
        Some('“' | '”' | '\'') => "; use straight quotes, and double ones",
        Some('\u{a0}') => "; that is a no-break space",
        _ => "",
    }
}

pub fn run(args: Args) -> Result<u8> {
    let file = args.file.unwrap_or("-".into());
    let name = input::name(&file);
    let bytes = input::whole(&file, MOST_PLAN_BYTES)?;
    let malformed =
        |error: serde_json::Error| Status(exit::BAD_JSON, format!("{name}: {error}{}", hint(&bytes, &error)));
    let steps: Steps = serde_json::from_slice(&bytes).map_err(malformed)?;
    let runner = args.options.runner(Entrance::Plan, DEFAULT_BYTES)?;
    let console = Console { this: ThisProcess::default(), is_quiet: args.json };
    let outcome = runner.with(&console, |session| match args.dry_run {
        true => steps.judge(session),
        false => steps.carry_out(session, args.source.into(), args.json, &console),
    });
    let outcome = outcome.map_err(|error| match error.downcast_ref::<MustBeSplit>() {
        Some(why) => Status(exit::NEEDS_CONFIRMATION, why.to_string()).into(),
        None => error,
    })?;
    let skipped = outcome.actions.iter().filter(|report| report.outcome == Outcome::Skipped).count();
    if args.json {
        print_json(&outcome)?;
    } else if args.dry_run {
        io::stdout().write_all(listing(&outcome.goal, &outcome.actions).as_bytes())?;
    } else if skipped > 0 {
        console.say(&format!("shimgate: {skipped} of the plan's {} actions were skipped\n", outcome.actions.len()));
    }
    Ok(outcome.exit_status)
}
