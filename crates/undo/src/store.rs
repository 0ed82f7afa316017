//! The directory of all backups, and how files get into it whole.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::statvfs;
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};
use shimgate_audit::private;
use shimgate_engine::text::{self, to_path};
use tempfile::NamedTempFile;

use crate::objects::sha256;
use crate::running::Running;

/// A later format gets a directory of its own, so that no release meets files which it cannot read.
const VERSION: &str = "v1";
pub(crate) const ROOT: &str = "root";
pub(crate) const USAGE: &str = "usage.json";
pub(crate) const RULES: &str = "rules.json";
pub(crate) const RUNNING: &str = "running";
pub(crate) const BACKUPS: &str = "backups";
pub(crate) const CHECKPOINTS: &str = "checkpoints";
const STAGING: &str = "tmp";

#[derive(Clone)]
pub struct Store {
    dir: PathBuf,
    /// Whether each file is flushed to the disk before it counts.
    fsync: bool,
}

/// What one workspace takes. It is counted up as files are added, and counted afresh by pruning.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub bytes: u64,
    /// The part of that which the last checkpoint needs.
    pub held: u64,
    /// When expired backups were last removed.
    pub pruned: i64,
}

impl Usage {
    pub(crate) fn of(workspace: &Path) -> Usage {
        read_json(&workspace.join(USAGE)).unwrap_or_default()
    }
}

pub(crate) fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

/// The files in `directory`. One that is missing has none.
pub(crate) fn files_in(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

pub(crate) fn name_for(path: &str) -> String {
    sha256(&text::to_bytes(path)).hex()[..16].to_owned()
}

impl Store {
    pub fn at(path: &str, fsync: bool) -> Store {
        Store { dir: to_path(path).join(VERSION), fsync }
    }

    pub(crate) fn directory_of(&self, root: &str) -> PathBuf {
        self.dir.join(name_for(root))
    }

    pub fn has(&self, root: &str) -> bool {
        self.directory_of(root).join(ROOT).exists()
    }

    /// The commands that have begun in a workspace, the oldest first.
    pub fn running(&self, root: &str) -> Vec<Running> {
        let files = files_in(&self.directory_of(root).join(RUNNING));
        let mut running: Vec<Running> = files.iter().filter_map(|file| read_json(file).ok()).collect();
        running.sort_by_key(|running| running.header.started);
        running
    }

    /// The workspaces that have anything in it.
    pub fn roots(&self) -> Vec<String> {
        let roots = files_in(&self.dir).into_iter().filter_map(|workspace| fs::read(workspace.join(ROOT)).ok());
        roots.map(|root| text::from_bytes(&root)).collect()
    }

    pub fn usage_of(&self, root: &str) -> Usage {
        Usage::of(&self.directory_of(root))
    }

    pub fn total_bytes(&self) -> u64 {
        files_in(&self.dir).iter().map(|workspace| Usage::of(workspace).bytes).sum()
    }

    /// The bytes that its disk has left, or why nothing can be written there.
    pub fn free_bytes(&self) -> io::Result<u64> {
        let nearest = self.dir.ancestors().find(|above| above.exists()).unwrap_or(&self.dir);
        access(nearest, AccessFlags::W_OK)?;
        let disk = statvfs(nearest)?;
        #[allow(clippy::unnecessary_cast, reason = "the widths differ between systems")]
        Ok(disk.blocks_available() as u64 * disk.fragment_size() as u64)
    }

    pub(crate) fn staging(&self, root: &str) -> Staging {
        Staging { dir: self.directory_of(root).join(STAGING), fsync: self.fsync }
    }
}

/// Where a workspace's files are written before they get their names.
#[derive(Clone)]
pub(crate) struct Staging {
    dir: PathBuf,
    pub fsync: bool,
}

impl Staging {
    pub fn file(&self) -> io::Result<NamedTempFile> {
        private::make_directory(&self.dir)?;
        let file = NamedTempFile::new_in(&self.dir)?;
        // The caller's umask may have taken even the owner's rights.
        file.as_file().set_permissions(Permissions::from_mode(0o600))?;
        Ok(file)
    }

    pub fn commit(&self, staged: NamedTempFile, path: &Path) -> io::Result<()> {
        if self.fsync {
            staged.as_file().sync_all()?;
        }
        staged.persist(path).map(drop).map_err(|failure| failure.error)
    }

    pub fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        path.parent().map_or(Ok(()), private::make_directory)?;
        let mut staged = self.file()?;
        staged.write_all(bytes)?;
        self.commit(staged, path)
    }

    /// Removes what a killed writer has left. Only the holder of the lock writes here.
    pub fn clear(&self) {
        for file in files_in(&self.dir) {
            let _ = fs::remove_file(file);
        }
    }
}
