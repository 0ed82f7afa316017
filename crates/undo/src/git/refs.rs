//! Branches, tags and stashes: where they point, and whether a command has taken one away.

use std::hash::{DefaultHasher, Hash, Hasher};

use gix_hash::ObjectId;
use serde::{Deserialize, Serialize};
use shimgate_engine::git::{Head, Refs};
use shimgate_engine::path::{Files, join};
use shimgate_engine::text::{self, to_path, to_text};
use shimgate_engine::{Repository, WhichRefs, World, pattern};

use super::{history, open_database};
use crate::saved::{Id, Stamp};

pub const STASH: &str = "refs/stash";
pub(crate) const HEAD: &str = "HEAD";
pub(crate) const BRANCHES: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";
const REMOTES: &str = "refs/remotes/";

/// One ref. Each stash is one, under the same name, and so is a detached HEAD.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pointer {
    pub name: String,
    pub id: String,
    /// What a stash is listed as.
    pub message: String,
}

/// A ref as it was before a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedRef {
    pub repository: Repository,
    pub name: String,
    pub id: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The remote that had the branch, if it is not a local one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<String>,
    /// How many commits no other ref led to.
    pub commits: usize,
    /// The object that holds those commits. Without it they last until git collects them.
    pub(crate) copy: Option<Id>,
    /// Where the command left it, if the gate saw the command end.
    pub left: Option<String>,
}

impl SavedRef {
    pub(crate) fn new(repository: &Repository, Pointer { name, id, message }: Pointer) -> SavedRef {
        SavedRef { repository: repository.clone(), name, id, message, remote: None, commits: 0, copy: None, left: None }
    }

    /// The name of the branch on its remote.
    fn remote_branch(&self) -> Option<&str> {
        self.name.strip_prefix(REMOTES)?.strip_prefix(self.remote.as_ref()?)?.strip_prefix('/')
    }

    /// As a person would call it: `the branch topic`.
    pub fn title(&self) -> String {
        if let (Some(remote), Some(branch)) = (&self.remote, self.remote_branch()) {
            format!("the branch {branch} of {remote}")
        } else if let Some(branch) = self.name.strip_prefix(BRANCHES) {
            format!("the branch {branch}")
        } else if let Some(tag) = self.name.strip_prefix(TAGS) {
            format!("the tag {tag}")
        } else if self.name == STASH {
            format!("the stash \"{}\"", self.message)
        } else {
            "a detached HEAD".into()
        }
    }

    /// The command that puts a remote's branch back. Only a person runs it, since it publishes.
    pub fn push_command(&self) -> Option<String> {
        let refspec = format!("{}:{BRANCHES}{}", self.id, self.remote_branch()?);
        let remote = self.remote.as_deref()?;
        Some(text::quote_all(&["git", "-C", &self.repository.root, "push", "--force-with-lease", remote, &refspec]))
    }

    /// The id that its name has now.
    pub(crate) fn current(&self, world: &dyn World) -> Option<String> {
        Refs::of(&Files::new(world), &self.repository).id_of(&self.name)
    }

    /// Whether it is gone, or has moved to a commit that does not follow from its own.
    pub(crate) fn is_lost(&self, world: &dyn World) -> bool {
        if self.name == STASH {
            return !stashes(world, &self.repository).iter().any(|stash| stash.id == self.id);
        }
        let Some(current) = self.current(world) else { return true };
        if current == self.id || self.name.starts_with(TAGS) {
            return current != self.id;
        }
        // A detached HEAD has no name to lose, so any ref that leads to it will do.
        let mut others = if self.name == HEAD { self.other_tips(world) } else { Vec::new() };
        others.extend(object_id(&current));
        let left_behind = || history::only_in(&open_database(world, &self.repository)?, object_id(&self.id)?, others);
        left_behind().is_none_or(|commits| !commits.is_empty())
    }

    /// Where the branches point, here and on the remotes. Its own counts only once it has moved.
    fn other_tips(&self, world: &dyn World) -> Vec<ObjectId> {
        let mut branches = under(world, &self.repository, &[BRANCHES, REMOTES]);
        let is_alias = |name: &str| name.starts_with(REMOTES) && name.ends_with("/HEAD");
        branches.retain(|other| (other.name != self.name || other.id != self.id) && !is_alias(&other.name));
        branches.iter().filter_map(|branch| object_id(&branch.id)).collect()
    }

    /// The commits that no other branch leads to.
    pub(crate) fn own_commits(&self, world: &dyn World) -> Vec<ObjectId> {
        let found =
            || history::only_in(&open_database(world, &self.repository)?, object_id(&self.id)?, self.other_tips(world));
        found().unwrap_or_default()
    }

    /// Counts its own commits, and gives their objects if those take at most `most` bytes.
    pub(crate) fn copy_commits(&mut self, world: &dyn World, most: u64) -> Option<Vec<u8>> {
        let commits = self.own_commits(world);
        self.commits = commits.len();
        if commits.len() > history::MOST_COMMITS {
            return None;
        }
        history::copy(&open_database(world, &self.repository)?, object_id(&self.id)?, &commits, most)
    }
}

pub(crate) fn object_id(hex: &str) -> Option<ObjectId> {
    ObjectId::from_hex(hex.as_bytes()).ok()
}

fn under(world: &dyn World, repository: &Repository, prefixes: &[&str]) -> Vec<Pointer> {
    let files = Files::new(world);
    let refs = Refs::of(&files, repository);
    let is_wanted = |name: &String| prefixes.iter().any(|prefix| name.starts_with(prefix)) && !name.ends_with(".lock");
    let pointer = |name: String| Some(Pointer { id: refs.id_of(&name)?, name, message: String::new() });
    refs.all().unwrap_or_default().into_iter().filter(is_wanted).filter_map(pointer).collect()
}

/// The oldest comes first. With reftables only the newest is found, since their logs are not read.
fn stashes(world: &dyn World, repository: &Repository) -> Vec<Pointer> {
    let Some(newest) = Refs::of(&Files::new(world), repository).id_of(STASH) else { return Vec::new() };
    let Some(log) = world.read(&join(&repository.common_dir, "logs/refs/stash")) else {
        return vec![Pointer { name: STASH.into(), id: newest, message: "restored".into() }];
    };
    let stash = |line: &str| {
        let message = line.split_once('\t').map_or("", |(_, message)| message);
        Some(Pointer { name: STASH.into(), id: line.split(' ').nth(1)?.into(), message: message.into() })
    };
    text::from_bytes(&log).lines().filter_map(stash).collect()
}

pub(crate) fn checked_out(world: &dyn World, repository: &Repository) -> Option<Pointer> {
    let files = Files::new(world);
    let refs = Refs::of(&files, repository);
    let name = if let Head::Branch(branch) = refs.head() { format!("{BRANCHES}{branch}") } else { HEAD.into() };
    Some(Pointer { id: refs.id_of(&name)?, name, message: String::new() })
}

/// All that a checkpoint watches.
pub(crate) fn local(world: &dyn World, repository: &Repository) -> Vec<Pointer> {
    let mut pointers = under(world, repository, &[BRANCHES, TAGS]);
    pointers.extend(stashes(world, repository));
    pointers.extend(checked_out(world, repository).filter(|head| head.name == HEAD));
    pointers
}

pub(crate) fn chosen(world: &dyn World, repository: &Repository, which: &WhichRefs) -> Vec<SavedRef> {
    let pointers = match which {
        WhichRefs::Head => Vec::from_iter(checked_out(world, repository)),
        WhichRefs::Stashes => stashes(world, repository),
        WhichRefs::Named(names) => {
            let is_named = |full: &str| {
                let short = full.strip_prefix(BRANCHES).or(full.strip_prefix(TAGS));
                names.iter().any(|name| name == full || Some(name.as_str()) == short)
            };
            let mut pointers = local(world, repository);
            pointers.retain(|pointer| is_named(&pointer.name));
            pointers.extend(checked_out(world, repository).filter(|_| names.iter().any(|name| name == HEAD)));
            pointers
        }
        WhichRefs::Remote { remote, branches } => {
            let prefix = format!("{REMOTES}{remote}/");
            let is_pushed = |name: &str| name != HEAD && pattern::matches_any(branches, name);
            let mut pointers = under(world, repository, &[&prefix]);
            pointers.retain(|pointer| is_pushed(&pointer.name[prefix.len()..]));
            pointers
        }
    };
    let remote = if let WhichRefs::Remote { remote, .. } = which { Some(remote.clone()) } else { None };
    pointers
        .into_iter()
        .map(|pointer| SavedRef { remote: remote.clone(), ..SavedRef::new(repository, pointer) })
        .collect()
}

/// A number that changes whenever [`local`] may. git replaces a ref by renaming, which shows in its directory's stamp.
pub(crate) fn fingerprint(repository: &Repository) -> u64 {
    let shared = ["packed-refs", "reftable/tables.list", "logs/refs/stash", STASH, BRANCHES, TAGS];
    let mut paths = Vec::from(shared.map(|name| join(&repository.common_dir, name)));
    paths.extend([HEAD, "reftable/tables.list"].map(|name| join(&repository.git_dir, name)));
    let mut hasher = DefaultHasher::new();
    while let Some(path) = paths.pop() {
        let Ok(stamp) = Stamp::of(&path) else { continue };
        (stamp.inode, stamp.size, stamp.changed).hash(&mut hasher);
        if stamp.is_directory() {
            for entry in to_path(&path).read_dir().into_iter().flatten().flatten() {
                paths.push(to_text(entry.path()));
            }
        }
    }
    hasher.finish()
}
