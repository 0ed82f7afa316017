//! Puts the hook's entry into the text of an agent's settings, keeping their comments and layout.

use anyhow::{Context, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;
use shimgate_compile::Hook;

/// `settings` with `entry` as its only one of ours for `event`.
pub fn with_entry(settings: &str, hook: &Hook, event: &str, entry: &Value) -> Result<String> {
    if !hook.has_comments {
        // The parser below takes comments whatever its options say.
        serde_json::from_str::<Value>(settings)?;
    }
    let root = CstRootNode::parse(settings, &syntax())?;
    let top = root.object_value_or_create().context("it is not a JSON object")?;
    let hooks = member(&top, "hooks", CstInputValue::Object(Vec::new()));
    let hooks = hooks.and_then(|value| value.as_object()).context("`hooks` is not an object")?;
    let list = member(&hooks, event, CstInputValue::Array(Vec::new()));
    let list = list.and_then(|value| value.as_array()).with_context(|| format!("`{event}` is not a list"))?;

    let mut earlier: Vec<CstNode> = list.elements().into_iter().filter(is_ours).collect();
    match earlier.iter().position(|old| old.to_serde_value().as_ref() == Some(entry)) {
        Some(same) => {
            earlier.remove(same);
        }
        None => {
            list.append(input(entry));
        }
    }
    earlier.into_iter().for_each(CstNode::remove);
    Ok(root.to_string())
}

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

/// The value of `name`, which becomes `empty` if it is missing or null. Agents read the last of a repeated key.
fn member(object: &CstObject, name: &str, empty: CstInputValue) -> Option<CstNode> {
    let is_named = |property: &CstObjectProp| property.decoded_name().as_deref() == Some(name);
    let Some(property) = object.properties().into_iter().rfind(is_named) else {
        return object.append(name, empty).value();
    };
    if property.value()?.as_null_keyword().is_some() {
        property.set_value(empty);
    }
    property.value()
}

/// Whether an entry runs nothing but `gatectl hook`.
fn is_ours(entry: &CstNode) -> bool {
    let entry = entry.to_serde_value().unwrap_or_default();
    let runs_gatectl = |hook: &Value| {
        hook["command"].as_str().is_some_and(|command| command.contains("gatectl") && command.contains(" hook "))
    };
    entry["hooks"].as_array().is_some_and(|hooks| !hooks.is_empty() && hooks.iter().all(runs_gatectl))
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
