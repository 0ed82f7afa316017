//! The answer "always": a rule in the user layer for each command that the request showed.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::Uid;
use shimgate_control::policy::suggest::{Stopped, narrowest_rule};
use shimgate_control::spec::{GateSpec, SPEC_FILE};
use shimgate_engine::Layer;
use shimgate_gate::approval::Request;
use shimgate_gate::to_path;
use toml_edit::Table;

use crate::commands::policy::edit;

/// The spec of the request's gate, if that is this user's. Another account's could name any file as its policy.
pub fn own_spec(request: &Request) -> Option<GateSpec> {
    let dir = to_path(&request.gate.0);
    let is_own = dir.join(SPEC_FILE).metadata().is_ok_and(|metadata| metadata.uid() == Uid::current().as_raw());
    GateSpec::read(&dir).ok().filter(|_| is_own && request.uid == Uid::current().as_raw())
}

pub fn rules(spec: &GateSpec, request: &Request) -> Result<Vec<Table>> {
    ensure!(!request.commands.is_empty(), "it holds too many commands");
    let rule = |command: &shimgate_gate::approval::Command| {
        let argv = command.argv.iter().map(|word| Some(word.as_ref()?.0.clone())).collect::<Option<Vec<_>>>();
        let argv = argv.filter(|argv| !argv.is_empty()).context("part of it is a redirection, or is not known yet")?;
        let cwd = command.cwd.clone().unwrap_or_default().0;
        let serial = request.serial.clone().map(|serial| serial.0);
        narrowest_rule(&spec.policy_spec, &Stopped { argv, cwd, serial })?.map_err(|why| anyhow!(why))
    };
    request.commands.iter().map(rule).collect()
}

pub fn write(spec: &GateSpec, rules: &[Table]) -> Result<()> {
    edit::add(&spec.policy_spec, Layer::User, rules).map(drop)
}
