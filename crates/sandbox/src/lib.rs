//! Brings every exec of a process tree to its gate, and has the kernel hold the tree to its capabilities.
//!
//! Nothing is decided here. The engine says what an exec is and what may be written, and `admit` says what may run.

#[cfg(target_os = "linux")]
mod linux;

use std::convert::Infallible;
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::Result;
use shimgate_adb::Steering;
use shimgate_engine::policy::rights::Charter;
use shimgate_engine::policy::{Capabilities, ExecRules, OriginRules, Secrets};
use shimgate_gate::limited::Limits;
use shimgate_gate::{AdbCall, Admitted, Gate};

/// What a system offers to supervise and confine one process tree.
pub trait Sandbox {
    /// Finds out whether this machine lets a process be supervised.
    fn probe_supervision(&self) -> Result<()>;

    /// Finds out whether this machine lets a process be confined.
    fn probe_confinement(&self) -> Result<()>;

    /// Finds out whether this machine lets a supervisor take over another process's socket.
    fn probe_steering(&self) -> Result<()>;

    /// Prepares to hold the tree to `capabilities`. This process stays free.
    fn confine(&mut self, capabilities: Capabilities) -> Result<Confined>;

    /// Has a child call `start`, with no supervisor, and stands in for it until it has ended.
    fn attend(&self, start: &mut dyn FnMut() -> Result<Infallible>) -> Result<ExitStatus>;

    /// Starts `agent` under a supervisor, and stands in for it until it has ended. This forks, and each process may return
    /// with an error.
    fn start(self: Box<Self>, agent: Admitted, limits: Limits, run: Run) -> Result<ExitStatus>;
}

/// Gives this system's sandbox.
pub fn open() -> Result<Box<dyn Sandbox>> {
    #[cfg(target_os = "linux")]
    return Ok(Box::new(linux::Linux::default()));
    #[cfg(not(target_os = "linux"))]
    anyhow::bail!("it needs Linux")
}

/// What a supervisor judges by.
pub struct Run {
    pub id: String,
    /// This gives the gate as it is now, since a run may outlast a `gatectl sync`.
    pub gate: Box<dyn Fn() -> Arc<Gate> + Send + Sync>,
    pub execs: ExecRules,
    pub origins: OriginRules,
    pub adb_gate: Option<Steering>,
    /// Whether the `adb` on PATH is a program whose connections that sees, and no script that may hand them to another system.
    pub is_adb_steered: bool,
    /// The launched program's own call, if it is adb.
    pub adb_call: Option<Arc<AdbCall>>,
    /// It is there under `--confine-network` or `--confine-secrets`.
    pub guard: Option<Guard>,
}

/// What a supervisor needs to hold each call to its rights.
pub struct Guard {
    pub charter: Charter,
    pub confines_network: bool,
    /// It is there if the home's secrets are hidden.
    pub secrets: Option<Secrets>,
    /// All that the kernel keeps the tree from reading.
    pub unreadable: Vec<String>,
}

/// Reads `bytes` as a DNS message and as the requests of a proxy's client, as a supervisor does. It is for fuzzing.
#[cfg(target_os = "linux")]
pub fn read_untrusted(bytes: &[u8]) {
    linux::read_untrusted(bytes);
}

/// What this machine makes of a set of capabilities.
pub struct Confined {
    /// These are the capabilities that the kernel will hold.
    pub capabilities: Capabilities,
    /// The tree has to be given this as its temp directory, since it can make nothing new in the usual one.
    pub new_temp: Option<String>,
    /// Each line says something that falls short here.
    pub caveats: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("the supervisor has died, so no program could start any more; the agent was ended")]
pub struct SupervisorDied;
