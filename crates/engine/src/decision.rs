//! What judging a call gives, and its JSON form.

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::effect::{Effect, Layer, Level, Marks};
use crate::limits;
use crate::word::Word;

/// Something in a command, or around it, that brings an effect. An allow rule vouches only for the causes that it spells.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cause {
    /// An option, by all of its spellings.
    Option(String),
    /// A value or an operand that fits this list of the catalog's patterns.
    Value(Vec<String>),
    /// The tool's own configuration, which no rule can spell.
    Configuration,
}

/// One effect of one command in a call.
#[derive(Clone, Debug)]
pub struct Finding {
    pub effect: Effect,
    /// The path, host, package or word that it falls on.
    pub target: Option<String>,
    pub marks: Marks,
    /// The catalog's reason, or empty.
    pub(crate) reason: String,
    pub(crate) instead: String,
    pub(crate) causes: Vec<Cause>,
    /// The option or operand that brings it.
    pub(crate) argument: Option<String>,
    /// Which of the analysis's invocations has it.
    pub(crate) invocation: usize,
    pub(crate) package: Option<Word>,
    /// What policy makes of it.
    pub level: Level,
}

impl Finding {
    /// The effect in plain words.
    pub fn why(&self) -> &str {
        if self.reason.is_empty() { self.effect.meaning() } else { &self.reason }
    }

    /// The app that it falls on, if it is on a device and names one.
    pub fn package(&self) -> Option<&str> {
        self.package.as_ref().map(|package| package.text.as_str())
    }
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
    pub target: Option<&'d str>,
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
    pub findings: Vec<Finding>,
    /// The deciding one first. Never empty.
    pub reasons: Vec<Reason>,
    pub device: Option<DeviceView>,
    /// The selected device, where the call names one.
    pub serial: Option<String>,
    /// The arguments to run in place of the caller's, in `quote` mode.
    pub rewritten: Option<Vec<String>>,
    /// The credentials in the call, with their quotes removed.
    pub secrets: Vec<String>,
    /// The programs, subcommands and options in the call, which no mask may hide from an operator.
    pub command_words: Vec<String>,
    /// If the call needs approval, the commands in it that do.
    pub parts: Vec<crate::Part>,
}

/// An effect that keeps a call from running by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Stake {
    pub effect: Effect,
    pub level: Level,
    pub target: Option<String>,
}

impl Decision {
    /// Each effect that stops the call, in the order in which they were found.
    pub fn stakes(&self) -> impl Iterator<Item = Stake> {
        let stopping = self.findings.iter().filter(|finding| finding.level.stops());
        stopping.map(|finding| Stake { effect: finding.effect, level: finding.level, target: finding.target.clone() })
    }
    /// The distinct effects, strictest first, with a bounded number of targets for each.
    pub fn effects(&self) -> Vec<EffectView<'_>> {
        let mut findings: Vec<&Finding> = self.findings.iter().collect();
        findings.sort_by_key(|finding| (std::cmp::Reverse(finding.level), finding.effect, finding.target.is_none()));
        let mut views: Vec<EffectView> = Vec::new();
        for group in findings.chunk_by(|a, b| (a.level, a.effect) == (b.level, b.effect)) {
            let start = views.len();
            for (index, finding) in group.iter().enumerate() {
                let view = EffectView {
                    effect: finding.effect,
                    target: finding.target.as_deref(),
                    why: finding.why(),
                    more: None,
                };
                if views.len() - start == limits::LISTED_TARGETS {
                    views[start + limits::LISTED_TARGETS - 1].more = Some(group.len() - index);
                    break;
                }
                let says_nothing_new = view.target.is_none() && finding.reason.is_empty() && index > 0;
                if !says_nothing_new && !views[start..].contains(&view) {
                    views.push(view);
                }
            }
        }
        views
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
        map.end()
    }
}
