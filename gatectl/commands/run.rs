//! `gatectl run`: makes a gate for this workspace and these options, and starts a program inside it.

use std::convert::Infallible;
use std::ffi::OsString;

use anyhow::Result;
use shimgate_control::runs::{Enforcement, Run, SupervisorDied};
use shimgate_gate::{Stop, to_text};

use super::follow;
use super::options::{EnforcementArgs, GateArgs};
use crate::ui::output::warn;

/// The kernel's refusal does not name the gate, so the operator is told beforehand what it looks like.
const CONFINED_HINT: &str = "a write outside the workspace, temp and toolchain caches fails with \"Permission denied\"; \
                             `paths.write` in the policy opens another place";

#[derive(clap::Args)]
pub struct Args {
    /// Do not print the line that names the level, the preset and the log
    #[arg(long, short)]
    quiet: bool,
    /// The program to start, and its arguments [default: your shell]
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    enforcement: EnforcementArgs,
    #[command(flatten)]
    options: GateArgs,
}

/// Only returns if the program did not start, and then with a status of a gated tool's.
pub fn run(args: Args) -> u8 {
    let Err(error) = start(args);
    if error.is::<SupervisorDied>() {
        warn(error.to_string());
        return Stop::GATE_FAILED;
    }
    error.downcast::<Stop>().unwrap_or_else(|error| Stop::failure(format!("{error:#}"))).report()
}

fn start(args: Args) -> Result<Infallible> {
    let mut argv: Vec<String> = args.command.iter().map(to_text).collect();
    if argv.is_empty() {
        argv.push(std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).map_or("sh".into(), to_text));
    }
    let mut warnings = Vec::new();
    let prepared = Run::prepare(args.options.spec()?, argv, args.enforcement.asked(), &mut warnings);
    warnings.iter().for_each(warn);
    let run = prepared?;
    if !args.quiet {
        announce(&run)?;
    }
    run.caveats.iter().for_each(warn);
    follow::start(&run.gate.dir)?;
    run.start()
}

fn announce(run: &Run) -> Result<()> {
    let policy = run.gate.rulebook()?.policy;
    let enforcement = match run.enforcement {
        Enforcement::Path => "PATH level (calls by name)",
        Enforcement::Supervised => "supervised level (every exec)",
        Enforcement::Confined => "confined level (every exec, and writes)",
    };
    let observing = if policy.observe.is_some() { ", observe-only" } else { "" };
    let profile = run.agent.as_ref().map(|agent| format!(", profile {}", agent.name)).unwrap_or_default();
    let log = run.spec.policy_spec.log_place();
    warn(format!("gating at {enforcement}, preset {}{observing}{profile}, log {log}", policy.preset.name));
    let note = match run.enforcement {
        Enforcement::Path => run.agent.as_ref().and_then(|agent| agent.path_note.as_deref()),
        Enforcement::Supervised => None,
        Enforcement::Confined => Some(CONFINED_HINT),
    };
    if let Some(note) = note {
        warn(note);
    }
    Ok(())
}
