//! A stored request, its states, and the steps between them. Nothing here touches the disk or the clock.
//!
//! ```text
//! Waiting ──answered──▶ Granted ──used──▶ gone, if it was for one use; a wrapper also leaves Passes
//!         ──answered──▶ Rejected ──heard──▶ gone a moment later
//! ```

use serde::{Deserialize, Serialize};

use super::passes::Passes;
use super::{Answer, GRANT_SECONDS, Grant, Summary, Uses};
use crate::{LogPlace, Text};

/// Times here are in milliseconds.
pub(super) const DAY: i64 = 24 * 3600 * 1000;
/// How long a rejection stays after the first caller has had it, for the others that are waiting.
const REJECTION_ECHO: i64 = 400;
/// How far the clock may step back before an entry lapses.
const CLOCK_SLACK: i64 = 2000;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    /// Once a caller has been told to retry, the request is kept even when nobody is waiting for it.
    Waiting {
        is_kept: bool,
    },
    Granted(Grant),
    Rejected {
        by: String,
        note: String,
    },
    /// An approved wrapper has left these for the commands inside it.
    Passes {
        by: String,
        passes: Passes,
    },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub(super) struct Entry {
    /// The name of its files.
    pub key: String,
    pub id: String,
    pub command: String,
    pub cwd: String,
    pub confirm: String,
    pub uid: u32,
    pub since: i64,
    pub until: i64,
    pub state: State,
    /// The chain that its request went to.
    pub log: Option<LogPlace>,
    /// Its argv as the log holds it, if that masks more than its request does.
    pub logged: Option<Vec<Text>>,
}

/// How a caller comes to an entry.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    /// The caller only looks at the answer, which stays for the call itself.
    pub is_trial: bool,
    /// The caller will not wait, so the request has to outlast it.
    pub is_leaving: bool,
}

/// What a visit does to an entry.
#[derive(Debug, PartialEq)]
pub(super) enum Change {
    None,
    /// The entry has changed, and has to be stored again.
    Updated,
    UsedUp,
}

impl Entry {
    pub fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting { .. })
    }

    pub fn grant(&self) -> Option<Grant> {
        match &self.state {
            State::Granted(grant) => Some(grant.clone()),
            State::Passes { by, .. } => Some(Grant { by: by.clone(), uses: Uses::Inner }),
            State::Waiting { .. } | State::Rejected { .. } => None,
        }
    }

    pub fn summary(&self) -> Summary {
        Summary {
            id: self.id.clone(),
            command: self.command.clone(),
            cwd: self.cwd.clone(),
            confirm: self.confirm.clone(),
            uid: self.uid,
            since: self.since,
            until: self.until,
            grant: self.grant(),
        }
    }

    /// The entry after an operator has answered it.
    pub fn answered(self, answer: &Answer, by: String, now: i64) -> Entry {
        let state = match answer {
            Answer::Once(_) | Answer::Always | Answer::AlwaysAlike => State::Granted(Grant { by, uses: Uses::Once }),
            Answer::While(_) => State::Granted(Grant { by, uses: Uses::Any }),
            Answer::Reject(note) => State::Rejected { by, note: note.clone() },
        };
        let seconds = answer.grant_seconds().unwrap_or(GRANT_SECONDS);
        Entry { state, since: now, until: now + i64::from(seconds) * 1000, ..self }
    }

    /// Moves the entry on when a caller asks for it.
    pub fn visit(&mut self, visit: Visit, now: i64) -> Change {
        match &mut self.state {
            State::Waiting { is_kept } if visit.is_leaving && !*is_kept => {
                *is_kept = true;
                Change::Updated
            }
            _ if visit.is_trial => Change::None,
            State::Granted(Grant { uses: Uses::Once, .. }) => Change::UsedUp,
            State::Rejected { .. } => {
                self.until = self.until.min(now + REJECTION_ECHO);
                Change::Updated
            }
            State::Waiting { .. } | State::Granted(_) | State::Passes { .. } => Change::None,
        }
    }

    /// The entry that holds the passes which this approved call leaves.
    pub fn leaving(&self, key: String, by: String, passes: Passes, now: i64) -> Entry {
        let lasts = if passes.has_holder() { DAY } else { i64::from(GRANT_SECONDS) * 1000 };
        Entry { key, since: now, until: now + lasts, state: State::Passes { by, passes }, logged: None, ..self.clone() }
    }

    /// Whether its time has not run out. Setting the clock back does not stretch a grant.
    pub fn is_in_time(&self, now: i64) -> bool {
        (self.since - CLOCK_SLACK..self.until).contains(&now)
    }
}

/// An entry as its file holds it. Every release reads and writes this form.
#[derive(Serialize, Deserialize)]
struct Stored {
    summary: Summary,
    log: Option<LogPlace>,
    is_kept: bool,
    /// Who rejected it, and their note.
    rejection: Option<(String, String)>,
    passes: Option<Passes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    logged: Option<Vec<Text>>,
}

impl From<Stored> for Entry {
    fn from(stored: Stored) -> Entry {
        let Stored { summary, log, is_kept, rejection, passes, logged } = stored;
        let Summary { id, command, cwd, confirm, uid, since, until, grant } = summary;
        let state = match (rejection, grant, passes) {
            (Some((by, note)), _, _) => State::Rejected { by, note },
            (None, Some(grant), Some(passes)) => State::Passes { by: grant.by, passes },
            (None, Some(grant), None) => State::Granted(grant),
            (None, None, _) => State::Waiting { is_kept },
        };
        Entry { key: String::new(), id, command, cwd, confirm, uid, since, until, state, log, logged }
    }
}

impl From<Entry> for Stored {
    fn from(entry: Entry) -> Stored {
        let summary = entry.summary();
        let plain =
            Stored { summary, log: entry.log, is_kept: true, rejection: None, passes: None, logged: entry.logged };
        match entry.state {
            State::Waiting { is_kept } => Stored { is_kept, ..plain },
            State::Granted(_) => plain,
            State::Rejected { by, note } => Stored { rejection: Some((by, note)), ..plain },
            State::Passes { passes, .. } => Stored { passes: Some(passes), ..plain },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const NOW: i64 = 10_000;
    const GRANT: i64 = GRANT_SECONDS as i64 * 1000;
    const ATTENDED: State = State::Waiting { is_kept: false };
    const KEPT: State = State::Waiting { is_kept: true };

    fn stored(grant: Value, is_kept: bool, rejection: Value, passes: Value) -> Value {
        let summary = json!({
            "id": "1", "command": "x", "cwd": "/", "confirm": "action", "uid": 1, "since": NOW, "until": DAY,
            "grant": grant,
        });
        json!({"summary": summary, "log": null, "is_kept": is_kept, "rejection": rejection, "passes": passes})
    }

    fn entry(state: State) -> Entry {
        Entry { state, ..serde_json::from_value(stored(Value::Null, false, Value::Null, Value::Null)).unwrap() }
    }

    fn granted(uses: Uses) -> State {
        State::Granted(Grant { by: "me".into(), uses })
    }

    fn rejected() -> State {
        State::Rejected { by: "me".into(), note: "no".into() }
    }

    #[test]
    fn each_state_has_its_stored_form() {
        let none = || Value::Null;
        let grant = |uses: &str| json!({"by": "me", "uses": uses});
        let passes = json!({"gate": "/g", "holder": null, "parts": [], "is_salted": true});
        let inner = State::Passes { by: "me".into(), passes: serde_json::from_value(passes.clone()).unwrap() };
        for (state, form) in [
            (ATTENDED, stored(none(), false, none(), none())),
            (KEPT, stored(none(), true, none(), none())),
            (granted(Uses::Once), stored(grant("once"), true, none(), none())),
            (granted(Uses::Any), stored(grant("any"), true, none(), none())),
            (rejected(), stored(none(), true, json!(["me", "no"]), none())),
            (inner, stored(grant("inner"), true, none(), passes)),
        ] {
            let read: Entry = serde_json::from_value(form.clone()).unwrap();
            assert_eq!(read.state, state);
            assert_eq!(serde_json::to_string(&read).unwrap(), form.to_string());
        }
    }

    #[test]
    fn an_answer_sets_the_state_and_how_long_it_lasts() {
        for (answer, state, lasts) in [
            (Answer::Once(5), granted(Uses::Once), 5000),
            (Answer::While(60), granted(Uses::Any), 60_000),
            (Answer::Always, granted(Uses::Once), GRANT),
            (Answer::Reject("no".into()), rejected(), GRANT),
        ] {
            let after = entry(KEPT).answered(&answer, "me".into(), 2 * NOW);
            assert_eq!((after.state, after.since, after.until), (state, 2 * NOW, 2 * NOW + lasts), "{answer:?}");
        }
    }

    #[test]
    fn a_visit_uses_an_answer_and_a_trial_does_not() {
        let call = Visit { is_trial: false, is_leaving: false };
        let leaving = Visit { is_leaving: true, ..call };
        let trial = Visit { is_trial: true, ..leaving };
        for (before, visit, change, after, until) in [
            (ATTENDED, call, Change::None, ATTENDED, DAY),
            (ATTENDED, leaving, Change::Updated, KEPT, DAY),
            (ATTENDED, trial, Change::Updated, KEPT, DAY),
            (KEPT, call, Change::None, KEPT, DAY),
            (KEPT, leaving, Change::None, KEPT, DAY),
            (granted(Uses::Once), call, Change::UsedUp, granted(Uses::Once), DAY),
            (granted(Uses::Once), trial, Change::None, granted(Uses::Once), DAY),
            (granted(Uses::Any), call, Change::None, granted(Uses::Any), DAY),
            (rejected(), call, Change::Updated, rejected(), NOW + REJECTION_ECHO),
            (rejected(), trial, Change::None, rejected(), DAY),
        ] {
            let mut entry = entry(before.clone());
            assert_eq!((entry.visit(visit, NOW), entry.state, entry.until), (change, after, until), "{before:?}");
        }
    }

    #[test]
    fn an_entry_lapses_at_its_end_or_when_the_clock_steps_back() {
        for (now, holds) in [(NOW, true), (DAY - 1, true), (DAY, false), (NOW - 2000, true), (NOW - 2001, false)] {
            assert_eq!(entry(granted(Uses::Any)).is_in_time(now), holds, "{now}");
        }
    }
}
