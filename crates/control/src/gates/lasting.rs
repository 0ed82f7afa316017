//! Making a gate in a directory of the operator's choice, and bringing any gate up to date.

use std::path::Path;

use anyhow::{Result, ensure};
use shimgate_gate::{Gate, to_text};

use super::{links, registry};
use crate::BUILD;
use crate::runs::Opening;
use crate::spec::{GateSpec, untrusted_warning};

/// Makes a gate in `dir`, whose links are resolved, or makes that gate again. `warnings` is filled even if this fails.
pub fn init(spec: &mut GateSpec, dir: &Path, warnings: &mut Vec<String>) -> Result<Gate> {
    // Everything in a gate's directory becomes unwritable through it, and `bin` is rewritten.
    let is_empty = dir.read_dir().map_or(!dir.exists(), |mut entries| entries.next().is_none());
    ensure!(is_empty || registry::is_gate(dir), "{} is neither empty nor a gate; name a new directory", dir.display());
    ensure!(!to_text(dir).contains(':'), "a directory with `:` in its path cannot go on PATH");
    warnings.extend(untrusted_warning(&spec.install(dir)?));
    links::check_usable(dir)?;
    if let Err(error) = registry::register(&spec.policy_spec.homes, dir) {
        warnings.push(format!("{error:#}; name this gate when you run `gatectl sync`"));
    }
    warnings.extend(spec.policy_spec.workspace_warning());
    let gate = Gate::open(dir, BUILD)?;
    if !spec.except.is_empty() {
        Opening::Init.record(&gate, spec)?;
    }
    for tool in spec.tools.iter().flatten() {
        let is_pinned = gate.settings.pinned.iter().any(|(name, _)| name == tool);
        if !is_pinned && spec.on_real_path(tool).is_none() {
            warnings.push(format!("`{tool}` is not on PATH; calls to it will end with 127 until it is"));
        }
    }
    Ok(gate)
}

/// Compiles the policy of the gate in `dir` again, and links new tools. Gives a warning if part of it does not count.
pub fn sync(dir: &Path) -> Result<Option<String>> {
    let compiled = GateSpec::read(dir)?.install(dir)?;
    Ok(untrusted_warning(&compiled))
}
