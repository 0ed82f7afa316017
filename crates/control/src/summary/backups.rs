//! What the store of backups adds to a summary: the files that commands changed, and whether they can still be restored.

use shimgate_gate::{Text, to_path};
use shimgate_undo::Kind;

use super::{RunSummary, Undoable};
use crate::undo::Backups;

/// Where the store cannot be read, as on an auditor's machine, the summary keeps what the log says.
pub(super) fn look_up(summary: &mut RunSummary) {
    let Some(root) = summary.workspace.as_deref().filter(|_| !summary.backups.is_empty()) else { return };
    let Ok(backups) = Backups::find(Some(&to_path(root)), &|_| ()) else { return };
    let Ok(Some(workspace)) = backups.open() else { return };
    let kept = summary.backups.iter().filter_map(|(id, command)| Some((workspace.backup(id).ok()?, command)));
    let mut kept = Vec::from_iter(kept.filter(|(backup, _)| !backup.is_empty()));
    kept.sort_by_key(|(backup, _)| backup.header.started);
    summary.undo.clear();
    summary.commands.iter_mut().for_each(|command| command.backup = None);
    for (backup, command) in kept {
        let files = backup.files.iter().filter(|saved| saved.kind != Kind::Directory && !saved.is_of_git());
        summary.files.extend(files.map(|saved| Text(saved.path.clone())));
        if let Some(command) = command.and_then(|index| summary.commands.get_mut(index)) {
            command.backup = Some(backup.header.id.clone());
        }
        let totals = backup.totals();
        summary.undo.push(Undoable { backup: backup.header.id, command: backup.header.command.map(Text), totals });
    }
}
