//! Supervision and confinement need Linux. On any other system their probes say so, and the PATH gate is all there is.

use std::convert::Infallible;

use anyhow::{Result, bail};
use shimgate_control::spec::GateSpec;
use shimgate_gate::limited::Limits;
use shimgate_gate::{Admitted, Gate};

pub fn probe() -> Result<()> {
    bail!("it needs Linux")
}

pub fn start(
    _: Gate,
    _: GateSpec,
    _: String,
    _: (Admitted, Limits),
    _: Option<confine::Confinement>,
) -> Result<Infallible> {
    bail!("supervision needs Linux")
}

pub mod confine {
    use anyhow::{Result, bail};
    use shimgate_compile::Agent;
    use shimgate_engine::Rulebook;
    use shimgate_gate::Variables;

    pub use super::probe;

    pub struct Confinement {
        pub caveats: Vec<String>,
    }

    impl Confinement {
        pub fn hint(&self) -> &'static str {
            ""
        }
        pub fn spec(_: &Rulebook, _: Option<&Agent>, _: &mut Variables) -> Result<Confinement> {
            bail!("confinement needs Linux")
        }
    }
}
