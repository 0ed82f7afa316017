//! On Linux, seccomp's user notification supervises and Landlock confines.

mod confine;
mod endings;
mod exec;
mod family;
mod front;
mod probe;
mod recent;
mod supervisor;
mod target;
mod tree;

use std::convert::Infallible;

use anyhow::Result;
use shimgate_engine::policy::Capabilities;
use shimgate_gate::Admitted;
use shimgate_gate::limited::Limits;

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

    fn confine(&mut self, capabilities: Capabilities) -> Result<Confined> {
        let (confinement, confined) = Confinement::prepare(capabilities)?;
        self.confinement = Some(confinement);
        Ok(confined)
    }

    fn start(self: Box<Self>, agent: Admitted, limits: Limits, run: Run) -> Result<Infallible> {
        tree::start(agent, limits, run, self.confinement)
    }
}
