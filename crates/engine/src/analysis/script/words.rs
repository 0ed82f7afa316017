//! A statement's words, redirections and assignments.

use super::{Shell, substitution};
use crate::analysis::network::{self, ChosenBy, Reach};
use crate::analysis::victims::{Harm, Writing};
use crate::analysis::{Analysis, Scope, paths};
use crate::catalog::Side;
use crate::limits;
use crate::model::{Access, Circumstance, Effect, Finding, Form, Marks, Target, Word};
use crate::syntax::shell::{Expander, Part, RawWord, Redirect, Substitution, assignment, builtins, is_name};
use crate::syntax::url::Endpoint;

/// Of the environment, only variables that name places are read, so that no other value reaches the log.
pub(super) fn known_variable(analysis: &Analysis, name: &str, scope: &Scope) -> Option<String> {
    if scope.side == Side::Device || scope.variables.iter().any(|(assigned, _)| assigned == name) {
        return None;
    }
    match name {
        "HOME" => Some(analysis.book().policy.places.home.clone()),
        "PWD" => scope.dir.clone(),
        "TMPDIR" => analysis.variable(name, scope).map(|value| value.text),
        _ => None,
    }
}

impl Shell {
    /// The value of a variable or a substitution, if the text shows it.
    fn value(&self, analysis: &Analysis, part: &Part) -> Option<String> {
        let (value, is_quoted) = match part {
            _ if self.scope.side == Side::Device => return None,
            Part::Variable { name, is_quoted } => {
                let own = self.values.get(name).map(str::to_owned);
                (own.or_else(|| known_variable(analysis, name, &self.scope))?, *is_quoted)
            }
            // `${NAME:?}` and `${NAME:-default}` are a value that is not empty, which quotes may or may not keep whole.
            Part::Computed(written) => {
                let is_one_word = |value: &&str| !value.is_empty() && shimgate_device_shell::is_safe(value);
                (self.values.get(with_default(written)?).filter(is_one_word)?.to_owned(), false)
            }
            Part::Substitution(command) => (self.output(analysis, command)?, command.is_quoted),
            _ => return None,
        };
        let splits_otherwise = !is_quoted && self.scope.variables.iter().any(|(name, _)| name == "IFS");
        // A short text can repeat a long value many times, so that counts against the call's budget.
        (!splits_otherwise && analysis.files().charge(value.len() / 64)).then_some(value)
    }

    fn output(&self, analysis: &Analysis, command: &Substitution) -> Option<String> {
        let words = self.expand_all(analysis, &command.words);
        let texts = words.iter().map(|word| word.is_literal().then_some(&*word.text)).collect::<Option<Vec<_>>>()?;
        if self.functions.iter().any(|function| texts.first() == Some(&&**function)) {
            return None;
        }
        substitution::output(analysis, &texts, command.input.as_ref(), &self.scope)
    }

    pub(super) fn expand_all(&self, analysis: &Analysis, words: &[RawWord]) -> Vec<Word> {
        let expanded = words.iter().flat_map(|word| Expander(&|part| self.value(analysis, part)).words(word));
        expanded.flat_map(|word| matches_now(analysis, word, &self.scope)).collect()
    }

    /// For an assignment's value, which a shell neither splits nor globs.
    pub(super) fn expand_single(&self, analysis: &Analysis, word: &RawWord) -> Word {
        Expander(&|part| self.value(analysis, part)).single(word)
    }

    /// The assignments that `export` and its kin are given are not split either.
    pub(super) fn expand_command(&self, analysis: &Analysis, words: &[RawWord]) -> Vec<Word> {
        if !words.first().is_some_and(|program| builtins::declares(&program.text())) {
            return self.expand_all(analysis, words);
        }
        let expand = |word: &RawWord| match assignment(word) {
            Some((name, value)) => {
                let value = self.expand_single(analysis, &value);
                vec![value.part(&format!("{name}={}", value.text))]
            }
            None => self.expand_all(analysis, std::slice::from_ref(word)),
        };
        words.iter().flat_map(expand).collect()
    }
}

/// The variables whose whole values stand in `words`.
pub(super) fn variables_in(words: &[RawWord]) -> impl Iterator<Item = &str> {
    words.iter().flat_map(|word| &word.parts).filter_map(|part| match part {
        Part::Variable { name, .. } => Some(name.as_str()),
        Part::Computed(written) => with_default(written),
        _ => None,
    })
}

/// The variable of `${NAME:-default}` or `${NAME:?message}`.
fn with_default(written: &str) -> Option<&str> {
    let (name, _) = written.strip_prefix("${")?.split_once(['-', '?'])?;
    Some(name.trim_end_matches(':')).filter(|name| is_name(name))
}

/// On the host a glob becomes the names that it matches now. On a device it stays a pattern.
fn matches_now(analysis: &Analysis, word: Word, scope: &Scope) -> Vec<Word> {
    let (Form::Glob(pattern), Side::Host) = (&word.form, scope.side) else { return vec![word] };
    let Some(dir) = scope.start_of(&word) else { return vec![Word::unread(word.text)] };
    let names = analysis.files().glob(dir, pattern);
    if names.is_empty() { vec![Word::literal(word.text)] } else { names.into_iter().map(Word::literal).collect() }
}

pub(in crate::analysis) fn assign(analysis: &mut Analysis, name: &str, value: Word, scope: &mut Scope) {
    if builtins::is_loader(name) && scope.side == Side::Device {
        analysis.unreadable(name, Circumstance::ChangesDevicePrograms, scope);
    } else if builtins::is_loader(name) && name != "PATH" && !matches!(value.text.as_str(), "" | "/dev/null") {
        analysis
            .add(Finding::new(Effect::Code).on(Target::Variable(name.into())).because(Circumstance::LoadsCode), scope);
    }
    scope.variables.retain(|(assigned, _)| assigned != name);
    if scope.variables.len() == limits::VARIABLES {
        return analysis.over_limit(format!("it sets more than {} variables", limits::VARIABLES));
    }
    scope.variables.push((name.to_owned(), value));
}

pub(super) fn redirect(analysis: &mut Analysis, redirect: &Redirect, shell: &Shell) {
    let scope = &shell.scope;
    for target in shell.expand_all(analysis, std::slice::from_ref(&redirect.target)) {
        let Some((host, port)) = socket(&target, scope.side) else {
            let access = if redirect.writes { Access::Redirect } else { Access::Read };
            let of_writing = if redirect.appends { Writing::Keeps } else { Writing::Replaces };
            let scope = &Scope { harm: Harm { of_writing, pruned: None }, ..scope.clone() };
            paths::touch(analysis, &target, access, Marks::NONE, scope);
            continue;
        };
        let Some(endpoint) = Endpoint::parse(host) else { continue };
        let reach =
            network::contact(analysis, Endpoint { port: port.parse().ok(), ..endpoint }, ChosenBy::Command, scope);
        if let (Reach::Far(host), true) = (reach, redirect.writes) {
            analysis.add(Finding::new(Effect::Publish).on(host), scope);
        }
    }
}

/// The host and the port of bash's `/dev/tcp/HOST/PORT`.
fn socket(target: &Word, side: Side) -> Option<(&str, &str)> {
    if side != Side::Host || !target.is_literal() {
        return None;
    }
    ["/dev/tcp/", "/dev/udp/"].iter().find_map(|start| target.text.strip_prefix(start))?.rsplit_once('/')
}
