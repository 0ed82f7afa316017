//! `--supervise`: every exec in the process tree comes to the gate, whatever path it takes.
//!
//! ```text
//! front ──▶ supervisor ──▶ agent ──▶ …
//! ```
//!
//! The front is the process that was started: it passes signals on, and ends as the agent does. The supervisor is an
//! ancestor of the whole tree, which lets it read their memory. It has a session of its own, and stays until the last
//! of them has gone.

pub mod confine;
mod exec;
mod front;
mod identify;
mod masks;
mod memory;
mod program;
mod recent;
mod supervisor;
mod target;
mod tell;

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::{Context, Result, anyhow, bail};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{self, ForkResult, Pid};
use shimgate_control::disk::files;
use shimgate_control::spec::GateSpec;
use shimgate_gate::limited::Limits;
use shimgate_gate::sys::seccomp::Listener;
use shimgate_gate::{Admitted, Gate, Stop, process, sys, to_path, to_text};

use self::confine::Confinement;
use self::front::News;
use self::supervisor::Supervisor;

/// Finds out, with a child that is thrown away, whether this machine lets a process be supervised.
pub fn probe() -> Result<()> {
    static MARK: u8 = 0;
    if !process::has_own_proc() {
        bail!(
            "/proc is missing or belongs to another PID namespace, so calls would be judged by the wrong process; \
             mount this namespace's own, as `unshare --mount-proc` does"
        );
    }
    let (mut ours, mut theirs) = UnixStream::pair()?;
    let ForkResult::Parent { child } = sys::fork()? else {
        drop(ours);
        let _ = theirs
            .write_all(&[Listener::install().err().map_or(0, |error| error as u8)])
            .and_then(|()| theirs.read(&mut [0]));
        std::process::exit(0)
    };
    drop(theirs);
    let mut error = [Errno::EPERM as u8];
    let _ = ours.read_exact(&mut error);
    let is_readable = memory::Memory::of(child.as_raw() as u32, None).string(&raw const MARK as u64).is_ok();
    drop(ours);
    let _ = waitpid(child, None);
    match Errno::from_raw(error[0].into()) {
        _ if error == [0] && is_readable => Ok(()),
        _ if error == [0] => {
            bail!("this machine does not let a process read its children's memory (see Yama's ptrace_scope)")
        }
        Errno::EBUSY => bail!(
            "another seccomp supervisor is already in charge of this process: an outer gate, a container's runtime, or \
             under WSL2 its mirrored networking (set `networkingMode=nat` in .wslconfig)"
        ),
        Errno::EINVAL | Errno::ENOSYS => {
            bail!("it needs seccomp user notification, as in Linux 5.19 or later on x86-64 or arm64")
        }
        error => bail!("a seccomp filter cannot be installed here: {}", error.desc()),
    }
}

/// Starts `admitted` under a supervisor, and ends as it does.
pub fn start(
    gate: Gate,
    spec: GateSpec,
    run: String,
    (admitted, limits): (Admitted, Limits),
    confinement: Option<Confinement>,
) -> Result<Infallible> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let ignores_children = sys::set_ignored(Signal::SIGCHLD, false);
    let (front, to_front) = UnixStream::pair()?;
    if sys::fork()?.is_parent() {
        drop(to_front);
        return front::stand_in(front);
    }
    drop(front);
    let program = to_text(files::real(&to_path(admitted.program()))?);
    nix::sys::prctl::set_child_subreaper(true)?;
    let (ours, theirs) = UnixStream::pair()?;
    let ForkResult::Parent { child: agent } = sys::fork()? else {
        drop((ours, to_front));
        let entered = come_under(confinement, theirs, (mask, ignores_children));
        let Err(error) = entered.and_then(|()| admitted.start(&gate, limits));
        std::process::exit(error.report().into())
    };
    drop((theirs, confinement));
    News::Started(agent.as_raw()).send(&to_front);
    // If this fails the agent has said why, and its end is reported like any other.
    let listener = Listener::receive_from(ours.as_fd()).ok();
    drop(ours);
    withdraw(&[Some(to_front.as_raw_fd()), listener.as_ref().map(|own| own.as_fd().as_raw_fd())])?;
    let supervisor = listener
        .map(|listener| Supervisor::start(listener, gate, spec, run, agent.as_raw() as u32, &program))
        .transpose()?;
    reap(agent, &to_front, supervisor)
}

/// Makes this process the top of the supervised tree, with its signals as they first were.
fn come_under(
    confinement: Option<Confinement>,
    supervisor: UnixStream,
    (mask, ignores_children): (SigSet, bool),
) -> Result<(), Stop> {
    confinement.map_or(Ok(()), Confinement::enter).map_err(Stop::failure)?;
    let sent = Listener::install().and_then(|listener| listener.send_over(supervisor.as_fd()));
    sent.map_err(|error| Stop::failure(format!("cannot start supervising: {}", error.desc())))?;
    drop(supervisor);
    sys::set_ignored(Signal::SIGCHLD, ignores_children);
    mask.thread_set_mask().map_err(Stop::failure)
}

/// Lets go of the terminal, the directory and every descriptor but `kept`, so that nobody waits for the supervisor.
fn withdraw(kept: &[Option<i32>]) -> Result<()> {
    unistd::setsid()?;
    std::env::set_current_dir("/")?;
    let names = std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let open: Vec<i32> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    let null = File::options().read(true).write(true).open("/dev/null")?;
    for descriptor in open.into_iter().filter(|own| !kept.contains(&Some(*own)) && *own != null.as_raw_fd()) {
        sys::redirect(descriptor, null.as_fd())?;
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
        let _ = kill(agent, Some(Signal::SIGKILL).filter(|_| !HAS_ENDED.load(SeqCst)));
    })?;
    loop {
        let status = match sys::wait_for_any(WaitPidFlag::WUNTRACED | WaitPidFlag::__WALL) {
            Ok((pid, status)) if pid == agent && !HAS_ENDED.load(SeqCst) => status,
            Ok(_) | Err(Errno::EINTR) => continue,
            Err(Errno::ECHILD) => {
                supervisor.inspect(|supervisor| supervisor.finish());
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
        news.send(front);
    }
}
