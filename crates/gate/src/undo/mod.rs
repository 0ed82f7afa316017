//! The step of `admit` between approval and the record: what the call could destroy is saved.

pub(crate) mod admitted;
mod command;
mod lineage;
mod protector;

use shimgate_engine::{Action, Call, Decision, Level, Origin, Rulebook, World, judge};
use shimgate_undo::{Cover, Host, Rules, Store, Survey, Workspace};

pub use self::command::AgentCommand;
pub(crate) use self::lineage::Lineage;
pub(crate) use self::protector::Protector;
use crate::backend::Backend;
use crate::event::{self, Event};
use crate::{Gate, Machine, process};

/// Where a call comes from, as far as its entrance knows.
#[derive(Clone, Copy, Default)]
pub struct Provenance<'p> {
    pub origin: Origin,
    /// The agent is starting itself again.
    pub is_agent_itself: bool,
    /// It does that from an installed file.
    pub is_restart: bool,
    pub is_vouched_for: bool,
    /// The `seq` of the enclosing call.
    pub parent: Option<u64>,
    pub belonging: Belonging<'p>,
    /// The call is the first of its command, so it is the agent itself that waits for it to start.
    pub begins_command: bool,
    /// What started the call, if that was taken for a command and is turning out to be an agent or its shell.
    pub host: Option<&'p AgentCommand>,
}

/// Which of the agent's commands a call is a part of.
#[derive(Clone, Copy, Default)]
pub enum Belonging<'b> {
    /// It has come through a link with no supervisor, so only the processes above it can tell.
    #[default]
    Untracked,
    To(&'b AgentCommand),
    /// It is only being shown to the gate, which will meet it again when it runs.
    Later,
}

/// This machine, for backups. `tell` shows a line about long work.
pub fn host<'h>(tell: &'h dyn Fn(&str)) -> Host<'h> {
    Host { world: &Machine, is_running: |name| process::by_name(name).map(process::Process::is_running), tell }
}

pub fn rules(book: &Rulebook) -> Result<Rules, shimgate_engine::table::Damaged> {
    Ok(Rules::new(book.undo()?, &book.policy.places))
}

/// Whether judging the call is not complete without a look at its victims.
pub(crate) fn needs_survey(decision: &Decision) -> bool {
    decision.level != Level::Deny && (!decision.victims.is_empty() || decision.has_unseen_loss)
}

/// The decision that `admit` would come to, with what would be saved. Nothing is written.
pub fn foresee(book: &Rulebook, world: &dyn World, call: Call) -> Result<Decision, shimgate_engine::table::Damaged> {
    let decision = judge(book, world, call)?;
    if !needs_survey(&decision) {
        return Ok(decision);
    }
    let rules = rules(book)?;
    let places = &book.policy.places;
    let store = Store::at(&places.backups, false);
    let mut survey =
        Survey::take(host(&|_| ()), &rules, &store, &places.workspace, &decision.victims, &Cover::default());
    let mut decision = assess(book, world, call, decision, &mut survey)?;
    if decision.level != Level::Deny {
        decision.backup = survey.paths();
    }
    Ok(decision)
}

/// Judges the call again if what can be saved bears on that, and says what is at stake.
pub(crate) fn assess(
    book: &Rulebook,
    world: &dyn World,
    call: Call,
    mut decision: Decision,
    survey: &mut Survey,
) -> Result<Decision, shimgate_engine::table::Damaged> {
    let is_discard = survey.falls_short() || decision.has_effect(shimgate_engine::Effect::Discard);
    if is_discard {
        decision = judge(book, world, Call { outlook: Some(&survey.outlook()), ..call })?;
    }
    if is_discard || decision.level.stops() && !survey.is_empty() {
        decision.at_stake = Some(survey.at_stake(decision.has_unseen_loss));
    }
    Ok(decision)
}

/// Takes a checkpoint for the program that a supervised run starts. What that destroys by itself is listed under it,
/// unless it goes on to give commands.
pub fn begin_run(
    gate: &Gate,
    book: &Rulebook,
    backend: &Backend,
    call: Call,
    run: &str,
    command: &AgentCommand,
) -> std::io::Result<()> {
    let Action::Exec(argv) = call.action else { return Ok(()) };
    let mut decision = judge(book, &Machine, call).map_err(std::io::Error::other)?;
    decision.victims.clear();
    let protector = Protector {
        gate,
        book,
        host: host(&|_| ()),
        rules: &rules(book).map_err(std::io::Error::other)?,
        call,
        argv,
        run: Some(run),
        pid: 0,
        provenance: Provenance { belonging: Belonging::To(command), ..Provenance::default() },
        lineage: None,
    };
    protector.protect(command, protector.survey(Some(command), &decision), &decision, backend).map(drop)
}

/// Puts the backups that have just been settled in the log. Their commands have run, so a failure here stops nothing.
pub fn record_settled(workspace: &mut Workspace, backend: &Backend) {
    for (header, totals) in workspace.settled.drain(..).filter(|(header, _)| header.command.is_some()) {
        let backup = event::Backup { backup: header.id, command: header.command, totals, run: header.run };
        let _ = backend.record(&Event::Backup(backup), false);
    }
}
