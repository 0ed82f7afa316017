//! Which project files the operator has read and accepted: one line each, `SHA-256 PATH`.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use shimgate_compile::Source;
use shimgate_engine::Repository;
use shimgate_engine::path::Files;
use shimgate_engine::text::quote;
use shimgate_gate::{Machine, to_path};

use crate::disk::files;
use crate::spec::Homes;

fn lines(homes: &Homes) -> Result<Vec<String>> {
    match std::fs::read_to_string(to_path(&homes.trusted())) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => Ok(read.with_context(|| homes.trusted())?.lines().map(str::to_owned).collect()),
    }
}

fn line(path: &str, source: &Source) -> String {
    format!("{} {}", hex::encode(Sha256::digest(&source.text)), quote(path))
}

/// The same text is also trusted at the same place in another worktree of the repository.
pub fn is_trusted(homes: &Homes, path: &str, source: &Source) -> Result<bool> {
    let lines = lines(homes)?;
    let is_recorded = |path: &str| lines.contains(&line(path, source));
    Ok(is_recorded(path) || in_other_worktrees(path).iter().any(|other| is_recorded(other)))
}

/// A directory can claim any repository, so it only counts as a worktree if the repository lists it.
fn in_other_worktrees(path: &str) -> Vec<String> {
    let files = Files::new(&Machine);
    let directory = path.rsplit_once('/').map_or("/", |(directory, _)| directory);
    let Some(repository) = Repository::around(&files, directory) else { return Vec::new() };
    let roots = repository.worktrees(&files);
    match path.strip_prefix(&repository.root) {
        Some(inside) if roots.contains(&repository.root) => {
            roots.iter().map(|root| format!("{root}{inside}")).collect()
        }
        _ => Vec::new(),
    }
}

/// Trusts `source` as the file at `path`, and no other version of it. Without a source, trusts none in any worktree.
pub fn record(homes: &Homes, path: &str, source: Option<&Source>) -> Result<()> {
    let mut lines = lines(homes)?;
    let mut ended = if source.is_none() { in_other_worktrees(path) } else { Vec::new() };
    ended.push(path.to_owned());
    lines.retain(|line| {
        line.split_once(' ').is_none_or(|(_, recorded)| ended.iter().all(|path| recorded != quote(path)))
    });
    lines.extend(source.map(|source| line(path, source)));
    files::replace(
        &to_path(&homes.trusted()),
        lines.iter().map(|line| format!("{line}\n")).collect::<String>().as_bytes(),
        0o600,
    )
}
