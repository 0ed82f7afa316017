//! A tree of files as it was last seen, and the look at the disk that brings it up to date.
//!
//! A file is only read if its stamp has changed, and a directory is only listed if its own has.

use std::collections::HashSet;
use std::os::fd::{AsFd, BorrowedFd};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};
use nix::sys::stat::Mode;
use serde::{Deserialize, Serialize};
use shimgate_engine::path::join;
use shimgate_engine::text::{self, to_path, to_text};

use crate::filter::{Exclusion, Filter};
use crate::saved::{Content, Kind, Saved, Stamp, Unsaved};
use crate::{SECOND, objects, untouched};

/// These bound the memory, the time and the open descriptors of one look.
const MOST_PATHS: usize = 500_000;
const MOST_DEPTH: usize = 200;
/// A change within this long of the last may leave the same stamp.
const TICK: i64 = SECOND / 50;
/// The same on a file system that keeps whole seconds.
const COARSE_TICK: i64 = 2 * SECOND;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Node {
    /// The top of a tree has its whole path here.
    pub name: String,
    pub stamp: Stamp,
    /// It had just changed when it was seen, so its stamp does not vouch for it.
    pub is_fresh: bool,
    pub body: Body,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Body {
    Unseen,
    File(Content),
    Link(String),
    /// The nodes are in the order of their names.
    Directory(Vec<Node>),
    LeftOut(Exclusion),
}

pub(crate) fn target_of(link: &str) -> Option<String> {
    to_path(link).read_link().ok().map(to_text)
}

impl Node {
    pub fn unseen(name: String) -> Node {
        Node { name, stamp: Stamp::default(), is_fresh: false, body: Body::Unseen }
    }

    /// What it holds, as a backup has that.
    pub fn saved(&self, path: &str) -> Option<Saved> {
        let kind = match &self.body {
            Body::File(content) => Kind::File(content.clone()),
            Body::Link(target) => Kind::Link(target.clone()),
            Body::Directory(_) => Kind::Directory,
            Body::LeftOut(Exclusion::History) => Kind::File(Content::Unsaved(Unsaved::History)),
            Body::Unseen | Body::LeftOut(_) => return None,
        };
        Some(Saved::new(path.to_owned(), kind, self.stamp))
    }

    pub fn children(&self) -> &[Node] {
        if let Body::Directory(children) = &self.body { children } else { &[] }
    }

    /// Gives `visit` this node and each under it, with its path. A directory comes before what it holds.
    pub fn walk(&self, path: &str, visit: &mut dyn FnMut(&str, &Node)) {
        visit(path, self);
        for child in self.children() {
            child.walk(&join(path, &child.name), visit);
        }
    }
}

/// Which of git's own directories a look goes into.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Histories {
    All,
    /// Those of the repositories inside the tree, which are lost with the directory that holds them.
    Nested,
    None,
}

pub(crate) struct Scanner<'s, 'f> {
    filter: &'s mut Filter<'f>,
    histories: Histories,
    started: i64,
    paths: usize,
    /// The directories whose files have been found unchanged already.
    untouched: HashSet<String>,
    /// The earlier version of each path that has been deleted or overwritten.
    pub lost: Vec<Saved>,
    /// The directories that have a `.git`.
    pub work_trees: Vec<String>,
    /// Whether the tree is other than it was.
    pub has_changed: bool,
}

/// Where in the tree a node is.
#[derive(Clone, Copy)]
struct Within<'w> {
    directory: BorrowedFd<'w>,
    path: &'w str,
    depth: usize,
    /// What is left out has to be worked out again, since the rules or a `.gitignore` have changed.
    has_new_rules: bool,
}

impl<'s, 'f> Scanner<'s, 'f> {
    pub fn new(filter: &'s mut Filter<'f>, histories: Histories) -> Scanner<'s, 'f> {
        let started = crate::now();
        Scanner {
            filter,
            histories,
            started,
            paths: 0,
            untouched: HashSet::new(),
            lost: Vec::new(),
            work_trees: Vec::new(),
            has_changed: false,
        }
    }

    /// What is at the top is taken in even if its name or a tag would leave it out.
    pub fn scan(&mut self, top: &mut Node, has_new_rules: bool) {
        self.untouched = untouched::directories(top);
        self.visit(top, Within { directory: AT_FDCWD, path: "", depth: 0, has_new_rules });
    }

    /// A node whose path is gone becomes unseen.
    fn visit(&mut self, node: &mut Node, within: Within) {
        self.paths += 1;
        let stamp = match Stamp::at(within.directory, &node.name) {
            Ok(stamp) => stamp,
            Err(Errno::ENOENT | Errno::ENOTDIR) => return self.lose(node, &join(within.path, &node.name)),
            // What is known of it stays, for when it can be seen again.
            Err(_) => return,
        };
        let is_same = stamp == node.stamp && !node.is_fresh;
        let is_settled = match node.body {
            Body::File(_) | Body::Link(_) => is_same,
            Body::LeftOut(Exclusion::TooMany | Exclusion::Unreadable) | Body::Unseen | Body::Directory(_) => false,
            Body::LeftOut(Exclusion::History) => stamp.is_directory(),
            Body::LeftOut(_) => is_same,
        };
        if is_settled && !within.has_new_rules {
            return;
        }
        let path = join(within.path, &node.name);
        if !is_same {
            self.note_change(node, &path, &stamp);
            let tick = if stamp.changed % SECOND == 0 { COARSE_TICK } else { TICK };
            node.is_fresh = (stamp.changed - self.started).abs() < tick || stamp.changed > self.started;
            node.stamp = stamp;
        }
        let is_plain = is_same && !within.has_new_rules && matches!(node.body, Body::Directory(_));
        let exclusion = if is_plain { None } else { self.exclusion(node, &path, within) };
        // What a directory has lost counts, even if it is left out from now on.
        if stamp.is_directory() && (exclusion.is_none() || matches!(node.body, Body::Directory(_))) {
            self.directory(node, &path, is_same, within);
        }
        let body = match (exclusion, &node.body) {
            (Some(new), Body::LeftOut(old)) if new == *old => return,
            (Some(exclusion), _) => Body::LeftOut(exclusion),
            (None, Body::Unseen | Body::LeftOut(_)) if stamp.is_file() => Body::File(Content::PENDING),
            (None, Body::Unseen | Body::LeftOut(_)) if stamp.is_link() => {
                target_of(&path).map_or(Body::Unseen, Body::Link)
            }
            (None, _) => return,
        };
        node.body = body;
        self.has_changed = true;
    }

    /// Keeps the old version, unless only the stamp is new.
    fn note_change(&mut self, node: &mut Node, path: &str, now: &Stamp) {
        self.has_changed = true;
        let has_same_content = match &node.body {
            Body::File(content) => now.is_file() && objects::is_unchanged(path, content, &node.stamp, now),
            Body::Link(target) => target_of(path).as_ref() == Some(target),
            Body::Directory(_) => now.is_directory(),
            Body::Unseen | Body::LeftOut(_) => return,
        };
        if !has_same_content {
            return self.lose(node, path);
        }
        if now.mode != node.stamp.mode || node.stamp.was_unshared(now) {
            self.lost.extend(node.saved(path));
        }
        if matches!(node.body, Body::File(Content::Unsaved(_))) {
            node.body = Body::File(Content::PENDING);
        }
    }

    fn lose(&mut self, node: &mut Node, path: &str) {
        node.walk(path, &mut |path, node| self.lost.extend(node.saved(path)));
        self.has_changed |= !matches!(node.body, Body::Unseen);
        node.body = Body::Unseen;
    }

    fn exclusion(&mut self, node: &Node, path: &str, within: Within) -> Option<Exclusion> {
        let Node { stamp, name, body, .. } = node;
        let is_entered = match self.histories {
            Histories::All => true,
            Histories::Nested => within.depth > 1,
            Histories::None => false,
        };
        let is_past_limit = self.paths > MOST_PATHS || within.depth > MOST_DEPTH;
        if !stamp.is_file() && !stamp.is_directory() && !stamp.is_link() {
            Some(Exclusion::Special)
        } else if within.depth == 0 {
            None
        } else if name == ".git" && stamp.is_directory() && !is_entered {
            Some(Exclusion::History)
        } else if is_past_limit && stamp.is_directory() && !matches!(body, Body::Directory(_)) {
            Some(Exclusion::TooMany)
        } else {
            self.filter.exclusion(path, stamp.is_directory())
        }
    }

    fn directory(&mut self, node: &mut Node, path: &str, is_same: bool, within: Within) {
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let opened = Dir::openat(within.directory, &*text::to_bytes(&node.name), flags, Mode::empty());
        let is_known = matches!(node.body, Body::Directory(_));
        let listed = opened.and_then(|mut directory| {
            let names = if is_known && is_same { None } else { Some(names_in(&mut directory)?) };
            Ok((directory, names))
        });
        let Ok((directory, names)) = listed else {
            node.is_fresh = true;
            if !is_known {
                node.body = Body::LeftOut(Exclusion::Unreadable);
            }
            return;
        };
        let mut children = match std::mem::replace(&mut node.body, Body::Unseen) {
            Body::Directory(children) => children,
            _ => Vec::new(),
        };
        if let Some(names) = names {
            add_unseen(&mut children, names);
            self.has_changed |= !is_known;
        }
        let find = |name: &str| children.binary_search_by(|child| child.name.as_str().cmp(name)).ok();
        let is_new = |at: usize| Stamp::at(&directory, &children[at].name).ok() != Some(children[at].stamp);
        let has_new_rules = within.has_new_rules || find(".gitignore").is_some_and(is_new);
        if find(".git").is_some() {
            self.work_trees.push(path.to_owned());
        }
        let inside = Within { directory: directory.as_fd(), path, depth: within.depth + 1, has_new_rules };
        let are_files_known = is_same && !has_new_rules && self.untouched.contains(path);
        children.retain_mut(|child| {
            match child.body {
                Body::File(_) if are_files_known => self.paths += 1,
                _ => self.visit(child, inside),
            }
            !matches!(child.body, Body::Unseen)
        });
        node.body = Body::Directory(children);
    }
}

fn names_in(directory: &mut Dir) -> nix::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in directory.iter() {
        names.push(text::from_bytes(entry?.file_name().to_bytes()));
    }
    names.retain(|name| name != "." && name != "..");
    Ok(names)
}

/// Adds a node for each of `names` that has none.
fn add_unseen(children: &mut Vec<Node>, mut names: Vec<String>) {
    names.retain(|name| children.binary_search_by(|child| child.name.cmp(name)).is_err());
    children.reserve_exact(names.len());
    children.extend(names.into_iter().map(Node::unseen));
    children.sort_by(|left, right| left.name.cmp(&right.name));
}

#[cfg(test)]
mod tests {
    use shimgate_gate::Machine;

    use super::*;
    use crate::filter::Rules;
    use crate::git::Repositories;

    #[test]
    fn a_directory_just_past_the_limit_of_paths_is_left_out_and_says_so() {
        let scratch = tempfile::tempdir().unwrap();
        ["last", "past"].iter().for_each(|name| std::fs::create_dir(scratch.path().join(name)).unwrap());
        let mut filter = Filter { rules: &Rules::default(), repositories: Repositories::new(&Machine) };
        let mut scanner = Scanner { paths: MOST_PATHS - 2, ..Scanner::new(&mut filter, Histories::None) };
        let mut top = Node::unseen(to_text(scratch.path()));
        scanner.scan(&mut top, true);
        let bodies = Vec::from_iter(top.children().iter().map(|child| &child.body));
        assert!(matches!(bodies[..], [Body::Directory(_), Body::LeftOut(Exclusion::TooMany)]), "{bodies:?}");
    }
}
