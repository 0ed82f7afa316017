//! The names inside a gate's directory, and the variables that a gate uses.

/// One link for each tool, to `../gate-shim`.
pub const BIN: &str = "bin";
/// A copy of the shim, with the catalog in it, so that an upgrade breaks no running agent. Gates share one by hard links.
pub const SHIM: &str = "gate-shim";
pub const SNAPSHOT: &str = "snapshot";

/// Names the `gatectl run` that a call belongs to. The caller controls it, so only the log uses it.
pub const RUN_VARIABLE: &str = "SHIMGATE_RUN";
/// Lists the calls on the way here whose real tool might search PATH for its own name.
pub const TRAIL_VARIABLE: &str = "SHIMGATE_VIA";

/// Where `gatectl serve` listens by default.
pub const SERVER: &str = "/run/shimgate/socket";
