//! Ways to show a secret other than by naming its file.

use super::{Analysis, Scope, paths};
use crate::catalog::Side;
use crate::model::{Circumstance, Effect, Finding, Sweep, Target, Word};
use crate::path::{self, is_listed};
use crate::pattern;

/// Of a filter's patterns, no more are looked at.
const MOST_PATTERNS: usize = 100;

/// What the text has put in a variable itself was judged when it got there.
pub(super) fn print_variable(analysis: &mut Analysis, name: &str, scope: &Scope) {
    let is_assigned = scope.variables.iter().any(|(assigned, _)| assigned == name);
    if scope.side == Side::Host && !is_assigned && analysis.book().programs().is_secret_variable(name) {
        let finding = Finding::new(Effect::ReadSecret).on(Target::Variable(name.into()));
        analysis.add(finding.because(Circumstance::PrintsSecretVariable), scope);
    }
}

/// The environment is searched for `pattern`, and what is found is shown.
pub(super) fn search_variables(analysis: &mut Analysis, pattern: &Word, scope: &Scope) {
    let pattern = pattern.text.to_uppercase();
    let set = analysis.files().world().variables();
    for sought in pattern.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|sought| sought.len() > 2) {
        print_variable(analysis, sought, scope);
        for (name, _) in set.iter().filter(|(name, _)| name.contains(sought) && name != sought) {
            print_variable(analysis, name, scope);
        }
    }
}

/// The files whose names fit `filter` are searched. It counts if it is aimed at secrets or at blocked files, as `.env*`
/// is and `*` is not.
pub(super) fn search_files(analysis: &mut Analysis, filter: &Word, scope: &Scope) {
    let lists = analysis.book().paths();
    let mut is_aimed_at_secrets = false;
    for own in patterns_in(&filter.text).iter().filter(|own| !own.starts_with('!')).map(|own| path::name(own)) {
        let name = own.replace('*', "");
        let begins_one = |secret: &str| own.starts_with('.') && name.len() > 1 && pattern::matches(own, secret);
        let is_secret =
            is_listed(&lists.secret_names, &name) || lists.secret_names.split_ascii_whitespace().any(begins_one);
        is_aimed_at_secrets |= is_secret && !is_listed(&lists.harmless_names, &name);
        if own.trim_start_matches('*').len() > 2 && name != ".." {
            paths::sweep(analysis, &Word::literal(name), Sweep::Reads, scope);
        }
    }
    if is_aimed_at_secrets {
        let finding = Finding::new(Effect::ReadSecret).on(Target::Word(filter.text.clone()));
        analysis.add(finding.because(Circumstance::SearchesSecrets), scope);
    }
}

/// A filter may list several patterns, with commas, spaces or braces.
fn patterns_in(filter: &str) -> Vec<String> {
    let mut pending = vec![filter.to_owned()];
    let mut patterns = Vec::new();
    while let Some(text) = pending.pop().filter(|_| patterns.len() + pending.len() < MOST_PATTERNS) {
        let braces = text.split_once('}').and_then(|(head, after)| Some((head.rsplit_once('{')?, after)));
        match braces {
            Some(((before, choices), after)) => {
                pending.extend(choices.split(',').take(MOST_PATTERNS).map(|choice| [before, choice, after].concat()))
            }
            None => patterns.extend(text.split([',', ' ']).take(MOST_PATTERNS).map(str::to_owned)),
        }
    }
    patterns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_split_into_its_patterns() {
        for (filter, expected) in [("*.py", "*.py"), ("*.{env,json}", "*.json *.env"), ("a,b c", "a b c"), ("{a", "{a")]
        {
            assert_eq!(patterns_in(filter).join(" "), expected);
        }
        assert!(patterns_in(&"{a,b}".repeat(50)).len() <= MOST_PATTERNS);
    }
}
