//! `gatectl policy test`: a file of commands and the outcomes that they should have.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use clap::Parser;
use shimgate_compile::Compiled;
use shimgate_control::BUILTIN;
use shimgate_control::disk::input::Lines;
use shimgate_engine::{Action, Call, Decision, Entrance, Level, judge, text};
use shimgate_gate::Machine;
use shimgate_gate::explain::shown;

use crate::commands::options::PolicyArgs;
use crate::ui::exit;
use crate::ui::output::say;

#[derive(clap::Args)]
#[command(
    after_help = "Each line is an outcome and shell text, such as `ask git push origin main`. The outcomes are run, plan, ask,\n\
    typed, deny, stop (any of the last three) and unknown. A line such as `[read_only --jail .]` changes the options."
)]
pub struct Args {
    /// Files of expectations; `-` is standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: PolicyArgs,
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Section {
    #[arg(value_name = "PRESET")]
    named: Option<String>,
    #[command(flatten)]
    options: PolicyArgs,
}

fn meets(expected: &str, decision: &Decision) -> Result<bool> {
    Ok(match expected {
        "stop" => decision.level.stops(),
        "unknown" => !decision.level.stops() && !decision.understood,
        "run" | "allow" => decision.level == Level::Run,
        _ => {
            decision.level
                == Level::from_name(expected)
                    .ok_or_else(|| anyhow!("`{expected}` is not run, plan, ask, typed, deny, stop or unknown"))?
        }
    })
}

fn compile(options: &PolicyArgs) -> Result<Compiled> {
    options.policy_spec()?.compile(BUILTIN, None)
}

fn section(header: &str, outer: &PolicyArgs) -> Result<PolicyArgs> {
    let words = shimgate_engine::split(header).map_err(|error| anyhow!(error))?;
    let Section { named, options } = Section::try_parse_from(words).map_err(|error| anyhow!("{}", error.kind()))?;
    let either = |inner: Vec<PathBuf>, outer: &Vec<PathBuf>| if inner.is_empty() { outer.clone() } else { inner };
    Ok(PolicyArgs {
        preset: named.or(options.preset).or(outer.preset.clone()),
        policy: options.policy.or(outer.policy.clone()),
        agent: options.agent.or(outer.agent.clone()),
        workspace: either(options.workspace, &outer.workspace),
        jail: either(options.jail, &outer.jail),
        ..outer.clone()
    })
}

pub fn run(args: Args) -> Result<u8> {
    let mut out = io::stdout().lock();
    let cwd = Machine.cwd();
    let mut passed = 0;
    let mut failed = 0;
    for file in &args.files {
        let mut lines = Lines::open(file)?;
        let mut compiled = compile(&args.options)?;
        while let Some(line) = lines.next_line()? {
            let line = text::from_bytes(&line);
            if line.contains('\r') {
                bail!("{}: lines end in CR alone; save the file with LF or CRLF", lines.place());
            } else if line.contains('\u{a0}') && !line.starts_with('#') {
                bail!("{}: this line has a no-break space in it; write a plain one", lines.place());
            } else if let Some(header) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                compiled = section(header, &args.options)
                    .and_then(|options| compile(&options))
                    .with_context(|| lines.place())?;
            } else if !line.is_empty() && !line.starts_with('#') {
                let (expected, command) = line
                    .split_once(char::is_whitespace)
                    .with_context(|| format!("{}: write an outcome, then a command", lines.place()))?;
                let expected = expected.trim_end_matches(':').to_lowercase();
                let command = command.trim();
                let decision = judge(
                    &compiled.open(BUILTIN)?,
                    &Machine,
                    Call::new(Action::Shell(command), cwd.as_deref(), Entrance::Link),
                )?;
                if meets(&expected, &decision).with_context(|| lines.place())? {
                    passed += 1;
                } else {
                    failed += 1;
                    let rule = shown(&decision.reasons[0].rule);
                    let level = decision.level;
                    say(format!("{}: expected {expected}, got {level} by {rule}: {}", lines.place(), shown(command)))?;
                }
            }
        }
    }
    anyhow::ensure!(passed + failed > 0, "there is no expectation to test");
    writeln!(out, "{passed} passed, {failed} failed")?;
    Ok(if failed == 0 { exit::OK } else { exit::DENIED })
}
