//! A process of the tree, as the caller that `admit` asks about and talks to.

use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use shimgate_audit::Receipt;
use shimgate_engine::policy::rights::AdmittedCall;
use shimgate_engine::policy::{ProcessRole, Started, hook};
use shimgate_engine::{Action, Decision, Origin, World};
use shimgate_gate::approval::{Ask, Referral};
use shimgate_gate::backend::Backend;
use shimgate_gate::event::CallResult;
use shimgate_gate::handover::{Shown, Subject};
use shimgate_gate::undo::{Belonging, Provenance};
use shimgate_gate::{AdbCall, Approval, Attempt, Caller, Patience, Stop, Text, admit, process};

use super::Exec;
use crate::linux::family::Label;
use crate::linux::target::Target;
use crate::linux::target::tell::{self, STANDARD_ERROR};

pub struct Admitted {
    pub receipt: Receipt,
    /// The argv that runs in place of the caller's, in `quote` mode.
    pub rewritten: Option<Vec<String>>,
    pub approval: Option<Approval>,
    pub runs_file: bool,
    pub vouches: bool,
    pub adb_call: Option<Arc<AdbCall>>,
    /// It is kept only where rights follow from it.
    pub decision: Option<Decision>,
}

pub struct Held<'h> {
    pub exec: &'h Exec<'h>,
    pub target: &'h Target,
    /// It is there if the caller is a hook.
    pub hook: Option<Hook<'h>>,
    pub approval: Option<Approval>,
    pub provenance: Provenance<'h>,
}

#[derive(Clone, Copy)]
pub struct Hook<'h> {
    pub shown: &'h Shown,
    pub can_refer: bool,
}

impl Held<'_> {
    /// Admits an exec as a part of the command that its process belongs to, or as a new one.
    pub fn admit_exec(&self, argv: &[String], attempt: &Attempt) -> Result<Admitted, Stop> {
        let Exec { supervisor, gate, book, .. } = *self.exec;
        let rules = &supervisor.run.origins;
        let kin = supervisor.family.kin(self.target.pid);
        let origin = match kin.caller.role {
            ProcessRole::Agent | ProcessRole::AgentScript if hook::is_started_by(book, argv) => Origin::Housekeeping,
            role => rules.origin(role, argv),
        };
        let starts_agent = rules.starts_agent(book.programs(), kin.caller.role, argv);
        let is_models = origin != Origin::Housekeeping && !starts_agent;
        let (command, is_new) = kin.command(is_models);
        if is_new && is_models {
            supervisor.endings.note_all();
        }
        let host = kin.caller.command.as_deref().filter(|_| is_new);
        let provenance = Provenance {
            origin,
            is_agent_itself: starts_agent,
            is_restart: starts_agent && rules.is_installed(&book.policy.places, argv),
            is_vouched_for: kin.caller.vouches,
            parent: kin.caller.call,
            belonging: Belonging::To(&command),
            begins_command: is_new,
            host,
        };
        let admitted = Held { provenance, approval: self.approval.clone(), ..*self }.admit(attempt);
        if command.has_begun()
            && let Some(process) = command.process()
        {
            supervisor.endings.watch(process, &command, || Backend::of(&gate.settings));
        }
        let admitted = admitted?;
        let real = attempt.real.and_then(|real| real.as_ref().ok()).map_or("", |real| &real.path);
        if let Some(process) = kin.process
            && is_new
            && is_models
            && (book.programs().is_shell(&argv[0]) || supervisor.results.has_room_for_program())
        {
            let run = Some(supervisor.run.id.clone());
            let result =
                CallResult { call: admitted.receipt.seq(), real: Text(real.into()), run, ..CallResult::default() };
            supervisor.results.expect(process, result, Backend::of(&gate.settings));
        }
        let started = Started { argv, origin, runs_file: admitted.runs_file, replaces_caller: kin.is_own_label };
        let role = rules.after(book.programs(), kin.caller.role, started);
        let vouches = if admitted.runs_file { admitted.vouches } else { kin.caller.vouches };
        // An agent that starts itself again is still the program that was launched, which its first command tells.
        let is_restart = is_new && !is_models && origin == Origin::Agent;
        let command = kin.caller.command.clone().filter(|_| is_restart).unwrap_or(command);
        if let Some(process) = kin.process {
            let call = Some(admitted.receipt.seq());
            let adb_call = admitted.adb_call.clone();
            let license = supervisor.reach.as_ref().zip(admitted.decision.as_ref()).map(|(reach, decision)| {
                let call = AdmittedCall {
                    argv,
                    cwd: self.target.cwd(),
                    real,
                    decision,
                    is_approved: admitted.approval.is_some(),
                    is_agent: !matches!(role, ProcessRole::Within(_)) && !book.programs().is_shell(&argv[0]),
                };
                reach.license(book, self.target, call, &kin, is_new)
            });
            let command = Some(command);
            supervisor.family.label(process, Label { role, vouches, call, command, adb_call, license });
        }
        Ok(admitted)
    }

    /// Tells the caller why, if the call is not admitted.
    pub fn admit(&self, attempt: &Attempt) -> Result<Admitted, Stop> {
        let Exec { supervisor, gate, book, backend, .. } = *self.exec;
        let admitted = admit(gate, book, backend, self, attempt).and_then(|verdict| {
            let receipt = verdict.result.clone()?;
            let adb_call = match (attempt.call.action, &supervisor.run.adb_gate) {
                (Action::Exec(argv), Some(_)) => AdbCall::of(argv, &verdict, Some(receipt.seq()), &book.policy.digest),
                _ => None,
            };
            let mut decision = verdict.decision;
            Ok(Admitted {
                receipt,
                rewritten: decision.rewritten.take(),
                approval: verdict.approval,
                runs_file: decision.runs_file,
                vouches: decision.vouches,
                adb_call: adb_call.map(Arc::new),
                decision: supervisor.reach.is_some().then_some(decision),
            })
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
        let target = self.target;
        let descriptor = self.hook.map_or(STANDARD_ERROR, |hook| hook.shown.descriptor);
        // A process that is no longer held is about to be killed, and so overwrites nothing.
        let can_reopen = || !target.is_held() || tell::can_reopen(target, descriptor);
        self.interruption().is_some()
            || tell::through_copy(target, descriptor, text)
            || can_reopen() && tell::by_reopening(target, descriptor, text).is_ok()
    }
}

impl Caller for Held<'_> {
    fn patience(&self, by_policy: Duration) -> Patience {
        let time = self.hook.map_or(by_policy, |hook| by_policy.min(hook.shown.patience));
        Patience { time, waits_unwatched: false }
    }

    fn refers(&self, referral: Referral) -> bool {
        let Some(Hook { shown, can_refer: true }) = self.hook else { return false };
        if let Subject::Line(_) = shown.subject {
            *self.exec.supervisor.referral() = Some(referral);
        }
        true
    }

    fn was_referred(&self, ask: &Ask) -> bool {
        self.exec.supervisor.referral().as_mut().is_some_and(|referral| referral.spend_on(ask))
    }

    fn provenance(&self) -> Provenance<'_> {
        self.provenance
    }

    fn has_adb_gate(&self) -> bool {
        self.exec.supervisor.run.is_adb_steered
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
