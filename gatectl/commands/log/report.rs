//! `gatectl report`: one HTML page that needs nothing beside it.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use shimgate_control::disk::files;
use shimgate_control::logs::{self, Activity, Checks, Fate, Filter, Record, chains};
use shimgate_control::summary::{Command, RunSummary, Runs};
use shimgate_engine::text::{printable, shorten};
use shimgate_gate::explain::{self, MOST_TEXT, shown};

use super::filter::FilterArgs;
use crate::commands::summary;
use crate::commands::verify::{self, CheckArgs};
use crate::ui::exit;
use crate::ui::output::warn;

const PAGE: &str = include_str!("report.html");
const MOST_RUNS: usize = 50;
/// Of each run, the latest commands are shown.
const MOST_COMMANDS: usize = 1000;
/// `gatectl log --wrapper` has the whole.
const WRAPPER_CHARACTERS: usize = 4000;

#[derive(clap::Args)]
pub struct Args {
    /// The page to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    checks: CheckArgs,
    /// Logs, or directories of logs [default: your own log]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Serialize)]
struct Row {
    seq: u64,
    time: Option<Timestamp>,
    kind: &'static str,
    verb: String,
    tool: String,
    command: String,
    wrapper: Option<String>,
    detail: String,
    effects: Vec<String>,
    cwd: String,
    user: String,
    device: String,
    run: String,
}

impl Row {
    fn of(record: &Record) -> Row {
        let columns = record.columns();
        let mut effects: Vec<String> = columns.effects.iter().map(|column| shown(&column.effect.to_string())).collect();
        effects.dedup();
        Row {
            seq: record.seq,
            time: record.time,
            kind: match record.fate() {
                Fate::Ran => "ran",
                Fate::Approved => "approved",
                Fate::Stopped => "stopped",
                Fate::Referred | Fate::NoCall => "event",
            },
            verb: shown(&record.verb()),
            tool: shown(columns.tool()),
            command: record.subject(),
            wrapper: record
                .wrapper()
                .filter(|_| record.columns().argv.last() != record.text().as_ref())
                .map(|wrapper| shorten(&wrapper, WRAPPER_CHARACTERS).into_owned()),
            detail: record.detail(),
            effects,
            cwd: shown(columns.cwd),
            user: shown(columns.user),
            device: shown(columns.serial),
            run: shown(columns.run),
        }
    }
}

/// The same as `gatectl summary` shows.
fn run_view(run: &RunSummary) -> serde_json::Value {
    let command = |command: &Command| {
        let lines = Vec::from_iter(shorten(command.text.trim_end(), MOST_TEXT).split('\n').map(printable));
        json!({
            "time": command.time, "ending": summary::ending(command), "duration": summary::duration(command),
            "text": lines.join("\n"), "remarks": summary::remarks(command),
            "kind": if !command.stopped.is_empty() { "stopped" } else if command.has_failed() { "approved" } else { "ran" },
        })
    };
    let left_out = run.commands.len().saturating_sub(MOST_COMMANDS);
    json!({
        "id": shown(&run.run), "program": explain::command(&run.argv), "started": run.started, "tally": summary::tally(run),
        "workspace": shown(run.workspace.as_deref().unwrap_or_default()), "leftOut": left_out,
        "commands": Vec::from_iter(run.commands[left_out..].iter().map(command)), "sections": summary::sections(run),
    })
}

pub fn run(args: Args) -> Result<u8> {
    let checks = Checks::from(args.checks);
    let filter = Filter::from(args.filter);
    let find = || chains::find(&args.logs, checks.is_keyed());
    let mut statuses = Vec::new();
    let mut status = exit::OK;
    for chain in find()? {
        if chain.path.is_none() {
            return Err(exit::usage("a report reads its logs twice, so it needs files"));
        }
        let name = chain.name.clone();
        let has_head = chain.head.is_some();
        let result = verify::with_progress(&checks, chain)?;
        statuses.push(json!({"intact": result.is_ok(), "text": checks.describe(&name, has_head, &result)}));
        status = verify::worse(status, &result);
    }
    let mut activity = Activity::default();
    let mut runs = Runs::default();
    let of_runs = Filter { since: filter.since, until: filter.until, run: filter.run.clone(), ..Filter::default() };
    for chain in find()? {
        logs::read(chain, &warn, |record, _| {
            if of_runs.passes(&record) {
                runs.add(&record, MOST_RUNS);
            }
            if filter.passes(&record) {
                activity.add(record);
            }
            Ok(())
        })?;
    }
    let minutes =
        activity.minutes.iter().map(|(minute, calls)| json!([minute, [calls.ran, calls.approved, calls.stopped]]));
    let rows: Vec<Row> = activity.records().into_iter().map(Row::of).collect();
    let data = json!({
        "made": Timestamp::now(), "chains": statuses, "minutes": Vec::from_iter(minutes), "rows": rows,
        "leftOut": activity.left_out, "runs": Vec::from_iter(runs.finish().iter().map(run_view)),
    });
    // With no `<` in it, the data cannot end its element. The page only ever sets it as text.
    let page = PAGE.replace("{{DATA}}", &data.to_string().replace('<', "\\u003c"));
    match &args.output {
        Some(path) => {
            files::replace(&files::real(path)?, page.as_bytes(), 0o600)?;
            writeln!(io::stdout(), "wrote {}", printable(&path.to_string_lossy()))?;
        }
        None => io::stdout().write_all(page.as_bytes())?,
    }
    Ok(status)
}
