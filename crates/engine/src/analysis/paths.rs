//! The effects of touching a path on the host.

use super::{Analysis, Scope};
use crate::catalog::Side;
use crate::effect::{Effect, Mark, Marks};
use crate::path::{self, Resolved, is_listed, is_within};
use crate::policy::Place;
use crate::word::Word;
use crate::world::Entry;
use crate::{device, floor, language, net, pattern};

/// How the paths of a gate's links, of its shim and of its mirror of an SDK start.
const GATES_TOOLS: [&str; 3] = ["/bin", "/gate-shim", "/android-sdk"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Sees names and metadata, or uses a key without showing it.
    Look,
    Read,
    ReadTree,
    /// Makes a hard link to it, through which it can be read and changed.
    Link,
    Write,
    Redirect,
    /// Deletes chosen files under it.
    Prune,
    /// Overwrites it from version control.
    Restore,
    /// Throws away uncommitted work in it.
    Discard,
    Move,
    Remove,
    RemoveTree,
}

impl Access {
    pub fn changes(self) -> bool {
        self >= Access::Write
    }

    /// Whether it acts on a link itself, not on the link's target.
    pub fn unlinks(self) -> bool {
        self >= Access::Move
    }

    pub fn reads(self) -> bool {
        matches!(self, Access::Read | Access::ReadTree | Access::Link)
    }

    /// Whether it reaches everything under the path.
    pub fn takes_tree(self) -> bool {
        matches!(self, Access::ReadTree | Access::Move | Access::RemoveTree)
    }
}

impl Analysis<'_> {
    pub fn place(&self, path: &str) -> Place {
        self.book.policy.places.of(path)
    }

    /// The directory that `cd` or `-C` leads to, if it is known.
    pub fn enter(&mut self, word: &Word, scope: &Scope) -> Option<String> {
        self.touch(word, Access::Look, Marks::NONE, scope);
        let dir = start(word, scope).filter(|_| word.is_literal())?;
        Some(match scope.side {
            Side::Host => self.files.resolve(dir, &word.text, true).path,
            Side::Device => path::lexical(&path::join(dir, &word.text)),
        })
    }

    pub fn touch(&mut self, word: &Word, access: Access, marks: Marks, scope: &Scope) {
        if word.text.is_empty() || word.text == "-" && access <= Access::Write {
            return;
        } else if scope.side == Side::Device {
            return device::paths::touch(self, word, access, scope);
        }
        let Some(dir) = start(word, scope) else {
            self.unread = true;
            if access.changes() && access != Access::Redirect {
                self.find(if access == Access::Discard { Effect::Discard } else { Effect::Write }, scope);
            }
            return;
        };
        let named = path::lexical(&path::join(dir, &word.text));
        let climbs = word.text.as_bytes().split(|&byte| byte == b'/').any(|component| component == b"..");
        if !climbs && !access.unlinks() && self.is_free(&named) {
            return;
        }
        // The kernel reads `link/..` physically, but shells and many programs tidy the text first.
        let physical = self.files.resolve(dir, &word.text, !access.unlinks());
        let tidied = climbs
            .then(|| self.files.resolve("/", &named, !access.unlinks()))
            .filter(|other| other.path != physical.path);
        for file in [Some(physical), tidied].into_iter().flatten() {
            if access.unlinks() || !self.is_free(&file.path) {
                let first = self.findings.len();
                self.touch_resolved(&file, &named, access, marks, scope);
                for finding in &mut self.findings[first..] {
                    finding.target = Some(file.path.clone());
                    finding.argument = Some(word.text.clone());
                }
            }
        }
    }

    fn is_free(&self, path: &str) -> bool {
        let depth = |path: &str| path.matches('/').count();
        let fits = |free: &str| depth(free) == depth(path) && pattern::matches(free, path);
        (path.starts_with("/dev/") || path.starts_with("/proc/"))
            && self.book.paths().free.split_ascii_whitespace().any(fits)
    }

    fn touch_resolved(&mut self, file: &Resolved, named: &str, access: Access, marks: Marks, scope: &Scope) {
        let place = self.place(&file.path);
        floor::check_path(self, file, named, access);
        self.check_blocked(&file.path, access, marks);
        if access == Access::Redirect && place == Place::Temp {
            return;
        }
        self.check_jails(&file.path);
        let is_disk = file.path.starts_with("/dev/") && is_listed(&self.book.paths().disks, &file.path);
        if !access.changes() {
            let is_secret = access.reads()
                && (is_disk || self.is_secret(file, named) || access.takes_tree() && self.holds_secret(&file.path));
            self.find(if is_secret { Effect::ReadSecret } else { Effect::Read }, scope);
            return;
        }
        let deletes_tree = access == Access::RemoveTree && matches!(file.entry, Entry::Directory | Entry::Missing);
        match place {
            _ if is_disk => drop(self.find(Effect::Wipe, scope)),
            Place::Workspace | Place::Temp => self.find(Effect::Write, scope).marks = marks,
            Place::Outside | Place::System => {
                let extra =
                    [deletes_tree.then_some(Mark::OutsideTree), (place == Place::System).then_some(Mark::SystemPath)];
                let finding = self.find(Effect::WriteOutside, scope);
                finding.marks = marks.union(extra.into_iter().flatten().collect());
                if place == Place::System {
                    finding.reason = "changes the operating system's own files".into();
                } else if deletes_tree {
                    finding.reason = "deletes a whole tree outside the workspace".into();
                }
            }
        }
        if let Some(reason) = self.loses_work(file, access, place) {
            self.find(Effect::Discard, scope).reason = reason.into();
        }
    }

    fn loses_work(&self, file: &Resolved, access: Access, place: Place) -> Option<&'static str> {
        let is_directory = file.entry == Entry::Directory;
        let is_workspace = |(root, place): &(String, Place)| *place == Place::Workspace && is_within(root, &file.path);
        let in_git = file.path.rsplit_once("/.git/").map(|(_, inside)| inside);
        let is_history = path::name(&file.path) == ".git"
            || in_git.is_some_and(|inside| {
                ["objects", "refs", "logs", "packed-refs", "HEAD", "modules"].iter().any(|part| is_within(inside, part))
            }) && !file.path.ends_with(".lock");
        if access == Access::RemoveTree && is_directory && self.book.policy.places.roots.iter().any(is_workspace) {
            Some("deletes the whole workspace")
        } else if place == Place::Temp {
            None
        } else if access == Access::Discard {
            Some("")
        } else if is_history && (access.unlinks() || access == Access::Prune) {
            Some("deletes the repository's history")
        } else if is_directory && access == Access::RemoveTree && place == Place::Workspace {
            language::git::is_tracked(&self.files, &file.path)
                .then_some("deletes a whole directory that holds tracked files")
        } else if is_directory && access == Access::Restore {
            language::git::is_tracked(&self.files, &file.path)
                .then_some("overwrites every uncommitted change in a whole directory")
        } else {
            None
        }
    }

    /// By where the file is, or by the name that it was reached under.
    fn is_secret(&self, file: &Resolved, named: &str) -> bool {
        let lists = self.book.paths();
        let home = &self.book.policy.places.home;
        let is_secret = |path: &str| {
            let name = path::name(path);
            let in_home = path.strip_prefix(home.as_str()).filter(|rest| rest.starts_with("/."));
            let found = file.entry != Entry::Directory && is_listed(&lists.secret_names, name)
                || path.split('/').any(|part| part.starts_with('.') && is_listed(&lists.secret_directories, part))
                || in_home.is_some_and(|rest| {
                    lists.secrets_in_home.split_ascii_whitespace().any(|own| is_within(&rest[1..], own))
                })
                || is_listed(&lists.secret_paths, path)
                || self.book.policy.places.secrets.iter().any(|secret| is_within(path, secret));
            found && !is_listed(&lists.harmless_names, name)
        };
        is_secret(&file.path) || named != file.path && is_secret(named)
    }

    fn holds_secret(&self, tree: &str) -> bool {
        let lists = self.book.paths();
        let home = &self.book.policy.places.home;
        let mut secrets =
            lists.secret_directories.split_ascii_whitespace().chain(lists.secrets_in_home.split_ascii_whitespace());
        let may_hold =
            is_within(home, tree) || tree.strip_prefix(home.as_str()).is_some_and(|rest| rest.starts_with("/."));
        let is_held = |secret: &String| is_within(secret, tree) && self.files.exists(secret);
        may_hold && secrets.any(|secret| is_held(&path::join(home, secret)))
            || self.book.policy.places.secrets.iter().any(is_held)
    }

    /// A command is run on files under `start`, and which ones only running it would tell.
    pub fn sweep(&mut self, start_word: &Word, scope: &Scope) {
        if let Some(dir) = start(start_word, scope).filter(|_| scope.side == Side::Host) {
            let tree = self.files.resolve(dir, &start_word.text, true).path;
            self.check_blocked(&tree, Access::Prune, Marks::NONE);
        }
    }

    fn check_blocked(&mut self, path: &str, access: Access, marks: Marks) {
        let changes_under = matches!(access, Access::Prune | Access::Restore | Access::Move | Access::RemoveTree)
            || access == Access::Write && marks.has(Mark::Recursive);
        for (blocked, layer) in &self.book.policy.places.blocked {
            if path::ancestors(path).any(|above| pattern::matches(blocked, above)) {
                self.refuse("paths.blocked", "policy blocks this path", path, "").reason.layer = *layer;
                continue;
            }
            let existing = if changes_under || access == Access::ReadTree && pattern::is_literal(blocked) {
                self.files.glob("/", blocked)
            } else {
                Vec::new()
            };
            // Restoring from version control leaves alone what is not tracked.
            let is_reached = |held: &&String| {
                is_within(held, path) && (access != Access::Restore || language::git::is_tracked(&self.files, held))
            };
            if let Some(held) = existing.iter().find(is_reached) {
                let message = format!("this tree holds {held}, which policy blocks");
                self.refuse("paths.blocked", message, path, "name the directories beside it").reason.layer = *layer;
            }
        }
    }

    fn check_jails(&mut self, path: &str) {
        for (layer, allowed) in &self.book.policy.places.jails {
            if !allowed.iter().any(|directory| is_within(path, directory)) {
                let message = format!("this path lies outside {}", allowed.join(", "));
                self.refuse("jail", message, path, "").reason.layer = *layer;
            }
        }
    }

    /// Whether `text` is where the gate keeps its tools, as `which`, PATH or ANDROID_HOME gave it. A program that is
    /// handed that means to run them.
    fn names_gates_tools(&self, text: &str) -> bool {
        let Some(gate) = &self.book.policy.places.gate else { return false };
        let first_on_path = text.split(':').next().unwrap_or(text);
        let real = self.files.real(first_on_path);
        let Some(inside) = real.strip_prefix(gate.as_str()) else { return false };
        inside.is_empty() || GATES_TOOLS.iter().any(|own| inside.starts_with(own))
    }

    /// Checks a word whose role is not known against the rules that hold whatever its role is.
    pub fn suspect(&mut self, word: &Word, scope: &Scope) {
        let text = word.text.as_str();
        if scope.side == Side::Device || !word.is_literal() {
            return;
        }
        let mut readings: Vec<&str> = text.split_once('=').map(|(_, value)| value).into_iter().collect();
        match text.strip_prefix('-') {
            Some(cluster) if !cluster.starts_with('-') && !self.book.policy.places.jails.is_empty() => {
                readings.extend(cluster.char_indices().skip(1).map(|(at, _)| &cluster[at..]));
            }
            Some(_) => {}
            None => readings.push(text),
        }
        for reading in readings {
            if self.files.exhausted() {
                return;
            }
            if reading.contains(['.', ':']) {
                self.forbid_metadata(reading);
            }
            if net::split_scheme(reading).is_none() && !(reading.starts_with('/') && self.names_gates_tools(reading)) {
                // It may be no path at all, so only a secret that is really there counts as read.
                let first = self.findings.len();
                self.files.charge(reading.len() / 64);
                self.touch(&Word::literal(reading), Access::Link, Marks::NONE, scope);
                let mut found = self.findings.split_off(first);
                found.retain(|finding| {
                    finding.effect == Effect::ReadSecret && finding.target.iter().any(|path| self.files.exists(path))
                });
                self.findings.append(&mut found);
            }
        }
    }
}

/// The directory that `word` starts from, if the path can be known.
pub(crate) fn start<'s>(word: &Word, scope: &'s Scope) -> Option<&'s str> {
    match scope.dir.as_deref() {
        _ if word.is_unread() => None,
        _ if word.text.starts_with('/') => Some("/"),
        dir => dir,
    }
}
