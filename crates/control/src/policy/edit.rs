//! Adds rules at the end of a policy file, and leaves the rest as it is.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use shimgate_compile::Source;
use shimgate_engine::{Layer, text};
use shimgate_gate::to_path;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use crate::disk::files;
use crate::spec::{PolicySpec, trust, untrusted_warning};

/// What became of a policy file. The gates that use it have yet to be synced.
pub struct Edit {
    pub path: String,
    /// This is false if the file had the rules already.
    pub is_changed: bool,
    pub warnings: Vec<String>,
}

/// A `[[rule]]` table of these keys and values.
pub fn rule<'k>(fields: impl IntoIterator<Item = (&'k str, Option<String>)>) -> Table {
    fields.into_iter().filter_map(|(key, text)| Some((key, string(&text?)))).collect()
}

/// A TOML string, in which whatever a terminal would act on is an escape.
fn string(text: &str) -> Item {
    if !text.contains(text::deceives) {
        return value(text);
    }
    let spell = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if text::deceives(character) => format!("\\U{:08X}", u32::from(character)),
        _ => character.to_string(),
    };
    let escaped = format!("\"{}\"", String::from_iter(text.chars().map(spell)));
    Item::Value(escaped.parse().expect("every character of the string is plain or escaped"))
}

pub fn render(rule: &Table) -> String {
    let mut document = DocumentMut::new();
    document["rule"] = Item::ArrayOfTables(ArrayOfTables::from_iter([rule.clone()]));
    document.to_string()
}

/// Adds `rules` to the file of `layer`, if the policy then compiles.
pub fn add(policy_spec: &PolicySpec, layer: Layer, rules: &[Table]) -> Result<Edit> {
    let path = if layer == Layer::Project { policy_spec.project_policy() } else { policy_spec.user_policy() };
    let file = files::real(&to_path(&path))?;
    let old = if file.exists() { Source::read(&file)? } else { Source::new(&path, "") };
    // An edit by the operator keeps a trusted file trusted, but vouches for nothing that was there unread.
    let trusted = layer == Layer::User || !file.exists() || trust::is_trusted(&policy_spec.homes, &path, &old)?;
    let before = policy_spec.compile_with(layer, &old, trusted)?.origins.len();
    let new = Source::new(&old.name, &with_rules(&old.text, rules)?);
    if new.text == old.text {
        return Ok(Edit { path, is_changed: false, warnings: Vec::new() });
    }
    let compiled =
        policy_spec.compile_with(layer, &new, trusted).context("the new rule is not valid, so nothing was changed")?;
    let added =
        compiled.origins.iter().rev().filter(|origin| origin.layer == layer).take(compiled.origins.len() - before);
    let mut warnings: Vec<String> = added.filter_map(|origin| origin.warning.clone()).collect();
    warnings.extend(untrusted_warning(&compiled));

    let mode = file.metadata().map_or(0o644, |metadata| metadata.permissions().mode());
    super::changes::by_operator(&policy_spec.homes, &file, || files::replace(&file, new.text.as_bytes(), mode))?;
    if layer == Layer::Project && trusted {
        trust::record(&policy_spec.homes, &path, Some(&new))?;
    }
    Ok(Edit { path, is_changed: true, warnings })
}

pub(super) fn with_rules(text: &str, rules: &[Table]) -> Result<String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut text = text.to_owned();
    for rule in rules {
        let mut document: DocumentMut = text.parse()?;
        match document.get_mut("rule") {
            Some(Item::ArrayOfTables(old)) if old.iter().any(|old| is_same_rule(old, rule)) => {}
            Some(Item::Value(toml_edit::Value::Array(inline))) => {
                inline.push(rule.clone().into_inline_table());
                text = document.to_string();
            }
            // The rule is added as text, so that comments at the end of the file stay above it.
            _ => text += &format!("{}{}", gap_after(&text), render(rule)).replace('\n', newline),
        }
    }
    Ok(text)
}

fn is_same_rule(old: &Table, new: &Table) -> bool {
    old.len() == new.len() && new.iter().all(|(key, item)| has_value(old, key, item))
}

fn has_value(rule: &Table, key: &str, wanted: &Item) -> bool {
    let texts = |item: &Item| {
        item.as_array().map(|list| Vec::from_iter(list.iter().map(|own| own.as_str().map(str::to_owned))))
    };
    rule.get(key).is_some_and(|found| {
        found.as_str() == wanted.as_str() && found.as_bool() == wanted.as_bool() && texts(found) == texts(wanted)
    })
}

/// The line ends that leave one blank line after `text`.
fn gap_after(text: &str) -> &'static str {
    match text.chars().last() {
        None => "",
        Some('\n') => "\n",
        Some(_) => "\n\n",
    }
}
