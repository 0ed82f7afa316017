//! Who issues a call under supervision, given what the process that makes it was started as.

use super::{Place, Places, Programs, ShellInput};
use crate::model::Origin;
use crate::{path, pattern};

/// What a process is to the calls that it makes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProcessRole {
    /// It only starts the agent, as `npx` does.
    Launcher,
    /// The script that was launched. Its calls are the agent's commands, and what it execs in its own place is the agent.
    AgentScript,
    /// The agent itself, or a shell that it keeps and feeds. Each call that it makes is a command of its own.
    Agent,
    /// It is a part of one command, and its calls have this origin.
    Within(Origin),
}

impl ProcessRole {
    /// The origin of what the process does by itself, such as a connection.
    pub fn origin(self) -> Origin {
        if let ProcessRole::Within(origin) = self { origin } else { Origin::Agent }
    }
}

/// What is known of the agent of one run.
#[derive(Default)]
pub struct OriginRules {
    /// Patterns for the names of its programs.
    pub names: Vec<String>,
    /// The tools that it starts for itself.
    pub housekeeping: Vec<String>,
    pub launchers: Vec<String>,
}

/// A call that has been admitted.
#[derive(Clone, Copy)]
pub struct Started<'s> {
    pub argv: &'s [String],
    pub origin: Origin,
    /// See [`crate::Decision::runs_file`].
    pub runs_file: bool,
    /// The process that made it had a role of its own, and was not forked for it.
    pub replaces_caller: bool,
}

impl OriginRules {
    /// The role of the program that the operator launched.
    pub fn of_launched(&self, programs: &Programs, argv: &[String]) -> ProcessRole {
        if self.launchers.iter().any(|launcher| launcher == path::name(&argv[0])) {
            ProcessRole::Launcher
        } else if matches!(programs.shell_input(argv), Some(ShellInput::Text(_) | ShellInput::Stream)) {
            ProcessRole::Agent
        } else {
            ProcessRole::AgentScript
        }
    }

    pub fn origin(&self, caller: ProcessRole, argv: &[String]) -> Origin {
        match caller {
            ProcessRole::Within(origin) => origin,
            ProcessRole::Launcher => Origin::Agent,
            _ if self.housekeeping.iter().any(|tool| tool == path::name(&argv[0])) => Origin::Housekeeping,
            ProcessRole::Agent | ProcessRole::AgentScript => Origin::Agent,
        }
    }

    /// The role of the process once its call has started.
    pub fn after(&self, programs: &Programs, caller: ProcessRole, call: Started) -> ProcessRole {
        let shell = programs.shell_input(call.argv);
        match caller {
            _ if call.origin != Origin::Agent => ProcessRole::Within(call.origin),
            _ if self.starts_agent(programs, caller, call.argv) => ProcessRole::Agent,
            ProcessRole::Launcher if matches!(shell, Some(ShellInput::Text(_))) => ProcessRole::Launcher,
            ProcessRole::Launcher => self.of_launched(programs, call.argv),
            ProcessRole::AgentScript if call.replaces_caller => self.of_launched(programs, call.argv),
            ProcessRole::Agent | ProcessRole::AgentScript if shell == Some(ShellInput::Stream) => ProcessRole::Agent,
            _ if call.runs_file && !wraps_text(programs, call.argv) => ProcessRole::Within(Origin::Program),
            _ => ProcessRole::Within(Origin::Agent),
        }
    }

    /// Whether the call is no command, but the agent starting itself again. Some do that through their interpreter.
    pub fn starts_agent(&self, programs: &Programs, caller: ProcessRole, argv: &[String]) -> bool {
        !matches!(caller, ProcessRole::Within(_)) && self.own_file(argv).is_some() && !wraps_text(programs, argv)
    }

    /// Whether the agent's file in `argv` lies where the model does not routinely write, and so cannot be its work.
    pub fn is_installed(&self, places: &Places, argv: &[String]) -> bool {
        let is_out_of_reach = |file: &String| {
            file.starts_with('/') && !matches!(places.of(&path::lexical(file)), Place::Workspace | Place::Temp)
        };
        self.own_file(argv).is_some_and(is_out_of_reach) && (!argv[0].contains('/') || is_out_of_reach(&argv[0]))
    }

    /// The program, or the script that it is given, if that has one of the agent's names.
    fn own_file<'a>(&self, argv: &'a [String]) -> Option<&'a String> {
        let script = argv.iter().skip(1).find(|word| !word.starts_with('-')).filter(|word| word.starts_with('/'));
        let is_named = |file: &&String| {
            pattern::matches_any(&self.names, path::name(file)) || pattern::matches_any(&self.names, file)
        };
        argv.first().into_iter().chain(script).find(is_named)
    }
}

/// Whether a shell with its text stands among the arguments, as it does for an agent's sandbox.
fn wraps_text(programs: &Programs, argv: &[String]) -> bool {
    (1..argv.len()).any(|at| matches!(programs.shell_input(&argv[at..]), Some(ShellInput::Text(_))))
}

#[cfg(test)]
mod tests {
    use Origin::{Housekeeping, Program};
    use ProcessRole::{Agent, AgentScript, Launcher, Within};

    use super::*;

    #[test]
    fn a_process_stands_as_its_call_made_it() {
        let programs = Programs::with_shells("sh");
        let rules =
            OriginRules { names: vec!["bot".into()], housekeeping: vec!["git".into()], launchers: vec!["npx".into()] };
        let in_command = Within(Origin::Agent);
        for (caller, line, runs_file, replaces_caller, expected) in [
            (Agent, "sh -c text", false, false, in_command),
            (Agent, "sh", false, false, Agent),
            (Agent, "make", true, true, Within(Program)),
            (Agent, "/usr/bin/git status", false, false, Within(Housekeeping)),
            (Agent, "node --flag /opt/bot", true, false, Agent),
            (Agent, "bot --sandbox -- sh -c text", false, false, in_command),
            (in_command, "./sandbox sh -c text", true, true, in_command),
            (AgentScript, "python bot.py", true, true, AgentScript),
            (AgentScript, "python tidy.py", true, false, Within(Program)),
            (Launcher, "sh -c text", false, false, Launcher),
            (Launcher, "python bot.py", true, false, AgentScript),
            (in_command, "git status", false, false, in_command),
            (in_command, "sh", false, false, in_command),
            (in_command, "sh script", true, true, Within(Program)),
            (Within(Program), "sh -c text", false, false, Within(Program)),
            (Within(Housekeeping), "make", true, false, Within(Housekeeping)),
        ] {
            let argv: Vec<String> = line.split(' ').map(String::from).collect();
            let call = Started { argv: &argv, origin: rules.origin(caller, &argv), runs_file, replaces_caller };
            assert_eq!(rules.after(&programs, caller, call), expected, "{line} from {caller:?}");
        }
    }
}
