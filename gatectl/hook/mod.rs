//! `gatectl hook`: an agent's pre-tool hook. It sees the whole command line, before any shell does.

mod config;

use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use nix::sys::stat::{FileStat, SFlag, fstat};
use serde::Deserialize;
use serde_json::{Value, json};
use shimgate_compile::{Agent, Hook};
use shimgate_engine::{Call, Input, path, text};
use shimgate_gate::desk::Desk;
use shimgate_gate::{Attempt, Caller, Gate, Machine, Stop, ThisProcess, admit, handover, to_path, to_text};

use crate::gates::{self, PlanOptions};
use crate::recipe::{BUILTIN, GateOptions};
use crate::{exit, input, known, print_json, warn};

const MOST_BYTES: u64 = 16 << 20;
/// An agent runs the command anyway if its hook times out, which by default is after a minute.
const MOST_PATIENCE: Duration = Duration::from_secs(45);

#[derive(clap::Args)]
pub struct Args {
    /// claude, codex or gemini
    #[arg(value_name = "AGENT")]
    name: String,
    /// Print the config to add. It is also printed when standard input is a terminal or /dev/null
    #[arg(long)]
    print_config: bool,
    /// Merge that config into the agent's own file
    #[arg(long, conflicts_with = "print_config")]
    install: bool,
    #[command(flatten)]
    options: GateOptions,
}

#[derive(Deserialize)]
struct Payload {
    session_id: Option<String>,
    cwd: Option<String>,
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
}

pub fn run(mut args: Args) -> Result<u8> {
    let agent = Agent::named(BUILTIN, &args.name).map_err(exit::usage)?;
    let hook = agent
        .hook
        .as_ref()
        .ok_or_else(|| exit::usage(format!("{} has no such hook; use `gatectl run`", agent.name)))?;
    if args.install {
        return config::install(hook, &config::entry(&agent, hook, &args.options)?);
    }
    let is_device = |input: FileStat| SFlag::from_bits_truncate(input.st_mode) & SFlag::S_IFMT == SFlag::S_IFCHR;
    if args.print_config || fstat(io::stdin()).is_ok_and(is_device) {
        warn(format!("add this to {}, or let `gatectl hook {} --install` merge it", hook.config, agent.name));
        writeln!(io::stdout(), "{:#}", json!({"hooks": {&hook.event: [config::entry(&agent, hook, &args.options)?]}}))?;
        return Ok(exit::OK);
    }
    // A hook that fails lets the command run, so every failure has to be a denial.
    let refusal = hook.deny.clone();
    std::panic::set_hook(Box::new(move |panic| {
        let _ = deny(&refusal, &Stop::failure(format!("the gate has a bug: {panic}")).text());
        std::process::exit(exit::OK.into())
    }));
    args.options.agent = Some(agent.name.clone());
    let stop = input::whole("-".as_ref(), MOST_BYTES).and_then(|(_, bytes)| decide(hook, &bytes, args.options));
    let stop = stop.unwrap_or_else(|error| Some(Stop::failure(format!("{error:#}")).text()));
    stop.map_or(Ok(()), |message| deny(&hook.deny, &message))?;
    Ok(exit::OK)
}

fn deny(template: &str, message: &str) -> io::Result<()> {
    let reply = template.replace("\"REASON\"", &json!(message.trim_end()).to_string());
    print_json(&serde_json::from_str::<Value>(&reply)?)
}

struct Asker {
    this: ThisProcess,
    session: Option<String>,
}

impl Caller for Asker {
    fn run(&self) -> Option<String> {
        self.this.run().or(self.session.clone())
    }

    fn interruption(&self) -> Option<Signal> {
        self.this.interruption()
    }

    fn patience(&self, by_policy: Duration) -> (Duration, bool) {
        (by_policy.min(MOST_PATIENCE), false)
    }
}

/// What the agent is told, if the command is not to run. An allowed one gets no reply, so its own checks still apply.
fn decide(hook: &Hook, payload: &[u8], options: GateOptions) -> Result<Option<String>> {
    let payload: Payload = serde_json::from_slice(payload).context("the hook's input cannot be read")?;
    if payload.tool_name != hook.tool {
        return Ok(None);
    }
    let line = match &payload.tool_input["command"] {
        Value::String(line) => line.clone(),
        words => text::quote_all(&Vec::<String>::deserialize(words).context("the hook's input has no command")?),
    };
    let line = text::from_bytes(line.as_bytes());
    let own = hook.directory.iter().find_map(|key| payload.tool_input[key].as_str()).unwrap_or(".");
    let session = payload.cwd.or_else(|| Machine.cwd());
    let cwd = session.as_ref().and_then(|session| to_path(&path::join(session, own)).canonicalize().ok()).map(to_text);

    let mut said = unnamed_file()?;
    if let Some(result) =
        handover::ask_for_line(&line, cwd.as_deref().unwrap_or_default(), std::os::fd::AsRawFd::as_raw_fd(&said))
    {
        let mut message = String::new();
        said.rewind().and_then(|()| said.read_to_string(&mut message))?;
        return Ok(result.err().map(|stop| message + &stop.text()));
    }
    // Inside a gate it is that gate which asks, so that the hook and the links share their grants.
    let gate = match known::enclosing().filter(|_| known::is_inside_one()) {
        Some(dir) => Gate::open(&dir, gates::BUILD)?,
        None => {
            // The workspace is the one that the agent was started in, wherever it has moved since.
            let project = hook.project.iter().find_map(std::env::var_os).map(to_text).or(session);
            let _ = project.map(|project| std::env::set_current_dir(to_path(&project)));
            PlanOptions::from(options).plan()?.open_shared()?
        }
    };
    let attempt =
        Attempt { call: Call::new(Input::Line(&line), cwd.as_deref()), real: None, dropped: &[], via: Some("hook") };
    let asker = Asker { this: ThisProcess::default(), session: payload.session_id };
    let verdict = admit(&gate, &gate.rulebook()?, &Desk::of(&gate.settings), &asker, &attempt);
    Ok(verdict.and_then(|verdict| verdict.result).err().map(|stop| stop.text()))
}

/// In memory where that can be, since an agent's sandbox may leave no directory writable.
fn unnamed_file() -> std::io::Result<std::fs::File> {
    #[cfg(target_os = "linux")]
    return Ok(nix::sys::memfd::memfd_create("stop", nix::sys::memfd::MFdFlags::MFD_CLOEXEC)?.into());
    #[cfg(not(target_os = "linux"))]
    tempfile::tempfile()
}
