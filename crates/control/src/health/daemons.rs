//! Whether an agent's shared daemon is running, and what that means for this gate.

use std::fs;

use serde::Deserialize;
use shimgate_compile::{Agent, Daemon};
use shimgate_gate::{layout, process, to_path};

use super::{Finding, Grade, Subject};
use crate::BUILTIN;
use crate::agents::daemons::current_value;
use crate::spec::PolicySpec;

const CHECK: &str = "agent daemon";

#[derive(Deserialize)]
struct PidFile {
    pid: u32,
}

/// The gate's own agent always gets a finding. Another gets one only while its daemon runs.
pub fn check(policy_spec: &PolicySpec, subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for agent in Agent::all(BUILTIN) {
        let agent = agent.moved(&policy_spec.moves);
        let Some(daemon) = &agent.daemon else { continue };
        let is_gates_agent = policy_spec.agent.as_ref() == Some(&agent.name);
        let is_kept_off = match subject {
            Subject::Run(_) => true,
            Subject::Enclosing(_) | Subject::Lasting(_) => {
                current_value(daemon).is_some_and(|value| daemon.is_kept_off_by(&value))
            }
        };
        let name = &agent.name;
        let remedy = format!("start {name} with `gatectl run`, or set {}='{}'", daemon.variable, daemon.value);
        match running(daemon, &policy_spec.homes.home) {
            Some(pid) if is_kept_off => {
                let message =
                    format!("{name}'s is running (pid {pid}). This gate's sessions stay off it; {}", fate(pid));
                findings.push(Finding::new(CHECK, Grade::Warn, message, format!("`{}` ends it", daemon.stop)));
            }
            Some(pid) => {
                let grade = if is_gates_agent { Grade::Fail } else { Grade::Warn };
                let message =
                    format!("{name}'s is running (pid {pid}), and can take commands out of this gate; {}", fate(pid));
                findings.push(Finding::new(CHECK, grade, message, remedy));
            }
            None if !is_gates_agent => {}
            None if is_kept_off => {
                findings.push(Finding::ok(CHECK, format!("none found, and {name} is kept from starting or using one")));
            }
            None => {
                let message = format!("none found, but nothing keeps {name} from starting one, or using a later one");
                findings.push(Finding::new(CHECK, Grade::Warn, message, remedy));
            }
        }
    }
    findings
}

/// The daemon's pid, unless its file is only left over.
fn running(daemon: &Daemon, home: &str) -> Option<u32> {
    let bytes = fs::read(to_path(&Agent::fill(&daemon.pid_file, home))).ok()?;
    let PidFile { pid } = serde_json::from_slice(&bytes).ok()?;
    process::listed(pid, "cmdline").contains(&daemon.argument).then_some(pid)
}

/// Says what becomes of the commands that the daemon runs.
fn fate(pid: u32) -> String {
    let variables = process::listed(pid, "environ");
    if variables.is_empty() {
        return "the sessions that it serves are gated only if it was started in a gate".into();
    }
    let prefix = format!("{}=", layout::RUN_VARIABLE);
    match variables.iter().find_map(|entry| entry.strip_prefix(&prefix)) {
        Some(run) => format!("it was started in run {run}, whose policy holds for every session that it serves"),
        None => "it was started outside any run, so the sessions that it serves are not supervised".into(),
    }
}
