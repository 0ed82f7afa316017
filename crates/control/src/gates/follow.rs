//! The follower is a process that links the tools that are installed while a run lasts.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use shimgate_gate::{sys, to_path};

use super::links::{Stale, update};
use super::unused;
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
pub fn follow(dir: &Path, pid: i32) -> Result<()> {
    unused::keep(dir)?;
    let spec = GateSpec::read(dir)?;
    let mut watch = Watch::new(spec.real_path.iter().map(|directory| to_path(directory)).collect());
    // This links whatever was installed before the watch began.
    update(&spec, dir, Stale::Keep)?;
    while kill(Pid::from_raw(pid), None).is_ok() {
        if watch.wait() {
            update(&spec, dir, Stale::Keep)?;
        }
    }
    Ok(())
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
    fn wait(&mut self) -> bool {
        #[cfg(target_os = "linux")]
        if let Some(events) = &self.events {
            use nix::poll::{PollFd, PollFlags, poll};
            let _ = poll(&mut [PollFd::new(std::os::fd::AsFd::as_fd(events), PollFlags::POLLIN)], TICK_MILLISECONDS);
            return events.read_events().is_ok() | self.look();
        }
        std::thread::sleep(std::time::Duration::from_millis(TICK_MILLISECONDS.into()));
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
