//! Commands that are handed over for the gate to run: by `gatectl exec`, in a plan, or over MCP.

pub mod exec;
mod input;
pub mod mcp;
pub mod plan;
mod report;
mod steps;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use shimgate_control::disk::files;
use shimgate_control::gates::{self, Current, Opened, links};
use shimgate_control::spec::{GateOptions, GateSpec, PolicyOptions};
use shimgate_engine::path::{is_within, join, name};
use shimgate_engine::policy::Place;
use shimgate_engine::{Action, Call, Decision, Entrance, Rulebook, judge, submitted, text};
use shimgate_gate::approval::{Answer, Request};
use shimgate_gate::backend::Backend;
use shimgate_gate::event::Outcome;
use shimgate_gate::limited::{self, Limits};
use shimgate_gate::{
    Attempt, Caller, Gate, Launch, Machine, Variables, Verdict, admit, explain, find_real, sys, to_path, to_text,
};

use self::input::Step;
use self::report::Report;
use crate::commands::options::PolicyArgs;
use crate::{exit, times, warn};

const DEFAULT_TIME: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Options {
    /// The directory to run in [default: the current one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// End a command, with its process group and descendants, after this long [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = times::duration)]
    timeout: Option<Duration>,
    /// Drop what a command prints past this size, on each stream [default: 1 MiB; 128 KiB over MCP]
    #[arg(long, value_name = "BYTES")]
    max_output: Option<u64>,
    #[command(flatten)]
    gate: PolicyArgs,
}

/// Whoever submitted the work, and is told how it goes.
pub trait Submitter: Caller {
    fn begins(&self, _command: &str) {}
}

/// A gate, and how submitted commands are to run in it.
pub struct Runner {
    spec: GateSpec,
    gate: Current,
    run: String,
    cwd: String,
    limits: Limits,
    entrance: Entrance,
}

impl Runner {
    fn new(options: Options, entrance: Entrance, default_bytes: u64) -> Result<Runner> {
        if let Some(dir) = &options.cwd {
            ensure!(dir.is_dir(), exit::Status(exit::USAGE, format!("--cwd {}: no such directory", dir.display())));
        }
        sys::ignore_write_signals();
        sys::set_ignored(Signal::SIGCHLD, false);
        let cwd = to_text(options.cwd.unwrap_or(".".into()).canonicalize().context("the directory to run in is gone")?);
        let mut spec = GateOptions::from(PolicyOptions::from(options.gate)).spec()?;
        let limits =
            Limits { time: options.timeout.or(Some(DEFAULT_TIME)), bytes: options.max_output.or(Some(default_bytes)) };
        let Opened { gate, warning } = spec.open_shared()?;
        warning.iter().for_each(warn);
        links::check_usable(&gate.dir)?;
        Ok(Runner { gate: Current::new(gate), spec, run: gates::new_run_id()?, cwd, limits, entrance })
    }

    /// Does `work` under the gate's policy as it is now.
    fn with<T>(&self, submitter: &dyn Submitter, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let gate = self.gate.get();
        work(&Session { runner: self, book: gate.rulebook()?, gate: &gate, submitter })
    }
}

struct Session<'s> {
    runner: &'s Runner,
    gate: &'s Gate,
    book: Rulebook<'s>,
    submitter: &'s dyn Submitter,
}

/// An action, read.
struct Command {
    /// As it was submitted.
    text: String,
    words: Result<Vec<String>, submitted::Error>,
    cwd: String,
}

impl Command {
    fn call(&self, entrance: Entrance) -> Call<'_> {
        let input =
            self.words.as_ref().map_or_else(|error| Action::Unsplit(&self.text, error), |argv| Action::Exec(argv));
        Call::new(input, Some(&self.cwd), entrance)
    }

    fn shown(&self) -> String {
        self.words.as_ref().map_or_else(|_| explain::shown(&self.text), |argv| explain::command(argv))
    }
}

impl Session<'_> {
    fn read(&self, action: &Step) -> Result<Command> {
        let lossless = |own: &String| text::from_bytes(own.as_bytes());
        let cwd = action.cwd.as_ref().map_or(Ok(self.runner.cwd.clone()), |dir| self.directory(&lossless(dir)))?;
        Ok(match (&action.cmd, &action.argv) {
            (Some(string), None) => self.read_string(lossless(string), cwd),
            (None, Some(argv)) => {
                let argv: Vec<String> = argv.iter().map(lossless).collect();
                Command {
                    text: text::quote_all(&argv),
                    words: submitted::validate(&argv).map(|()| self.by_name(argv)),
                    cwd,
                }
            }
            _ => return Err(exit::Status(exit::BAD_JSON, "give either \"cmd\" or \"argv\"".into()).into()),
        })
    }

    fn read_string(&self, text: String, cwd: String) -> Command {
        let words = submitted::split(&text, self.gate.settings.handling.literal_operators);
        Command { words: words.map(|argv| self.by_name(argv)), text, cwd }
    }

    /// A tool's own path on the gate's PATH is as good as its name.
    fn by_name(&self, mut argv: Vec<String>) -> Vec<String> {
        let tool = [name(&argv[0]).to_owned()];
        if argv[0] != tool[0] && find_real(&self.gate.settings, &tool, None).is_ok_and(|real| real.path == argv[0]) {
            argv.splice(..1, tool);
        }
        argv
    }

    /// A directory of the submitter's choosing. An earlier action may be about to make it.
    fn directory(&self, dir: &str) -> Result<String> {
        let real = to_text(files::real(&to_path(&join(&self.runner.cwd, dir)))?);
        let places = &self.book.policy.places;
        let workspaces = places.roots.iter().filter(|(_, place)| *place == Place::Workspace).map(|(root, _)| root);
        let is_inside = workspaces.chain([&self.runner.cwd]).any(|root| is_within(&real, root))
            && places.jails.iter().all(|(_, roots)| roots.iter().any(|root| is_within(&real, root)));
        ensure!(
            is_inside,
            exit::Status(exit::DENIED, format!("the directory {real} lies outside the workspace or the jail"))
        );
        Ok(real)
    }

    fn judge(&self, command: &Command) -> Result<Decision> {
        Ok(judge(&self.book, &Machine, command.call(self.runner.entrance))?)
    }

    fn caller(&self, is_patient: bool) -> InRun<'_> {
        InRun { submitter: self.submitter, run: &self.runner.run, is_patient }
    }

    /// Admits the command and runs it. With `room`, up to that much of each stream is kept; without, it is passed on.
    fn perform(&self, command: &Command, is_patient: bool, room: Option<u64>) -> Result<Report> {
        let caller = self.caller(is_patient);
        let entrance = self.runner.entrance;

        let Ok(argv) = &command.words else {
            let attempt = Attempt { call: command.call(entrance), real: None, dropped: &[] };
            let Verdict { decision, outcome, result, .. } =
                admit(self.gate, &self.book, &Backend::of(&self.gate.settings), &caller, &attempt)?;
            return Ok(Report { outcome, stop: result.err(), ..Report::of(command, decision) });
        };
        let mut variables = Variables::inherited();
        self.runner.spec.enter(&self.gate.dir, &self.runner.run, &mut variables);
        variables.set("PWD", &command.cwd);
        let real = find_real(&self.gate.settings, argv, Some(&command.cwd));
        let launch = Launch { argv, cwd: Some(&command.cwd), real, variables, entrance, default_cwd: None };
        let Verdict { decision, outcome, request, result, .. } = launch.admit(self.gate, &self.book, &caller)?;
        let report = Report { outcome, request, ..Report::of(command, decision) };
        let admitted = match result {
            Ok(admitted) => admitted,
            Err(stop) => return Ok(Report { stop: Some(stop), ..report }),
        };
        self.submitter.begins(&command.shown());
        let limits =
            self.runner.limits.and(Limits::of(&self.gate.settings, &argv[0])).and(Limits { time: None, bytes: room });
        Ok(match limited::submit(self.gate, admitted, &command.cwd, limits, room.is_some(), &caller) {
            Ok(ran) => Report { notes: ran.notes(limits), ran: Some(ran), ..report },
            Err(stop) => Report { outcome: Outcome::ExecFailed, stop: Some(stop), ..report },
        })
    }
}

/// The submitter, as the caller of one command.
struct InRun<'c> {
    submitter: &'c dyn Submitter,
    run: &'c str,
    /// Otherwise a request is filed and left.
    is_patient: bool,
}

impl Caller for InRun<'_> {
    fn run(&self) -> Option<String> {
        Some(self.run.into())
    }

    fn tell(&self, line: &str) {
        self.submitter.tell(line);
    }

    fn interruption(&self) -> Option<Signal> {
        self.submitter.interruption()
    }

    fn waits_for(&self, id: &str, is_watched: bool) {
        self.submitter.waits_for(id, is_watched);
    }

    fn patience(&self, by_policy: Duration) -> (Duration, bool) {
        if self.is_patient { self.submitter.patience(by_policy) } else { (Duration::ZERO, false) }
    }

    fn confirm(&self, request: &Request, is_open: &mut dyn FnMut() -> bool) -> Option<(Answer, &'static str)> {
        self.is_patient.then(|| self.submitter.confirm(request, is_open))?
    }
}
