//! A process of the tree, as the caller that `admit` asks about and talks to.

use std::os::fd::RawFd;
use std::time::Duration;

use nix::sys::signal::Signal;
use shimgate_audit::Receipt;
use shimgate_engine::policy::Started;
use shimgate_engine::{Decision, Origin, World};
use shimgate_gate::backend::Backend;
use shimgate_gate::undo::{Belonging, Provenance};
use shimgate_gate::{Approval, Attempt, Caller, Patience, Stop, admit, process};

use super::Exec;
use crate::linux::family::Label;
use crate::linux::target::Target;
use crate::linux::target::tell::{self, STANDARD_ERROR};

/// A hook denies by itself at 50 seconds, and its request is then withdrawn. This leaves it for the retry.
const HOOK_PATIENCE: Duration = Duration::from_secs(42);

pub struct Admitted {
    pub receipt: Receipt,
    /// The argv that runs in place of the caller's, in `quote` mode.
    pub rewritten: Option<Vec<String>>,
    pub approval: Option<Approval>,
    pub runs_file: bool,
    pub vouches: bool,
}

pub struct Held<'h> {
    pub exec: &'h Exec<'h>,
    pub target: &'h Target,
    /// The caller is told things through this descriptor.
    pub descriptor: RawFd,
    pub approval: Option<Approval>,
    pub provenance: Provenance<'h>,
}

impl Held<'_> {
    /// Admits an exec as a part of the command that its process belongs to, or as a new one.
    pub fn admit_exec(&self, argv: &[String], attempt: &Attempt) -> Result<Admitted, Stop> {
        let Exec { supervisor, gate, book, .. } = *self.exec;
        let rules = &supervisor.run.origins;
        let kin = supervisor.family.kin(self.target.pid);
        let origin = rules.origin(kin.caller.standing, argv);
        let is_models =
            origin != Origin::Housekeeping && !rules.starts_agent(book.programs(), kin.caller.standing, argv);
        let (command, is_new) = kin.command(is_models);
        if is_new && is_models {
            supervisor.endings.note_all();
        }
        let host = kin.caller.command.as_deref().filter(|_| is_new);
        let provenance = Provenance {
            origin,
            is_vouched_for: kin.caller.vouches,
            parent: kin.caller.call,
            belonging: Belonging::To(&command),
            host,
        };
        let admitted = Held { provenance, approval: self.approval.clone(), ..*self }.admit(attempt);
        if command.has_begun()
            && let Some(process) = command.process()
        {
            supervisor.endings.watch(process, &command, || Backend::of(&gate.settings));
        }
        let admitted = admitted?;
        let started = Started { argv, origin, runs_file: admitted.runs_file, replaces_caller: kin.is_own_label };
        let standing = rules.after(book.programs(), kin.caller.standing, started);
        let vouches = if admitted.runs_file { admitted.vouches } else { kin.caller.vouches };
        // An agent that starts itself again is still the program that was launched, which its first command tells.
        let is_restart = is_new && !is_models && origin == Origin::Agent;
        let command = kin.caller.command.clone().filter(|_| is_restart).unwrap_or(command);
        if let Some(process) = kin.process {
            supervisor.family.label(
                process,
                Label { standing, vouches, call: Some(admitted.receipt.seq()), command: Some(command) },
            );
        }
        Ok(admitted)
    }

    /// Tells the caller why, if the call is not admitted.
    pub fn admit(&self, attempt: &Attempt) -> Result<Admitted, Stop> {
        let Exec { gate, book, backend, .. } = *self.exec;
        let admitted = admit(gate, book, backend, self, attempt).and_then(|verdict| {
            let Decision { rewritten, runs_file, vouches, .. } = verdict.decision;
            Ok(Admitted { receipt: verdict.result?, rewritten, approval: verdict.approval, runs_file, vouches })
        });
        admitted.inspect_err(|stop| self.explain(stop))
    }

    /// What cannot be written from outside is left for the caller to write itself.
    pub fn explain(&self, stop: &Stop) {
        if !self.write(&stop.text()) {
            self.exec.untold.replace(stop.text());
        }
    }

    /// Gives false if the caller is there and could not be told from outside.
    fn write(&self, text: &str) -> bool {
        let Held { target, descriptor, .. } = *self;
        // A process that is no longer held is about to be killed, and so overwrites nothing.
        let can_reopen = || !target.is_held() || tell::can_reopen(target, descriptor);
        self.interruption().is_some()
            || tell::through_copy(target, descriptor, text)
            || can_reopen() && tell::by_reopening(target, descriptor, text).is_ok()
    }
}

impl Caller for Held<'_> {
    fn patience(&self, by_policy: Duration) -> Patience {
        let is_hook = self.descriptor != STANDARD_ERROR;
        let time = if is_hook { by_policy.min(HOOK_PATIENCE) } else { by_policy };
        Patience { time, waits_unwatched: false }
    }

    fn provenance(&self) -> Provenance<'_> {
        self.provenance
    }

    fn earlier_approval(&self) -> Option<&Approval> {
        self.approval.as_ref()
    }

    fn world(&self) -> &dyn World {
        self.target
    }

    fn pid(&self) -> u32 {
        self.target.pid
    }

    fn run(&self) -> Option<String> {
        Some(self.exec.supervisor.run.id.clone())
    }

    fn tell(&self, line: &str) {
        self.write(&format!("shimgate: {line}\n"));
    }

    fn interruption(&self) -> Option<Signal> {
        let is_there = if self.target.is_held() {
            self.exec.supervisor.listener.is_waiting(&self.exec.notice)
        } else {
            process::status(self.target.pid).is_some_and(|status| status.state != 'Z')
        };
        (!is_there).then_some(Signal::SIGKILL)
    }
}
