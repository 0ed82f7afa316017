//! `gatectl undo list`.

use anyhow::Result;
use serde_json::{Value, json};
use shimgate_control::undo::{Backups, Listing, in_words};
use shimgate_engine::text::{printable, shorten};
use shimgate_gate::Text;
use shimgate_undo::{Backup, Kind, Saved};

use super::time_of;
use crate::ui::output::{print_json, say, warn};
use crate::ui::{exit, times};

const COMMAND_CHARACTERS: usize = 100;
/// How many paths of one backup the list's JSON has. `show --json` has all.
const MOST_PATHS: usize = 100;

#[derive(clap::Args)]
#[group(id = "ListOptions")]
pub struct Args {
    /// Print one JSON object for each
    #[arg(long)]
    json: bool,
    /// Also list the files that were only edited between commands, as by an agent's edit tool or by you
    #[arg(long)]
    all: bool,
}

/// Whether it is listed without `--all`: it is a command's, or some work was deleted between commands.
pub fn is_usual(backup: &Backup) -> bool {
    // An agent's sandbox makes empty files to mount over, and deletes them again.
    let is_gone =
        |saved: &Saved| saved.stamp.size > 0 && (saved.is_deleted || saved.left.is_some_and(|left| left.size == 0));
    backup.header.command.is_some() || backup.files.iter().any(|saved| saved.kind != Kind::Directory && is_gone(saved))
}

pub fn run(backups: &Backups, args: &Args) -> Result<u8> {
    let Listing { backups: mut listed, problems } = backups.list()?;
    listed.retain(|backup| args.all || is_usual(backup));
    for backup in &listed {
        if args.json {
            let files = backup.files.iter().filter(|saved| saved.kind != Kind::Directory).take(MOST_PATHS);
            let mut object = summary(backups, backup);
            object["paths"] = json!(Vec::from_iter(files.map(|saved| Text(saved.path.clone()))));
            print_json(&object)?;
        } else {
            let age = format!("{} ago", times::distance(time_of(backup.header.started)));
            let command = printable(title(backup));
            say(format!(
                "{}  {age:>10}  {}  ({})",
                backup.header.id,
                shorten(&command, COMMAND_CHARACTERS),
                in_words(&backup.totals())
            ))?;
        }
    }
    if listed.is_empty() && problems.is_empty() && !args.json {
        say(format!("nothing to undo in {}", backups.root))?;
    }
    problems.iter().for_each(warn);
    Ok(if problems.is_empty() { exit::OK } else { exit::DENIED })
}

pub fn title(backup: &Backup) -> &str {
    backup.header.command.as_deref().unwrap_or("[between commands]")
}

pub fn summary(backups: &Backups, backup: &Backup) -> Value {
    let header = &backup.header;
    let totals = backup.totals();
    json!({
        "id": header.id,
        "time": time_of(header.started),
        "command": header.command.clone().map(Text),
        "cwd": header.cwd.clone().map(Text),
        "workspace": Text(backups.root.clone()),
        "run": header.run,
        "restores": header.restores,
        "deleted": totals.deleted,
        "overwritten": totals.overwritten,
        "refs": totals.refs,
        "unsaved": totals.unsaved,
        "bytes": totals.bytes,
        "shared": backup.is_shared,
    })
}
