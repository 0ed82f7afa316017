//! With no supervisor, the processes above a call are all that says where it comes from.

use shimgate_engine::catalog::Side;
use shimgate_engine::policy::{Place, ShellInput, is_plain_tool};
use shimgate_engine::{Action, Call, Entrance, Origin, Rulebook, judge, path};
use shimgate_undo::{Header, Owner, Running};

use super::admitted::Admitted;
use crate::process::{self, Process};
use crate::{Machine, layout, sys, to_text};

/// An older process is more likely an agent's session than one command of it.
const COMMAND_NANOSECONDS: i64 = 600_000_000_000;
const MOST_ANCESTORS: usize = 32;

pub(crate) struct Lineage {
    pub origin: Origin,
    pub is_vouched_for: bool,
    /// The outermost process that is known to be of the same command, however old.
    outermost: Option<Process>,
    /// When the nearest program above the call began, if that is surely one.
    pub program_since: Option<i64>,
    /// The call's own process, and then each above it.
    processes: Vec<Process>,
    /// The outermost process that is still part of the command, with its words. It is absent if that is the call itself.
    top: Option<(Process, Vec<String>)>,
}

/// What a process above the call is.
#[derive(Clone, Copy, PartialEq)]
enum Ancestor {
    /// Shell text, inline code, or a tool such as `xargs`.
    Wrapper,
    /// A shell script, or a tool such as `make`.
    Program,
    /// A program that sets work aside and puts it back.
    Restoring,
    /// An interpreter with a script of the workspace's. It may be an agent all the same, so nothing is spared on its account.
    Interpreter,
    Other,
}

impl Ancestor {
    fn runs_file(self) -> bool {
        matches!(self, Ancestor::Program | Ancestor::Restoring | Ancestor::Interpreter)
    }
}

fn classify(book: &Rulebook, argv: &[String]) -> Ancestor {
    let shell = book.programs().shell_input(argv);
    match shell {
        Some(ShellInput::Text(_)) => return Ancestor::Wrapper,
        Some(ShellInput::Stream) => return Ancestor::Other,
        None if argv.is_empty() || path::name(&argv[0]) == "gatectl" => return Ancestor::Other,
        _ => {}
    }
    let Ok(own) = judge(book, &Machine, Call::new(Action::Exec(argv), None, Entrance::Link)) else {
        return Ancestor::Other;
    };
    let is_of_project = |script: &String| !script.starts_with('/') || book.policy.places.of(script) == Place::Workspace;
    let is_interpreter = book.tool(Side::Host, &argv[0]).is_some_and(|tool| !tool.calls.is_empty());
    let has_inline_code = is_interpreter && argv.iter().any(|word| word == "-c" || word == "-e");
    match (is_plain_tool(book, &argv[0]), own.runs_file) {
        _ if own.starts_agent => Ancestor::Other,
        _ if own.vouches => Ancestor::Restoring,
        (_, true) if shell.is_some() => Ancestor::Program,
        (true, true) => Ancestor::Program,
        (true, false) => Ancestor::Wrapper,
        (false, true) if argv.get(1).is_some_and(is_of_project) => Ancestor::Interpreter,
        (false, false) if has_inline_code => Ancestor::Wrapper,
        (false, _) => Ancestor::Other,
    }
}

/// Some thousand records.
const TAIL_BYTES: u64 = 1 << 20;

/// A process's words. It can be given any name, as by `exec -a make bash`, so a shell or an interpreter goes by its file.
fn words_of(book: &Rulebook, process: Process) -> Vec<String> {
    let mut argv = process::listed(process.pid, "cmdline");
    let file = sys::process_program(process.pid).map(to_text).unwrap_or_default();
    if let Some(name) = argv.first_mut()
        && !book.programs().is_multicall(&file)
        && !(book.programs().is_shell(name) && book.programs().is_shell(&file))
    {
        *name = file;
    }
    argv
}

impl Lineage {
    /// Outside a run there is no telling the agent from a program, so every call is the agent's. With a `log`, what
    /// the processes were admitted as counts too.
    pub fn of(book: &Rulebook, pid: u32, run: Option<&str>, log: Option<&str>) -> Lineage {
        let processes = process::lineage(pid);
        let admitted = log.zip(run).and_then(|(log, _)| Admitted::read(log, TAIL_BYTES).ok()).unwrap_or_default();
        let marker = run.map(|run| format!("{}={run}", layout::RUN_VARIABLE));
        // The launched program is the first to have the run's variable.
        let is_in_run = |process: &Process| {
            marker.as_ref().is_none_or(|marker| process::listed(process.pid, "environ").contains(marker))
        };
        let mut lineage = Lineage {
            origin: Origin::Agent,
            is_vouched_for: false,
            outermost: None,
            program_since: None,
            processes: Vec::new(),
            top: None,
        };
        let mut is_in_command = true;
        for pair in processes.windows(2).take(MOST_ANCESTORS) {
            let [process, its_parent] = *pair else { break };
            if !is_in_run(&its_parent) {
                break;
            }
            let argv = if process.pid == pid { Vec::new() } else { words_of(book, process) };
            let now = if process.pid == pid { Ancestor::Wrapper } else { classify(book, &argv) };
            let earlier = || {
                admitted.calls_of(process, run).iter().map(|argv| classify(book, argv)).find(|kind| kind.runs_file())
            };
            let kind = if now.runs_file() { now } else { earlier().unwrap_or(now) };
            if kind == Ancestor::Other {
                break;
            } else if run.is_some() && kind.runs_file() && lineage.origin == Origin::Agent {
                (lineage.origin, lineage.is_vouched_for) = (Origin::Program, kind == Ancestor::Restoring);
            }
            lineage.outermost = Some(process);

            let started = process.start_time().unwrap_or(0);
            is_in_command &= kind != Ancestor::Interpreter && shimgate_undo::now() - started <= COMMAND_NANOSECONDS;
            if is_in_command && process.pid != pid {
                if run.is_some() && kind.runs_file() {
                    lineage.program_since.get_or_insert(started);
                }
                lineage.top = Some((process, argv));
            }
        }
        Lineage { processes, ..lineage }
    }

    pub fn outermost(&self) -> Option<Process> {
        self.outermost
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
