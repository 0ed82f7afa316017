//! `gatectl doctor`: proves by harmless calls what a gate stops, and checks the files that it rests on.

mod canary;
mod daemons;
mod health;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anstyle::AnsiColor;
use anyhow::Result;
use serde::Serialize;
use shimgate_engine::text::printable;

use self::canary::Subject;
use crate::gates::{Plan, PlanOptions};
use crate::run::LevelOptions;
use crate::{exit, files, known, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Print the findings as one JSON object
    #[arg(long)]
    json: bool,
    /// A gate of `gatectl init` [default: the gate that this runs in, else what `gatectl run` makes of the options]
    #[arg(conflicts_with_all = ["LevelOptions", "GateOptions", "tools", "except"])]
    dir: Option<PathBuf>,
    #[command(flatten)]
    levels: LevelOptions,
    #[command(flatten)]
    options: PlanOptions,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Grade {
    Ok,
    /// It is as this level or set-up has it, and worth knowing.
    Warn,
    Fail,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    grade: Grade,
    message: String,
    advice: String,
}

impl Finding {
    fn ok(check: &'static str, message: impl Into<String>) -> Finding {
        Finding::new(check, Grade::Ok, message, "")
    }

    fn new(check: &'static str, grade: Grade, message: impl Into<String>, advice: impl Into<String>) -> Finding {
        Finding { check, grade, message: message.into(), advice: advice.into() }
    }
}

pub fn run(args: Args) -> Result<u8> {
    let options: Vec<OsString> = std::env::args_os().skip(2).filter(|word| word != "--json").collect();
    let (plan, subject) = match (args.dir, known::enclosing().filter(|_| options.is_empty() || known::is_inside_one()))
    {
        (Some(dir), _) => (Plan::read(&dir)?, Subject::Lasting(files::real(&dir)?)),
        (None, Some(_)) if !options.is_empty() => {
            return Err(exit::usage("inside a gate, doctor checks that gate and takes no options"));
        }
        (None, Some(dir)) => (Plan::read(&dir)?, Subject::Enclosing(dir)),
        (None, None) => {
            let mut plan = args.options.plan()?;
            plan.is_supervised = args.levels.is_supervised(&plan);
            (plan, Subject::Run(options))
        }
    };
    let mut findings = canary::routes(&plan, &subject)?;
    findings.extend(canary::loops(&plan, &subject)?);
    findings.extend(daemons::check(&plan.recipe, &subject));
    findings.extend(health::check(&plan, subject.dir()));
    let is_sound = findings.iter().all(|finding| finding.grade != Grade::Fail);
    if args.json {
        print_json(&serde_json::json!({"ok": is_sound, "findings": findings}))?;
    }
    for Finding { check, grade, message, advice } in findings.iter().filter(|_| !args.json) {
        let (word, colour) =
            [("ok", AnsiColor::Green), ("warn", AnsiColor::Yellow), ("FAIL", AnsiColor::Red)][*grade as usize];
        let (style, mut out) = (colour.on_default(), anstream::stdout());
        writeln!(out, "{style}{word:5}{style:#} {check:14} {}", printable(message))?;
        if !advice.is_empty() {
            writeln!(out, "{:20} {}", "", printable(advice))?;
        }
    }
    Ok(if is_sound { exit::OK } else { exit::DENIED })
}
