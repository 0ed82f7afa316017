//! The hook's one reply. An agent runs the command if its hook crashes or times out, so both become denials here.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};
use serde_json::json;
use shimgate_gate::Stop;

use super::transcript::Transcript;
use crate::ui::exit;

/// The hook denies this long before the agent's time for it is up, or a third of that time before if that is less.
const MARGIN: Duration = Duration::from_secs(10);
/// A wait for approval ends this long before that, which leaves time to log the call and to explain it.
const AFTER_WAIT: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(250);
/// Each agent takes this status as a denial, with standard error as the reason.
const BLOCKING_STATUS: u8 = 2;

pub struct Reply {
    forms: shimgate_compile::Reply,
    deadline: Duration,
    started: Instant,
    /// The thread that takes this lock ends the process while it holds it, so no second reply can follow.
    turn: Mutex<()>,
}

impl Reply {
    /// The agent gives the hook `time`. From here on a panic is a denial.
    pub fn begin(forms: shimgate_compile::Reply, time: Duration) -> &'static Reply {
        let deadline = time - MARGIN.min(time / 3);
        let reply = Reply { forms, deadline, started: Instant::now(), turn: Mutex::new(()) };
        let reply: &'static Reply = Box::leak(Box::new(reply));
        std::panic::set_hook(Box::new(|panic| reply.fail(format!("the gate has a bug: {panic}"))));
        reply
    }

    /// Starts the thread that denies at the deadline. A signal would not do: only the end of the process gets a
    /// thread out of a system call that a supervisor holds.
    pub fn keep_deadline(&'static self, transcript: &'static Transcript) -> io::Result<()> {
        // The new thread inherits a full mask, so that the main one can still hold signals back while it waits.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let thread = std::thread::Builder::new().spawn(move || {
            while self.started.elapsed() < self.deadline {
                std::thread::sleep(TICK);
            }
            let stop = Stop::failure(format!(
                "the gate had no answer after {} seconds. If a request is named above, ask the user to watch for it \
                 with `gatectl watch`, then retry this command unchanged; otherwise try a shorter command",
                self.deadline.as_secs()
            ));
            self.deny(&(transcript.read() + &stop.text()))
        });
        mask.thread_set_mask()?;
        thread.map(drop)
    }

    pub fn time_to_wait(&self) -> Duration {
        self.deadline.saturating_sub(AFTER_WAIT + self.started.elapsed())
    }

    /// An allowed command gets no output, so that the agent's own checks still apply.
    pub fn allow(&self) -> ! {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        std::process::exit(exit::OK.into())
    }

    pub fn fail(&self, error: impl std::fmt::Display) -> ! {
        self.deny(&Stop::failure(error).text())
    }

    /// `reason` must not be blank, since Codex takes that for no denial.
    pub fn deny(&self, reason: &str) -> ! {
        self.give(self.forms.deny.as_deref(), reason)
    }

    /// Has the agent ask its own user.
    pub fn ask(&self, reason: &str) -> ! {
        self.give(self.forms.ask.as_deref(), reason)
    }

    /// With no `form`, or if that cannot be written, it denies by its status.
    fn give(&self, form: Option<&str>, reason: &str) -> ! {
        let line = form.map(|form| form.replace("\"REASON\"", &json!(reason.trim_end()).to_string()) + "\n");
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let mut out = io::stdout();
        if line.is_none_or(|line| out.write_all(line.as_bytes()).and_then(|()| out.flush()).is_err()) {
            let _ = io::stderr().write_all(reason.as_bytes());
            std::process::exit(BLOCKING_STATUS.into())
        }
        std::process::exit(exit::OK.into())
    }
}
