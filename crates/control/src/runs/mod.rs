//! A run is one program, usually an agent, started inside a gate that is made for its workspace and options.
//!
//! [`Run::prepare`] does all that comes before the program, and [`Run::start`] becomes it.

mod configuration;
mod confine;
mod connection;
mod enforcement;
mod program;
mod record;

use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Context, Result};
use shimgate_audit::Receipt;
use shimgate_compile::{Adapter, Agent, setup, supervision};
use shimgate_engine::policy::{ExecRules, OriginRules, is_plain_tool};
use shimgate_engine::{Entrance, path};
use shimgate_gate::limited::Limits;
use shimgate_gate::{AdbCall, Admitted, Gate, Launch, Machine, ThisProcess, Variables, sys, to_path, to_text};
pub use shimgate_sandbox::SupervisorDied;
use shimgate_sandbox::{Guard, Sandbox};

pub use self::confine::{Extras, charter};
pub use self::connection::connection;
pub use self::enforcement::Enforcement;
pub use self::record::Opening;
use crate::agents::{daemons, moves};
use crate::disk::files;
use crate::gates::{self, Current, Opened, links, unused};
use crate::hooks::attach::{Attachment, Start, attach};
use crate::policy::changes::{self, Change};
use crate::spec::GateSpec;
use crate::{BUILTIN, adb};

/// A run with an adb gate sets this, for `gatectl doctor` to find.
pub const ADB_GATE_VARIABLE: &str = "SHIMGATE_ADB_GATE";

/// A run with `--confine-network` or `--confine-secrets` lists `network` or `secrets` in this, for the same reason.
pub const CONFINED_VARIABLE: &str = "SHIMGATE_CONFINED";

/// What the operator has asked of a run, beside its gate.
#[derive(Clone, Copy)]
pub struct Wishes {
    /// An enforcement that is asked for is had, or the run fails. The default one may fall back.
    pub enforcement: Option<Enforcement>,
    pub hook: bool,
    pub adb_gate: bool,
    pub extras: Extras,
    /// It is only a trial of `gatectl doctor`, which summaries pass over.
    pub is_doctors: bool,
}

impl Wishes {
    /// These, with what the policy of `spec` adds to them.
    pub fn with_policy(self, spec: &GateSpec) -> Result<Wishes> {
        let compiled = spec.policy_spec.compile(BUILTIN, None)?;
        let extras = self.extras.with_policy(&compiled.open(BUILTIN)?)?;
        if !extras.any() {
            return Ok(self);
        }
        anyhow::ensure!(
            self.enforcement != Some(Enforcement::Path) && !spec.asks_here,
            "the policy's `[confine]` needs a supervisor, so leave out --no-supervise and --ask-here"
        );
        Ok(Wishes { enforcement: Some(Enforcement::Confined), extras, ..self })
    }
}

/// A run that has its gate and its record, and whose program has yet to start.
pub struct Run {
    pub gate: Gate,
    pub spec: GateSpec,
    pub agent: Option<Agent>,
    pub enforcement: Enforcement,
    /// It is absent unless the agent has hooks.
    pub hook: Option<Attachment>,
    /// Each line says something in which confinement falls short here.
    pub caveats: Vec<String>,
    pub extras: Extras,
    pub has_adb_gate: bool,
    pub id: String,
    argv: Vec<String>,
    variables: Variables,
    receipt: Receipt,
    sandbox: Option<Box<dyn Sandbox>>,
    guard: Option<Guard>,
}

impl Run {
    /// `argv` is not empty. `warnings` is filled even if this fails.
    pub fn prepare(
        mut spec: GateSpec,
        mut argv: Vec<String>,
        wishes: Wishes,
        warnings: &mut Vec<String>,
    ) -> Result<Run> {
        if spec.policy_spec.agent.is_none() {
            spec.policy_spec.agent = Agent::started_by(BUILTIN, &argv).map(|agent| agent.name);
        }
        let Wishes { enforcement: asked, hook: wants_hook, adb_gate: has_adb_gate, extras, is_doctors } =
            wishes.with_policy(&spec)?;
        let agent = spec.policy_spec.agent()?;
        daemons::check_start(agent.as_ref(), &argv)?;
        let mut enforcement = asked.unwrap_or_else(|| Enforcement::default_for(&spec));
        let mut sandbox = match enforcement.sandbox() {
            Err(error) if asked.is_none() => {
                warnings.push(format!(
                    "WARNING: {error:#}. Only calls by name are gated, so absolute paths and login shells are not; \
                     `gatectl hook` covers more"
                ));
                enforcement = Enforcement::Path;
                None
            }
            sandbox => sandbox?,
        };
        if enforcement == Enforcement::Confined
            && let Some(agent) = &agent
        {
            moves::check_confinable(agent, &spec.policy_spec)?;
        }
        if has_adb_gate && let Some(sandbox) = &sandbox {
            sandbox
                .probe_steering()
                .context("cannot steer adb's clients; `gatectl adb-gate` gates them without that")?;
        }
        spec.is_supervised = enforcement.supervises();

        let Opened { gate, warning } = spec.open_shared()?;
        warnings.extend(warning);
        links::check_usable(&gate.dir)?;
        unused::remove_all(&spec.policy_spec.homes);
        warnings.extend(spec.policy_spec.workspace_warning());

        let id = gates::new_run_id()?;
        let mut variables = Variables::inherited();
        spec.enter(&gate.dir, &id, &mut variables);
        warnings.extend(daemons::keep_off(&mut variables));
        if has_adb_gate {
            variables.set(ADB_GATE_VARIABLE, "1");
        }
        if extras.any() {
            variables.set(CONFINED_VARIABLE, &extras.names().join(" "));
        }
        let mut guard = None;
        let mut capabilities = None;
        let mut caveats = Vec::new();
        if enforcement == Enforcement::Confined
            && let Some(sandbox) = &mut sandbox
        {
            let homes = &spec.policy_spec.homes;
            let confined;
            (confined, guard) = confine::confine(sandbox.as_mut(), &gate.rulebook()?, agent.as_ref(), extras, homes)?;
            if let Some(temp) = &confined.new_temp {
                variables.set("TMPDIR", temp);
            }
            capabilities = Some(confined.capabilities);
            caveats = confined.caveats;
        }

        let given = argv.clone();
        let hook = match &agent {
            Some(agent) if Adapter::of(BUILTIN, &agent.name).is_none() => None,
            Some(agent) if wants_hook => {
                let start = Start { argv: &mut argv, variables: &mut variables };
                Some(attach(agent, &spec.policy_spec, &gate.dir, start)?)
            }
            Some(_) => Some(Attachment::NotWanted),
            None => None,
        };

        let has_hook = hook == Some(Attachment::Attached);
        let opening = Opening::Run {
            id: &id,
            argv: &given,
            enforcement,
            has_hook,
            has_adb_gate,
            is_doctors,
            extras,
            capabilities: capabilities.as_ref(),
        };
        let receipt = opening.record(&gate, &spec)?;

        Ok(Run {
            gate,
            spec,
            agent,
            enforcement,
            hook,
            caveats,
            extras,
            has_adb_gate,
            id,
            argv,
            variables,
            receipt,
            sandbox,
            guard,
        })
    }

    /// Notes the policies as they are. Gives what earlier runs did to them, which no later run will be told again.
    pub fn policy_changes(&self) -> Result<Vec<Change>> {
        changes::begin_run(&self.spec.policy_spec, &self.id, path::name(&self.argv[0]))
    }

    /// Gives the program's status. With no supervisor this process becomes the program instead, unless it `has_last_word`
    /// and the program may give commands.
    pub fn start(self, has_last_word: bool) -> Result<ExitStatus> {
        let Run { gate, spec, agent, has_adb_gate, id, argv, variables, receipt, sandbox, guard, .. } = self;
        let is_adb_steered = has_adb_gate && adb::has_native_adb(&spec);
        let mut adb_call = None;
        let book = gate.rulebook()?;
        // A catalogued tool is judged like any call. Anything else is the operator's choice, and is only logged.
        let is_judged = is_plain_tool(&book, &argv[0]) && !spec.except.contains(&argv[0]);
        let mut gives_commands = !is_judged || book.programs().is_shell(&argv[0]);
        let mut limits = Limits::NONE;
        let admitted = match program::find(&gate, &argv) {
            Ok(real) if !is_judged => {
                let argv = program::with_interpreter(&gate, real.path, &argv[1..]);
                Admitted::new(receipt, &argv[0], &argv[1..], variables)
            }
            real => {
                limits = Limits::of(&gate.settings, &argv[0]);
                let cwd = Machine.cwd();
                let launch = Launch {
                    argv: &argv,
                    cwd: cwd.as_deref(),
                    real,
                    variables,
                    entrance: Entrance::Link,
                    default_cwd: None,
                };
                let verdict = launch.admit(&gate, &book, &ThisProcess::in_run(&id, is_adb_steered))?;
                adb_call = AdbCall::of(&argv, &verdict, None, &book.policy.digest).map(Arc::new);
                gives_commands |= verdict.decision.runs_file;
                verdict.result?
            }
        };
        drop(book);
        let Some(sandbox) = sandbox else {
            let mut admitted = Some(admitted);
            let mut start = || Ok(admitted.take().context("the program has been started")?.start(&gate, limits)?);
            return match shimgate_sandbox::open() {
                Ok(sandbox) if has_last_word && gives_commands && sys::has_one_thread() => sandbox.attend(&mut start),
                _ => match start()? {},
            };
        };

        let origins = OriginRules {
            names: agent.iter().flat_map(|agent| agent.names.clone()).collect(),
            housekeeping: agent.iter().flat_map(|agent| agent.housekeeping.clone()).collect(),
            launchers: setup(BUILTIN).launchers,
        };
        let execs = ExecRules {
            supervision: supervision(BUILTIN),
            only: spec.tools,
            except: spec.except,
            agent_file: to_text(files::real(&to_path(admitted.program()))?),
            agent_tools: agent.map(|agent| agent.built_in).unwrap_or_default(),
        };
        let current = Arc::new(Current::new(gate));
        let adb_gate = has_adb_gate.then(|| adb::steering(current.clone(), &spec.policy_spec.homes));
        let gate = Box::new(move || current.get());
        sandbox.start(
            admitted,
            limits,
            shimgate_sandbox::Run { id, gate, execs, origins, adb_gate, is_adb_steered, adb_call, guard },
        )
    }
}
