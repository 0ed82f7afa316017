//! The log, the key, permissions, and whether gates are up to date.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use shimgate_audit::Key;
use shimgate_control::gates::registry;
use shimgate_control::spec::{GateSpec, PolicySpec};
use shimgate_control::{BUILD, BUILTIN};
use shimgate_gate::approval::Order;
use shimgate_gate::backend::Backend;
use shimgate_gate::{Gate, to_path, to_text};

use super::{Finding, Grade};
use crate::chains;
use crate::verify::Checks;

pub fn check(spec: &GateSpec, dir: Option<&Path>) -> Vec<Finding> {
    let policy_spec = &spec.policy_spec;
    let mut findings = match &policy_spec.server {
        Some(socket) => vec![match Backend::Remote(socket.clone()).send(&Order::List) {
            Ok(_) => Finding::ok("daemon", format!("{socket} answers; it holds the log and the key")),
            Err(error) => Finding::new("daemon", Grade::Fail, error.to_string(), "start `gatectl serve`"),
        }],
        None => vec![log(policy_spec), key(policy_spec)],
    };
    findings.extend(permissions(policy_spec, dir));

    let mut gates = registry::all(&policy_spec.homes);
    gates.extend(dir.map(Path::to_owned).filter(|dir| !gates.contains(dir)));
    let stale = Vec::from_iter(gates.iter().filter_map(|gate| {
        let problem = is_current(gate).err()?;
        let grade = if Some(&**gate) == dir { Grade::Fail } else { Grade::Warn };
        Some(Finding::new("stale gates", grade, format!("{}: {problem:#}", gate.display()), "run `gatectl sync`"))
    }));
    findings.extend(stale.is_empty().then(|| Finding::ok("stale gates", format!("none, of {}", gates.len()))));
    findings.extend(stale);
    findings
}

fn log(policy_spec: &PolicySpec) -> Finding {
    let checks = Checks::with_keys(policy_spec.key.iter().map(|key| to_path(key)).collect());
    match chains::find_one(Some(to_path(&policy_spec.log)), false).and_then(|(_, chain)| checks.verify(chain)) {
        Ok(Ok(summary)) => {
            Finding::ok("log", format!("{} is intact, with {} records", policy_spec.log, summary.records))
        }
        Ok(Err(fault)) if !fault.kind.is_break() || fault.kind == shimgate_audit::Kind::WrongKey => Finding::new(
            "log",
            Grade::Warn,
            checks.describe(&policy_spec.log, true, &Err(fault)),
            "run `gatectl verify` with each of its keys",
        ),
        Ok(broken) => {
            let advice = "find out why; `gatectl log restart` then sets it aside and starts afresh";
            Finding::new("log", Grade::Fail, checks.describe(&policy_spec.log, true, &broken), advice)
        }
        Err(error) => Finding::new(
            "log",
            Grade::Warn,
            format!("not checked: {error:#}"),
            "run `gatectl verify` from outside the gate",
        ),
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
    let private = [policy_spec.log.clone(), policy_spec.homes.approvals()]
        .into_iter()
        .chain(policy_spec.key.clone())
        .map(|path| (path, 0o077, "go-rwx"));
    let policies = policy_spec.homes.base_policies.iter().cloned().chain([policy_spec.user_policy()]);
    let ours = policies.chain(dir.map(to_text)).map(|path| (path, 0o002, "o-w"));
    let is_open =
        |(path, bits, _): &(String, u32, &str)| to_path(path).metadata().is_ok_and(|own| own.mode() & bits != 0);
    let finding = |(path, _, change): (String, u32, &str)| {
        let advice = format!("run `chmod {change} {}`", shimgate_engine::text::quote(&path));
        Finding::new("permissions", Grade::Fail, format!("{path} is open to other accounts"), advice)
    };
    let findings: Vec<Finding> = private.chain(ours).filter(is_open).map(finding).collect();
    if findings.is_empty() {
        vec![Finding::ok("permissions", "other accounts can neither read the log nor change the policy")]
    } else {
        findings
    }
}

fn is_current(dir: &Path) -> Result<()> {
    let spec = GateSpec::read(dir)?;
    let gate = Gate::open(dir, BUILD)?;
    let now = spec.policy_spec.compile(BUILTIN, Some(&to_text(dir)))?.open(BUILTIN)?.policy.digest;
    ensure!(gate.rulebook()?.policy.digest == now, "its policy or its catalog has changed since it was compiled");
    Ok(())
}
