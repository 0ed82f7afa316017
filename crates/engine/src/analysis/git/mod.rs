//! What a git command means only with its repository at hand: remotes, aliases and branches.

mod alias;
mod context;
mod push;
mod remote;
mod routine;

pub(super) use alias::run_alias;
pub(super) use context::repository;
pub(super) use push::may_move_head;
pub(crate) use push::{Push, Update};
pub(super) use remote::remote;
pub(super) use routine::is_own_repository;

use super::{Analysis, Invoked};
use crate::catalog::Side;
use crate::model::Word;
use crate::path;
use crate::rulebook::Rulebook;
use crate::syntax::git::refs::Refs;

/// The subcommand that a program such as `git-push` is.
pub(super) fn dashed_subcommand<'p>(book: &Rulebook, program: &'p str, side: Side) -> Option<&'p str> {
    let subcommand = path::name(program).strip_prefix("git-")?;
    (side == Side::Host && book.command(side, &format!("git {subcommand}")).is_some()).then_some(subcommand)
}

/// The place that a pathspec covers: for a pattern, the directory that it starts from.
pub(super) fn pathspec(analysis: &Analysis, invoked: Invoked, word: &Word) -> Word {
    let is_from_top = word.text.starts_with(":/") || word.text.starts_with(":(") && word.text.contains("top");
    if is_from_top && let Some(repository) = context::repository(analysis, invoked) {
        return word.part(&repository.root);
    }
    match word.text.find(['*', '?', '[']) {
        _ if word.text.starts_with(':') => word.part("."),
        Some(at) => word.part(word.text[..at].rsplit_once('/').map_or(".", |(directory, _)| directory)),
        None => word.clone(),
    }
}

/// Whether `git checkout` takes `word` for a branch or a tag, which it prefers to a directory of that name.
pub(super) fn is_revision(analysis: &Analysis, invoked: Invoked, word: &Word) -> bool {
    let parsed = invoked.parsed;
    if parsed.operands.first() != Some(word) || parsed.dashes == Some(0) {
        return false;
    } else if parsed.dashes.is_some() || word.text == "-" {
        return true;
    }
    let Some(repository) = context::repository(analysis, invoked) else { return false };
    let refs = Refs::of(analysis.files(), &repository);
    ["heads", "tags"].iter().any(|kind| refs.has(&format!("refs/{kind}/{}", word.text)))
}
