//! A layer's rules: how they are filed in the policy's table, and whether one bears on a command.

mod conditions;
mod filing;
mod matcher;
mod push;
pub(super) mod rule;
mod shape;
mod spelling;

pub use self::filing::{file, names_tool};
pub(super) use self::matcher::Matcher;
use self::rule::{Rule, Subject};
pub use self::spelling::{PushReading, spell, takes_in};

/// How well a match has to be known. What is not known counts against an allow rule, and for any other.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Certainty {
    Sure,
    Possible,
}

impl Certainty {
    fn needed_by(rule: &Rule) -> Certainty {
        if rule.allows() { Certainty::Sure } else { Certainty::Possible }
    }

    /// What an exception or an exclusion needs, since it works against its rule.
    fn opposite(self) -> Certainty {
        if self == Certainty::Sure { Certainty::Possible } else { Certainty::Sure }
    }
}

/// A rule in a few words: `allow git push origin 'feature/*'`.
pub fn describe(rule: &Rule) -> String {
    let verb = if rule.allows() { "allow" } else { rule.level.name() };
    match &rule.subject {
        Subject::Command(spelling) => format!("{verb} {}", crate::text::quote_all(&spelling.argv)),
        Subject::Effect(effect) => format!("{verb} the effect {effect}"),
    }
}
