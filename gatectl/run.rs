//! `gatectl run`: makes a gate for this workspace and these options, and starts a program inside it.

use std::convert::Infallible;
use std::ffi::OsString;

use anyhow::{Context, Result};
use serde::Serialize;
use shimgate_audit::{Receipt, Redactor};
use shimgate_compile::Agent;
use shimgate_gate::desk::Desk;
use shimgate_gate::limited::Limits;
use shimgate_gate::{Admitted, Gate, Launch, Machine, Real, Redacted, Stop, ThisProcess, Variables, to_text};

use crate::gates::{self, Plan, PlanOptions};
use crate::recipe::BUILTIN;
use crate::supervise::confine::{self, Confinement};
use crate::{daemons, launch, links, moves, supervise, unused, warn};

#[derive(clap::Args)]
pub struct Args {
    /// Do not print the line that names the level, the preset and the log
    #[arg(long, short)]
    quiet: bool,
    /// The program to start, and its arguments [default: your shell]
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    levels: LevelOptions,
    #[command(flatten)]
    options: PlanOptions,
}

#[derive(clap::Args)]
pub struct LevelOptions {
    /// Judge every exec of the process tree, by whatever path [default for a known agent]
    #[arg(long, conflicts_with = "ask_here")]
    supervise: bool,
    /// Only judge calls by name, even for a known agent
    #[arg(long, conflicts_with_all = ["supervise", "confine"])]
    no_supervise: bool,
    /// Supervise, and let the kernel refuse writes that policy does not allow
    #[arg(long, conflicts_with = "ask_here")]
    confine: bool,
}

impl LevelOptions {
    /// Whether `run` is meant to supervise, though it may not be able to.
    pub fn is_supervised(&self, plan: &Plan) -> bool {
        self.supervise || self.confine || !self.no_supervise && !plan.asks_here && plan.recipe.agent.is_some()
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Path,
    Supervised,
    Confined,
}

impl Level {
    /// As the log and the first line name it.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Level::Path => ("path", "PATH level (calls by name)"),
            Level::Supervised => ("supervised", "supervised level (every exec)"),
            Level::Confined => ("confined", "confined level (every exec, and writes)"),
        }
    }

    fn choose(options: &LevelOptions, plan: &Plan) -> Result<Level> {
        if options.confine {
            confine::probe().context("cannot confine")?;
        }
        if options.supervise || options.confine {
            supervise::probe().context("cannot supervise")?;
            return Ok(if options.confine { Level::Confined } else { Level::Supervised });
        } else if !options.is_supervised(plan) {
            return Ok(Level::Path);
        }
        Ok(supervise::probe().map_or_else(
            |error| {
                warn(format!(
                    "WARNING: cannot supervise: {error:#}. Only calls by name are gated, so absolute paths and login shells \
                     are not; `gatectl hook` covers more"
                ));
                Level::Path
            },
            |()| Level::Supervised,
        ))
    }
}

/// Only returns if the program did not start, and then with a status of a gated tool's.
pub fn run(args: Args) -> u8 {
    let Err(error) = start(args);
    error.downcast::<Stop>().unwrap_or_else(|error| Stop::failure(format!("{error:#}"))).report()
}

fn start(args: Args) -> Result<Infallible> {
    let mut argv: Vec<String> = args.command.iter().map(to_text).collect();
    if argv.is_empty() {
        argv.push(std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).map_or("sh".into(), to_text));
    }
    let mut plan = args.options.plan()?;
    plan.recipe.agent = plan.recipe.agent.or_else(|| Agent::started_by(BUILTIN, &argv).map(|agent| agent.name));
    let agent = plan.recipe.agent()?;
    daemons::check_start(agent.as_ref(), &argv)?;
    let level = Level::choose(&args.levels, &plan)?;
    if let (Level::Confined, Some(agent)) = (level, &agent) {
        moves::check_confinable(agent, &plan.recipe)?;
    }
    plan.is_supervised = level >= Level::Supervised;
    let gate = plan.open_shared()?;
    links::check_usable(&gate.dir)?;
    unused::remove_all(&plan.recipe.homes);
    let run = gates::new_run_id()?;
    warn_of_no_workspace(&plan);
    let (book, mut variables) = (gate.rulebook()?, Variables::inherited());
    plan.enter(&gate.dir, &run, &mut variables);
    daemons::keep_off(&mut variables);
    let confinement =
        (level == Level::Confined).then(|| Confinement::plan(&book, agent.as_ref(), &mut variables)).transpose()?;

    let receipt = record(&gate, &plan, "run", level.names().0, Some(&run), &argv)?;
    if !args.quiet {
        let observing = if book.policy.observe.is_some() { ", observe-only" } else { "" };
        let profile = agent.iter().map(|agent| format!(", profile {}", agent.name)).collect::<String>();
        let log = plan.recipe.server.as_ref().map_or(plan.recipe.log.clone(), |socket| format!("held by {socket}"));
        warn(format!(
            "gating at {}, preset {}{observing}{profile}, log {log}",
            level.names().1,
            book.policy.preset.name
        ));
        agent.iter().filter(|_| level == Level::Path).flat_map(|agent| &agent.path_note).for_each(warn);
        confinement.iter().for_each(|own| warn(own.hint()));
    }
    confinement.iter().flat_map(|own| &own.caveats).for_each(warn);
    links::start_following(&gate.dir)?;

    let (cwd, real) = (Machine.cwd(), launch::find(&gate, &argv));
    let (admitted, limits) = match real {
        Ok(Real { path, .. }) if !launch::is_judged(&book, &argv[0]) || plan.except.contains(&argv[0]) => {
            let argv = launch::with_interpreter(&gate, path, &argv[1..]);
            (Admitted::new(receipt, &argv[0], &argv[1..], variables), Limits::NONE)
        }
        real => {
            let launch = Launch { argv: &argv, cwd: cwd.as_deref(), real, variables, via: None };
            (launch.admit(&gate, &book, &ThisProcess::in_run(&run))?.result?, Limits::of(&gate.settings, &argv[0]))
        }
    };
    drop(book);
    if plan.is_supervised {
        supervise::start(gate, plan, run, (admitted, limits), confinement)
    } else {
        Ok(admitted.start(&gate, limits)?)
    }
}

pub fn warn_of_no_workspace(plan: &Plan) {
    if plan.recipe.workspaces.is_empty() {
        warn(
            "there is no workspace, since the home directory and `/` never are one by default; start in a project, or give --workspace",
        );
    }
}

#[derive(Serialize)]
struct Start<'s> {
    argv: Vec<Redacted<'s>>,
    level: &'s str,
    gate: String,
    preset: &'s str,
    agent: &'s Option<String>,
    workspaces: &'s [String],
    /// If given, every other tool is ungated.
    only: &'s Option<Vec<String>>,
    ungated: &'s [String],
    uid: u32,
    user: &'s str,
    run: Option<&'s str>,
    policy: &'s str,
}

/// Logs that a gate is in use, and what it does not cover.
pub fn record(
    gate: &Gate,
    plan: &Plan,
    event: &str,
    level: &str,
    run: Option<&str>,
    argv: &[String],
) -> Result<Receipt> {
    let (book, redactor) = (gate.rulebook()?, Redactor::new(argv, &launch::secrets(gate, argv)?));
    let start = Start {
        argv: argv.iter().map(|word| Redacted(&redactor, word)).collect(),
        level,
        gate: to_text(&gate.dir),
        preset: &book.policy.preset.name,
        agent: &plan.recipe.agent,
        workspaces: &plan.recipe.workspaces,
        only: &plan.tools,
        ungated: &plan.except,
        uid: gate.settings.owner.0,
        user: &gate.settings.owner.1,
        run,
        policy: &book.policy.digest,
    };
    Ok(Desk::of(&gate.settings).record(event, &start, false)?)
}
