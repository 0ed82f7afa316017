//! Whether an entry's conditional rule holds for a parsed command.

use crate::catalog::{Role, ValuePattern, When};
use crate::model::{Form, Trigger, Word, word};
use crate::pattern;
use crate::syntax::argv::{Given, Parsed};

/// What made a rule hold.
#[derive(Default)]
pub(super) struct Held {
    /// The option or operand to point at.
    pub argument: Option<String>,
    pub triggers: Vec<Trigger>,
    pub captures: Vec<Capture>,
}

/// A piece of a value, to which one of the rule's patterns gives a role.
pub(super) struct Capture {
    pub role: Role,
    pub word: Word,
    pub is_operand: bool,
}

/// `rule` belongs to the entry at `depth` in `parsed`.
pub(super) fn holds(rule: &When, parsed: &Parsed, depth: usize) -> Option<Held> {
    let lowers = rule.lowers();
    let count = parsed.operands.len();
    let is_doubtful =
        lowers && !parsed.unknown_options.is_empty() && (rule.option.is_empty() || !rule.without.is_empty());
    let is_miscounted =
        rule.count.is_some_and(|(least, most)| count < least.into() || most < u16::MAX && count > most.into());
    let lacks_needed = || !rule.with.is_empty() && !has_option(parsed, depth, &rule.with, lowers);
    let has_excluded = || !rule.without.is_empty() && has_option(parsed, depth, &rule.without, !lowers);
    if is_doubtful || is_miscounted || lacks_needed() || has_excluded() {
        return None;
    }
    let mut held = Held::default();
    if !rule.option.is_empty() {
        by_option(rule, parsed, depth, &mut held)?;
    }
    if !rule.operand.is_empty() {
        by_operand(rule, parsed, &mut held)?;
    }
    held.triggers.extend(parsed.given(depth, &rule.with).map(option_trigger));
    held.triggers.dedup();
    Some(held)
}

/// With `surely`, an option that may really be another's value does not count.
fn has_option(parsed: &Parsed, depth: usize, names: &str, surely: bool) -> bool {
    let has_operands_after_dashes = parsed.dashes.is_some_and(|before| before < parsed.operands.len());
    parsed.given(depth, names).any(|given| (given.sure || !surely) && !is_negated(parsed, given))
        || has_operands_after_dashes && names.split(' ').any(|name| name == "--")
}

/// find's `! -name X` is no `-name`.
fn is_negated(parsed: &Parsed, given: &Given) -> bool {
    let at = parsed.options.partition_point(|earlier| std::ptr::from_ref(earlier) < given);
    parsed.options[..at].last().is_some_and(|before| before.opt().is_named("!") || before.opt().is_named("-not"))
}

fn by_option(rule: &When, parsed: &Parsed, depth: usize, held: &mut Held) -> Option<()> {
    let lowers = rule.lowers();
    for given in parsed.given(depth, &rule.option).filter(|given| given.sure || !lowers) {
        if rule.value.is_empty() {
            held.triggers.push(option_trigger(given));
        } else if let Some(fit) = fit_of_values(&rule.value, &given.values, lowers) {
            held.triggers.extend([option_trigger(given), value_trigger(&rule.value)]);
            held.captures.extend(fit.role.map(|role| Capture { role, word: fit.word, is_operand: false }));
        } else if lowers {
            // Tools differ on which of several values wins, so each has to be the mild one.
            return None;
        } else {
            continue;
        }
        held.argument.get_or_insert_with(|| given.name().trim_end_matches('*').to_owned());
    }
    held.argument.as_ref().map(drop)
}

fn by_operand(rule: &When, parsed: &Parsed, held: &mut Held) -> Option<()> {
    let lowers = rule.lowers();
    let tested = match rule.at {
        Some(at) => {
            let index = if at < 0 { parsed.operands.len().wrapping_add_signed(at.into()) } else { at as usize };
            parsed.operands.get(index..=index).unwrap_or_default()
        }
        None => &parsed.operands,
    };
    let mut first = None;
    for operand in tested {
        if let Some(fit) = first_fit(&rule.operand, operand, lowers) {
            first.get_or_insert(operand);
            held.captures.extend(fit.role.map(|role| Capture { role, word: fit.word, is_operand: true }));
        } else if lowers {
            return None;
        }
    }
    held.argument.get_or_insert(first?.text.clone());
    held.triggers.push(value_trigger(&rule.operand));
    Some(())
}

fn option_trigger(given: &Given) -> Trigger {
    Trigger::Option(given.opt().names.clone())
}

fn value_trigger(patterns: &[ValuePattern]) -> Trigger {
    Trigger::Value(patterns.iter().map(|value| value.pattern.clone()).collect())
}

/// The text that a pattern captures of a word, and the role that it gives it.
struct Fit {
    word: Word,
    role: Option<Role>,
}

/// An option's first value is tried, and then its two values with a space between.
fn fit_of_values(patterns: &[ValuePattern], values: &[Word], lowers: bool) -> Option<Fit> {
    let of_first = first_fit(patterns, values.first().unwrap_or(&Word::literal("")), lowers);
    if of_first.is_some() || values.len() != 2 || patterns.iter().any(|value| value.negated) {
        return of_first;
    }
    first_fit(patterns, &word::join(values), lowers)
}

/// The first of `patterns` that fits `word` decides.
fn first_fit(patterns: &[ValuePattern], word: &Word, lowers: bool) -> Option<Fit> {
    let (value, word) = patterns.iter().find_map(|value| Some((value, captured(value, word, lowers)?)))?;
    (!value.negated).then(|| Fit { word, role: value.capture.map(|(_, role)| role) })
}

/// A word that is not known in full may fit a pattern that raises, and never fits one that `lowers`.
fn captured(value: &ValuePattern, word: &Word, lowers: bool) -> Option<Word> {
    match (&word.form, value.capture) {
        (Form::Glob(glob), None) if !value.negated && !lowers => {
            pattern::overlap(glob, &value.pattern).then(|| word.clone())
        }
        (Form::Glob(_) | Form::Unread | Form::UnreadValue, _) if lowers && !value.negated => None,
        (_, capture) => {
            pattern::capture(&value.pattern, capture.map(|(at, _)| at.into()), &word.text).map(|text| word.part(text))
        }
    }
}
