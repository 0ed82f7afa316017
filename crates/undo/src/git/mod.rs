//! What the repositories in a tree already hold. They are only read, and git itself is never started to save anything.

pub(crate) mod history;
pub(crate) mod refs;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::Read;

use gix_hash::ObjectId;
use gix_object::{FindExt, FindHeader};
use shimgate_engine::git::{Ignores, Refs, Staged};
use shimgate_engine::path::{Files, is_within, join};
use shimgate_engine::text::{self, to_path};
use shimgate_engine::{Repository, World};

use crate::objects::open_file;
use crate::saved::{Id, Stamp};

/// A larger file is not hashed to find out whether git has it, and so counts as edited.
const MOST_HASHED_BYTES: u64 = 256 << 20;

fn hash_kind(bytes: usize) -> gix_hash::Kind {
    if bytes == 32 { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 }
}

/// The id that git would give the bytes of the file at `path`.
pub(crate) fn blob_id(path: &str, hash_bytes: usize) -> Option<Id> {
    let mut file = open_file(path).ok()?;
    let length = file.metadata().ok()?.len();
    if length > MOST_HASHED_BYTES {
        return None;
    }
    let mut hasher = gix_hash::hasher(hash_kind(hash_bytes));
    hasher.update(format!("blob {length}\0").as_bytes());
    let mut buffer = vec![0; length.clamp(1, 1 << 16) as usize];
    loop {
        match file.read(&mut buffer).ok()? {
            0 => return Some(Id(hasher.try_finalize().ok()?.as_bytes().into())),
            count => hasher.update(&buffer[..count]),
        }
    }
}

pub(crate) fn open_database(world: &dyn World, repository: &Repository) -> Option<gix_odb::Handle> {
    let kind = hash_kind(repository.hash_bytes(&Files::new(world))?);
    // Left to itself it asks for this process's directory, which may have been deleted.
    let options = gix_odb::store::init::Options { current_dir: Some("/".into()), ..Default::default() };
    gix_odb::at_opts(to_path(&join(&repository.common_dir, "objects")), kind, None, options).ok()
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Status {
    /// It is as the last commit has it. The blob is absent if git stores other bytes, as for LFS or changed line endings.
    Committed(Option<Id>),
    /// It is tracked, and differs from the last commit.
    Edited,
    Untracked,
}

/// One working tree. Each part of it is read when it is first needed.
pub(crate) struct WorkTree<'w> {
    world: &'w dyn World,
    pub repository: Repository,
    ignores: Ignores<'w>,
    staged: OnceCell<Option<Staged>>,
    index_written: OnceCell<i64>,
    database: OnceCell<Option<gix_odb::Handle>>,
    /// The directories of the last commit that have been read, with the id of each name in them.
    committed: HashMap<String, HashMap<Vec<u8>, ObjectId>>,
}

impl<'w> WorkTree<'w> {
    fn new(world: &'w dyn World, repository: Repository) -> WorkTree<'w> {
        WorkTree {
            world,
            ignores: Ignores::new(world, &repository),
            repository,
            staged: OnceCell::new(),
            index_written: OnceCell::new(),
            database: OnceCell::new(),
            committed: HashMap::new(),
        }
    }

    fn relative<'p>(&self, path: &'p str) -> &'p str {
        path[self.repository.root.len()..].trim_start_matches('/')
    }

    fn staged(&self) -> Option<&Staged> {
        self.staged.get_or_init(|| Staged::read(&Files::new(self.world), &self.repository)).as_ref()
    }

    fn database(&self) -> Option<&gix_odb::Handle> {
        self.database.get_or_init(|| open_database(self.world, &self.repository)).as_ref()
    }

    pub fn ignores(&mut self, path: &str, is_directory: bool) -> bool {
        self.ignores.has(path, is_directory)
    }

    /// An index that cannot be read may list anything.
    pub fn tracks(&self, path: &str) -> bool {
        self.staged().is_none_or(|staged| staged.lists(self.relative(path)))
    }

    pub fn status(&mut self, path: &str, stamp: &Stamp) -> Status {
        let name = self.relative(path);
        let Some(committed) = self.committed_id(name) else {
            return if self.tracks(path) { Status::Edited } else { Status::Untracked };
        };
        let blob = Id(committed.as_bytes().into());
        if stamp.is_link() {
            let target = crate::tree::target_of(path).unwrap_or_default();
            let id = gix_object::compute_hash(committed.kind(), gix_object::Kind::Blob, &text::to_bytes(&target));
            return if id.is_ok_and(|id| id == committed) { Status::Committed(None) } else { Status::Edited };
        }
        let header = self.database().and_then(|database| database.try_header(&committed).ok()?);
        let has_size = header.is_some_and(|header| header.size == stamp.size);
        if self.is_staged_as(name, stamp, &blob) {
            Status::Committed(has_size.then_some(blob))
        } else if has_size && blob_id(path, blob.0.len()).as_ref() == Some(&blob) {
            Status::Committed(Some(blob))
        } else {
            Status::Edited
        }
    }

    /// How many files under `directory` are staged with content that neither the last commit nor the file has.
    pub fn only_staged(&mut self, directory: &str) -> usize {
        let Some(staged) = Staged::read(&Files::new(self.world), &self.repository) else { return 0 };
        let root = self.repository.root.clone();
        let is_only_staged = |(name, id): &(String, &[u8])| {
            let path = join(&root, name);
            let is_file_other = || {
                !Stamp::of(&path)
                    .is_ok_and(|now| !now.is_file() || blob_id(&path, id.len()).is_some_and(|own| *own.0 == **id))
            };
            is_within(&path, directory)
                && self.committed_id(name).is_none_or(|committed| committed.as_bytes() != *id)
                && is_file_other()
        };
        staged.all().filter(is_only_staged).count()
    }

    /// Whether the index vouches that the file is `blob`. It cannot for a file that changed as the index was written.
    fn is_staged_as(&self, name: &str, stamp: &Stamp, blob: &Id) -> bool {
        let index = || Stamp::of(&join(&self.repository.git_dir, "index")).map_or(0, |index| index.modified);
        let Some(file) = self.staged().and_then(|staged| staged.file(name)) else { return false };
        *file.id == *blob.0
            && file.has_stat(stamp.changed, stamp.modified, stamp.size)
            && stamp.changed < *self.index_written.get_or_init(index)
    }

    /// The id of what the last commit has at `path`. The empty path is its whole tree.
    fn committed_id(&mut self, path: &str) -> Option<ObjectId> {
        if path.is_empty() {
            let head = Refs::of(&Files::new(self.world), &self.repository).id_of("HEAD")?;
            let head = ObjectId::from_hex(head.as_bytes()).ok()?;
            return self.database()?.find_commit_iter(&head, &mut Vec::new()).ok()?.tree_id().ok();
        }
        let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
        if !self.committed.contains_key(directory) {
            let tree = self.committed_id(directory);
            let entries = tree.and_then(|tree| history::entries(self.database()?, &tree)).unwrap_or_default();
            self.committed.insert(
                directory.to_owned(),
                entries.into_iter().map(|entry| (entry.filename.into(), entry.oid)).collect(),
            );
        }
        self.committed[directory].get(&*text::to_bytes(name)).copied()
    }
}

/// The working trees that have been met.
pub(crate) struct Repositories<'w> {
    world: &'w dyn World,
    trees: Vec<WorkTree<'w>>,
    /// For each directory, the index of the working tree that it lies in.
    by_directory: HashMap<String, Option<usize>>,
}

impl<'w> Repositories<'w> {
    pub fn new(world: &'w dyn World) -> Repositories<'w> {
        Repositories { world, trees: Vec::new(), by_directory: HashMap::new() }
    }

    /// The working tree that has `path` among its files.
    pub fn holding(&mut self, path: &str) -> Option<&mut WorkTree<'w>> {
        let (directory, name) = path.rsplit_once('/')?;
        if name == ".git" { None } else { self.around(directory) }
    }

    /// The working tree that `directory` lies in, or is the top of.
    pub fn around(&mut self, directory: &str) -> Option<&mut WorkTree<'w>> {
        let index = self.index_of(directory)?;
        Some(&mut self.trees[index])
    }

    fn index_of(&mut self, directory: &str) -> Option<usize> {
        if let Some(known) = self.by_directory.get(directory) {
            return *known;
        }
        let (parent, name) = directory.rsplit_once('/')?;
        let index = if name == ".git" {
            None
        } else if let Some(repository) = Repository::rooted_at(&Files::new(self.world), directory) {
            self.trees.push(WorkTree::new(self.world, repository));
            Some(self.trees.len() - 1)
        } else {
            self.index_of(parent)
        };
        self.by_directory.insert(directory.to_owned(), index);
        index
    }

    pub fn status(&mut self, path: &str, stamp: &Stamp) -> Status {
        self.holding(path).map_or(Status::Untracked, |tree| tree.status(path, stamp))
    }

    pub fn all(&self) -> Vec<Repository> {
        self.trees.iter().map(|tree| tree.repository.clone()).collect()
    }
}
