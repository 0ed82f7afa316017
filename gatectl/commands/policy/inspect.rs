//! `gatectl policy lint` and `show`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use shimgate_compile::Origin;
use shimgate_control::policy::inspect::{self, LayerView, Lint};
use shimgate_engine::text::printable;

use crate::commands::options::PolicyArgs;
use crate::ui::exit;
use crate::ui::output::print_json;

#[derive(clap::Args)]
pub struct LintArgs {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// The files to check [default: every layer in force]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: PolicyArgs,
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: PolicyArgs,
}

pub fn lint(args: LintArgs) -> Result<u8> {
    let Lint { rules, warnings } = inspect::lint(&args.options.policy_spec()?, &args.files)?;
    let mut out = io::stdout().lock();
    for warning in &warnings {
        writeln!(out, "warning: {}", printable(warning))?;
    }
    writeln!(out, "valid: {rules} rule(s), {} warning(s)", warnings.len())?;
    Ok(if args.strict && !warnings.is_empty() { exit::DENIED } else { exit::OK })
}

pub fn show(args: ShowArgs) -> Result<u8> {
    let policy = inspect::resolve(&args.options.policy_spec()?)?;
    let mut out = io::stdout();
    if args.json {
        return Ok(print_json(&policy).map(|()| exit::OK)?);
    }
    let mut row = |name: &str, value: &str| writeln!(out, "{name:13} {}", printable(value));
    row("preset", &policy.preset)?;
    for (level, effects) in &policy.effects {
        row(&format!("  {level}"), &Vec::from_iter(effects.iter().map(|effect| effect.name())).join(" "))?;
    }
    policy.workspaces.iter().try_for_each(|root| row("workspace", root))?;
    policy.jails.iter().try_for_each(|root| row("jail", root))?;
    row("environment", policy.environment)?;
    row("device.shell", policy.device_shell.name())?;
    row("log", &policy.log)?;
    row("digest", &policy.digest)?;
    for LayerView { layer, file, trusted } in &policy.layers {
        row(
            &format!("{layer} layer"),
            &format!("{file}{}", if *trusted { "" } else { " (not trusted: it can only tighten)" }),
        )?;
    }
    writeln!(out)?;
    print_origins(&policy.values, ", ignored")?;
    Ok(exit::OK)
}

pub fn print_origins(origins: &[Origin], if_ignored: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for Origin { key, value, conditions, layer, place, ignored, .. } in origins {
        let line = format!("{key:17} {value:40}  ({layer}, {place}{})", if *ignored { if_ignored } else { "" });
        writeln!(out, "{}", printable(&line))?;
        for condition in conditions {
            writeln!(out, "{:19} {}", "", printable(condition))?;
        }
    }
    Ok(())
}
