//! All that a policy is compiled from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use shimgate_compile::{Agent, Compiled, LayerFile, Moves, Setting, Source};
use shimgate_engine::path::{Files, is_within, join};
use shimgate_engine::table::Table;
use shimgate_engine::{Layer, Repository};
use shimgate_gate::{Machine, to_path, to_text};

use crate::agents::moves;
use crate::disk::files::absolute;
use crate::spec::{Homes, trust};
use crate::{BUILTIN, BadInput};

pub const PROJECT_FILE: &str = ".shimgate.toml";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicyOptions {
    pub preset: Option<String>,
    pub workspaces: Vec<PathBuf>,
    /// This file is the user layer, in place of the one in the config directory.
    pub policy: Option<PathBuf>,
    pub jails: Vec<PathBuf>,
    pub audit_log: Option<PathBuf>,
    pub audit_key: Option<PathBuf>,
    /// The socket of the daemon that holds the log, its key and approvals.
    pub server: Option<PathBuf>,
    /// The name of an agent's profile.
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

fn directory(option: &str, path: &Path) -> Result<String> {
    let real = path.canonicalize().with_context(|| format!("{option} {}", path.display()))?;
    ensure!(real.is_dir(), "{option} {}: it is not a directory", path.display());
    Ok(to_text(real))
}

fn directories(option: &str, paths: &[PathBuf]) -> Result<Vec<String>> {
    paths.iter().map(|path| directory(option, path)).collect()
}

/// The enclosing repository, or else `cwd`. A directory that holds the home is never one by default.
fn default_workspace(cwd: &str, home: &str) -> Option<String> {
    let files = Files::new(&Machine);
    let home = files.real(home);
    let root = Repository::around(&files, cwd).map(|repository| repository.root);
    root.into_iter().chain([cwd.to_owned()]).find(|directory| !is_within(&home, directory))
}

/// The name of the profile of the agent that is known as `name`.
fn profile_name(name: &str) -> Result<String, BadInput> {
    Ok(Agent::named(BUILTIN, name).map_err(BadInput::Usage)?.name)
}

impl PolicyOptions {
    pub fn policy_spec(&self) -> Result<PolicySpec> {
        let homes = Homes::find()?;
        let mut workspaces = directories("--workspace", &self.workspaces)?;
        let anchor = match workspaces.first() {
            Some(first) => first.clone(),
            None => {
                let cwd = Machine.cwd().context("the current directory has been deleted")?;
                workspaces.extend(default_workspace(&cwd, &homes.home));
                workspaces.first().cloned().unwrap_or(cwd)
            }
        };
        let key = self.audit_key.as_deref().map(absolute).transpose()?;
        Ok(PolicySpec {
            preset: self.preset.clone(),
            policy: self.policy.as_deref().map(absolute).transpose()?,
            jails: directories("--jail", &self.jails)?,
            log: self.audit_log.as_deref().map_or_else(|| Ok(homes.log(key.is_some())), absolute)?,
            agent: self.agent.as_deref().map(profile_name).transpose()?,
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

    /// The same for a call that was made in `cwd`, in a run that had `workspaces` if those are known.
    pub fn for_call(&self, cwd: &str, workspaces: &[String]) -> PolicySpec {
        let workspaces = match workspaces {
            [] if cwd.is_empty() || self.workspaces.iter().any(|root| is_within(cwd, root)) => return self.clone(),
            [] => Vec::from_iter(default_workspace(cwd, &self.homes.home)),
            known => known.to_vec(),
        };
        PolicySpec { anchor: workspaces.first().cloned().unwrap_or(cwd.to_owned()), workspaces, ..self.clone() }
    }

    /// Says so if there is no workspace.
    pub fn workspace_warning(&self) -> Option<String> {
        let warning = "there is no workspace, since the home directory and `/` never are one by default; start in a \
                       project, or give --workspace";
        self.workspaces.is_empty().then(|| warning.to_owned())
    }

    /// Says where the log is, for a person to read.
    pub fn log_place(&self) -> String {
        match &self.server {
            Some(socket) => format!("held by {socket}"),
            None => self.log.clone(),
        }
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
            // The file that `--policy` names is only the user layer, and has to exist.
            let applies = if is_named { layer == Layer::User } else { !is_absent };
            if applies && Some(layer) != left_out {
                let source = Source::read(&to_path(&path))?;
                let trusted = layer != Layer::Project || trust::is_trusted(&self.homes, &path, &source)?;
                layers.push(LayerFile { layer, source, trusted });
            }
        }
        Ok(layers)
    }

    /// The workspaces, with the other worktrees and the git directory of each that is a repository.
    fn workspaces_with_worktrees(&self) -> Vec<String> {
        let files = Files::new(&Machine);
        let mut workspaces = self.workspaces.clone();
        for root in &self.workspaces {
            let Some(repository) = Repository::around(&files, root) else { continue };
            if repository.root != *root {
                continue;
            }
            workspaces
                .extend(repository.worktrees(&files).into_iter().filter(|root| !is_within(&self.homes.home, root)));
            if to_path(&repository.common_dir).join("objects").is_dir() {
                workspaces.push(repository.common_dir);
            }
        }
        workspaces.dedup();
        workspaces
    }

    /// `gate` is the directory of the gate that the policy is for.
    fn setting(&self, layers: Vec<LayerFile>, gate: Option<&str>) -> Setting {
        let mut temp = Vec::from_iter(self.homes.temp.clone());
        if let Ok(Some(agent)) = self.agent() {
            temp.extend(agent.scratch.iter().map(|path| Agent::fill(path, &self.homes.home)));
        }
        let mut protected = self.homes.protected();
        protected.push(self.user_policy());
        protected.extend(self.server.clone());
        protected.extend(gate.map(str::to_owned));
        Setting {
            preset: self.preset.clone(),
            layers,
            anchor: self.anchor.clone(),
            workspaces: self.workspaces_with_worktrees(),
            home: self.homes.home.clone(),
            temp,
            jails: self.jails.clone(),
            protected,
            log: self.log.clone(),
            keys: Vec::from_iter(self.key.clone()),
            backups: self.homes.backups(),
            chosen_workspaces: self.workspaces.clone(),
            secrets: moves::credentials(&self.moves),
            gate: gate.map(str::to_owned),
        }
    }

    /// The setting with the policy files as they are now.
    pub(crate) fn setting_now(&self, gate: Option<&str>) -> Result<Setting> {
        Ok(self.setting(self.layers()?, gate))
    }

    pub fn compile(&self, catalog: Table, gate: Option<&str>) -> Result<Compiled> {
        Ok(shimgate_compile::compile(catalog, &self.setting_now(gate)?, &Machine)?)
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

/// Says how many values of a project file do not count yet, if there are any.
pub fn untrusted_warning(compiled: &Compiled) -> Option<String> {
    let ignored: Vec<_> = compiled.origins.iter().filter(|origin| origin.ignored).collect();
    Some(format!(
        "{}: ignoring {} setting(s) that would loosen the policy; see `gatectl policy show` and `gatectl policy trust`",
        ignored.first()?.place,
        ignored.len()
    ))
}
