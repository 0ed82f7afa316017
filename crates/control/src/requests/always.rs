//! The answer "always": a rule in the user layer for each command that the request showed.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::Uid;
use shimgate_gate::approval::{Command, Request};
use shimgate_gate::to_path;
use toml_edit::Table;

use crate::policy::suggest::{Stopped, narrowest_rule};
use crate::spec::{GateSpec, SPEC_FILE};

/// The spec of the request's gate, if that is this user's. Another account's could name any file as its policy.
pub fn editable_spec(request: &Request) -> Option<GateSpec> {
    let uid = Uid::current().as_raw();
    let dir = to_path(&request.gate);
    let is_ours = request.uid == uid && dir.join(SPEC_FILE).metadata().is_ok_and(|metadata| metadata.uid() == uid);
    if is_ours { GateSpec::read(&dir).ok() } else { None }
}

/// The narrowest rules that let the request's commands through. Nothing is written.
pub fn rules(spec: &GateSpec, request: &Request) -> Result<Vec<Table>> {
    ensure!(!request.commands.is_empty(), "it holds too many commands");
    let mut rules = Vec::new();
    for command in &request.commands {
        let stopped = Stopped {
            argv: words(command)?,
            cwd: command.cwd.as_deref().unwrap_or_default().to_owned(),
            serial: request.serial.as_deref().map(str::to_owned),
            workspaces: spec.policy_spec.workspaces.clone(),
        };
        rules.push(narrowest_rule(&spec.policy_spec, &stopped)?.map_err(|why| anyhow!(why))?);
    }
    Ok(rules)
}

/// A command's words, if a rule can spell all of them.
pub(super) fn words(command: &Command) -> Result<Vec<String>> {
    let argv: Option<Vec<String>> = command.argv.iter().map(|word| word.as_deref().map(str::to_owned)).collect();
    argv.filter(|argv| !argv.is_empty()).context("part of it is a redirection, or is not known yet")
}
