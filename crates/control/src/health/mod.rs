//! Proves by harmless calls what a gate stops, and checks the files that it rests on.

mod canary;
mod confinement;
mod daemons;
mod files;
mod hook;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::logs::{Chain, Checks, Verified};
use crate::runs::{ADB_GATE_VARIABLE, Wishes};
use crate::spec::GateSpec;

/// The gate that is examined.
pub enum Subject {
    /// `gatectl init` made it in this directory.
    Lasting(PathBuf),
    /// This process runs in it.
    Enclosing(PathBuf),
    /// A run makes it. These words start a run of the command that follows them.
    Run(Vec<OsString>),
}

impl Subject {
    fn dir(&self) -> Option<&Path> {
        match self {
            Subject::Lasting(dir) | Subject::Enclosing(dir) => Some(dir),
            Subject::Run(_) => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Ok,
    /// It is as this enforcement or set-up has it, and worth knowing.
    Warn,
    Fail,
}

#[derive(Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub grade: Grade,
    pub message: String,
    pub advice: String,
}

impl Finding {
    pub fn ok(check: &'static str, message: impl Into<String>) -> Finding {
        Finding::new(check, Grade::Ok, message, "")
    }

    pub fn new(check: &'static str, grade: Grade, message: impl Into<String>, advice: impl Into<String>) -> Finding {
        Finding { check, grade, message: message.into(), advice: advice.into() }
    }
}

/// Verifies a log. That can take long, so a front end may want to show its progress.
pub type Verify = fn(&Checks, Chain) -> Result<Verified>;

fn adb_clients(spec: &GateSpec, subject: &Subject, wishes: Wishes) -> Option<Finding> {
    const CHECK: &str = "adb clients";
    let is_inside_one = matches!(subject, Subject::Enclosing(_)) && std::env::var_os(ADB_GATE_VARIABLE).is_some();
    if wishes.adb_gate || is_inside_one {
        return Some(Finding::ok(CHECK, "the run steers them to its adb gate"));
    }
    let message = format!("{}, and clients that speak adb's protocol are NOT gated", crate::adb::ungated_sign(spec)?);
    Some(Finding::new(CHECK, Grade::Warn, message, "give `gatectl run` --adb-gate, or start `gatectl adb-gate`"))
}

pub fn examine(spec: &GateSpec, subject: &Subject, wishes: Wishes, verify: Verify) -> Result<Vec<Finding>> {
    let mut findings = canary::routes(spec, subject)?;
    findings.extend(canary::loops(spec, subject)?);
    findings.extend(confinement::check(spec, subject, wishes)?);
    findings.extend(hook::check(spec, subject, wishes.hook)?);
    findings.extend(adb_clients(spec, subject, wishes));
    findings.extend(daemons::check(&spec.policy_spec, subject));
    findings.extend(files::check(&spec.policy_spec, subject.dir(), verify));
    Ok(findings)
}
