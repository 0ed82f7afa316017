//! One held exec, from the kernel's notice to the answer.

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use shimgate_audit::Receipt;
use shimgate_engine::path::{join, name};
use shimgate_engine::{Call, Input, Rulebook, Way, World};
use shimgate_gate::desk::Desk;
use shimgate_gate::handover::{self, Question};
use shimgate_gate::sys::seccomp::{self, Notice, Response};
use shimgate_gate::{Attempt, Caller, Gate, Real, RealError, Stop, admit, layout, process, to_path};

use super::identify;
use super::program::Program;
use super::target::Target;
use super::warden::Warden;
use crate::launch;

/// How long an exec may take before its process is expected to have stopped.
const STOP_DEADLINE: Duration = Duration::from_secs(30);

pub struct Exec<'e> {
    warden: &'static Warden,
    gate: &'e Gate,
    book: &'e Rulebook<'e>,
    desk: &'e Desk,
    notice: Notice,
    has_stepped_aside: Cell<bool>,
}

impl<'e> Exec<'e> {
    /// Answers it. True if another thread has taken this one's place meanwhile.
    pub fn handle(
        warden: &'static Warden,
        gate: &'e Gate,
        book: &'e Rulebook<'e>,
        desk: &'e Desk,
        notice: Notice,
    ) -> bool {
        let exec = Exec { warden, gate, book, desk, notice, has_stepped_aside: Cell::new(false) };
        let target = Target::new(&warden.listener, notice.pid, Some(notice));
        match target.memory.strings(notice.argv) {
            Ok(words) if notice.directory == handover::DESCRIPTOR => exec.respond(exec.answer(&target, words)),
            Ok(argv) => exec.decide(&target, &argv),
            Err(Errno::EPERM) => exec.decide_afterwards(&target),
            Err(error) => exec.respond(Response::Fail(error)),
        }
        exec.has_stepped_aside.get()
    }

    fn respond(&self, response: Response) {
        self.warden.listener.respond(&self.notice, response);
    }

    fn decide(&self, target: &Target, argv: &[String]) {
        let path = target.memory.string(self.notice.path);
        if path.as_ref().is_ok_and(|path| self.is_link(target, path) || self.is_from_link(target, path, argv)) {
            return self.respond(Response::Continue);
        }
        let program = match path.and_then(|path| Program::of(target, &self.notice, &path)) {
            Ok(program) => program,
            Err(error) => return self.respond(Response::Fail(error)),
        };
        let Err(status) = self.permit(target, &program, argv) else {
            return self.respond(Response::Continue);
        };
        // An agent whose shell cannot start throws away what was written for it, and its model never learns why. So the
        // shell does start, with `exit STATUS` in place of its text.
        match identify::shell_text(&program, argv, target) {
            Some(at) => self.stop_after_exec(target, |new| new.replace_argument(argv, at, &format!("exit {status}"))),
            None => self.respond(Response::Fail(Errno::EPERM)),
        }
    }

    /// The first of a call by name's three notices. The link will ask for itself.
    fn is_link(&self, target: &Target, path: &str) -> bool {
        let shim = || seccomp::place_of(&self.gate.dir.join(layout::SHIM));
        to_path(path).starts_with(&self.gate.dir) && target.place_of(path).is_some_and(|place| Some(place) == shim())
    }

    /// The last of the three, in which the link becomes the tool that has just been admitted.
    fn is_from_link(&self, target: &Target, path: &str, argv: &[String]) -> bool {
        let is_admitted = || matches!(self.warden.recent.recall(target.pid, argv, target.cwd()), Some(Some(_)));
        argv.first().is_some_and(|first| first == path) && is_admitted()
    }

    /// A process that has made itself unreadable becomes readable by its exec, so it is judged after that.
    fn decide_afterwards(&self, before: &Target) {
        let old_argv = before.listed("cmdline");
        self.stop_after_exec(before, |new| {
            let (argv, exe) = (new.listed("cmdline"), new.link("exe"));
            let has_failed = exe.is_none() && argv == old_argv;
            let program = exe.or_else(|| argv.first().cloned()).map(|real| Program { named: real.clone(), real });
            has_failed || program.is_some_and(|program| self.permit(new, &program, &argv).is_ok())
        });
    }

    /// Lets the exec happen, but stops the process before the new program's first instruction. Unless `goes_on`, it is
    /// killed there.
    fn stop_after_exec(&self, before: &Target, goes_on: impl FnOnce(&Target) -> bool) {
        self.step_aside();
        let (warden, target) = (self.warden, Target::new(&self.warden.listener, before.leader(), None));
        let Some(process) = process::status(target.pid).filter(|_| warden.listener.is_waiting(&self.notice)) else {
            return;
        };
        warden.is_inspecting_agent.fetch_or(target.pid == warden.agent, SeqCst);
        let is_stopping = seccomp::stop_thread(before.pid).is_ok();
        self.respond(if is_stopping { Response::Continue } else { Response::Fail(Errno::EPERM) });
        let is_stopped = || process::status(target.pid).is_some_and(|status| matches!(status.state, 'T' | 't'));
        let started = Instant::now();
        while is_stopping && process.process.is_running() && !is_stopped() && started.elapsed() < STOP_DEADLINE {
            std::thread::sleep(Duration::from_micros(200));
        }
        let signal = if is_stopping && !(is_stopped() && goes_on(&target)) { Signal::SIGKILL } else { Signal::SIGCONT };
        let _ = kill(Pid::from_raw(target.pid as i32), Some(signal).filter(|_| process.process.is_running()));
        warden.is_inspecting_agent.fetch_and(target.pid != warden.agent, SeqCst);
    }

    fn step_aside(&self) {
        if !self.has_stepped_aside.get() {
            self.has_stepped_aside.set(self.warden.add_thread().is_ok());
        }
    }

    /// The same call by this process, or the script of one that this interpreter is now started for.
    fn earlier(&self, pid: u32, argv: &[String], cwd: Option<&str>) -> Option<Option<Receipt>> {
        let for_script = || self.warden.recent.recall(pid, argv.get(1..).filter(|rest| !rest.is_empty())?, cwd)?;
        let for_script = || for_script().filter(|_| !launch::is_judged(self.book, &argv[0])).map(Some);
        self.warden.recent.recall(pid, argv, cwd).or_else(for_script)
    }

    /// For an exec that is no question. The error is the status that a link would have exited with.
    fn permit(&self, target: &Target, program: &Program, argv: &[String]) -> Result<(), u8> {
        let (warden, shim) = (self.warden, self.gate.dir.join(layout::SHIM));
        if to_path(&program.real) == shim {
            return Ok(());
        }
        let cwd = target.cwd();
        let as_given = [std::slice::from_ref(&program.named), argv.get(1..).unwrap_or_default()].concat();
        if !warden.has_started.swap(true, SeqCst) {
            warden.recent.remember(target.pid, &as_given, cwd, Some(Receipt::relayed(0)));
        }
        // A link that has limits to keep starts the tool as its child.
        let by_link = || {
            let has_limits = !self.gate.settings.handling.limits.is_empty();
            let is_link = has_limits && target.link("exe").is_some_and(|exe| to_path(&exe) == shim);
            warden.recent.recall(is_link.then(|| process::status(target.pid))??.parent, &as_given, cwd)
        };
        if let Some(receipt) = self.earlier(target.pid, &as_given, cwd).or_else(by_link) {
            return receipt.map(drop).ok_or(Stop::DENIED);
        }
        let argv = identify::command(program, argv, &warden.built_in);
        let is_among =
            |tools: &Vec<String>| tools.iter().any(|tool| [name(&argv[0]), name(&program.real)].contains(&&**tool));
        let is_ungated =
            is_among(&warden.plan.except) || warden.plan.tools.as_ref().is_some_and(|only| !is_among(only));
        if is_ungated || target.is_held() && identify::is_helper(self.book, program, target) {
            return Ok(());
        }
        let call = Call { input: Input::Argv(&argv), cwd, way: Way::Direct };
        let real = Ok(Real { path: program.real.clone(), trail: None });
        let attempt = Attempt { call, real: Some(&real), dropped: &[], via: Some("supervisor") };
        let admitted = self.admit(&Held { exec: self, target, descriptor: 2 }, &attempt);
        warden.recent.remember(target.pid, &as_given, cwd, admitted.as_ref().ok().map(|(receipt, _)| *receipt));
        admitted.map(drop).map_err(|stop| stop.status)
    }

    /// Gives the receipt and any rewritten argv, or tells the caller why not.
    fn admit(&self, caller: &Held, attempt: &Attempt) -> Result<(Receipt, Option<Vec<String>>), Stop> {
        let verdict = admit(self.gate, self.book, self.desk, caller, attempt);
        verdict.and_then(|own| Ok((own.result?, own.decision.rewritten))).inspect_err(|stop| caller.write(&stop.text()))
    }

    fn answer(&self, target: &Target, words: Vec<String>) -> Response {
        let (settings, held) = (&self.gate.settings, |descriptor| Held { exec: self, target, descriptor });
        let result = match Question::read(words) {
            Some(Question::Line { text, cwd, descriptor }) => {
                let call = Call::new(Input::Line(&text), Some(cwd.as_str()).filter(|cwd| cwd.starts_with('/')));
                self.admit(&held(descriptor), &Attempt { call, real: None, dropped: &[], via: Some("hook") })
                    .map(|own| own.0)
            }
            Some(Question::Tool { argv, real })
                if target.link("exe").is_some_and(|exe| to_path(&exe).parent() == Some(&self.gate.dir)) =>
            {
                let is_real = |real: &Real| {
                    settings.pinned.contains(&(argv[0].clone(), real.path.clone()))
                        || settings.real_path.iter().any(|directory| join(directory, &argv[0]) == real.path)
                };
                self.admit_link(
                    &held(2),
                    &argv,
                    &real.and_then(|real| Some(real).filter(is_real).ok_or(RealError::Missing)),
                )
            }
            // Another gate's link, which is left to admit the call itself.
            _ => return Response::Fail(Errno::EBADF),
        };
        Response::Return(handover::answer(&result))
    }

    fn admit_link(&self, caller: &Held, argv: &[String], real: &Result<Real, RealError>) -> Result<Receipt, Stop> {
        let (pid, cwd, environment) = (caller.target.pid, caller.target.cwd(), &self.book.policy.environment);
        let (receipt, rewritten) = match self.earlier(pid, argv, cwd).filter(|_| real.is_ok()) {
            Some(Some(receipt)) => (receipt, None),
            Some(None) => return Err(Stop { status: Stop::DENIED, message: String::new() }),
            None => {
                let variables = if environment.scrubs { caller.target.variables() } else { Vec::new() };
                let dropped = Vec::from_iter(
                    variables.into_iter().map(|own| own.0).filter(|own| environment.drops(own, Way::Link)),
                );
                let call = Call::new(Input::Argv(argv), cwd);
                self.admit(caller, &Attempt { call, real: Some(real), dropped: &dropped, via: None })?
            }
        };
        self.warden.recent.remember(pid, rewritten.as_deref().unwrap_or(argv), cwd, Some(receipt));
        Ok(receipt)
    }
}

/// A process of the tree, as the caller.
struct Held<'h> {
    exec: &'h Exec<'h>,
    target: &'h Target,
    /// Where it is told things.
    descriptor: RawFd,
}

impl Held<'_> {
    /// A full pipe may keep this waiting.
    fn write(&self, text: &str) {
        if self.interruption().is_none()
            && let Ok(descriptor) = seccomp::descriptor_of(self.target.leader(), self.descriptor)
        {
            let _ = File::from(descriptor).write_all(text.as_bytes());
        }
    }
}

impl Caller for Held<'_> {
    fn world(&self) -> &dyn World {
        self.target
    }

    fn pid(&self) -> u32 {
        self.target.pid
    }

    fn run(&self) -> Option<String> {
        Some(self.exec.warden.run.clone())
    }

    fn tell(&self, line: &str) {
        self.write(&format!("shimgate: {line}\n"));
    }

    fn interruption(&self) -> Option<Signal> {
        self.exec.step_aside();
        let is_there = match self.target.is_held() {
            true => self.exec.warden.listener.is_waiting(&self.exec.notice),
            false => process::status(self.target.pid).is_some_and(|status| status.state != 'Z'),
        };
        (!is_there).then_some(Signal::SIGKILL)
    }
}
