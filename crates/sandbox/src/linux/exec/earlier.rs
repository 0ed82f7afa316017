//! Execs that belong to a call which has had its answer.

use shimgate_engine::path::{join, lexical};
use shimgate_engine::policy::is_plain_tool;
use shimgate_gate::sys::seccomp;
use shimgate_gate::{Approval, layout, process, to_path};

use super::Exec;
use crate::linux::recent::{Admission, Answer, Key};
use crate::linux::target::Target;

impl Exec<'_> {
    pub(super) fn key(&self, target: &Target, argv: &[String]) -> Key {
        self.supervisor.recent.key(target.pid, argv, target.cwd())
    }

    /// The admission of a script, if `argv` is the interpreter of its `#!` line being started for it.
    pub(super) fn of_script(&self, target: &Target, argv: &[String]) -> Option<Admission> {
        let script = argv.get(1)?;
        let Answer::Admitted(admission) = self.supervisor.recent.recall(self.key(target, &argv[1..]))? else {
            return None;
        };
        let is_same_file = lexical(&join(target.cwd().unwrap_or("/"), script)) == lexical(&admission.program);
        (is_same_file && !is_plain_tool(self.book, &argv[0])).then_some(admission)
    }

    /// The admission of a link that now starts `argv`: by its own exec, or with limits to keep as its child.
    pub(super) fn of_link(&self, target: &Target, argv: &[String]) -> Option<Admission> {
        let recent = &self.supervisor.recent;
        if let Some(admission) = recent.take_due(self.key(target, argv), &argv[0]) {
            return Some(admission);
        }
        if self.gate.settings.handling.limits.is_empty() {
            return None;
        }
        let parent = process::status(target.pid)?.parent;
        recent.take_due(recent.key(parent, argv, target.cwd()), &argv[0])
    }

    /// Whether this is the first of a call by name's three notices. The link will ask for itself.
    pub(super) fn is_link(&self, target: &Target, path: &str) -> bool {
        let shim = || seccomp::place_of(&self.gate.dir.join(layout::SHIM));
        to_path(path).starts_with(&self.gate.dir) && target.place_of(path).is_some_and(|place| Some(place) == shim())
    }

    /// Whether this is the last of the three, in which the link becomes the tool that has just been admitted.
    pub(super) fn is_from_link(&self, target: &Target, path: &str, argv: &[String]) -> bool {
        let is_due = || self.supervisor.recent.take_due(self.key(target, argv), path).is_some();
        argv.first().is_some_and(|first| first == path) && is_due()
    }

    /// A process that has just been refused this command is refused again, with that status and no more words.
    pub(super) fn earlier_approval(&self, key: Key) -> Result<Option<Approval>, u8> {
        match self.supervisor.recent.recall(key) {
            Some(Answer::Refused(status)) => Err(status),
            Some(Answer::Admitted(admission)) => Ok(admission.approval),
            None => Ok(None),
        }
    }
}
