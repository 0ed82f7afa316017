//! A statement's words, redirections and assignments.

use crate::analysis::network::{self, ChosenBy, Reach};
use crate::analysis::victims::{Harm, Writing};
use crate::analysis::{Analysis, Scope, paths};
use crate::catalog::Side;
use crate::limits;
use crate::model::{Access, Circumstance, Effect, Finding, Form, Marks, Target, Word};
use crate::syntax::shell::{Expander, RawWord, Redirect, builtins};
use crate::syntax::url::Endpoint;

/// Only variables that name places are read, so that no other value reaches the log.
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

pub(super) fn expand(analysis: &Analysis, word: &RawWord, scope: &Scope) -> Vec<Word> {
    let words = Expander(&|name| known_variable(analysis, name, scope)).words(word);
    words.into_iter().flat_map(|word| matches_now(analysis, word, scope)).collect()
}

/// For an assignment's value, which a shell neither splits nor globs.
pub(super) fn expand_single(analysis: &Analysis, word: &RawWord, scope: &Scope) -> Word {
    Expander(&|name| known_variable(analysis, name, scope)).single(word)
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

pub(super) fn redirect(analysis: &mut Analysis, redirect: &Redirect, scope: &Scope) {
    for target in expand(analysis, &redirect.target, scope) {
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
