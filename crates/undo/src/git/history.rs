//! The commits that only one ref leads to, copied so that they outlast `git gc`.
//!
//! A copy is their objects one after another, each as git hashes it: `KIND LENGTH`, a NUL, and the bytes.

use std::collections::HashSet;
use std::io;

use gix_hash::{ObjectId, oid};
use gix_object::tree::Entry;
use gix_object::{Exists, FindExt, FindHeader, Kind, Write};
use gix_odb::Handle;
use gix_traverse::commit::Simple;

/// More than these are not counted, and not copied.
pub(crate) const MOST_COMMITS: usize = 1000;

pub(crate) fn entries(database: &Handle, tree: &oid) -> Option<Vec<Entry>> {
    Some(database.find_tree(tree, &mut Vec::new()).ok()?.into_owned().entries)
}

/// The commits that `tip` leads to and none of `others` does. Nothing if that cannot be read.
pub(crate) fn only_in(database: &Handle, tip: ObjectId, others: Vec<ObjectId>) -> Option<Vec<ObjectId>> {
    let walk = Simple::new([tip], database).hide(others).ok()?;
    walk.take(MOST_COMMITS + 1).map(|commit| Some(commit.ok()?.id)).collect()
}

/// The object `tip`, and what `commits` add to their parents. Nothing if that is more than `most` bytes.
pub(crate) fn copy(database: &Handle, tip: ObjectId, commits: &[ObjectId], most: u64) -> Option<Vec<u8>> {
    let mut copy = Copy { database, seen: HashSet::new(), bytes: Vec::new(), most };
    copy.object(&tip)?;
    for commit in commits {
        copy.object(commit)?;
        let tree_of = |commit: &oid| database.find_commit_iter(commit, &mut Vec::new()).ok()?.tree_id().ok();
        let parent = database.find_commit_iter(commit, &mut Vec::new()).ok()?.parent_ids().next();
        copy.tree(&tree_of(commit)?, parent.and_then(|parent| tree_of(&parent)))?;
    }
    Some(copy.bytes)
}

struct Copy<'c> {
    database: &'c Handle,
    seen: HashSet<ObjectId>,
    bytes: Vec<u8>,
    most: u64,
}

impl Copy<'_> {
    fn object(&mut self, id: &oid) -> Option<()> {
        if !self.seen.insert(id.to_owned()) {
            return Some(());
        }
        let length = self.database.try_header(id).ok()??.size;
        if self.bytes.len() as u64 + length > self.most {
            return None;
        }
        let mut buffer = Vec::new();
        let object = self.database.find(id, &mut buffer).ok()?;
        self.bytes.extend(format!("{} {length}\0", object.kind).as_bytes());
        self.bytes.extend(object.data);
        Some(())
    }

    /// Adds what `tree` has and `earlier` lacks.
    fn tree(&mut self, tree: &oid, earlier: Option<ObjectId>) -> Option<()> {
        self.object(tree)?;
        let earlier = earlier.and_then(|earlier| entries(self.database, &earlier)).unwrap_or_default();
        let known: HashSet<&ObjectId> = earlier.iter().map(|entry| &entry.oid).collect();
        for entry in entries(self.database, tree)? {
            if known.contains(&entry.oid) || entry.mode.is_commit() {
                continue;
            } else if entry.mode.is_tree() {
                let same = earlier.iter().find(|old| old.filename == entry.filename);
                self.tree(&entry.oid, same.map(|old| old.oid))?;
            } else {
                self.object(&entry.oid)?;
            }
        }
        Some(())
    }
}

/// Writes each object of a copy that the repository no longer has.
pub(crate) fn put_back(database: &Handle, hash: gix_hash::Kind, mut copy: &[u8]) -> io::Result<()> {
    let failed = |error| io::Error::other(format!("cannot write its commits: {error}"));
    while !copy.is_empty() {
        let (kind, bytes) = take_object(&mut copy).ok_or_else(|| io::Error::other("its backup is damaged"))?;
        let id = gix_object::compute_hash(hash, kind, bytes).map_err(failed)?;
        if !database.exists(&id) {
            database.write_buf(kind, bytes).map_err(failed)?;
        }
    }
    Ok(())
}

fn take_object<'c>(copy: &mut &'c [u8]) -> Option<(Kind, &'c [u8])> {
    let (kind, length, header_length) = gix_object::decode::loose_header(copy).ok()?;
    copy.split_off(..header_length)?;
    Some((kind, copy.split_off(..usize::try_from(length).ok()?)?))
}
