//! The diff from a file as it was saved to what is there now.

use std::io::{self, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use shimgate_engine::text::{self, printable};
use shimgate_gate::{to_path, to_text};
use shimgate_undo::restore::Source;
use shimgate_undo::{Kind, Saved, Stamp, Unfollowed, size};
use similar::{ChangeTag, TextDiff};

use super::shown_path;

const MOST_BYTES: u64 = 1 << 20;
/// After this long a diff is finished coarsely.
const PATIENCE: Duration = Duration::from_secs(1);

/// Gives false if the backup of the file is damaged. For an agent, a file with several names is not shown: one may be a secret's.
pub fn write(out: &mut impl Write, source: &Source, saved: &Saved, is_for_agent: bool) -> io::Result<bool> {
    let path = shown_path(&saved.path);
    let now = Unfollowed::default().stamp(&saved.path);
    let has_other_names = |stamp: Stamp| stamp.is_file() && stamp.links > 1;
    if is_for_agent && (has_other_names(saved.stamp) || now.is_some_and(has_other_names)) {
        return writeln!(out, "{path}: not shown, since it has other names").map(|()| true);
    }
    let is_large = saved.stamp.size.max(now.map_or(0, |now| now.size)) > MOST_BYTES;
    let mut before = Vec::new();
    let read = match &saved.kind {
        Kind::File(content) if is_large => source.copy_out(content, saved.stamp.size, io::sink()),
        Kind::File(content) => source.copy_out(content, saved.stamp.size, &mut before),
        Kind::Link(target) => before.write_all(&link_line(target)),
        Kind::Directory => Ok(()),
    };
    if let Err(error) = read {
        return writeln!(out, "{path}: {}", printable(&error.to_string())).map(|()| false);
    }
    let after = match now {
        Some(now) if now.is_link() => link_line(&to_path(&saved.path).read_link().map(to_text).unwrap_or_default()),
        Some(now) if now.is_file() && !is_large => std::fs::read(to_path(&saved.path)).unwrap_or_default(),
        _ => Vec::new(),
    };
    let bold = Style::new().bold();
    writeln!(out, "{bold}--- {path} (before){bold:#}")?;
    writeln!(out, "{bold}+++ {path} ({}){bold:#}", if now.is_some() { "now" } else { "gone" })?;
    if let Some(now) = now.filter(|now| now.permissions() != saved.stamp.permissions()) {
        writeln!(out, "the mode was {:o}, and is {:o}", saved.stamp.permissions(), now.permissions())?;
    }
    if is_large || before.contains(&0) || after.contains(&0) {
        writeln!(out, "{} before, too large or not text", size(saved.stamp.size))?;
        return Ok(true);
    }
    write_hunks(out, &before, &after).map(|()| true)
}

fn link_line(target: &str) -> Vec<u8> {
    text::to_bytes(&format!("a link to {target}\n")).into_owned()
}

fn write_hunks(out: &mut impl Write, before: &[u8], after: &[u8]) -> io::Result<()> {
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(before, after);
    for hunk in diff.unified_diff().iter_hunks() {
        let cyan = AnsiColor::Cyan.on_default();
        writeln!(out, "{cyan}{}{cyan:#}", hunk.header())?;
        for change in hunk.iter_changes() {
            let style = match change.tag() {
                ChangeTag::Delete => AnsiColor::Red.on_default(),
                ChangeTag::Insert => AnsiColor::Green.on_default(),
                ChangeTag::Equal => Style::new(),
            };
            let line = text::from_bytes(change.value());
            let pieces = line.trim_end_matches(['\n', '\r']).split('\t').map(printable);
            writeln!(out, "{style}{}{}{style:#}", change.tag(), Vec::from_iter(pieces).join("\t"))?;
        }
    }
    Ok(())
}
