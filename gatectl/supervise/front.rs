//! The process that the user started, standing in for the agent towards their shell.

use std::convert::Infallible;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::sys::signalfd::SignalFd;
use nix::unistd::Pid;
use shimgate_gate::{Stop, process, sys};

use crate::warn;

/// What the supervisor says of the agent.
pub enum News {
    Started(i32),
    Stopped(i32),
    /// With its wait status.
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
        [News::Started, News::Stopped, News::Ended].get(kind as usize).map(|news| news(value))
    }
}

/// All signals are blocked already.
pub fn stand_in(supervisor: UnixStream) -> Result<Infallible> {
    let Some(News::Started(agent)) = News::receive(&supervisor) else { anyhow::bail!("the supervisor did not start") };
    let signals = SignalFd::new(&SigSet::all())?;
    let agent = Pid::from_raw(agent);
    loop {
        let mut waits = [supervisor.as_fd(), signals.as_fd()].map(|own| PollFd::new(own, PollFlags::POLLIN));
        let _ = poll(&mut waits, PollTimeout::NONE);
        let [has_news, has_signal] = waits.map(|wait| wait.any() == Some(true));
        match has_news.then(|| News::receive(&supervisor)) {
            Some(Some(News::Ended(status))) => process::end_as(ExitStatus::from_raw(status)),
            Some(Some(News::Stopped(signal))) => {
                let signal = Signal::try_from(signal)?;
                raise(signal).and_then(|()| SigSet::from(signal).thread_unblock())?;
                SigSet::from(signal).thread_block()?;
            }
            Some(_) => {
                let _ = kill(agent, Signal::SIGKILL);
                warn("the supervisor has died, so no program could start any more; the agent was ended");
                std::process::exit(Stop::GATE_FAILED.into())
            }
            None if has_signal => {
                let Some(sent) = signals.read_signal()? else { continue };
                let signal = sent.ssi_signo as i32;
                // The terminal, and the agent itself, signal the whole group. Only a hang-up goes to its leader alone.
                let is_shared =
                    sent.ssi_code > 0 && signal != Signal::SIGHUP as i32 || sent.ssi_pid == agent.as_raw() as u32;
                if !is_shared {
                    sys::send_signal(agent, signal);
                }
            }
            None => {}
        }
    }
}
