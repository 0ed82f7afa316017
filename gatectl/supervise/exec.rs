//! One held exec, from the kernel's notice to the answer.

use std::cell::RefCell;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use shimgate_audit::Receipt;
use shimgate_engine::path::{join, lexical, name};
use shimgate_engine::{Action, Call, Entrance, Rulebook, World};
use shimgate_gate::backend::Backend;
use shimgate_gate::handover::{self, Question};
use shimgate_gate::sys::seccomp::{self, Notice, Response};
use shimgate_gate::{Approval, Attempt, Caller, Gate, Real, RealError, Stop, admit, layout, process, to_path};

use super::identify;
use super::program::Program;
use super::recent::{Admission, Answer, Key};
use super::supervisor::Supervisor;
use super::target::Target;
use super::tell::{self, STANDARD_ERROR};
use crate::launch;

/// How long an exec may take before its process is expected to have stopped.
const STOP_DEADLINE: Duration = Duration::from_secs(30);

/// A hook denies by itself at 50 seconds, and its request is then withdrawn. This leaves it for the retry.
const HOOK_PATIENCE: Duration = Duration::from_secs(42);

pub struct Exec<'e> {
    supervisor: &'static Supervisor,
    gate: &'e Gate,
    book: &'e Rulebook<'e>,
    backend: &'e Backend,
    notice: Notice,
    /// What the caller has to be told, and can only write itself.
    untold: RefCell<String>,
}

impl<'e> Exec<'e> {
    pub fn handle(
        supervisor: &'static Supervisor,
        gate: &'e Gate,
        book: &'e Rulebook<'e>,
        backend: &'e Backend,
        notice: Notice,
    ) {
        let exec = Exec { supervisor, gate, book, backend, notice, untold: RefCell::default() };
        let target = Target::new(&supervisor.listener, notice.pid, Some(notice));
        match target.memory.strings(notice.argv) {
            Ok(words) if notice.directory == handover::DESCRIPTOR => {
                let response = exec.answer(&target, words);
                if !exec.has_it_tell_itself(&target) {
                    exec.respond(response);
                }
            }
            Ok(argv) => exec.decide(&target, &argv),
            Err(Errno::EPERM) => exec.decide_afterwards(&target),
            Err(error) => exec.respond(Response::Fail(error)),
        }
    }

    fn respond(&self, response: Response) {
        self.supervisor.listener.respond(&self.notice, response);
    }

    /// If this is true, the caller makes its call again, and is then refused with no more words.
    fn has_it_tell_itself(&self, target: &Target) -> bool {
        let text = self.untold.take();
        if text.is_empty() {
            return false;
        }
        let is_steered = tell::by_steering(&self.supervisor.listener, &self.notice, &text).is_ok();
        if !is_steered {
            let _ = tell::by_reopening(target, STANDARD_ERROR, &text);
        }
        is_steered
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
        if self.has_it_tell_itself(target) {
            return;
        }
        // An agent whose shell cannot start throws away what was written for it, and its model never learns why. So the
        // shell does start, with `exit STATUS` in place of its text.
        match identify::shell_text(self.book, &program, argv, target) {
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
        let is_due = || self.supervisor.recent.take_due(self.key(target, argv), path).is_some();
        argv.first().is_some_and(|first| first == path) && is_due()
    }

    /// A process that has made itself unreadable becomes readable by its exec, so it is judged after that.
    fn decide_afterwards(&self, before: &Target) {
        let old_argv = before.listed("cmdline");
        self.stop_after_exec(before, |new| {
            let argv = new.listed("cmdline");
            let exe = new.link("exe");
            let has_failed = exe.is_none() && argv == old_argv;
            let program = exe.or_else(|| argv.first().cloned()).map(|real| Program { named: real.clone(), real });
            has_failed || program.is_some_and(|program| self.permit(new, &program, &argv).is_ok())
        });
    }

    /// Lets the exec happen, but stops the process before the new program's first instruction. Unless `goes_on`, it is
    /// killed there.
    fn stop_after_exec(&self, before: &Target, goes_on: impl FnOnce(&Target) -> bool) {
        let supervisor = self.supervisor;
        let target = Target::new(&self.supervisor.listener, before.leader(), None);
        let Some(process) = process::status(target.pid).filter(|_| supervisor.listener.is_waiting(&self.notice)) else {
            return;
        };
        supervisor.is_inspecting_agent.fetch_or(target.pid == supervisor.agent, SeqCst);
        let is_stopping = seccomp::stop_thread(before.pid).is_ok();
        self.respond(if is_stopping { Response::Continue } else { Response::Fail(Errno::EPERM) });
        let is_stopped = || process::status(target.pid).is_some_and(|status| matches!(status.state, 'T' | 't'));
        let started = Instant::now();
        while is_stopping && process.process.is_running() && !is_stopped() && started.elapsed() < STOP_DEADLINE {
            std::thread::sleep(Duration::from_micros(200));
        }
        let signal = if is_stopping && !(is_stopped() && goes_on(&target)) { Signal::SIGKILL } else { Signal::SIGCONT };
        let _ = kill(Pid::from_raw(target.pid as i32), Some(signal).filter(|_| process.process.is_running()));
        supervisor.is_inspecting_agent.fetch_and(target.pid != supervisor.agent, SeqCst);
    }

    fn key(&self, target: &Target, argv: &[String]) -> Key {
        self.supervisor.recent.key(target.pid, argv, target.cwd())
    }

    /// The admission of a script, if `argv` is the interpreter of its `#!` line being started for it.
    fn of_script(&self, target: &Target, argv: &[String]) -> Option<Admission> {
        let script = argv.get(1)?;
        let Answer::Admitted(admission) = self.supervisor.recent.recall(self.key(target, &argv[1..]))? else {
            return None;
        };
        let is_same_file = lexical(&join(target.cwd().unwrap_or("/"), script)) == lexical(&admission.program);
        (is_same_file && !launch::is_judged(self.book, &argv[0])).then_some(admission)
    }

    /// The admission of a link that now starts `argv`: by its own exec, or with limits to keep as its child.
    fn of_link(&self, target: &Target, argv: &[String]) -> Option<Admission> {
        let recent = &self.supervisor.recent;
        let of_parent = || {
            let has_limits = !self.gate.settings.handling.limits.is_empty();
            let parent = if has_limits { process::status(target.pid)?.parent } else { return None };
            recent.take_due(recent.key(parent, argv, target.cwd()), &argv[0])
        };
        recent.take_due(self.key(target, argv), &argv[0]).or_else(of_parent)
    }

    /// For an exec that is no question. The error is the status that a link would have exited with.
    fn permit(&self, target: &Target, program: &Program, argv: &[String]) -> Result<(), u8> {
        let supervisor = self.supervisor;
        let shim = self.gate.dir.join(layout::SHIM);
        if to_path(&program.real) == shim {
            return Ok(());
        }
        let cwd = target.cwd();
        let as_given = [std::slice::from_ref(&program.named), argv.get(1..).unwrap_or_default()].concat();
        let key = self.key(target, &as_given);
        if !supervisor.has_started.swap(true, SeqCst) {
            let program = program.named.clone();
            let admission = Admission { receipt: Receipt::relayed(0), program, is_due: false, approval: None };
            supervisor.recent.remember(key, Answer::Admitted(admission));
            return Ok(());
        } else if let Some(admission) = self.of_link(target, &as_given) {
            supervisor.recent.remember(key, Answer::Admitted(admission));
            return Ok(());
        } else if self.of_script(target, &as_given).is_some() {
            return Ok(());
        }
        let approval = self.earlier_approval(key)?;

        let argv = identify::command(self.book, program, argv, &supervisor.built_in);
        let is_among =
            |tools: &Vec<String>| tools.iter().any(|tool| [name(&argv[0]), name(&program.real)].contains(&&**tool));
        let is_ungated =
            is_among(&supervisor.spec.except) || supervisor.spec.tools.as_ref().is_some_and(|only| !is_among(only));
        if is_ungated || target.is_held() && identify::is_helper(self.book, program, target) {
            return Ok(());
        }
        let call = Call::new(Action::Exec(&argv), cwd, Entrance::Supervisor);
        let real = Ok(Real { path: program.real.clone(), trail: None });
        let attempt = Attempt { call, real: Some(&real), dropped: &[] };
        let caller = Held { exec: self, target, descriptor: STANDARD_ERROR, approval };
        let answer = match self.admit(&caller, &attempt) {
            Ok(Admitted { receipt, approval, .. }) => {
                Answer::Admitted(Admission { receipt, program: program.named.clone(), is_due: false, approval })
            }
            Err(stop) => Answer::Refused(stop.status),
        };
        supervisor.recent.remember(key, answer.clone());
        if let Answer::Refused(status) = answer { Err(status) } else { Ok(()) }
    }

    /// A process that has just been refused this command is refused again, with that status and no more words.
    fn earlier_approval(&self, key: Key) -> Result<Option<Approval>, u8> {
        match self.supervisor.recent.recall(key) {
            Some(Answer::Refused(status)) => Err(status),
            Some(Answer::Admitted(admission)) => Ok(admission.approval),
            None => Ok(None),
        }
    }

    /// Tells the caller why, if the call is not admitted.
    fn admit(&self, caller: &Held, attempt: &Attempt) -> Result<Admitted, Stop> {
        let admitted = admit(self.gate, self.book, self.backend, caller, attempt).and_then(|verdict| {
            Ok(Admitted { receipt: verdict.result?, rewritten: verdict.decision.rewritten, approval: verdict.approval })
        });
        if let Err(stop) = &admitted
            && !caller.write(&stop.text())
        {
            self.untold.replace(stop.text());
        }
        admitted
    }

    fn answer(&self, target: &Target, words: Vec<String>) -> Response {
        let settings = &self.gate.settings;
        let is_own_link = || target.link("exe").is_some_and(|exe| to_path(&exe).parent() == Some(&self.gate.dir));
        let result = match Question::read(words) {
            Some(Question::Line { text, cwd, descriptor }) => {
                let call = Call::new(
                    Action::Shell(&text),
                    Some(cwd.as_str()).filter(|cwd| cwd.starts_with('/')),
                    Entrance::Hook,
                );
                let attempt = Attempt { call, real: None, dropped: &[] };
                let admitted = self.admit(&Held { exec: self, target, descriptor, approval: None }, &attempt);
                // A hook reads its file from the start, so opening that again is always enough.
                let untold = self.untold.take();
                if !untold.is_empty() {
                    let _ = tell::by_reopening(target, descriptor, &untold);
                }
                admitted.map(|admitted| admitted.receipt)
            }
            Some(Question::Tool { argv, real }) if is_own_link() => {
                let is_real = |real: &Real| {
                    settings.pinned.contains(&(argv[0].clone(), real.path.clone()))
                        || settings.real_path.iter().any(|directory| join(directory, &argv[0]) == real.path)
                };
                let real = real.and_then(|real| if is_real(&real) { Ok(real) } else { Err(RealError::Missing) });
                self.admit_link(target, &argv, &real)
            }
            // Another gate's link, which is left to admit the call itself.
            _ => return Response::Fail(Errno::EBADF),
        };
        Response::Return(handover::answer(&result))
    }

    fn admit_link(&self, target: &Target, argv: &[String], real: &Result<Real, RealError>) -> Result<Receipt, Stop> {
        let key = self.key(target, argv);
        let approval = self.earlier_approval(key).map_err(|status| Stop { status, message: String::new() })?;
        let admitted = match self.of_script(target, argv).filter(|_| real.is_ok()) {
            Some(script) => Ok(Admitted { receipt: script.receipt, rewritten: None, approval: None }),
            None => {
                let environment = &self.book.policy.environment;
                let variables = if environment.scrubs { target.variables() } else { Vec::new() };
                let names = variables.into_iter().map(|(name, _)| name);
                let dropped = Vec::from_iter(names.filter(|name| environment.drops(name, Entrance::Link)));
                let call = Call::new(Action::Exec(argv), target.cwd(), Entrance::Link);
                let caller = Held { exec: self, target, descriptor: STANDARD_ERROR, approval };
                self.admit(&caller, &Attempt { call, real: Some(real), dropped: &dropped })
            }
        };
        let recent = &self.supervisor.recent;
        let Admitted { receipt, rewritten, approval } =
            admitted.inspect_err(|stop| recent.remember(key, Answer::Refused(stop.status)))?;
        let program = real.as_ref().map(|real| real.path.clone()).unwrap_or_default();
        let key = rewritten.map_or(key, |argv| self.key(target, &argv));
        recent.remember(key, Answer::Admitted(Admission { receipt, program, is_due: true, approval }));
        Ok(receipt)
    }
}

struct Admitted {
    receipt: Receipt,
    /// The argv that runs in place of the caller's, in `quote` mode.
    rewritten: Option<Vec<String>>,
    approval: Option<Approval>,
}

/// A process of the tree, as the caller.
struct Held<'h> {
    exec: &'h Exec<'h>,
    target: &'h Target,
    /// Where it is told things.
    descriptor: RawFd,
    approval: Option<Approval>,
}

impl Held<'_> {
    /// False if the caller is there and could not be told from outside.
    fn write(&self, text: &str) -> bool {
        let Held { target, descriptor, .. } = *self;
        // A process that is no longer held is about to be killed, and so overwrites nothing.
        let can_reopen = || !target.is_held() || tell::can_reopen(target, descriptor);
        self.interruption().is_some()
            || tell::through_copy(target, descriptor, text)
            || can_reopen() && tell::by_reopening(target, descriptor, text).is_ok()
    }
}

impl Caller for Held<'_> {
    fn patience(&self, by_policy: Duration) -> (Duration, bool) {
        let is_hook = self.descriptor != STANDARD_ERROR;
        (if is_hook { by_policy.min(HOOK_PATIENCE) } else { by_policy }, false)
    }

    fn earlier_approval(&self) -> Option<&Approval> {
        self.approval.as_ref()
    }
    fn world(&self) -> &dyn World {
        self.target
    }

    fn pid(&self) -> u32 {
        self.target.pid
    }

    fn run(&self) -> Option<String> {
        Some(self.exec.supervisor.run.clone())
    }

    fn tell(&self, line: &str) {
        self.write(&format!("shimgate: {line}\n"));
    }

    fn interruption(&self) -> Option<Signal> {
        let is_there = match self.target.is_held() {
            true => self.exec.supervisor.listener.is_waiting(&self.exec.notice),
            false => process::status(self.target.pid).is_some_and(|status| status.state != 'Z'),
        };
        (!is_there).then_some(Signal::SIGKILL)
    }
}
