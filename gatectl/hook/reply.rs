//! The hook's one reply. An agent runs the command if its hook crashes or times out, so both become denials here.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};
use serde_json::json;
use shimgate_gate::Stop;

use super::transcript::Transcript;
use crate::ui::exit;

/// The agents allow a hook a minute, unless their settings give it more.
const DEADLINE: Duration = Duration::from_secs(50);
/// A wait for approval ends this long after the start, which leaves time to log the call and to explain it.
const END_OF_WAIT: Duration = Duration::from_secs(45);
const TICK: Duration = Duration::from_millis(250);
/// Each agent takes this status as a denial, with standard error as the reason.
const BLOCKING_STATUS: u8 = 2;

pub struct Reply {
    /// The agent's form of a denial, with `"REASON"` for the message.
    template: String,
    started: Instant,
    /// The thread that takes this lock ends the process while it holds it, so no second reply can follow.
    turn: Mutex<()>,
}

impl Reply {
    /// From here on a panic is a denial.
    pub fn begin(template: &str) -> &'static Reply {
        let reply = Reply { template: template.to_owned(), started: Instant::now(), turn: Mutex::new(()) };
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
            while self.started.elapsed() < DEADLINE {
                std::thread::sleep(TICK);
            }
            let stop = Stop::failure(format!(
                "the gate had no answer after {} seconds. If a request is named above, ask the user to watch for it \
                 with `gatectl watch`, then retry this command unchanged; otherwise try a shorter command",
                DEADLINE.as_secs()
            ));
            self.deny(&(transcript.read() + &stop.text()))
        });
        mask.thread_set_mask()?;
        thread.map(drop)
    }

    pub fn time_to_wait(&self) -> Duration {
        END_OF_WAIT.saturating_sub(self.started.elapsed())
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
        let line = self.template.replace("\"REASON\"", &json!(reason.trim_end()).to_string()) + "\n";
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let mut out = io::stdout();
        if out.write_all(line.as_bytes()).and_then(|()| out.flush()).is_err() {
            let _ = io::stderr().write_all(reason.as_bytes());
            std::process::exit(BLOCKING_STATUS.into())
        }
        std::process::exit(exit::OK.into())
    }
}
