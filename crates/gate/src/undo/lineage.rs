//! With no supervisor, the processes above a call are all that says where it comes from.

use shimgate_engine::policy::{Place, ShellInput, is_plain_tool};
use shimgate_engine::{Action, Call, Entrance, Origin, Rulebook, judge, path};
use shimgate_undo::{Header, Owner, Running};

use crate::process::{self, Process};
use crate::{Machine, layout};

/// An older process is more likely an agent's session than one command of it.
const COMMAND_NANOSECONDS: i64 = 600_000_000_000;
const MOST_ANCESTORS: usize = 32;

pub(crate) struct Lineage {
    pub origin: Origin,
    /// When the nearest program above the call began, if that is surely one.
    pub program_since: Option<i64>,
    /// The call's own process, and then each above it.
    processes: Vec<Process>,
    /// The outermost process that is still part of the command, with its words. It is absent if that is the call itself.
    top: Option<(Process, Vec<String>)>,
}

/// What a process above the call is.
enum Ancestor {
    /// Shell text, or a tool such as `xargs`.
    Wrapper,
    /// A shell script, or a tool such as `make`.
    Program,
    /// An interpreter with a script of the workspace's. It may be an agent all the same, so nothing is spared on its account.
    Interpreter,
    Other,
}

fn classify(book: &Rulebook, argv: &[String]) -> Ancestor {
    match book.programs().shell_input(argv) {
        Some(ShellInput::Text(_)) => return Ancestor::Wrapper,
        Some(ShellInput::Script) => return Ancestor::Program,
        Some(ShellInput::Stream) => return Ancestor::Other,
        None if argv.is_empty() || path::name(&argv[0]) == "gatectl" => return Ancestor::Other,
        None => {}
    }
    let runs_file =
        judge(book, &Machine, Call::new(Action::Exec(argv), None, Entrance::Link)).is_ok_and(|own| own.runs_file);
    let is_of_project = |script: &String| !script.starts_with('/') || book.policy.places.of(script) == Place::Workspace;
    match (is_plain_tool(book, &argv[0]), runs_file) {
        (true, true) => Ancestor::Program,
        (true, false) => Ancestor::Wrapper,
        (false, true) if argv.get(1).is_some_and(is_of_project) => Ancestor::Interpreter,
        (false, _) => Ancestor::Other,
    }
}

impl Lineage {
    /// Outside a run there is no telling the agent from a program, so every call is the agent's.
    pub fn of(book: &Rulebook, pid: u32, run: Option<&str>) -> Lineage {
        let processes = process::lineage(pid);
        let marker = run.map(|run| format!("{}={run}", layout::RUN_VARIABLE));
        // The launched program is the first to have the run's variable.
        let is_in_run = |process: &Process| {
            marker.as_ref().is_none_or(|marker| process::listed(process.pid, "environ").contains(marker))
        };
        let mut lineage = Lineage { origin: Origin::Agent, program_since: None, processes: Vec::new(), top: None };
        for pair in processes.windows(2).skip(1).take(MOST_ANCESTORS) {
            let [ancestor, its_parent] = *pair else { break };
            let started = ancestor.start_time().unwrap_or(0);
            if shimgate_undo::now() - started > COMMAND_NANOSECONDS || !is_in_run(&its_parent) {
                break;
            }
            let argv = process::listed(ancestor.pid, "cmdline");
            let kind = classify(book, &argv);
            if run.is_some() && matches!(kind, Ancestor::Program | Ancestor::Interpreter) {
                lineage.origin = Origin::Program;
            }
            match kind {
                Ancestor::Program if run.is_some() => drop(lineage.program_since.get_or_insert(started)),
                Ancestor::Program | Ancestor::Wrapper => {}
                Ancestor::Interpreter | Ancestor::Other => break,
            }
            lineage.top = Some((ancestor, argv));
        }
        Lineage { processes, ..lineage }
    }

    /// The command that the call is part of, if one of `running` is.
    pub fn enclosing(&self, running: Vec<Running>, run: Option<&str>) -> Option<Running> {
        let names = Vec::from_iter(self.processes.iter().filter_map(|process| process.name()));
        let encloses = |command: &Running| match &command.owner {
            Owner::Process(owner) => names.contains(owner),
            Owner::Hook(_) => run.is_some() && command.header.run.as_deref() == run && !command.held.is_empty(),
        };
        running.into_iter().rfind(|command| command.header.ended.is_none() && encloses(command))
    }

    /// A new command for the call, and its words if they are not the call's own.
    pub fn new_command(&self) -> (Running, Option<&[String]>) {
        let process = self.top.as_ref().map(|(process, _)| process).or(self.processes.first());
        // With no `/proc` there is no name, and the command counts as running for some minutes.
        let owner = Owner::Process(process.and_then(|process| process.name()).unwrap_or_default());
        (Running::new(Header::new(None), owner), self.top.as_ref().map(|(_, argv)| &argv[..]))
    }
}
