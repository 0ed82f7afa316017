//! The answer "always": a rule in the user layer for each command that the request showed.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::Uid;
use shimgate_engine::Layer;
use shimgate_gate::approval::{Command, Request};
use shimgate_gate::to_path;
use toml_edit::Table;

use crate::gates::{lasting, registry};
use crate::policy::edit;
use crate::policy::suggest::{Kind, Stopped, narrowest_rules};
use crate::spec::{GateSpec, PolicySpec, SPEC_FILE};

/// The spec of the request's gate, if that is this user's. Another account's could name any file as its policy.
pub fn editable_spec(request: &Request) -> Option<GateSpec> {
    let uid = Uid::current().as_raw();
    let dir = to_path(&request.gate);
    let is_ours = request.uid == uid && dir.join(SPEC_FILE).metadata().is_ok_and(|metadata| metadata.uid() == uid);
    if is_ours { GateSpec::read(&dir).ok() } else { None }
}

/// The narrowest rules that let the request's commands through. Nothing is written.
pub fn rules(spec: &GateSpec, request: &Request) -> Result<Vec<Table>> {
    let mut rules = Vec::new();
    for stopped in calls(spec, request)? {
        rules.extend(narrowest_rules(&spec.policy_spec, &stopped)?.map_err(|why| anyhow!(why))?);
    }
    Ok(rules)
}

/// Adds `rules` to the user layer, and syncs the gates that use it. Gives the file's path.
pub fn add(policy_spec: &PolicySpec, rules: &[Table]) -> Result<String> {
    let path = edit::add(policy_spec, Layer::User, rules)?.path;
    let gates = registry::users_of(&policy_spec.homes, &path);
    let synced: Vec<_> = gates.iter().map(|gate| lasting::sync(gate)).collect();
    for (gate, outcome) in gates.iter().zip(synced) {
        outcome.with_context(|| format!("the rule is in {path}, but the gate {} is unchanged", gate.display()))?;
    }
    Ok(path)
}

/// The commands in the request that need the approval, or else its use of a tool.
pub(super) fn calls(spec: &GateSpec, request: &Request) -> Result<Vec<Stopped>> {
    let stopped = |argv, kind, cwd: &str| Stopped {
        argv,
        kind,
        cwd: cwd.to_owned(),
        serial: request.serial.as_deref().map(str::to_owned),
        workspaces: spec.policy_spec.workspaces.clone(),
    };
    if let Some(destination) = &request.connection {
        return Ok(vec![stopped(vec!["connect".into(), destination.to_string()], Kind::Connection, &request.cwd)]);
    } else if let Some(usage) = &request.tool {
        let words = request.argv.iter().map(|word| word.to_string()).collect();
        return Ok(vec![stopped(words, Kind::Tool(usage.clone()), &request.cwd)]);
    }
    ensure!(request.after.is_none(), "what it does depends on what its shell has run before");
    ensure!(!request.commands.is_empty(), "it holds too many commands");
    let of_command =
        |command: &Command| Ok(stopped(words(command)?, Kind::Command, command.cwd.as_deref().unwrap_or_default()));
    request.commands.iter().map(of_command).collect()
}

/// A command's words, if a rule can spell all of them.
fn words(command: &Command) -> Result<Vec<String>> {
    let argv: Option<Vec<String>> = command.argv.iter().map(|word| word.as_deref().map(str::to_owned)).collect();
    argv.filter(|argv| !argv.is_empty()).context("part of it is a redirection, or is not known yet")
}
