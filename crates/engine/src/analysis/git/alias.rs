//! A subcommand that git replaces with another: one of the user's aliases, or a typo that it corrects.

use super::context::{self, Context};
use crate::analysis::{Analysis, Invoked, Scope, command, paths, script};
use crate::catalog::Side;
use crate::model::{Circumstance, Effect, Finding, Target, Word};
use crate::rulebook::Rulebook;
use crate::syntax::git::config::Config;
use crate::syntax::git::config_syntax::{self, Setting};
use crate::{path, text};

/// git corrects a name that is at most this far from a command.
const MOST_DISTANCE: usize = 5;

/// Judges what the subcommand stands for, if it stands for something else. Says whether that is all there is to it: a
/// program `git-NAME` wins if it is installed, so for the catalog's extensions and for a typo both count.
pub(in crate::analysis) fn run_alias(analysis: &mut Analysis, invoked: Invoked) -> bool {
    let Invoked { parsed, words, scope } = invoked;
    let is_built_in = parsed.entries.get(1).is_some_and(|subcommand| !subcommand.extension);
    let (Some(at), false) = (parsed.subcommand_at, is_built_in) else { return false };
    let (before, rest) = words.split_at(1 + at);
    let Some((name, arguments)) = rest.split_first().filter(|(name, _)| name.is_literal()) else { return false };
    let is_unknown = parsed.entries.len() == 1;

    let mut inside = scope.clone();
    for directory in parsed.given(0, "-C").flat_map(|given| &given.values) {
        inside.dir = paths::enter(analysis, directory, &inside);
    }
    let inside = Invoked { scope: &inside, ..invoked };
    let context = Context::of(analysis, inside);
    if let (Some(source), true) = (&context.config.unreadable, is_unknown) {
        let finding = Finding::new(Effect::Destroy).on(Target::Word(source.clone()));
        analysis.add(finding.because(Circumstance::UnreadableAlias), scope);
    }
    let analyse_as = |analysis: &mut Analysis, replacement: Vec<String>| {
        let replacement = Vec::from_iter(replacement.into_iter().map(Word::literal));
        command::analyse(analysis, &[before, &replacement, arguments].concat(), scope);
    };
    let Some(alias) = alias(&context.config, &name.text) else {
        if is_unknown {
            for correction in corrections(analysis.book(), &context.config, &name.text) {
                analyse_as(analysis, vec![correction]);
            }
        }
        return false;
    };
    if let Some(script) = alias.strip_prefix('!') {
        let scope = shell_scope(analysis, inside, &context);
        run_script(analysis, name, script, arguments, &scope);
    } else {
        let Some(expansion) = split(alias) else { return false };
        analyse_as(analysis, expansion);
    }
    if context.is_unread {
        analysis.note_unread();
    }
    is_unknown
}

fn alias<'c>(config: &'c Config, name: &str) -> Option<&'c str> {
    let short_key = Setting::new(&format!("alias.{name}"), None).key;
    let long_key = format!("alias.{name}.command");
    let defines = |setting: &&Setting| setting.key.eq_ignore_ascii_case(&short_key) || setting.key == long_key;
    config.settings.iter().rfind(defines)?.value.as_deref()
}

/// A `!` alias runs at the top of the working tree, and git's own options reach it as variables.
fn shell_scope(analysis: &Analysis, invoked: Invoked, context: &Context) -> Scope {
    let mut scope = invoked.scope.clone();
    if let Some(repository) = &context.repository {
        if scope.dir.as_ref().is_some_and(|dir| path::is_within(dir, &repository.root)) {
            scope.dir = Some(repository.root.clone());
        }
        if context::git_dir(analysis, invoked).is_some() {
            scope.variables.push(("GIT_DIR".into(), Word::literal(&repository.git_dir)));
        }
    }
    if !context.options.is_empty() {
        let name = "GIT_CONFIG_PARAMETERS";
        let inherited = analysis.variable(name, invoked.scope).unwrap_or(Word::literal(""));
        let all = format!("{} {}", inherited.text, config_syntax::to_parameters(&context.options));
        scope.variables.push((name.into(), inherited.part(all.trim_start())));
    }
    scope
}

fn run_script(analysis: &mut Analysis, name: &Word, script: &str, arguments: &[Word], scope: &Scope) {
    analysis.add(
        Finding::new(Effect::Code).on(Target::Program(name.text.clone())).because(Circumstance::ShellAlias),
        scope,
    );
    let spelled = |word: &Word| if word.is_unread() { "\"$1\"".to_owned() } else { text::quote(&word.text) };
    let arguments = Vec::from_iter(arguments.iter().map(spelled));
    script::analyse(analysis, &Word::literal(format!("{script} {}", arguments.join(" "))), scope);
    if let Some(filled) = with_arguments(script, &arguments) {
        script::analyse(analysis, &Word::literal(filled), scope);
    }
}

/// `script` with its arguments in place of `$@` and `$1`, as in `f() { git reset "$@"; }; f`. It is only a likely
/// reading, which is judged beside the exact one. Words that need quotes are not filled in.
fn with_arguments(script: &str, arguments: &[String]) -> Option<String> {
    let all = arguments.join(" ");
    if !arguments.iter().all(shimgate_device_shell::is_safe) || script.len().saturating_mul(all.len()) > 1 << 24 {
        return None;
    }
    let numbered = (1..=9).zip(arguments).map(|(number, word)| (number.to_string(), word));
    let mut filled = script.replace("\"$@\"", &all).replace("\"${@}\"", &all);
    for (name, value) in numbered.chain([("@".to_owned(), &all), ("*".to_owned(), &all)]) {
        filled = filled.replace(&format!("${name}"), value).replace(&format!("${{{name}}}"), value);
    }
    (filled != script).then_some(filled)
}

/// An alias's words. git knows quotes and backslashes in them, and no other syntax.
fn split(alias: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut characters = alias.chars();
    while let Some(character) = characters.next() {
        match (character, quote) {
            (' ' | '\t' | '\n' | '\r', None) => words.extend(word.take()),
            ('\'' | '"', None) => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            _ if quote == Some(character) => quote = None,
            ('\\', None | Some('"')) => word.get_or_insert_default().push(characters.next()?),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

/// The commands that `help.autocorrect` may run for `typo`. An extension may not be installed, so it hides no other.
fn corrections(book: &Rulebook, config: &Config, typo: &str) -> Vec<String> {
    let is_off = |mode: &str| ["never", "show"].contains(&mode) || !config_syntax::is_true(mode);
    if config.last("help.autocorrect").is_none_or(|mode| mode.value.as_deref().is_some_and(is_off)) {
        return Vec::new();
    }

    let aliases = config.settings.iter().filter_map(|setting| setting.key.strip_prefix("alias."));
    let names = book.git_subcommands().into_iter().chain(aliases.map(|name| name.trim_end_matches(".command").into()));
    let near_in_length = names.filter(|name| name.len().abs_diff(typo.len()) <= MOST_DISTANCE && name != typo);
    let mut near = Vec::from_iter(near_in_length.map(|name| (distance(typo, &name), name)));
    near.sort();
    near.dedup();
    let is_certain = |name: &str| book.command(Side::Host, &format!("git {name}")).is_none_or(|own| !own.extension);
    let nearest_certain = near.iter().find(|(_, name)| is_certain(name)).map(|(distance, _)| *distance);
    let most = nearest_certain.unwrap_or(MOST_DISTANCE).min(MOST_DISTANCE);
    near.into_iter().filter(|(distance, _)| *distance <= most).map(|(_, name)| name).collect()
}

/// The edit distance with git's weights: a swap is free, a missing letter costs 1, a wrong one 2 and an extra one 3.
fn distance(typo: &str, name: &str) -> usize {
    let typo = typo.as_bytes();
    let name = name.as_bytes();
    let mut rows = vec![Vec::from_iter(0..=name.len())];
    for (i, &typed) in typo.iter().enumerate() {
        let mut row = vec![3 * (i + 1)];
        for (j, &meant) in name.iter().enumerate() {
            let by_replacing = rows[i][j] + if typed == meant { 0 } else { 2 };
            let is_swapped = i > 0 && j > 0 && typo[i - 1] == meant && typed == name[j - 1];
            let by_swapping = if is_swapped { rows[i - 1][j - 1] } else { usize::MAX };
            row.push(by_replacing.min(by_swapping).min(rows[i][j + 1] + 3).min(row[j] + 1));
        }
        rows.push(row);
    }
    rows[typo.len()][name.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_has_quotes_and_no_operators() {
        let words = split(r#"push  -o 'a;b' "c\"d" e\ f '' $(x)|y"#).unwrap();
        assert_eq!(words, ["push", "-o", "a;b", "c\"d", "e f", "", "$(x)|y"]);
        assert_eq!([split("a 'b"), split("a\\")], [None, None]);
    }

    #[test]
    fn distances_have_gits_weights() {
        for (typo, expected) in [("reset", 0), ("rseet", 0), ("rset", 1), ("resat", 2), ("resett", 3), ("", 5)] {
            assert_eq!(distance(typo, "reset"), expected, "{typo}");
        }
    }
}
