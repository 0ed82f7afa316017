//! Gives files that have been found a place for their bytes: git's own, a pack of small files, or an object each.

use std::io::{self, Read};

use crate::git::{Repositories, Status};
use crate::objects::{self, Objects, open_file, sha256};
use crate::saved::{Content, Stamp, Unsaved};

/// Up to this much is copied without asking git, since reading an index costs more.
const FEW_FILES: usize = 16;
const FEW_BYTES: u64 = 256 << 10;
/// Making a file costs more than filling a small one, so many small files share an object.
const SMALL_FILE: u64 = 64 << 10;
const PACK_BYTES: usize = 4 << 20;

/// A file whose content is [`Content::Unsaved`].
pub(crate) struct Wanted<'w> {
    pub path: String,
    pub stamp: &'w mut Stamp,
    pub content: &'w mut Content,
    /// It is left out if it has more bytes than this.
    pub most_bytes: u64,
}

/// Marks each file that git has, that is too large, or that does not fit in `room`, and gives the rest. Small files go first.
pub(crate) fn choose<'w>(mut wanted: Vec<Wanted<'w>>, repositories: &mut Repositories, room: u64) -> Vec<Wanted<'w>> {
    let is_little = wanted.len() <= FEW_FILES && bytes_of(&wanted) <= FEW_BYTES.min(room);
    wanted.retain_mut(|file| {
        if !is_little && let Status::Committed(Some(blob)) = repositories.status(&file.path, file.stamp) {
            *file.content = Content::Committed(blob);
        } else if file.stamp.size > file.most_bytes {
            *file.content = Content::Unsaved(Unsaved::TooLarge);
        } else {
            return true;
        }
        false
    });
    keep_within(&mut wanted, room);
    wanted
}

pub(crate) fn keep_within(wanted: &mut Vec<Wanted>, mut room: u64) {
    if bytes_of(wanted) <= room {
        return;
    }
    // A nested repository's history is the least likely to exist nowhere else.
    wanted.sort_by_key(|file| (file.path.contains("/.git/"), file.stamp.size));
    wanted.retain_mut(|file| {
        let Some(left) = room.checked_sub(file.stamp.size) else {
            *file.content = Content::Unsaved(Unsaved::NoRoom);
            return false;
        };
        room = left;
        true
    });
}

pub(crate) fn bytes_of(wanted: &[Wanted]) -> u64 {
    wanted.iter().map(|file| file.stamp.size).sum()
}

/// Copies files into the store. A file that has changed since it was found gets the size that was really saved.
pub(crate) struct Copier<'c, 'w> {
    objects: &'c Objects,
    pack: Vec<u8>,
    /// The files that are in `pack`, each with its offset.
    packed: Vec<(Wanted<'w>, usize)>,
    /// How much more of the disk the store takes.
    pub growth: u64,
}

impl<'c, 'w> Copier<'c, 'w> {
    pub fn new(objects: &'c Objects) -> Copier<'c, 'w> {
        Copier { objects, pack: Vec::new(), packed: Vec::new(), growth: 0 }
    }

    /// An error is the store's. A file that cannot be opened is only marked.
    pub fn copy(&mut self, wanted: Vec<Wanted<'w>>) -> io::Result<()> {
        let are_many = wanted.len() > FEW_FILES;
        for file in wanted {
            let Ok(opened) = open_file(&file.path) else {
                *file.content = Content::Unsaved(Unsaved::Unreadable);
                continue;
            };
            if !are_many || file.stamp.size > SMALL_FILE {
                let added = self.objects.add_file(&opened, objects::on_disk(file.stamp.size))?;
                self.growth += added.growth;
                file.stamp.size = added.length;
                *file.content = Content::Object(added.id);
                continue;
            }
            let offset = self.pack.len();
            self.pack.resize(offset + file.stamp.size as usize, 0);
            if (&opened).read_exact(&mut self.pack[offset..]).is_err() {
                self.pack.truncate(offset);
                *file.content = Content::Unsaved(Unsaved::Unreadable);
                continue;
            }
            self.packed.push((file, offset));
            if self.pack.len() >= PACK_BYTES {
                self.write_pack()?;
            }
        }
        self.write_pack()
    }

    fn write_pack(&mut self) -> io::Result<()> {
        if self.packed.is_empty() {
            return Ok(());
        }
        let added = self.objects.add_bytes(&self.pack)?;
        self.growth += added.growth;
        for (file, offset) in self.packed.drain(..) {
            let bytes = &self.pack[offset..][..file.stamp.size as usize];
            *file.content = Content::Packed { sha256: sha256(bytes), object: added.id.clone(), offset: offset as u64 };
        }
        self.pack.clear();
        Ok(())
    }
}
