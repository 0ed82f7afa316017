//! One of the agent's commands, with all that it starts, as the entrance that follows it holds it.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use shimgate_engine::Rulebook;
use shimgate_undo::{Header, Owner, Running, Store, Workspace};

use super::{host, record_settled};
use crate::backend::Backend;
use crate::process::{self, Process};
use crate::{Gate, written};

pub struct AgentCommand(Mutex<State>);

pub(super) struct State {
    pub running: Running,
    /// Its words, if they are not those of the call that first needs a backup.
    pub first_call: Option<Vec<String>>,
    /// Without checkpoints, only the victims of its judged calls are saved.
    pub takes_checkpoints: bool,
    /// Where its backup is, once anything has been written for it.
    pub place: Option<(Store, String)>,
}

impl State {
    fn in_workspace(&self, work: impl FnOnce(&mut Workspace) -> io::Result<()>) -> io::Result<()> {
        let Some((store, root)) = &self.place else { return Ok(()) };
        Workspace::existing(host(&|_| ()), store, root)?.map_or(Ok(()), |mut workspace| work(&mut workspace))
    }
}

impl AgentCommand {
    pub fn new(owner: Owner) -> AgentCommand {
        AgentCommand::of(Running::new(Header::new(None), owner), true)
    }

    pub fn without_checkpoints(owner: Owner) -> AgentCommand {
        AgentCommand::of(Running::new(Header::new(None), owner), false)
    }

    pub(super) fn of(running: Running, takes_checkpoints: bool) -> AgentCommand {
        AgentCommand(Mutex::new(State { running, first_call: None, takes_checkpoints, place: None }))
    }

    /// A command that another process began.
    pub fn resume(running: Running, store: Store, root: String) -> AgentCommand {
        let place = Some((store, root));
        AgentCommand(Mutex::new(State { running, first_call: None, takes_checkpoints: false, place }))
    }

    /// The command that an agent showed to its hook under `id`, in `run`, if anything was saved for it.
    pub fn shown_to_hook(gate: &Gate, book: &Rulebook, id: Option<String>, run: Option<&str>) -> Option<AgentCommand> {
        let places = &book.policy.places;
        let store = Store::at(&places.backups, gate.settings.log.fsync);
        let owner = Owner::Hook(id);
        let is_it = |running: &Running| running.owner == owner && running.header.run.as_deref() == run;
        let running = store.running(&places.workspace).into_iter().rfind(is_it)?;
        Some(AgentCommand::resume(running, store, places.workspace.clone()))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn first_call(&self) -> Option<Vec<String>> {
        self.state().first_call.clone()
    }

    /// The command as the model wrote it, without its credentials.
    pub fn label(&self, gate: &Gate, book: &Rulebook) -> Option<String> {
        let masked = written::masked(book, &self.first_call()?).ok()?;
        Some(written::label(gate, book, &masked))
    }

    /// Whether anything has been written for it, so that its end has to be noted.
    pub fn has_begun(&self) -> bool {
        self.state().place.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.state().running.header.ended.is_some()
    }

    pub(crate) fn age(&self) -> Duration {
        Duration::from_nanos((shimgate_undo::now() - self.state().running.header.started).max(0) as u64)
    }

    /// The process that it lasts as long as.
    pub fn process(&self) -> Option<Process> {
        let Owner::Process(name) = &self.state().running.owner else { return None };
        process::by_name(name)
    }

    /// Only the first call counts. It returns once the store has the time, whichever thread gave it.
    pub fn note_end(&self) -> io::Result<()> {
        let now = shimgate_undo::now();
        let mut state = self.state();
        if state.running.header.ended.is_some() {
            return Ok(());
        }
        state.running.header.ended = Some(now);
        state.in_workspace(|workspace| workspace.note_end(&state.running.header.id, now))
    }

    /// Finds what it has destroyed, unless the next command's checkpoint has. If this fails, a later look does it.
    pub fn settle(&self, backend: &Backend) -> io::Result<()> {
        let mut state = self.state();
        let settled = state.in_workspace(|workspace| {
            let settled = workspace.settle();
            record_settled(workspace, backend);
            settled
        });
        state.place = None;
        settled
    }

    pub fn end(&self, backend: &Backend) -> io::Result<()> {
        self.note_end()?;
        self.settle(backend)
    }
}
