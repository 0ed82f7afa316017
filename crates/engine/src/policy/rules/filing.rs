//! Where rules are kept in the policy's table, so that a call decodes only those that could match it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::rule::{Conditions, Rule, Subject};
use crate::catalog::Side;
use crate::model::{Effect, Word};
use crate::rulebook::Rulebook;
use crate::table::TableBuilder;
use crate::{path, pattern};

/// Every filed rule of a group is filed under this too, for a call with a word that could be any.
const ANY_WORD: &str = "\0";

/// The rules about one command or one effect. Those that need a literal word are filed apart, under that word.
#[derive(Default, Serialize, Deserialize)]
struct Group {
    general: Vec<Rule>,
    has_filed: bool,
}

pub(super) fn command_group(side: Side, path: &[String]) -> String {
    format!("rule/{}", side.key(&path.join(" ")))
}

pub(super) fn device_group(effect: Effect) -> String {
    format!("rule/{effect}/device")
}

pub(super) fn package_group(effect: Effect) -> String {
    format!("rule/{effect}/package")
}

fn key(group: &str, word: &str) -> String {
    format!("{group}\0{word}")
}

/// What a word is filed under, the same however a path is spelled. A refspec is filed by its destination.
fn filing_word(word: &str) -> String {
    let tidy = path::lexical(word);
    let destination = path::name(&tidy).rsplit(':').next().unwrap_or_default();
    destination.trim_start_matches('+').to_owned()
}

fn can_be_filed_under(word: &str) -> bool {
    pattern::is_literal(word) && !word.starts_with('!') && !filing_word(word).starts_with('.')
}

/// The rule's group, and a word that every call has to hold for the rule to match, if there is one.
fn shelf(rule: &Rule) -> (String, Option<&String>) {
    fn only_word(patterns: &[String]) -> Option<&String> {
        if let [word] = patterns { can_be_filed_under(word).then_some(word) } else { None }
    }
    let Conditions { packages, devices, .. } = &rule.conditions;
    match (&rule.subject, only_word(packages)) {
        (Subject::Command(spelling), _) => {
            let shape = spelling.innermost();
            (command_group(shape.side, &shape.path), shape.operands.iter().rfind(|word| can_be_filed_under(word)))
        }
        (Subject::Effect(effect), Some(package)) => (package_group(*effect), Some(package)),
        (Subject::Effect(effect), None) => (device_group(*effect), only_word(devices)),
    }
}

pub fn file(rules: Vec<Rule>, table: &mut TableBuilder) {
    let mut groups = BTreeMap::<String, Group>::new();
    let mut filed = BTreeMap::<String, Vec<Rule>>::new();
    for rule in rules {
        let (group, word) = shelf(&rule);
        if let Some(word) = word {
            filed.entry(key(&group, &filing_word(word))).or_default().push(rule.clone());
            filed.entry(key(&group, ANY_WORD)).or_default().push(rule);
            groups.entry(group).or_default().has_filed = true;
        } else {
            groups.entry(group).or_default().general.push(rule);
        }
    }
    groups.into_iter().for_each(|(key, group)| table.insert(key, &group));
    filed.into_iter().for_each(|(key, rules)| table.insert(key, &rules));
}

/// The rules of `group` that could match a call with these words.
pub(super) fn candidates<'w>(book: &Rulebook, group: &str, words: impl IntoIterator<Item = &'w Word>) -> Vec<Rule> {
    let Some(Group { general: mut rules, has_filed }) = book.of_policy(group) else { return Vec::new() };
    if has_filed {
        let mut words: Vec<String> =
            words.into_iter().map(known_filing_word).collect::<Option<_>>().unwrap_or(vec![ANY_WORD.into()]);
        words.sort();
        words.dedup();
        rules.extend(words.iter().filter_map(|word| book.of_policy::<Vec<Rule>>(&key(group, word))).flatten());
    }
    rules
}

fn known_filing_word(word: &Word) -> Option<String> {
    let filing_word = filing_word(&word.text);
    (word.is_literal() && filing_word != "." && filing_word != "..").then_some(filing_word)
}

/// Whether a layer has a rule about the host's tool `name`.
pub fn names_tool(book: &Rulebook, name: &str) -> bool {
    book.policy.has_rules && book.of_policy::<Group>(&command_group(Side::Host, &[name.to_owned()])).is_some()
}
