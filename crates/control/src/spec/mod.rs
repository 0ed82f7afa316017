//! What a gate is made from. *Options* are what the operator gave, and a *spec* has their defaults filled in.

mod gate;
mod homes;
mod policy;
pub mod trust;

pub use gate::{GateOptions, GateSpec, SPEC_FILE};
pub use homes::Homes;
pub use policy::{PROJECT_FILE, PolicyOptions, PolicySpec, untrusted_warning};
