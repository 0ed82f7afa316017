//! The daemon signs its log's head at intervals.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use shimgate_audit::Link;
use shimgate_control::logs::{Signer, chains, upkeep};

use crate::ui::output::warn;
use crate::ui::times;

#[derive(clap::Args)]
#[group(id = "CheckpointArgs")]
pub struct Args {
    /// Sign the log's head with this OpenSSH Ed25519 key, at the start and then at intervals
    #[arg(long, value_name = "FILE")]
    sign_key: Option<PathBuf>,
    /// The interval. Nothing is signed while the log stays as it is
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = times::duration, requires = "sign_key")]
    checkpoint_every: Duration,
    /// The file that the checkpoints are added to [default: `checkpoints` in the state directory]
    #[arg(long, value_name = "FILE", requires = "sign_key")]
    checkpoints: Option<PathBuf>,
}

pub struct Checkpoints {
    signer: Signer,
    interval: Duration,
    file: PathBuf,
    signed: Option<Link>,
}

impl Checkpoints {
    /// Nothing unless a key was given.
    pub fn of(args: Args, state: &Path) -> Result<Option<Checkpoints>> {
        let Some(key) = args.sign_key else { return Ok(None) };
        let file = args.checkpoints.unwrap_or(state.join("checkpoints"));
        Ok(Some(Checkpoints { signer: Signer::load(&key)?, interval: args.checkpoint_every, file, signed: None }))
    }

    /// Writes the first now, so that a file which cannot be written stops the daemon from starting.
    pub fn start(mut self, log: PathBuf) -> Result<()> {
        self.write(&log)?;
        std::thread::Builder::new().spawn(move || {
            loop {
                std::thread::sleep(self.interval);
                if let Err(error) = self.write(&log) {
                    warn(format!("no checkpoint was written: {error:#}"));
                }
            }
        })?;
        Ok(())
    }

    fn write(&mut self, log: &Path) -> Result<()> {
        let (_, chain) = chains::find_one(Some(log.to_owned()), true)?;
        let head = upkeep::head(chain, &warn)?;
        if self.signed != Some(head) {
            self.signer.append(head, &self.file)?;
            self.signed = Some(head);
        }
        Ok(())
    }
}
