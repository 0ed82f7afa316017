//! `gatectl report`: one HTML page that needs nothing beside it.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use shimgate_control::disk::files;
use shimgate_engine::text::printable;
use shimgate_gate::explain::shown;

use super::filter::Filter;
use crate::records::{self, Fate, Record};
use crate::verify::{self, Checks};
use crate::{chains, exit};

const PAGE: &str = include_str!("report.html");
/// The page lists the latest this many of the calls that simply ran, and as many of the other records. It counts all.
const MOST_ROWS: usize = 10_000;

#[derive(clap::Args)]
pub struct Args {
    /// The page to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    checks: Checks,
    /// Logs, or directories of logs [default: your own log]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Serialize)]
struct Row {
    seq: u64,
    time: Option<Timestamp>,
    kind: &'static str,
    verb: String,
    tool: String,
    command: String,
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
                Fate::NoCall => "event",
            },
            verb: shown(&record.verb()),
            tool: shown(columns.tool()),
            command: record.subject(),
            detail: record.detail(),
            effects,
            cwd: shown(columns.cwd),
            user: shown(columns.user),
            device: shown(columns.serial),
            run: shown(columns.run),
        }
    }
}

pub fn run(args: Args) -> Result<u8> {
    let find = || chains::find(&args.logs, !args.checks.audit_key.is_empty());
    let mut statuses = Vec::new();
    let mut status = exit::OK;
    for chain in find()? {
        if chain.path.is_none() {
            return Err(exit::usage("a report reads its logs twice, so it needs files"));
        }
        let name = chain.name.clone();
        let has_head = chain.head.is_some();
        let result = args.checks.verify(chain)?;
        statuses.push(json!({"intact": result.is_ok(), "text": args.checks.describe(&name, has_head, &result)}));
        status = verify::worse(status, &result);
    }
    // For each minute, the calls that ran, were approved and were stopped.
    let mut minutes = BTreeMap::<i64, [u64; 3]>::new();
    let mut rows = [VecDeque::new(), VecDeque::new()];
    let mut left_out = 0;
    for chain in find()? {
        records::read(chain, |record, _| {
            if args.filter.passes(&record) {
                if let Some(time) = record.time.filter(|_| record.fate() != Fate::NoCall) {
                    minutes.entry(time.as_second().div_euclid(60)).or_default()[record.fate() as usize] += 1;
                }
                let kept = &mut rows[usize::from(record.is_routine())];
                kept.push_back(record);
                left_out += kept.drain(..kept.len().saturating_sub(MOST_ROWS)).count();
            }
            Ok(())
        })?;
    }
    let mut rows: Vec<Row> = rows.iter().flatten().map(Row::of).collect();
    rows.sort_by_key(|row| std::cmp::Reverse((row.time, row.seq)));
    let data = json!({
        "made": Timestamp::now(), "chains": statuses, "minutes": Vec::from_iter(minutes), "rows": rows, "leftOut": left_out,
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
