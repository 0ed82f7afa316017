//! Saves what one call could destroy: by a checkpoint if its command has none yet, and then what no checkpoint holds.

use std::io;

use shimgate_engine::path::is_within;
use shimgate_engine::table::Damaged;
use shimgate_engine::{Action, Call, Decision, Entrance, Loss, Origin, Rulebook, Target, Threat, Victim};
use shimgate_undo::{Cover, Header, Host, Owner, Rules, Running, SPARE_BYTES, Store, Survey, Workspace};

use super::{AgentCommand, Belonging, Lineage, Provenance, record_settled};
use crate::backend::Backend;
use crate::event::CallBackup;
use crate::{Gate, process, to_text, written};

pub(crate) struct Protector<'p> {
    pub gate: &'p Gate,
    pub book: &'p Rulebook<'p>,
    pub host: Host<'p>,
    pub rules: &'p Rules,
    pub call: Call<'p>,
    pub argv: &'p [String],
    pub run: Option<&'p str>,
    pub pid: u32,
    pub provenance: Provenance<'p>,
    pub lineage: Option<&'p Lineage>,
}

impl<'p> Protector<'p> {
    /// Whether the call is the first of its command that could change a file in its directory.
    pub fn may_need_checkpoint(provenance: Provenance, call: Call, decision: &Decision) -> bool {
        let Belonging::To(command) = provenance.belonging else { return false };
        let state = command.state();
        let is_held = |cwd: &str| state.running.held.iter().any(|held| is_within(cwd, &held.root));
        let is_covered =
            state.place.is_some() && (provenance.origin == Origin::Program || call.cwd.is_none_or(is_held));
        state.takes_checkpoints && state.running.header.ended.is_none() && !is_covered && decision.may_write()
    }

    /// A command is named after its first call, even if that changes nothing.
    pub fn name_command(provenance: Provenance, argv: &[String]) {
        if let Belonging::To(command) = provenance.belonging {
            command.state().first_call.get_or_insert_with(|| argv.to_vec());
        }
    }

    fn store(&self) -> Store {
        Store::at(&self.book.policy.places.backups, self.gate.settings.log.fsync)
    }

    fn root(&self) -> &str {
        &self.book.policy.places.workspace
    }

    /// The command that a link's call is part of, or that a straggler of an ended command gets for itself.
    pub fn untracked_command(&self) -> Option<AgentCommand> {
        if let Belonging::To(command) = self.provenance.belonging {
            command.state().running.header.ended?;
            let running =
                Running::new(Header::new(None), Owner::Process(process::name_of(self.pid).unwrap_or_default()));
            return Some(AgentCommand::of(running, false));
        }
        let lineage = self.lineage?;
        if let Some(running) = lineage.enclosing(self.store().running(self.root()), self.run) {
            return Some(AgentCommand::of(running, false));
        }
        let (running, words) = lineage.new_command();
        let command = AgentCommand::of(running, false);
        command.state().first_call = words.map(<[String]>::to_vec);
        Some(command)
    }

    fn cover(&self, command: Option<&AgentCommand>) -> Cover {
        let held = command.map(|command| command.state().running.held.clone()).unwrap_or_default();
        let program_since = match self.provenance.belonging {
            Belonging::To(tracked) if self.provenance.origin == Origin::Program => {
                Some(tracked.state().running.header.started)
            }
            _ => self.lineage.and_then(|lineage| lineage.program_since),
        };
        Cover { held, program_since }
    }

    /// The trees that the command has yet to get a checkpoint of.
    fn missing_roots(&self, command: Option<&AgentCommand>, decision: &Decision) -> Vec<String> {
        let Some(state) = command.map(AgentCommand::state) else { return Vec::new() };
        if !state.takes_checkpoints || !self.rules.policy.is_enabled || !decision.may_write() {
            return Vec::new();
        }
        let places = &self.book.policy.places;
        let touched =
            decision.findings.iter().filter_map(|judged| judged.finding.target.as_ref().and_then(Target::touched));
        let written = touched.filter(|(_, access)| access.changes()).map(|(path, _)| path);
        let used = Vec::from_iter(written.chain(self.call.cwd));
        // Another worktree only counts for a command that goes there, since another agent may be working in it.
        let is_wanted = |root: &&str| {
            !is_within(&places.home, root) && !root.ends_with(".git") && used.iter().any(|path| is_within(path, root))
        };
        let mut roots = self.rules.policy.roots.clone();
        roots.extend(places.workspaces().filter(is_wanted).map(str::to_owned));
        roots.sort_by(|left, right| left.split('/').cmp(right.split('/')));
        roots.dedup_by(|inner, outer| is_within(inner, outer));
        roots.retain(|root| !state.running.held.iter().any(|held| is_within(root, &held.root)));
        roots
    }

    pub fn survey(&self, command: Option<&AgentCommand>, decision: &Decision) -> Survey<'p> {
        let cover = self.cover(command);
        let missing = self.missing_roots(command, decision);
        let is_checkpointed = |path: &str| {
            missing.iter().chain(cover.held.iter().map(|held| &held.root)).any(|root| is_within(path, root))
        };
        // What may be touched is left to the checkpoint, unless a question has to name it.
        let adds_nothing = |victim: &&Victim| match &victim.loss {
            Loss::Files { path, threat: Threat::Possible, .. } => !decision.level.stops() && is_checkpointed(path),
            _ => false,
        };
        let victims = Vec::from_iter(decision.victims.iter().filter(|victim| !adds_nothing(victim)).cloned());
        let store = self.store();
        let mut survey = Survey::take(self.host, self.rules, &store, self.root(), &victims, &cover);
        // The operator is told now, since a failure after their answer would need another.
        if decision.level.stops() && !missing.is_empty() {
            let free = store
                .free_bytes()
                .and_then(|free| if free < SPARE_BYTES { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) });
            free.unwrap_or_else(|error| self.note_failure(&mut survey, &error));
        }
        survey
    }

    pub fn note_failure(&self, survey: &mut Survey, error: &io::Error) {
        // An exec is the first invocation inside its call, and shell text is the call itself.
        survey.note_failure(error, usize::from(matches!(self.call.action, Action::Exec(_))));
    }

    /// Gives what the call's record says of it, if anything was saved.
    pub fn protect(
        &self,
        command: &AgentCommand,
        mut survey: Survey,
        decision: &Decision,
        backend: &Backend,
    ) -> io::Result<Option<CallBackup>> {
        let roots = self.missing_roots(Some(command), decision);
        if roots.is_empty() {
            survey.leave_out(&self.cover(Some(command)));
        }
        if !self.rules.policy.is_enabled || roots.is_empty() && survey.is_empty() {
            return Ok(None);
        }
        let program_since = self.cover(Some(command)).program_since;
        let mut state = command.state();
        if state.running.header.command.is_none() {
            let label = self.label(state.first_call.as_deref().unwrap_or(self.argv)).map_err(io::Error::other)?;
            let header = &mut state.running.header;
            header.command = Some(label);
            header.cwd = self.call.cwd.map(str::to_owned);
            header.run = self.run.map(str::to_owned);
            header.gate = Some(to_text(&self.gate.dir));
        }
        let store = self.store();
        let host =
            self.provenance.host.filter(|_| !roots.is_empty()).map(|host| host.state().running.header.id.clone());
        let mut workspace = Workspace::open(self.host, &store, self.root(), self.rules)?;
        host.map_or(Ok(()), |id| workspace.note_agent(&id))?;
        state.place = Some((store, self.root().to_owned()));
        let mut backup =
            CallBackup { id: state.running.header.id.clone(), checkpoint: !roots.is_empty(), ..CallBackup::default() };
        if !roots.is_empty() {
            workspace.begin(&mut state.running, &roots, &survey)?;
            survey.leave_out(&Cover { held: state.running.held.clone(), program_since });
        }
        if !survey.is_empty() {
            let is_foreseen = survey.falls_short();
            // A hook's own process ends before the command starts, and a submitter's outlasts it.
            let is_own_process = matches!(self.call.entrance, Entrance::Link | Entrance::Supervisor);
            let caller = is_own_process.then(|| process::name_of(self.pid).unwrap_or_default());
            let saved = workspace.save(&mut state.running, survey, caller)?;
            if saved.unsaved > 0 && !is_foreseen {
                return Err(io::Error::other(format!(
                    "{} did not fit under `undo.max_size`, or could not be read",
                    shimgate_undo::count(saved.unsaved, "file")
                )));
            }
            backup =
                CallBackup { files: saved.overwritten - saved.unsaved, refs: saved.refs, bytes: saved.bytes, ..backup };
        }
        record_settled(&mut workspace, backend);
        Ok(Some(backup))
    }

    /// Once the operator has let a command run with no checkpoint, the calls in it are not asked about again.
    pub fn give_up_checkpoints(command: &AgentCommand) {
        command.state().takes_checkpoints = false;
    }

    /// The command as it is listed, without its credentials.
    fn label(&self, argv: &[String]) -> Result<String, Damaged> {
        let masked = written::masked(self.book, argv)?;
        // A hook is shown the command before it is wrapped.
        if self.call.entrance == Entrance::Hook {
            return Ok(written::plain_label(self.book, &masked));
        }
        Ok(written::label(self.gate, self.book, &masked))
    }
}
