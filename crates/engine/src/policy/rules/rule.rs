//! A rule as it is compiled.

use serde::{Deserialize, Serialize};

use crate::catalog::Side;
use crate::model::{Effect, Layer, Level, Routine};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    pub layer: Layer,
    /// [`Level::Run`] for an allow rule.
    pub level: Level,
    pub subject: Subject,
    /// Commands that the rule leaves alone.
    pub except: Vec<Spelling>,
    pub because: String,
    pub conditions: Conditions,
}

impl Rule {
    pub fn allows(&self) -> bool {
        self.level == Level::Run
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Subject {
    Command(Spelling),
    Effect(Effect),
}

/// A command as a rule spells it, and as the catalog parses that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spelling {
    pub argv: Vec<String>,
    /// The outermost command, then each one inside the last.
    pub chain: Vec<Shape>,
}

impl Spelling {
    pub(super) fn innermost(&self) -> &Shape {
        &self.chain[self.chain.len() - 1]
    }
}

/// One parsed command, whose values and operands are patterns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape {
    pub side: Side,
    pub path: Vec<String>,
    /// Each option's spellings, and its values.
    pub options: Vec<(String, Vec<String>)>,
    pub operands: Vec<String>,
}

/// Each list that is not empty has to hold a match.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conditions {
    /// Patterns, of which those that start with `!` exclude.
    pub devices: Vec<String>,
    pub packages: Vec<String>,
    pub targets: Vec<String>,
    pub directories: Vec<String>,
    /// The command may have no option or operand that the rule does not spell.
    pub is_exact: bool,
    /// The finding has to be, or not to be, a discard that is backed up in full.
    pub backed_up: Option<bool>,
    pub routine: Option<Routine>,
    /// The call has to be, or not to be, the agent's housekeeping. If that cannot be told, the condition holds.
    pub housekeeping: Option<bool>,
    pub uids: Option<Vec<u32>>,
    pub gids: Option<Vec<u32>>,
    pub terminal: Option<bool>,
    pub ssh: Option<bool>,
    pub window: Option<Window>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Window {
    /// Bit 0 is Monday. A window that passes midnight belongs to the day on which it opens.
    pub days: u8,
    /// Minutes after local midnight; the end is not included.
    pub start: u16,
    pub end: u16,
    /// From when each offset from UTC holds, in seconds. The shim reads no time zone files.
    pub offsets: Vec<(i64, i32)>,
}

impl Window {
    pub fn holds(&self, now: i64) -> bool {
        let offset = self.offsets.iter().rev().find(|(since, _)| *since <= now).or(self.offsets.first());
        let minutes = (now + offset.map_or(0, |&(_, offset)| i64::from(offset))).div_euclid(60);
        let since_opening = minutes - i64::from(self.start);
        let length = (i64::from(self.end) - i64::from(self.start) - 1).rem_euclid(1440) + 1;
        // The first day of 1970 was a Thursday.
        let weekday = (since_opening.div_euclid(1440) + 3).rem_euclid(7);
        since_opening.rem_euclid(1440) < length && self.days & 1 << weekday != 0
    }
}
