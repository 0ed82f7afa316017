//! A plan: all of it is judged, and all of its approvals are had, before any of it runs.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use shimgate_audit::Redactor;
use shimgate_engine::Level;
use shimgate_gate::approval::RequestState;
use shimgate_gate::ask_ahead;
use shimgate_gate::backend::Backend;
use shimgate_gate::event::{self, Event, Outcome};

use super::{Command, Report, Session, Status, Steps, Strategy};
use crate::BadInput;

pub const MOST_PLAN_BYTES: u64 = 8 << 20;
const MOST_ACTIONS: usize = 20_000;
const MOST_QUESTIONS: usize = 50;
/// The output that a plan keeps, in multiples of one command's limit.
const OUTPUTS: u64 = 8;

/// A plan cannot have its approvals in one round.
#[derive(Debug, thiserror::Error)]
#[error("{0}; split the plan")]
pub struct MustBeSplit(String);

/// Who writes the plans.
#[derive(Clone, Copy)]
pub enum Source {
    Agent,
    Human,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Source::Agent => "agent",
            Source::Human => "human",
        }
    }
}

#[derive(Serialize)]
pub struct PlanReport {
    pub goal: String,
    strategy: Strategy,
    pub exit_status: u8,
    pub actions: Vec<Report>,
}

pub trait Observer {
    fn judged(&self, _goal: &str, _: &[Report]) {}
    fn ended(&self, _: &Report) {}
}

impl Steps {
    fn read(&self, session: &Session) -> Result<Vec<Command>> {
        let count = self.actions.len();
        let wrong = BadInput::Malformed(format!("a plan has 1 to {MOST_ACTIONS} actions, and this has {count}"));
        ensure!((1..=MOST_ACTIONS).contains(&count), wrong);
        let mut commands = Vec::new();
        for (at, action) in self.actions.iter().enumerate() {
            commands.push(session.read(action).with_context(|| format!("action {}", at + 1))?);
        }
        Ok(commands)
    }

    fn report(&self, actions: Vec<Report>) -> PlanReport {
        let gravest_first =
            [Status::GateFailed, Status::Denied, Status::NeedsConfirmation, Status::NotRun, Status::CommandFailed];
        let statuses: Vec<Status> = actions.iter().map(Report::status).collect();
        let status = gravest_first.into_iter().find(|status| statuses.contains(status)).unwrap_or(Status::Ok);
        PlanReport { goal: self.goal.clone(), strategy: self.strategy, exit_status: status.code(), actions }
    }

    /// Judges each action. Nothing runs, and nothing is logged.
    pub fn judge(&self, session: &Session) -> Result<PlanReport> {
        Ok(self.report(judge_each(session, &self.read(session)?)?))
    }

    fn record(&self, session: &Session, source: Source, is_noteworthy: bool) -> Result<()> {
        let event = Event::Plan(event::Plan {
            goal: Redactor::new(&[], &[]).apply(&shimgate_engine::text::shorten(&self.goal, 1000)).into_owned(),
            strategy: self.strategy.name().into(),
            source: source.name().into(),
            actions: self.actions.len(),
            run: session.runner.run.clone(),
        });
        Backend::of(&session.gate.settings).record(&event, is_noteworthy)?;
        Ok(())
    }

    pub fn carry_out(
        &self,
        session: &Session,
        source: Source,
        captures: bool,
        observer: &dyn Observer,
    ) -> Result<PlanReport> {
        let commands = self.read(session)?;
        let mut reports = judge_each(session, &commands)?;
        let denied = at_levels(&reports, &[Level::Deny]);
        let asking = at_levels(&reports, &[Level::Ask, Level::Typed]);
        let too_many = format!("more than {MOST_QUESTIONS} of its actions need approval");
        ensure!(asking.len() <= MOST_QUESTIONS, MustBeSplit(too_many));
        let is_fail_fast = self.strategy == Strategy::FailFast;
        if is_fail_fast {
            check_distinct(&commands, &asking)?;
        }
        self.record(session, source, !at_levels(&reports, &[Level::Plan]).is_empty())?;
        observer.judged(&self.goal, &reports);

        let held =
            if is_fail_fast && !denied.is_empty() { denied } else { unapproved(session, &commands, &reports, asking) };
        let mut room = session.runner.limits.bytes.unwrap_or(0).saturating_mul(OUTPUTS);
        // When something holds a fail_fast plan up, only that comes to the gate, to be logged and explained.
        let is_held = is_fail_fast && !held.is_empty();
        let mut has_ended = false;
        for (at, command) in commands.iter().enumerate() {
            let holds_it_up = held.binary_search(&at).is_ok();
            if has_ended || is_held && !holds_it_up {
                reports[at].outcome = Outcome::Skipped;
                continue;
            }
            let report = session.perform(command, !holds_it_up, captures.then_some(room))?;
            let kept = report.ran.iter().flat_map(|ran| &ran.output).map(|bytes| bytes.len() as u64).sum();
            room = room.saturating_sub(kept);
            let ends_the_plan = is_fail_fast && !is_held && report.status() != Status::Ok;
            has_ended = ends_the_plan || session.submitter.interruption().is_some();
            observer.ended(&report);
            reports[at] = report;
        }
        Ok(self.report(reports))
    }
}

fn judge_each(session: &Session, commands: &[Command]) -> Result<Vec<Report>> {
    commands.iter().map(|command| Ok(Report::of(command, session.judge(command)?))).collect()
}

/// The indices of the actions that were judged to be at one of `levels`.
fn at_levels(reports: &[Report], levels: &[Level]) -> Vec<usize> {
    (0..reports.len()).filter(|&at| levels.contains(&reports[at].decision.level)).collect()
}

/// Fails if two of the actions that need approval would share one request.
fn check_distinct(commands: &[Command], asking: &[usize]) -> Result<()> {
    for (index, &later) in asking.iter().enumerate() {
        for &first in &asking[..index] {
            if commands[first].words == commands[later].words && commands[first].cwd == commands[later].cwd {
                let numbers = format!("{} and {}", first + 1, later + 1);
                bail!(MustBeSplit(format!("actions {numbers} are the same, and an approval is for one use")));
            }
        }
    }
    Ok(())
}

/// Files every request, so that one round of approvals is enough, and then waits. Gives those that have no grant.
fn unapproved(session: &Session, commands: &[Command], reports: &[Report], mut asking: Vec<usize>) -> Vec<usize> {
    let is_granted = |at: usize, is_patient: bool| {
        let caller = session.caller(is_patient);
        let decision = &reports[at].decision;
        matches!(
            ask_ahead(session.gate, &session.book, &caller, commands[at].call(session.runner.entrance), decision),
            RequestState::Granted { .. }
        )
    };
    asking.retain(|&at| !is_granted(at, false));
    let mut is_patient = true;
    asking.retain(|&at| {
        let is_granted = is_granted(at, is_patient);
        is_patient &= is_granted;
        !is_granted
    });
    asking
}
