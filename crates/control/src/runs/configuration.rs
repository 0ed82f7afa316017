//! The machine as the operator had set it up when a run began.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};

use shimgate_engine::policy::rights::Configuration;
use shimgate_engine::{Rulebook, World, text};
use shimgate_gate::{Machine, to_path};

pub struct AtStart {
    variables: HashMap<String, String>,
    /// In nanoseconds since 1970.
    started: i64,
    /// A file that has been read once keeps that text, whatever becomes of it.
    texts: Mutex<HashMap<String, String>>,
}

impl AtStart {
    pub fn now(book: &Rulebook) -> AtStart {
        let mut variables = HashMap::from_iter(Machine.variables());
        variables.extend(book.policy.environment.set.iter().cloned());
        variables.entry("HOME".into()).or_insert_with(|| book.policy.places.home.clone());
        AtStart { variables, started: shimgate_undo::now(), texts: Mutex::default() }
    }
}

impl Configuration for AtStart {
    fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned()
    }

    fn read(&self, path: &str) -> Option<String> {
        let mut texts = self.texts.lock().unwrap_or_else(PoisonError::into_inner);
        if !texts.contains_key(path) {
            let bytes = Machine.read(path)?;
            // No program can set a file's time of change back. A new link could lead to any old file.
            let is_old = |file: std::fs::Metadata| file.ctime() * 1_000_000_000 + file.ctime_nsec() < self.started;
            let file = to_path(path);
            if !file.metadata().is_ok_and(is_old) || !file.symlink_metadata().is_ok_and(is_old) {
                return None;
            }
            texts.insert(path.to_owned(), text::from_bytes(&bytes));
        }
        texts.get(path).cloned()
    }

    fn uid(&self) -> u32 {
        Machine.uid()
    }
}
