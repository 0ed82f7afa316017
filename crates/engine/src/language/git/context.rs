//! The repository and the configuration that one git command runs with.

use std::cell::Cell;

use super::Repository;
use super::config::{Config, Sources};
use super::config_syntax::Setting;
use super::refs::{Head, Refs};
use crate::analysis::Step;
use crate::word::Word;

pub(super) struct Context {
    pub repository: Option<Repository>,
    pub head: Head,
    pub config: Config,
    /// The settings that the command line gives.
    pub options: Vec<Setting>,
    /// Its directory, or a variable that bears on it, is only known once the command runs.
    pub is_unread: bool,
}

/// The value of git's own `option`, or else of the variable that does the same.
fn chosen(step: &Step, option: &str, variable: &str) -> Option<Word> {
    let given = if step.parsed.tool() == "git" { step.parsed.last_value(option) } else { None };
    given.cloned().or_else(|| step.analysis.variable(variable, &step.scope)).filter(|word| !word.text.is_empty())
}

pub(super) fn git_dir(step: &Step) -> Option<Word> {
    let is_bare = step.parsed.tool() == "git" && step.parsed.given(0, "--bare").next().is_some();
    chosen(step, "--git-dir", "GIT_DIR").or_else(|| is_bare.then(|| Word::literal(".")))
}

pub(super) fn repository(step: &Step) -> Option<Repository> {
    let files = &step.analysis.files;
    let dir = step.scope.dir.as_deref()?;
    let resolve = |word: Word| files.resolve(dir, &word.text, true).path;
    let mut repository = match git_dir(step).map(resolve) {
        Some(git_dir) => Repository::named(files, dir, &git_dir)?,
        None => Repository::discover(files, dir)?,
    };
    if let Some(root) = chosen(step, "--work-tree", "GIT_WORK_TREE") {
        repository.root = resolve(root);
    }
    if let Some(common) = step.analysis.variable("GIT_COMMON_DIR", &step.scope) {
        repository.common_dir = resolve(common);
    }
    Some(repository)
}

impl Context {
    pub fn of(step: &Step) -> Context {
        let files = &step.analysis.files;
        let is_unread = Cell::new(step.scope.dir.is_none() || git_dir(step).is_some_and(|dir| dir.is_unread()));
        let known = |word: Word| {
            is_unread.set(is_unread.get() || word.is_unread());
            word.is_literal().then_some(word.text)
        };
        let variable = |name: &str| match step.analysis.variable(name, &step.scope) {
            None if name == "HOME" => Some(step.analysis.book.policy.places.home.clone()),
            value => known(value?),
        };
        let mut options = Vec::new();
        for given in step.parsed.given(0, "-c --config-env").filter(|_| step.parsed.tool() == "git") {
            let Some(value) = given.values.first().cloned().and_then(known) else { continue };
            options.extend(match value.rsplit_once('=') {
                _ if given.opt().is_named("-c") => Some(Setting::from_option(&value)),
                Some((key, name)) => variable(name).map(|value| Setting::new(key, Some(&value))),
                None => None,
            });
        }
        let repository = repository(step);
        let head = repository.as_ref().map_or(Head::Unknown, |found| Refs::of(files, found).head());
        let config = Config::read(&Sources {
            files,
            variable: &variable,
            dir: step.scope.dir.as_deref().unwrap_or("/"),
            repository: repository.as_ref(),
            head: &head,
            options: &options,
        });
        Context { repository, head, config, options, is_unread: is_unread.get() }
    }
}
