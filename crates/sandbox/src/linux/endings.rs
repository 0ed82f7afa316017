//! Waits for each of the agent's commands to end, so that what it destroyed is told from what happens after it.

use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use shimgate_gate::backend::Backend;
use shimgate_gate::process::Process;
use shimgate_gate::sys::seccomp;
use shimgate_gate::undo::AgentCommand;

/// If the next command begins within this long, its checkpoint serves for the end of this one too.
const SHARED_LOOK: Duration = Duration::from_millis(10);
/// How often a process is looked for where it cannot be waited on.
const POLL: Duration = Duration::from_millis(20);

/// A failure to note an end loses nothing: the next checkpoint finds the command gone, and settles it.
#[derive(Default)]
pub struct Endings(Mutex<Vec<(Process, Arc<AgentCommand>)>>);

impl Endings {
    fn open(&self) -> MutexGuard<'_, Vec<(Process, Arc<AgentCommand>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `process` is the one that the command began with.
    pub fn watch(&'static self, process: Process, command: &Arc<AgentCommand>, backend: impl FnOnce() -> Backend) {
        let mut open = self.open();
        if command.has_ended() || open.iter().any(|(_, watched)| Arc::ptr_eq(watched, command)) {
            return;
        }
        open.push((process, command.clone()));
        let command = command.clone();
        let backend = backend();
        let _ = std::thread::Builder::new().spawn(move || {
            wait_for(process);
            let _ = command.note_end();
            std::thread::sleep(SHARED_LOOK);
            self.note_all();
            let _ = command.settle(&backend);
            self.open().retain(|(_, watched)| !Arc::ptr_eq(watched, &command));
        });
    }

    fn over(&self) -> Vec<Arc<AgentCommand>> {
        let open = self.open().clone();
        open.into_iter().filter(|(process, _)| !process.is_running()).map(|(_, command)| command).collect()
    }

    /// This comes before each look at the workspace. A look closes every command whose process has gone, and the thread
    /// that waits for one may not have woken yet.
    pub fn note_all(&self) {
        for command in self.over().iter().filter(|command| !command.has_ended()) {
            let _ = command.note_end();
        }
    }

    /// After this nothing more is written for the commands that have ended.
    pub fn settle_all(&self, backend: &Backend) {
        let over = self.over();
        self.note_all();
        for command in over {
            let _ = command.settle(backend);
        }
    }
}

fn wait_for(process: Process) {
    let descriptor = seccomp::open_process(process.pid);
    while process.is_running() {
        match &descriptor {
            Ok(descriptor)
                if poll(&mut [PollFd::new(descriptor.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE) == Ok(1) =>
            {
                return;
            }
            _ => std::thread::sleep(POLL),
        }
    }
}
