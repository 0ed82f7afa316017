//! From the logs that a user names to the chains that they hold.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use shimgate_audit::{Link, Opened, Part, open_chain};
use shimgate_gate::to_path;

use crate::BadInput;
use crate::gates::registry;
use crate::spec::{GateSpec, Homes};

pub type Reader = Box<dyn Read + Send>;

pub struct Chain {
    pub name: String,
    /// A chain on standard input has no path and no parts.
    pub path: Option<PathBuf>,
    pub parts: Option<Vec<Part>>,
    /// What the log's own head file says.
    pub head: Option<Link>,
}

impl Chain {
    /// Its size on disk, if that is known.
    pub fn length(&self) -> Option<u64> {
        self.parts
            .as_ref()?
            .iter()
            .try_fold(0u64, |total, part| total.checked_add(part.length))
            .filter(|&total| total < u64::MAX)
    }

    /// Shows `read` each file in turn, with its name. `watch` wraps the bytes before they are decompressed.
    pub fn read(
        self,
        watch: impl Fn(Reader) -> Reader,
        mut read: impl FnMut(&str, Reader) -> io::Result<()>,
    ) -> Result<()> {
        let mut read_one = |name: &str, file: Reader| read(name, decompressed(watch(file))?);
        let Some(parts) = self.parts else {
            return read_one(&self.name, Box::new(io::stdin())).with_context(|| format!("cannot read {}", self.name));
        };
        for part in parts {
            let name = part.name.clone();
            let done = part.open().and_then(|file| read_one(&name, Box::new(file)));
            done.with_context(|| format!("cannot read {name}"))?;
        }
        Ok(())
    }
}

fn decompressed(file: Reader) -> io::Result<Reader> {
    let mut file = BufReader::new(file);
    Ok(if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

/// The log of the gate that this runs in, or else the user's own.
pub fn default_log(is_keyed: bool) -> Result<PathBuf> {
    if let Some(spec) = registry::enclosing().and_then(|dir| GateSpec::read(&dir).ok()) {
        ensure!(
            spec.policy_spec.server.is_none(),
            "this gate's log is held by `gatectl serve`; name it, as that account"
        );
        return Ok(to_path(&spec.policy_spec.log));
    }
    let homes = Homes::find()?;
    let has_only_keyed = !to_path(&homes.log(false)).exists() && to_path(&homes.log(true)).exists();
    Ok(to_path(&homes.log(is_keyed || has_only_keyed)))
}

/// The user's own logs, and those that their gates write to. Some may not exist yet.
pub fn of_gates() -> Vec<PathBuf> {
    let Ok(homes) = Homes::find() else { return Vec::new() };
    let specs = registry::all(&homes).into_iter().filter_map(|dir| GateSpec::read(&dir).ok());
    let logs = specs.filter(|spec| spec.policy_spec.server.is_none()).map(|spec| spec.policy_spec.log);
    let logs = std::collections::BTreeSet::from_iter(logs.chain([homes.log(false), homes.log(true)]));
    logs.iter().map(|log| to_path(log)).collect()
}

/// The log that `path` belongs to: itself, unless it is a numbered segment or a side file.
fn log_of(path: &Path) -> PathBuf {
    let unzipped = if path.extension().is_some_and(|extension| extension == "gz") {
        path.with_extension("")
    } else {
        path.to_owned()
    };
    let is_side = |suffix: &str| {
        suffix.len() >= 12 && suffix.bytes().all(|byte| byte.is_ascii_digit()) || ["head", "torn"].contains(&suffix)
    };
    if unzipped.extension().and_then(|suffix| suffix.to_str()).is_some_and(is_side) {
        unzipped.with_extension("")
    } else {
        path.to_owned()
    }
}

/// The logs in and under `directory`, without those that `gatectl log restart` has ended.
fn logs_in(directory: &Path, logs: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut entries = std::fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() {
            if !name.contains(".ended-") {
                logs_in(&entry.path(), logs)?;
            }
        } else if log_of(&entry.path()) != entry.path()
            || [".jsonl", ".log"].iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending))
        {
            logs.push(log_of(&entry.path()));
        }
    }
    Ok(())
}

/// Each log comes with its segments and its head. `-` is standard input.
pub fn find(paths: &[PathBuf], is_keyed: bool) -> Result<Vec<Chain>> {
    let mut logs = Vec::new();
    for path in paths {
        if path.is_dir() {
            let before = logs.len();
            logs_in(path, &mut logs).with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(logs.len() > before, "{} holds no log (*.jsonl or *.log)", path.display());
        } else {
            logs.push(if path.exists() { log_of(path) } else { path.clone() });
        }
    }
    if paths.is_empty() {
        logs.push(default_log(is_keyed)?);
    }
    let mut seen = std::collections::BTreeSet::new();
    logs.retain(|log| seen.insert(log.clone()));
    logs.iter().map(|log| open(log)).collect()
}

fn open(log: &Path) -> Result<Chain> {
    if log.to_str() == Some("-") {
        return Ok(Chain { name: "standard input".into(), path: None, parts: None, head: None });
    }
    let Opened { parts, head } = open_chain(log).with_context(|| format!("cannot read {}", log.display()))?;
    Ok(Chain { name: log.display().to_string(), path: Some(log.to_owned()), parts: Some(parts), head })
}

/// The one log, on disk, that `path` names or that is the default.
pub fn find_one(path: Option<PathBuf>, is_keyed: bool) -> Result<(PathBuf, Chain)> {
    let Ok([chain]) = <[Chain; 1]>::try_from(find(&Vec::from_iter(path), is_keyed)?) else {
        bail!(BadInput::Usage("that directory holds several logs; name one".into()));
    };
    let Some(path) = chain.path.clone() else { bail!(BadInput::Usage("this needs a file, not standard input".into())) };
    Ok((path, chain))
}
