//! Commands that are handed over for the gate to run: by `gatectl exec`, in a plan, or over MCP.

mod input;
mod plan;
mod report;
mod runner;
mod session;

use shimgate_gate::{Caller, ThisProcess};

pub use self::input::{Step, Steps, Strategy};
pub use self::plan::{MOST_PLAN_BYTES, MustBeSplit, Observer, PlanReport, Source};
pub use self::report::{Report, Status};
pub use self::runner::{Runner, RunnerOptions, Started};
pub use self::session::{Command, Session};

/// Whoever submitted the work, and is told how it goes.
pub trait Submitter: Caller {
    fn begins(&self, _command: &str) {}
}

impl Submitter for ThisProcess {}
