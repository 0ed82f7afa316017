//! A judged call before its outcome is known. Its record and its request for approval are both made from this.

use std::borrow::Cow;

use shimgate_audit::Redactor;
use shimgate_engine::{Credentials, Decision, EffectView, Entrance, Level, Origin, Usage};

use crate::TextRef;
use crate::approval::RequestState;
use crate::event::{Begins, Call, CallEffect, Outcome};

pub(crate) struct Draft<'d> {
    pub argv: &'d [String],
    pub text: Option<&'d str>,
    pub begins: Option<Begins>,
    pub parent_pid: Option<u32>,
    pub tool: Option<&'d Usage>,
    pub cwd: Option<&'d str>,
    pub decision: &'d Decision,
    pub credentials: &'d Credentials,
    pub origin: Origin,
    pub parent: Option<u64>,
    pub real: Option<&'d str>,
    pub uid: u32,
    pub user: Option<&'d str>,
    pub run: Option<&'d str>,
    pub policy: &'d str,
    /// The names of the variables that the tool does not get.
    pub dropped: &'d [String],
    pub pid: u32,
    pub entrance: Entrance,
}

impl<'d> Draft<'d> {
    /// The call's record, without its credentials.
    pub fn event(&self, outcome: Outcome, state: Option<&'d RequestState>) -> Call<'d> {
        let decision = self.decision;
        let reason = &decision.reasons[0];
        let redactor = Redactor::new(self.argv, &self.credentials.secrets);
        let redacted = |text: &'d str| TextRef::from(redactor.apply(text));
        let effect = |view: EffectView<'d>| CallEffect {
            effect: view.effect.into(),
            target: view.target.map(|target| match target {
                Cow::Borrowed(text) => redacted(text),
                Cow::Owned(text) => Cow::from(redactor.apply(&text).into_owned()).into(),
            }),
            more: view.more,
        };
        Call {
            argv: self.argv.iter().map(|word| redacted(word)).collect(),
            text: self.text.map(redacted),
            tool: self.tool.cloned(),
            cwd: self.cwd.map(TextRef::from),
            decision: decision.level.decision().into(),
            confirm: decision.level.confirm().into(),
            outcome: outcome.into(),
            risk: Some(decision.risk),
            understood: decision.understood,
            rule: reason.rule.as_str().into(),
            layer: reason.layer.into(),
            message: (reason.level != Level::Run).then(|| redacted(&reason.message)),
            observed: decision.observed.map(Into::into),
            effects: decision.effects().into_iter().map(effect).collect(),
            device_string: decision.device.as_ref().map(|device| redacted(&device.string)),
            serial: decision.serial.as_deref().map(TextRef::from),
            rewritten: decision.rewritten.is_some(),
            dropped: self.dropped.iter().map(|name| name.as_str().into()).collect(),
            request: state.and_then(RequestState::id).map(TextRef::from),
            approved_by: state.and_then(RequestState::approver).map(TextRef::from),
            via: (self.entrance != Entrance::Link).then(|| self.entrance.into()),
            origin: self.origin.into(),
            parent: self.parent,
            begins: self.begins.map(Into::into),
            parent_pid: self.parent_pid,
            backup: None,
            real: self.real.map(TextRef::from),
            uid: self.uid,
            user: self.user.map(TextRef::from),
            pid: self.pid,
            run: self.run.map(TextRef::from),
            policy: self.policy.into(),
        }
    }
}
