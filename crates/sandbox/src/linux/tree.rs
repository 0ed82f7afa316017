//! The processes of a supervised run.
//!
//! ```text
//! front ──▶ supervisor ──▶ agent ──▶ …
//! ```
//!
//! The front is the process that was started: it passes signals on, and ends as the agent does. The supervisor is an
//! ancestor of the whole tree, which lets it read their memory. It has a session of its own, and stays until the last
//! of them has gone.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::{self, ForkResult, Pid};
use shimgate_gate::limited::Limits;
use shimgate_gate::sys::seccomp::{Listener, Traps};
use shimgate_gate::{Admitted, Stop, sys};

use super::confine::Confinement;
use super::front::{self, News};
use super::supervisor::Supervisor;
use crate::Run;

/// How signals were handled when this process started, which is how the agent should find them.
struct Signals {
    mask: SigSet,
    ignores_children: bool,
}

impl Signals {
    /// Blocks every signal, and lets this process wait for its children.
    fn take_over() -> nix::Result<Signals> {
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        Ok(Signals { mask, ignores_children: sys::set_ignored(Signal::SIGCHLD, false) })
    }

    fn restore(&self) -> nix::Result<()> {
        sys::set_ignored(Signal::SIGCHLD, self.ignores_children);
        self.mask.thread_set_mask()
    }
}

/// With no supervisor, the front is the agent's parent.
pub fn attend(start: &mut dyn FnMut() -> Result<Infallible>) -> Result<ExitStatus> {
    let signals = Signals::take_over()?;
    if let ForkResult::Parent { child } = sys::fork()? {
        return front::stand_in_as_parent(child);
    }
    // Only SIGKILL ends the front first, and that was meant for the agent.
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    signals.restore()?;
    match start()? {}
}

/// Starts `admitted` under a supervisor, and gives its status.
pub fn start(admitted: Admitted, limits: Limits, run: Run, confinement: Option<Confinement>) -> Result<ExitStatus> {
    let gate = (run.gate)();
    let signals = Signals::take_over()?;
    let (from_supervisor, to_front) = UnixStream::pair()?;
    if sys::fork()?.is_parent() {
        drop(to_front);
        return front::stand_in(from_supervisor);
    }
    drop(from_supervisor);
    nix::sys::prctl::set_child_subreaper(true)?;
    let (from_agent, to_supervisor) = UnixStream::pair()?;
    let ForkResult::Parent { child: agent } = sys::fork()? else {
        drop(from_agent);
        drop(to_front);
        come_under(confinement, traps(&run), to_supervisor)?;
        signals.restore()?;
        match admitted.start(&gate, limits)? {}
    };
    drop(to_supervisor);
    drop(confinement);
    News::Started(agent.as_raw()).send(&to_front);
    // If this fails the agent has said why, and its end is reported like any other.
    let listener = Listener::receive_from(from_agent.as_fd()).ok();
    drop(from_agent);
    let mut kept = vec![to_front.as_raw_fd()];
    kept.extend(listener.as_ref().map(|listener| listener.as_fd().as_raw_fd()));
    withdraw(&kept)?;
    let supervisor = listener.map(|listener| Supervisor::start(listener, run, agent.as_raw() as u32)).transpose()?;
    match reap(agent, &to_front, supervisor)? {}
}

fn traps(run: &Run) -> Traps {
    let guard = run.guard.as_ref();
    Traps {
        connects: run.adb_gate.is_some() || guard.is_some(),
        datagrams: guard.is_some_and(|guard| guard.confines_network),
        opens: guard.is_some_and(|guard| guard.secrets.is_some()),
        closes_detours: guard.is_some(),
    }
}

/// Makes this process the top of the supervised tree.
fn come_under(confinement: Option<Confinement>, traps: Traps, supervisor: UnixStream) -> Result<(), Stop> {
    if let Some(confinement) = confinement {
        confinement.enter().map_err(Stop::failure)?;
    }
    let sent = if traps.datagrams {
        install_and_send_from_thread(traps, &supervisor)
    } else {
        Listener::install(traps).and_then(|listener| listener.send_over(supervisor.as_fd()))
    };
    sent.map_err(|error| Stop::failure(format!("cannot start supervising: {}", error.desc())))
}

/// The filter would hold the very `sendmsg` that hands its listener over. A thread that was there before is not under it.
fn install_and_send_from_thread(traps: Traps, supervisor: &UnixStream) -> nix::Result<()> {
    let (sender, receiver) = std::sync::mpsc::channel::<Listener>();
    std::thread::scope(|scope| {
        let send = move || receiver.recv().map_or(Ok(()), |listener| listener.send_over(supervisor.as_fd()));
        let thread = std::thread::Builder::new().spawn_scoped(scope, send).map_err(|_| Errno::EAGAIN)?;
        let installed = Listener::install(traps).map(move |listener| drop(sender.send(listener)));
        installed.and(thread.join().unwrap_or(Err(Errno::EIO)))
    })
}

/// Lets go of the terminal, the directory and every descriptor but `kept`, so that nobody waits for the supervisor.
fn withdraw(kept: &[RawFd]) -> Result<()> {
    unistd::setsid()?;
    std::env::set_current_dir("/")?;
    let names = std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let open: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    let null = File::options().read(true).write(true).open("/dev/null")?;
    for descriptor in open {
        if !kept.contains(&descriptor) && descriptor != null.as_raw_fd() {
            sys::redirect(descriptor, null.as_fd())?;
        }
    }
    // Writing to a caller that has gone must not end it, and nothing else needs to stay blocked.
    sys::ignore_write_signals();
    SigSet::empty().thread_set_mask().context("cannot unblock signals")
}

/// Tells the front what becomes of the agent, and waits for the whole tree.
fn reap(agent: Pid, front: &UnixStream, supervisor: Option<&Supervisor>) -> Result<Infallible> {
    static HAS_ENDED: AtomicBool = AtomicBool::new(false);
    let mut watched = front.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        // Only SIGKILL ends the front first, and that was meant for the agent.
        let _ = io::copy(&mut watched, &mut io::sink());
        if !HAS_ENDED.load(SeqCst) {
            let _ = kill(agent, Signal::SIGKILL);
        }
    })?;
    loop {
        let status = match sys::wait_for_any(WaitPidFlag::WUNTRACED | WaitPidFlag::__WALL) {
            Ok((pid, status)) if pid == agent && !HAS_ENDED.load(SeqCst) => status,
            Ok(_) | Err(Errno::EINTR) => continue,
            Err(Errno::ECHILD) => {
                if let Some(supervisor) = supervisor {
                    supervisor.finish();
                }
                std::process::exit(0)
            }
            Err(error) => return Err(anyhow!(error)),
        };
        let news = match status.stopped_signal() {
            Some(_) if supervisor.is_some_and(Supervisor::has_stopped_agent) => continue,
            Some(signal) => News::Stopped(signal),
            None => News::Ended(status.into_raw()),
        };
        HAS_ENDED.store(matches!(news, News::Ended(_)), SeqCst);
        if let (News::Ended(_), Some(supervisor)) = (&news, supervisor) {
            supervisor.settle_commands();
        }
        news.send(front);
    }
}
