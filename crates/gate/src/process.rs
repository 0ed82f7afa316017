//! Other processes: what `/proc` says of them, where there is one, and ending as one did.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::LazyLock;

use nix::sys::resource::{Resource, setrlimit};

use serde::{Deserialize, Serialize};

use crate::{sys, to_text};

/// A process, told from a later one with its number by when it started.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    started: u64,
}

pub struct Status {
    pub process: Process,
    pub state: char,
    pub parent: u32,
    pub has_terminal: bool,
    /// The address of its first argument.
    pub arguments: usize,
}

/// Whether `/proc` numbers processes as this one does. In a PID namespace that has kept the outer `/proc`, each number
/// there belongs to some other process.
pub fn has_own_proc() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        let status = fs::read("/proc/self/status").unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name));
        // `NSpid` has one number for each namespace, from that of `/proc` inwards.
        field("NSpid:").or(field("Pid:")).is_some_and(|numbers| numbers.trim().parse() == Ok(std::process::id()))
    });
    *ANSWER
}

pub fn status(pid: u32) -> Option<Status> {
    if !has_own_proc() {
        return None;
    }
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes before the last `)`, and may hold anything.
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let fields: Vec<&str> = fields.split_ascii_whitespace().collect();
    Some(Status {
        process: Process { pid, started: fields.get(19)?.parse().ok()? },
        state: fields[0].chars().next()?,
        parent: fields[1].parse().ok()?,
        has_terminal: fields[4] != "0",
        arguments: fields.get(45)?.parse().ok()?,
    })
}

impl Process {
    pub fn is_running(self) -> bool {
        status(self.pid).is_some_and(|status| status.process == self && status.state != 'Z')
    }
}

/// `pid`, its parent, and so on up.
pub fn lineage(pid: u32) -> Vec<Process> {
    std::iter::successors(status(pid), |child| status(child.parent)).map(|status| status.process).take(1000).collect()
}

/// The names of the programs that the nearest ancestors of `pid` run, its parent's first.
pub fn ancestor_programs(pid: u32) -> Vec<String> {
    let program =
        |process: &Process| fs::read_link(format!("/proc/{}/exe", process.pid)).ok()?.file_name().map(to_text);
    lineage(pid).iter().skip(1).take(8).map_while(program).collect()
}

/// The children of `pid`, and theirs.
pub fn descendants(pid: u32) -> Vec<Process> {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut others: Vec<Status> = names.filter_map(|name| status(name.to_str()?.parse().ok()?)).collect();
    let mut parents = vec![pid];
    let mut found = Vec::new();
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |other| other.parent == parent) {
            parents.push(child.process.pid);
            found.push(child.process);
        }
    }
    found
}

/// Ends this process as another one ended: with its exit status, or by its signal.
pub fn end_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // The other process has left a core file if one was wanted.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        sys::raise_with_default_action(signal);
    }
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}
