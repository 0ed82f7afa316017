//! Whose rights a process has.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use shimgate_engine::Origin;
use shimgate_engine::policy::rights::Rights;
use shimgate_engine::text::quote_all;
use shimgate_gate::event::Reach;
use shimgate_gate::process::Process;
use shimgate_gate::sys::seccomp::Notice;
use shimgate_gate::undo::AgentCommand;
use shimgate_gate::{Text, masked};

use super::Context;
use crate::linux::family::Kin;
use crate::linux::supervisor::locked;
use crate::linux::target::{Target, tell};

/// The rights of one call, which its process and the forks of that process have.
#[derive(Default)]
pub struct License {
    pub rights: Arc<Rights>,
    /// Where the process had its arguments when it made the call. While they are still there, the exec has not happened.
    arguments_before: usize,
    /// What has been recorded or said for the agent's command that the call is a part of.
    noted: Arc<Mutex<HashSet<String>>>,
}

impl License {
    /// `of_command` is the license of another call of the same command, if there has been one.
    pub(super) fn new(rights: Rights, arguments_before: usize, of_command: Option<&License>) -> License {
        let noted = of_command.map(|other| other.noted.clone()).unwrap_or_default();
        License { rights: Arc::new(rights), arguments_before, noted }
    }
}

impl Kin {
    /// A script whose exec of a tool has failed goes on with that call's label, but gets none of its rights.
    pub(super) fn license(&self) -> Option<&Arc<License>> {
        self.caller.license.as_ref().filter(|license| license.arguments_before != self.arguments)
    }
}

/// The process that reaches for something.
#[derive(Clone)]
pub(super) struct Asker {
    pub pid: u32,
    pub process: Option<Process>,
    pub license: Arc<License>,
    pub origin: Origin,
    /// The `seq` of its call.
    pub call: Option<u64>,
    pub command: Option<Arc<AgentCommand>>,
    /// It is there for as long as the process is held for this.
    pub notice: Option<Notice>,
}

impl Asker {
    pub fn of(context: Context, target: &Target, notice: Notice) -> Asker {
        let family = &context.supervisor.family;
        let pid = if family.has_label(target.pid) { target.pid } else { target.leader() };
        let kin = family.kin(pid);
        Asker {
            pid,
            process: kin.process,
            license: kin.license().unwrap_or(&context.reach.unlicensed).clone(),
            origin: kin.caller.role.origin(),
            call: kin.caller.call,
            command: kin.caller.command,
            notice: Some(notice),
        }
    }

    /// The same process, once its call has been answered.
    pub fn released(self) -> Asker {
        Asker { notice: None, ..self }
    }

    pub fn rights(&self) -> &Rights {
        &self.license.rights
    }

    /// Whether `what` has been noted for its command.
    pub fn has_noted(&self, what: &str) -> bool {
        locked(&self.license.noted).contains(what)
    }

    pub fn note(&self, what: String) {
        locked(&self.license.noted).insert(what);
    }

    /// Its call, and the agent's command if that is another. They have no credentials in them.
    pub fn words(&self, context: Context) -> Vec<String> {
        let Context { gate, book, .. } = context;
        let mut words = match &self.rights().argv[..] {
            [] => vec![format!("a process that has left its command ({})", self.pid)],
            argv => masked(book, argv).unwrap_or_default(),
        };
        let command = self.command.as_ref().and_then(|command| command.label(gate, book));
        if let Some(command) = command.filter(|command| *command != quote_all(&words)) {
            words.extend(["under".into(), command]);
        }
        words
    }

    pub fn event(&self, context: Context, target: &str, is_allowed: bool, rule: &str) -> Reach {
        let run = context.supervisor.run.id.clone();
        Reach {
            target: Text(target.into()),
            allowed: is_allowed,
            rule: rule.into(),
            call: self.call,
            pid: self.pid,
            run,
        }
    }

    pub fn tell(&self, context: Context, text: &str) {
        if self.process.is_some_and(Process::is_running) {
            tell::by_any_means(&Target::new(&context.supervisor.listener, self.pid, None), text);
        }
    }
}
