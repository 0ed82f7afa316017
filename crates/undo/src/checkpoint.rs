//! One tree as it was when the gate last looked, with the refs of its repositories.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use shimgate_engine::path::join;
use shimgate_engine::table::checksum;
use shimgate_engine::{Repository, World};

use crate::backup::Part;
use crate::copier::Wanted;
use crate::filter::{Exclusion, Filter};
use crate::git::refs::{self, Pointer, SavedRef};
use crate::saved::{Content, Id, Saved, Stamp, Unsaved};
use crate::tree::{Body, Histories, Node, Scanner};

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// A hash of the rules that it was taken under.
    rules: u64,
    tree: Node,
    repositories: Vec<Watched>,
}

#[derive(Serialize, Deserialize)]
struct Watched {
    repository: Repository,
    fingerprint: u64,
    pointers: Vec<Pointer>,
}

/// What a look at the disk has found.
pub(crate) struct Look {
    pub lost: Part,
    pub has_changed: bool,
}

/// What a checkpoint holds, and what it does not.
#[derive(Default)]
pub struct Coverage {
    pub root: String,
    /// The files that only need their id in git.
    pub committed: usize,
    pub copied: usize,
    pub copied_bytes: u64,
    /// The paths and sizes of the files that it has no content for.
    pub unsaved: BTreeMap<Unsaved, Vec<(String, u64)>>,
    pub left_out: BTreeMap<Exclusion, Vec<String>>,
}

/// What the store has to know of a checkpoint.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub copied_bytes: u64,
    /// It lacks nothing but large files, and what is left out on purpose.
    pub is_whole: bool,
}

impl Checkpoint {
    pub fn empty(root: &str) -> Checkpoint {
        Checkpoint { rules: 0, tree: Node::unseen(root.to_owned()), repositories: Vec::new() }
    }

    /// Nothing if the file is missing or damaged. The next look then starts afresh.
    pub fn read(path: &Path) -> Option<Checkpoint> {
        let bytes = fs::read(path).ok()?;
        let (body, sum) = bytes.split_last_chunk()?;
        if checksum(body).to_le_bytes() != *sum {
            return None;
        }
        postcard::from_bytes(body).ok()
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let mut bytes = postcard::to_allocvec(self).map_err(io::Error::other)?;
        bytes.extend(checksum(&bytes).to_le_bytes());
        Ok(bytes)
    }

    pub(crate) fn look(&mut self, world: &dyn World, filter: &mut Filter) -> io::Result<Look> {
        let rules = checksum(&serde_json::to_vec(filter.rules)?);
        let has_new_rules = std::mem::replace(&mut self.rules, rules) != rules;
        let mut scanner = Scanner::new(filter, Histories::Nested);
        scanner.scan(&mut self.tree, has_new_rules);
        let Scanner { lost: mut files, mut work_trees, has_changed, .. } = scanner;
        leave_out_routine_git(&mut files);
        self.leave_out_renamed(&mut files);
        // The blobs of a repository that has just been deleted are named by the old list.
        let repositories = self.repositories.iter().map(|watched| watched.repository.clone()).collect();
        let mut lost = Part { files, repositories, ..Part::default() };

        work_trees.push(self.tree.name.clone());
        let mut found: Vec<Repository> =
            work_trees.iter().filter_map(|top| Some(filter.repositories.around(top)?.repository.clone())).collect();
        found.sort_by(|left, right| left.root.cmp(&right.root));
        found.dedup();
        let have_refs_changed = self.watch(world, found, &mut lost.refs);
        Ok(Look { lost, has_changed: has_changed || has_new_rules || have_refs_changed })
    }

    /// A file with no copy that has only been given another name is not lost.
    fn leave_out_renamed(&self, lost: &mut Vec<Saved>) {
        if lost.iter().all(|saved| saved.unsaved().is_none()) {
            return;
        }
        let identity = |stamp: &Stamp| (stamp.inode, stamp.size, stamp.modified);
        let mut present = HashSet::new();
        self.tree.walk(&self.tree.name, &mut |_, node| present.extend([identity(&node.stamp)]));
        lost.retain(|saved| saved.unsaved().is_none() || !present.contains(&identity(&saved.stamp)));
    }

    /// Gives whether anything is other than it was.
    fn watch(&mut self, world: &dyn World, repositories: Vec<Repository>, lost: &mut Vec<SavedRef>) -> bool {
        let mut earlier = std::mem::take(&mut self.repositories);
        let mut has_changed = earlier.len() != repositories.len();
        for repository in repositories {
            let fingerprint = refs::fingerprint(&repository);
            let old = earlier.extract_if(.., |old| old.repository == repository).next();
            let pointers = match old {
                Some(old) if old.fingerprint == fingerprint => old.pointers,
                old => {
                    has_changed = true;
                    let pointers = refs::local(world, &repository);
                    let present: HashSet<_> = pointers.iter().map(|pointer| (&pointer.name, &pointer.id)).collect();
                    let moved = old.into_iter().flat_map(|old| old.pointers);
                    let moved = moved.filter(|old| !present.contains(&(&old.name, &old.id)));
                    lost.extend(moved.map(|old| SavedRef::new(&repository, old)).filter(|old| old.is_lost(world)));
                    pointers
                }
            };
            self.repositories.push(Watched { repository, fingerprint, pointers });
        }
        has_changed
    }

    /// The files that are new, and those that there was no room for.
    pub(crate) fn wanted(&mut self, most_bytes: u64) -> Vec<Wanted<'_>> {
        fn gather<'n>(node: &'n mut Node, directory: &str, most_bytes: u64, wanted: &mut Vec<Wanted<'n>>) {
            match &mut node.body {
                Body::Directory(children) => {
                    let path = join(directory, &node.name);
                    children.iter_mut().for_each(|child| gather(child, &path, most_bytes, wanted));
                }
                Body::File(Content::Unsaved(Unsaved::TooLarge)) if node.stamp.size > most_bytes => {}
                Body::File(content @ Content::Unsaved(_)) => {
                    let path = join(directory, &node.name);
                    wanted.push(Wanted { path, stamp: &mut node.stamp, content, most_bytes });
                }
                _ => {}
            }
        }
        let mut wanted = Vec::new();
        gather(&mut self.tree, "", most_bytes, &mut wanted);
        wanted
    }

    pub(crate) fn extent(&self) -> Extent {
        fn add(node: &Node, extent: &mut Extent) {
            match &node.body {
                Body::File(Content::Object(_) | Content::Packed { .. }) => extent.copied_bytes += node.stamp.size,
                Body::File(Content::Unsaved(why)) => extent.is_whole &= *why == Unsaved::TooLarge,
                Body::LeftOut(Exclusion::TooMany | Exclusion::Unreadable) => extent.is_whole = false,
                _ => node.children().iter().for_each(|child| add(child, extent)),
            }
        }
        let mut extent = Extent { copied_bytes: 0, is_whole: true };
        add(&self.tree, &mut extent);
        extent
    }

    pub(crate) fn objects(&self) -> HashSet<Id> {
        let mut objects = HashSet::new();
        self.tree.walk(&self.tree.name, &mut |_, node| {
            if let Body::File(content) = &node.body {
                objects.extend(content.object().cloned());
            }
        });
        objects
    }

    pub fn coverage(&self) -> Coverage {
        let mut coverage = Coverage { root: self.tree.name.clone(), ..Coverage::default() };
        self.tree.walk(&self.tree.name, &mut |path, node| match &node.body {
            Body::File(Content::Committed(_)) => coverage.committed += 1,
            Body::File(Content::Unsaved(why)) => {
                coverage.unsaved.entry(*why).or_default().push((path.to_owned(), node.stamp.size))
            }
            Body::File(_) => {
                coverage.copied += 1;
                coverage.copied_bytes += node.stamp.size;
            }
            Body::LeftOut(why) => coverage.left_out.entry(*why).or_default().push(path.to_owned()),
            Body::Unseen | Body::Link(_) | Body::Directory(_) => {}
        });
        coverage
    }
}

/// git rewrites its own files all the time. They only count as lost if their repository is.
fn leave_out_routine_git(lost: &mut Vec<Saved>) {
    let mut is_intact = BTreeMap::new();
    lost.retain(|saved| {
        let Some((work_tree, _)) = saved.path.split_once("/.git/") else { return true };
        let has = |name| Stamp::of(&format!("{work_tree}/.git/{name}")).is_ok();
        !*is_intact.entry(work_tree.to_owned()).or_insert_with(|| has("HEAD") && has("objects") && has("refs"))
    });
}
