//! Signs that Android devices are used on this machine.

use std::io::Read;
use std::path::PathBuf;

use shimgate_adb::{Address, is_listened_on};
use shimgate_gate::{to_path, to_text};

use super::{moved, usual_server};
use crate::gates::{links, registry};
use crate::spec::GateSpec;

const SDK_VARIABLES: [&str; 2] = ["ANDROID_HOME", "ANDROID_SDK_ROOT"];
/// Android Studio installs its SDK in one of these, under the home.
const USUAL_SDKS: [&str; 2] = ["Android/Sdk", "Library/Android/sdk"];

/// Each SDK that there is, with how it is known.
fn sdks(spec: &GateSpec) -> impl Iterator<Item = (PathBuf, String)> {
    let home = to_path(&spec.policy_spec.homes.home);
    let chosen = spec.android_sdk.iter().map(|sdk| to_path(sdk));
    let by_variable = SDK_VARIABLES.into_iter().filter(|_| spec.android_sdk.is_none()).filter_map(|name| {
        let sdk = std::env::var_os(name).filter(|sdk| !sdk.is_empty())?;
        Some((PathBuf::from(&sdk), format!("{name} names an ungated Android SDK, {}", to_text(sdk))))
    });
    let by_place = chosen.chain(USUAL_SDKS.map(|sdk| home.join(sdk))).map(|sdk| {
        let known_by = format!("there is an Android SDK in {}", sdk.display());
        (sdk, known_by)
    });
    by_variable.chain(by_place).filter(|(sdk, _)| sdk.is_dir())
}

pub(super) fn real_adb(spec: &GateSpec) -> Option<PathBuf> {
    let on_path = spec.real_path.iter().map(|directory| to_path(directory));
    let directories = on_path.chain(sdks(spec).map(|(sdk, _)| sdk.join("platform-tools")));
    let is_link_of_gate =
        |adb: &PathBuf| adb.canonicalize().is_ok_and(|file| file.parent().is_some_and(registry::is_gate));
    directories.map(|directory| directory.join("adb")).find(|adb| links::is_program(adb) && !is_link_of_gate(adb))
}

/// Whether `adb` is a Linux program of that name. Under WSL it is often a script or a link that leads to Windows.
pub fn has_native_adb(spec: &GateSpec) -> bool {
    let Some(adb) = real_adb(spec).and_then(|adb| adb.canonicalize().ok()) else { return false };
    let mut start = [0; 4];
    let is_read = std::fs::File::open(&adb).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    is_read && start == *b"\x7fELF" && adb.ends_with("adb")
}

/// Says what shows that adb's clients may be about, unless a `gatectl adb-gate` has the server's port.
pub fn ungated_sign(spec: &GateSpec) -> Option<String> {
    let server = usual_server().ok();
    if server.as_ref().is_some_and(|server| moved::find(&spec.policy_spec.homes, server).is_some()) {
        return None;
    }
    let is_running = |server: &Address| match server {
        Address::Tcp(address) => is_listened_on(*address),
        Address::Unix(path) => path.exists(),
    };
    let running = server.filter(is_running).map(|server| format!("an adb server is running on {server}"));
    running.or_else(|| sdks(spec).next().map(|(_, known_by)| known_by))
}
