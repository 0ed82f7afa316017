//! `gatectl policy allow` and `deny`: one more rule at the end of a file, with the rest left as it is.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use shimgate_compile::Source;
use shimgate_control::disk::files;
use shimgate_control::spec::{PolicySpec, trust, untrusted_warning};
use shimgate_engine::{Layer, text};
use shimgate_gate::to_path;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use crate::commands::options::PolicyArgs;
use crate::ui::exit;
use crate::ui::output::{say, warn};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true).args(["command", "effect"]))]
pub struct Args {
    /// An effect, such as device.erase, in place of a command
    #[arg(long, value_name = "NAME")]
    effect: Option<String>,
    /// Only on devices whose serial matches
    #[arg(long, value_name = "PATTERN")]
    device: Option<String>,
    /// Only for apps whose package matches
    #[arg(long, value_name = "PATTERN")]
    package: Option<String>,
    /// The rule's name in messages and in the log
    #[arg(long)]
    name: Option<String>,
    /// Why the rule exists
    #[arg(long, value_name = "TEXT")]
    because: Option<String>,
    /// Edit the project's .shimgate.toml, not the user layer
    #[arg(long)]
    project: bool,
    /// The command, as one quoted string or after `--`; `*` and `?` are wildcards
    command: Vec<String>,
    #[command(flatten)]
    options: PolicyArgs,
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

pub fn run(verb: &str, args: Args) -> Result<u8> {
    let command = match &args.command[..] {
        [] => None,
        [line] => Some(line.clone()),
        words => Some(text::quote_all(words)),
    };
    let effect_key = format!("{verb}_effect");
    let fields = [
        ("name", args.name),
        (verb, command),
        (&effect_key, args.effect),
        ("device", args.device),
        ("package", args.package),
        ("because", args.because),
    ];
    add(&args.options.policy_spec()?, if args.project { Layer::Project } else { Layer::User }, &[rule(fields)])
}

/// Adds `rules` to the file of `layer`, if the policy then compiles, and syncs the gates that use it.
pub fn add(policy_spec: &PolicySpec, layer: Layer, rules: &[Table]) -> Result<u8> {
    let path = if layer == Layer::Project { policy_spec.project_policy() } else { policy_spec.user_policy() };
    let file = files::real(&to_path(&path))?;
    let old = if file.exists() { Source::read(&file)? } else { Source::new(&path, "") };
    // An edit by the operator keeps a trusted file trusted, but vouches for nothing that was there unread.
    let trusted = layer == Layer::User || !file.exists() || trust::is_trusted(&policy_spec.homes, &path, &old)?;
    let before = policy_spec.compile_with(layer, &old, trusted)?.origins.len();
    let new = Source::new(&old.name, &with_rules(&old.text, rules)?);
    if new.text == old.text {
        say(format!("{path} has this rule already"))?;
        return Ok(exit::OK);
    }
    let compiled =
        policy_spec.compile_with(layer, &new, trusted).context("the new rule is not valid, so nothing was changed")?;
    let added =
        compiled.origins.iter().rev().filter(|origin| origin.layer == layer).take(compiled.origins.len() - before);
    added.flat_map(|origin| &origin.warning).for_each(warn);

    let mode = file.metadata().map_or(0o644, |metadata| metadata.permissions().mode());
    files::replace(&file, new.text.as_bytes(), mode)?;
    if layer == Layer::Project && trusted {
        trust::record(&policy_spec.homes, &path, Some(&new))?;
    }
    untrusted_warning(&compiled).iter().for_each(warn);
    say(format!("added to {path}:"))?;
    writeln!(io::stdout(), "{}", rules.iter().map(render).collect::<Vec<_>>().join("\n"))?;
    super::sync_users_of(policy_spec, &path)
}

pub fn render(rule: &Table) -> String {
    let mut document = DocumentMut::new();
    document["rule"] = Item::ArrayOfTables(ArrayOfTables::from_iter([rule.clone()]));
    document.to_string()
}

pub fn with_rules(text: &str, rules: &[Table]) -> Result<String> {
    let (mut text, newline) = (text.to_owned(), if text.contains("\r\n") { "\r\n" } else { "\n" });
    for rule in rules {
        let mut document: DocumentMut = text.parse()?;
        let is_same = |old: &Table| {
            old.len() == rule.len()
                && rule.iter().all(|(key, item)| {
                    old.get(key).is_some_and(|own| (own.as_str(), own.as_bool()) == (item.as_str(), item.as_bool()))
                })
        };
        match document.get_mut("rule") {
            Some(Item::ArrayOfTables(old)) if old.iter().any(is_same) => {}
            Some(Item::Value(toml_edit::Value::Array(inline))) => {
                inline.push(rule.clone().into_inline_table());
                text = document.to_string();
            }
            // As text, so that comments at the end of the file stay above the new rule.
            _ => {
                let gap = if text.is_empty() {
                    ""
                } else if text.ends_with('\n') {
                    "\n"
                } else {
                    "\n\n"
                };
                text += &format!("{gap}{}", render(rule)).replace('\n', newline);
            }
        }
    }
    Ok(text)
}
