//! How much of what a run does comes to the gate.

use anyhow::{Context, Result};
use shimgate_sandbox::Sandbox;

use crate::spec::GateSpec;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Enforcement {
    /// Calls by name are judged.
    Path,
    /// Every exec is judged.
    Supervised,
    /// Every exec is judged, and the kernel refuses the writes that policy does not allow.
    Confined,
}

impl Enforcement {
    /// The log calls it this.
    pub fn name(self) -> &'static str {
        match self {
            Enforcement::Path => "path",
            Enforcement::Supervised => "supervised",
            Enforcement::Confined => "confined",
        }
    }

    pub fn supervises(self) -> bool {
        matches!(self, Enforcement::Supervised | Enforcement::Confined)
    }

    /// A run gets this if the operator asks for none, and if the machine allows it.
    pub fn default_for(spec: &GateSpec) -> Enforcement {
        let is_known_agent = spec.policy_spec.agent.is_some();
        if is_known_agent && !spec.asks_here { Enforcement::Supervised } else { Enforcement::Path }
    }

    /// Gives the sandbox that this needs, if it needs one. It fails if this machine cannot provide it.
    pub(super) fn sandbox(self) -> Result<Option<Box<dyn Sandbox>>> {
        let sandbox = match self {
            Enforcement::Path => return Ok(None),
            Enforcement::Supervised => shimgate_sandbox::open().context("cannot supervise")?,
            Enforcement::Confined => {
                let sandbox = shimgate_sandbox::open().context("cannot confine")?;
                sandbox.probe_confinement().context("cannot confine")?;
                sandbox
            }
        };
        sandbox.probe_supervision().context("cannot supervise")?;
        Ok(Some(sandbox))
    }
}
