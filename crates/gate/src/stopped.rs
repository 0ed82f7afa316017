//! What a caller is told when its call is not to run.

use shimgate_engine::{Action, Decision, Layer, Level};

use crate::approval::RequestState;
use crate::draft::Draft;
use crate::event::Outcome;
use crate::{Settings, Stop, explain, real};

/// Why a call is not to run: what its record says, and what its caller is told.
pub(crate) struct Stopped {
    pub outcome: Outcome,
    pub stop: Stop,
}

/// Whether it is only the floor that denies the call, and the floor says what to do instead.
fn has_respelling(decision: &Decision) -> bool {
    let mut denials = decision.reasons.iter().filter(|reason| reason.level == Level::Deny);
    denials.all(|reason| reason.layer == Layer::Floor && reason.instead.is_some())
}

pub(crate) fn why_stopped(
    settings: &Settings,
    draft: &Draft,
    action: Action,
    unfound: Option<&real::Error>,
    state: Option<&RequestState>,
) -> Option<Stopped> {
    let explained = |heading: &str, advice: &str| {
        let command = match action {
            _ if draft.text.is_some() => explain::written(draft.text, draft.argv),
            Action::Exec(argv) | Action::Unreadable(argv, _) => explain::command(argv),
            Action::Tool(tool_use) => explain::command(&tool_use.words),
            Action::Connect(connection) => explain::command(&connection.words),
            Action::Shell(text) | Action::Unsplit(text, _) | Action::File(text, _) => explain::shown(text),
        };
        let result = if let Action::Connect(_) = action { "The connection was not made." } else { Stop::NOTHING_RAN };
        format!("{heading}: {command}\n{}{result} {advice}\n", explain::reasons(draft.decision))
    };
    let heading = explain::outcome(draft.decision.level);
    let no_way_around = "Do not look for a way around this; if it is needed, tell the user.";
    let (outcome, status, message) = match (unfound, state) {
        _ if draft.decision.level == Level::Deny => {
            let advice = if has_respelling(draft.decision) { "Do as `instead` says." } else { no_way_around };
            (Outcome::Denied, Stop::DENIED, explained(heading, advice))
        }
        (Some(error), _) => {
            let message = format!("{}: {error}\n", explain::shown(&draft.argv[0]));
            match error {
                real::Error::Missing => (Outcome::NotFound, Stop::NOT_FOUND, message),
                real::Error::Loop(_) => (Outcome::Loop, Stop::GATE_FAILED, message),
            }
        }
        (_, None | Some(RequestState::Granted { .. } | RequestState::Confirmed)) => return None,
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
        (_, Some(RequestState::Referred)) => {
            (Outcome::Referred, Stop::REFERRED, format!("{heading}\n{}", explain::reasons(draft.decision)))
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
