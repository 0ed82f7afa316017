//! Adds the hook's entries to the text of an agent's settings, or takes them out. The rest keeps its comments and layout.

use anyhow::{Context, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Map, Value};

/// Only what the agents read is accepted, since a hook in a file that they reject would never run.
fn syntax() -> ParseOptions {
    ParseOptions {
        allow_comments: true,
        allow_loose_object_property_names: false,
        allow_trailing_commas: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    }
}

/// Reads settings that may have comments and trailing commas.
pub(super) fn parse(settings: &str) -> Result<Value> {
    let root = CstRootNode::parse(settings, &ParseOptions { allow_trailing_commas: true, ..syntax() })?;
    Ok(root.to_serde_value().unwrap_or_default())
}

/// `settings` with all of `ours`, and with no other entry of ours in those lists.
pub(super) fn add(settings: &str, has_comments: bool, ours: &Map<String, Value>) -> Result<String> {
    if !has_comments {
        // The parser below takes comments whatever its options say.
        serde_json::from_str::<Value>(settings).context("this agent reads only plain JSON, with no comments")?;
    }
    let root = CstRootNode::parse(settings, &syntax())?;
    add_to(&root.object_value_or_create().context("it is not a JSON object")?, ours)?;
    Ok(root.to_string())
}

fn add_to(object: &CstObject, ours: &Map<String, Value>) -> Result<()> {
    for (name, value) in ours {
        match value {
            Value::Object(members) => {
                let inner = member(object, name, CstInputValue::Object(Vec::new())).and_then(|value| value.as_object());
                add_to(&inner.with_context(|| format!("`{name}` is not an object"))?, members)?;
            }
            Value::Array(entries) => {
                let list = member(object, name, CstInputValue::Array(Vec::new())).and_then(|value| value.as_array());
                let list = list.with_context(|| format!("`{name}` is not a list"))?;
                remove_from_groups(&list);
                let mut earlier: Vec<CstNode> = list.elements().into_iter().filter(is_ours).collect();
                for entry in entries {
                    match earlier.iter().position(|old| old.to_serde_value().as_ref() == Some(entry)) {
                        Some(same) => drop(earlier.remove(same)),
                        None => drop(list.append(input(entry))),
                    }
                }
                earlier.into_iter().for_each(CstNode::remove);
            }
            plain => drop(member(object, name, input(plain))),
        }
    }
    Ok(())
}

/// `settings` without our entries, and without the lists and objects that held nothing else.
pub(super) fn remove(settings: &str) -> Result<String> {
    let root = CstRootNode::parse(settings, &syntax())?;
    remove_from(&root.object_value().context("it is not a JSON object")?);
    Ok(root.to_string())
}

/// Says whether anything was removed.
fn remove_from(object: &CstObject) -> bool {
    let mut has_changed = false;
    for property in object.properties() {
        let Some(value) = property.value() else { continue };
        let (is_changed, is_empty) = if let Some(inner) = value.as_object() {
            (remove_from(&inner), inner.properties().is_empty())
        } else if let Some(list) = value.as_array() {
            let ours = Vec::from_iter(list.elements().into_iter().filter(is_ours));
            let is_changed = remove_from_groups(&list) || !ours.is_empty();
            ours.into_iter().for_each(CstNode::remove);
            (is_changed, list.elements().is_empty())
        } else {
            continue;
        };
        if is_changed && is_empty {
            property.remove();
        }
        has_changed |= is_changed;
    }
    has_changed
}

/// The user may have put hooks of their own into our group. Says whether ours has been removed from one.
fn remove_from_groups(list: &CstArray) -> bool {
    let groups = list.elements().into_iter().filter(|entry| !is_ours(entry)).filter_map(|entry| entry.as_object());
    groups.filter(remove_from).count() > 0
}

/// The value of `name`, which becomes `default` if it is missing or null. Agents read the last of a repeated key.
fn member(object: &CstObject, name: &str, default: CstInputValue) -> Option<CstNode> {
    let is_named = |property: &CstObjectProp| property.decoded_name().as_deref() == Some(name);
    let Some(property) = object.properties().into_iter().rfind(is_named) else {
        return object.append(name, default).value();
    };
    if property.value()?.as_null_keyword().is_some() {
        property.set_value(default);
    }
    property.value()
}

pub(super) fn runs_gatectl(command: &str) -> bool {
    command.contains("gatectl") && command.contains(" hook ")
}

/// Whether an entry runs nothing but `gatectl hook`, by itself or as a group.
fn is_ours(entry: &CstNode) -> bool {
    let entry = entry.to_serde_value().unwrap_or_default();
    let is_our_hook = |hook: &Value| hook["command"].as_str().is_some_and(runs_gatectl);
    is_our_hook(&entry)
        || entry["hooks"].as_array().is_some_and(|hooks| !hooks.is_empty() && hooks.iter().all(is_our_hook))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(truth) => CstInputValue::Bool(*truth),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(name, value)| (name.clone(), input(value))).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn our_hook_is_found_in_a_group_that_the_user_has_added_to() {
        let [ours, theirs] = ["gatectl hook claude", "mine"].map(|command| json!({"command": command}));
        let settings = json!({"Pre": [{"hooks": [ours, theirs]}]}).to_string();
        assert_eq!(parse(&remove(&settings).unwrap()).unwrap(), json!({"Pre": [{"hooks": [theirs]}]}));
        let again = add(&settings, false, json!({"Pre": [{"hooks": [ours]}]}).as_object().unwrap()).unwrap();
        assert_eq!(parse(&again).unwrap(), json!({"Pre": [{"hooks": [theirs]}, {"hooks": [ours]}]}));
    }
}
