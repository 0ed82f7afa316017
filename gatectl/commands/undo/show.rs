//! `gatectl undo show`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use shimgate_control::undo::{Backups, in_words};
use shimgate_engine::Access;
use shimgate_engine::text::printable;
use shimgate_gate::Text;
use shimgate_undo::restore::{Comparison, Present, Source};
use shimgate_undo::{Backup, Kind, Saved, SavedRef, count, size};

use super::{diff, list, real_paths, shown_path, time_of};
use crate::ui::output::print_json;
use crate::ui::{exit, times};

/// With more files than this, only those that are named get a diff.
const MOST_DIFFS: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// As `gatectl undo` lists it, or `last`
    id: String,
    /// Only these files or directories
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Leave the diff out
    #[arg(long)]
    stat: bool,
    /// Print one JSON object, with no diff
    #[arg(long)]
    json: bool,
}

pub fn run(backups: &Backups, args: &Args) -> Result<u8> {
    let (backup, comparison, source) = backups.compare(&args.id, &real_paths(&args.paths)?)?;
    if args.json {
        print_json(&object(backups, &backup, &comparison))?;
        return Ok(exit::OK);
    }
    let mut out = anstream::AutoStream::auto(std::io::stdout().lock());
    write(&mut out, backups, &backup, &comparison, (!args.stat).then_some(&source))
}

/// Lists the files, and with their `source` gives a diff of each. Gives the exit status.
pub fn write(
    out: &mut impl Write,
    backups: &Backups,
    backup: &Backup,
    comparison: &Comparison,
    source: Option<&Source>,
) -> Result<u8> {
    let header = &backup.header;
    writeln!(out, "{}  {}", header.id, printable(list::title(backup)))?;
    writeln!(out, "{} ago: {}", times::distance(time_of(header.started)), in_words(&backup.totals()))?;
    if backup.is_shared {
        writeln!(out, "Another command ran at the same time, and may have done some of this.")?;
    }
    writeln!(out)?;
    for (saved, present) in &comparison.files {
        writeln!(out, "  {}", file_line(saved, *present))?;
    }
    for (saved, present) in &comparison.refs {
        writeln!(out, "  {}", ref_line(saved, *present))?;
        if let Some(command) = saved.push_command() {
            writeln!(out, "  {:13}put it back with: {command}", "")?;
        }
    }
    let differing = comparison.files.iter().filter(|(saved, present)| {
        *present != Present::Same && saved.kind != Kind::Directory && saved.unsaved().is_none() && !saved.is_of_git()
    });
    let mut status = exit::OK;
    let Some(source) = source else { return Ok(status) };
    for (index, (saved, _)) in differing.enumerate() {
        writeln!(out)?;
        if index == MOST_DIFFS {
            writeln!(out, "Name a path to see the diffs after these {MOST_DIFFS}.")?;
            break;
        } else if backups.is_withheld(&saved.path, Access::Read)? {
            writeln!(out, "{}: not shown, since policy does not let you read it unasked", shown_path(&saved.path))?;
        } else if !diff::write(out, source, saved, backups.gate.is_some())? {
            status = exit::DENIED;
        }
    }
    Ok(status)
}

fn remark(present: Present) -> &'static str {
    match present {
        Present::Same => "  (back in place)",
        Present::Later => "  (changed again since)",
        Present::MaybeLater => "  (may have changed again since)",
        Present::Nothing | Present::AsLeft => "",
    }
}

fn change(saved: &Saved) -> &'static str {
    match saved.kind {
        _ if saved.is_deleted => "deleted",
        Kind::Directory => "changed",
        Kind::File(_) | Kind::Link(_) => "overwritten",
    }
}

pub fn file_line(saved: &Saved, present: Present) -> String {
    let what = match (&saved.kind, saved.unsaved()) {
        (_, Some(why)) => format!(", {}, NOT backed up: {}", size(saved.stamp.size), why.reason()),
        (Kind::File(_), _) => format!(", {}", size(saved.stamp.size)),
        (Kind::Link(_), _) => ", a link".into(),
        (Kind::Directory, _) => "/".into(),
    };
    format!("{:13}{}{what}{}", change(saved), shown_path(&saved.path), remark(present))
}

pub fn ref_line(saved: &SavedRef, present: Present) -> String {
    let own =
        if saved.commits > 0 { format!(", with {} of its own", count(saved.commits, "commit")) } else { String::new() };
    let change = if saved.left.is_some() && saved.name != shimgate_undo::STASH { "moved" } else { "lost" };
    printable(&format!("{change:13}{} at {:.10}{own}{}", saved.title(), saved.id, remark(present)))
}

fn object(backups: &Backups, backup: &Backup, comparison: &Comparison) -> Value {
    let now = |present: &Present| match present {
        Present::Same => "same",
        Present::Nothing => "missing",
        Present::AsLeft => "as-left",
        Present::Later => "later",
        Present::MaybeLater => "maybe-later",
    };
    let file = |(saved, present): &(Saved, Present)| {
        let kind = match saved.kind {
            Kind::File(_) => "file",
            Kind::Link(_) => "link",
            Kind::Directory => "directory",
        };
        json!({
            "path": Text(saved.path.clone()), "type": kind, "change": change(saved), "size": saved.stamp.size,
            "mode": format!("{:o}", saved.stamp.permissions()), "saved": saved.unsaved().is_none(), "now": now(present),
        })
    };
    let reference = |(saved, present): &(SavedRef, Present)| {
        json!({
            "name": Text(saved.name.clone()), "id": saved.id, "repository": Text(saved.repository.root.clone()),
            "commits": saved.commits, "push": saved.push_command(), "now": now(present),
        })
    };
    let mut object = list::summary(backups, backup);
    object["files"] = comparison.files.iter().map(file).collect();
    object["lost_refs"] = comparison.refs.iter().map(reference).collect();
    object
}
