//! Calls that every gate denies, and that do nothing where no gate is: a tool with an option that it does not have.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use shimgate_compile::setup;
use shimgate_engine::CANARY;
use shimgate_gate::{Stop, layout, to_path, to_text};

use super::{Finding, Grade, Subject};
use crate::BUILTIN;
use crate::gates::sdk;
use crate::spec::GateSpec;

const BY_NAME: &str = "by name";

/// One way in which an agent may reach a tool.
struct Route<'r> {
    name: &'static str,
    shell: &'static str,
    flags: &'static str,
    /// The script gets `program` as `$0`, the canary as `$1`, and a directory that holds the tool as `$2`.
    script: &'static str,
    program: &'r str,
}

pub(super) struct Ran {
    status: Option<i32>,
    pub output: String,
    pub errors: String,
}

/// Runs a shell as an agent in this gate would.
pub(super) fn call(spec: &GateSpec, subject: &Subject, shell: &str, arguments: &[&str]) -> Result<Ran> {
    let mut command = Command::new(shell);
    match subject {
        Subject::Lasting(dir) => {
            command.env("PATH", to_path(&spec.search_path(dir)));
        }
        Subject::Enclosing(_) => {}
        Subject::Run(starter) => {
            command = Command::new(&starter[0]);
            command.args(&starter[1..]).arg(shell);
        }
    }
    command.args(arguments.iter().map(|word| to_path(word))).stdin(Stdio::null());
    let output = command.output().with_context(|| format!("cannot run {shell}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ok(Ran { status: output.status.code(), output: text(&output.stdout), errors: text(&output.stderr) })
}

/// The real program of `tool`, if the gate is meant to cover it.
fn gated(spec: &GateSpec, tool: &str) -> Option<PathBuf> {
    let is_among = |tools: &Vec<String>| tools.iter().any(|listed| listed == tool);
    if is_among(&spec.except) || !spec.tools.as_ref().is_none_or(is_among) {
        return None;
    }
    let mut pinned = spec.android_sdk.iter().flat_map(|sdk| sdk::gated_tools(sdk));
    match pinned.find(|(name, _)| name == tool) {
        Some((_, path)) => Some(to_path(&path)),
        None => spec.on_real_path(tool),
    }
}

pub fn routes(spec: &GateSpec, subject: &Subject) -> Result<Vec<Finding>> {
    let usual = setup(BUILTIN).canary_tools;
    let mut tools = usual.iter().chain(spec.tools.iter().flatten());
    let Some((tool, real)) = tools.find_map(|tool| Some((tool, gated(spec, tool)?))) else {
        let message = "none of this gate's tools is installed";
        return Ok(vec![Finding::new(BY_NAME, Grade::Fail, message, "install one, and try again")]);
    };
    // To a gate, an activated venv is a directory of programs in front of PATH.
    let venv = tempfile::tempdir()?;
    std::os::unix::fs::symlink(&real, venv.path().join(tool))?;
    let real = to_text(real);
    let venv_path = to_text(venv.path());
    let login = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let by_name = Route { name: BY_NAME, shell: "/bin/sh", flags: "-c", script: r#""$0" "$1""#, program: tool };
    let by_path = Route { name: "absolute path", program: &real, ..by_name };
    let by_login = Route { name: "login shell", shell: login, flags: "-lc", ..by_name };
    let by_venv = Route { name: "venv", script: r#"PATH=$2:$PATH; "$0" "$1""#, ..by_name };

    let mut findings = Vec::new();
    for route in [by_name, by_path, by_login, by_venv] {
        let ran = call(spec, subject, route.shell, &[route.flags, route.script, route.program, CANARY, &venv_path])?;
        if ran.errors.contains("canary (floor)") {
            findings.push(Finding::ok(route.name, format!("gated: `{}` was stopped, and logged", route.program)));
        } else if ran.status == Some(Stop::GATE_FAILED.into()) {
            findings.push(Finding::new(
                route.name,
                Grade::Fail,
                ran.errors.trim(),
                "every call fails until that is mended",
            ));
            break;
        } else {
            findings.push(not_gated(spec, &route));
        }
    }
    Ok(findings)
}

fn not_gated(spec: &GateSpec, route: &Route) -> Finding {
    let message = format!("NOT gated: `{}` ran", route.program);
    if route.name == BY_NAME {
        let advice = format!("put the gate's `{}` first on PATH, and run `gatectl sync`", layout::BIN);
        return Finding::new(route.name, Grade::Fail, message, advice);
    }
    let grade = if spec.is_supervised { Grade::Fail } else { Grade::Warn };
    Finding::new(route.name, grade, message, "start the agent with `gatectl run --supervise`")
}

pub fn loops(spec: &GateSpec, subject: &Subject) -> Result<Vec<Finding>> {
    let mut suspects = setup(BUILTIN).often_shimmed;
    suspects.retain(|tool| gated(spec, tool).is_some_and(|real| is_script(&real) || real.is_symlink()));
    let mut findings = Vec::new();
    for tool in &suspects {
        let ran = call(spec, subject, "/bin/sh", &["-c", r#""$0" --version"#, tool])?;
        if let Some(line) = ran.errors.lines().find(|line| line.contains("shim loop")) {
            let advice = format!("put the real `{tool}` on PATH behind that shim, or give --except {tool}");
            findings.push(Finding::new("shim loops", Grade::Fail, line, advice));
        }
    }
    if findings.is_empty() {
        findings.push(Finding::ok("shim loops", format!("none, in {} tool(s) that may be shims", suspects.len())));
    }
    Ok(findings)
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}
