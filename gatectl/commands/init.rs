//! `gatectl init` and `gatectl sync`: lasting gates.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use shimgate_control::disk::files;
use shimgate_control::gates::{lasting, registry, sdk, unused};
use shimgate_control::spec::Homes;
use shimgate_engine::text::quote;
use shimgate_gate::{layout, to_text};

use super::options::GateArgs;
use crate::ui::exit;
use crate::ui::output::warn;

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty directory, or a gate to make again
    dir: PathBuf,
    #[command(flatten)]
    options: GateArgs,
}

#[derive(clap::Args)]
pub struct SyncArgs {
    /// The gates to bring up to date [default: all of this user's]
    dirs: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<u8> {
    let dir = files::real(&args.dir)?;
    let mut spec = args.options.spec()?;
    let mut warnings = Vec::new();
    let made = lasting::init(&mut spec, &dir, &mut warnings);
    warnings.iter().for_each(warn);
    let gate = made?;

    let mut out = io::stdout().lock();
    let shown = |path: PathBuf| quote(&to_text(path));
    writeln!(out, "# A gate at PATH level, with the preset {}. To use it:", gate.rulebook()?.policy.preset.name)?;
    writeln!(
        out,
        "export PATH={}{}",
        shown(dir.join(layout::BIN)),
        if spec.tools.is_some() { ":\"$PATH\"" } else { "" }
    )?;
    if spec.android_sdk.is_some() {
        writeln!(out, "export ANDROID_HOME={0} ANDROID_SDK_ROOT={0}", shown(sdk::mirror_path(&dir)))?;
    }
    Ok(exit::OK)
}

pub fn sync(args: SyncArgs) -> Result<u8> {
    if !args.dirs.is_empty() {
        return sync_each(&args.dirs);
    }
    let homes = Homes::find()?;
    let removed = unused::remove_all(&homes);
    if removed > 0 {
        writeln!(io::stdout(), "removed {removed} gate(s) whose workspace or policy file is gone")?;
    }
    sync_each(&registry::all(&homes))
}

/// One gate's failure does not hold the others back.
pub fn sync_each(dirs: &[PathBuf]) -> Result<u8> {
    let mut failed = 0;
    for dir in dirs {
        match lasting::sync(dir) {
            Ok(warning) => warning.iter().for_each(warn),
            Err(error) => {
                warn(format!("{error:#} (the gate {} is unchanged)", dir.display()));
                failed += 1;
            }
        }
    }
    writeln!(io::stdout(), "synced {} of {} gate(s)", dirs.len() - failed, dirs.len())?;
    Ok(if failed == 0 { exit::OK } else { exit::FAILED })
}
