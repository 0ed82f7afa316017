//! From what an agent sends its hook to the gate's answer.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde::Deserialize;
use serde_json::Value;
use shimgate_compile::Hook;
use shimgate_control::BUILD;
use shimgate_control::gates::registry;
use shimgate_control::spec::{GateOptions, PolicyOptions};
use shimgate_engine::{Action, Call, Entrance, path, text};
use shimgate_gate::backend::Backend;
use shimgate_gate::{Attempt, Caller, Gate, Machine, Patience, Stop, ThisProcess, admit, handover, to_path, to_text};

use shimgate_gate::undo::{AgentCommand, Belonging, Provenance};
use shimgate_undo::{Owner, Running, Store};

use super::reply::Reply;
use super::transcript::Transcript;
use crate::ui::output::warn;

#[derive(Deserialize)]
struct Payload {
    session_id: Option<String>,
    /// The model can choose this, so it only says where the command runs.
    cwd: Option<String>,
    hook_event_name: Option<String>,
    tool_use_id: Option<String>,
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
}

impl Payload {
    fn line(&self) -> Result<String> {
        let line = match &self.tool_input["command"] {
            Value::String(line) => line.clone(),
            words => text::quote_all(&Vec::<String>::deserialize(words).context("the hook's input has no command")?),
        };
        ensure!(!line.contains('\0'), "the command holds a NUL, which no shell can be given");
        Ok(text::from_bytes(line.as_bytes()))
    }

    /// The directory that the command will run in, if it exists.
    fn directory(&self, hook: &Hook) -> Option<String> {
        let start = self.cwd.clone().or_else(|| Machine.cwd())?;
        let chosen = hook.directory.iter().find_map(|key| self.tool_input[key].as_str()).unwrap_or(".");
        to_path(&path::join(&start, chosen)).canonicalize().ok().map(to_text)
    }
}

/// The reason that the agent is given, if the command is not to run.
pub fn decide(
    hook: &Hook,
    payload: &[u8],
    options: PolicyOptions,
    reply: &Reply,
    transcript: &Transcript,
) -> Result<Option<String>> {
    let payload: Payload = serde_json::from_slice(payload).context("the hook's input cannot be read")?;
    if payload.tool_name != hook.tool {
        return Ok(None);
    }
    if payload.hook_event_name.as_ref().is_some_and(|event| hook.end_events.contains(event)) {
        // The command has run, so there is nothing to deny. The next checkpoint makes up for a failure.
        let _ = note_end(hook, payload, options);
        return Ok(None);
    }
    let line = payload.line()?;
    let cwd = payload.directory(hook);
    if let Some(answer) = handover::ask_for_line(&line, cwd.as_deref().unwrap_or_default(), transcript.descriptor()) {
        return Ok(answer.err().map(|stop| reason(&transcript.read(), &stop)));
    }
    let gate = open_gate(hook, options)?;
    let call = Call::new(Action::Shell(&line), cwd.as_deref(), Entrance::Hook);
    let attempt = Attempt { call, real: None, dropped: &[] };
    let command = AgentCommand::new(Owner::Hook(payload.tool_use_id));
    let asker = Asker { this: ThisProcess::default(), session: payload.session_id, reply, transcript, command };
    let verdict = admit(&gate, &gate.rulebook()?, &Backend::of(&gate.settings), &asker, &attempt);
    Ok(verdict.and_then(|verdict| verdict.result).err().map(|stop| reason("", &stop)))
}

/// Finds what the command has destroyed, before anything else changes the files.
fn note_end(hook: &Hook, payload: Payload, options: PolicyOptions) -> Result<()> {
    let gate = open_gate(hook, options)?;
    let places = gate.rulebook()?.policy.places;
    let store = Store::at(&places.backups, gate.settings.log.fsync);
    let run = ThisProcess::default().run().or(payload.session_id);
    let owner = Owner::Hook(payload.tool_use_id);
    let is_it = |running: &Running| running.owner == owner && running.header.run == run;
    if let Some(running) = store.running(&places.workspace).into_iter().rfind(is_it) {
        AgentCommand::resume(running, store, places.workspace).end(&Backend::of(&gate.settings))?;
    }
    Ok(())
}

/// Inside a gate it is that gate which asks, so that the hook and the links share their grants.
fn open_gate(hook: &Hook, options: PolicyOptions) -> Result<Gate> {
    if let Some(dir) = registry::enclosing()
        && registry::is_inside_one()
    {
        return Ok(Gate::open(&dir, BUILD)?);
    }
    // The workspace is found from the current directory. An agent with no such variable starts its hook in the project.
    if let Some(project) = hook.project.as_ref().and_then(std::env::var_os)
        && !project.is_empty()
    {
        std::env::set_current_dir(&project)
            .with_context(|| format!("cannot enter {}, where the agent was started", project.display()))?;
    }
    let opened = GateOptions::from(options).spec()?.open_shared()?;
    opened.warning.iter().for_each(warn);
    Ok(opened.gate)
}

/// What a supervisor wrote and what the stop says. If both are blank, the status still gives a reason.
fn reason(written: &str, stop: &Stop) -> String {
    let told = format!("{written}{}", stop.text());
    if !told.trim().is_empty() {
        return told;
    }
    let advice = match stop.status {
        Stop::NEEDS_APPROVAL => {
            "this command needs approval. Ask the user to find it with `gatectl pending` and approve it, then retry it \
             unchanged."
        }
        Stop::DENIED => "this command is denied. Do not look for a way around this; `gatectl log` tells the user why.",
        _ => "the gate failed. Ask the user to run `gatectl doctor`.",
    };
    format!("shimgate: nothing ran: {advice}")
}

struct Asker<'a> {
    this: ThisProcess,
    session: Option<String>,
    reply: &'a Reply,
    transcript: &'a Transcript,
    command: AgentCommand,
}

impl Caller for Asker<'_> {
    fn provenance(&self) -> Provenance<'_> {
        Provenance { belonging: Belonging::To(&self.command), ..Provenance::default() }
    }
    fn run(&self) -> Option<String> {
        self.this.run().or(self.session.clone())
    }

    fn tell(&self, line: &str) {
        self.transcript.add(line);
        self.this.tell(line);
    }

    fn interruption(&self) -> Option<Signal> {
        self.this.interruption()
    }

    fn patience(&self, by_policy: Duration) -> Patience {
        Patience { time: by_policy.min(self.reply.time_to_wait()), waits_unwatched: false }
    }
}
