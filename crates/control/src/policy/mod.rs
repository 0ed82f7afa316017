//! Writing, trusting and inspecting policy files.

pub mod changes;
pub mod edit;
pub mod inspect;
pub mod suggest;

use std::path::Path;

use anyhow::{Context, Result};
use shimgate_compile::{Origin, Source};
use shimgate_engine::Layer;
use shimgate_gate::to_path;

use crate::disk::files;
use crate::spec::{Homes, PolicySpec, trust};

pub const TEMPLATE: &str = include_str!("../../../../policies/template.toml");

/// The template, with `preset` chosen in it.
pub fn template(preset: Option<&str>) -> String {
    match preset {
        Some(name) => TEMPLATE.replace("# preset = \"dev_sandbox\"", &format!("preset = {}", toml_edit::value(name))),
        None => TEMPLATE.into(),
    }
}

/// Makes a policy file. An existing one is never replaced.
pub fn create(homes: &Homes, path: &Path, text: &str) -> Result<()> {
    changes::by_operator(homes, path, || {
        let staged = files::stage(&files::real(path)?, text.as_bytes(), 0o644)?;
        let made = staged.persist_noclobber(path).map_err(|refused| refused.error);
        made.map(drop).with_context(|| format!("cannot make {}", path.display()))
    })
}

/// Trusts the project's file as it is now, and gives those of its values that loosen the policy.
pub fn trust_project(policy_spec: &PolicySpec) -> Result<Vec<Origin>> {
    let path = policy_spec.project_policy();
    // What is shown, checked and recorded is one reading of the file, which the agent can edit.
    let source = Source::read(&to_path(&path))?;
    let mut loosening = policy_spec.compile_with(Layer::Project, &source, false)?.origins;
    loosening.retain(|origin| origin.ignored && origin.layer == Layer::Project);
    policy_spec.compile_with(Layer::Project, &source, true)?;
    trust::record(&policy_spec.homes, &path, Some(&source))?;
    Ok(loosening)
}

pub fn distrust_project(policy_spec: &PolicySpec) -> Result<()> {
    trust::record(&policy_spec.homes, &policy_spec.project_policy(), None)
}
