//! A hook has its supervisor admit what the agent has shown it.

use shimgate_audit::Receipt;
use shimgate_engine::Origin;
use shimgate_engine::policy::ProcessRole;
use shimgate_gate::handover::{Shown, Subject};
use shimgate_gate::undo::{AgentCommand, Belonging, Provenance};
use shimgate_gate::{Attempt, Stop};
use shimgate_undo::Owner;

use super::Exec;
use super::caller::{Held, Hook};
use crate::linux::target::Target;
use crate::linux::target::tell;

impl Exec<'_> {
    pub(super) fn admit_shown(&self, target: &Target, shown: &Shown) -> Result<Receipt, Stop> {
        let supervisor = self.supervisor;
        let caller = supervisor.family.kin(target.pid).caller;
        let command = AgentCommand::new(Owner::Hook(shown.id.clone()));
        let provenance = match shown.subject {
            Subject::Line(_) => {
                // The agent has gone on, so its user may have declined the last command.
                supervisor.referral().take();
                Provenance { belonging: Belonging::Later, ..Provenance::default() }
            }
            Subject::Tool(_) => {
                supervisor.endings.note_all();
                let host = supervisor.launched.get().map(|launched| &**launched);
                Provenance { belonging: Belonging::To(&command), host, ..Provenance::default() }
            }
        };
        // A command can call a hook too, but only the agent's own call leads to its prompt.
        let can_refer = shown.can_refer && caller.role == ProcessRole::Within(Origin::Housekeeping);
        let hook = Some(Hook { shown, can_refer });
        let held = Held { exec: self, target, hook, approval: None, provenance };
        let admitted = held.admit(&Attempt { call: shown.call(), real: None, dropped: &[] });
        // A hook reads its file from the start, so opening that again is always enough.
        let untold = self.untold.take();
        if !untold.is_empty() {
            let _ = tell::by_reopening(target, shown.descriptor, &untold);
        }
        let admitted = admitted?;
        if let (Subject::Tool(_), Some(reach), Some(decision)) = (&shown.subject, &supervisor.reach, &admitted.decision)
        {
            reach.note_tool_use(decision);
        }
        Ok(admitted.receipt)
    }

    /// The tool has run, so there is nothing to deny. The next checkpoint makes up for a failure.
    pub(super) fn note_end_of_tool(&self, id: Option<String>) {
        if let Some(command) = AgentCommand::shown_to_hook(self.gate, self.book, id, Some(&self.supervisor.run.id)) {
            self.supervisor.endings.note_all();
            let _ = command.end(self.backend);
        }
    }
}
