//! Other processes: what the system says of them, and ending as one did.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::resource::{Resource, setrlimit};
use serde::{Deserialize, Serialize};
use shimgate_engine::text;

use crate::{sys, to_text};

/// A process, told from a later one with its number by when it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub(crate) started: u64,
}

pub struct Status {
    pub process: Process,
    pub state: char,
    pub parent: u32,
    pub has_terminal: bool,
    /// The address of its first argument.
    pub arguments: usize,
    /// How it ended, once its state is `Z`.
    pub wait_status: Option<i32>,
}

/// Whether other processes can be looked up by the numbers that this one knows them by.
pub fn has_own_proc() -> bool {
    sys::check_process_table().is_ok()
}

/// A process that is gone, or cannot be looked up, has no status. It then holds no pass and vouches for nothing.
pub fn status(pid: u32) -> Option<Status> {
    sys::process_status(pid).ok()
}

impl Process {
    pub fn is_running(self) -> bool {
        status(self.pid).is_some_and(|status| status.process == self && status.state != 'Z')
    }

    /// A name by which any process that numbers them as this one does can find it.
    pub fn name(self) -> Option<String> {
        Some(format!("{} {} {}", self.pid, self.started, sys::process_numbering().ok()?))
    }

    /// In nanoseconds since 1970. It is never too early.
    pub fn start_time(self) -> Option<i64> {
        Some(shimgate_undo::now() - sys::least_age(self.started).ok()?.as_nanos() as i64)
    }
}

pub fn name_of(pid: u32) -> Option<String> {
    status(pid)?.process.name()
}

/// Nothing if the name is from another PID namespace, or is no name.
pub fn by_name(name: &str) -> Option<Process> {
    let [pid, started, numbering] = Vec::from_iter(name.split(' '))[..] else { return None };
    let process = Process { pid: pid.parse().ok()?, started: started.parse().ok()? };
    (numbering == sys::process_numbering().ok()?).then_some(process)
}

/// A process's `cmdline` or `environ`. It is empty if that cannot be read.
pub fn listed(pid: u32, name: &str) -> Vec<String> {
    let bytes = std::fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
    bytes.strip_suffix(&[0]).iter().flat_map(|all| all.split(|&byte| byte == 0)).map(text::from_bytes).collect()
}

/// Writes to the standard error of `pid`, unless `other` has the same one.
pub(crate) fn tell_unless_shared(pid: u32, other: u32, text: &str) -> io::Result<()> {
    let identity = |path: &str| std::fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    let own = identity(&format!("/proc/{pid}/fd/2"));
    let descriptor = if own != identity(&format!("/proc/{other}/fd/2")) {
        Some(libc::STDERR_FILENO)
    } else if own == identity("/dev/null") {
        set_aside_by_shell(pid)
    } else {
        None
    };
    let Some(descriptor) = descriptor else { return Ok(()) };
    sys::ignore_write_signals();
    sys::output_of(pid, descriptor)?.write_all(text.as_bytes())
}

/// dash makes a command's redirections in its own process, and meanwhile keeps the descriptors that it had from 10 up.
fn set_aside_by_shell(pid: u32) -> Option<i32> {
    let is_dash = sys::process_program(pid).is_ok_and(|program| program.ends_with("dash"));
    let is_writable = |descriptor: &i32| {
        std::fs::symlink_metadata(format!("/proc/{pid}/fd/{descriptor}")).is_ok_and(|link| link.mode() & 0o200 != 0)
    };
    (10..16).filter(|_| is_dash).rfind(is_writable)
}

/// `pid`, its parent, and so on up.
pub fn lineage(pid: u32) -> Vec<Process> {
    std::iter::successors(status(pid), |child| status(child.parent)).map(|status| status.process).take(1000).collect()
}

/// The names of the programs that the nearest ancestors of `pid` run, its parent's first.
pub fn ancestor_programs(pid: u32) -> Vec<String> {
    let program = |process: &Process| sys::process_program(process.pid).ok()?.file_name().map(to_text);
    lineage(pid).iter().skip(1).take(8).map_while(program).collect()
}

/// The name of the file that `pid` runs.
pub fn program_name(pid: u32) -> Option<String> {
    sys::process_program(pid).ok()?.file_name().map(to_text)
}

/// The ids of all processes, lowest first.
pub fn all() -> Vec<u32> {
    sys::process_ids().unwrap_or_default()
}

/// The children of `pid`, and theirs.
pub fn descendants(pid: u32) -> io::Result<Vec<Process>> {
    let mut others: Vec<Status> = sys::process_ids()?.into_iter().filter_map(status).collect();
    let mut parents = vec![pid];
    let mut found = Vec::new();
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |other| other.parent == parent) {
            parents.push(child.process.pid);
            found.push(child.process);
        }
    }
    Ok(found)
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
