//! The record which says that a gate is in use, and what it does not cover.

use anyhow::Result;
use serde::Serialize;
use shimgate_audit::{Receipt, Redactor};
use shimgate_engine::policy::Capabilities;
use shimgate_engine::{Action, Call, Entrance, judge};
use shimgate_gate::backend::Backend;
use shimgate_gate::{Gate, Machine, Redacted, to_text};

use super::Enforcement;
use crate::spec::GateSpec;

/// How a gate comes into use.
#[derive(Clone, Copy)]
pub enum Opening<'o> {
    /// A lasting gate has been made.
    Init,
    /// A program starts inside the gate.
    Run { id: &'o str, argv: &'o [String], enforcement: Enforcement, capabilities: Option<&'o Capabilities> },
    /// A server starts that runs submitted commands in the gate.
    Server { id: &'o str, argv: &'o [String] },
}

#[derive(Serialize)]
struct Start<'s> {
    argv: Vec<Redacted<'s>>,
    #[serde(rename = "level")]
    enforcement: &'s str,
    gate: String,
    preset: &'s str,
    agent: &'s Option<String>,
    workspaces: &'s [String],
    /// If this is given, every other tool is ungated.
    only: &'s Option<Vec<String>>,
    ungated: &'s [String],
    uid: u32,
    user: &'s str,
    run: Option<&'s str>,
    policy: &'s str,
    #[serde(skip_serializing_if = "Option::is_none")]
    capabilities: Option<&'s Capabilities>,
}

impl<'o> Opening<'o> {
    fn event(self) -> &'static str {
        match self {
            Opening::Init => "init",
            Opening::Run { .. } | Opening::Server { .. } => "run",
        }
    }

    fn enforcement(self) -> &'static str {
        match self {
            Opening::Init => Enforcement::Path.name(),
            Opening::Run { enforcement, .. } => enforcement.name(),
            Opening::Server { .. } => "submitted",
        }
    }

    fn id(self) -> Option<&'o str> {
        match self {
            Opening::Init => None,
            Opening::Run { id, .. } | Opening::Server { id, .. } => Some(id),
        }
    }

    fn argv(self) -> &'o [String] {
        match self {
            Opening::Init => &[],
            Opening::Run { argv, .. } | Opening::Server { argv, .. } => argv,
        }
    }

    fn capabilities(self) -> Option<&'o Capabilities> {
        match self {
            Opening::Run { capabilities, .. } => capabilities,
            Opening::Init | Opening::Server { .. } => None,
        }
    }

    pub fn record(self, gate: &Gate, spec: &GateSpec) -> Result<Receipt> {
        let book = gate.rulebook()?;
        let argv = self.argv();
        let secrets = judge(&book, &Machine, Call::new(Action::Exec(argv), None, Entrance::Link))?.secrets;
        let redactor = Redactor::new(argv, &secrets);
        let (uid, user) = &gate.settings.owner;
        let start = Start {
            argv: argv.iter().map(|word| Redacted(&redactor, word)).collect(),
            enforcement: self.enforcement(),
            gate: to_text(&gate.dir),
            preset: &book.policy.preset.name,
            agent: &spec.policy_spec.agent,
            workspaces: &spec.policy_spec.workspaces,
            only: &spec.tools,
            ungated: &spec.except,
            uid: *uid,
            user,
            run: self.id(),
            policy: &book.policy.digest,
            capabilities: self.capabilities(),
        };
        Ok(Backend::of(&gate.settings).record(self.event(), &start, false)?)
    }
}
