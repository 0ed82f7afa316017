//! The one step between a call and its exec: judge it, ask if it needs asking, and log it.

use std::borrow::Cow;

use shimgate_audit::Receipt;
use shimgate_engine::{Action, Call, Decision, Level, Rulebook, Stake, judge};

use crate::approval::{self, Ask, RequestState};
use crate::backend::Backend;
use crate::real::{self, Real};
use crate::record::CallRecord;
use crate::{Caller, Gate, Settings, Stop, explain};

/// A call that is about to happen.
pub struct Attempt<'a> {
    pub call: Call<'a>,
    /// Absent for shell text, which the gate does not run itself.
    pub real: Option<&'a Result<Real, real::Error>>,
    /// The names of the variables that the tool will not get.
    pub dropped: &'a [String],
}

pub struct Verdict<T = Receipt> {
    pub decision: Decision,
    /// `exec`, or in a word why not.
    pub outcome: &'static str,
    /// The id of the request that the call made, or that covered it.
    pub request: Option<String>,
    pub approval: Option<Approval>,
    pub result: Result<T, Stop>,
}

/// An operator's yes to a call. It also covers the same command when a wrapper of the tool's name passes it on, if no
/// more is then at stake.
#[derive(Clone)]
pub struct Approval {
    request: String,
    by: String,
    serial: Option<String>,
    stakes: Vec<Stake>,
}

impl Approval {
    fn state_for(&self, decision: &Decision) -> Option<RequestState> {
        let covers = self.serial == decision.serial && decision.stakes().eq(self.stakes.iter().cloned());
        covers.then(|| RequestState::Granted { id: self.request.clone(), by: self.by.clone() })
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
    let decision = judge(book, caller.world(), attempt.call).map_err(|damage| Stop::failure(gate.damaged(damage)))?;
    let argv = words(attempt.call.action);
    let run = caller.run();
    let mut record = draft(gate, book, caller, attempt, (&argv, run.as_deref(), &decision));

    let unfound = attempt.real.and_then(|real| real.as_ref().err());
    let needs_approval = matches!(decision.level, Level::Ask | Level::Typed) && unfound.is_none();
    let ask = || approval::obtain(gate, backend, caller, approval::ask(gate, book, attempt.call, &record));
    let covered = || caller.earlier_approval()?.state_for(&decision);
    let state = needs_approval.then(|| covered().unwrap_or_else(ask));
    let stop = stop(&gate.settings, &record, attempt.call.action, unfound, state.as_ref());
    record.outcome = stop.as_ref().map_or("exec", |(outcome, _)| outcome);
    record.request = state.as_ref().and_then(RequestState::id);
    let mut approval = None;
    if let Some(RequestState::Granted { id, by }) = &state {
        record.approved_by = Some(by);
        let serial = decision.serial.clone();
        approval = Some(Approval { request: id.clone(), by: by.clone(), serial, stakes: decision.stakes().collect() });
    }

    let is_noteworthy = decision.reasons[0].level > Level::Run;
    let receipt = backend.record("call", &record, is_noteworthy).map_err(Stop::failure)?;
    let outcome = record.outcome;
    let request = record.request.map(str::to_owned);
    Ok(Verdict { decision, outcome, request, approval, result: stop.map_or(Ok(receipt), |(_, stop)| Err(stop)) })
}

/// Asks ahead of time about a call that `decision` says needs approval. Any answer stays for [`admit`] to take.
pub fn ask_ahead(gate: &Gate, book: &Rulebook, caller: &dyn Caller, call: Call, decision: &Decision) -> RequestState {
    let argv = words(call.action);
    let run = caller.run();
    let attempt = Attempt { call, real: None, dropped: &[] };
    let record = draft(gate, book, caller, &attempt, (&argv, run.as_deref(), decision));
    approval::obtain(
        gate,
        &Backend::of(&gate.settings),
        caller,
        Ask { is_trial: true, ..approval::ask(gate, book, call, &record) },
    )
}

/// The record of a call that simply runs.
fn draft<'r>(
    gate: &'r Gate,
    book: &'r Rulebook,
    caller: &dyn Caller,
    attempt: &Attempt<'r>,
    (argv, run, decision): (&'r [String], Option<&'r str>, &'r Decision),
) -> CallRecord<'r> {
    let uid = caller.world().uid();
    let owner = &gate.settings.owner;
    CallRecord {
        argv,
        cwd: attempt.call.cwd,
        decision,
        outcome: "exec",
        real: attempt.real.and_then(|real| Some(real.as_ref().ok()?.path.as_str())),
        user: (uid, (uid == owner.0).then_some(&owner.1)),
        run,
        policy: &book.policy.digest,
        dropped: attempt.dropped,
        pid: caller.pid(),
        entrance: attempt.call.entrance,
        request: None,
        approved_by: None,
    }
}

/// The call as an argv, for its record.
fn words(input: Action<'_>) -> Cow<'_, [String]> {
    match input {
        Action::Exec(argv) => argv.into(),
        Action::Shell(line) => ["sh", "-c", line].map(str::to_owned).to_vec().into(),
        Action::Unsplit(string, _) | Action::File(string, _) => vec![string.to_owned()].into(),
    }
}

/// The record's `outcome` and what the caller is told, if the call is not to run.
fn stop(
    settings: &Settings,
    record: &CallRecord,
    input: Action,
    unfound: Option<&real::Error>,
    state: Option<&RequestState>,
) -> Option<(&'static str, Stop)> {
    let explained = |heading: &str, advice: &str| {
        let command = match input {
            Action::Exec(argv) => explain::command(argv),
            Action::Shell(text) | Action::Unsplit(text, _) | Action::File(text, _) => explain::shown(text),
        };
        format!("{heading}: {command}\n{}Nothing ran. {advice}\n", explain::reasons(record.decision))
    };
    let heading = explain::outcome(record.decision.level);
    let no_way_around = "Do not look for a way around this; if it is needed, tell the user.";
    let (outcome, status, message) = match (unfound, state) {
        _ if record.decision.level == Level::Deny => ("denied", Stop::DENIED, explained(heading, no_way_around)),
        (Some(error), _) => {
            let message = format!("{}: {error}\n", explain::shown(&record.argv[0]));
            match error {
                real::Error::Missing => ("not-found", Stop::NOT_FOUND, message),
                real::Error::Loop(_) => ("loop", Stop::GATE_FAILED, message),
            }
        }
        (_, None | Some(RequestState::Granted { .. })) => return None,
        (_, Some(RequestState::Rejected { by, note, .. })) => {
            let note = Some(note).filter(|note| !note.is_empty());
            let advice = note.map_or(no_way_around.into(), |note| format!("Their note: {}", explain::shown(note)));
            ("rejected", Stop::DENIED, explained(&format!("rejected by {}", explain::shown(by)), &advice))
        }
        (_, Some(RequestState::Pending { id, .. })) => {
            let approve = explain::approve_command(id, settings.server.as_deref());
            let advice = format!(
                "Ask the user to run `{approve}` in a terminal of their own, then retry this command unchanged."
            );
            ("unapproved", Stop::NEEDS_APPROVAL, explained(heading, &advice))
        }
        (_, Some(RequestState::Abandoned { .. })) => {
            ("interrupted", Stop::NEEDS_APPROVAL, "nothing ran: the wait for approval was interrupted\n".into())
        }
        (_, Some(RequestState::Failed(error))) => {
            ("unapproved", Stop::GATE_FAILED, explained(heading, &explain::shown(&format!("Cannot ask: {error}"))))
        }
    };
    Some((outcome, Stop { status, message }))
}
