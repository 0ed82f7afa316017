//! Running a tool as a child, which is the only way to bound its time and its output.

mod stream;

use std::convert::Infallible;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::unistd::Pid;

use self::stream::Stream;
use crate::backend::Backend;
use crate::event::{CallResult, Event};
use crate::process::{self, Process};
use crate::{Admitted, Caller, Gate, Settings, Stop, Text, ThisProcess, explain, sys, to_path};

/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long output is still read after the command has ended, since a child of it may hold the pipes for ever.
const DRAIN: Duration = Duration::from_millis(100);
const LONGEST_TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub struct Limits {
    pub time: Option<Duration>,
    /// The limit holds for each of the two streams.
    pub bytes: Option<u64>,
}

impl Limits {
    pub const NONE: Limits = Limits { time: None, bytes: None };

    /// What policy sets for `tool`.
    pub fn of(settings: &Settings, tool: &str) -> Limits {
        let (seconds, bytes) = settings.handling.limits_on(tool);
        Limits { time: seconds.map(|seconds| Duration::from_secs(seconds.into())), bytes }
    }

    /// The tighter of each.
    pub fn and(self, other: Limits) -> Limits {
        let times = [self.time, other.time];
        let sizes = [self.bytes, other.bytes];
        Limits { time: times.into_iter().flatten().min(), bytes: sizes.into_iter().flatten().min() }
    }
}

/// How a command that the gate waited for ended.
pub struct Finished {
    pub status: ExitStatus,
    /// Standard output and standard error, if they were captured.
    pub output: [Vec<u8>; 2],
    pub truncated: bool,
    pub timed_out: bool,
    pub duration: Duration,
}

impl Finished {
    /// A line for each limit that it met.
    pub fn notes(&self, limits: Limits) -> Vec<String> {
        let mut notes = Vec::new();
        if self.timed_out
            && let Some(time) = limits.time
        {
            notes.push(format!("the command was ended at its time limit of {} ms", time.as_millis()));
        }
        if self.truncated
            && let Some(bytes) = limits.bytes
        {
            notes.push(format!("the output was cut at its limit of {bytes} bytes"));
        }
        notes
    }
}

/// Runs a submitted command in a process group of its own, with no input. Nothing in that group outlives it.
pub fn submit(
    gate: &Gate,
    admitted: Admitted,
    cwd: &str,
    limits: Limits,
    captures: bool,
    caller: &dyn Caller,
) -> Result<Finished, Stop> {
    if !to_path(cwd).is_dir() {
        return Err(Stop {
            status: Stop::NOT_FOUND,
            message: format!("there is no directory {} to run in\n", explain::shown(cwd)),
        });
    }
    let mut command = admitted.command();
    command.current_dir(to_path(cwd)).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    sys::tie(command.process_group(0), Vec::new());
    caller.interruption();
    let running = Running::start(&admitted, command, true)?;
    let finished = running.finish(limits, captures, &mut |_| caller.interruption().is_some());
    record(gate, &admitted, &finished, caller);
    Ok(finished)
}

/// Runs a tool that was called through a link, passes signals on to it, and ends as it does.
pub(crate) fn stand_in_for(gate: &Gate, admitted: Admitted, limits: Limits) -> Result<Infallible, Stop> {
    let mut command = admitted.command();
    let caller = ThisProcess::default();
    if limits.bytes.is_some() {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
    }
    let changed = [(Signal::SIGPIPE, true), (Signal::SIGCHLD, false)];
    let ignored = changed.into_iter().filter(|&(signal, is_ignored)| sys::set_ignored(signal, is_ignored));
    sys::tie(&mut command, ignored.map(|(signal, _)| signal).collect());
    // It stays in the caller's process group, for job control, so its orphans are found as this process's children.
    let adoption = sys::adopt_orphans();
    caller.interruption();
    let mut pass_on = |child: Pid| {
        if let Some(signal) = caller.interruption().and_then(|signal| SigSet::from(signal).wait().ok()) {
            let is_from_terminal = matches!(signal, Signal::SIGINT | Signal::SIGQUIT) && caller.world().has_terminal();
            if !is_from_terminal {
                let _ = kill(child, signal);
            }
        }
        false
    };
    let finished = Running::start(&admitted, command, false)?.finish(limits, false, &mut pass_on);
    record(gate, &admitted, &finished, &caller);
    finished.notes(limits).iter().for_each(|note| caller.tell(note));
    if finished.timed_out
        && let Err(error) = adoption
    {
        caller.tell(&format!("what it started may still be running: {error}"));
    }
    if finished.timed_out { std::process::exit(Stop::TIMED_OUT.into()) } else { process::end_as(finished.status) }
}

fn record(gate: &Gate, admitted: &Admitted, finished: &Finished, caller: &dyn Caller) {
    let fields = CallResult {
        call: admitted.receipt.seq(),
        real: Text(admitted.program.clone()),
        status: finished.status.code(),
        signal: finished.status.signal(),
        timed_out: finished.timed_out,
        truncated: finished.truncated,
        duration_ms: finished.duration.as_millis() as u64,
        run: None,
    };
    // Under a supervisor the log may be out of this process's reach by design.
    if let Err(error) = Backend::of(&gate.settings).record(&Event::Result(fields), finished.timed_out)
        && !gate.settings.is_supervised
    {
        caller.tell(&format!("the command ran, but its result was not logged: {error}"));
    }
}

struct Running {
    child: Child,
    has_group: bool,
    /// All that has been told to end. It is kept, since an orphan can no longer be found.
    doomed: Vec<Process>,
}

impl Running {
    fn start(admitted: &Admitted, mut command: Command, has_group: bool) -> Result<Running, Stop> {
        let failed =
            |error: std::io::Error| admitted.failed(Errno::from_raw(error.raw_os_error().unwrap_or(libc::EINVAL)));
        Ok(Running { child: command.spawn().map_err(failed)?, has_group, doomed: Vec::new() })
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    fn signal_all(&mut self, signal: Signal) {
        let root = if self.has_group { self.child.id() } else { std::process::id() };
        let descendants = process::descendants(root);
        if self.has_group {
            let _ = killpg(self.pid(), signal);
        } else if signal == Signal::SIGKILL {
            let _ = self.child.kill();
        } else if descendants.is_err() {
            // The command itself is the only process that is known.
            let _ = kill(self.pid(), signal);
        }
        self.doomed.extend(descendants.into_iter().flatten());
        let running = self.doomed.iter().filter(|process| process.is_running());
        for pid in running.map(|process| Pid::from_raw(process.pid as i32)) {
            let _ = kill(pid, signal);
        }
    }

    /// `must_end` is asked at every turn.
    fn finish(mut self, limits: Limits, captures: bool, must_end: &mut dyn FnMut(Pid) -> bool) -> Finished {
        let started = Instant::now();
        let mut tick = Duration::from_micros(200);
        let mut streams = Stream::pair(&mut self.child, limits.bytes.unwrap_or(u64::MAX), captures);
        let mut told_to_end = None;
        let mut timed_out = false;
        let status = loop {
            match self.child.try_wait() {
                Ok(Some(status)) => break status,
                Ok(None) => {}
                Err(_) => break ExitStatus::from_raw(i32::from(Stop::GATE_FAILED) << 8),
            }
            let is_late = limits.time.is_some_and(|time| started.elapsed() >= time);
            match told_to_end {
                None if is_late || must_end(self.pid()) => {
                    told_to_end = Some(Instant::now());
                    timed_out = is_late;
                    self.signal_all(Signal::SIGTERM);
                }
                Some(when) if when.elapsed() >= GRACE => self.signal_all(Signal::SIGKILL),
                _ => {}
            }
            let has_moved = stream::pump(&mut streams, tick);
            tick = if has_moved { Duration::from_micros(200) } else { (tick * 2).min(LONGEST_TICK) };
        };
        let duration = started.elapsed();
        if told_to_end.is_some() {
            self.signal_all(Signal::SIGKILL);
        } else if self.has_group {
            let _ = killpg(self.pid(), Signal::SIGKILL);
        }
        streams.iter_mut().for_each(|stream| stream.wind_down(DRAIN));
        let is_overdue = || limits.time.is_some_and(|time| started.elapsed() >= time + 2 * GRACE);
        while !streams.iter().all(Stream::is_done) && !is_overdue() && !must_end(self.pid()) {
            stream::pump(&mut streams, Duration::from_millis(10));
        }
        let truncated = streams.iter().any(Stream::has_lost_bytes);
        Finished { status, output: streams.map(Stream::into_captured), truncated, timed_out, duration }
    }
}
