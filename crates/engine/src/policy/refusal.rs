//! Denials that no allow rule lifts, and which of the facts about a call bring one.

use super::{bounds, floor, windows};
use crate::limits;
use crate::model::{Action, Call, Fact, Facts, Layer, Level, Origin, Reason};
use crate::path::Files;
use crate::rulebook::Rulebook;

pub(super) struct Refusal {
    pub reason: Reason,
    /// Observe-only mode waives it, whichever layer has asked for that.
    pub is_waivable: bool,
}

impl Refusal {
    /// A refusal by the floor's rule of this name.
    pub fn new(rule: &str, message: impl Into<String>) -> Refusal {
        let reason = Reason {
            rule: rule.to_owned(),
            layer: Layer::Floor,
            message: message.into(),
            level: Level::Deny,
            argument: None,
            instead: None,
        };
        Refusal { reason, is_waivable: false }
    }

    pub fn by(mut self, layer: Layer) -> Refusal {
        self.reason.layer = layer;
        self
    }

    /// Names the word that is refused, unless it is empty.
    pub fn of(mut self, argument: &str) -> Refusal {
        self.reason.argument = (!argument.is_empty()).then(|| argument.to_owned());
        self
    }

    /// Says what to do instead, unless that is empty.
    pub fn instead(mut self, advice: &str) -> Refusal {
        self.reason.instead = (!advice.is_empty()).then(|| advice.to_owned());
        self
    }

    pub fn waivable(self) -> Refusal {
        Refusal { is_waivable: true, ..self }
    }
}

/// What the facts are held against.
#[derive(Clone, Copy)]
pub(super) struct Context<'c> {
    pub book: &'c Rulebook<'c>,
    pub files: &'c Files<'c>,
    pub call: Call<'c>,
}

/// In the order in which the call gives rise to them.
pub(super) fn all(context: Context, facts: &Facts) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    refusals.extend(bounds::submitted_directory(context));
    refusals.extend(floor::action(context.call.action));
    for fact in &facts.observed {
        add_for_fact(context, facts, fact, &mut refusals);
    }
    refusals.extend(missed_rewrite(context.call, facts));
    if context.files.exhausted() {
        refusals.push(floor::limit(&format!("it needs more than {} file look-ups to judge", limits::LOOKUPS)));
    }
    refusals
}

fn add_for_fact(context: Context, facts: &Facts, fact: &Fact, refusals: &mut Vec<Refusal>) {
    let book = context.book;
    match fact {
        Fact::Program(program) => {
            refusals.extend(bounds::allowlists(book, program));
            refusals.extend(bounds::submitted_program(context, program));
        }
        Fact::WindowsProgram(call) => refusals.extend(windows::refusals(context, call)),
        Fact::Tool { parsed, invocation } => {
            let invocation = &facts.invocations[*invocation];
            let origin = if invocation.is_of_program { Origin::Program } else { context.call.origin };
            refusals.extend(floor::tool(book, parsed, &invocation.words[1..], origin));
        }
        Fact::Path(touched) => {
            refusals.extend(floor::path(context, touched));
            refusals.extend(bounds::blocked(context, touched));
            refusals.extend(bounds::jails(book, touched));
        }
        Fact::Sweep { tree, sweep } => refusals.extend(bounds::swept(context, tree, *sweep)),
        Fact::Host(endpoint) => {
            refusals.extend(floor::metadata(book, endpoint));
            refusals.extend(bounds::denied_hosts(book, endpoint));
        }
        Fact::PossibleHost(endpoint) => refusals.extend(floor::metadata(book, endpoint)),
        Fact::Hazard { kind, message, argument, instead } => {
            refusals.push(floor::hazard(*kind, message).of(argument).instead(instead));
        }
        Fact::CompoundDeviceCommand => refusals.extend(bounds::compound_device_command(book)),
        Fact::OverLimit(message) => refusals.push(floor::limit(message)),
    }
}

/// Words that `quote` mode would change cannot run as they are.
fn missed_rewrite(call: Call, facts: &Facts) -> Option<Refusal> {
    let (Action::Exec(argv), false) = (call.action, call.entrance.can_rewrite()) else { return None };
    facts.rewrite.as_ref()?.applied_to(argv)?;
    let message = "these words need quoting for the device, and a call by path cannot be rewritten";
    Some(Refusal::new(floor::UNGUARDED, message).instead("call the tool by its name"))
}
