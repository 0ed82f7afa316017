//! Man pages and shell completions, made from the same table as `--help`.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::help;
use crate::ui::exit;

#[derive(clap::Args)]
pub struct CompletionArgs {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Where to write a page for each subcommand
    dir: PathBuf,
}

pub fn completions(args: CompletionArgs) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut help::command(), "gatectl", &mut script);
    io::Write::write_all(&mut io::stdout(), &script)?;
    Ok(exit::OK)
}

pub fn man(args: ManArgs) -> Result<u8> {
    let written =
        std::fs::create_dir_all(&args.dir).and_then(|()| clap_mangen::generate_to(help::command(), &args.dir));
    written.map(|()| exit::OK).with_context(|| format!("cannot write in {}", args.dir.display()))
}
