//! Notices a user or base policy that changed during a run, and not through `gatectl`.
//!
//! Code that a run allows can write those files unless the run is confined, and the next run would obey them. So each run
//! leaves a note of them as they were. At its end the note is dropped if they are the same, and otherwise kept for the next.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shimgate_audit::Lock;
use shimgate_compile::Source;
use shimgate_gate::{process, to_path, to_text};

use crate::disk::files;
use crate::spec::{Homes, PolicySpec};

/// The text of each file by its path. That of a file which is missing, or cannot be read, is empty.
type Texts = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct Note {
    run: String,
    program: String,
    /// The process that the run lasts as long as.
    process: Option<String>,
    before: Texts,
    /// The files as they were when the run ended, if that was seen.
    after: Option<Texts>,
}

pub struct Change {
    pub path: String,
    pub run: String,
    pub program: String,
    /// The run's end was not seen, so the change may have come after it.
    pub may_be_later: bool,
    pub before: String,
    pub after: String,
}

fn text_of(path: &str) -> String {
    Source::read(&to_path(path)).map(|source| source.text).unwrap_or_default()
}

impl Note {
    fn texts_now(&self) -> Texts {
        self.before.keys().map(|path| (path.clone(), text_of(path))).collect()
    }

    fn is_running(&self) -> bool {
        self.process.as_deref().and_then(process::by_name).is_some_and(process::Process::is_running)
    }

    fn write(&self, file: &Path) -> Result<()> {
        files::replace(file, &serde_json::to_vec(self)?, 0o600)
    }
}

/// The directory of notes, locked for as long as this lives.
struct Notes {
    dir: PathBuf,
    _lock: Lock,
}

impl Notes {
    fn lock(homes: &Homes) -> Result<Notes> {
        let dir = to_path(&homes.run_notes());
        files::make_private(&dir)?;
        let lock = File::open(&dir).and_then(Lock::patiently);
        Ok(Notes { _lock: lock.with_context(|| format!("cannot lock {}", dir.display()))?, dir })
    }

    fn file(&self, run: &str) -> PathBuf {
        self.dir.join(format!("{run}.json"))
    }

    fn all(&self) -> Vec<(PathBuf, Note)> {
        let files = fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter_map(|file| Some((file.clone(), serde_json::from_slice(&fs::read(file).ok()?).ok()?))).collect()
    }
}

/// Leaves the note of a run that this process is about to become, and gives the changes that nobody has been told of.
pub fn begin_run(policy_spec: &PolicySpec, run: &str, program: &str) -> Result<Vec<Change>> {
    let homes = &policy_spec.homes;
    let notes = Notes::lock(homes)?;
    let mut changes = Vec::<Change>::new();
    for (file, mut note) in notes.all() {
        let is_running = note.after.is_none() && note.is_running();
        let may_be_later = note.after.is_none() && !is_running;
        let after = note.after.clone().unwrap_or_else(|| note.texts_now());
        for (path, before) in &note.before {
            let after = after.get(path).cloned().unwrap_or_default();
            let is_told = changes.iter().any(|told| told.path == *path && told.after == after);
            if *before != after && *before != text_of(path) && !is_told {
                let run = note.run.clone();
                let program = note.program.clone();
                changes.push(Change { path: path.clone(), run, program, may_be_later, before: before.clone(), after });
            }
        }
        if !is_running {
            fs::remove_file(file)?;
        } else if note.before != after {
            note.before = after;
            note.write(&file)?;
        }
    }
    let paths = homes.base_policies.iter().cloned().chain([homes.user_policy(), policy_spec.user_policy()]);
    let before = paths.map(|path| (path.clone(), text_of(&path))).collect();
    let process = process::name_of(std::process::id());
    Note { run: run.to_owned(), program: program.to_owned(), process, before, after: None }.write(&notes.file(run))?;
    Ok(changes)
}

pub fn end_run(homes: &Homes, run: &str) -> Result<()> {
    if !to_path(&homes.run_notes()).exists() {
        return Ok(());
    }
    let notes = Notes::lock(homes)?;
    let Some((file, mut note)) = notes.all().into_iter().find(|(_, note)| note.run == run) else { return Ok(()) };
    let after = note.texts_now();
    if after == note.before {
        return Ok(fs::remove_file(file)?);
    }
    note.after = Some(after);
    note.write(&file)
}

/// Makes an operator's change to the file at `path`. It hides no earlier change that somebody else has made.
pub(super) fn by_operator(homes: &Homes, path: &Path, change: impl FnOnce() -> Result<()>) -> Result<()> {
    if !to_path(&homes.run_notes()).exists() {
        return change();
    }
    let notes = Notes::lock(homes)?;
    let real = files::real(path)?;
    let old = text_of(&to_text(&real));
    change()?;
    let new = text_of(&to_text(&real));
    for (file, mut note) in notes.all().into_iter().filter(|(_, note)| note.after.is_none()) {
        for (noted, text) in &mut note.before {
            if *text == old && files::real(&to_path(noted))? == real {
                text.clone_from(&new);
            }
        }
        note.write(&file)?;
    }
    Ok(())
}
