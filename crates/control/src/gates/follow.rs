//! The follower is a process that links the tools that are installed while a run lasts, and notes the run's end.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use shimgate_gate::{sys, to_path};

use super::links::{Stale, update};
use super::unused;
use crate::policy::changes;
use crate::spec::GateSpec;

/// How often the follower looks for the end of the run, and for directories that did not exist before.
const TICK_MILLISECONDS: u16 = 200;

/// Starts `follower`, which is to call [`follow`]. It is no child of this process, which is about to become the agent.
pub fn start(mut follower: Command) -> Result<()> {
    sys::detach(follower.current_dir("/")).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    follower.status().context("cannot start linking new tools")?;
    Ok(())
}

/// Keeps the links of the gate in `dir` up to date until the process `pid` ends.
pub fn follow(dir: &Path, pid: i32, run: &str) -> Result<()> {
    unused::keep(dir)?;
    let spec = GateSpec::read(dir)?;
    let mut watch = Watch::new(spec.real_path.iter().map(|directory| to_path(directory)).collect());
    // This links whatever was installed before the watch began.
    update(&spec, dir, Stale::Keep)?;
    let end = End::of(pid);
    while !end.has_come() {
        if watch.wait(&end) {
            update(&spec, dir, Stale::Keep)?;
        }
    }
    changes::end_run(&spec.policy_spec.homes, run)
}

/// The end of a process, which is noticed at once where the kernel reports it.
struct End {
    pid: i32,
    descriptor: Option<OwnedFd>,
}

impl End {
    fn of(pid: i32) -> End {
        #[cfg(target_os = "linux")]
        let descriptor = sys::seccomp::open_process(pid as u32).ok();
        #[cfg(not(target_os = "linux"))]
        let descriptor = None;
        End { pid, descriptor }
    }

    fn poll(&self) -> Option<PollFd<'_>> {
        self.descriptor.as_ref().map(|descriptor| PollFd::new(descriptor.as_fd(), PollFlags::POLLIN))
    }

    fn has_come(&self) -> bool {
        match self.poll() {
            Some(ending) => poll(&mut [ending], 0u8) == Ok(1),
            None => kill(Pid::from_raw(self.pid), None).is_err(),
        }
    }
}

/// Notices changes in directories: at once where the kernel reports them, and otherwise by their times.
struct Watch {
    directories: Vec<PathBuf>,
    times: Vec<Option<std::time::SystemTime>>,
    #[cfg(target_os = "linux")]
    events: Option<nix::sys::inotify::Inotify>,
}

impl Watch {
    fn new(directories: Vec<PathBuf>) -> Watch {
        let mut watch = Watch {
            directories,
            times: Vec::new(),
            #[cfg(target_os = "linux")]
            events: nix::sys::inotify::Inotify::init(nix::sys::inotify::InitFlags::IN_NONBLOCK).ok(),
        };
        watch.look();
        watch
    }

    /// Waits for up to one tick, and says whether something changed.
    fn wait(&mut self, end: &End) -> bool {
        let mut waits = Vec::from_iter(end.poll());
        #[cfg(target_os = "linux")]
        if let Some(events) = &self.events {
            waits.push(PollFd::new(events.as_fd(), PollFlags::POLLIN));
            let _ = poll(&mut waits, TICK_MILLISECONDS);
            return events.read_events().is_ok() | self.look();
        }
        let _ = poll(&mut waits, TICK_MILLISECONDS);
        self.look()
    }

    fn look(&mut self) -> bool {
        #[cfg(target_os = "linux")]
        if let Some(events) = &self.events {
            use nix::sys::inotify::AddWatchFlags as Flags;
            for directory in &self.directories {
                let _ = events.add_watch(directory, Flags::IN_CREATE | Flags::IN_MOVED_TO | Flags::IN_ATTRIB);
            }
        }
        let times = self
            .directories
            .iter()
            .map(|directory| directory.metadata().and_then(|metadata| metadata.modified()).ok())
            .collect();
        std::mem::replace(&mut self.times, times) != self.times
    }
}
