//! The gate options, and from them all that a policy is compiled from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use shimgate_compile::{Agent, Compiled, LayerFile, Moves, Setting, Source};
use shimgate_engine::path::{Files, is_within, join};
use shimgate_engine::table::Table;
use shimgate_engine::{Layer, Repository};
use shimgate_gate::{Machine, to_path, to_text};

use crate::homes::Homes;
use crate::{exit, moves, trust};

/// The catalog, the presets and the other built-in data.
pub const BUILTIN: Table = Table(include_bytes!(concat!(env!("OUT_DIR"), "/builtin")));
pub const PROJECT_FILE: &str = ".shimgate.toml";

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Gate options")]
pub struct GateOptions {
    /// read_only, ops_safe, dev_sandbox (the default), ci_build, ci_deploy, ci_admin or danger_zone
    #[arg(long, value_name = "NAME")]
    pub preset: Option<String>,
    /// Where writing is routine; may repeat [default: the enclosing repository, else the current directory]
    #[arg(long, value_name = "DIR")]
    pub workspace: Vec<PathBuf>,
    /// The user layer, in place of the one in the config directory
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Deny every command that names a path outside DIR; may repeat
    #[arg(long, value_name = "DIR")]
    pub jail: Vec<PathBuf>,
    /// The log to append to [default: under the state directory]
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,
    /// Seal the log with HMAC-SHA256 under the key in FILE
    #[arg(long, value_name = "FILE")]
    pub audit_key: Option<PathBuf>,
    /// Leave the log, its key and approvals to the `gatectl serve` on this socket
    #[arg(long, value_name = "SOCKET", conflicts_with_all = ["audit_log", "audit_key"])]
    pub server: Option<PathBuf>,
    /// Use this agent's profile: claude, codex, gemini or opencode [default: by the program that `run` starts]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
}

/// The options with their defaults filled in. A gate keeps it, so that `sync` can compile its policy again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicySpec {
    pub homes: Homes,
    preset: Option<String>,
    /// The first workspace, or the current directory if there is none.
    pub anchor: String,
    pub workspaces: Vec<String>,
    /// The user layer, if `--policy` named it.
    pub policy: Option<String>,
    jails: Vec<String>,
    pub log: String,
    pub key: Option<String>,
    pub server: Option<String>,
    pub agent: Option<String>,
    /// Where variables had moved any agent's files. It is left out if empty, since a gate is named by a hash of this.
    #[serde(default, skip_serializing_if = "Moves::is_empty")]
    pub moves: Moves,
}

pub fn absolute(path: &Path) -> Result<String> {
    Ok(to_text(std::path::absolute(path).with_context(|| format!("cannot use the path `{}`", path.display()))?))
}

fn directory(option: &str, path: &Path) -> Result<String> {
    let real = path.canonicalize().with_context(|| format!("{option} {}", path.display()))?;
    ensure!(real.is_dir(), "{option} {}: it is not a directory", path.display());
    Ok(to_text(real))
}

impl GateOptions {
    /// The options as words that mean the same in any directory.
    pub fn words(&self) -> Result<Vec<String>> {
        let lists = [
            ("--workspace", &self.workspace[..]),
            ("--policy", self.policy.as_slice()),
            ("--jail", &self.jail),
            ("--audit-log", self.audit_log.as_slice()),
            ("--audit-key", self.audit_key.as_slice()),
            ("--server", self.server.as_slice()),
        ];
        let mut words = Vec::from_iter(self.preset.iter().flat_map(|name| ["--preset".into(), name.clone()]));
        for (option, path) in lists.iter().flat_map(|(option, paths)| paths.iter().map(move |path| (option, path))) {
            words.extend([option.to_string(), absolute(path)?]);
        }
        Ok(words)
    }

    pub fn policy_spec(&self) -> Result<PolicySpec> {
        let homes = Homes::find()?;
        let files = Files::new(&Machine);
        let mut workspaces =
            self.workspace.iter().map(|path| directory("--workspace", path)).collect::<Result<Vec<_>>>()?;
        let anchor = match workspaces.first() {
            Some(first) => first.clone(),
            None => {
                let cwd = Machine.cwd().context("the current directory has been deleted")?;
                let holds_home = |path: &String| is_within(&files.real(&homes.home), path);
                let root = Repository::around(&files, &cwd).map(|repository| repository.root);
                workspaces.extend([root, Some(cwd.clone())].into_iter().flatten().find(|path| !holds_home(path)));
                workspaces.first().cloned().unwrap_or(cwd)
            }
        };
        let key = self.audit_key.as_deref().map(absolute).transpose()?;
        Ok(PolicySpec {
            preset: self.preset.clone(),
            policy: self.policy.as_deref().map(absolute).transpose()?,
            jails: self.jail.iter().map(|path| directory("--jail", path)).collect::<Result<_>>()?,
            log: self.audit_log.as_deref().map_or_else(|| Ok(homes.log(key.is_some())), absolute)?,
            agent: self
                .agent
                .as_ref()
                .map(|name| Agent::named(BUILTIN, name).map(|agent| agent.name).map_err(exit::usage))
                .transpose()?,
            server: self.server.as_deref().map(absolute).transpose()?,
            moves: moves::find(&homes.home)?,
            homes,
            anchor,
            workspaces,
            key,
        })
    }
}

impl PolicySpec {
    /// The agent's profile, with its paths already moved.
    pub fn agent(&self) -> Result<Option<Agent>> {
        let Some(name) = &self.agent else { return Ok(None) };
        let agent = Agent::named(BUILTIN, name).map_err(anyhow::Error::msg)?;
        Ok(Some(agent.moved(&self.moves)))
    }

    pub fn user_policy(&self) -> String {
        self.policy.clone().unwrap_or_else(|| self.homes.user_policy())
    }

    pub fn project_policy(&self) -> String {
        join(&self.anchor, PROJECT_FILE)
    }

    /// The policy files that exist, in the order in which they apply.
    pub fn layers(&self) -> Result<Vec<LayerFile>> {
        self.layers_but(None)
    }

    fn layers_but(&self, left_out: Option<Layer>) -> Result<Vec<LayerFile>> {
        let base = self.homes.base_policies.iter().map(|path| (Layer::Base, path.clone()));
        let mut layers = Vec::from_iter(self.agent()?.map(|agent| agent.layer()));
        for (layer, path) in base.chain([(Layer::Project, self.project_policy()), (Layer::User, self.user_policy())]) {
            let is_absent = to_path(&path)
                .symlink_metadata()
                .is_err_and(|error| error.kind() != std::io::ErrorKind::PermissionDenied);
            let is_named = self.policy.as_ref() == Some(&path);
            if Some(layer) != left_out && (layer == Layer::User && is_named || !is_absent && !is_named) {
                let source = Source::read(&to_path(&path))?;
                let trusted = layer != Layer::Project || trust::is_trusted(&self.homes, &path, &source)?;
                layers.push(LayerFile { layer, source, trusted });
            }
        }
        Ok(layers)
    }

    /// `gate` is the directory of the gate that the policy is for.
    fn setting(&self, layers: Vec<LayerFile>, gate: Option<&str>) -> Setting {
        let files = Files::new(&Machine);
        let mut workspaces = self.workspaces.clone();
        for repository in self
            .workspaces
            .iter()
            .filter_map(|root| Repository::around(&files, root).filter(|found| found.root == *root))
        {
            workspaces
                .extend(repository.worktrees(&files).into_iter().filter(|root| !is_within(&self.homes.home, root)));
            workspaces.extend(Some(repository.common_dir).filter(|common| to_path(common).join("objects").is_dir()));
        }
        workspaces.dedup();
        let scratch = self.agent().ok().flatten().map(|agent| agent.scratch).unwrap_or_default();
        Setting {
            preset: self.preset.clone(),
            layers,
            anchor: self.anchor.clone(),
            workspaces,
            home: self.homes.home.clone(),
            temp: self
                .homes
                .temp
                .iter()
                .cloned()
                .chain(scratch.iter().map(|path| Agent::fill(path, &self.homes.home)))
                .collect(),
            jails: self.jails.clone(),
            protected: self
                .homes
                .protected()
                .into_iter()
                .chain([self.user_policy()])
                .chain(self.server.clone())
                .chain(gate.map(str::to_owned))
                .collect(),
            log: self.log.clone(),
            keys: Vec::from_iter(self.key.clone()),
            secrets: moves::credentials(&self.moves),
            gate: gate.map(str::to_owned),
        }
    }

    pub fn compile(&self, catalog: Table, gate: Option<&str>) -> Result<Compiled> {
        Ok(shimgate_compile::compile(catalog, &self.setting(self.layers()?, gate), &Machine)?)
    }

    /// The policy as it would be with `source` as the file of `layer`.
    pub fn compile_with(&self, layer: Layer, source: &Source, trusted: bool) -> Result<Compiled> {
        let mut layers = self.layers_but(Some(layer))?;
        layers.push(LayerFile { layer, source: source.clone(), trusted });
        layers.sort_by_key(|file| file.layer);
        Ok(shimgate_compile::compile(BUILTIN, &self.setting(layers, None), &Machine)?)
    }

    /// The policy with `source` as its only layer.
    pub fn compile_alone(&self, source: Source) -> Result<Compiled> {
        let layers = vec![LayerFile { layer: Layer::User, source, trusted: true }];
        Ok(shimgate_compile::compile(BUILTIN, &self.setting(layers, None), &Machine)?)
    }
}
