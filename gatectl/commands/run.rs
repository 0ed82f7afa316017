//! `gatectl run`: makes a gate for this workspace and these options, and starts a program inside it.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use shimgate_control::adb;
use shimgate_control::hooks::attach::Attachment;
use shimgate_control::hooks::install::Installer;
use shimgate_control::policy::changes::Change;
use shimgate_control::runs::{Enforcement, Run, SupervisorDied, Wishes};
use shimgate_gate::{Stop, explain, process, to_path, to_text};
use similar::{ChangeTag, TextDiff};

use super::options::{EnforcementArgs, GateArgs};
use super::{follow, summary};
use crate::ui::output::warn;

/// The kernel's refusal does not name the gate, so the operator is told beforehand what it looks like.
const CONFINED_HINT: &str = "a write outside the workspace, temp and toolchain caches fails with \"Permission denied\"; \
                             `paths.write` in the policy opens another place";

const PATH_HINT: &str = "this program has no profile, so calls by absolute path, from login shells and from venvs are not \
                         gated, nor are its own edits of files; --supervise gates every exec";
const MOST_CHANGED_LINES: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Do not print the line that names the level, the preset and the log, nor the summary at the end
    #[arg(long, short)]
    quiet: bool,
    /// `doctor` has started it, so nobody would read a warning
    #[arg(long, hide = true)]
    canary: bool,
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
    let wishes = Wishes { is_doctors: args.canary, ..args.enforcement.wishes() };
    let prepared = Run::prepare(args.options.spec()?, argv, wishes, &mut warnings);
    warnings.iter().for_each(warn);
    let run = prepared?;
    if !args.canary {
        run.policy_changes()?.iter().try_for_each(tell_of_change)?;
    }
    if !args.quiet {
        announce(&run)?;
    }
    if let Some(Attachment::Undone(switch)) = &run.hook {
        warn(format!("WARNING: {switch} switches the agent's hook off, so its file tools and MCP calls are not gated"));
    }
    run.caveats.iter().for_each(warn);
    follow::start(&run.gate.dir, &run.id)?;
    let id = run.id.clone();
    let policy_spec = &run.spec.policy_spec;
    let ends_with_summary = policy_spec.server.is_none() && !args.quiet;
    let log = to_path(&policy_spec.log);
    let status = run.start(ends_with_summary)?;
    if ends_with_summary {
        // The program's status is the run's, whatever becomes of this.
        let _ = summary::say_briefly(log, &id);
    }
    process::end_as(status)
}

fn tell_of_change(change: &Change) -> io::Result<()> {
    let Change { path, run, program, before, after, .. } = change;
    let when = if change.may_be_later { "during or after" } else { "during" };
    warn(format!(
        "WARNING: the policy {path} changed {when} run {run} (`{program}`), and not through gatectl. \
         If that was not you, stop and put it back"
    ));
    let diff = TextDiff::from_lines(before, after);
    let lines = Vec::from_iter(diff.iter_all_changes().filter(|line| line.tag() != ChangeTag::Equal));
    for line in lines.iter().take(MOST_CHANGED_LINES) {
        writeln!(io::stderr(), "  {} {}", line.tag(), explain::shown(line.value().trim_end()))?;
    }
    if lines.len() > MOST_CHANGED_LINES {
        writeln!(io::stderr(), "  and {} more lines", lines.len() - MOST_CHANGED_LINES)?;
    }
    Ok(())
}

/// Says what is not gated for want of a hook, unless the operator has chosen that or has installed one.
fn missing_hook(run: &Run) -> Option<String> {
    let name = &run.agent.as_ref()?.name;
    let why = match &run.hook {
        None => {
            return Some(format!(
                "{name} has no hook, so its own edits of files are not judged; --confine bounds them"
            ));
        }
        Some(Attachment::OutOfReach) => format!("the command does not show where {name}'s arguments go"),
        Some(Attachment::NoWay) => format!("{name} takes no hook for one run"),
        Some(_) => return None,
    };
    let is_installed = Installer::of(name, &run.spec.policy_spec)?.find().is_some();
    (!is_installed)
        .then(|| format!("{why}, so its file tools are not gated; `gatectl hook {name} --install` mends that"))
}

fn announce(run: &Run) -> Result<()> {
    let policy = run.gate.rulebook()?.policy;
    let enforcement = match run.enforcement {
        Enforcement::Path => "PATH level (calls by name)",
        Enforcement::Supervised => "supervised level (every exec)",
        Enforcement::Confined => match (run.extras.network, run.extras.secrets) {
            (false, false) => "confined level (every exec, and writes)",
            (true, false) => "confined level (every exec, writes and connections)",
            (false, true) => "confined level (every exec, writes and secrets)",
            (true, true) => "confined level (every exec, writes, connections and secrets)",
        },
    };
    let observing = if policy.observe.is_some() { ", observe-only" } else { "" };
    let profile = run.agent.as_ref().map(|agent| format!(", profile {}", agent.name)).unwrap_or_default();
    let hook = if run.hook == Some(Attachment::Attached) { " with its hook" } else { "" };
    let adb_gate = if run.has_adb_gate { ", with an adb gate" } else { "" };
    let log = run.spec.policy_spec.log_place();
    warn(format!(
        "gating at {enforcement}, preset {}{observing}{profile}{hook}{adb_gate}, log {log}",
        policy.preset.name
    ));
    if !run.has_adb_gate
        && let Some(sign) = adb::ungated_sign(&run.spec)
    {
        warn(format!("{sign}, and clients that speak adb's protocol are not gated; --adb-gate gates them"));
    }
    missing_hook(run).iter().for_each(warn);
    let note = match run.enforcement {
        Enforcement::Path => run.agent.as_ref().map_or(Some(PATH_HINT), |agent| agent.path_note.as_deref()),
        Enforcement::Supervised => None,
        Enforcement::Confined => Some(CONFINED_HINT),
    };
    if let Some(note) = note {
        warn(note);
    }
    Ok(())
}
