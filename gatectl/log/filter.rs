//! Which records `gatectl log` and `gatectl report` show.

use jiff::Timestamp;
use shimgate_engine::{Effect, pattern};
use shimgate_gate::event::{Call, Event};

use crate::records::{Columns, Fate, Record};
use crate::times;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Decision {
    /// Policy allows it, with or without approval
    Allow,
    /// Policy denies it
    Deny,
    /// It needed approval
    Ask,
    /// It needed approval, and ran
    Approved,
    /// It did not run
    Stopped,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters (all must hold; one that is repeated holds if any of its values does)")]
pub struct Filter {
    /// From this time on: a date, a time, or a length of time back such as 2h
    #[arg(long, value_name = "TIME", value_parser = times::moment)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = times::moment)]
    until: Option<Timestamp>,
    /// About this tool; `*` and `?` are wildcards here and below
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tool: Vec<String>,
    /// Calls with this decision
    #[arg(long, value_delimiter = ',')]
    decision: Vec<Decision>,
    /// With this effect, such as `device.*`
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = effect)]
    effect: Vec<String>,
    /// On the device with this serial
    #[arg(long, value_name = "SERIAL")]
    device: Vec<String>,
    /// Of the run whose id starts with this
    #[arg(long, value_name = "ID")]
    run: Vec<String>,
    /// Of this event, such as `call` or `answer`
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    event: Vec<String>,
}

/// A misspelt effect must not look like a quiet log.
fn effect(name: &str) -> Result<String, String> {
    let is_known = Effect::NAMES.iter().any(|effect| pattern::matches(name, effect));
    is_known.then(|| name.to_owned()).ok_or_else(|| format!("the effects are {}", Effect::NAMES.join(", ")))
}

fn any<T>(wanted: &[T], holds: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(holds)
}

/// Whether `text` fits one of the patterns, if there are any.
fn fits(patterns: &[String], text: &str) -> bool {
    any(patterns, |pattern| !text.is_empty() && pattern::matches(pattern, text))
}

impl Decision {
    fn holds_for(self, record: &Record) -> bool {
        match self {
            Decision::Allow => record.call_keys().is_some_and(Call::is_allowed),
            Decision::Deny => record.call_keys().is_some_and(Call::is_denied),
            Decision::Ask => matches!(&record.event, Event::Call(call) if call.needed_approval()),
            Decision::Approved => record.fate() == Fate::Approved,
            Decision::Stopped => record.fate() == Fate::Stopped,
        }
    }
}

impl Filter {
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
