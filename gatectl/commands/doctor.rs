//! `gatectl doctor`: proves by harmless calls what a gate stops, and checks the files that it rests on.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use anstyle::AnsiColor;
use anyhow::Result;
use shimgate_control::disk::files;
use shimgate_control::gates::registry;
use shimgate_control::health::{self, Finding, Grade, Subject};
use shimgate_control::runs::Enforcement;
use shimgate_control::spec::GateSpec;
use shimgate_engine::text::printable;

use super::options::{EnforcementArgs, GateArgs};
use crate::commands::verify;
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

pub fn run(args: Args) -> Result<u8> {
    let is_json = args.json;
    let mut wishes = args.enforcement.wishes();
    let (mut spec, subject) = choose_gate(args)?;
    if let Subject::Run(_) = subject {
        wishes = wishes.with_policy(&spec)?;
        spec.is_supervised = wishes.enforcement.unwrap_or(Enforcement::default_for(&spec)).supervises();
    }
    let findings = health::examine(&spec, &subject, wishes, verify::with_progress)?;
    let is_sound = findings.iter().all(|finding| finding.grade != Grade::Fail);
    if is_json {
        print_json(&serde_json::json!({"ok": is_sound, "findings": findings}))?;
    } else {
        findings.iter().try_for_each(print)?;
    }
    Ok(if is_sound { exit::OK } else { exit::DENIED })
}

fn choose_gate(args: Args) -> Result<(GateSpec, Subject)> {
    if let Some(dir) = args.dir {
        return Ok((GateSpec::read(&dir)?, Subject::Lasting(files::real(&dir)?)));
    }
    let options: Vec<OsString> = std::env::args_os().skip(2).filter(|word| word != "--json").collect();
    if let Some(dir) = registry::enclosing() {
        if options.is_empty() {
            return Ok((GateSpec::read(&dir)?, Subject::Enclosing(dir)));
        }
        if registry::is_inside_one() {
            return Err(exit::usage("inside a gate, doctor checks that gate and takes no options"));
        }
    }
    let spec = args.options.spec()?;
    let mut starter = vec![std::env::current_exe()?.into(), "run".into(), "--quiet".into(), "--canary".into()];
    starter.extend(options);
    starter.push("--".into());
    Ok((spec, Subject::Run(starter)))
}

fn print(Finding { check, grade, message, advice }: &Finding) -> io::Result<()> {
    let (word, colour) = match grade {
        Grade::Ok => ("ok", AnsiColor::Green),
        Grade::Warn => ("warn", AnsiColor::Yellow),
        Grade::Fail => ("FAIL", AnsiColor::Red),
    };
    let style = colour.on_default();
    let mut out = anstream::stdout();
    writeln!(out, "{style}{word:5}{style:#} {check:14} {}", printable(message))?;
    if !advice.is_empty() {
        writeln!(out, "{:20} {}", "", printable(advice))?;
    }
    Ok(())
}
