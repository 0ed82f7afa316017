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
use shimgate_control::disk::files;
use shimgate_control::gates::registry;
use shimgate_control::runs::Enforcement;
use shimgate_control::spec::GateSpec;
use shimgate_engine::text::printable;

use self::canary::Subject;
use crate::commands::options::{EnforcementArgs, GateArgs};
use crate::ui::exit;
use crate::ui::output::print_json;

#[derive(clap::Args)]
pub struct Args {
    /// Print the findings as one JSON object
    #[arg(long)]
    json: bool,
    /// A gate of `gatectl init` [default: the gate that this runs in, else what `gatectl run` makes of the options]
    #[arg(conflicts_with_all = ["EnforcementArgs", "PolicyArgs", "tools", "except"])]
    dir: Option<PathBuf>,
    #[command(flatten)]
    enforcement: EnforcementArgs,
    #[command(flatten)]
    options: GateArgs,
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
    let (spec, subject) =
        match (args.dir, registry::enclosing().filter(|_| options.is_empty() || registry::is_inside_one())) {
            (Some(dir), _) => (GateSpec::read(&dir)?, Subject::Lasting(files::real(&dir)?)),
            (None, Some(_)) if !options.is_empty() => {
                return Err(exit::usage("inside a gate, doctor checks that gate and takes no options"));
            }
            (None, Some(dir)) => (GateSpec::read(&dir)?, Subject::Enclosing(dir)),
            (None, None) => {
                let mut spec = args.options.spec()?;
                spec.is_supervised = args.enforcement.asked().unwrap_or(Enforcement::default_for(&spec)).supervises();
                (spec, Subject::Run(options))
            }
        };
    let mut findings = canary::routes(&spec, &subject)?;
    findings.extend(canary::loops(&spec, &subject)?);
    findings.extend(daemons::check(&spec.policy_spec, &subject));
    findings.extend(health::check(&spec, subject.dir()));
    let is_sound = findings.iter().all(|finding| finding.grade != Grade::Fail);
    if args.json {
        print_json(&serde_json::json!({"ok": is_sound, "findings": findings}))?;
    }
    for Finding { check, grade, message, advice } in findings.iter().filter(|_| !args.json) {
        let (word, colour) =
            [("ok", AnsiColor::Green), ("warn", AnsiColor::Yellow), ("FAIL", AnsiColor::Red)][*grade as usize];
        let style = colour.on_default();
        let mut out = anstream::stdout();
        writeln!(out, "{style}{word:5}{style:#} {check:14} {}", printable(message))?;
        if !advice.is_empty() {
            writeln!(out, "{:20} {}", "", printable(advice))?;
        }
    }
    Ok(if is_sound { exit::OK } else { exit::DENIED })
}
