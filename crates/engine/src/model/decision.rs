//! What judging a call gives, and its JSON form.

use std::borrow::Cow;
use std::cmp::Reverse;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{Effect, Finding, Layer, Level, Routine, Victim};
use crate::limits;

/// A finding, and what policy makes of it.
#[derive(Clone, Debug)]
pub struct JudgedFinding {
    pub finding: Finding,
    pub level: Level,
    pub routine: Option<Routine>,
}

/// A rule that bears on the decision.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Reason {
    pub rule: String,
    pub layer: Layer,
    pub message: String,
    pub level: Level,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argument: Option<String>,
    /// What to do instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instead: Option<String>,
}

/// What a device's shell will be given.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct DeviceView {
    pub string: String,
    /// Each simple command in the string, after quote removal.
    pub commands: Vec<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct EffectView<'d> {
    pub effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Cow<'d, str>>,
    pub why: &'d str,
    /// How many more targets of this effect were judged but are not listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub level: Level,
    /// The level that observe-only mode waived.
    pub observed: Option<Level>,
    pub risk: u8,
    /// False if any part is unknown or unread.
    pub understood: bool,
    pub findings: Vec<JudgedFinding>,
    /// The deciding one first. Never empty.
    pub reasons: Vec<Reason>,
    pub device: Option<DeviceView>,
    /// The selected device, where the call names one.
    pub serial: Option<String>,
    /// The arguments to run in place of the caller's, in `quote` mode.
    pub rewritten: Option<Vec<String>>,
    /// The values of the variables that the catalog marks as credentials. [`crate::credentials`] gives all of a call's.
    pub(crate) secret_values: Vec<String>,
    /// If the call needs approval, the commands in it that do.
    pub parts: Vec<crate::Part>,
    pub victims: Vec<Victim>,
    /// It throws away something that is not among its victims, such as a volume or a table.
    pub has_unseen_loss: bool,
    /// It runs a file of code, so the calls that it makes are a program's.
    pub runs_file: bool,
    /// That program only sets work aside to put it back, so its own discards run once they are backed up.
    pub vouches: bool,
    /// It starts an agent, whose calls are its own however it was started.
    pub starts_agent: bool,
    /// The tool and its subcommands, as the catalog names them, and then the same for each command that it wraps.
    pub tools: Vec<Vec<String>>,
    /// What would be lost, in words. The gate fills this in, for a call that it asks about and for any discard.
    pub at_stake: Option<String>,
    /// The paths that would be saved. The gate fills this in for a report.
    pub backup: Vec<String>,
}

/// An effect that keeps a call from running by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Stake {
    pub effect: Effect,
    pub level: Level,
    pub target: Option<String>,
}

impl Decision {
    pub fn has_effect(&self, effect: Effect) -> bool {
        self.findings.iter().any(|judged| judged.finding.effect == effect)
    }

    /// Whether running it could change a file on this machine.
    pub fn may_write(&self) -> bool {
        use Effect::{Code, Discard, System, Unknown, Write, WriteOutside};
        !self.understood
            || [Write, Discard, WriteOutside, Code, Unknown, System].into_iter().any(|own| self.has_effect(own))
    }
    /// Each effect that stops the call, in the order in which they were found.
    pub fn stakes(&self) -> impl Iterator<Item = Stake> {
        let stopping = self.findings.iter().filter(|judged| judged.level.stops());
        stopping.map(|JudgedFinding { finding, level, .. }| Stake {
            effect: finding.effect,
            level: *level,
            target: finding.target_text().map(Cow::into_owned),
        })
    }

    /// The distinct effects, strictest first, with a bounded number of targets for each.
    pub fn effects(&self) -> Vec<EffectView<'_>> {
        let mut sorted = Vec::from_iter(&self.findings);
        sorted.sort_by_key(|judged| (Reverse(judged.level), judged.finding.effect, judged.finding.target.is_none()));
        let mut views = Vec::new();
        for group in sorted.chunk_by(|a, b| a.level == b.level && a.finding.effect == b.finding.effect) {
            list_group(group, &mut views);
        }
        views
    }
}

/// Lists findings that share their level and their effect.
fn list_group<'d>(group: &[&'d JudgedFinding], views: &mut Vec<EffectView<'d>>) {
    let start = views.len();
    for (index, JudgedFinding { finding, .. }) in group.iter().copied().enumerate() {
        if views.len() - start == limits::LISTED_TARGETS {
            views[start + limits::LISTED_TARGETS - 1].more = Some(group.len() - index);
            return;
        }
        let view = EffectView { effect: finding.effect, target: finding.target_text(), why: finding.why(), more: None };
        let says_nothing_new = index > 0 && view.target.is_none() && finding.explanation.reason.is_empty();
        if !says_nothing_new && !views[start..].contains(&view) {
            views.push(view);
        }
    }
}

/// The object that `gatectl check --json` prints.
impl Serialize for Decision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("decision", self.level.decision())?;
        map.serialize_entry("confirm", self.level.confirm())?;
        map.serialize_entry("risk", &self.risk)?;
        map.serialize_entry("understood", &self.understood)?;
        map.serialize_entry("effects", &self.effects())?;
        map.serialize_entry("reasons", &self.reasons)?;
        self.device.iter().try_for_each(|device| map.serialize_entry("device", device))?;
        self.serial.iter().try_for_each(|serial| map.serialize_entry("serial", serial))?;
        self.rewritten.iter().try_for_each(|argv| map.serialize_entry("rewritten", argv))?;
        self.observed.iter().try_for_each(|level| map.serialize_entry("observed", level))?;
        map.serialize_entry("backup", &self.backup)?;
        self.at_stake.iter().try_for_each(|words| map.serialize_entry("at_stake", words))?;
        map.end()
    }
}
