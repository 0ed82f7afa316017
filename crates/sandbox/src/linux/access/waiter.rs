//! A connection that waits for an operator's answer.

use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use shimgate_gate::process::Process;
use shimgate_gate::undo::{Belonging, Provenance};
use shimgate_gate::{Caller, Patience};

use super::{Asker, Context};

/// How often a connection looks whether another that waits for the same answer has got it.
const TICK: Duration = Duration::from_millis(50);

/// A connection, as the caller that `admit` asks about and talks to.
pub struct Waiter<'w> {
    context: Context<'w>,
    pub asker: &'w Asker,
    /// Since when it has waited. The agent's own never does, since its whole interface would freeze.
    since: Option<Instant>,
}

impl<'w> Waiter<'w> {
    pub fn new(context: Context<'w>, asker: &'w Asker, may_wait: bool) -> Waiter<'w> {
        Waiter { context, asker, since: (may_wait && !asker.rights().is_agent).then(Instant::now) }
    }

    /// Gives nothing if another connection is waiting for the answer, and this one cannot.
    pub fn take_turn<'a, T>(&self, answer: &'a Mutex<T>) -> Option<MutexGuard<'a, T>> {
        // One that only files the request, or reads the answer, is done in a moment.
        let started = Instant::now();
        loop {
            match answer.try_lock() {
                Ok(guard) => return Some(guard),
                Err(TryLockError::Poisoned(guard)) => return Some(guard.into_inner()),
                Err(TryLockError::WouldBlock) if started.elapsed() < TICK => std::thread::sleep(TICK / 50),
                Err(_) if self.since.is_some() && self.interruption().is_none() => std::thread::sleep(TICK),
                Err(_) => return None,
            }
        }
    }
}

impl Caller for Waiter<'_> {
    fn pid(&self) -> u32 {
        self.asker.pid
    }

    fn run(&self) -> Option<String> {
        Some(self.context.supervisor.run.id.clone())
    }

    fn provenance(&self) -> Provenance<'_> {
        let belonging = self.asker.command.as_deref().map_or(Belonging::Later, Belonging::To);
        Provenance { origin: self.asker.origin, parent: self.asker.call, belonging, ..Provenance::default() }
    }

    fn patience(&self, by_policy: Duration) -> Patience {
        let time = self.since.map_or(Duration::ZERO, |since| by_policy.saturating_sub(since.elapsed()));
        Patience { time, waits_unwatched: false }
    }

    fn tell(&self, line: &str) {
        self.asker.tell(self.context, &format!("shimgate: {line}\n"));
    }

    fn interruption(&self) -> Option<Signal> {
        let is_there = match &self.asker.notice {
            Some(notice) => self.context.supervisor.listener.is_waiting(notice),
            None => self.asker.process.is_some_and(Process::is_running),
        };
        (!is_there).then_some(Signal::SIGKILL)
    }
}
