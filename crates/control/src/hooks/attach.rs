//! Gives an agent the gate's hook for one run, by its arguments and variables. The user's settings stay as they are.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::Value;
use sha2::{Digest, Sha256};
use shimgate_compile::{Agent, Attach, Settings, Template};
use shimgate_engine::policy::hook;
use shimgate_gate::{Variables, to_path, to_text};

use super::template::{Marks, place};
use super::{install, merge, switches};
use crate::BUILTIN;
use crate::disk::files;
use crate::gates::short_hash;
use crate::spec::PolicySpec;

/// The directory in a gate that has a directory for each attachment's files.
const ATTACHMENTS: &str = "gate-hook.d";

const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// What has become of a run's hook.
#[derive(Clone, Debug, PartialEq)]
pub enum Attachment {
    Attached,
    /// It is attached, and the agent will not run it because of this.
    Undone(String),
    /// The agent takes its hook by an argument, and the command does not show where that goes.
    OutOfReach,
    /// The agent only takes a hook from its settings.
    NoWay,
    /// The command starts no session, or the operator wants no hook.
    NotWanted,
}

/// The words and variables that a run starts its program with.
pub struct Start<'s> {
    pub argv: &'s mut Vec<String>,
    pub variables: &'s mut Variables,
}

/// Makes the link by which the gate in `dir` is its own hook.
pub(crate) fn link(dir: &Path) -> Result<()> {
    let link = dir.join(hook::PROGRAM);
    let gatectl = std::env::current_exe()?;
    if link.read_link().is_ok_and(|old| old == gatectl) {
        return Ok(());
    }
    let staged = link.with_extension("new");
    let _ = fs::remove_file(&staged);
    symlink(gatectl, &staged)
        .and_then(|()| fs::rename(staged, &link))
        .with_context(|| format!("cannot make {}", link.display()))
}

/// What would become of the hook in a run that starts the agent by its name alone.
pub(crate) fn outlook(agent: &str, policy_spec: &PolicySpec) -> Attachment {
    let ways = Attach::all_of(BUILTIN, agent);
    let Some(way) = ways.first() else { return Attachment::NoWay };
    switches::first_set(&way.undone_by, policy_spec, &[]).map_or(Attachment::Attached, Attachment::Undone)
}

pub fn attach(agent: &Agent, policy_spec: &PolicySpec, gate: &Path, start: Start) -> Result<Attachment> {
    let ways = Attach::all_of(BUILTIN, &agent.name);
    let at = agent.arguments_at(BUILTIN, start.argv);
    let Some(way) = ways.iter().find(|way| way.arguments.is_empty() || at.is_some()) else {
        return Ok(if ways.is_empty() { Attachment::NoWay } else { Attachment::OutOfReach });
    };
    let mut own = at.map(|at| start.argv.split_off(at)).unwrap_or_default();
    if own.first().is_some_and(|first| way.not_before.contains(first)) {
        start.argv.append(&mut own);
        return Ok(Attachment::NotWanted);
    }
    let program = to_text(gate.join(hook::PROGRAM));
    let mut marks = Marks::of_hook(&agent.name, std::slice::from_ref(&program));
    for (name, template) in &way.hashes {
        marks.add(name, hex::encode(Sha256::digest(marks.fill(template))));
    }
    let theirs = way.settings.as_ref().map(|settings| Theirs::find(settings, policy_spec, &mut own)).transpose()?;
    write_files(way, theirs, gate, &mut marks)?;
    for file in &way.lasting_files {
        write(&files::real(&to_path(&place(policy_spec, &file.path)))?, &marks.fill(&file.text))?;
    }

    start.variables.set(hook::VARIABLE, &program);
    for (name, value) in &way.variables {
        start.variables.set(name, &marks.fill(value));
    }
    for (name, item) in &way.lists {
        let old = std::env::var_os(name).map(to_text).filter(|old| !old.is_empty());
        start.variables.set(name, &Vec::from_iter(old.into_iter().chain([marks.fill(item)])).join(":"));
    }
    let switch = switches::first_set(&way.undone_by, policy_spec, &own);
    start.argv.extend(way.arguments.iter().map(|argument| marks.fill(argument)).chain(own));
    Ok(switch.map_or(Attachment::Attached, Attachment::Undone))
}

/// The directory is named after all that it is made from, so that runs with other settings leave it alone.
fn write_files(way: &Attach, theirs: Option<Theirs>, gate: &Path, marks: &mut Marks) -> Result<()> {
    let name = short_hash(format!("{:?} {theirs:?}", way.arguments).as_bytes());
    let directory = gate.join(ATTACHMENTS).join(name);
    marks.add("DIRECTORY", to_text(&directory));
    marks.add("DIRECTORY_URL", format!("file://{}", percent_encode(directory.as_os_str().as_encoded_bytes(), IN_URL)));
    for Template { path, text, .. } in &way.files {
        write(&directory.join(path), &marks.fill(text))?;
    }
    let (Some(settings), Some(theirs)) = (&way.settings, theirs) else { return Ok(()) };
    let mut merged = theirs.value;
    overlay(&mut merged, serde_json::from_str(&marks.fill(&settings.text))?);
    let file = directory.join(&settings.name);
    write(&file, &merged.to_string())?;
    if settings.has_siblings {
        link_siblings(theirs.file.as_deref(), &directory)?;
    }
    marks.add("SETTINGS", merged.to_string());
    marks.add("SETTINGS_FILE", to_text(file));
    Ok(())
}

fn write(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    files::replace(path, text.as_bytes(), 0o600)
}

/// Lists get our items after theirs, and any other value of ours takes the place of theirs.
fn overlay(theirs: &mut Value, ours: Value) {
    match (theirs, ours) {
        (Value::Object(theirs), Value::Object(ours)) => {
            ours.into_iter().for_each(|(key, value)| overlay(theirs.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(theirs), Value::Array(ours)) => theirs.extend(ours),
        (theirs, ours) => *theirs = ours,
    }
}

fn link_siblings(file: Option<&Path>, directory: &Path) -> Result<()> {
    let siblings = file.and_then(|file| fs::read_dir(file.parent()?).ok()).into_iter().flatten().flatten();
    for sibling in siblings.filter(|sibling| Some(&*sibling.path()) != file) {
        match symlink(sibling.path(), directory.join(sibling.file_name())) {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}

/// The user's settings, which ours would otherwise take the place of.
#[derive(Debug, Default)]
struct Theirs {
    value: Value,
    file: Option<PathBuf>,
}

impl Theirs {
    /// Takes the option that gives them out of `arguments`.
    fn find(settings: &Settings, policy_spec: &PolicySpec, arguments: &mut Vec<String>) -> Result<Theirs> {
        let by_option = settings.option.as_deref().and_then(|option| take_option(option, arguments));
        let by_variable =
            || std::env::var_os(settings.variable.as_ref()?).map(to_text).filter(|value| !value.is_empty());
        let is_named = by_option.is_some();
        let usual = || settings.usual.as_ref().map(|usual| place(policy_spec, usual));
        let Some(given) = by_option.or_else(by_variable).or_else(usual) else { return Ok(Theirs::default()) };
        if given.trim_start().starts_with('{') {
            return Ok(Theirs {
                value: merge::parse(&given).context("the agent's settings cannot be read")?,
                file: None,
            });
        }
        let mut file = std::path::absolute(to_path(&given))?;
        if file.is_dir() {
            file.push(&settings.name);
        }
        ensure!(!is_named || file.exists(), "the agent's settings {} do not exist", file.display());
        let value = install::read(&file).and_then(|text| merge::parse(&text));
        let failed = || format!("cannot add the hook to the settings {}; mend them, or give --no-hook", file.display());
        Ok(Theirs { value: value.with_context(failed)?, file: Some(file) })
    }
}

/// Removes each use of `option`, and gives the value of the last.
fn take_option(option: &str, arguments: &mut Vec<String>) -> Option<String> {
    let mut value = None;
    let mut at = 0;
    while at < arguments.len() && arguments[at] != "--" {
        if arguments[at] == option && at + 1 < arguments.len() {
            value = arguments.drain(at..at + 2).next_back();
        } else if let Some(joined) = arguments[at].strip_prefix(option).and_then(|rest| rest.strip_prefix('=')) {
            value = Some(joined.to_owned());
            arguments.remove(at);
        } else {
            at += 1;
        }
    }
    value
}
