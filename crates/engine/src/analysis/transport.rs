//! Calls that carry out a part of the call that has started them: `ssh` for git or rsync, and helpers for credentials.

use super::Analysis;
use crate::catalog::{Role, Side};
use crate::model::{Word, word};
use crate::path::is_listed;
use crate::pattern;
use crate::syntax::argv::Parsed;
use crate::syntax::shell;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RemoteCommand {
    /// git or rsync has started this `ssh`, to carry a transfer that was judged already.
    Carried,
    /// Somebody else asks for git's end of a fetch.
    Fetch,
    /// Somebody else asks for git's end of a push, which does whatever its input says.
    Push,
    Other,
}

pub(super) fn remote_command(analysis: &Analysis, parsed: &Parsed) -> RemoteCommand {
    let slots = parsed.leaf().operands.as_deref().unwrap_or_default();
    let Some(at) = slots.iter().position(|slot| slot.role == Role::RemoteShell) else { return RemoteCommand::Other };
    let command = word::join(parsed.operands.get(at..).unwrap_or_default());
    if parsed.operands.iter().any(Word::is_unread) && is_started_by(analysis, "git") {
        // git gives `core.sshCommand` to a shell, with `"$@"` after it. That `ssh` meets the gate with its real words.
        return RemoteCommand::Carried;
    } else if !command.is_literal() || !shell::read(&command.text, shell::Dialect::Bash).syntax.is_empty() {
        return RemoteCommand::Other;
    }
    let words = shell::split(&command.text).unwrap_or_default();
    let (tool, without_it) = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["git-upload-pack" | "git-upload-archive", _] => ("git", RemoteCommand::Fetch),
        ["git-receive-pack", _] => ("git", RemoteCommand::Push),
        ["git-lfs-authenticate" | "git-lfs-transfer", _, "upload" | "download"] => ("git", RemoteCommand::Other),
        ["rsync", "--server", ..] => ("rsync", RemoteCommand::Other),
        _ => return RemoteCommand::Other,
    };
    if is_started_by(analysis, tool) { RemoteCommand::Carried } else { without_it }
}

/// Whether the command prints or keeps a credential for the program that has started it, and so not for the agent.
pub(super) fn is_credential_helper(analysis: &Analysis, parsed: &Parsed) -> bool {
    let command = parsed.path.join(" ");
    let mut helpers = analysis.book().credential_helpers();
    helpers.retain(|_, commands| pattern::matches_any(commands, &command));
    !helpers.is_empty()
        && starter(analysis).is_some_and(|program| helpers.keys().any(|users| is_listed(users, &program)))
}

/// Whether `tool` or one of its helpers made the call.
fn is_started_by(analysis: &Analysis, tool: &str) -> bool {
    starter(analysis).is_some_and(|program| program.split('-').next() == Some(tool))
}

/// The program that made the call, perhaps through shells and wrappers.
fn starter(analysis: &Analysis) -> Option<String> {
    analysis.files().world().ancestor_programs().into_iter().find(|program| !only_passes_on(analysis, program))
}

fn only_passes_on(analysis: &Analysis, program: &str) -> bool {
    let Some(entry) = analysis.book().tool(Side::Host, program) else { return false };
    entry.operands.iter().flatten().any(|slot| matches!(slot.role, Role::Command | Role::Script))
}
