//! Logs how each of the model's commands ends. The supervisor is not their parent, so it has to look.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use shimgate_gate::backend::Backend;
use shimgate_gate::event::{CallResult, Event};
use shimgate_gate::process::{self, Process};
use shimgate_gate::sys::seccomp;

use super::supervisor::locked;

/// In a shell that the agent keeps open each program is a command, and a loop of them is not worth a thread each.
const MOST_PROGRAMS_A_SECOND: usize = 20;

struct Awaited {
    process: Process,
    /// It is opened while the process is held, so that nothing can end unseen.
    descriptor: OwnedFd,
    started: Instant,
    /// It is taken by whoever logs it.
    result: Mutex<Option<CallResult>>,
}

#[derive(Default)]
struct State {
    awaited: Vec<Arc<Awaited>>,
    /// When each of the latest programs started.
    programs: Vec<Instant>,
}

#[derive(Default)]
pub struct Results(Mutex<State>);

impl Results {
    /// Whether a command that is no shell text can be waited for too.
    pub fn has_room_for_program(&self) -> bool {
        let programs = &mut locked(&self.0).programs;
        programs.retain(|started| started.elapsed() < Duration::from_secs(1));
        let has_room = programs.len() < MOST_PROGRAMS_A_SECOND;
        programs.extend(has_room.then(Instant::now));
        has_room
    }

    /// Logs `result`, with its status and its duration, once `process` has ended.
    pub fn expect(&'static self, process: Process, result: CallResult, backend: Backend) {
        let Ok(descriptor) = seccomp::open_process(process.pid) else { return };
        let awaited =
            Arc::new(Awaited { process, descriptor, started: Instant::now(), result: Mutex::new(Some(result)) });
        locked(&self.0).awaited.push(awaited.clone());
        let _ = std::thread::Builder::new().spawn(move || {
            while !awaited.log_if_ended(PollTimeout::NONE, &backend) {}
            locked(&self.0).awaited.retain(|other| !Arc::ptr_eq(other, &awaited));
        });
    }

    /// After this, each command that has ended has its record.
    pub fn log_all(&self, backend: &Backend) {
        let all = locked(&self.0).awaited.clone();
        all.iter().for_each(|awaited| _ = awaited.log_if_ended(PollTimeout::ZERO, backend));
    }
}

impl Awaited {
    fn log_if_ended(&self, wait: PollTimeout, backend: &Backend) -> bool {
        if poll(&mut [PollFd::new(self.descriptor.as_fd(), PollFlags::POLLIN)], wait) != Ok(1) {
            return false;
        }
        let duration_ms = self.started.elapsed().as_millis() as u64;
        let uncollected = process::status(self.process.pid).filter(|status| status.process == self.process);
        let status = uncollected
            .and_then(|status| status.wait_status)
            .or_else(|| seccomp::wait_status_of(self.descriptor.as_fd()));
        let status = status.map(ExitStatus::from_raw);
        let mut result = locked(&self.result);
        if let Some(result) = result.take() {
            let signal = status.and_then(|status| status.signal());
            let result = CallResult { status: status.and_then(|status| status.code()), signal, duration_ms, ..result };
            // The command has run, so a failure here stops nothing.
            let _ = backend.record(&Event::Result(result), false);
        }
        true
    }
}
