//! What `ssh` runs on the other host: a shell, or the far end of a transfer by git or rsync.

use super::Step;
use crate::catalog::{DeclaredEffect, Placed, Role, Side};
use crate::effect::Effect;
use crate::shell;
use crate::word::{self, Word};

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

impl Step<'_, '_> {
    pub(super) fn run_remotely(&mut self) {
        match self.remote_command() {
            RemoteCommand::Carried | RemoteCommand::Fetch => {}
            RemoteCommand::Push => self.does(
                DeclaredEffect::Placed(Placed::SendDelete),
                "pushes the refs that its input names, which may force or delete",
            ),
            RemoteCommand::Other => {
                self.does(DeclaredEffect::Plain(Effect::System), "runs a shell or a command on another host")
            }
        }
    }

    pub(super) fn remote_command(&self) -> RemoteCommand {
        let slots = self.parsed.leaf().operands.as_deref().unwrap_or_default();
        let Some(at) = slots.iter().position(|slot| slot.role == Role::RemoteShell) else {
            return RemoteCommand::Other;
        };
        let command = word::join(self.parsed.operands.get(at..).unwrap_or_default());
        if self.parsed.operands.iter().any(Word::is_unread) && self.is_started_by("git") {
            // git gives `core.sshCommand` to a shell, with `"$@"` after it. That `ssh` meets the gate with its real words.
            return RemoteCommand::Carried;
        } else if !command.is_literal() || !shell::read(&command.text, shell::Dialect::Bash).syntax.is_empty() {
            return RemoteCommand::Other;
        }
        let words = shell::split(&command.text).unwrap_or_default();
        let (tool, alone) = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["git-upload-pack" | "git-upload-archive", _] => ("git", RemoteCommand::Fetch),
            ["git-receive-pack", _] => ("git", RemoteCommand::Push),
            ["git-lfs-authenticate" | "git-lfs-transfer", _, "upload" | "download"] => ("git", RemoteCommand::Other),
            ["rsync", "--server", ..] => ("rsync", RemoteCommand::Other),
            _ => return RemoteCommand::Other,
        };
        if self.is_started_by(tool) { RemoteCommand::Carried } else { alone }
    }

    /// Whether `tool` or one of its helpers made the call, perhaps through shells and wrappers.
    fn is_started_by(&self, tool: &str) -> bool {
        let is_tool = |program: &str| program.split('-').next() == Some(tool);
        let only_passes_on = |program: &str| {
            let entry = self.analysis.book.tool(Side::Host, program);
            let runs_another = |role| matches!(role, Role::Command | Role::Script);
            entry.is_some_and(|entry| entry.operands.iter().flatten().any(|slot| runs_another(slot.role)))
        };

        let mut ancestors = self.analysis.world.ancestor_programs().into_iter();
        ancestors.find(|program| !only_passes_on(program)).is_some_and(|program| is_tool(&program))
    }
}
