//! A gate, and how submitted commands are to run in it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use shimgate_engine::Entrance;
use shimgate_gate::limited::Limits;
use shimgate_gate::{sys, to_text};

use super::{Session, Submitter};
use crate::BadInput;
use crate::gates::{self, Current, Opened, links};
use crate::spec::{GateOptions, GateSpec, PolicyOptions};

const DEFAULT_TIME: Duration = Duration::from_secs(300);

pub struct RunnerOptions {
    /// The directory to run in, if not the current one.
    pub cwd: Option<PathBuf>,
    pub timeout: Option<Duration>,
    /// How many bytes of each stream a command may print.
    pub max_output: u64,
    pub policy: PolicyOptions,
}

pub struct Runner {
    pub spec: GateSpec,
    pub gate: Current,
    /// The id that the log gives to all of its commands.
    pub run: String,
    pub(super) cwd: String,
    pub(super) limits: Limits,
    pub(super) entrance: Entrance,
}

pub struct Started {
    pub runner: Runner,
    pub warning: Option<String>,
}

impl Runner {
    /// Opens the gate, and sets this process's signals so that it can wait for children and outlive a closed pipe.
    pub fn start(options: RunnerOptions, entrance: Entrance) -> Result<Started> {
        if let Some(dir) = &options.cwd {
            ensure!(dir.is_dir(), BadInput::Usage(format!("--cwd {}: no such directory", dir.display())));
        }
        sys::ignore_write_signals();
        sys::set_ignored(Signal::SIGCHLD, false);
        let cwd = to_text(options.cwd.unwrap_or(".".into()).canonicalize().context("the directory to run in is gone")?);
        let mut spec = GateOptions::from(options.policy).spec()?;
        let limits = Limits { time: Some(options.timeout.unwrap_or(DEFAULT_TIME)), bytes: Some(options.max_output) };
        let Opened { gate, warning } = spec.open_shared()?;
        links::check_usable(&gate.dir)?;
        let runner = Runner { gate: Current::new(gate), spec, run: gates::new_run_id()?, cwd, limits, entrance };
        Ok(Started { runner, warning })
    }

    /// Does `work` under the gate's policy as it is now.
    pub fn with<T>(&self, submitter: &dyn Submitter, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let gate = self.gate.get();
        work(&Session { runner: self, book: gate.rulebook()?, gate: &gate, submitter })
    }
}
