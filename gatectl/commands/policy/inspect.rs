//! `gatectl policy lint` and `show`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use shimgate_compile::{LayerFile, Origin, Source};
use shimgate_control::BUILTIN;
use shimgate_control::spec::PolicySpec;
use shimgate_engine::policy::{Place, ShellMode};
use shimgate_engine::text::printable;
use shimgate_engine::{Effect, Layer, Level, Marks};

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
    let policy_spec = args.options.policy_spec()?;
    let mut out = io::stdout().lock();
    let mut origins = if args.files.is_empty() { policy_spec.compile(BUILTIN, None)?.origins } else { Vec::new() };
    for file in &args.files {
        origins.extend(policy_spec.compile_alone(Source::read(file)?)?.origins);
    }
    let mut warnings: Vec<String> =
        origins.iter().filter_map(|origin| Some(format!("{}: {}", origin.place, origin.warning.as_ref()?))).collect();
    let ignored = origins.iter().filter(|origin| origin.ignored);
    warnings.extend(
        ignored.map(|origin| format!("{}: `{}` would loosen the policy, and is ignored", origin.place, origin.key)),
    );
    warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", printable(warning)))?;
    writeln!(
        out,
        "valid: {} rule(s), {} warning(s)",
        origins.iter().filter(|origin| origin.key == "rule").count(),
        warnings.len()
    )?;
    Ok(if args.strict && !warnings.is_empty() { exit::DENIED } else { exit::OK })
}

/// The policy that `policy_spec` comes to.
#[derive(Serialize)]
pub struct Resolved {
    preset: String,
    digest: String,
    layers: Vec<LayerView>,
    effects: BTreeMap<Level, Vec<Effect>>,
    workspaces: Vec<String>,
    jails: Vec<String>,
    environment: &'static str,
    device_shell: ShellMode,
    log: String,
    values: Vec<Origin>,
}

#[derive(Serialize)]
struct LayerView {
    layer: Layer,
    file: String,
    trusted: bool,
}

pub fn resolve(policy_spec: &PolicySpec) -> Result<Resolved> {
    let compiled = policy_spec.compile(BUILTIN, None)?;
    let (policy, mut effects) = (compiled.open(BUILTIN)?.policy, BTreeMap::<Level, Vec<Effect>>::new());
    Effect::ALL
        .iter()
        .for_each(|&effect| effects.entry(policy.preset.level(effect, Marks::NONE)).or_default().push(effect));
    let view = |file: LayerFile| LayerView { layer: file.layer, file: file.source.name, trusted: file.trusted };
    let workspaces = policy.places.roots.into_iter().filter(|(_, place)| *place == Place::Workspace);
    let jails = policy.places.jails.into_iter().filter(|(layer, _)| *layer == Layer::Jail);
    Ok(Resolved {
        preset: policy.preset.name,
        digest: policy.digest,
        layers: policy_spec.layers()?.into_iter().map(view).collect(),
        effects,
        workspaces: workspaces.map(|(root, _)| root).collect(),
        jails: jails.flat_map(|(_, roots)| roots).collect(),
        environment: if policy.environment.scrubs { "scrub" } else { "inherit" },
        device_shell: policy.device.shell,
        log: policy_spec.server.as_ref().map_or(policy_spec.log.clone(), |socket| format!("held by {socket}")),
        values: compiled.origins,
    })
}

pub fn show(args: ShowArgs) -> Result<u8> {
    let policy = resolve(&args.options.policy_spec()?)?;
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
    print_origins(policy.values.iter(), ", ignored")?;
    Ok(exit::OK)
}

pub fn print_origins<'o>(mut origins: impl Iterator<Item = &'o Origin>, if_ignored: &str) -> io::Result<()> {
    origins.try_for_each(|Origin { key, value, layer, place, ignored, .. }| {
        let line = format!("{key:17} {value:40}  ({layer}, {place}{})", if *ignored { if_ignored } else { "" });
        writeln!(io::stdout(), "{}", printable(&line))
    })
}
