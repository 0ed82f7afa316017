//! `gatectl undo status` and `prune`: what the store keeps.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use shimgate_control::BUILTIN;
use shimgate_control::spec::PolicyOptions;
use shimgate_control::undo::{Backups, choose};
use shimgate_engine::policy::UndoPolicy;
use shimgate_gate::{Text, to_path};
use shimgate_undo::{Coverage, Workspace, count, size};

use super::shown_path;
use crate::ui::exit;
use crate::ui::output::{print_json, say, warn};

/// How many paths are named for one reason.
const MOST_NAMED: usize = 5;

/// Paths that a checkpoint lacks for one reason.
struct Gap {
    reason: &'static str,
    paths: Vec<String>,
    /// It is absent for trees that were not looked into.
    bytes: Option<u64>,
}

fn gaps(coverage: &Coverage) -> Vec<Gap> {
    let unsaved = coverage.unsaved.iter().map(|(why, files)| Gap {
        reason: why.reason(),
        paths: files.iter().map(|(path, _)| path.clone()).collect(),
        bytes: Some(files.iter().map(|(_, bytes)| bytes).sum()),
    });
    let left_out =
        coverage.left_out.iter().map(|(why, paths)| Gap { reason: why.reason(), paths: paths.clone(), bytes: None });
    unsaved.chain(left_out).collect()
}

/// The policy that the next command here would get. A gate with a policy file of its own may have given another.
fn policy(backups: &Backups) -> Result<UndoPolicy> {
    if let Some(gate) = &backups.gate {
        return Ok(gate.rulebook()?.undo()?);
    }
    let root = to_path(&backups.root);
    let options =
        PolicyOptions { workspaces: Vec::from_iter(root.is_dir().then_some(root)), ..PolicyOptions::default() };
    Ok(options.policy_spec()?.compile(BUILTIN, None)?.open(BUILTIN)?.undo()?)
}

pub fn run(backups: &Backups, json: bool) -> Result<u8> {
    let current = policy(backups)?;
    let listed = backups.list()?.backups;
    let workspace = backups.open()?;
    let coverage = workspace.as_ref().map(Workspace::coverage).unwrap_or_default();
    let last_used = workspace.map(|workspace| workspace.rules.policy.clone());
    let own_bytes = backups.store.usage_of(&backups.root).bytes;
    let all_bytes = backups.store.total_bytes();
    let trouble = backups.store.free_bytes().err();
    if json {
        let tree = |coverage: &Coverage| {
            let gap = |Gap { reason, paths, bytes }| json!({"reason": reason, "bytes": bytes, "paths": Vec::from_iter(paths.into_iter().map(Text))});
            json!({
                "root": Text(coverage.root.clone()), "committed": coverage.committed, "copied": coverage.copied,
                "copied_bytes": coverage.copied_bytes, "not_covered": Vec::from_iter(gaps(coverage).into_iter().map(gap)),
            })
        };
        print_json(&json!({
            "enabled": current.is_enabled, "workspace": Text(backups.root.clone()), "store": Text(backups.path.clone()),
            "backups": listed.len(), "bytes": own_bytes, "total_bytes": all_bytes, "max_size": current.max_size,
            "days": current.days, "max_file": current.max_file, "checkpoints": Vec::from_iter(coverage.iter().map(tree)),
        }))?;
        return Ok(exit::OK);
    }
    let limits = |policy: &UndoPolicy| {
        format!("at most {} and {}", binary_size(policy.max_size), count(policy.days as usize, "day"))
    };
    say(format!("workspace    {}", backups.root))?;
    say(if current.is_enabled {
        format!("undo         on, for {}", limits(&current))
    } else {
        "undo         OFF by policy".into()
    })?;
    if let Some(last) = last_used.filter(|last| limits(last) != limits(&current)) {
        say(format!("             the last command here ran under another policy: {}", limits(&last)))?;
    }
    say(format!("kept         {}, in {}", count(listed.len(), "backup"), size(own_bytes)))?;
    say(format!("store        {}, {} for all workspaces", backups.path, size(all_bytes)))?;
    if let (Some(error), None) = (trouble, &backups.gate) {
        warn(format!("the store cannot be written: {error}"));
    }
    if coverage.is_empty() && current.is_enabled {
        say("checkpoint   none: with no supervisor or hook, only what a judged command names is saved")?;
    }
    for coverage in &coverage {
        let Coverage { root, committed, copied, copied_bytes, .. } = coverage;
        say(format!(
            "checkpoint   {root}: {} copied ({}), {committed} held by git",
            count(*copied, "file"),
            size(*copied_bytes)
        ))?;
        for Gap { reason, paths, bytes } in gaps(coverage) {
            let mut named = Vec::from_iter(paths.iter().take(MOST_NAMED).map(|path| shown_path(path))).join(", ");
            named.extend((paths.len() > MOST_NAMED).then(|| format!(" and {} more", paths.len() - MOST_NAMED)));
            named.extend(bytes.map(|bytes| format!(", {}", size(bytes))));
            say(format!("not covered  {named}: {reason}"))?;
        }
    }
    say(
        "not covered  temp, devices, containers and remote systems; outside the workspace, all that no judged command names",
    )?;
    Ok(exit::OK)
}

/// A limit, in the units in which the defaults are given.
fn binary_size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

pub fn prune(backups: &Backups, names: &[String], before: Option<Timestamp>, is_everywhere: bool) -> Result<u8> {
    let before = before.map_or(i64::MAX, |time| time.as_nanosecond() as i64);
    let roots = if is_everywhere { backups.store.roots() } else { vec![backups.root.clone()] };
    let mut forgotten = 0;
    let mut freed = 0;
    for root in roots {
        let Some(mut workspace) = Workspace::existing(backups.host, &backups.store, &root)? else { continue };
        // On a full disk this fails, which is when pruning is needed most.
        let _ = workspace.settle();
        let ids = names.iter().map(|name| Ok(choose(&workspace, name)?.header.id)).collect::<Result<Vec<_>>>()?;
        let had = workspace.ids().len();
        freed += workspace.forget(&ids, before)?;
        forgotten += had - workspace.ids().len();
        if !workspace.running().is_empty() {
            warn(format!("what the commands that still run in {root} need is kept"));
        }
        workspace.remove_if_empty()?;
    }
    say(format!("forgot {}, and freed {}", count(forgotten, "backup"), size(freed)))?;
    Ok(exit::OK)
}
