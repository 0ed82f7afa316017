//! `gatectl catalog`: what the catalog holds, and whether its examples hold.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use shimgate_compile::{Builtin, examples, tool_names};
use shimgate_control::BUILTIN;
use shimgate_engine::catalog::Side;
use shimgate_engine::table::Table;

use crate::ui::exit;
use crate::ui::output::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the tools that the built-in catalog knows
    List {
        /// List the commands of a device's shell, not the host's
        #[arg(long)]
        device: bool,
    },
    /// Compile a `policies` directory and judge every example in it; nothing is run
    Test {
        /// The `policies` directory of a checkout
        directory: PathBuf,
    },
}

pub fn run(command: Command) -> Result<u8> {
    let mut out = io::stdout().lock();
    match command {
        Command::List { device } => {
            let side = if device { Side::Device } else { Side::Host };
            tool_names(BUILTIN, side).iter().try_for_each(|name| writeln!(out, "{name}"))?;
            Ok(exit::OK)
        }
        Command::Test { directory } => {
            let builtin = Builtin::compile(&directory)?;
            let failures = examples::failures(Table(&builtin.table), &builtin.examples)?;
            failures.iter().try_for_each(|failure| say(failure.to_string()))?;
            writeln!(out, "{} of {} examples hold", builtin.examples.len() - failures.len(), builtin.examples.len())?;
            Ok(if failures.is_empty() { exit::OK } else { exit::DENIED })
        }
    }
}
