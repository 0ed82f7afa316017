//! The hook's entry in an agent's own settings.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use shimgate_compile::{Agent, Hook};
use shimgate_control::BUILTIN;
use shimgate_control::disk::{files, input};
use shimgate_control::spec::PolicySpec;
use shimgate_engine::text;
use shimgate_gate::{to_path, to_text};

use super::{MOST_BYTES, merge};
use crate::commands::options::PolicyArgs;
use crate::ui::exit;
use crate::ui::output::warn;

pub fn print(agent: &str, hook: &Hook, options: &PolicyArgs) -> Result<u8> {
    let policy_spec = usable_policy_spec(options)?;
    warn(format!(
        "add this to {}, or let `gatectl hook {agent} --install` merge it",
        settings_file(hook, &policy_spec)
    ));
    let lists = entries(agent, hook, options)?.into_iter().map(|(event, entry)| (event.to_owned(), json!([entry])));
    writeln!(io::stdout(), "{:#}", json!({"hooks": Value::from_iter(lists)}))?;
    Ok(exit::OK)
}

pub fn install(agent: &str, hook: &Hook, options: &PolicyArgs) -> Result<u8> {
    let policy_spec = usable_policy_spec(options)?;
    let path = files::real(&to_path(&Agent::fill(&settings_file(hook, &policy_spec), &policy_spec.homes.home)))?;
    let entries = entries(agent, hook, options)?;
    let add = |settings: String, (event, entry): &(&str, Value)| merge::with_entry(&settings, hook, event, entry);
    let merged = read_settings(&path)
        .and_then(|settings| entries.iter().try_fold(settings, add))
        .with_context(|| format!("{} was not changed; add the output of --print-config by hand", path.display()))?;
    let mode = path.metadata().map_or(0o600, |metadata| metadata.permissions().mode());
    files::replace(&path, merged.as_bytes(), mode)?;
    let note = hook.note.as_ref().map(|note| format!("; {note}")).unwrap_or_default();
    writeln!(io::stdout(), "added the hook to {}{note}", path.display())?;
    Ok(exit::OK)
}

/// A hook whose policy does not compile would deny every command.
fn usable_policy_spec(options: &PolicyArgs) -> Result<PolicySpec> {
    let policy_spec = options.policy_spec()?;
    policy_spec.compile(BUILTIN, None)?;
    Ok(policy_spec)
}

/// The file that the agent reads, given this process's variables.
fn settings_file(hook: &Hook, policy_spec: &PolicySpec) -> String {
    policy_spec.moves.path(&hook.config).unwrap_or_else(|| hook.config.clone())
}

fn read_settings(path: &Path) -> Result<String> {
    let bytes = if path.exists() { input::whole(path, MOST_BYTES)? } else { Vec::new() };
    if bytes.trim_ascii().is_empty() {
        return Ok("{}\n".into());
    }
    String::from_utf8(bytes).context("it is not UTF-8")
}

/// Each event, with one element of the agent's list of hooks for it.
fn entries<'h>(agent: &str, hook: &'h Hook, options: &PolicyArgs) -> Result<Vec<(&'h str, Value)>> {
    let mut words = vec![to_text(std::env::current_exe()?), "hook".into(), agent.into()];
    words.extend(options.words()?);
    let entry = |command: String| json!({"matcher": hook.tool, "hooks": [{"type": "command", "command": command, "timeout": hook.timeout}]});
    let command = text::quote_all(&words);
    // Status 2 blocks the command in each of these agents, should gatectl be gone or crash.
    let before = (hook.event.as_str(), entry(format!("{command} || exit 2")));
    let after = hook.end_events.iter().map(|event| (event.as_str(), entry(command.clone())));
    Ok(std::iter::once(before).chain(after).collect())
}
