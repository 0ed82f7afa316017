//! Payloads as an agent would send them, made from its adapter. `gatectl doctor` shows them to a hook.

use serde_json::{Value, json};
use shimgate_compile::{Adapter, Tool};

pub fn command(adapter: &Adapter, cwd: &str, line: &str) -> Option<String> {
    first_with(adapter, cwd, |tool| &tool.command, line)
        .or_else(|| first_with(adapter, cwd, |tool| &tool.commands, line))
}

pub fn write(adapter: &Adapter, cwd: &str, path: &str) -> Option<String> {
    let patch = format!("*** Begin Patch\n*** Add File: {path}\n*** End Patch");
    first_with(adapter, cwd, |tool| &tool.write, path).or_else(|| first_with(adapter, cwd, |tool| &tool.patch, &patch))
}

/// A use of the first tool that has `keys`, with `text` there.
fn first_with(adapter: &Adapter, cwd: &str, keys: fn(&Tool) -> &String, text: &str) -> Option<String> {
    let (names, tool) = adapter.tools.iter().find(|(_, tool)| !keys(tool).is_empty())?;
    let mut input = Value::Null;
    set(&mut input, keys(tool), json!(text));
    let mut payload = Value::Null;
    set(&mut payload, &adapter.payload.input, input);
    set(&mut payload, &adapter.payload.tool, json!(names.split(' ').next()));
    set(&mut payload, &adapter.payload.cwd, json!(cwd));
    Some(payload.to_string())
}

/// Puts `new` under the first of `keys`.
fn set(value: &mut Value, keys: &str, new: Value) {
    let steps = keys.split(' ').take(1).flat_map(|key| key.split('.')).filter(|step| !step.is_empty());
    *steps.fold(value, |parent, step| &mut parent[step]) = new;
}
