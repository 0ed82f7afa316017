//! What adb and fastboot take from their global options and the environment, and adb's fixed device strings.

use shimgate_device_shell::Route;

use super::subcommand;
use crate::analysis::{Analysis, Invoked, Scope, network};
use crate::model::{DeviceView, Hazard, Word, word};
use crate::syntax::argv::Parsed;
use crate::text;

/// `-t` beats `-s`, and the variable counts only when no option selects a device.
pub(super) fn serial(analysis: &Analysis, parsed: &Parsed, scope: &Scope) -> Option<Word> {
    match parsed.last_value("-s") {
        _ if parsed.has(0, "-t") => None,
        Some(serial) => Some(serial.clone()),
        None if parsed.has(0, "-d -e") => None,
        None => analysis.variable("ANDROID_SERIAL", scope),
    }
}

pub(super) fn fastboot_serial(analysis: &mut Analysis, parsed: &Parsed, scope: &Scope) -> Option<Word> {
    let serial = parsed.last_value("-s").cloned().or_else(|| analysis.variable("ANDROID_SERIAL", scope))?;
    if let Some((_protocol, address)) = serial.text.split_once(':') {
        network::suspect(analysis, address);
    }
    Some(serial)
}

pub(super) fn prepare(analysis: &mut Analysis, invoked: Invoked) {
    let Invoked { parsed, scope, .. } = invoked;
    if let Some(server) = server(analysis, invoked) {
        super::contact_server(analysis, &server.address, server.variable, scope);
    }
    match subcommand(parsed) {
        "shell" | "remount" | "disable-verity" | "enable-verity" => {
            check_variable(analysis, "TERM", &[':', ','], "unset TERM", scope)
        }
        "logcat" | "longcat" => {
            let live = ['$', '`', '"', '\\', '\''];
            check_variable(analysis, "ANDROID_LOG_TAGS", &live, "give the filters as arguments", scope);
        }
        "emu" => {
            let line = word::join(&parsed.operands).text;
            if line.contains(['\n', '\r']) {
                let message = "a newline starts a second command on the emulator's console";
                analysis.hazard(Hazard::UnsafeWord, message, &line, "send one command a call");
            }
        }
        // The server opens the second operand as a service, for whoever connects.
        "forward" if !parsed.has(1, "--remove") => {
            if let Some(service) = parsed.operands.get(1).filter(|service| service.is_literal()) {
                super::route::run_service(analysis, invoked, &service.text);
            }
        }
        "connect" | "pair" => super::suspect_address(analysis, parsed),
        _ => {}
    }
    if let Some(string) = fixed_string(analysis, invoked) {
        analysis.device_view().get_or_insert(DeviceView { string, commands: Vec::new() });
    }
}

struct Server {
    address: String,
    /// The variable that holds the address, unless an option does.
    variable: Option<&'static str>,
}

/// The server that the client talks to, if it names a host.
fn server(analysis: &Analysis, Invoked { parsed, scope, .. }: Invoked) -> Option<Server> {
    let option = |name| parsed.last_value(name).map(|value| Server { address: value.text.clone(), variable: None });
    let variable =
        |name| analysis.variable(name, scope).map(|value| Server { address: value.text, variable: Some(name) });
    let socket = match option("-L") {
        None if parsed.last_value("-H -P").is_none() => variable("ADB_SERVER_SOCKET"),
        given => given,
    };
    let Some(socket) = socket else { return option("-H").or_else(|| variable("ANDROID_ADB_SERVER_ADDRESS")) };
    let address = socket.address.strip_prefix("tcp:").filter(|rest| rest.contains(':'))?;
    Some(Server { address: address.to_owned(), ..socket })
}

/// `live` are the characters that the device would act on in the variable's value.
fn check_variable(analysis: &mut Analysis, name: &str, live: &[char], instead: &str, scope: &Scope) {
    if analysis.variable(name, scope).is_some_and(|value| value.is_literal() && value.text.contains(live)) {
        let message =
            "adb pastes this variable into what it sends, and its value would reach the device's shell as a command";
        analysis.hazard(Hazard::UnsafeVariable, message, &format!("${name}"), instead);
    }
}

/// The string of a subcommand that builds its own. Its effects come from the catalog.
fn fixed_string(analysis: &Analysis, Invoked { parsed, scope, .. }: Invoked) -> Option<String> {
    let operands = Vec::from_iter(parsed.operands.iter().map(|word| word.text.as_str()));
    let logcat = |options: &str| {
        let tags = if analysis.variable("ANDROID_LOG_TAGS", scope).is_some() { "$ANDROID_LOG_TAGS" } else { "" };
        with_quoted(&format!("export ANDROID_LOG_TAGS=\"'{tags}'\"; exec logcat{options}"), &operands)
    };
    Some(match subcommand(parsed) {
        "logcat" => logcat(""),
        "longcat" => logcat(" -v long"),
        "uninstall" => with_quoted("cmd package 'uninstall'", &operands),
        "reboot" => format!("/system/bin/reboot {}", operands.first().unwrap_or(&"")),
        "reboot-bootloader" => "/system/bin/reboot bootloader".into(),
        "restore" => "/system/bin/bu restore".into(),
        name @ ("remount" | "disable-verity" | "enable-verity") => [&[name], &operands[..]].concat().join(" "),
        _ => return None,
    })
}

fn with_quoted(start: &str, operands: &[&str]) -> String {
    let words = Vec::from_iter([start].iter().chain(operands).map(|word| text::to_bytes(word)));
    text::from_bytes(&Route::AdbExec.join(&words).string)
}
