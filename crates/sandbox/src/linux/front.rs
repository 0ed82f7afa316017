//! The process that the user started, standing in for the agent towards their shell.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::sys::signalfd::{SignalFd, siginfo};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::Pid;
use shimgate_gate::sys;

use crate::SupervisorDied;

/// What the supervisor says of the agent.
pub enum News {
    Started(i32),
    Stopped(i32),
    /// This holds its wait status.
    Ended(i32),
}

impl News {
    pub fn send(&self, mut front: &UnixStream) {
        let pair = match *self {
            News::Started(pid) => [0, pid],
            News::Stopped(signal) => [1, signal],
            News::Ended(status) => [2, status],
        };
        let _ = front.write_all(pair.map(i32::to_ne_bytes).as_flattened());
    }

    fn receive(mut supervisor: &UnixStream) -> Option<News> {
        let mut pair = [[0; 4]; 2];
        supervisor.read_exact(pair.as_flattened_mut()).ok()?;
        let [kind, value] = pair.map(i32::from_ne_bytes);
        match kind {
            0 => Some(News::Started(value)),
            1 => Some(News::Stopped(value)),
            2 => Some(News::Ended(value)),
            _ => None,
        }
    }
}

/// Passes signals on to the agent, stops as it does, and gives its status. All signals are blocked already.
pub fn stand_in(supervisor: UnixStream) -> Result<ExitStatus> {
    let Some(News::Started(agent)) = News::receive(&supervisor) else { anyhow::bail!("the supervisor did not start") };
    let signals = SignalFd::new(&SigSet::all())?;
    let agent = Pid::from_raw(agent);
    loop {
        let mut waits = [supervisor.as_fd(), signals.as_fd()].map(|source| PollFd::new(source, PollFlags::POLLIN));
        let _ = poll(&mut waits, PollTimeout::NONE);
        let [has_news, has_signal] = waits.map(|wait| wait.any() == Some(true));
        if has_news {
            match News::receive(&supervisor) {
                Some(News::Ended(status)) => return Ok(ExitStatus::from_raw(status)),
                Some(News::Stopped(signal)) => stop_by(Signal::try_from(signal)?)?,
                Some(News::Started(_)) | None => {
                    let _ = kill(agent, Signal::SIGKILL);
                    return Err(SupervisorDied.into());
                }
            }
        } else if has_signal
            && let Some(sent) = signals.read_signal()?
            && !has_reached(agent, &sent)
        {
            sys::send_signal(agent, sent.ssi_signo as i32);
        }
    }
}

/// The same for an agent that is this process's child.
pub fn stand_in_as_parent(agent: Pid) -> Result<ExitStatus> {
    let signals = SignalFd::new(&SigSet::all())?;
    loop {
        match signals.read_signal() {
            Ok(Some(sent)) if sent.ssi_signo != Signal::SIGCHLD as u32 && !has_reached(agent, &sent) => {
                sys::send_signal(agent, sent.ssi_signo as i32)
            }
            _ => {}
        }
        while let Ok((child, status)) = sys::wait_for_any(WaitPidFlag::WUNTRACED | WaitPidFlag::WNOHANG)
            && child.as_raw() != 0
        {
            match status.stopped_signal() {
                _ if child != agent => {}
                Some(signal) => stop_by(Signal::try_from(signal)?)?,
                None => return Ok(status),
            }
        }
    }
}

/// Stops this process until it is continued.
fn stop_by(signal: Signal) -> nix::Result<()> {
    raise(signal)?;
    SigSet::from(signal).thread_unblock()?;
    SigSet::from(signal).thread_block()
}

/// The terminal, and the agent itself, signal the whole group. Only a hang-up goes to its leader alone.
fn has_reached(agent: Pid, sent: &siginfo) -> bool {
    let is_from_terminal = sent.ssi_code > 0 && sent.ssi_signo != Signal::SIGHUP as u32;
    is_from_terminal || sent.ssi_pid == agent.as_raw() as u32
}
