//! Looking at a process just after its exec, before the new program's first instruction.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use shimgate_engine::policy::Program;
use shimgate_gate::process::{self, Process};
use shimgate_gate::sys::seccomp::{self, Response};

use super::Exec;
use crate::linux::target::Target;

/// How long an exec may take before its process is expected to have stopped.
const STOP_DEADLINE: Duration = Duration::from_secs(30);

impl Exec<'_> {
    /// A process that has made itself unreadable becomes readable by its exec, so it is judged after that.
    pub(super) fn decide_afterwards(&self, before: &Target) {
        let old_argv = before.listed("cmdline");
        self.stop_after_exec(before, |new| self.may_go_on(new, &old_argv));
    }

    fn may_go_on(&self, new: &Target, old_argv: &[String]) -> bool {
        let argv = new.listed("cmdline");
        let exe = new.link("exe");
        let has_failed = exe.is_none() && argv == old_argv;
        if has_failed {
            return true;
        }
        let Some(real) = exe.or_else(|| argv.first().cloned()) else { return false };
        self.permit(new, &Program { named: real.clone(), real }, &argv).is_ok()
    }

    /// Lets the exec happen, but stops the process before the new program's first instruction. Unless `goes_on`, it is
    /// killed there.
    pub(super) fn stop_after_exec(&self, before: &Target, goes_on: impl FnOnce(&Target) -> bool) {
        let supervisor = self.supervisor;
        let target = Target::new(&supervisor.listener, before.leader(), None);
        let Some(status) = process::status(target.pid) else { return };
        if !supervisor.listener.is_waiting(&self.notice) {
            return;
        }
        let is_agent = target.pid == supervisor.agent;
        if is_agent {
            supervisor.is_inspecting_agent.store(true, SeqCst);
        }
        let signal = if seccomp::stop_thread(before.pid).is_ok() {
            self.respond(Response::Continue);
            if wait_until_stopped(&status.process) && goes_on(&target) { Signal::SIGCONT } else { Signal::SIGKILL }
        } else {
            self.respond(Response::Fail(Errno::EPERM));
            Signal::SIGCONT
        };
        if status.process.is_running() {
            let _ = kill(Pid::from_raw(target.pid as i32), signal);
        }
        if is_agent {
            supervisor.is_inspecting_agent.store(false, SeqCst);
        }
    }
}

/// Gives false if the process has ended, or has not stopped by the deadline.
fn wait_until_stopped(process: &Process) -> bool {
    let is_stopped = || process::status(process.pid).is_some_and(|status| matches!(status.state, 'T' | 't'));
    let started = Instant::now();
    while process.is_running() && !is_stopped() && started.elapsed() < STOP_DEADLINE {
        std::thread::sleep(Duration::from_micros(200));
    }
    is_stopped()
}
