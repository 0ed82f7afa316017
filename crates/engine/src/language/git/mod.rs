//! What a git command means only with its repository at hand: remotes, aliases, branches and tracked files.

mod alias;
mod config;
mod config_syntax;
mod context;
mod index;
mod push;
mod refs;
mod refspec;
mod reftable;
mod remote;
mod repository;

pub(crate) use alias::run_alias;
pub use config::git_settings;
pub(crate) use index::Indexes;
pub(crate) use push::{Push, Update};
pub(crate) use refspec::Refspec;
pub(crate) use remote::remote;
pub use repository::Repository;

use self::refs::Refs;
use crate::analysis::Step;
use crate::path::Files;
use crate::word::Word;

/// Whether git tracks `path` or something under it. In a repository that cannot be read, it may.
pub fn is_tracked(files: &Files, path: &str) -> bool {
    let Some(repository) = Repository::around(files, path) else { return false };
    repository.root == path || files.indexes.lists(files, &repository, &path[repository.root.len() + 1..])
}

/// The place that a pathspec covers: for a pattern, the directory that it starts from.
pub(crate) fn pathspec(step: &Step, word: &Word) -> Word {
    let is_from_top = word.text.starts_with(":/") || word.text.starts_with(":(") && word.text.contains("top");
    if let Some(repository) = is_from_top.then(|| context::repository(step)).flatten() {
        return word.part(&repository.root);
    }
    match word.text.find(['*', '?', '[']) {
        _ if word.text.starts_with(':') => word.part("."),
        Some(at) => word.part(word.text[..at].rsplit_once('/').map_or(".", |(directory, _)| directory)),
        None => word.clone(),
    }
}

/// Whether `git checkout` takes `word` for a branch or a tag, which it prefers to a directory of that name.
pub(crate) fn is_revision(step: &Step, word: &Word) -> bool {
    let is_first = step.parsed.operands.first() == Some(word) && step.parsed.dashes != Some(0);
    let names_ref = |repository: Repository| {
        let refs = Refs::of(&step.analysis.files, &repository);
        ["heads", "tags"].iter().any(|kind| refs.has(&format!("refs/{kind}/{}", word.text)))
    };
    is_first && (step.parsed.dashes.is_some() || word.text == "-" || context::repository(step).is_some_and(names_ref))
}
