//! `gatectl hook --print-config`, `--install` and `--uninstall`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use shimgate_control::BUILTIN;
use shimgate_control::hooks::install::{Config, Installer};
use shimgate_control::spec::PolicySpec;
use shimgate_gate::to_text;

use crate::commands::options::PolicyArgs;
use crate::ui::exit;
use crate::ui::output::{say, warn};

pub fn print(agent: &str, options: &PolicyArgs) -> Result<u8> {
    let policy_spec = usable_policy_spec(options)?;
    for Config { path, text, .. } in installer(agent, &policy_spec)?.configs(&hook_words(agent, options)?) {
        warn(format!("add this to {}, or let `gatectl hook {agent} --install` merge it", path.display()));
        write!(io::stdout(), "{text}")?;
    }
    Ok(exit::OK)
}

pub fn install(agent: &str, options: &PolicyArgs) -> Result<u8> {
    let policy_spec = usable_policy_spec(options)?;
    let installer = installer(agent, &policy_spec)?;
    let note = installer.install.note.as_ref().map(|note| format!("; {note}")).unwrap_or_default();
    let configs = installer.configs(&hook_words(agent, options)?);
    configs.iter().try_for_each(Config::write)?;
    let paths = Vec::from_iter(configs.iter().map(|config| to_text(&config.path)));
    say(format!("added the hook to {}{note}", paths.join(" and ")))?;
    if let Some(switch) = installer.undone_by() {
        warn(format!("WARNING: {switch} switches it off"));
    }
    Ok(exit::OK)
}

pub fn uninstall(agent: &str, options: &PolicyArgs) -> Result<u8> {
    let policy_spec = options.policy_spec()?;
    let changed = installer(agent, &policy_spec)?.uninstall()?;
    for path in &changed {
        say(format!("took the hook out of {}", path.display()))?;
    }
    if changed.is_empty() {
        say(format!("{agent} has no hook of shimgate's, so nothing was changed"))?;
    }
    Ok(exit::OK)
}

fn installer<'i>(agent: &'i str, policy_spec: &'i PolicySpec) -> Result<Installer<'i>> {
    Installer::of(agent, policy_spec).with_context(|| format!("{agent} has no such hook"))
}

/// A hook whose policy does not compile would deny every command.
fn usable_policy_spec(options: &PolicyArgs) -> Result<PolicySpec> {
    let policy_spec = options.policy_spec()?;
    policy_spec.compile(BUILTIN, None)?;
    Ok(policy_spec)
}

fn hook_words(agent: &str, options: &PolicyArgs) -> Result<Vec<String>> {
    Ok([vec![to_text(std::env::current_exe()?), "hook".into(), agent.into()], options.words()?].concat())
}
