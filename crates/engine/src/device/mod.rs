//! adb, hdc and fastboot: which device and server a call selects, and what the device's shell will run.

pub(crate) mod adb;
pub(crate) mod builtins;
mod guard;
pub(crate) mod hdc;
pub(crate) mod paths;
pub(crate) mod route;

use crate::analysis::{Analysis, Scope, Step};
use crate::catalog::{DeclaredEffect, Placed, Side};
use crate::effect::Effect;
use crate::net::Target;
use crate::word::Word;

/// The scope in which a client's command starts on the device.
pub(crate) fn enter(host: &Scope) -> Scope {
    Scope { side: Side::Device, dir: Some("/".into()), variables: Vec::new(), input: None, ..host.clone() }
}

/// For a word that the client or the daemon pastes into a shell command without quoting it.
pub(crate) fn require_safe(analysis: &mut Analysis, word: &Word) {
    if word.is_literal() && !shimgate_device_shell::is_safe(&word.text) {
        let message =
            "this word is pasted unquoted into a shell command, so it may only hold letters, digits and _@%+=:,./-";
        analysis.refuse("unsafe-device-word", message, &word.text, "");
    }
}

pub(crate) fn sql_deed(deed: Placed) -> DeclaredEffect {
    DeclaredEffect::Plain(if deed == Placed::DbDrop { Effect::DeviceErase } else { Effect::DeviceUse })
}

/// A client's server on another host is a network target. `shown` stands in for a variable's value.
fn contact_server(step: &mut Step, address: &str, shown: Option<&str>) {
    let Some(target) = Target::parse(address).filter(|target| !target.is_loopback()) else { return };
    let first = step.analysis.findings.len();
    // Without the port: the client is how that port is meant to be used.
    step.analysis.contact(&Target { port: None, ..target }, false, &step.scope);
    for finding in &mut step.analysis.findings[first..] {
        finding.target = shown.map(|name| format!("${name}")).or(finding.target.take());
    }
}

/// A device's address is not a target of the host's, but the floor still holds for it.
fn forbid_metadata(step: &mut Step) {
    step.parsed.operands.iter().take(1).for_each(|address| step.analysis.forbid_metadata(&address.text));
}
