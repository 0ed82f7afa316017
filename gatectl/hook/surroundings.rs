//! What a hook finds out about the agent that has started it.

use std::path::Path;

use shimgate_compile::{Attach, Reply};
use shimgate_control::BUILTIN;
use shimgate_control::gates::registry;
use shimgate_control::hooks::payload::Payload;
use shimgate_control::spec::GateSpec;
use shimgate_engine::policy::hook;
use shimgate_gate::process;

/// The agent is the hook's parent, or that of a shell around the hook.
const SHELLS: [&str; 4] = ["sh", "dash", "bash", "zsh"];

/// Whether this run has attached a hook of its own to the agent. An installed one then stands back, or both would ask.
pub fn has_attached_hook(agent: &str) -> bool {
    let Some(program) = std::env::var_os(hook::VARIABLE) else { return false };
    let Some(gate) = Path::new(&program).parent().filter(|gate| registry::enclosing().as_deref() == Some(gate)) else {
        return false;
    };
    let is_gates_agent = GateSpec::read(gate).is_ok_and(|spec| spec.policy_spec.agent.as_deref() == Some(agent));
    let is_by_argument = Attach::all_of(BUILTIN, agent).iter().any(|way| !way.arguments.is_empty());
    is_gates_agent && !(is_by_argument && is_nested())
}

/// Whether the agent was started by another of its kind, whose arguments it then lacks.
fn is_nested() -> bool {
    let mut programs = process::ancestor_programs(std::process::id());
    programs.retain(|program| !SHELLS.contains(&program.as_str()));
    programs.split_first().is_none_or(|(agent, above)| above.contains(agent))
}

/// Whether the agent has a prompt of its own, and somebody is there to answer it.
pub fn can_ask(reply: &Reply, payload: &Payload) -> bool {
    let is_set = |assignment: &String| {
        assignment.split_once('=').is_some_and(|(name, value)| std::env::var(name).is_ok_and(|found| found == value))
    };
    reply.ask.is_some()
        && reply.ask_needs.iter().all(|key| payload.has(key))
        && !reply.unattended_variable.iter().any(is_set)
        && (reply.unattended_options.is_empty() || is_interactive(&reply.unattended_options))
}

fn is_interactive(unattended_options: &[String]) -> bool {
    let above = process::lineage(std::process::id()).into_iter().skip(1);
    let mut commands = above.map(|process| (process.pid, process::listed(process.pid, "cmdline")));
    let is_shell =
        |argv: &[String]| argv.first().is_some_and(|first| SHELLS.contains(&shimgate_engine::path::name(first)));
    let Some((agent, argv)) = commands.find(|(_, argv)| !is_shell(argv)) else { return false };
    let is_unattended = |word: &String| unattended_options.iter().any(|option| word.split('=').next() == Some(option));
    let input = std::fs::read_link(format!("/proc/{agent}/fd/0")).unwrap_or_default();
    let has_terminal = input.starts_with("/dev/pts") || input.to_string_lossy().starts_with("/dev/tty");
    has_terminal && !argv.iter().any(is_unattended)
}
