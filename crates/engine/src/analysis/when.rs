//! Whether an entry's conditional rule holds for a parsed command.

use crate::argv::{Given, Parsed};
use crate::catalog::{Role, ValuePattern, When};
use crate::decision::Cause;
use crate::pattern;
use crate::word::{Form, Word};

/// What made a rule hold.
#[derive(Default)]
pub(super) struct Held {
    /// The option or operand to point at.
    pub argument: Option<String>,
    pub causes: Vec<Cause>,
    /// Pieces of values that its patterns give a role, and whether each came from an operand.
    pub captures: Vec<(Role, Word, bool)>,
}

/// The first of `patterns` that fits `word`, and the text that it captures.
fn first_fit<'p>(patterns: &'p [ValuePattern], word: &Word, lowers: bool) -> Option<(&'p ValuePattern, Word)> {
    let fit = |own: &'p ValuePattern| match (&word.form, own.capture) {
        (Form::Glob(glob), None) if !own.negated && !lowers => {
            pattern::overlap(glob, &own.pattern).then(|| (own, word.clone()))
        }
        (Form::Glob(_) | Form::Unread, _) if lowers && !own.negated => None,
        (_, capture) => {
            let taken = pattern::capture(&own.pattern, capture.map(|(at, _)| at.into()), &word.text)?;
            Some((own, word.part(taken)))
        }
    };
    patterns.iter().find_map(fit).filter(|(own, _)| !own.negated)
}

fn fitting(patterns: &[ValuePattern]) -> Cause {
    Cause::Value(patterns.iter().map(|own| own.pattern.clone()).collect())
}

/// `rule` belongs to the entry at `level` of `parsed`.
pub(super) fn holds(rule: &When, parsed: &Parsed, level: usize) -> Option<Held> {
    let mut held = Held::default();
    let lowers = rule.lowers();
    let count = parsed.operands.len();
    let is_doubtful =
        lowers && !parsed.unknown_options.is_empty() && (rule.option.is_empty() || !rule.without.is_empty());
    // find's `! -name X` is no `-name`.
    let is_negated = |given: &Given| {
        let is_negation = |before: &Given| before.opt().is_named("!") || before.opt().is_named("-not");
        let at = parsed.options.partition_point(|own| std::ptr::from_ref(own) < given);
        at > 0 && is_negation(&parsed.options[at - 1])
    };
    let has = |names: &str, surely: bool| {
        parsed.given(level, names).any(|given| (given.sure || !surely) && !is_negated(given))
            || parsed.dashes.is_some_and(|before| before < count) && names.split(' ').any(|name| name == "--")
    };
    if is_doubtful
        || rule.count.is_some_and(|(least, most)| count < least.into() || most < u16::MAX && count > most.into())
        || !rule.with.is_empty() && !has(&rule.with, lowers)
        || !rule.without.is_empty() && has(&rule.without, !lowers)
    {
        return None;
    }
    if !rule.option.is_empty() {
        for given in parsed.given(level, &rule.option).filter(|given| given.sure || !lowers) {
            let absent = Word::literal("");
            let cause = Cause::Option(given.opt().names.clone());
            if rule.value.is_empty() {
                held.causes.push(cause);
                held.argument.get_or_insert_with(|| given.name().trim_end_matches('*').to_owned());
            } else if let Some((fit, taken)) = first_fit(&rule.value, given.values.first().unwrap_or(&absent), lowers) {
                held.argument.get_or_insert_with(|| given.name().trim_end_matches('*').to_owned());
                held.causes.extend([cause, fitting(&rule.value)]);
                held.captures.extend(fit.capture.map(|(_, role)| (role, taken, false)));
            } else if lowers {
                // Tools differ on which of several values wins, so each has to be the mild one.
                return None;
            }
        }
        held.argument.as_ref()?;
    }
    if !rule.operand.is_empty() {
        let index = rule.at.map(|at| if at < 0 { count.wrapping_add_signed(at.into()) } else { at as usize });
        let tested = index.map_or(&parsed.operands[..], |at| parsed.operands.get(at..=at).unwrap_or_default());
        let mut first = None;
        for operand in tested {
            if let Some((fit, taken)) = first_fit(&rule.operand, operand, lowers) {
                first.get_or_insert(operand);

                held.captures.extend(fit.capture.map(|(_, role)| (role, taken, true)));
            } else if lowers {
                return None;
            }
        }
        held.argument.get_or_insert(first?.text.clone());
        held.causes.push(fitting(&rule.operand));
    }
    held.causes.extend(parsed.given(level, &rule.with).map(|given| Cause::Option(given.opt().names.clone())));
    held.causes.dedup();
    Some(held)
}
