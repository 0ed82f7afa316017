//! The record which says that a gate is in use, and what it does not cover.

use anyhow::Result;
use shimgate_audit::{Receipt, Redactor};
use shimgate_engine::policy::Capabilities;
use shimgate_engine::{Action, Call, Entrance, credentials, judge};
use shimgate_gate::backend::Backend;
use shimgate_gate::event::{Event, Start};
use shimgate_gate::{Gate, Machine, Text, to_text};

use super::{Enforcement, Extras};
use crate::spec::GateSpec;

/// How a gate comes into use.
#[derive(Clone, Copy)]
pub enum Opening<'o> {
    /// A lasting gate has been made.
    Init,
    /// A program starts inside the gate.
    Run {
        id: &'o str,
        argv: &'o [String],
        enforcement: Enforcement,
        has_hook: bool,
        has_adb_gate: bool,
        is_doctors: bool,
        extras: Extras,
        capabilities: Option<&'o Capabilities>,
    },
    /// A server starts that runs submitted commands in the gate.
    Server { id: &'o str, argv: &'o [String] },
}

impl<'o> Opening<'o> {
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
        let decision = judge(&book, &Machine, Call::new(Action::Exec(argv), None, Entrance::Link))?;
        let secrets = credentials(&book, Action::Exec(argv), &decision)?.secrets;
        let redactor = Redactor::new(argv, &secrets);
        let (uid, user) = &gate.settings.owner;
        let start = Start {
            argv: argv.iter().map(|word| Text(redactor.apply(word).into_owned())).collect(),
            level: self.enforcement().into(),
            gate: to_text(&gate.dir),
            preset: book.policy.preset.name.clone(),
            agent: spec.policy_spec.agent.clone(),
            hook: matches!(self, Opening::Run { has_hook: true, .. }),
            adb_gate: matches!(self, Opening::Run { has_adb_gate: true, .. }),
            confine_network: matches!(self, Opening::Run { extras: Extras { network: true, .. }, .. }),
            confine_secrets: matches!(self, Opening::Run { extras: Extras { secrets: true, .. }, .. }),
            doctor: matches!(self, Opening::Run { is_doctors: true, .. }),
            workspaces: spec.policy_spec.workspaces.clone(),
            only: spec.tools.clone(),
            ungated: spec.except.clone(),
            uid: *uid,
            user: user.clone(),
            run: self.id().map(str::to_owned),
            policy: book.policy.digest.clone(),
            capabilities: self.capabilities().map(serde_json::to_value).transpose()?,
        };
        let event = match self {
            Opening::Init => Event::Init(start),
            Opening::Run { .. } | Opening::Server { .. } => Event::Run(start),
        };
        Ok(Backend::of(&gate.settings).record(&event, false)?)
    }
}
