//! Takes the execs in turn. While one thread decides, another receives: until a notice has been received, any signal
//! that its process handles makes the exec fail with EINTR. If a decision takes long, that other thread takes over.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use shimgate_engine::Rulebook;
use shimgate_gate::approval::Referral;
use shimgate_gate::backend::Backend;
use shimgate_gate::sys::seccomp::{Listener, Notice};
use shimgate_gate::undo::AgentCommand;
use shimgate_gate::{Gate, Stop, process};

use super::access::Reach;
use super::endings::Endings;
use super::exec::Exec;
use super::family::Family;
use super::recent::Recent;
use super::results::Results;
use crate::Run;

/// How long one decision may keep the others waiting.
const PATIENCE_MILLISECONDS: u8 = 4;
/// With this many, one can start deciding and leave another to receive.
const IDLE_RECEIVERS: usize = 2;

/// The right to take notices from the queue, and when its holder last took one.
#[derive(Clone, Copy, PartialEq)]
struct Turn(Instant);

/// A notice that a thread has taken from the queue, and is to decide.
struct Taken {
    notice: Notice,
    turn: Turn,
}

#[derive(Default)]
struct Queue {
    notices: VecDeque<Notice>,
    turn: Option<Turn>,
    /// The threads that are not deciding.
    receivers: usize,
}

impl Queue {
    fn take(&mut self) -> Option<Taken> {
        let taken = self.notices.pop_front().map(|notice| Taken { notice, turn: Turn(Instant::now()) });
        self.turn = taken.as_ref().map(|taken| taken.turn);
        taken
    }
}

/// A snapshot, with its log kept open.
struct InForce {
    gate: Arc<Gate>,
    backend: Backend,
}

pub struct Supervisor {
    pub listener: Listener,
    in_force: Mutex<Option<Arc<InForce>>>,
    queue: Mutex<Queue>,
    pub run: Run,
    pub agent: u32,
    /// Whether the agent's own exec has been let through.
    pub has_started: AtomicBool,
    pub is_inspecting_agent: AtomicBool,
    /// Notices that have been received and not yet dealt with.
    in_hand: AtomicUsize,
    pub recent: Recent,
    pub family: Family,
    pub endings: Endings,
    pub results: Results,
    /// It is there if the run has a [`crate::Guard`].
    pub reach: Option<Reach>,
    /// What the launched program counts as, until it turns out to be an agent.
    pub launched: OnceLock<Arc<AgentCommand>>,
    referral: Mutex<Option<Referral>>,
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Supervisor {
    pub fn start(listener: Listener, mut run: Run, agent: u32) -> io::Result<&'static Supervisor> {
        shimgate_gate::sys::share_heap();
        listener.wake_on_callers_processor();
        let supervisor = Box::leak(Box::new(Supervisor {
            listener,
            in_force: Mutex::default(),
            queue: Mutex::default(),
            reach: run.guard.take().map(Reach::new),
            run,
            agent,
            has_started: AtomicBool::default(),
            is_inspecting_agent: AtomicBool::default(),
            in_hand: AtomicUsize::default(),
            recent: Recent::default(),
            family: Family::default(),
            endings: Endings::default(),
            results: Results::default(),
            launched: OnceLock::new(),
            referral: Mutex::default(),
        }));
        supervisor.add_receiver(&mut locked(&supervisor.queue))?;
        Ok(supervisor)
    }

    /// Whether the agent is only stopped, or was, so that it could be looked at.
    pub fn has_stopped_agent(&self) -> bool {
        self.is_inspecting_agent.load(SeqCst) || process::status(self.agent).is_none_or(|status| status.state != 'T')
    }

    /// The passes of the command that was last left to the agent's own prompt.
    pub fn referral(&self) -> MutexGuard<'_, Option<Referral>> {
        locked(&self.referral)
    }

    /// A caller that died while it waited is still owed its record.
    pub fn finish(&self) {
        while self.in_hand.load(SeqCst) > 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.settle_commands();
    }

    /// Finishes the backups of the commands that have ended, so that they are listed once the run has.
    pub fn settle_commands(&self) {
        let in_force = self.in_force();
        self.results.log_all(&in_force.backend);
        self.endings.settle_all(&in_force.backend);
    }

    fn add_receiver(&'static self, queue: &mut Queue) -> io::Result<()> {
        std::thread::Builder::new().spawn(|| self.work())?;
        queue.receivers += 1;
        Ok(())
    }

    fn in_force(&self) -> Arc<InForce> {
        let gate = (self.run.gate)();
        let mut in_force = locked(&self.in_force);
        in_force.take_if(|old| !Arc::ptr_eq(&old.gate, &gate));
        in_force
            .get_or_insert_with(|| Arc::new(InForce { backend: Backend::of(&gate.settings).lasting(), gate }))
            .clone()
    }

    fn work(&'static self) {
        let mut next = self.receive_until_turn();
        while let Some(first) = next {
            // What has been decoded of the catalog is kept for as long as the snapshot stays.
            let in_force = self.in_force();
            let Ok(book) = in_force.gate.rulebook() else { std::process::exit(Stop::GATE_FAILED.into()) };
            next = self.work_under(&in_force, &book, first);
        }
    }

    /// Gives the first notice that has to be decided under another snapshot, or nothing if this thread is done.
    fn work_under(&'static self, in_force: &InForce, book: &Rulebook, first: Taken) -> Option<Taken> {
        let mut taken = first;
        loop {
            Exec::handle(self, &in_force.gate, book, &in_force.backend, taken.notice);
            self.in_hand.fetch_sub(1, SeqCst);
            taken = self.next_after(taken.turn)?;
            if !Arc::ptr_eq(&in_force.gate, &(self.run.gate)()) {
                return Some(taken);
            }
        }
    }

    fn next_after(&'static self, turn: Turn) -> Option<Taken> {
        let mut queue = locked(&self.queue);
        if queue.turn == Some(turn)
            && let Some(next) = queue.take()
        {
            return Some(next);
        }
        if queue.receivers >= IDLE_RECEIVERS {
            return None;
        }
        queue.receivers += 1;
        drop(queue);
        self.receive_until_turn()
    }

    /// Queues notices until it falls to this thread to decide one. Gives nothing once the whole tree has gone.
    fn receive_until_turn(&'static self) -> Option<Taken> {
        let mut are_some_waiting = !locked(&self.queue).notices.is_empty();
        loop {
            let has_news = !are_some_waiting || self.poll(PollFlags::POLLIN, PATIENCE_MILLISECONDS);
            let received = if has_news { self.listener.receive().ok() } else { None };
            self.in_hand.fetch_add(usize::from(received.is_some()), SeqCst);
            let mut queue = locked(&self.queue);
            queue.notices.extend(received);
            let is_held_up = |Turn(since)| since.elapsed() >= Duration::from_millis(PATIENCE_MILLISECONDS.into());
            if !queue.notices.is_empty() && queue.turn.is_none_or(is_held_up) {
                queue.receivers -= 1;
                // A receiver that is blocked in the kernel would not come back for the notices that are left.
                if queue.receivers == 0 || queue.notices.len() > 1 {
                    // If there can be no more threads, the others wait for this one.
                    let _ = self.add_receiver(&mut queue);
                }
                return queue.take();
            }
            are_some_waiting = !queue.notices.is_empty();
            drop(queue);
            if received.is_none() && !are_some_waiting && self.poll(PollFlags::empty(), 0) {
                return None;
            }
        }
    }

    /// The end of the whole tree counts as an event too.
    fn poll(&self, events: PollFlags, milliseconds: u8) -> bool {
        poll(&mut [PollFd::new(self.listener.as_fd(), events)], milliseconds) == Ok(1)
    }
}
