//! Which command each process of the tree belongs to. A process is labelled at its exec, and a fork has its parent's label.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::kill;
use nix::unistd::Pid;

use shimgate_engine::policy::ProcessRole;
use shimgate_gate::AdbCall;
use shimgate_gate::process::{self, Process};
use shimgate_gate::undo::AgentCommand;
use shimgate_undo::Owner;

use super::access::License;

/// No process id is used again this soon, so a label that has just been checked still holds.
const TRUSTED: Duration = Duration::from_secs(1);
/// The labels of processes that have gone are dropped once there are this many more.
const SWEEP_AFTER: usize = 4096;

#[derive(Clone)]
pub struct Label {
    pub role: ProcessRole,
    /// The nearest program at or above it vouches for its discards.
    pub vouches: bool,
    /// The `seq` of the call that the process runs.
    pub call: Option<u64>,
    pub command: Option<Arc<AgentCommand>>,
    /// That call, if it is one of adb's and the run has an adb gate.
    pub adb_call: Option<Arc<AdbCall>>,
    /// It is there if the run holds each call to its rights.
    pub license: Option<Arc<License>>,
}

/// Where a call that is being made stands in the tree.
pub struct Kin {
    pub process: Option<Process>,
    /// The label of the process, or of the nearest above it that has one.
    pub caller: Label,
    pub is_own_label: bool,
    /// The address of its first argument, which each exec changes.
    pub arguments: usize,
}

impl Kin {
    /// The command that the call belongs to, and whether it begins with this call. What the agent does for itself
    /// gets no checkpoint.
    pub fn command(&self, is_models: bool) -> (Arc<AgentCommand>, bool) {
        if let (ProcessRole::Within(_), Some(command)) = (self.caller.role, &self.caller.command) {
            return (command.clone(), false);
        }
        let owner = Owner::Process(self.process.and_then(Process::name).unwrap_or_default());
        let new = if is_models { AgentCommand::new } else { AgentCommand::without_checkpoints };
        (Arc::new(new(owner)), true)
    }
}

struct Labelled {
    process: Process,
    checked: Instant,
    label: Label,
}

#[derive(Default)]
struct Labels {
    by_pid: HashMap<u32, Labelled>,
    after_last_sweep: usize,
}

#[derive(Default)]
pub struct Family(Mutex<Labels>);

impl Family {
    fn labels(&self) -> MutexGuard<'_, Labels> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn label(&self, process: Process, label: Label) {
        let mut labels = self.labels();
        labels.by_pid.insert(process.pid, Labelled { process, checked: Instant::now(), label });
        if labels.by_pid.len() > labels.after_last_sweep + SWEEP_AFTER {
            labels.by_pid.retain(|&pid, _| kill(Pid::from_raw(pid as i32), None).is_ok());
            labels.after_last_sweep = labels.by_pid.len();
        }
    }

    /// An orphan with no label of its own is in doubt, and so counts as the agent.
    pub fn kin(&self, pid: u32) -> Kin {
        let in_doubt = Label {
            role: ProcessRole::Agent,
            vouches: false,
            call: None,
            command: None,
            adb_call: None,
            license: None,
        };
        let Some(status) = process::status(pid) else {
            return Kin { process: None, caller: in_doubt, is_own_label: false, arguments: 0 };
        };
        let own = self.label_of(status.process);
        let is_own_label = own.is_some();
        let caller = own.or_else(|| self.inherited(status.parent)).unwrap_or(in_doubt);
        Kin { process: Some(status.process), caller, is_own_label, arguments: status.arguments }
    }

    /// Whether `pid` is known to be a process, and not one of its later threads.
    pub fn has_label(&self, pid: u32) -> bool {
        self.labels().by_pid.get(&pid).is_some_and(|labelled| labelled.checked.elapsed() < TRUSTED)
    }

    fn label_of(&self, process: Process) -> Option<Label> {
        let mut labels = self.labels();
        let labelled = labels.by_pid.get_mut(&process.pid).filter(|labelled| labelled.process == process)?;
        labelled.checked = Instant::now();
        Some(labelled.label.clone())
    }

    fn inherited(&self, mut pid: u32) -> Option<Label> {
        while pid != std::process::id() {
            if let Some(labelled) =
                self.labels().by_pid.get(&pid).filter(|labelled| labelled.checked.elapsed() < TRUSTED)
            {
                return Some(labelled.label.clone());
            }
            let status = process::status(pid)?;
            if let Some(label) = self.label_of(status.process) {
                return Some(label);
            }
            pid = status.parent;
        }
        None
    }
}
