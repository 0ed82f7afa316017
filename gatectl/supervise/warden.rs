//! Takes the execs in turn, on one thread. Before that waits for anything, it starts another to go on.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use nix::poll::{PollFd, PollFlags, poll};
use shimgate_gate::desk::Desk;
use shimgate_gate::sys::seccomp::{Listener, Notice};
use shimgate_gate::{Gate, Stop, process};

use super::exec::Exec;
use super::identify::BuiltIn;
use super::recent::Recent;
use crate::gates::{Current, Plan};

pub struct Warden {
    pub listener: Listener,
    gate: Current,
    pub plan: Plan,
    pub run: String,
    pub agent: u32,
    /// Whether the agent's own exec has been let through.
    pub has_started: AtomicBool,
    pub is_inspecting_agent: AtomicBool,
    in_hand: AtomicUsize,
    pub recent: Recent,
    /// The agent's own file, and the tools that it holds.
    pub built_in: BuiltIn,
}

impl Warden {
    pub fn start(
        listener: Listener,
        gate: Gate,
        plan: Plan,
        run: String,
        agent: u32,
        program: &str,
    ) -> io::Result<&'static Warden> {
        let (has_started, is_inspecting_agent, in_hand, recent) = Default::default();
        let (gate, built_in) = (Current::new(gate), BuiltIn::of(&plan, program));
        let warden = Box::leak(Box::new(Warden {
            listener,
            gate,
            plan,
            run,
            agent,
            has_started,
            is_inspecting_agent,
            in_hand,
            recent,
            built_in,
        }));
        warden.add_thread().map(|()| &*warden)
    }

    /// Whether the agent is only stopped, or was, so that it could be looked at.
    pub fn has_stopped_agent(&self) -> bool {
        self.is_inspecting_agent.load(SeqCst) || process::status(self.agent).is_none_or(|status| status.state != 'T')
    }

    /// A caller that died while it waited is still owed its record.
    pub fn finish(&self) {
        while self.in_hand.load(SeqCst) > 0 {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    pub fn add_thread(&'static self) -> io::Result<()> {
        std::thread::Builder::new().spawn(|| self.take_execs()).map(drop)
    }

    fn take_execs(&'static self) {
        let mut next = self.receive();
        while let Some(mut notice) = next {
            // The open log, and what has been decoded of the catalog, are kept for as long as the snapshot stays.
            let gate = self.gate.get();
            let Ok(book) = gate.rulebook() else { std::process::exit(Stop::GATE_FAILED.into()) };
            let desk = Desk::of(&gate.settings).lasting();
            next = loop {
                self.in_hand.fetch_add(1, SeqCst);
                let has_stepped_aside = Exec::handle(self, &gate, &book, &desk, notice);
                self.in_hand.fetch_sub(1, SeqCst);
                match (!has_stepped_aside).then(|| self.receive()).flatten() {
                    Some(another) if std::sync::Arc::ptr_eq(&gate, &self.gate.get()) => notice = another,
                    other => break other,
                }
            };
        }
    }

    /// Nothing once the whole tree has gone.
    fn receive(&self) -> Option<Notice> {
        loop {
            let mut wait = [PollFd::new(self.listener.as_fd(), PollFlags::empty())];
            match self.listener.receive() {
                Ok(notice) => return Some(notice),
                Err(_) if poll(&mut wait, 0u8) == Ok(1) => return None,
                Err(_) => {}
            }
        }
    }
}
