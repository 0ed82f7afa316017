//! Calls that every gate denies, and that do nothing where no gate is: a tool with an option that it does not have.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use shimgate_control::gates::{links, sdk};
use shimgate_control::spec::GateSpec;
use shimgate_engine::CANARY;
use shimgate_gate::{Stop, layout, to_path, to_text};

use super::{Finding, Grade};

/// Tools that version managers and compiler caches stand in front of.
const OFTEN_SHIMMED: [&str; 7] = ["python3", "python", "node", "ruby", "cc", "gcc", "git"];

pub enum Subject {
    Lasting(PathBuf),
    Enclosing(PathBuf),
    /// The options for `gatectl run`.
    Run(Vec<OsString>),
}

impl Subject {
    pub fn dir(&self) -> Option<&Path> {
        if let Subject::Lasting(dir) | Subject::Enclosing(dir) = self { Some(dir) } else { None }
    }

    /// Runs a shell as an agent in this gate would. Gives its status and what it said.
    fn call(&self, spec: &GateSpec, words: &[&str]) -> Result<(Option<i32>, String)> {
        let mut command = Command::new(if self.dir().is_some() { words[0].into() } else { std::env::current_exe()? });
        match self {
            Subject::Lasting(dir) => drop(command.env("PATH", to_path(&spec.search_path(dir)))),
            Subject::Enclosing(_) => {}
            Subject::Run(options) => drop(command.args(["run", "--quiet"]).args(options).args(["--", words[0]])),
        }
        let ran = command.args(words[1..].iter().map(|word| to_path(word))).stdin(Stdio::null()).output();
        let ran = ran.with_context(|| format!("cannot run {}", words[0]))?;
        Ok((ran.status.code(), String::from_utf8_lossy(&ran.stderr).into_owned()))
    }
}

/// The real program of `tool`, if the gate is meant to cover it.
fn gated(spec: &GateSpec, tool: &str) -> Option<PathBuf> {
    let pinned = spec.android_sdk.iter().flat_map(|sdk| sdk::gated_tools(sdk)).filter(|(name, _)| name == tool);
    let on_path = spec.real_path.iter().map(|directory| to_path(directory).join(tool));
    let is_among = |tools: &Vec<String>| tools.iter().any(|own| own == tool);
    let real = pinned.map(|(_, path)| to_path(&path)).chain(on_path).find(|path| links::is_program(path));
    real.filter(|_| !is_among(&spec.except) && spec.tools.as_ref().is_none_or(is_among))
}

pub fn routes(spec: &GateSpec, subject: &Subject) -> Result<Vec<Finding>> {
    let mut tools = ["git", "ls", "adb", "curl"].into_iter().chain(spec.tools.iter().flatten().map(String::as_str));
    let Some((tool, real)) = tools.find_map(|tool| Some((tool, gated(spec, tool)?))) else {
        return Ok(vec![Finding::new(
            "by name",
            Grade::Fail,
            "none of this gate's tools is installed",
            "install one, and try again",
        )]);
    };
    // To a gate, an activated venv is a directory of programs in front of PATH.
    let venv = tempfile::tempdir()?;
    std::os::unix::fs::symlink(&real, venv.path().join(tool))?;
    let real = to_text(real);
    let venv_path = to_text(venv.path());
    let login = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let routes = [
        ("by name", ["/bin/sh", "-c", r#""$0" "$1""#, tool]),
        ("absolute path", ["/bin/sh", "-c", r#""$0" "$1""#, &real]),
        ("login shell", [login, "-lc", r#""$0" "$1""#, tool]),
        ("venv", ["/bin/sh", "-c", r#"PATH=$2:$PATH; "$0" "$1""#, tool]),
    ];
    let mut findings = Vec::new();
    for (route, words) in routes {
        let (status, said) = subject.call(spec, &[&words[..], &[CANARY, &venv_path]].concat())?;
        findings.push(match status.map(|status| status as u8) {
            _ if said.contains("canary (floor)") => {
                Finding::ok(route, format!("gated: `{}` was stopped, and logged", words[3]))
            }
            Some(Stop::GATE_FAILED) => {
                findings.push(Finding::new(route, Grade::Fail, said.trim(), "every call fails until that is mended"));
                break;
            }
            _ if route == "by name" => {
                let advice = format!("put the gate's `{}` first on PATH, and run `gatectl sync`", layout::BIN);
                Finding::new(route, Grade::Fail, format!("NOT gated: `{tool}` ran"), advice)
            }
            _ => Finding::new(
                route,
                if spec.is_supervised { Grade::Fail } else { Grade::Warn },
                format!("NOT gated: `{}` ran", words[3]),
                "start the agent with `gatectl run --supervise`",
            ),
        });
    }
    Ok(findings)
}

pub fn loops(spec: &GateSpec, subject: &Subject) -> Result<Vec<Finding>> {
    let is_script = |path: &PathBuf| {
        let mut start = [0; 2];
        std::fs::File::open(path).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start)).is_ok()
            && start == *b"#!"
    };
    let suspects = Vec::from_iter(
        OFTEN_SHIMMED
            .into_iter()
            .filter(|tool| gated(spec, tool).is_some_and(|real| is_script(&real) || real.is_symlink())),
    );
    let mut findings = Vec::new();
    for tool in &suspects {
        let (_, said) = subject.call(spec, &["/bin/sh", "-c", r#""$0" --version"#, tool])?;
        if let Some(line) = said.lines().find(|line| line.contains("shim loop")) {
            let advice = format!("put the real `{tool}` on PATH behind that shim, or give --except {tool}");
            findings.push(Finding::new("shim loops", Grade::Fail, line, advice));
        }
    }
    if findings.is_empty() {
        findings.push(Finding::ok("shim loops", format!("none, in {} tool(s) that may be shims", suspects.len())));
    }
    Ok(findings)
}
