//! `gatectl run`: makes a gate for this workspace and these options, and starts a program inside it.

use std::convert::Infallible;
use std::ffi::OsString;

use anyhow::{Context, Result};
use shimgate_audit::{Receipt, Redactor};
use shimgate_compile::Agent;
use shimgate_control::BUILTIN;
use shimgate_control::agents::{daemons, moves};
use shimgate_control::gates::{self, Opened, links, unused};
use shimgate_control::spec::GateSpec;
use shimgate_engine::Entrance;
use shimgate_gate::backend::Backend;
use shimgate_gate::event::{Event, Start};
use shimgate_gate::limited::Limits;
use shimgate_gate::{Admitted, Gate, Launch, Machine, Real, Stop, Text, ThisProcess, Variables, to_text};

use crate::commands::follow;
use crate::commands::options::GateArgs;
use crate::supervise::confine::{self, Confinement};
use crate::ui::output::warn;
use crate::{launch, supervise};

#[derive(clap::Args)]
pub struct Args {
    /// Do not print the line that names the level, the preset and the log
    #[arg(long, short)]
    quiet: bool,
    /// The program to start, and its arguments [default: your shell]
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    levels: EnforcementOptions,
    #[command(flatten)]
    options: GateArgs,
}

#[derive(clap::Args)]
pub struct EnforcementOptions {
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

impl EnforcementOptions {
    /// Whether `run` is meant to supervise, though it may not be able to.
    pub fn is_supervised(&self, spec: &GateSpec) -> bool {
        self.supervise || self.confine || !self.no_supervise && !spec.asks_here && spec.policy_spec.agent.is_some()
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Enforcement {
    Path,
    Supervised,
    Confined,
}

impl Enforcement {
    /// As the log and the first line name it.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Enforcement::Path => ("path", "PATH level (calls by name)"),
            Enforcement::Supervised => ("supervised", "supervised level (every exec)"),
            Enforcement::Confined => ("confined", "confined level (every exec, and writes)"),
        }
    }

    fn choose(options: &EnforcementOptions, spec: &GateSpec) -> Result<Enforcement> {
        if options.confine {
            confine::probe().context("cannot confine")?;
        }
        if options.supervise || options.confine {
            supervise::probe().context("cannot supervise")?;
            return Ok(if options.confine { Enforcement::Confined } else { Enforcement::Supervised });
        } else if !options.is_supervised(spec) {
            return Ok(Enforcement::Path);
        }
        Ok(supervise::probe().map_or_else(
            |error| {
                warn(format!(
                    "WARNING: cannot supervise: {error:#}. Only calls by name are gated, so absolute paths and login shells \
                     are not; `gatectl hook` covers more"
                ));
                Enforcement::Path
            },
            |()| Enforcement::Supervised,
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
    let mut spec = args.options.spec()?;
    spec.policy_spec.agent =
        spec.policy_spec.agent.or_else(|| Agent::started_by(BUILTIN, &argv).map(|agent| agent.name));
    let agent = spec.policy_spec.agent()?;
    daemons::check_start(agent.as_ref(), &argv)?;
    let level = Enforcement::choose(&args.levels, &spec)?;
    if let (Enforcement::Confined, Some(agent)) = (level, &agent) {
        moves::check_confinable(agent, &spec.policy_spec)?;
    }
    spec.is_supervised = level >= Enforcement::Supervised;
    let Opened { gate, warning } = spec.open_shared()?;
    warning.iter().for_each(warn);
    links::check_usable(&gate.dir)?;
    unused::remove_all(&spec.policy_spec.homes);
    let run = gates::new_run_id()?;
    warn_of_no_workspace(&spec);
    let book = gate.rulebook()?;
    let mut variables = Variables::inherited();
    spec.enter(&gate.dir, &run, &mut variables);
    daemons::keep_off(&mut variables).iter().for_each(warn);
    let confinement = (level == Enforcement::Confined)
        .then(|| Confinement::spec(&book, agent.as_ref(), &mut variables))
        .transpose()?;

    let receipt = record(&gate, &spec, Event::Run, level.names().0, Some(&run), &argv)?;
    if !args.quiet {
        let observing = if book.policy.observe.is_some() { ", observe-only" } else { "" };
        let profile = agent.iter().map(|agent| format!(", profile {}", agent.name)).collect::<String>();
        let log =
            spec.policy_spec.server.as_ref().map_or(spec.policy_spec.log.clone(), |socket| format!("held by {socket}"));
        warn(format!(
            "gating at {}, preset {}{observing}{profile}, log {log}",
            level.names().1,
            book.policy.preset.name
        ));
        agent.iter().filter(|_| level == Enforcement::Path).flat_map(|agent| &agent.path_note).for_each(warn);
        confinement.iter().for_each(|own| warn(own.hint()));
    }
    confinement.iter().flat_map(|own| &own.caveats).for_each(warn);
    follow::start(&gate.dir)?;

    let cwd = Machine.cwd();
    let real = launch::find(&gate, &argv);
    let (admitted, limits) = match real {
        Ok(Real { path, .. }) if !launch::is_judged(&book, &argv[0]) || spec.except.contains(&argv[0]) => {
            let argv = launch::with_interpreter(&gate, path, &argv[1..]);
            (Admitted::new(receipt, &argv[0], &argv[1..], variables), Limits::NONE)
        }
        real => {
            let launch = Launch {
                argv: &argv,
                cwd: cwd.as_deref(),
                real,
                variables,
                entrance: Entrance::Link,
                default_cwd: None,
            };
            (launch.admit(&gate, &book, &ThisProcess::in_run(&run))?.result?, Limits::of(&gate.settings, &argv[0]))
        }
    };
    drop(book);
    if spec.is_supervised {
        supervise::start(gate, spec, run, (admitted, limits), confinement)
    } else {
        Ok(admitted.start(&gate, limits)?)
    }
}

pub fn warn_of_no_workspace(spec: &GateSpec) {
    if spec.policy_spec.workspaces.is_empty() {
        warn(
            "there is no workspace, since the home directory and `/` never are one by default; start in a project, or give --workspace",
        );
    }
}

/// Logs that a gate is in use, and what it does not cover.
pub fn record(
    gate: &Gate,
    spec: &GateSpec,
    event: fn(Start) -> Event<'static>,
    level: &str,
    run: Option<&str>,
    argv: &[String],
) -> Result<Receipt> {
    let book = gate.rulebook()?;
    let redactor = Redactor::new(argv, &launch::secrets(gate, argv)?);
    let start = Start {
        argv: argv.iter().map(|word| Text(redactor.apply(word).into_owned())).collect(),
        level: level.into(),
        gate: to_text(&gate.dir),
        preset: book.policy.preset.name.clone(),
        agent: spec.policy_spec.agent.clone(),
        workspaces: spec.policy_spec.workspaces.clone(),
        only: spec.tools.clone(),
        ungated: spec.except.clone(),
        uid: gate.settings.owner.0,
        user: gate.settings.owner.1.clone(),
        run: run.map(str::to_owned),
        policy: book.policy.digest.clone(),
        capabilities: None,
    };
    Ok(Backend::of(&gate.settings).record(&event(start), false)?)
}
