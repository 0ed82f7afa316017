//! A gated Android SDK, for clients such as Appium and Flutter that call adb by its path under `ANDROID_HOME`.
//! It is a tree of links inside the gate. The real SDK is only read.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shimgate_compile::setup;
use shimgate_gate::{layout, to_path, to_text};

use crate::BUILTIN;
use crate::disk::files;
use crate::gates::{links, registry};

const MIRROR: &str = "android-sdk";
const TOOLS: &str = "platform-tools";

pub fn mirror_path(gate: &Path) -> PathBuf {
    gate.join(MIRROR)
}

pub fn locate(sdk: &Path) -> Result<String> {
    let real = files::real(sdk)?;
    ensure!(!gated_tools(&to_text(&real)).is_empty(), "{} is not an Android SDK: it has no {TOOLS}/adb", sdk.display());
    let is_mirror = real.ends_with(MIRROR) && real.parent().is_some_and(registry::is_gate);
    ensure!(!is_mirror, "{} is a gate's mirror; name the real SDK", sdk.display());
    Ok(to_text(real))
}

/// Each gated tool that the SDK has, and its real path.
pub fn gated_tools(sdk: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for name in setup(BUILTIN).sdk_tools {
        let path = to_path(sdk).join(TOOLS).join(&name);
        if links::is_program(&path) {
            found.push((name, to_text(path)));
        }
    }
    found
}

/// Brings the gate's mirror up to date, link by link so that a running client never finds it gone.
pub fn mirror(sdk: Option<&str>, gate: &Path) -> Result<()> {
    let Some(sdk) = sdk.map(to_path) else { return Ok(()) };
    let copy = mirror_path(gate);
    mirror_directory(&sdk, &copy, gate, &[])?;
    mirror_directory(&sdk.join(TOOLS), &copy.join(TOOLS), gate, &setup(BUILTIN).sdk_tools)
}

/// Links each entry of `real` in `copy`. The `gated` ones lead to the gate's links instead.
fn mirror_directory(real: &Path, copy: &Path, gate: &Path, gated: &[String]) -> Result<()> {
    files::make_private(copy)?;
    for entry in fs::read_dir(copy)?.flatten() {
        if entry.path().is_symlink() && !real.join(entry.file_name()).exists() {
            fs::remove_file(entry.path())?;
        }
    }
    for entry in fs::read_dir(real).with_context(|| format!("cannot read {}", real.display()))? {
        let name = entry?.file_name();
        let is_gated = gated.iter().any(|tool| name == tool.as_str());
        let link = copy.join(&name);
        let target = if is_gated { gate.join(layout::BIN).join(&name) } else { real.join(&name) };
        if link.read_link().is_ok_and(|old| old != target) {
            fs::remove_file(&link)?;
        }
        if link.symlink_metadata().is_err() && name != TOOLS {
            symlink(target, &link).with_context(|| format!("cannot link {}", link.display()))?;
        }
    }
    Ok(())
}
