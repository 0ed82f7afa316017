//! From what an agent sends its hook to the gate's answer.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use shimgate_compile::Adapter;
use shimgate_control::BUILD;
use shimgate_control::gates::registry;
use shimgate_control::hooks::payload::{Intent, Payload};
use shimgate_control::spec::GateOptions;
use shimgate_gate::approval::Referral;
use shimgate_gate::backend::Backend;
use shimgate_gate::handover::{self, Shown, Subject};
use shimgate_gate::undo::{AgentCommand, Belonging, Provenance};
use shimgate_gate::{Attempt, Caller, Gate, Patience, Stop, ThisProcess, admit, to_text};
use shimgate_undo::Owner;

use super::reply::Reply;
use super::transcript::Transcript;
use super::{Authority, surroundings};
use crate::ui::output::warn;

/// A supervisor's wait ends this much sooner than the hook's own would, since it starts later.
const HANDOVER_MARGIN: Duration = Duration::from_secs(3);

pub enum Verdict {
    Allow,
    /// The agent is to ask its user, and give them this reason.
    Refer(String),
    Deny(String),
}

pub struct Hook<'h> {
    pub agent: &'h str,
    pub adapter: &'h Adapter,
    pub authority: Authority,
    pub reply: &'h Reply,
    pub transcript: &'h Transcript,
}

/// A gate, and whether the agent's commands will meet it again at their links.
struct Judge {
    gate: Gate,
    is_enclosing: bool,
}

impl Hook<'_> {
    pub fn decide(&self, bytes: &[u8]) -> Result<Verdict> {
        if matches!(self.authority, Authority::Options(_)) && surroundings::has_attached_hook(self.agent) {
            return Ok(Verdict::Allow);
        }
        let payload = &Payload::read(self.adapter, bytes)?;
        if payload.is_end() {
            // The tool has run, so there is nothing to deny. The next checkpoint makes up for a failure.
            let _ = self.note_end(payload);
            return Ok(Verdict::Allow);
        }
        let home = dirs::home_dir().map(to_text).context("cannot find the home directory; set HOME")?;
        let Some(Intent { subject, cwd }) = payload.intent(&home)? else { return Ok(Verdict::Allow) };
        let shown = Shown {
            subject,
            cwd,
            id: payload.id(),
            descriptor: self.transcript.descriptor(),
            patience: self.reply.time_to_wait().saturating_sub(HANDOVER_MARGIN),
            can_refer: surroundings::can_ask(&self.adapter.reply, payload),
        };
        if let Some(answer) = handover::ask_for_hook(&shown) {
            return Ok(verdict(answer.err(), &self.transcript.read()));
        }
        let Judge { gate, is_enclosing } = self.judge(payload)?;
        let asker = Asker {
            hook: self,
            this: ThisProcess::default(),
            session: payload.session(),
            command: AgentCommand::new(Owner::Hook(shown.id.clone())),
            // Only a supervisor can keep the passes that a referred command needs at its links.
            can_refer: shown.can_refer && !(is_enclosing && matches!(shown.subject, Subject::Line(_))),
        };
        let attempt = Attempt { call: shown.call(), real: None, dropped: &[] };
        let admitted = admit(&gate, &gate.rulebook()?, &Backend::of(&gate.settings), &asker, &attempt);
        Ok(verdict(admitted.and_then(|verdict| verdict.result).err(), ""))
    }

    /// Finds what the tool has destroyed, before anything else changes the files.
    fn note_end(&self, payload: &Payload) -> Result<()> {
        if handover::tell_of_end(payload.id().as_deref()) {
            return Ok(());
        }
        let gate = self.judge(payload)?.gate;
        let run = ThisProcess::default().run().or(payload.session());
        if let Some(command) = AgentCommand::shown_to_hook(&gate, &gate.rulebook()?, payload.id(), run.as_deref()) {
            command.end(&Backend::of(&gate.settings))?;
        }
        Ok(())
    }

    /// Inside a gate it is that gate which asks, so that the hook and the links share their grants.
    fn judge(&self, payload: &Payload) -> Result<Judge> {
        let enclosing = |dir: &Path| Ok(Judge { gate: Gate::open(dir, BUILD)?, is_enclosing: true });
        let options = match &self.authority {
            Authority::Gate(dir) => return enclosing(dir),
            Authority::Options(options) => options,
        };
        if let Some(dir) = registry::enclosing()
            && registry::is_inside_one()
        {
            return enclosing(&dir);
        }
        // The workspace is found from the current directory.
        if let Some(project) = payload.project() {
            std::env::set_current_dir(&project)
                .with_context(|| format!("cannot enter {}, where the agent was started", project.display()))?;
        }
        let opened = GateOptions::from(options.clone()).spec()?.open_recent()?;
        opened.warning.iter().for_each(warn);
        Ok(Judge { gate: opened.gate, is_enclosing: false })
    }
}

/// `written` is what a supervisor has said. If that and the stop are both blank, the status still gives a reason.
fn verdict(stop: Option<Stop>, written: &str) -> Verdict {
    let Some(stop) = stop else { return Verdict::Allow };
    let told = format!("{written}{}", stop.text());
    let advice = match stop.status {
        Stop::REFERRED => {
            return Verdict::Refer(if told.is_empty() { "shimgate: needs approval".into() } else { told });
        }
        _ if !told.trim().is_empty() => return Verdict::Deny(told),
        Stop::NEEDS_APPROVAL => {
            "this command needs approval. Ask the user to find it with `gatectl pending` and approve it, then retry it \
             unchanged."
        }
        Stop::DENIED => "this command is denied. Do not look for a way around this; `gatectl log` tells the user why.",
        _ => "the gate failed. Ask the user to run `gatectl doctor`.",
    };
    Verdict::Deny(format!("shimgate: nothing ran: {advice}"))
}

struct Asker<'a> {
    hook: &'a Hook<'a>,
    this: ThisProcess,
    session: Option<String>,
    command: AgentCommand,
    can_refer: bool,
}

impl Caller for Asker<'_> {
    fn provenance(&self) -> Provenance<'_> {
        Provenance { belonging: Belonging::To(&self.command), ..Provenance::default() }
    }

    fn run(&self) -> Option<String> {
        self.this.run().or(self.session.clone())
    }

    fn tell(&self, line: &str) {
        self.hook.transcript.add(line);
        self.this.tell(line);
    }

    fn interruption(&self) -> Option<Signal> {
        self.this.interruption()
    }

    fn patience(&self, by_policy: Duration) -> Patience {
        Patience { time: by_policy.min(self.hook.reply.time_to_wait()), waits_unwatched: false }
    }

    fn refers(&self, _: Referral) -> bool {
        self.can_refer
    }
}
