//! All that a gate is made from: its policy, and which tools it links.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use shimgate_gate::{Variables, layout, to_path, to_text};

use super::{PolicyOptions, PolicySpec};
use crate::disk::files::absolute;
use crate::gates::{links, registry, sdk};

/// The file in which a gate keeps its spec. Unlike the snapshot, every release can read it.
pub const SPEC_FILE: &str = "gate.json";
const SPEC_VERSION: u32 = 1;

#[derive(Clone, Debug, Default)]
pub struct GateOptions {
    pub policy: PolicyOptions,
    /// If this is given, only these tools are linked.
    pub tools: Option<Vec<String>>,
    /// These tools are left ungated.
    pub except: Vec<String>,
    pub android_sdk: Option<PathBuf>,
    /// Whether approval is asked for on the caller's terminal.
    pub asks_here: bool,
}

impl From<PolicyOptions> for GateOptions {
    fn from(policy: PolicyOptions) -> GateOptions {
        GateOptions { policy, ..GateOptions::default() }
    }
}

/// A shared gate is named by a hash of this, so the fields keep their names and their order.
#[derive(Serialize, Deserialize)]
pub struct GateSpec {
    version: u32,
    #[serde(rename = "recipe")]
    pub policy_spec: PolicySpec,
    pub real_path: Vec<String>,
    pub tools: Option<Vec<String>>,
    pub except: Vec<String>,
    pub android_sdk: Option<String>,
    #[serde(default)]
    pub asks_here: bool,
    #[serde(default)]
    pub is_supervised: bool,
}

impl GateOptions {
    pub fn spec(&self) -> Result<GateSpec> {
        let real_path = real_path()?;
        let android_sdk = self.android_sdk.as_deref().map(sdk::locate).transpose()?;
        Ok(GateSpec {
            version: SPEC_VERSION,
            policy_spec: self.policy.policy_spec()?,
            real_path,
            tools: self.tools.clone(),
            except: self.except.clone(),
            android_sdk,
            asks_here: self.asks_here,
            is_supervised: false,
        })
    }
}

/// The directories of this process's PATH, absolute and each only once.
fn real_path() -> Result<Vec<String>> {
    let mut directories = Vec::new();
    for directory in registry::search_path() {
        if directory.as_os_str().is_empty() {
            continue;
        }
        let directory = absolute(&directory.components().collect::<PathBuf>())?;
        if !directories.contains(&directory) {
            directories.push(directory);
        }
    }
    ensure!(!directories.is_empty(), "PATH is empty, so there are no tools to gate");
    Ok(directories)
}

impl GateSpec {
    pub fn read(dir: &Path) -> Result<GateSpec> {
        let bytes = fs::read(dir.join(SPEC_FILE)).with_context(|| format!("{} is not a gate", dir.display()))?;
        let spec: GateSpec = serde_json::from_slice(&bytes)
            .with_context(|| format!("{} is damaged; make the gate again", dir.join(SPEC_FILE).display()))?;
        ensure!(spec.version <= SPEC_VERSION, "{} was made by a later version of shimgate", dir.display());
        Ok(spec)
    }

    /// The first program called `tool` on the PATH that the gate stands in for.
    pub fn on_real_path(&self, tool: &str) -> Option<PathBuf> {
        self.real_path.iter().map(|directory| to_path(directory).join(tool)).find(|path| links::is_program(path))
    }

    /// The value of PATH inside the gate in `dir`.
    pub fn search_path(&self, dir: &Path) -> String {
        let mut directories = vec![to_text(dir.join(layout::BIN))];
        if self.tools.is_some() {
            directories.extend_from_slice(&self.real_path);
        }
        directories.join(":")
    }

    /// Points a child's variables at the gate in `dir`.
    pub fn enter(&self, dir: &Path, run: &str, variables: &mut Variables) {
        variables.set("PATH", &self.search_path(dir));
        variables.set(layout::RUN_VARIABLE, run);
        if self.android_sdk.is_some() {
            let mirror = to_text(sdk::mirror_path(dir));
            variables.set("ANDROID_HOME", &mirror);
            variables.set("ANDROID_SDK_ROOT", &mirror);
        }
    }
}
