//! One held exec, from the kernel's notice to the answer.
//!
//! A notice is a link's or a [`hook`]'s [`question`], an exec that has an [`earlier`] answer, or one that is new and needs a
//! [`permit`]. A process that cannot be read is dealt with [`afterwards`]. With an adb gate or a guard, a [`connect`] is held
//! too.

mod afterwards;
mod caller;
mod connect;
mod earlier;
mod hook;
mod permit;
mod question;

use std::cell::RefCell;

use nix::errno::Errno;
use shimgate_engine::Rulebook;
use shimgate_gate::backend::Backend;
use shimgate_gate::sys::seccomp::{Notice, Response};
use shimgate_gate::{Gate, handover};

use super::supervisor::Supervisor;
use super::target::Target;
use super::target::tell::{self, STANDARD_ERROR};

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
        if let Some(access) = notice.access {
            return exec.decide_access(&target, access);
        }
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
        let program = match path.and_then(|path| target.find_program(&self.notice, &path)) {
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
        let exit = format!("exit {status}");
        match self.supervisor.run.execs.shell_text(self.book, &program, argv, target) {
            Some(at) if argv[at].len() >= "exit 126".len() => {
                self.stop_after_exec(target, |new| new.replace_argument(argv, at, &exit));
            }
            _ => self.respond(Response::Fail(Errno::EPERM)),
        }
    }
}
