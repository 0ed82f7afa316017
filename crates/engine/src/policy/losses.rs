//! How the outlook for a call's victims bears on its findings.

use super::{Place, Places};
use crate::model::{Cause, Circumstance, Effect, Finding, Loss, Outlook, Target, Victim};

/// Work that cannot be saved is a discard, and a discard that is saved in full says so.
pub(super) fn apply(outlook: &Outlook, places: &Places, victims: &[Victim], findings: Vec<Finding>) -> Vec<Finding> {
    let assess = |finding: Finding| {
        let is_backed_up = outlook.is_whole
            && matches!(finding.target, Some(Target::Path { .. }))
            && is_seen(&finding, victims)
            && is_local_work(&finding, places, victims);
        Finding { is_backed_up, ..finding }
    };
    let lost = |&invocation: &usize| Finding {
        invocation,
        ..Finding::new(Effect::Discard).because(Circumstance::CannotBeSaved)
    };
    findings.into_iter().map(assess).chain(outlook.unsaved.iter().map(lost)).collect()
}

/// Whether the finding is a discard, and what it throws away is known as victims.
pub(super) fn is_seen(finding: &Finding, victims: &[Victim]) -> bool {
    finding.effect == Effect::Discard && victims.iter().any(|own| own.invocation == finding.invocation)
}

/// Whether it falls on the workspace, and leaves the repository's history.
fn is_local_work(finding: &Finding, places: &Places, victims: &[Victim]) -> bool {
    let takes_history = |victim: &Victim| match &victim.loss {
        Loss::Files { path, .. } => victim.invocation == finding.invocation && path.contains("/.git/"),
        Loss::Refs { .. } => false,
    };
    let is_in_workspace = finding.target_text().is_some_and(|path| places.of(&path) == Place::Workspace);
    let is_ruin =
        matches!(finding.cause(), Cause::Circumstance(Circumstance::DeletesWorkspace | Circumstance::DeletesHistory));
    is_in_workspace && !is_ruin && !victims.iter().any(takes_history)
}
