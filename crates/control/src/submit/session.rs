//! Reading, judging and running submitted commands under one version of the policy.

use std::time::Duration;

use anyhow::{Result, bail};
use nix::sys::signal::Signal;
use shimgate_engine::path::{join, name};
use shimgate_engine::{Action, Call, Decision, Entrance, Rulebook, submitted, text};
use shimgate_gate::approval::{Answer, Request};
use shimgate_gate::backend::Backend;
use shimgate_gate::event::Outcome;
use shimgate_gate::limited::{self, Limits};
use shimgate_gate::undo::{self, AgentCommand, Belonging, Provenance};
use shimgate_gate::{
    Attempt, Caller, Gate, Launch, Machine, Patience, Variables, Verdict, admit, explain, find_real, process, to_path,
    to_text,
};
use shimgate_undo::Owner;

use super::{Report, Runner, Step, Submitter};
use crate::BadInput;
use crate::disk::files;

pub struct Session<'s> {
    pub(super) runner: &'s Runner,
    pub(super) gate: &'s Gate,
    pub(super) book: Rulebook<'s>,
    pub(super) submitter: &'s dyn Submitter,
}

/// A submitted command that has been read.
pub struct Command {
    /// The command as it was submitted.
    pub(super) text: String,
    pub(super) words: Result<Vec<String>, submitted::Error>,
    pub(super) cwd: String,
    /// See [`Call::default_cwd`].
    default_cwd: Option<String>,
}

impl Command {
    pub(super) fn call(&self, entrance: Entrance) -> Call<'_> {
        let action = match &self.words {
            Ok(argv) => Action::Exec(argv),
            Err(error) => Action::Unsplit(&self.text, error),
        };
        Call { default_cwd: self.default_cwd.as_deref(), ..Call::new(action, Some(&self.cwd), entrance) }
    }

    fn shown(&self) -> String {
        self.words.as_ref().map_or_else(|_| explain::shown(&self.text), |argv| explain::command(argv))
    }
}

impl Session<'_> {
    pub fn read(&self, step: &Step) -> Result<Command> {
        let lossless = |string: &String| text::from_bytes(string.as_bytes());
        let mut command = match (&step.cmd, &step.argv) {
            (Some(string), None) => self.read_string(lossless(string)),
            (None, Some(argv)) => self.read_words(argv.iter().map(lossless).collect()),
            _ => bail!(BadInput::Malformed("give either \"cmd\" or \"argv\"".into())),
        };
        if let Some(dir) = &step.cwd {
            // The directory need not exist, since an earlier action may be about to make it.
            command.cwd = to_text(files::real(&to_path(&join(&self.runner.cwd, &lossless(dir))))?);
            command.default_cwd = Some(self.runner.cwd.clone());
        }
        Ok(command)
    }

    pub fn read_string(&self, text: String) -> Command {
        let words = submitted::split(&text, self.gate.settings.handling.literal_operators);
        self.command(text, words)
    }

    fn read_words(&self, argv: Vec<String>) -> Command {
        let text = text::quote_all(&argv);
        self.command(text, submitted::validate(&argv).map(|()| argv))
    }

    fn command(&self, text: String, words: Result<Vec<String>, submitted::Error>) -> Command {
        Command { text, words: words.map(|argv| self.by_name(argv)), cwd: self.runner.cwd.clone(), default_cwd: None }
    }

    /// A tool's own path on the gate's PATH is as good as its name.
    fn by_name(&self, mut argv: Vec<String>) -> Vec<String> {
        let tool = [name(&argv[0]).to_owned()];
        if argv[0] != tool[0] && find_real(&self.gate.settings, &tool, None).is_ok_and(|real| real.path == argv[0]) {
            argv.splice(..1, tool);
        }
        argv
    }

    pub fn judge(&self, command: &Command) -> Result<Decision> {
        Ok(undo::foresee(&self.book, &Machine, command.call(self.runner.entrance))?)
    }

    pub(super) fn caller(&self, is_patient: bool) -> InRun<'_> {
        let owner = Owner::Process(process::name_of(std::process::id()).unwrap_or_default());
        InRun { submitter: self.submitter, run: &self.runner.run, is_patient, command: AgentCommand::new(owner) }
    }

    /// Admits the command and runs it. With `room`, up to that much of each stream is kept; without, it is passed on.
    pub fn perform(&self, command: &Command, is_patient: bool, room: Option<u64>) -> Result<Report> {
        let caller = self.caller(is_patient);
        let report = self.perform_as(&caller, command, room);
        // If this fails, the next checkpoint settles the command.
        let _ = caller.command.end(&Backend::of(&self.gate.settings));
        report
    }

    fn perform_as(&self, caller: &InRun, command: &Command, room: Option<u64>) -> Result<Report> {
        let entrance = self.runner.entrance;

        let Ok(argv) = &command.words else {
            let attempt = Attempt { call: command.call(entrance), real: None, dropped: &[] };
            let Verdict { decision, outcome, result, .. } =
                admit(self.gate, &self.book, &Backend::of(&self.gate.settings), caller, &attempt)?;
            return Ok(Report { outcome, stop: result.err(), ..Report::of(command, decision) });
        };
        let mut variables = Variables::inherited();
        self.runner.spec.enter(&self.gate.dir, &self.runner.run, &mut variables);
        variables.set("PWD", &command.cwd);
        let real = find_real(&self.gate.settings, argv, Some(&command.cwd));
        let launch = Launch {
            argv,
            cwd: Some(&command.cwd),
            real,
            variables,
            entrance,
            default_cwd: command.default_cwd.as_deref(),
        };
        let Verdict { decision, outcome, request, result, .. } = launch.admit(self.gate, &self.book, caller)?;
        let report = Report { outcome, request, ..Report::of(command, decision) };
        let admitted = match result {
            Ok(admitted) => admitted,
            Err(stop) => return Ok(Report { stop: Some(stop), ..report }),
        };
        self.submitter.begins(&command.shown());
        let limits =
            self.runner.limits.and(Limits::of(&self.gate.settings, &argv[0])).and(Limits { time: None, bytes: room });
        Ok(match limited::submit(self.gate, admitted, &command.cwd, limits, room.is_some(), caller) {
            Ok(ran) => Report { notes: ran.notes(limits), ran: Some(ran), ..report },
            Err(stop) => Report { outcome: Outcome::ExecFailed, stop: Some(stop), ..report },
        })
    }
}

/// The submitter, as the caller of one command.
pub(super) struct InRun<'c> {
    submitter: &'c dyn Submitter,
    run: &'c str,
    /// A caller that is not patient files its request and leaves.
    is_patient: bool,
    command: AgentCommand,
}

impl Caller for InRun<'_> {
    fn provenance(&self) -> Provenance<'_> {
        Provenance { belonging: Belonging::To(&self.command), ..Provenance::default() }
    }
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

    fn patience(&self, by_policy: Duration) -> Patience {
        if self.is_patient {
            self.submitter.patience(by_policy)
        } else {
            Patience { time: Duration::ZERO, waits_unwatched: false }
        }
    }

    fn confirm(&self, request: &Request, is_open: &mut dyn FnMut() -> bool) -> Option<(Answer, &'static str)> {
        if self.is_patient { self.submitter.confirm(request, is_open) } else { None }
    }
}
