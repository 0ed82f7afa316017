//! The fields of a `call` record. `docs/audit.md` lists them.

use serde::ser::{Serialize, SerializeMap, Serializer};
use shimgate_audit::Redactor;
use shimgate_engine::Decision;

use crate::stored::{Exact, Redacted};

#[derive(serde::Serialize)]
struct Effect<'r> {
    effect: shimgate_engine::Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Redacted<'r>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<usize>,
}

pub(crate) struct CallRecord<'r> {
    pub argv: &'r [String],
    pub cwd: Option<&'r str>,
    pub decision: &'r Decision,
    /// What became of the call: `exec`, or why not.
    pub outcome: &'static str,
    pub real: Option<&'r str>,
    pub user: (u32, Option<&'r str>),
    pub run: Option<&'r str>,
    pub policy: &'r str,
    /// The names of the variables that the tool does not get.
    pub dropped: &'r [String],
    pub pid: u32,
    pub entrance: shimgate_engine::Entrance,
    pub request: Option<&'r str>,
    pub approved_by: Option<&'r str>,
}

impl Serialize for CallRecord<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let decision = self.decision;
        let reason = &self.decision.reasons[0];
        let redactor = Redactor::new(self.argv, &decision.secrets);
        let views = decision.effects();
        let redacted = |text| Redacted(&redactor, text);
        let effects = views.iter().map(|view| Effect {
            effect: view.effect,
            target: view.target.as_deref().map(redacted),
            more: view.more,
        });

        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("argv", &Vec::from_iter(self.argv.iter().map(|word| redacted(word))))?;
        map.serialize_entry("cwd", &self.cwd.map(Exact))?;
        map.serialize_entry("decision", decision.level.decision())?;
        map.serialize_entry("confirm", decision.level.confirm())?;
        map.serialize_entry("outcome", self.outcome)?;
        map.serialize_entry("risk", &decision.risk)?;
        map.serialize_entry("understood", &decision.understood)?;
        map.serialize_entry("rule", &reason.rule)?;
        map.serialize_entry("layer", &reason.layer)?;
        if reason.level > shimgate_engine::Level::Run {
            map.serialize_entry("message", &redacted(&reason.message))?;
        }
        decision.observed.iter().try_for_each(|level| map.serialize_entry("observed", level))?;
        map.serialize_entry("effects", &Vec::from_iter(effects))?;
        decision
            .device
            .iter()
            .try_for_each(|device| map.serialize_entry("device_string", &redacted(&device.string)))?;
        decision.serial.iter().try_for_each(|serial| map.serialize_entry("serial", &Exact(serial)))?;
        if decision.rewritten.is_some() {
            map.serialize_entry("rewritten", &true)?;
        }
        if !self.dropped.is_empty() {
            map.serialize_entry("dropped", &Vec::from_iter(self.dropped.iter().map(|name| Exact(name))))?;
        }
        for (key, value) in [("request", self.request), ("approved_by", self.approved_by)] {
            value.iter().try_for_each(|value| map.serialize_entry(key, value))?;
        }
        if self.entrance != shimgate_engine::Entrance::Link {
            map.serialize_entry("via", &self.entrance)?;
        }
        map.serialize_entry("real", &self.real.map(Exact))?;
        map.serialize_entry("uid", &self.user.0)?;
        map.serialize_entry("user", &self.user.1)?;
        map.serialize_entry("pid", &self.pid)?;
        map.serialize_entry("run", &self.run.map(Exact))?;
        map.serialize_entry("policy", self.policy)?;
        map.end()
    }
}
