//! From a tool's name to the real tool, with its environment as policy wants it.

use std::convert::Infallible;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::unistd::execve;
use shimgate_audit::Receipt;
use shimgate_engine::policy::{Environment, ShellMode};
use shimgate_engine::{Action, Call, Entrance, Rulebook, judge, text};

use crate::backend::Backend;
use crate::limited::{self, Limits};
use crate::{Attempt, Caller, Gate, Real, RealError, Stop, Verdict, admit, handover, layout, sys, to_path};

/// The variables that a program will get, as `NAME=value`.
pub struct Variables(Vec<CString>);

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text::to_bytes(text)).unwrap_or_default()
}

fn name(entry: &CString) -> String {
    text::from_bytes(entry.as_bytes().split(|&byte| byte == b'=').next().unwrap_or_default())
}

impl Variables {
    pub fn inherited() -> Variables {
        Variables(sys::environment())
    }

    pub fn set(&mut self, variable: &str, value: &str) {
        let start = format!("{variable}=");
        self.0.retain(|entry| !entry.as_bytes().starts_with(start.as_bytes()));
        self.0.push(c_string(&(start + value)));
    }

    /// Applies `policy`, and gives the names that it dropped.
    fn restrict(&mut self, policy: &Environment, entrance: Entrance) -> Vec<String> {
        let is_dropped = |entry: &mut CString| policy.is_scrubbed(entrance) && policy.drops(&name(entry), entrance);
        let dropped = self.0.extract_if(.., is_dropped).map(|entry| name(&entry)).collect();
        policy.set.iter().for_each(|(variable, value)| self.set(variable, value));
        dropped
    }
}

/// A tool that this process is about to start.
pub struct Launch<'a> {
    /// The tool's name, or its path, and its arguments.
    pub argv: &'a [String],
    pub cwd: Option<&'a str>,
    pub real: Result<Real, RealError>,
    pub variables: Variables,
    pub entrance: Entrance,
    /// See [`Call::default_cwd`].
    pub default_cwd: Option<&'a str>,
}

impl Launch<'_> {
    pub fn admit(mut self, gate: &Gate, book: &Rulebook, caller: &dyn Caller) -> Result<Verdict<Admitted>, Stop> {
        let dropped = &self.variables.restrict(&book.policy.environment, self.entrance);
        let call =
            Call { default_cwd: self.default_cwd, ..Call::new(Action::Exec(self.argv), self.cwd, self.entrance) };
        let Verdict { decision, outcome, request, approval, result } = admit(
            gate,
            book,
            &Backend::of(&gate.settings),
            caller,
            &Attempt { call, real: Some(&self.real), dropped },
        )?;
        let result = result.and_then(|receipt| self.admitted(receipt, decision.rewritten.as_deref()));
        Ok(Verdict { decision, outcome, request, approval, result })
    }

    /// Lets the supervisor admit the call, or does that here if none is listening.
    pub fn admit_through_link(mut self, gate: &Gate, book: &Rulebook, caller: &dyn Caller) -> Result<Admitted, Stop> {
        let answer = if gate.settings.is_supervised { handover::ask_for_tool(self.argv, &self.real) } else { None };
        let Some(answer) = answer else { return self.admit(gate, book, caller)?.result };
        let receipt = answer?;
        self.variables.restrict(&book.policy.environment, self.entrance);
        if book.policy.device.shell != ShellMode::Quote {
            return self.admitted(receipt, None);
        }
        // The supervisor cannot hand words back, so they are quoted again here.
        let call = Call::new(Action::Exec(self.argv), self.cwd, self.entrance);
        let decision = judge(book, caller.world(), call).map_err(Stop::failure)?;
        self.admitted(receipt, decision.rewritten.as_deref())
    }

    fn admitted(mut self, receipt: Receipt, rewritten: Option<&[String]>) -> Result<Admitted, Stop> {
        let real = self.real.map_err(Stop::failure)?;
        real.trail.iter().for_each(|trail| self.variables.set(layout::TRAIL_VARIABLE, trail));
        Ok(Admitted::new(receipt, &real.path, &rewritten.unwrap_or(self.argv)[1..], self.variables))
    }
}

/// A program that may start. Making one takes the receipt of its record, so nothing runs unlogged.
pub struct Admitted {
    pub(crate) receipt: Receipt,
    pub(crate) program: String,
    arguments: Vec<CString>,
    variables: Variables,
}

impl Admitted {
    /// `arguments` come after the program's name.
    pub fn new(receipt: Receipt, program: &str, arguments: &[String], variables: Variables) -> Admitted {
        let arguments = std::iter::once(program).chain(arguments.iter().map(String::as_str)).map(c_string).collect();
        Admitted { receipt, program: program.to_owned(), arguments, variables }
    }

    pub fn program(&self) -> &str {
        &self.program
    }

    /// Starts it as a login shell, which is told so by a `-` before its name.
    pub fn as_login(mut self) -> Admitted {
        self.arguments[0] = c_string(&format!("-{}", self.program));
        self
    }

    /// Becomes the program, or with limits to keep stands in for it. It only returns if the program did not start.
    pub fn start(self, gate: &Gate, limits: Limits) -> Result<Infallible, Stop> {
        if limits == Limits::NONE { Err(self.exec()) } else { limited::stand_in_for(gate, self, limits) }
    }

    fn exec(mut self) -> Stop {
        let program = c_string(&self.program);
        let Err(mut error) = execve(&program, &self.arguments, &self.variables.0);
        if error == Errno::ENOEXEC {
            // A script with no `#!` line, which `execvp` and every shell give to sh.
            self.arguments.splice(..1, [c"/bin/sh".to_owned(), program]);
            Err(error) = execve(c"/bin/sh", &self.arguments, &self.variables.0);
        }
        self.failed(error)
    }

    pub(crate) fn failed(&self, error: Errno) -> Stop {
        let status = if error == Errno::ENOENT { Stop::NOT_FOUND } else { Stop::DENIED };
        Stop { status, message: format!("cannot run {}: {}\n", text::printable(&self.program), error.desc()) }
    }

    /// The same program, to be started as a child.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(to_path(&self.program));
        let mut arguments = self.arguments.iter().map(|argument| OsStr::from_bytes(argument.as_bytes()));
        command.arg0(arguments.next().unwrap_or_default()).args(arguments).env_clear();
        for entry in self.variables.0.iter().map(CString::as_bytes) {
            if let Some(at) = entry.iter().position(|&byte| byte == b'=') {
                command.env(OsStr::from_bytes(&entry[..at]), OsStr::from_bytes(&entry[at + 1..]));
            }
        }
        command
    }
}
