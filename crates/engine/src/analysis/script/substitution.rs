//! What a command prints, where its words alone say so.

use super::words::known_variable;
use crate::analysis::{Analysis, Scope, git};
use crate::path;
use crate::syntax::git::Repository;
use crate::syntax::git::refs::Refs;
use crate::syntax::shell::Input;

/// What `mktemp` replaces with letters of its own choosing.
const RANDOM_PART: &str = "XXX";

/// Whether `path` stands for one that `mktemp` makes.
pub(super) fn is_made_up(path: &str) -> bool {
    path::name(path).contains(RANDOM_PART)
}

pub(super) fn output(analysis: &Analysis, words: &[&str], input: Option<&Input>, scope: &Scope) -> Option<String> {
    let is_plain = |word: &&str| !word.starts_with('-') && !word.contains('\\');
    let is_path = |word: &str| is_plain(&word) && !word.is_empty() && !word.ends_with('/') && !word.contains("{}");
    let mut printed = match words {
        ["cat"] | ["cat", "-"] => input?.text().filter(|text| text.is_literal())?.text.clone(),
        ["echo", words @ ..] if words.iter().all(is_plain) => words.join(" "),
        ["printf", "%s", words @ ..] => words.concat(),
        ["printf", "%s\\n", words @ ..] => words.join("\n"),
        ["pwd"] | ["pwd", "-P" | "-L"] => scope.dir.clone()?,
        ["basename", file] if is_path(file) => path::name(file).to_owned(),
        ["mktemp", arguments @ ..] => temporary_name(analysis, arguments, scope)?,
        ["git", "rev-parse", "--show-toplevel"] if analysis.variable("GIT_WORK_TREE", scope).is_none() => {
            Repository::around(analysis.files(), scope.dir.as_deref()?)?.root
        }
        ["git", "branch", "--show-current"] | ["git", "rev-parse", "--abbrev-ref", "HEAD"] => branch(analysis, scope)?,
        _ => return None,
    };
    printed.truncate(printed.trim_end_matches('\n').len());
    Some(printed)
}

/// The branch that is checked out, unless an earlier command may have changed that.
fn branch(analysis: &Analysis, scope: &Scope) -> Option<String> {
    let is_settled =
        !analysis.invocations().iter().any(git::may_move_head) && analysis.variable("GIT_DIR", scope).is_none();
    let repository = Repository::around(analysis.files(), scope.dir.as_deref()?).filter(|_| is_settled)?;
    Refs::of(analysis.files(), &repository).head().branch().map(str::to_owned)
}

/// The template stands for the name, since only its directory matters.
fn temporary_name(analysis: &Analysis, arguments: &[&str], scope: &Scope) -> Option<String> {
    let in_temp = |name: &str| {
        let is_set = analysis.variable("TMPDIR", scope).is_some_and(|temp| !temp.text.is_empty());
        Some(path::join(&if is_set { known_variable(analysis, "TMPDIR", scope)? } else { "/tmp".into() }, name))
    };
    let arguments = Vec::from_iter(arguments.iter().copied().filter(|word| !matches!(*word, "-d" | "--directory")));
    match arguments[..] {
        [] => in_temp("tmp.XXXXXXXXXX"),
        ["-t", template] if is_made_up(template) && !template.contains('/') => in_temp(template),
        [template] if is_made_up(template) && !template.starts_with('-') => Some(template.to_owned()),
        _ => None,
    }
}
