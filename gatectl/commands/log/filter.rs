//! Which records `gatectl log` and `gatectl report` show.

use jiff::Timestamp;
use shimgate_control::logs::{DecisionFilter, Filter};
use shimgate_engine::{Effect, pattern};

use crate::ui::times;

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
pub struct FilterArgs {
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

impl From<Decision> for DecisionFilter {
    fn from(decision: Decision) -> DecisionFilter {
        match decision {
            Decision::Allow => DecisionFilter::Allow,
            Decision::Deny => DecisionFilter::Deny,
            Decision::Ask => DecisionFilter::Ask,
            Decision::Approved => DecisionFilter::Approved,
            Decision::Stopped => DecisionFilter::Stopped,
        }
    }
}

impl From<FilterArgs> for Filter {
    fn from(args: FilterArgs) -> Filter {
        let FilterArgs { since, until, tool, decision, effect, device, run, event } = args;
        let decision = decision.into_iter().map(Into::into).collect();
        Filter { since, until, tool, effect, device, event, decision, run }
    }
}
