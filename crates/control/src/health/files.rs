//! The log, the key, permissions, and whether gates are up to date.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use shimgate_audit::{Key, Kind};
use shimgate_engine::text::quote;
use shimgate_gate::approval::Order;
use shimgate_gate::backend::Backend;
use shimgate_gate::{Gate, to_path, to_text};

use super::{Finding, Grade, Verify};
use crate::gates::registry;
use crate::logs::{Checks, chains};
use crate::spec::{GateSpec, PolicySpec};
use crate::{BUILD, BUILTIN};

pub fn check(policy_spec: &PolicySpec, dir: Option<&Path>, verify: Verify) -> Vec<Finding> {
    let mut findings = match &policy_spec.server {
        Some(socket) => vec![server(socket)],
        None => vec![log(policy_spec, verify), key(policy_spec)],
    };
    findings.extend(permissions(policy_spec, dir));
    findings.extend(stale_gates(policy_spec, dir));
    findings
}

fn server(socket: &str) -> Finding {
    match Backend::Remote(socket.into()).send(&Order::List) {
        Ok(_) => Finding::ok("daemon", format!("{socket} answers; it holds the log and the key")),
        Err(error) => Finding::new("daemon", Grade::Fail, error.to_string(), "start `gatectl serve`"),
    }
}

fn log(policy_spec: &PolicySpec, verify: Verify) -> Finding {
    let log = &policy_spec.log;
    let checks = Checks::with_keys(policy_spec.key.iter().map(|key| to_path(key)).collect());
    match chains::find_one(Some(to_path(log)), false).and_then(|(_, chain)| verify(&checks, chain)) {
        Ok(Ok(summary)) => Finding::ok("log", format!("{log} is intact, with {} records", summary.records)),
        Ok(Err(fault)) if !fault.kind.is_break() || fault.kind == Kind::WrongKey => {
            let advice = "run `gatectl verify` with each of its keys";
            Finding::new("log", Grade::Warn, checks.describe(log, true, &Err(fault)), advice)
        }
        Ok(broken) => {
            let advice = "find out why; `gatectl log restart` then sets it aside and starts afresh";
            Finding::new("log", Grade::Fail, checks.describe(log, true, &broken), advice)
        }
        Err(error) => {
            let advice = "run `gatectl verify` from outside the gate";
            Finding::new("log", Grade::Warn, format!("not checked: {error:#}"), advice)
        }
    }
}

fn key(policy_spec: &PolicySpec) -> Finding {
    match policy_spec.key.as_ref().map(|path| Key::load(&to_path(path))) {
        Some(Ok(key)) => {
            Finding::ok("key", format!("{}; only --confine or `gatectl serve` keeps it from the agent", key.id()))
        }
        Some(Err(error)) => {
            Finding::new("key", Grade::Warn, error.to_string(), "under --confine that is as it should be; else mend it")
        }
        None => Finding::new(
            "key",
            Grade::Warn,
            "none, so whoever can write the log can rewrite it unnoticed",
            "keep the output of `gatectl log head` elsewhere, or use `gatectl keygen` and --audit-key",
        ),
    }
}

fn permissions(policy_spec: &PolicySpec, dir: Option<&Path>) -> Vec<Finding> {
    let mut private = vec![policy_spec.log.clone(), policy_spec.homes.approvals()];
    private.extend(policy_spec.key.clone());
    let mut readable = policy_spec.homes.base_policies.clone();
    readable.push(policy_spec.user_policy());
    readable.extend(dir.map(to_text));

    let mut findings = Vec::new();
    findings.extend(private.iter().filter_map(|path| open_to_others(path, 0o077, "go-rwx")));
    findings.extend(readable.iter().filter_map(|path| open_to_others(path, 0o002, "o-w")));
    if findings.is_empty() {
        findings.push(Finding::ok("permissions", "other accounts can neither read the log nor change the policy"));
    }
    findings
}

/// Gives a finding if `path` has any of the mode's `bits`, which `chmod` takes away with `change`.
fn open_to_others(path: &str, bits: u32, change: &str) -> Option<Finding> {
    if to_path(path).metadata().ok()?.mode() & bits == 0 {
        return None;
    }
    let advice = format!("run `chmod {change} {}`", quote(path));
    Some(Finding::new("permissions", Grade::Fail, format!("{path} is open to other accounts"), advice))
}

fn stale_gates(policy_spec: &PolicySpec, examined: Option<&Path>) -> Vec<Finding> {
    let mut gates = registry::all(&policy_spec.homes);
    if let Some(dir) = examined
        && !gates.iter().any(|gate| gate == dir)
    {
        gates.push(dir.to_owned());
    }
    let mut findings = Vec::new();
    for gate in &gates {
        let Err(problem) = is_current(gate) else { continue };
        let grade = if Some(gate.as_path()) == examined { Grade::Fail } else { Grade::Warn };
        let message = format!("{}: {problem:#}", gate.display());
        findings.push(Finding::new("stale gates", grade, message, "run `gatectl sync`"));
    }
    if findings.is_empty() {
        findings.push(Finding::ok("stale gates", format!("none, of {}", gates.len())));
    }
    findings
}

fn is_current(dir: &Path) -> Result<()> {
    let spec = GateSpec::read(dir)?;
    let gate = Gate::open(dir, BUILD)?;
    let now = spec.policy_spec.compile(BUILTIN, Some(&to_text(dir)))?.open(BUILTIN)?.policy.digest;
    ensure!(gate.rulebook()?.policy.digest == now, "its policy or its catalog has changed since it was compiled");
    Ok(())
}
