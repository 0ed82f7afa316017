//! Paths as the operating system will read them.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::syntax::git::Indexes;
use crate::world::{Entry, World};
use crate::{limits, pattern};

/// Whether `path` is `directory` or lies under it, by whole components.
pub fn is_within(path: &str, directory: &str) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || directory == "/")
}

pub fn join(directory: &str, path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { [directory.trim_end_matches('/'), "/", path].concat() }
}

pub fn name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// `path` and each directory above it, short of the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| path.rsplit_once('/').map(|(parent, _)| parent))
        .filter(|path| path.len() > 1)
}

/// `path` without `.`, `..` and repeated slashes, by its text alone.
pub fn lexical(path: &str) -> String {
    let is_tidy = |pair: &[u8]| pair[0] != b'/' || !matches!(pair[1], b'/' | b'.');
    if path.starts_with('/') && !path.ends_with('/') && path.as_bytes().windows(2).all(is_tidy) {
        return path.to_owned();
    }
    let absolute = path.starts_with('/');
    let mut kept = Vec::new();
    for component in path.split('/') {
        match component {
            "" | "." => {}
            ".." if kept.last().is_some_and(|&last| last != "..") => drop(kept.pop()),
            ".." if absolute => {}
            _ => kept.push(component),
        }
    }
    match kept.join("/") {
        joined if absolute => format!("/{joined}"),
        joined if joined.is_empty() => ".".into(),
        joined => joined,
    }
}

/// Whether one of the space-separated `patterns` matches `text`.
pub fn is_listed(patterns: &str, text: &str) -> bool {
    patterns.split_ascii_whitespace().any(|own| pattern::matches(own, text))
}

/// A path with its links resolved, and what is there.
pub(crate) struct Resolved {
    pub path: String,
    pub entry: Entry,
}

/// Looks files up within one call's budget.
pub struct Files<'a> {
    world: &'a dyn World,
    spent: Cell<usize>,
    /// Directories and links already seen, which many operands tend to share.
    seen: RefCell<BTreeMap<String, Entry>>,
    pub(crate) indexes: Indexes,
}

impl<'a> Files<'a> {
    pub fn new(world: &'a dyn World) -> Files<'a> {
        Files { world, spent: Cell::new(0), seen: RefCell::default(), indexes: Indexes::default() }
    }

    pub(crate) fn world(&self) -> &'a dyn World {
        self.world
    }

    /// Whether more was asked than the budget allows. Answers after that are not to be trusted.
    pub(crate) fn exhausted(&self) -> bool {
        self.spent.get() > limits::LOOKUPS
    }

    pub(crate) fn charge(&self, count: usize) -> bool {
        self.spent.set(self.spent.get() + count);
        !self.exhausted()
    }

    pub(crate) fn entry(&self, path: &str) -> Entry {
        if let Some(entry) = self.seen.borrow().get(path) {
            return entry.clone();
        }
        let entry = if self.charge(1) { self.world.entry(path) } else { Entry::Missing };
        if matches!(entry, Entry::Directory | Entry::Link(_)) {
            self.seen.borrow_mut().insert(path.to_owned(), entry.clone());
        }
        entry
    }

    pub fn exists(&self, path: &str) -> bool {
        self.entry(path) != Entry::Missing
    }

    pub(crate) fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.charge(1).then(|| self.world.read(path))?
    }

    pub(crate) fn read_text(&self, path: &str) -> Option<String> {
        self.read(path).map(|bytes| crate::text::from_bytes(&bytes))
    }

    pub(crate) fn list(&self, path: &str) -> Vec<String> {
        self.try_list(path).unwrap_or_default()
    }

    /// Nothing if the directory cannot be read.
    pub(crate) fn try_list(&self, path: &str) -> Option<Vec<String>> {
        let names = self.charge(1).then(|| self.world.list(path))??;
        self.charge(names.len() / limits::NAMES_IN_A_LOOKUP).then_some(names)
    }

    /// The absolute `path` with every link in it followed. Missing components are kept as they are.
    pub fn real(&self, path: &str) -> String {
        self.resolve("/", path, true).path
    }

    /// Resolves `path` from `directory`, which has no links in it. A link at the end is followed only if asked.
    pub(crate) fn resolve(&self, directory: &str, path: &str, follow_last: bool) -> Resolved {
        let mut done = if path.starts_with('/') { String::new() } else { directory.trim_end_matches('/').to_owned() };
        // A trailing slash makes the kernel follow a link at the end.
        let follow_last = follow_last || path.ends_with('/');
        let mut pending = Cow::Borrowed(path);
        let mut at = 0;
        let mut entry = Entry::Directory;
        let mut links = 0;
        // How many components at the end of `done` do not exist.
        let mut missing = 0usize;
        done.reserve(path.len() + 1);
        while at < pending.len() && !self.exhausted() {
            let length = pending.as_bytes()[at..].iter().position(|&byte| byte == b'/').unwrap_or(pending.len() - at);
            let (component, rest) = pending[at..].split_at(length);
            let parent = done.len();
            at += length + 1;
            match component {
                "" | "." => continue,
                ".." => {
                    done.truncate(done.rfind('/').unwrap_or(0));
                    missing = missing.saturating_sub(1);
                    entry = if missing == 0 { Entry::Directory } else { Entry::Missing };
                }
                _ => {
                    done.push('/');
                    done.push_str(component);
                    entry = if missing > 0 && self.charge(1) { Entry::Missing } else { self.entry(&done) };
                    missing += usize::from(entry == Entry::Missing);
                }
            }
            if let Entry::Link(target) = &entry
                && (follow_last || !rest.is_empty())
                && links < limits::LINKS
            {
                links += 1;
                self.charge(target.matches('/').count());
                done.truncate(if target.starts_with('/') { 0 } else { parent });
                pending = [target, rest].concat().into();
                at = 0;
                entry = Entry::Directory;
            }
        }
        Resolved { path: if done.is_empty() { "/".into() } else { done }, entry }
    }

    /// The paths in `tree` that a policy's `pattern` matches, whose `*` goes through directories. No link is followed.
    pub(crate) fn search<'s>(&'s self, tree: &str, pattern: &'s str) -> impl Iterator<Item = String> + use<'s> {
        let mut pending = vec![tree.to_owned()];
        std::iter::from_fn(move || {
            while let Some(path) = pending.pop() {
                if pattern::matches(pattern, &path) {
                    return Some(path);
                }
                let may_hold = pattern::overlap(pattern, &join(&pattern::escape(&path), "*"));
                if may_hold && self.entry(&path) == Entry::Directory {
                    pending.extend(self.list(&path).iter().map(|name| join(&path, name)));
                }
            }
            None
        })
    }

    /// The names that a shell would find for the glob `pattern`, spelled as it would spell them.
    pub fn glob(&self, directory: &str, pattern: &str) -> Vec<String> {
        let mut found = vec![String::new()];
        for (index, component) in pattern.split('/').enumerate() {
            let fits = |name: &String| {
                (component.starts_with('.') || !name.starts_with('.')) && pattern::matches(component, name)
            };
            let extend = |start: &String| {
                let start = if index == 0 { String::new() } else { format!("{start}/") };
                let mut names = vec![component.to_owned()];
                if !pattern::is_literal(component) {
                    names = self.list(&join(directory, &start)).into_iter().filter(fits).collect();
                    names.sort();
                }
                names.into_iter().map(move |name| [start.as_str(), &name].concat())
            };
            found = found.iter().flat_map(extend).collect();
        }
        // A name that a listing gave is known to be there.
        if pattern.rsplit('/').next().is_none_or(pattern::is_literal) {
            found.retain(|path| self.resolve(directory, path, false).entry != Entry::Missing);
        }
        found
    }
}
