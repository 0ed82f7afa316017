//! `gatectl undo`: lists the commands that deleted or overwrote something, and puts that back.

mod diff;
pub mod list;
mod restore;
pub mod show;
mod status;

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use shimgate_control::disk::files;
use shimgate_control::undo::Backups;
use shimgate_engine::text::quote;
use shimgate_gate::{Machine, to_text};

use crate::ui::output::warn;
use crate::ui::times;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = false)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// The workspace, which need not exist any more [default: the one that holds the current directory]
    #[arg(long, value_name = "DIR", global = true)]
    workspace: Option<PathBuf>,
    #[command(flatten)]
    list: list::Args,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the commands that deleted or overwrote something in this workspace, newest first (the default)
    List(list::Args),
    /// Show a command's files, and a diff from each as it was to what is there now
    Show(show::Args),
    /// Put back what a command deleted or overwrote. New files stay
    Restore(restore::Args),
    /// Say what is kept, its size, and what is not covered
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Forget backups now [default: all of this workspace's]
    Prune {
        /// Only these
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        /// Only those from before this time, such as 2026-01-31 or 3d
        #[arg(long, value_name = "TIME", value_parser = times::moment, conflicts_with = "ids")]
        before: Option<Timestamp>,
        /// Those of every workspace
        #[arg(long, conflicts_with_all = ["ids", "workspace"])]
        all: bool,
        /// It never asks, so this changes nothing
        #[arg(short, long, hide = true)]
        yes: bool,
    },
}

pub fn run(args: Args) -> Result<u8> {
    let tell = |line: &str| warn(line);
    let backups = Backups::find(args.workspace.as_deref(), &tell)?;
    match args.command.unwrap_or(Command::List(args.list)) {
        Command::List(args) => list::run(&backups, &args),
        Command::Show(args) => show::run(&backups, &args),
        Command::Restore(args) => restore::run(&backups, &args),
        Command::Status { json } => status::run(&backups, json),
        Command::Prune { ids, before, all, .. } => status::prune(&backups, &ids, before, all),
    }
}

/// Paths as a backup has them. A link that stands at one now is not followed.
fn real_paths(paths: &[PathBuf]) -> Result<Vec<String>> {
    let real = |path: &PathBuf| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok(to_text(files::real(&Path::new(".").join(parent))?.join(name))),
        _ => files::real(path).map(to_text),
    };
    paths.iter().map(real).collect()
}

/// `path` as it would be typed in the current directory.
fn shown_path(path: &str) -> String {
    let cwd = Machine.cwd().unwrap_or_default();
    quote(path.strip_prefix(&cwd).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path))
}

fn time_of(nanoseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(nanoseconds / 1_000_000).unwrap_or_default()
}
