//! A call of adb that has been admitted. What that process then sends to an adb gate needs no second question or record.

use shimgate_engine::{Decision, Effect, Level, path};

use crate::approval::RequestState;
use crate::process::Process;
use crate::undo::admitted::{Admitted, Record};
use crate::{Approval, Verdict};

/// adb connects as soon as it has started, so its record is among the log's last hundred or so.
const TAIL_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct AdbCall {
    pub seq: Option<u64>,
    effects: Vec<Effect>,
    /// The digest of the policy that admitted it.
    policy: String,
    approval: Option<RequestState>,
}

fn is_adb(argv: &[impl AsRef<str>]) -> bool {
    argv.first().is_some_and(|program| path::name(program.as_ref()) == "adb")
}

impl AdbCall {
    /// Nothing unless `argv` is a call of adb.
    pub fn of<T>(argv: &[String], verdict: &Verdict<T>, seq: Option<u64>, policy: &str) -> Option<AdbCall> {
        is_adb(argv).then(|| AdbCall {
            seq,
            effects: verdict.decision.findings.iter().map(|judged| judged.finding.effect).collect(),
            policy: policy.to_owned(),
            approval: verdict.approval.as_ref().map(|approval| approval.state().clone()),
        })
    }

    /// The call by which `process` became adb, if the end of `log` has that.
    pub fn logged(log: &str, process: Process) -> Option<AdbCall> {
        let tail = Admitted::read(log, TAIL_BYTES).ok()?;
        let Record { seq, argv, effects, policy, request, approved_by, via, .. } =
            tail.records_of(process).find(|record| record.via.as_deref() != Some("adb"))?;
        let is_started = via.is_none_or(|via| via != "hook");
        (is_started && is_adb(&argv)).then(|| AdbCall {
            seq: Some(seq),
            effects: effects.iter().map(|listed| listed.effect).collect(),
            policy,
            approval: approved_by.map(|by| RequestState::Granted { id: request.unwrap_or_default(), by }),
        })
    }

    /// Whether a request of its process, with this `decision` under `policy`, does nothing that would stop it and that
    /// the call did not show.
    pub fn covers(&self, decision: &Decision, policy: &str) -> bool {
        let is_shown = decision.stakes().all(|stake| self.effects.contains(&stake.effect));
        match decision.level {
            Level::Run | Level::Plan => true,
            Level::Ask | Level::Typed => is_shown && (self.policy == policy || self.approval.is_some()),
            Level::Deny => is_shown && self.policy == policy,
        }
    }

    /// The call's own approval, for a statement in the shell that it was approved to open.
    pub fn approval_for(&self, decision: &Decision) -> Option<Approval> {
        let is_unread_shell = self.effects.contains(&Effect::DeviceAdmin) && decision.level == Level::Ask;
        Approval::stretched(self.approval.clone().filter(|_| is_unread_shell)?, decision)
    }
}
