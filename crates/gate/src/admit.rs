//! The one step between a call and its exec: judge it, ask if it needs asking, save what it could destroy, and log it.

use std::borrow::Cow;
use std::io;

use shimgate_audit::Receipt;
use shimgate_engine::{
    Action, Call, Credentials, Decision, DeviceState, Entrance, Level, Origin, Rulebook, Stake, credentials, judge,
};
use shimgate_undo::Survey;

use crate::approval::{self, Ask, RequestState};
use crate::backend::Backend;
use crate::draft::Draft;
use crate::event::{self, Begins, CallBackup, Event, Outcome};
use crate::real::{self, Real};
use crate::stopped::{Stopped, why_stopped};
use crate::undo::{self, Belonging, Lineage, Protector};
use crate::{Caller, Gate, Stop, process, written};

/// A call that is about to happen.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub call: Call<'a>,
    /// Absent for shell text, which the gate does not run itself.
    pub real: Option<&'a Result<Real, real::Error>>,
    /// The names of the variables that the tool will not get.
    pub dropped: &'a [String],
}

pub struct Verdict<T = Receipt> {
    pub decision: Decision,
    pub outcome: Outcome,
    /// The id of the request that the call made, or that covered it.
    pub request: Option<String>,
    pub approval: Option<Approval>,
    pub result: Result<T, Stop>,
}

/// A person's yes to a call. It also covers the same command when a wrapper of the tool's name passes it on, if no
/// more is then at stake.
#[derive(Clone)]
pub struct Approval {
    state: RequestState,
    serial: Option<String>,
    stakes: Vec<Stake>,
}

impl Approval {
    /// For what the yes in `state` is known to cover.
    pub fn stretched(state: RequestState, decision: &Decision) -> Option<Approval> {
        Approval::of(state, decision)
    }

    pub(crate) fn state(&self) -> &RequestState {
        &self.state
    }
    fn of(state: RequestState, decision: &Decision) -> Option<Approval> {
        state.approver()?;
        Some(Approval { state, serial: decision.serial.clone(), stakes: decision.stakes().collect() })
    }

    fn covers(&self, decision: &Decision) -> bool {
        self.serial == decision.serial && decision.stakes().eq(self.stakes.iter().cloned())
    }
}

/// An error means that the gate itself failed, and that there may be no record.
pub fn admit(
    gate: &Gate,
    book: &Rulebook,
    backend: &Backend,
    caller: &dyn Caller,
    attempt: &Attempt,
) -> Result<Verdict, Stop> {
    let provenance = caller.provenance();
    let decide = |call| judge(book, caller.world(), call).map_err(|damage| Stop::failure(gate.damaged(damage)));
    let mut call = Call {
        origin: provenance.origin,
        is_origin_known: !matches!(provenance.belonging, Belonging::Untracked),
        is_restart: provenance.is_restart,
        is_vouched_for: provenance.is_vouched_for,
        device_state: DeviceState {
            has_gate_ahead: attempt.call.device_state.has_gate_ahead || caller.has_adb_gate(),
            ..attempt.call.device_state
        },
        ..attempt.call
    };
    let mut decision = decide(call)?;
    let lineage = lineage(gate, book, caller, &decision);
    if let Some(Lineage { origin: Origin::Program, is_vouched_for, .. }) = lineage {
        call = Call { origin: Origin::Program, is_vouched_for, ..call };
        if decision.level.stops() {
            decision = decide(call)?;
        }
    }
    let admission =
        Admission { lineage, ..Admission::of(gate, book, backend, caller, Attempt { call, ..*attempt }, &decision)? };
    if call.entrance != Entrance::Network {
        Protector::name_command(provenance, &admission.argv);
    }
    let has_work_at_risk = undo::needs_survey(&decision) || Protector::may_need_checkpoint(provenance, call, &decision);
    if has_work_at_risk && decision.level != Level::Deny && admission.unfound().is_none() {
        return admission.with_backup(decision);
    }
    let state = admission.seek_approval(&decision);
    admission.conclude(decision, state, Ok(None))
}

/// It is only looked up for a link's call that destroys something or is stopped, since that costs.
fn lineage(gate: &Gate, book: &Rulebook, caller: &dyn Caller, decision: &Decision) -> Option<Lineage> {
    let is_untracked = matches!(caller.provenance().belonging, Belonging::Untracked);
    let is_stopped = decision.level.stops();
    (is_untracked && (is_stopped || !decision.victims.is_empty())).then(|| {
        let log = is_stopped.then_some(gate.settings.log.path.as_str());
        Lineage::of(book, caller.pid(), caller.run().as_deref(), log)
    })
}

/// Asks ahead of time about a call that `decision` says needs approval. Any answer stays for [`admit`] to take.
pub fn ask_ahead(gate: &Gate, book: &Rulebook, caller: &dyn Caller, call: Call, decision: &Decision) -> RequestState {
    let backend = &Backend::of(&gate.settings);
    let admission =
        match Admission::of(gate, book, backend, caller, Attempt { call, real: None, dropped: &[] }, decision) {
            Ok(admission) => admission,
            Err(stop) => return RequestState::Failed(stop.to_string()),
        };
    let ask = Ask { is_trial: true, ..approval::ask(gate, book, call, &admission.draft(decision)) };
    approval::obtain(gate, backend, caller, call.entrance, ask)
}

/// One call on its way from its decision to its record.
struct Admission<'a> {
    gate: &'a Gate,
    book: &'a Rulebook<'a>,
    backend: &'a Backend,
    caller: &'a dyn Caller,
    attempt: Attempt<'a>,
    argv: Cow<'a, [String]>,
    run: Option<String>,
    credentials: Credentials,
    lineage: Option<Lineage>,
    /// The call as the model wrote it, if that is not `argv`.
    text: Option<String>,
}

impl<'a> Admission<'a> {
    fn of(
        gate: &'a Gate,
        book: &'a Rulebook<'a>,
        backend: &'a Backend,
        caller: &'a dyn Caller,
        attempt: Attempt<'a>,
        decision: &Decision,
    ) -> Result<Admission<'a>, Stop> {
        let action = attempt.call.action;
        let credentials = credentials(book, action, decision).map_err(|damage| Stop::failure(gate.damaged(damage)))?;
        let run = caller.run();
        let text = written::of_call(gate, book, caller.world(), attempt.call, caller.provenance(), decision);
        Ok(Admission {
            gate,
            book,
            backend,
            caller,
            attempt,
            argv: words(action),
            run,
            credentials,
            lineage: None,
            text,
        })
    }

    fn unfound(&self) -> Option<&real::Error> {
        self.attempt.real.and_then(|real| real.as_ref().err())
    }

    /// Nothing if the call needs no approval.
    fn seek_approval(&self, decision: &Decision) -> Option<RequestState> {
        let needs_approval = matches!(decision.level, Level::Ask | Level::Typed) && self.unfound().is_none();
        needs_approval.then(|| self.obtain_approval(decision))
    }

    #[cold]
    fn obtain_approval(&self, decision: &Decision) -> RequestState {
        let Admission { gate, book, backend, caller, .. } = *self;
        match caller.earlier_approval() {
            Some(earlier) if earlier.covers(decision) => earlier.state.clone(),
            _ => {
                let call = self.attempt.call;
                approval::obtain(
                    gate,
                    backend,
                    caller,
                    call.entrance,
                    approval::ask(gate, book, call, &self.draft(decision)),
                )
            }
        }
    }

    /// Work that cannot be saved is asked about. So a backup that fails only stops a call if nobody has been told of that.
    #[cold]
    fn with_backup(&self, first: Decision) -> Result<Verdict, Stop> {
        let Admission { gate, book, backend, caller, .. } = *self;
        let damaged = |damage| Stop::failure(gate.damaged(damage));
        let call = self.attempt.call;
        let provenance = caller.provenance();
        let tell = |line: &str| caller.tell(line);
        let protector = Protector {
            gate,
            book,
            host: undo::host(&tell),
            rules: &undo::rules(book).map_err(damaged)?,
            call,
            argv: &self.argv,
            run: self.run.as_deref(),
            pid: caller.pid(),
            provenance,
            lineage: self.lineage.as_ref(),
        };
        let untracked = protector.untracked_command();
        let tracked = if let Belonging::To(command) = provenance.belonging { Some(command) } else { None };
        let command = untracked.as_ref().or(tracked);
        let assess =
            |survey: &mut Survey| undo::assess(book, caller.world(), call, first.clone(), survey).map_err(damaged);

        let mut survey = protector.survey(command, &first);
        let decision = assess(&mut survey)?;
        let is_loss_known = survey.falls_short();
        let state = self.seek_approval(&decision);
        let goes_on = decision.level != Level::Deny && state.as_ref().is_none_or(RequestState::may_run);
        let (Some(command), true) = (command, goes_on) else { return self.conclude(decision, state, Ok(None)) };
        if state.is_some() {
            // Files may have changed during the wait.
            survey = protector.survey(Some(command), &first);
        }
        let saved = if survey.falls_short() && !is_loss_known {
            Err(io::Error::other("more is at stake than when it was approved"))
        } else {
            protector.protect(command, survey, &first, backend)
        };
        let error = match saved {
            Ok(backup) => return self.conclude(decision, state, Ok(backup)),
            Err(error) => error,
        };
        Protector::give_up_checkpoints(command);
        if is_loss_known {
            return self.conclude(decision, state, Ok(None));
        } else if state.is_some() {
            return self.conclude(decision, state, Err(error));
        }
        let mut survey = protector.survey(Some(command), &first);
        protector.note_failure(&mut survey, &error);
        let decision = assess(&mut survey)?;
        let state = self.seek_approval(&decision);
        self.conclude(decision, state, Ok(None))
    }

    fn conclude(
        &self,
        decision: Decision,
        state: Option<RequestState>,
        backup: io::Result<Option<CallBackup>>,
    ) -> Result<Verdict, Stop> {
        let draft = self.draft(&decision);
        let stopped = match &backup {
            Err(error) => Some(Stopped {
                outcome: Outcome::Unsaved,
                stop: Stop::failure(format!(
                    "cannot back up what it would destroy: {error}; retry, or see `gatectl undo status`"
                )),
            }),
            Ok(_) => why_stopped(&self.gate.settings, &draft, self.attempt.call.action, self.unfound(), state.as_ref()),
        };
        let outcome = stopped.as_ref().map_or(Outcome::Exec, |stopped| stopped.outcome);

        let is_noteworthy = decision.reasons[0].level != Level::Run;
        let event = Event::Call(event::Call { backup: backup.ok().flatten(), ..draft.event(outcome, state.as_ref()) });
        let receipt = self.backend.record(&event, is_noteworthy).map_err(Stop::failure)?;

        let request = state.as_ref().and_then(RequestState::id).map(str::to_owned);
        let approval = state.and_then(|state| Approval::of(state, &decision));
        let result = match stopped {
            Some(stopped) => {
                self.tell_agent(&stopped.stop);
                Err(stopped.stop)
            }
            None => Ok(receipt),
        };
        Ok(Verdict { decision, outcome, request, approval, result })
    }

    /// A program may swallow what its call is told, so the command that the agent gave is told too.
    #[cold]
    fn tell_agent(&self, stop: &Stop) {
        let command = match self.caller.provenance().belonging {
            _ if self.attempt.call.origin != Origin::Program || stop.status == Stop::NOT_FOUND => None,
            Belonging::To(command) => command.process(),
            _ => self.lineage.as_ref().and_then(Lineage::outermost),
        };
        if let Some(command) = command.filter(|command| command.is_running()) {
            let text = match self.attempt.call.action {
                Action::Connect(_) => stop.text(),
                _ => format!(
                    "shimgate: a program that this command ran made a call that was stopped. Its other calls may have run.\n{}",
                    stop.text()
                ),
            };
            // The call has been told and logged, so nothing more is lost if this fails.
            let _ = process::tell_unless_shared(command.pid, self.caller.pid(), &text);
        }
    }

    fn draft<'d>(&'d self, decision: &'d Decision) -> Draft<'d> {
        let uid = self.caller.world().uid();
        let (owner_uid, owner_name) = &self.gate.settings.owner;
        let real = self.attempt.real.and_then(|real| real.as_ref().ok());
        let provenance = self.caller.provenance();
        let is_untracked = matches!(provenance.belonging, Belonging::Untracked);
        let is_agents = self.attempt.call.origin == Origin::Agent && !provenance.is_agent_itself;
        let is_own_shell =
            (is_untracked || provenance.begins_command) && written::is_agents_own(self.gate, self.book, &self.argv);
        let begins = if is_own_shell {
            Some(Begins::Setup)
        } else {
            (is_agents && provenance.begins_command).then_some(Begins::Command)
        };
        Draft {
            argv: &self.argv,
            text: self.text.as_deref(),
            begins,
            parent_pid: (is_untracked && self.attempt.call.entrance == Entrance::Link)
                .then(std::os::unix::process::parent_id),
            tool: if let Action::Tool(tool_use) = self.attempt.call.action { Some(&tool_use.usage) } else { None },
            cwd: self.attempt.call.cwd,
            decision,
            credentials: &self.credentials,
            origin: self.attempt.call.origin,
            parent: provenance.parent,
            real: real.map(|real| real.path.as_str()),
            uid,
            user: (uid == *owner_uid).then_some(owner_name),
            run: self.run.as_deref(),
            policy: &self.book.policy.digest,
            dropped: self.attempt.dropped,
            pid: self.caller.pid(),
            entrance: self.attempt.call.entrance,
        }
    }
}

/// The call as an argv, for its record.
fn words(action: Action<'_>) -> Cow<'_, [String]> {
    match action {
        Action::Exec(argv) | Action::Unreadable(argv, _) => argv.into(),
        Action::Tool(tool_use) => tool_use.words.as_slice().into(),
        Action::Connect(connection) => connection.words.as_slice().into(),
        Action::Shell(line) => ["sh", "-c", line].map(str::to_owned).to_vec().into(),
        Action::Unsplit(string, _) | Action::File(string, _) => vec![string.to_owned()].into(),
    }
}
