//! A decision in words, for the agent that was stopped and for a person who asks.

use std::fmt::Write;

use shimgate_engine::text::{printable, quote, shorten};
use shimgate_engine::{Decision, Layer, Level, Reason};

const LINE: usize = 600;
/// A model's command is shown whole up to this many characters.
pub const MOST_TEXT: usize = 10_000;
const MOST_REASONS: usize = 3;

/// Text from a call, made safe for a terminal and cut to a length that can be read.
pub fn shown(text: &str) -> String {
    shorten(&printable(text), LINE).into_owned()
}

/// The command as it would be typed.
pub fn command(argv: &[impl AsRef<str>]) -> String {
    shorten(&shimgate_engine::text::quote_all(argv), LINE).into_owned()
}

/// The model's own `text` if there is any, on one line, and otherwise the command.
pub fn written(text: Option<&str>, argv: &[impl AsRef<str>]) -> String {
    text.map_or_else(|| command(argv), |text| shorten(&printable(text), MOST_TEXT).into_owned())
}

/// The outcome in a few words.
pub fn outcome(level: Level) -> &'static str {
    match level {
        Level::Run => "allowed",
        Level::Plan => "allowed, and pointed out to the operator",
        Level::Ask => "needs approval",
        Level::Typed => "needs typed approval",
        Level::Deny => "denied",
    }
}

/// A few indented lines for each reason that decided: why, the argument, the rule, and what to do instead.
pub fn reasons(decision: &Decision) -> String {
    let mut text = String::new();
    let first = &decision.reasons[0];
    let as_grave = decision.reasons[1..].iter().filter(|reason| reason.level == first.level);
    let further = as_grave.filter(|reason| !repeats_denial(reason, first));
    for reason in std::iter::once(first).chain(further).take(MOST_REASONS) {
        let _ = writeln!(text, "  why:      {}", shown(&reason.message));
        if let Some(argument) = &reason.argument {
            let _ = writeln!(text, "  argument: {}", shorten(&quote(argument), LINE));
        }
        let _ = writeln!(text, "  rule:     {} ({})", shown(&reason.rule), reason.layer);
        if let Some(instead) = reason.instead.as_ref().filter(|_| reason.level > Level::Plan) {
            let _ = writeln!(text, "  instead:  {}", shorten(&printable(instead), 8 * LINE));
        }
    }
    if let Some(words) = &decision.at_stake {
        let _ = writeln!(text, "  at stake: {}", shown(words));
    }
    text
}

/// A written rule that denies a command denies each of its effects, and naming the gravest is enough.
fn repeats_denial(reason: &Reason, first: &Reason) -> bool {
    let is_written = matches!(reason.layer, Layer::Base | Layer::User | Layer::Project);
    is_written && reason.level == Level::Deny && reason.rule == first.rule && reason.argument.is_none()
}

/// What an operator types to answer request `id`.
pub fn approve_command(id: &str, server: Option<&str>) -> String {
    let server = server.filter(|socket| *socket != crate::layout::SERVER);
    format!("gatectl approve {id}{}", server.map_or(String::new(), |socket| format!(" --server {}", quote(socket))))
}
