//! Which project files the operator has read and accepted: one line each, `SHA-256 PATH`.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use shimgate_compile::Source;
use shimgate_engine::text::quote;
use shimgate_gate::to_path;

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

pub fn is_trusted(homes: &Homes, path: &str, source: &Source) -> Result<bool> {
    Ok(lines(homes)?.contains(&line(path, source)))
}

/// Trusts `source` as the file at `path`, and no other version of it. Without a source, trusts none.
pub fn record(homes: &Homes, path: &str, source: Option<&Source>) -> Result<()> {
    let mut lines = lines(homes)?;
    lines.retain(|line| line.split_once(' ').is_none_or(|(_, recorded)| recorded != quote(path)));
    lines.extend(source.map(|source| line(path, source)));
    files::replace(
        &to_path(&homes.trusted()),
        lines.iter().map(|line| format!("{line}\n")).collect::<String>().as_bytes(),
        0o600,
    )
}
