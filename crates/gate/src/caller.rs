//! Whoever made a call: how they see the machine, and how they wait.

use std::cell::OnceCell;
use std::io::Write;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use shimgate_engine::World;

use crate::approval::{Answer, Ask, Referral, Request};
use crate::undo::Provenance;
use crate::{Approval, Machine, layout, sys};

/// How long a caller waits for an answer.
pub struct Patience {
    pub time: Duration,
    /// Whether it waits even if no operator is watching.
    pub waits_unwatched: bool,
}

/// The defaults suit a caller that is this process, or a thread of it.
pub trait Caller {
    fn world(&self) -> &dyn World {
        &Machine
    }

    fn pid(&self) -> u32 {
        std::process::id()
    }

    /// The id of the run that the call belongs to, for the log.
    fn run(&self) -> Option<String> {
        None
    }

    fn provenance(&self) -> Provenance<'_> {
        Provenance::default()
    }

    /// Whether all that its adb sends goes through an adb gate.
    fn has_adb_gate(&self) -> bool {
        false
    }

    /// The approval that this process got for the same command a moment ago, as a wrapper of the tool's name or as adb.
    fn earlier_approval(&self) -> Option<&Approval> {
        None
    }

    /// One line for the caller, while the call goes on.
    fn tell(&self, line: &str) {
        let _ = std::io::stderr().write_all(format!("shimgate: {line}\n").as_bytes());
    }

    /// The signal with which the caller has given up, if it has.
    fn interruption(&self) -> Option<Signal>;

    /// Called as the wait for request `id` begins, and again if it goes on under another id.
    fn waits_for(&self, id: &str, _is_watched: bool) {
        self.tell(&format!("waiting for the operator to answer request {id}"));
    }

    fn patience(&self, by_policy: Duration) -> Patience {
        Patience { time: by_policy, waits_unwatched: false }
    }

    /// Whether the agent will put an `action` to its own user. If so, `referral` covers what the command then runs.
    fn refers(&self, _referral: Referral) -> bool {
        false
    }

    /// Whether the call is a part of the command that was last referred.
    fn was_referred(&self, _: &Ask) -> bool {
        false
    }

    /// Asks a person at the caller's end, for as long as `is_open` holds. Gives the answer and how it was given.
    fn confirm(&self, _: &Request, _is_open: &mut dyn FnMut() -> bool) -> Option<(Answer, &'static str)> {
        None
    }
}

const ENDING: [Signal; 4] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT];

/// Once it has had to wait, this holds back the signals that would end the process, so that the call still gets its
/// record. Dropping it lets them through.
#[derive(Default)]
pub struct ThisProcess {
    held: OnceCell<SigSet>,
    run: Option<String>,
    has_adb_gate: bool,
}

impl ThisProcess {
    /// For the process that starts a run, whose own variables do not name it.
    pub fn in_run(run: &str, has_adb_gate: bool) -> ThisProcess {
        ThisProcess { held: OnceCell::new(), run: Some(run.into()), has_adb_gate }
    }

    fn hold(&self) -> &SigSet {
        self.held.get_or_init(|| {
            let blocked = SigSet::thread_get_mask().unwrap_or(SigSet::all());
            let held = SigSet::from_iter(
                ENDING.into_iter().filter(|&signal| !blocked.contains(signal) && !sys::is_ignored(signal)),
            );
            let _ = held.thread_block();
            held
        })
    }
}

impl Caller for ThisProcess {
    fn has_adb_gate(&self) -> bool {
        self.has_adb_gate
    }
    fn run(&self) -> Option<String> {
        self.run.clone().or_else(|| Machine.variable(layout::RUN_VARIABLE))
    }

    fn interruption(&self) -> Option<Signal> {
        self.hold().iter().find(|&signal| sys::is_pending(signal))
    }
}

impl Drop for ThisProcess {
    fn drop(&mut self) {
        self.held.get().map(SigSet::thread_unblock);
    }
}
