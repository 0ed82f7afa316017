//! What is left out of backups.

use std::io::Read;

use serde::{Deserialize, Serialize};
use shimgate_engine::path::{self, is_within};
use shimgate_engine::policy::{Naming, Places, UndoPolicy, is_under_any};

use crate::git::Repositories;
use crate::objects::open_file;

pub(crate) const CACHE_TAG: &str = "CACHEDIR.TAG";
const CACHE_SIGNATURE: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";

/// All of policy that backups go by. A workspace keeps the last that it was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub policy: UndoPolicy,
    /// Patterns for what the agent may not read, and so gets no copy of.
    blocked: Vec<String>,
    /// The gate's own files.
    own: Vec<String>,
    /// The log, whose side files and older segments start with its name.
    log: String,
}

impl Rules {
    /// The most that the copy of one ref's commits may take.
    pub(crate) fn most_commit_bytes(&self) -> u64 {
        self.policy.max_file.min(self.policy.max_size / 8)
    }

    pub fn new(policy: UndoPolicy, places: &Places) -> Rules {
        Rules {
            policy,
            blocked: places.blocked.iter().map(|(pattern, _)| pattern.clone()).collect(),
            own: [&places.protected[..], &places.keys].concat(),
            log: places.log.clone(),
        }
    }

    /// Why `path` is left out, as far as the policy alone says.
    fn exclusion(&self, path: &str) -> Option<Exclusion> {
        let is_of_log = !self.log.is_empty() && path.starts_with(&self.log);
        if is_of_log || self.own.iter().any(|own| is_within(path, own)) {
            Some(Exclusion::Gate)
        } else if is_under_any(&self.blocked, path) {
            Some(Exclusion::Blocked)
        } else {
            is_under_any(&self.policy.excluded, path).then_some(Exclusion::Excluded)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Exclusion {
    Rebuilt,
    Excluded,
    Blocked,
    Gate,
    History,
    /// A socket, a FIFO or a device.
    Special,
    /// A directory that cannot be listed.
    Unreadable,
    /// The tree has more paths than one look takes in.
    TooMany,
}

impl Exclusion {
    pub fn reason(self) -> &'static str {
        match self {
            Exclusion::Rebuilt => "build output or dependencies",
            Exclusion::Excluded => "listed in `undo.exclude`",
            Exclusion::Blocked => "blocked by policy",
            Exclusion::Gate => "the gate's own files",
            Exclusion::History => "the repository's own files, which are only saved from a command that names them",
            Exclusion::Special => "not a regular file",
            Exclusion::Unreadable => "cannot be read",
            Exclusion::TooMany => "past the limit on the number of files",
        }
    }
}

pub(crate) struct Filter<'f> {
    pub rules: &'f Rules,
    pub repositories: Repositories<'f>,
}

impl Filter<'_> {
    /// Why `path` is left out, if the directory that holds it is not.
    pub fn exclusion(&mut self, path: &str, is_directory: bool) -> Option<Exclusion> {
        self.rules.exclusion(path).or_else(|| self.is_rebuilt(path, is_directory).then_some(Exclusion::Rebuilt))
    }

    /// Whether one of the directories between `root` and `path` is build output.
    pub fn is_inside_rebuilt(&mut self, path: &str, root: &str) -> bool {
        let mut above = path::ancestors(path).skip(1).take_while(|above| above.len() > root.len());
        above.any(|directory| self.is_rebuilt(directory, true))
    }

    fn is_rebuilt(&mut self, path: &str, is_directory: bool) -> bool {
        let naming = self.rules.policy.rebuilt.naming(path::name(path), is_directory);
        let is_tagged = is_directory && is_cache(path);
        if naming == Naming::Not && !is_tagged || path.contains("/.git/") {
            return false;
        }
        match self.repositories.holding(path) {
            Some(repository) => (is_tagged || repository.ignores(path, is_directory)) && !repository.tracks(path),
            None => is_tagged || naming == Naming::Plainly,
        }
    }
}

fn is_cache(directory: &str) -> bool {
    let mut start = [0; CACHE_SIGNATURE.len()];
    let read = open_file(&path::join(directory, CACHE_TAG)).and_then(|mut tag| tag.read_exact(&mut start));
    read.is_ok() && start == CACHE_SIGNATURE
}
