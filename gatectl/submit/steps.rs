//! A plan: all of it is judged, and all of its approvals are had, before any of it runs.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use shimgate_audit::Redactor;
use shimgate_engine::Level;
use shimgate_gate::approval::RequestState;
use shimgate_gate::ask_ahead;
use shimgate_gate::backend::Backend;
use shimgate_gate::event::{self, Event, Outcome};

use super::input::{Steps, Strategy};
use super::report::Report;
use super::{Command, Session};
use crate::exit::{self, Status};

pub const MOST_BYTES: u64 = 8 << 20;
const MOST_ACTIONS: usize = 20_000;
const MOST_QUESTIONS: usize = 50;
/// The output that a plan keeps, in multiples of one command's limit.
const OUTPUTS: u64 = 8;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Source {
    #[default]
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
    fn read(&self, session: &Session) -> Result<(Vec<Command>, Vec<Report>)> {
        let count = self.actions.len();
        let wrong = Status(exit::BAD_JSON, format!("a plan has 1 to {MOST_ACTIONS} actions, and this has {count}"));
        ensure!((1..=MOST_ACTIONS).contains(&count), wrong);
        let one = |(at, action)| {
            let command = session.read(action).with_context(|| format!("action {}", at + 1))?;
            let report = Report::of(&command, session.judge(&command)?);
            Ok((command, report))
        };
        self.actions.iter().enumerate().map(one).collect()
    }

    fn outcome(&self, actions: Vec<Report>) -> PlanReport {
        let gravest = [exit::FAILED, exit::DENIED, exit::NEEDS_CONFIRMATION, exit::NOT_RUN, exit::COMMAND_FAILED];
        let exit_status = gravest.into_iter().find(|&status| actions.iter().any(|report| report.status() == status));
        PlanReport {
            goal: self.goal.clone(),
            strategy: self.strategy,
            exit_status: exit_status.unwrap_or(exit::OK),
            actions,
        }
    }

    pub(super) fn judge(&self, session: &Session) -> Result<PlanReport> {
        Ok(self.outcome(self.read(session)?.1))
    }

    pub(super) fn carry_out(
        &self,
        session: &Session,
        source: Source,
        captures: bool,
        observer: &dyn Observer,
    ) -> Result<PlanReport> {
        let (commands, mut reports) = self.read(session)?;
        let at_level = |levels: &[Level]| {
            Vec::from_iter((0..reports.len()).filter(|&at| levels.contains(&reports[at].decision.level)))
        };
        let denied = at_level(&[Level::Deny]);
        let asking = at_level(&[Level::Ask, Level::Typed]);
        let too_many = format!("more than {MOST_QUESTIONS} of its actions need approval; split the plan");
        ensure!(asking.len() <= MOST_QUESTIONS, Status(exit::NEEDS_CONFIRMATION, too_many));
        for (index, &at) in asking.iter().enumerate().filter(|_| self.strategy == Strategy::FailFast) {
            let is_same = |other: &&usize| {
                (&commands[**other].words, &commands[**other].cwd) == (&commands[at].words, &commands[at].cwd)
            };
            if let Some(first) = asking[..index].iter().find(is_same) {
                let repeated = format!(
                    "actions {} and {} are the same, and an approval is for one use; split the plan",
                    first + 1,
                    at + 1
                );
                return Err(Status(exit::NEEDS_CONFIRMATION, repeated).into());
            }
        }
        let event = Event::Plan(event::Plan {
            goal: Redactor::new(&[], &[]).apply(&shimgate_engine::text::shorten(&self.goal, 1000)).into_owned(),
            strategy: self.strategy.name().into(),
            source: source.name().into(),
            actions: commands.len(),
            run: session.runner.run.clone(),
        });
        Backend::of(&session.gate.settings).record(&event, !at_level(&[Level::Plan]).is_empty())?;
        observer.judged(&self.goal, &reports);

        let is_fail_fast = self.strategy == Strategy::FailFast;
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
            room = room
                .saturating_sub(report.ran.iter().flat_map(|ran| &ran.output).map(|bytes| bytes.len() as u64).sum());
            has_ended =
                is_fail_fast && !is_held && report.status() != exit::OK || session.submitter.interruption().is_some();
            observer.ended(&report);
            reports[at] = report;
        }
        Ok(self.outcome(reports))
    }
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
