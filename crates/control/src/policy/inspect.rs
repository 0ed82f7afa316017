//! What a policy comes to, and what is wrong with it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use shimgate_compile::{LayerFile, Origin, Source};
use shimgate_engine::policy::{Place, ShellMode};
use shimgate_engine::{Effect, Layer, Level, Marks};

use crate::BUILTIN;
use crate::spec::PolicySpec;

/// The policy that `policy_spec` comes to.
#[derive(Serialize)]
pub struct Resolved {
    pub preset: String,
    pub digest: String,
    pub layers: Vec<LayerView>,
    pub effects: BTreeMap<Level, Vec<Effect>>,
    pub workspaces: Vec<String>,
    pub jails: Vec<String>,
    pub environment: &'static str,
    pub device_shell: ShellMode,
    pub log: String,
    pub values: Vec<Origin>,
}

#[derive(Serialize)]
pub struct LayerView {
    pub layer: Layer,
    pub file: String,
    pub trusted: bool,
}

pub fn resolve(policy_spec: &PolicySpec) -> Result<Resolved> {
    let compiled = policy_spec.compile(BUILTIN, None)?;
    let policy = compiled.open(BUILTIN)?.policy;
    let mut effects = BTreeMap::<Level, Vec<Effect>>::new();
    for &effect in Effect::ALL {
        effects.entry(policy.preset.level(effect, Marks::NONE)).or_default().push(effect);
    }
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
        log: policy_spec.log_place(),
        values: compiled.origins,
    })
}

/// What a check of valid policy files found.
pub struct Lint {
    pub rules: usize,
    pub warnings: Vec<String>,
}

/// Checks each of `files` alone or, if there are none, every layer in force.
pub fn lint(policy_spec: &PolicySpec, files: &[PathBuf]) -> Result<Lint> {
    let mut origins = if files.is_empty() { policy_spec.compile(BUILTIN, None)?.origins } else { Vec::new() };
    for file in files {
        origins.extend(policy_spec.compile_alone(Source::read(file)?)?.origins);
    }
    let mut warnings = Vec::new();
    for origin in &origins {
        if let Some(warning) = &origin.warning {
            warnings.push(format!("{}: {warning}", origin.place));
        }
    }
    for origin in origins.iter().filter(|origin| origin.ignored) {
        warnings.push(format!("{}: `{}` would loosen the policy, and is ignored", origin.place, origin.key));
    }
    Ok(Lint { rules: origins.iter().filter(|origin| origin.key == "rule").count(), warnings })
}
