//! The options that `exec`, `plan` and `mcp` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use shimgate_control::submit::{Runner, RunnerOptions, Source, Started};
use shimgate_engine::Entrance;

use super::options::PolicyArgs;
use crate::ui::output::warn;
use crate::ui::times;

#[derive(clap::Args)]
pub struct SubmitArgs {
    /// The directory to run in [default: the current one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// End a command, with its process group and descendants, after this long [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = times::duration)]
    timeout: Option<Duration>,
    /// Drop what a command prints past this size, on each stream [default: 1 MiB; 128 KiB over MCP]
    #[arg(long, value_name = "BYTES")]
    max_output: Option<u64>,
    #[command(flatten)]
    gate: PolicyArgs,
}

impl SubmitArgs {
    pub fn runner(self, entrance: Entrance, default_bytes: u64) -> Result<Runner> {
        let options = RunnerOptions {
            cwd: self.cwd,
            timeout: self.timeout,
            max_output: self.max_output.unwrap_or(default_bytes),
            policy: self.gate.into(),
        };
        let Started { runner, warning } = Runner::start(options, entrance)?;
        warning.iter().for_each(warn);
        Ok(runner)
    }
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum SourceArg {
    #[default]
    Agent,
    Human,
}

impl From<SourceArg> for Source {
    fn from(source: SourceArg) -> Source {
        match source {
            SourceArg::Agent => Source::Agent,
            SourceArg::Human => Source::Human,
        }
    }
}
