//! The caller's side: asking, and waiting for the answer.

use std::fs::File;
use std::time::{Duration, Instant};

use shimgate_engine::Entrance;

use super::prompt::{Offer, Terminal};
use super::{Answer, Ask, Order, Referral, Reply, Request, RequestState, notify};
use crate::backend::Backend;
use crate::undo::{Belonging, Provenance};
use crate::{Caller, Gate, Habits, Patience, layout};

/// This is less than the two minutes that agents usually give a command.
const DEFAULT_WAIT: Duration = Duration::from_secs(90);
const TICK: Duration = Duration::from_millis(100);

/// A wait ends this long before the agent's own would.
const MARGIN: Duration = Duration::from_secs(2);

pub(crate) fn obtain(
    gate: &Gate,
    backend: &Backend,
    caller: &dyn Caller,
    entrance: Entrance,
    ask: Ask,
) -> RequestState {
    // With a daemon the caller's account is no operator, so its word counts for nothing.
    if gate.settings.handling.in_agent && gate.settings.server.is_none() && !ask.request.is_typed() {
        if caller.was_referred(&ask) {
            return RequestState::Confirmed;
        } else if caller.refers(Referral::of(&ask)) {
            return RequestState::Referred;
        }
    }
    let by_policy = gate.settings.handling.wait.map_or(DEFAULT_WAIT, |seconds| Duration::from_secs(seconds.into()));
    let by_agent = match (&gate.settings.agent, entrance) {
        (Some(habits), Entrance::Link | Entrance::Supervisor | Entrance::Adb | Entrance::Network) => {
            while_agent_waits(habits, caller.provenance())
        }
        _ => Duration::MAX,
    };
    let Patience { time, waits_unwatched } = caller.patience(by_policy.min(by_agent));
    let mut waiter = Waiter { gate, backend, caller, ask };
    let mut state = waiter.ask();
    if matches!(state, RequestState::Pending { .. }) {
        state = waiter.confirm_here().unwrap_or(state);
    }
    let started = Instant::now();
    let mut announced = String::new();
    loop {
        let RequestState::Pending { id, is_watched, .. } = &state else { return state };
        if waiter.ask.is_leaving {
            return state;
        }
        waiter.ask.is_leaving = started.elapsed() >= time || !is_watched && !waits_unwatched;
        if !waiter.ask.is_leaving {
            if announced != *id {
                caller.waits_for(id, *is_watched);
                announced.clone_from(id);
            }
            std::thread::sleep(TICK);
        }
        state = waiter.ask();
    }
}

/// A call that went on waiting after this would run, once approved, with nobody there to see it or to stop it.
fn while_agent_waits(habits: &Habits, provenance: Provenance) -> Duration {
    let age = match provenance.belonging {
        _ if habits.freezes && provenance.begins_command => return Duration::ZERO,
        Belonging::To(command) => command.age(),
        Belonging::Untracked | Belonging::Later => Duration::ZERO,
    };
    habits.patience.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()).saturating_sub(age + MARGIN))
}

struct Waiter<'w> {
    gate: &'w Gate,
    backend: &'w Backend,
    caller: &'w dyn Caller,
    ask: Ask,
}

impl Waiter<'_> {
    fn ask(&mut self) -> RequestState {
        if self.caller.interruption().is_some() && !self.ask.request.id.is_empty() {
            return RequestState::Abandoned { id: self.ask.request.id.clone() };
        }
        let state = match self.backend.send(&Order::Ask(Box::new(self.ask.clone()))) {
            Ok(Reply::RequestState(state)) => state,
            Ok(_) => RequestState::Failed("the daemon's answer does not fit the question".into()),
            Err(error) => RequestState::Failed(error.to_string()),
        };
        self.ask.lineage.clear();
        if let RequestState::Pending { id, is_new, .. } = &state {
            self.ask.request.id.clone_from(id);
            if *is_new && let Err(error) = notify::start(&self.gate.settings, &self.ask.request) {
                self.caller.tell(&format!(
                    "the command for the policy's `approval.notify` or `approval.desktop` did not start: {error}"
                ));
            }
        }
        state
    }

    /// The request's state, unless it still waits under this id.
    fn answer_from_elsewhere(&mut self, waiting_id: &str) -> Option<RequestState> {
        match self.ask() {
            RequestState::Pending { id, .. } if id == waiting_id => None,
            state => Some(state),
        }
    }

    /// Asks whoever is at the caller's end, if that is allowed. An operator elsewhere may still answer first.
    fn confirm_here(&mut self) -> Option<RequestState> {
        let gate = self.gate;
        let caller = self.caller;
        let request = self.ask.request.clone();
        let mut elsewhere = None;
        let mut is_open = || {
            if elsewhere.is_none() {
                elsewhere = self.answer_from_elsewhere(&request.id);
            }
            elsewhere.is_none()
        };
        let answered = match gate.settings.asks_here {
            true => on_terminal(gate, &request, &mut is_open).map(|answer| (answer, "at the caller's terminal")),
            false => caller.confirm(&request, &mut is_open),
        };
        if elsewhere.is_some() {
            return elsewhere;
        }
        let (answer, through) = answered?;
        if let Err(error) = self.backend.send(&Order::Answer { id: request.id, answer, through: Some(through.into()) })
        {
            caller.tell(&format!("that answer does not count: {error}"));
        }
        Some(self.ask())
    }
}

fn on_terminal(gate: &Gate, request: &Request, is_open: &mut dyn FnMut() -> bool) -> Option<Answer> {
    let mut terminal = Terminal::controlling()?;
    // Parallel calls take turns at the terminal.
    let turn = File::open(gate.dir.join(layout::BIN)).ok()?;
    while turn.try_lock().is_err() {
        std::thread::sleep(TICK);
        if !is_open() {
            return None;
        }
    }
    terminal.decide(request, Offer::Grants, is_open).ok()?
}
