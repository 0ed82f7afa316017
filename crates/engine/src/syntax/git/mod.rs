//! A repository's own files: where they are, its configuration, its refs and its index.

pub(crate) mod config;
pub(crate) mod config_syntax;
mod ignore;
mod index;
pub(crate) mod refs;
mod refspec;
mod reftable;
mod repository;

pub use config::git_settings;
pub use ignore::Ignores;
pub(crate) use ignore::is_ignored;
pub(crate) use index::Indexes;
pub use index::{Staged, StagedFile};
pub use refs::{Head, Refs};
pub(crate) use refspec::Refspec;
pub use repository::Repository;

use crate::path::Files;

/// Whether git tracks `path` or something under it. In a repository that cannot be read, it may.
pub fn is_tracked(files: &Files, path: &str) -> bool {
    let Some(repository) = Repository::around(files, path) else { return false };
    repository.root == path || files.indexes.lists(files, &repository, &path[repository.root.len() + 1..])
}
