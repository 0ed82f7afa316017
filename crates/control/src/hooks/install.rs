//! The hook in an agent's own settings, where it holds for every session.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use shimgate_compile::{Attach, Install, Template};
use shimgate_engine::text;
use shimgate_gate::to_path;

use super::template::{Marks, place};
use super::{MOST_BYTES, merge, switches};
use crate::BUILTIN;
use crate::disk::{files, input};
use crate::spec::PolicySpec;

/// Each file that is ours alone has this in its path or its text.
const SIGNATURE: &str = "shimgate";
/// How the line starts on which a plugin names its hook.
const PLUGINS_HOOK: &str = "const HOOK = ";

/// One agent's settings, as this process's variables place them.
pub struct Installer<'i> {
    agent: &'i str,
    policy_spec: &'i PolicySpec,
    pub install: Install,
}

/// A file that the agent reads, and our part of it.
pub struct Config {
    pub path: PathBuf,
    pub text: String,
    template: Template,
}

/// A hook that has been found in place.
pub struct Installed {
    pub path: PathBuf,
    /// Shell text.
    pub command: String,
    /// Whether it is as this release installs it. An earlier one may not be shown every tool.
    pub is_current: bool,
}

impl<'i> Installer<'i> {
    pub fn of(agent: &'i str, policy_spec: &'i PolicySpec) -> Option<Installer<'i>> {
        Some(Installer { agent, policy_spec, install: Install::of(BUILTIN, agent)? })
    }

    fn path(&self, usual: &str) -> PathBuf {
        to_path(&place(self.policy_spec, usual))
    }

    fn templates(&self) -> impl Iterator<Item = &Template> {
        let exists = |usual: &String| self.path(usual).exists();
        let is_read =
            move |file: &&Template| file.if_exists.iter().all(exists) && !file.unless_exists.iter().any(exists);
        self.install.files.iter().filter(is_read)
    }

    /// What has the agent start `argv` as its hook.
    pub fn configs(&self, argv: &[String]) -> Vec<Config> {
        let marks = Marks::of_hook(self.agent, argv);
        let config = |template: &Template| Config {
            path: self.path(&template.path),
            text: tidy(marks.fill(&template.text)),
            template: template.clone(),
        };
        self.templates().map(config).collect()
    }

    /// Gives the files that have changed. The plugin that a run may have left goes too.
    pub fn uninstall(&self) -> Result<Vec<PathBuf>> {
        let ways = Attach::all_of(BUILTIN, self.agent);
        let mut changed = Vec::new();
        for template in self.install.files.iter().chain(ways.iter().flat_map(|way| &way.lasting_files)) {
            let path = self.path(&template.path);
            let failed = || format!("{} was not changed; take the hook out by hand", path.display());
            if path.exists() && remove(template, &path).with_context(failed)? {
                changed.push(path);
            }
        }
        Ok(changed)
    }

    pub fn find(&self) -> Option<Installed> {
        self.templates().find_map(|template| {
            let path = self.path(&template.path);
            let text = read(&path).ok()?;
            let argv = hook_in(&text)?;
            let config = self.configs(&argv).into_iter().find(|config| config.path == path)?;
            let is_current = config.applied_to(&text).is_ok_and(|applied| applied == text);
            Some(Installed { command: text::quote_all(&argv), is_current, path })
        })
    }

    /// Says what keeps the agent from running its installed hook, if anything is known to.
    pub fn undone_by(&self) -> Option<String> {
        switches::first_set(&self.install.undone_by, self.policy_spec, &[])
    }
}

impl Config {
    fn applied_to(&self, old: &str) -> Result<String> {
        if !self.template.is_shared {
            ensure!(old.is_empty() || hook_in(old).is_some() || old.contains(SIGNATURE), "it is not shimgate's");
            return Ok(self.text.clone());
        }
        let old = if old.trim().is_empty() { "{}\n" } else { old };
        merge::add(old, self.template.has_comments, &serde_json::from_str(&self.text)?)
    }

    pub fn write(&self) -> Result<()> {
        let path = files::real(&self.path)?;
        let new = read(&path).and_then(|old| self.applied_to(&old));
        let failed = || format!("{} was not changed; add the output of --print-config by hand", path.display());
        replace(&path, &new.with_context(failed)?)
    }
}

/// JSON is laid out for people.
fn tidy(text: String) -> String {
    serde_json::from_str::<Value>(&text).map_or(text, |json| format!("{json:#}\n"))
}

pub(super) fn read(path: &Path) -> Result<String> {
    let bytes = if path.exists() { input::whole(path, MOST_BYTES)? } else { Vec::new() };
    String::from_utf8(bytes).context("it is not UTF-8")
}

fn replace(path: &Path, text: &str) -> Result<()> {
    let mode = path.metadata().map_or(0o600, |metadata| metadata.permissions().mode());
    files::replace(path, text.as_bytes(), mode)
}

/// Says whether the file had anything of ours.
fn remove(template: &Template, path: &Path) -> Result<bool> {
    let old = read(path)?;
    if !template.is_shared {
        if hook_in(&old).is_none() && !old.to_lowercase().contains(SIGNATURE) {
            return Ok(false);
        }
        fs::remove_file(path)?;
        let is_own =
            |directory: &&Path| directory.to_string_lossy().rsplit('/').take(2).any(|name| name.starts_with(SIGNATURE));
        // A directory that holds anything else stays.
        let _ = path.ancestors().skip(1).take_while(is_own).try_for_each(fs::remove_dir);
        return Ok(true);
    }
    if old.trim().is_empty() {
        return Ok(false);
    }
    let new = merge::remove(&old)?;
    if new == old {
        return Ok(false);
    }
    // What is left may only be what came with the hook, such as the format's version.
    let ours: Map<String, Value> = serde_json::from_str(&Marks::of_hook("", &[String::new()]).fill(&template.text))?;
    let rest = serde_json::from_str::<Map<String, Value>>(&new);
    let is_all_ours = rest.is_ok_and(|rest| rest.iter().all(|(key, value)| ours.get(key) == Some(value)));
    if is_all_ours && !path.is_symlink() {
        fs::remove_file(path)?;
    } else {
        replace(&files::real(path)?, &new)?;
    }
    Ok(true)
}

/// The words of the `gatectl hook` that the text of settings or of a plugin starts.
fn hook_in(text: &str) -> Option<Vec<String>> {
    if let Some(line) = text.lines().find_map(|line| line.strip_prefix(PLUGINS_HOOK)) {
        return serde_json::from_str(line.trim_end_matches(';')).ok();
    }
    let command = command_in(&merge::parse(text).ok()?)?;
    shimgate_engine::split(command.trim_end_matches(shimgate_engine::policy::hook::OR_DENY)).ok()
}

fn command_in(value: &Value) -> Option<String> {
    let is_command = |name: &str| matches!(name, "command" | "bash");
    match value {
        Value::Array(items) => items.iter().find_map(command_in),
        Value::Object(members) => members.iter().find_map(|(name, member)| match member {
            Value::String(text) => (is_command(name) && merge::runs_gatectl(text)).then(|| text.clone()),
            inner => command_in(inner),
        }),
        _ => None,
    }
}
