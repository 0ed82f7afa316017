//! Where the bytes of one backup are read from.

use std::cell::RefCell;
use std::io::{self, Write};

use gix_object::Find;
use shimgate_engine::Repository;

use crate::filter::Rules;
use crate::git::open_database;
use crate::objects::Objects;
use crate::saved::Id;
use crate::{Backup, Content, Host, Workspace};

/// It holds no lock. An object that is pruned meanwhile is reported as missing.
pub struct Source<'s> {
    pub(super) host: Host<'s>,
    pub(super) id: String,
    pub(super) root: String,
    pub(super) rules: Rules,
    objects: Objects,
    /// Each is opened once it is there, since the restore itself may bring it back.
    repositories: RefCell<Vec<(Repository, Option<gix_odb::Handle>)>>,
}

impl<'s> Source<'s> {
    pub fn of(workspace: &Workspace<'s>, backup: &Backup) -> Source<'s> {
        Source {
            host: workspace.host,
            id: backup.header.id.clone(),
            root: workspace.root.clone(),
            rules: workspace.rules.clone(),
            objects: Objects::of(&workspace.dir, workspace.staging.clone()),
            repositories: RefCell::new(
                backup.repositories.iter().map(|repository| (repository.clone(), None)).collect(),
            ),
        }
    }

    /// Writes out a file of `length` bytes. After an error, what has been written is not to be used.
    pub fn copy_out(&self, content: &Content, length: u64, mut to: impl Write) -> io::Result<()> {
        match content {
            Content::Object(_) | Content::Packed { .. } => self.objects.copy_out(content, length, to),
            Content::Committed(blob) => to.write_all(&self.blob(blob)?),
            Content::Unsaved(why) => Err(io::Error::other(format!("it was not backed up: {}", why.reason()))),
        }
    }

    fn blob(&self, blob: &Id) -> io::Result<Vec<u8>> {
        let id = gix_hash::oid::try_from_bytes(&blob.0).map_err(|_| io::Error::other("its backup is damaged"))?;
        let mut buffer = Vec::new();
        for (repository, database) in self.repositories.borrow_mut().iter_mut() {
            if database.is_none() {
                *database = open_database(self.host.world, repository);
            }
            let Some(found) = database.as_ref().and_then(|database| database.try_find(id, &mut buffer).ok()?) else {
                continue;
            };
            if gix_object::compute_hash(id.kind(), found.kind, found.data).is_ok_and(|real| real == id) {
                return Ok(found.data.to_vec());
            }
        }
        Err(io::Error::other(format!(
            "it was committed, and the repository no longer has its blob {id}; if a later command deleted or pruned the \
             repository, restore that one first"
        )))
    }
}
