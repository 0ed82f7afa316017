//! The names in a repository's index, as `gitformat-index` lays it out.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;

use super::{Repository, reftable};
use crate::path::{self, Files};
use crate::text;

/// The times, mode, owner and size that start an entry.
const STAT_BYTES: usize = 40;
const EXTENDED_FLAG: u8 = 0x40;

/// The indexes that one call has read, by git directory. One that cannot be read is absent.
#[derive(Default)]
pub(crate) struct Indexes(RefCell<BTreeMap<String, Option<Vec<Index>>>>);

impl Indexes {
    /// Whether `name`, or a file under it, is listed. An index that cannot be read may list anything.
    pub(crate) fn lists(&self, files: &Files, repository: &Repository, name: &str) -> bool {
        let mut known = self.0.borrow_mut();
        let parts = known.entry(repository.git_dir.clone()).or_insert_with(|| read(files, repository));
        parts.as_ref().is_none_or(|parts| parts.iter().any(|index| index.lists(&text::to_bytes(name))))
    }
}

/// A split index keeps most of its entries in a shared file, so there may be several.
fn read(files: &Files, repository: &Repository) -> Option<Vec<Index>> {
    let hash_bytes = repository.hash_bytes(files)?;
    let names = files.try_list(&repository.git_dir)?.into_iter();
    let names = names.filter(|name| name == "index" || name.starts_with("sharedindex."));
    names.map(|name| Index::parse(files.read(&path::join(&repository.git_dir, &name))?, hash_bytes)).collect()
}

/// All that a repository has staged.
pub struct Staged(Vec<Index>);

/// A file as it was when git last looked at it.
pub struct StagedFile<'s> {
    stat: &'s [u8],
    pub id: &'s [u8],
}

impl Staged {
    pub fn read(files: &Files, repository: &Repository) -> Option<Staged> {
        read(files, repository).map(Staged)
    }

    /// Whether `name`, or a file under it, is listed.
    pub fn lists(&self, name: &str) -> bool {
        self.0.iter().any(|index| index.lists(&text::to_bytes(name)))
    }

    /// Each name, with the id of what is staged under it.
    pub fn all(&self) -> impl Iterator<Item = (String, &[u8])> {
        self.0.iter().flat_map(|index| {
            let entries = index.names.iter().zip(&index.heads);
            entries.map(|(name, head)| {
                (text::from_bytes(&index.bytes[name.clone()]), &index.file[head.clone()][STAT_BYTES..])
            })
        })
    }

    pub fn file(&self, name: &str) -> Option<StagedFile<'_>> {
        self.0.iter().find_map(|index| index.file(&text::to_bytes(name)))
    }
}

impl StagedFile<'_> {
    /// Whether git saw a file with these times in nanoseconds, and this size. It keeps 32 bits of each number.
    pub fn has_stat(&self, changed: i64, modified: i64, size: u64) -> bool {
        const SECOND: i64 = 1_000_000_000;
        let times = [changed / SECOND, changed % SECOND, modified / SECOND, modified % SECOND];
        let (numbers, _) = self.stat.as_chunks::<4>();
        numbers[..4] == times.map(|time| (time as u32).to_be_bytes()) && numbers[9] == (size as u32).to_be_bytes()
    }
}

/// Names in order, kept in one buffer.
#[derive(Default)]
struct Index {
    bytes: Vec<u8>,
    names: Vec<Range<usize>>,
    file: Vec<u8>,
    /// For each name, where its stat data and its object id lie in the file.
    heads: Vec<Range<usize>>,
}

impl Index {
    /// Reads versions 2, 3 and 4.
    fn parse(file: Vec<u8>, hash_bytes: usize) -> Option<Index> {
        let number = |at: usize| Some(u32::from_be_bytes(*file.get(at..)?.first_chunk()?));
        let version = number(4).filter(|version| file.starts_with(b"DIRC") && (2..=4).contains(version))?;
        let mut index = Index::default();
        let mut rest = file.get(12..)?;
        let mut previous = 0..0;
        for _ in 0..number(8)? {
            let is_extended = rest.get(STAT_BYTES + hash_bytes)? & EXTENDED_FLAG != 0;
            let fixed = STAT_BYTES + hash_bytes + if is_extended { 4 } else { 2 };
            let head = file.len() - rest.len();
            rest = rest.get(fixed..)?;
            let start = index.bytes.len();
            if version == 4 {
                // A name starts as the one before it does, less this many bytes.
                let kept = previous.len().checked_sub(reftable::take_varint(&mut rest)?)?;
                index.bytes.extend_from_within(previous.start..previous.start + kept);
            }
            let ending = CStr::from_bytes_until_nul(rest).ok()?.to_bytes();
            index.bytes.extend_from_slice(ending);
            let padded = if version == 4 { ending.len() + 1 } else { (fixed + ending.len() + 8) / 8 * 8 - fixed };
            rest = rest.get(padded..).unwrap_or_default();
            previous = start..index.bytes.len();
            // In a split index, an entry with no name replaces one of the shared file's.
            if !previous.is_empty() {
                index.names.push(previous.clone());
                index.heads.push(head..head + STAT_BYTES + hash_bytes);
            }
            // Names that repeat a long start could otherwise fill any amount of memory.
            if index.bytes.len() > 16 * file.len() {
                return None;
            }
        }
        Some(Index { file, ..index })
    }

    fn file(&self, name: &[u8]) -> Option<StagedFile<'_>> {
        let at = self.names.binary_search_by(|own| self.bytes[own.clone()].cmp(name)).ok()?;
        let (stat, id) = self.file[self.heads[at].clone()].split_at(STAT_BYTES);
        Some(StagedFile { stat, id })
    }

    fn lists(&self, name: &[u8]) -> bool {
        let directory = [name, b"/"].concat();
        self.first_from(name) == Some(name)
            || self.first_from(&directory).is_some_and(|own| own.starts_with(&directory))
    }

    /// The first name that does not sort before `start`.
    fn first_from(&self, start: &[u8]) -> Option<&[u8]> {
        let at = self.names.partition_point(|name| self.bytes[name.clone()] < *start);
        self.names.get(at).map(|name| &self.bytes[name.clone()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version_2(names: &[&str]) -> Vec<u8> {
        let mut file = [&b"DIRC\0\0\0\x02"[..], &(names.len() as u32).to_be_bytes()].concat();
        for name in names {
            file.extend([&[0; 62], name.as_bytes(), &[0; 8][(62 + name.len()) % 8..]].concat());
        }
        file
    }

    #[test]
    fn a_name_is_listed_as_a_file_or_as_a_directory() {
        let index = Index::parse(version_2(&["a.txt", "src-old/x", "src/deep/lib.rs", "src/main.rs"]), 20).unwrap();
        let table = [("a.txt", true), ("a", false), ("src", true), ("src/deep", true), ("src/de", false), ("z", false)];
        for (name, expected) in table {
            assert_eq!(index.lists(name.as_bytes()), expected, "{name}");
        }
    }

    #[test]
    fn a_cut_or_foreign_file_is_no_index() {
        let whole = version_2(&["a", "b"]);
        assert!(Index::parse(whole[..whole.len() - 10].to_vec(), 20).is_none());
        assert!(Index::parse(b"DIRC\0\0\0\x05\0\0\0\0".to_vec(), 20).is_none());
    }
}
