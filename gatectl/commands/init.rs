//! `gatectl init` and `gatectl sync`: lasting gates.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use shimgate_control::BUILD;
use shimgate_control::disk::files;
use shimgate_control::gates::{links, registry, sdk, unused};
use shimgate_control::runs::Opening;
use shimgate_control::spec::{GateSpec, Homes, untrusted_warning};
use shimgate_engine::text::quote;
use shimgate_gate::{Gate, layout, to_path, to_text};

use crate::commands::options::GateArgs;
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
    // Everything in a gate's directory becomes unwritable through it, and `bin` is rewritten.
    let is_empty = dir.read_dir().map_or(!dir.exists(), |mut entries| entries.next().is_none());
    ensure!(is_empty || registry::is_gate(&dir), "{} is neither empty nor a gate; name a new directory", dir.display());
    ensure!(!to_text(&dir).contains(':'), "a directory with `:` in its path cannot go on PATH");
    untrusted_warning(&spec.install(&dir)?).iter().for_each(warn);
    links::check_usable(&dir)?;
    if let Err(error) = registry::register(&spec.policy_spec.homes, &dir) {
        warn(format!("{error:#}; name this gate when you run `gatectl sync`"));
    }
    spec.policy_spec.workspace_warning().iter().for_each(warn);
    let gate = Gate::open(&dir, BUILD)?;
    if !spec.except.is_empty() {
        Opening::Init.record(&gate, &spec)?;
    }
    let is_installed = |name: &String| {
        gate.settings.pinned.iter().any(|(own, _)| own == name)
            || spec.real_path.iter().any(|directory| links::is_program(&to_path(directory).join(name)))
    };
    for name in spec.tools.iter().flatten().filter(|name| !is_installed(name)) {
        warn(format!("`{name}` is not on PATH; calls to it will end with 127 until it is"));
    }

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
    let sync_one = |dir: &Path| {
        GateSpec::read(dir)?.install(dir).map(|compiled| untrusted_warning(&compiled).iter().for_each(warn))
    };
    let failed = dirs
        .iter()
        .filter(|dir| {
            sync_one(dir)
                .inspect_err(|error| warn(format!("{error:#} (the gate {} is unchanged)", dir.display())))
                .is_err()
        })
        .count();
    writeln!(io::stdout(), "synced {} of {} gate(s)", dirs.len() - failed, dirs.len())?;
    Ok(if failed == 0 { exit::OK } else { exit::FAILED })
}
