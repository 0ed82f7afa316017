//! `gatectl undo restore`.

use std::io::{self, BufRead, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use shimgate_control::undo::{Backups, Restored, Restoring};
use shimgate_engine::text::{printable, shorten};
use shimgate_undo::restore::{Comparison, Present};
use shimgate_undo::{Kind, count};

use super::{list, real_paths, show, shown_path};
use crate::ui::exit::{self, Status};
use crate::ui::output::{say, warn};

/// How many lines of one kind are printed.
const MOST_LINES: usize = 20;
/// A restore of this many paths or bytes shows its progress.
const LONG_PATHS: usize = 1000;
const LONG_BYTES: u64 = 200 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// As `gatectl undo` lists it, or `last`
    id: String,
    /// Only these files or directories
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub fn run(backups: &Backups, args: &Args) -> Result<u8> {
    let restoring = backups.prepare(&args.id, &real_paths(&args.paths)?)?;
    let Restoring { backup, lost, .. } = &restoring;
    say(format!("{}  {}", backup.header.id, shorten(&printable(list::title(backup)), 200)))?;
    if lost.files.is_empty() && lost.refs.is_empty() {
        say("all of it is in place already")?;
        return Ok(exit::OK);
    }
    describe(lost)?;
    if !args.yes && !is_confirmed()? {
        return Err(Status(exit::DENIED, "nothing was restored".into()).into());
    }

    let is_long = lost.files.len() >= LONG_PATHS || backup.totals().bytes >= LONG_BYTES;
    let bar = if is_long { ProgressBar::new(lost.files.len() as u64) } else { ProgressBar::hidden() };
    bar.set_style(ProgressStyle::with_template("restoring {wide_bar} {pos}/{len}")?);
    let Restored { saved_as, failures, notes } = backups.restore(&restoring, &|| bar.inc(1))?;
    bar.finish_and_clear();

    notes.iter().try_for_each(say)?;
    for failure in failures.iter().take(MOST_LINES) {
        let subject =
            if failure.subject.starts_with('/') { shown_path(&failure.subject) } else { failure.subject.clone() };
        warn(format!("{subject} was not restored: {}", failure.error));
    }
    let is_failed = |subject: &str| failures.iter().any(|failure| failure.subject == subject);
    let files = lost.files.iter().filter(|(saved, _)| saved.kind != Kind::Directory && !is_failed(&saved.path)).count();
    let refs = lost.refs.iter().filter(|(saved, _)| saved.remote.is_none() && !is_failed(&saved.title())).count();
    let mut done = match lost.files.len() {
        directories @ 1.. if files == 0 && failures.is_empty() => format!("restored {}", count(directories, "path")),
        _ => format!("restored {}", count(files, "file")),
    };
    done.extend((refs > 0).then(|| format!(" and {}", count(refs, "ref"))));
    done.extend((!failures.is_empty()).then(|| format!("; {} could not be", failures.len())));
    done.extend(saved_as.map(|id| format!("; `gatectl undo restore {id}` brings back what they replaced")));
    say(done)?;
    Ok(if failures.is_empty() { exit::OK } else { exit::DENIED })
}

/// Lists what would be put back, with what would replace later work first.
fn describe(lost: &Comparison) -> Result<()> {
    let are_all_directories = lost.files.iter().all(|(saved, _)| saved.kind == Kind::Directory);
    let files = lost.files.iter().filter(|(saved, _)| are_all_directories || saved.kind != Kind::Directory);
    let mut lines =
        Vec::from_iter(lost.refs.iter().map(|(saved, present)| (*present, show::ref_line(saved, *present))));
    lines.extend(files.map(|(saved, present)| (*present, show::file_line(saved, *present))));
    lines.sort_by_key(|(present, _)| (*present != Present::Later, *present != Present::MaybeLater));
    let mut out = io::stdout().lock();
    for (_, line) in lines.iter().take(MOST_LINES) {
        writeln!(out, "  {line}")?;
    }
    if lines.len() > MOST_LINES {
        writeln!(out, "  and {} more", lines.len() - MOST_LINES)?;
    }
    let number = |wanted: Present| lines.iter().filter(|(present, _)| *present == wanted).count();
    let kept = "What is there now is backed up first.";
    match (number(Present::Later), number(Present::MaybeLater)) {
        (0, 0) => {}
        (0, unsure) => {
            writeln!(out, "The gate did not see this command end, so {unsure} of these may hold later work. {kept}")?
        }
        (later, _) => writeln!(out, "Restoring replaces later work in {later} of these. {kept}")?,
    }
    Ok(())
}

fn is_confirmed() -> Result<bool> {
    if !io::stdin().is_terminal() {
        let message = "nothing was restored: there is no terminal to ask on, so give --yes";
        return Err(Status(exit::NEEDS_CONFIRMATION, message.into()).into());
    }
    write!(io::stdout(), "Restore? [y/N] ")?;
    io::stdout().flush()?;
    let mut answer = String::new();
    io::stdin().lock().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
