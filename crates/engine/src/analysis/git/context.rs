//! The repository and the configuration that one git command runs with.

use std::cell::Cell;

use crate::analysis::{Analysis, Invoked};
use crate::model::Word;
use crate::syntax::git::Repository;
use crate::syntax::git::config::{Config, Sources};
use crate::syntax::git::config_syntax::Setting;
use crate::syntax::git::refs::{Head, Refs};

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
fn chosen(analysis: &Analysis, invoked: Invoked, option: &str, variable: &str) -> Option<Word> {
    let given = if invoked.parsed.tool() == "git" { invoked.parsed.last_value(option) } else { None };
    given.cloned().or_else(|| analysis.variable(variable, invoked.scope)).filter(|word| !word.text.is_empty())
}

pub(super) fn git_dir(analysis: &Analysis, invoked: Invoked) -> Option<Word> {
    let is_bare = invoked.parsed.tool() == "git" && invoked.parsed.has(0, "--bare");
    chosen(analysis, invoked, "--git-dir", "GIT_DIR").or_else(|| is_bare.then(|| Word::literal(".")))
}

pub(in crate::analysis) fn repository(analysis: &Analysis, invoked: Invoked) -> Option<Repository> {
    let files = analysis.files();
    let dir = invoked.scope.dir.as_deref()?;
    let resolve = |word: Word| files.resolve(dir, &word.text, true).path;
    let mut repository = match git_dir(analysis, invoked).map(resolve) {
        Some(git_dir) => Repository::named(files, dir, &git_dir)?,
        None => Repository::discover(files, dir)?,
    };
    if let Some(root) = chosen(analysis, invoked, "--work-tree", "GIT_WORK_TREE") {
        repository.root = resolve(root);
    }
    if let Some(common) = analysis.variable("GIT_COMMON_DIR", invoked.scope) {
        repository.common_dir = resolve(common);
    }
    Some(repository)
}

impl Context {
    pub fn of(analysis: &Analysis, invoked: Invoked) -> Context {
        let files = analysis.files();
        let is_unread =
            Cell::new(invoked.scope.dir.is_none() || git_dir(analysis, invoked).is_some_and(|dir| dir.is_unread()));
        let known = |word: Word| {
            is_unread.set(is_unread.get() || word.is_unread());
            word.is_literal().then_some(word.text)
        };
        let variable = |name: &str| match analysis.variable(name, invoked.scope) {
            None if name == "HOME" => Some(analysis.book().policy.places.home.clone()),
            value => known(value?),
        };
        let mut options = Vec::new();
        let setting_options = if invoked.parsed.tool() == "git" { "-c --config-env" } else { "" };
        for given in invoked.parsed.given(0, setting_options) {
            let Some(value) = given.values.first().cloned().and_then(known) else { continue };
            options.extend(match value.rsplit_once('=') {
                _ if given.opt().is_named("-c") => Some(Setting::from_option(&value)),
                Some((key, name)) => variable(name).map(|value| Setting::new(key, Some(&value))),
                None => None,
            });
        }
        let repository = repository(analysis, invoked);
        let head = repository.as_ref().map_or(Head::Unknown, |found| Refs::of(files, found).head());
        let config = Config::read(&Sources {
            files,
            variable: &variable,
            dir: invoked.scope.dir.as_deref().unwrap_or("/"),
            repository: repository.as_ref(),
            head: &head,
            options: &options,
        });
        Context { repository, head, config, options, is_unread: is_unread.get() }
    }
}
