//! Which records a reader wants.

use anyhow::Result;
use jiff::Timestamp;
use shimgate_engine::pattern;
use shimgate_gate::event::{Call, Event};

use shimgate_gate::to_path;

use super::{Chain, Columns, Fate, Record, rewind, times};
use crate::spec::Homes;

/// Every field has to hold. A list holds if it is empty, or if any of its values does.
#[derive(Default)]
pub struct Filter {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// This and the next three hold patterns, in which `*` and `?` are wildcards.
    pub tool: Vec<String>,
    pub effect: Vec<String>,
    pub device: Vec<String>,
    pub event: Vec<String>,
    pub decision: Vec<DecisionFilter>,
    /// The starts of the ids of runs.
    pub run: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum DecisionFilter {
    Allow,
    Deny,
    /// The call needed approval.
    Ask,
    Approved,
    Stopped,
}

fn any<T>(wanted: &[T], holds: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(holds)
}

/// Whether `text` fits one of the patterns, if there are any.
fn fits(patterns: &[String], text: &str) -> bool {
    any(patterns, |pattern| !text.is_empty() && pattern::matches(pattern, text))
}

impl DecisionFilter {
    fn holds_for(self, record: &Record) -> bool {
        match self {
            DecisionFilter::Allow => record.call_keys().is_some_and(Call::is_allowed),
            DecisionFilter::Deny => record.call_keys().is_some_and(Call::is_denied),
            DecisionFilter::Ask => matches!(&record.event, Event::Call(call) if call.needed_approval()),
            DecisionFilter::Approved => record.fate() == Fate::Approved,
            DecisionFilter::Stopped => record.fate() == Fate::Stopped,
        }
    }
}

impl Filter {
    /// Drops from `chain` much of what cannot pass, or lies before the `last` so many that do.
    pub fn narrow(&self, chain: &mut Chain, last: Option<usize>) -> Result<()> {
        if let (Some(since), Ok(homes)) = (self.since, Homes::find()) {
            return times::keep_since(chain, since, &to_path(&homes.log_times()));
        }
        let Some(mut missing) = last else { return Ok(()) };
        rewind(chain, |line| {
            missing -= usize::from(missing > 0 && Record::parse(line).is_ok_and(|record| self.passes(&record)));
            missing == 0
        })
    }
    pub fn passes(&self, record: &Record) -> bool {
        let columns = record.columns();
        self.since.is_none_or(|since| record.time >= Some(since))
            && self.until.is_none_or(|until| record.time < Some(until))
            && fits(&self.tool, columns.tool())
            && fits(&self.device, columns.serial)
            && fits(&self.event, &record.event.kind().to_string())
            && any(&self.decision, |decision| decision.holds_for(record))
            && any(&self.effect, |pattern| has_effect(&columns, pattern))
            && any(&self.run, |start| columns.run.starts_with(start))
    }
}

fn has_effect(columns: &Columns, pattern: &str) -> bool {
    columns.effects.iter().any(|column| pattern::matches(pattern, &column.effect.to_string()))
}
