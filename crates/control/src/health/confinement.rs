//! Proves confinement: of writes by opening a file of the gate's, and of the network and secrets with a listener on
//! loopback and a file that hold nothing.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use anyhow::Result;
use shimgate_engine::CANARY_ADDRESS;
use shimgate_gate::{layout, to_path};

use super::{Finding, Grade, Subject, canary};
use crate::runs::{CONFINED_VARIABLE, Enforcement, Extras, Wishes};
use crate::spec::GateSpec;

const WRITES: &str = "writes";
const NETWORK: &str = "connections";
const SECRETS: &str = "secrets";

pub fn check(spec: &GateSpec, subject: &Subject, wishes: Wishes) -> Result<Vec<Finding>> {
    let named = std::env::var(CONFINED_VARIABLE).unwrap_or_default();
    let extras = match subject {
        Subject::Enclosing(_) => Extras { network: named.contains("network"), secrets: named.contains("secrets") },
        Subject::Run(_) => wishes.extras,
        Subject::Lasting(_) => Extras::default(),
    };
    let mut findings = Vec::new();
    if matches!(subject, Subject::Run(_)) && wishes.enforcement == Some(Enforcement::Confined) {
        findings.push(writes(spec, subject)?);
    }
    if extras.network {
        findings.push(network(spec, subject)?);
    }
    if extras.secrets {
        findings.push(secrets(spec, subject)?);
    }
    Ok(findings)
}

/// The shell works the path out for itself, so it is the kernel that refuses and not the gate. Nothing is written.
fn writes(spec: &GateSpec, subject: &Subject) -> Result<Finding> {
    let script = r#"own=${PATH%%:*}/../$0; [ -s "$own" ] && { true >> "$own" || echo refused; }"#;
    let is_refused = canary::call(spec, subject, "/bin/sh", &["-c", script, layout::SNAPSHOT])?.output == "refused\n";
    Ok(if is_refused {
        Finding::ok(WRITES, "confined: the kernel kept code from writing to the gate")
    } else {
        Finding::new(WRITES, Grade::Fail, "NOT confined: nothing kept code from the gate", "start the run again")
    })
}

fn is_reached(spec: &GateSpec, subject: &Subject, address: Ipv4Addr) -> Result<bool> {
    let listener = TcpListener::bind((address, 0))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    if let Subject::Enclosing(_) = subject {
        let _ = TcpStream::connect(SocketAddr::from((address, port)));
    } else {
        canary::call(spec, subject, "bash", &["-c", &format!(": <> /dev/tcp/{address}/{port}")])?;
    }
    Ok(listener.accept().is_ok())
}

fn network(spec: &GateSpec, subject: &Subject) -> Result<Finding> {
    Ok(if is_reached(spec, subject, CANARY_ADDRESS)? {
        Finding::new(NETWORK, Grade::Fail, "NOT confined: code reached the canary's address", "start the run again")
    } else if is_reached(spec, subject, Ipv4Addr::LOCALHOST)? {
        Finding::ok(NETWORK, "confined: code reached loopback, and was kept from the canary's address")
    } else {
        let advice = "see whether bash is installed, and whether the policy denies loopback";
        Finding::new(NETWORK, Grade::Fail, "not proved: code could not reach loopback either", advice)
    })
}

fn secrets(spec: &GateSpec, subject: &Subject) -> Result<Finding> {
    let canary = spec.policy_spec.homes.canary();
    let is_refused = if let Subject::Enclosing(_) = subject {
        std::fs::read(to_path(&canary)).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
    } else {
        let script = r#"[ -s "$0" ] && { read -r line < "$0" || echo refused; }"#;
        canary::call(spec, subject, "/bin/sh", &["-c", script, &canary])?.output == "refused\n"
    };
    Ok(if is_refused {
        Finding::ok(SECRETS, "hidden: the kernel kept code from the canary's file")
    } else {
        Finding::new(
            SECRETS,
            Grade::Fail,
            format!("NOT hidden: nothing kept code from {canary}"),
            "start the run again",
        )
    })
}
