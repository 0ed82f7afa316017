//! adb, hdc and fastboot: which device and server a call selects, and what the device's shell will run.

mod adb;
pub(super) mod builtins;
mod guard;
pub(super) mod hdc;
pub(super) mod paths;
pub(super) mod route;
pub(super) mod statement;

use std::rc::Rc;

use super::network::{self, ChosenBy};
use super::scope::Source;
use super::{Analysis, Invoked, Scope};
use crate::catalog::Language;
use crate::model::{Hazard, Word};
use crate::syntax::argv::Parsed;
use crate::syntax::url::Endpoint;

/// Does what the tool's own language needs before its entry applies. A client selects its device in `scope`.
pub(super) fn prepare(analysis: &mut Analysis, parsed: &Parsed, words: &[Word], scope: &mut Scope) {
    let Some(language) = parsed.entries[0].language else { return };
    let serial = match language {
        Language::Adb => adb::serial(analysis, parsed, scope),
        Language::Hdc => hdc::serial(parsed),
        Language::Fastboot => adb::fastboot_serial(analysis, parsed, scope),
        Language::Test => return builtins::check_test(analysis, words),
        Language::Git | Language::Sqlite => return,
    };
    scope.serial = Some(serial.filter(|serial| !serial.text.is_empty()).unwrap_or(Word::unread("")));
    // Under WSL, `adb.exe` makes its connections from Windows.
    scope.meets_adb_gate = analysis.device_state().has_gate_ahead && crate::path::name(&words[0].text) == "adb";
    let invoked = Invoked { parsed, words, scope };
    match language {
        Language::Adb => adb::prepare(analysis, invoked),
        Language::Hdc => hdc::prepare(analysis, invoked),
        _ => {}
    }
}

/// For a word that the client or the daemon pastes into a shell command without quoting it.
pub(super) fn require_safe(analysis: &mut Analysis, word: &Word) {
    if word.is_literal() && !shimgate_device_shell::is_safe(&word.text) {
        let message =
            "this word is pasted unquoted into a shell command, so it may only hold letters, digits and _@%+=:,./-";
        analysis.hazard(Hazard::UnsafeWord, message, &word.text, "");
    }
}

/// A client's server on another host is a network target. `variable` is the one that holds the address, if one does.
fn contact_server(analysis: &mut Analysis, address: &str, variable: Option<&str>, scope: &Scope) {
    let Some(endpoint) = Endpoint::parse(address).filter(|endpoint| !endpoint.is_loopback()) else { return };
    let source = Source::Value { argument: None, variable: variable.map(str::to_owned), of_code: None };
    let scope = Scope { source: Some(Rc::new(source)), ..scope.clone() };
    // The port is left out, since the client is how that port is meant to be used.
    network::contact(analysis, Endpoint { port: None, ..endpoint }, ChosenBy::Command, &scope);
}

/// A device's address is not a target of the host's, but the floor still holds for it.
fn suspect_address(analysis: &mut Analysis, parsed: &Parsed) {
    if let Some(address) = parsed.operands.first() {
        network::suspect(analysis, &address.text);
    }
}

/// The subcommand of adb or hdc. It is empty if there is none.
fn subcommand(parsed: &Parsed) -> &str {
    parsed.path.get(1).map_or("", String::as_str)
}
