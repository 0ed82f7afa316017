//! The one step between a call and its exec: judge it, ask if it needs asking, and log it.

use std::borrow::Cow;

use shimgate_audit::Receipt;
use shimgate_engine::{Action, Call, Decision, Level, Rulebook, Stake, judge};

use crate::approval::{self, Ask, RequestState};
use crate::backend::Backend;
use crate::draft::Draft;
use crate::event::{Event, Outcome};
use crate::real::{self, Real};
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
    pub outcome: Outcome,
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
    fn of(state: RequestState, decision: &Decision) -> Option<Approval> {
        let RequestState::Granted { id, by } = state else { return None };
        Some(Approval { request: id, by, serial: decision.serial.clone(), stakes: decision.stakes().collect() })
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
    let decision = judge(book, caller.world(), attempt.call).map_err(|damage| Stop::failure(gate.damaged(damage)))?;
    let argv = words(attempt.call.action);
    let run = caller.run();
    let draft = draft(gate, book, caller, attempt, &argv, run.as_deref(), &decision);

    let unfound = attempt.real.and_then(|real| real.as_ref().err());
    let needs_approval = matches!(decision.level, Level::Ask | Level::Typed) && unfound.is_none();
    let state = needs_approval.then(|| seek_approval(gate, book, backend, caller, attempt.call, &draft));
    let stopped = why_stopped(&gate.settings, &draft, attempt.call.action, unfound, state.as_ref());
    let outcome = stopped.as_ref().map_or(Outcome::Exec, |stopped| stopped.outcome);

    let is_noteworthy = decision.reasons[0].level != Level::Run;
    let event = Event::Call(draft.event(outcome, state.as_ref()));
    let receipt = backend.record(&event, is_noteworthy).map_err(Stop::failure)?;

    let request = state.as_ref().and_then(RequestState::id).map(str::to_owned);
    let approval = state.and_then(|state| Approval::of(state, &decision));
    let result = match stopped {
        Some(stopped) => Err(stopped.stop),
        None => Ok(receipt),
    };
    Ok(Verdict { decision, outcome, request, approval, result })
}

#[cold]
fn seek_approval(
    gate: &Gate,
    book: &Rulebook,
    backend: &Backend,
    caller: &dyn Caller,
    call: Call,
    draft: &Draft,
) -> RequestState {
    match caller.earlier_approval() {
        Some(earlier) if earlier.covers(draft.decision) => {
            RequestState::Granted { id: earlier.request.clone(), by: earlier.by.clone() }
        }
        _ => approval::obtain(gate, backend, caller, approval::ask(gate, book, call, draft)),
    }
}

/// Asks ahead of time about a call that `decision` says needs approval. Any answer stays for [`admit`] to take.
pub fn ask_ahead(gate: &Gate, book: &Rulebook, caller: &dyn Caller, call: Call, decision: &Decision) -> RequestState {
    let argv = words(call.action);
    let run = caller.run();
    let attempt = Attempt { call, real: None, dropped: &[] };
    let draft = draft(gate, book, caller, &attempt, &argv, run.as_deref(), decision);
    let ask = Ask { is_trial: true, ..approval::ask(gate, book, call, &draft) };
    approval::obtain(gate, &Backend::of(&gate.settings), caller, ask)
}

fn draft<'d>(
    gate: &'d Gate,
    book: &'d Rulebook,
    caller: &dyn Caller,
    attempt: &Attempt<'d>,
    argv: &'d [String],
    run: Option<&'d str>,
    decision: &'d Decision,
) -> Draft<'d> {
    let uid = caller.world().uid();
    let (owner_uid, owner_name) = &gate.settings.owner;
    let real = attempt.real.and_then(|real| real.as_ref().ok());
    Draft {
        argv,
        cwd: attempt.call.cwd,
        decision,
        real: real.map(|real| real.path.as_str()),
        uid,
        user: (uid == *owner_uid).then_some(owner_name),
        run,
        policy: &book.policy.digest,
        dropped: attempt.dropped,
        pid: caller.pid(),
        entrance: attempt.call.entrance,
    }
}

/// The call as an argv, for its record.
fn words(action: Action<'_>) -> Cow<'_, [String]> {
    match action {
        Action::Exec(argv) => argv.into(),
        Action::Shell(line) => ["sh", "-c", line].map(str::to_owned).to_vec().into(),
        Action::Unsplit(string, _) | Action::File(string, _) => vec![string.to_owned()].into(),
    }
}

/// Why a call is not to run: what its record says, and what its caller is told.
struct Stopped {
    outcome: Outcome,
    stop: Stop,
}

fn why_stopped(
    settings: &Settings,
    draft: &Draft,
    action: Action,
    unfound: Option<&real::Error>,
    state: Option<&RequestState>,
) -> Option<Stopped> {
    let explained = |heading: &str, advice: &str| {
        let command = match action {
            Action::Exec(argv) => explain::command(argv),
            Action::Shell(text) | Action::Unsplit(text, _) | Action::File(text, _) => explain::shown(text),
        };
        format!("{heading}: {command}\n{}Nothing ran. {advice}\n", explain::reasons(draft.decision))
    };
    let heading = explain::outcome(draft.decision.level);
    let no_way_around = "Do not look for a way around this; if it is needed, tell the user.";
    let (outcome, status, message) = match (unfound, state) {
        _ if draft.decision.level == Level::Deny => (Outcome::Denied, Stop::DENIED, explained(heading, no_way_around)),
        (Some(error), _) => {
            let message = format!("{}: {error}\n", explain::shown(&draft.argv[0]));
            match error {
                real::Error::Missing => (Outcome::NotFound, Stop::NOT_FOUND, message),
                real::Error::Loop(_) => (Outcome::Loop, Stop::GATE_FAILED, message),
            }
        }
        (_, None | Some(RequestState::Granted { .. })) => return None,
        (_, Some(RequestState::Rejected { by, note, .. })) => {
            let advice =
                if note.is_empty() { no_way_around.into() } else { format!("Their note: {}", explain::shown(note)) };
            (Outcome::Rejected, Stop::DENIED, explained(&format!("rejected by {}", explain::shown(by)), &advice))
        }
        (_, Some(RequestState::Pending { id, .. })) => {
            let approve = explain::approve_command(id, settings.server.as_deref());
            let advice = format!(
                "Ask the user to run `{approve}` in a terminal of their own, then retry this command unchanged."
            );
            (Outcome::Unapproved, Stop::NEEDS_APPROVAL, explained(heading, &advice))
        }
        (_, Some(RequestState::Abandoned { .. })) => {
            (Outcome::Interrupted, Stop::NEEDS_APPROVAL, "nothing ran: the wait for approval was interrupted\n".into())
        }
        (_, Some(RequestState::Failed(error))) => (
            Outcome::Unapproved,
            Stop::GATE_FAILED,
            explained(heading, &explain::shown(&format!("Cannot ask: {error}"))),
        ),
    };
    Some(Stopped { outcome, stop: Stop { status, message } })
}
