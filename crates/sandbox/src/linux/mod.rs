//! On Linux, seccomp's user notification supervises and Landlock confines.

mod access;
mod confine;
mod endings;
mod exec;
mod family;
mod front;
mod probe;
mod recent;
mod results;
mod supervisor;
mod target;
mod tree;

use std::convert::Infallible;
use std::process::ExitStatus;

use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use shimgate_engine::policy::Capabilities;
use shimgate_gate::Admitted;
use shimgate_gate::limited::Limits;
use shimgate_gate::sys::seccomp;

pub use self::access::read_untrusted;
use self::confine::Confinement;
use crate::{Confined, Run, Sandbox};

#[derive(Default)]
pub struct Linux {
    confinement: Option<Confinement>,
}

impl Sandbox for Linux {
    fn probe_supervision(&self) -> Result<()> {
        probe::probe()
    }

    fn probe_confinement(&self) -> Result<()> {
        confine::probe()
    }

    fn probe_steering(&self) -> Result<()> {
        let file = std::fs::File::open("/dev/null")?;
        let copied = seccomp::descriptor_of(std::process::id(), file.as_raw_fd());
        copied.map(drop).context("`pidfd_getfd` is forbidden here, as it is by Docker's default profile")
    }

    fn confine(&mut self, capabilities: Capabilities) -> Result<Confined> {
        let (confinement, confined) = Confinement::prepare(capabilities)?;
        self.confinement = Some(confinement);
        Ok(confined)
    }

    fn attend(&self, start: &mut dyn FnMut() -> Result<Infallible>) -> Result<ExitStatus> {
        tree::attend(start)
    }

    fn start(self: Box<Self>, agent: Admitted, limits: Limits, run: Run) -> Result<ExitStatus> {
        tree::start(agent, limits, run, self.confinement)
    }
}
