//! From the effects that an entry declares to findings on the places, hosts and apps that the command names.

use std::rc::Rc;

use super::Step;
use crate::analysis::network::Reach;
use crate::analysis::paths;
use crate::analysis::scope::Source;
use crate::analysis::transport::is_credential_helper;
use crate::catalog::{DeclaredEffect, Placed};
use crate::model::{Access, Effect, Explanation, Finding, Marks, Target, Word};
use crate::path::is_within;
use crate::policy::Place;
use crate::syntax::git::Repository;

pub(super) struct Declaration {
    pub effect: DeclaredEffect,
    pub explanation: Explanation,
    pub marks: Marks,
    pub argument: Option<String>,
}

/// The effect of changing what a command reaches, by where that is.
struct ByReach {
    far: Effect,
    loopback: Effect,
    /// For a command that names no place.
    unnamed: Effect,
}

impl Step<'_, '_> {
    pub(super) fn apply_declarations(&mut self) {
        use Effect::{Destroy, Discard, Publish, Write};
        for Declaration { effect, explanation, marks, argument } in std::mem::take(&mut self.declarations) {
            if self.is_dry_run && !effect.survives_dry_run() {
                continue;
            }
            self.scope.source = Some(Rc::new(Source::Declared { argument, explanation, marks }));
            match effect {
                DeclaredEffect::Plain(Effect::ReadSecret | Effect::WriteOutside)
                    if is_credential_helper(self.analysis, self.parsed) => {}
                DeclaredEffect::Plain(effect) => self.plain(effect),
                DeclaredEffect::Placed(placed) => match placed {
                    Placed::WriteState => self.plain(Write),
                    Placed::WriteHere => self.here(Access::Write),
                    Placed::DiscardHere => self.here(Access::Discard),
                    Placed::DiscardTree => self.here(Access::DiscardTree),
                    Placed::Send => self.send(ByReach { far: Publish, loopback: Write, unnamed: Publish }),
                    Placed::SendDelete => self.send(ByReach { far: Destroy, loopback: Write, unnamed: Destroy }),
                    Placed::DbDrop if self.is_scratch_database() => self.plain(Write),
                    Placed::DbWrite => self.change_database(ByReach { far: Publish, loopback: Write, unnamed: Write }),
                    Placed::DbDrop => {
                        self.change_database(ByReach { far: Destroy, loopback: Discard, unnamed: Discard })
                    }
                    Placed::Signal if self.signals_own_processes() => self.plain(Write),
                    Placed::Signal => self.plain(Effect::System),
                },
            }
        }
    }

    fn plain(&mut self, effect: Effect) {
        if effect == Effect::Unknown {
            self.analysis.note_unread();
        }
        if self.packages.is_empty() || !effect.is_on_device() {
            return self.analysis.add(Finding::new(effect), &self.scope);
        }
        for package in &self.packages {
            let app = Target::App { package: package.text.clone(), serial: self.scope.known_serial() };
            self.analysis.add(Finding { package: Some(package.clone()), ..Finding::new(effect).on(app) }, &self.scope);
        }
    }

    /// Changes the directory in force.
    fn here(&mut self, access: Access) {
        let scope = self.operand_scope().into_owned();
        paths::touch(self.analysis, &Word::literal("."), access, Marks::NONE, &scope);
        for place in &self.places {
            if !self.is_in_own_git_directory(place) {
                paths::touch(self.analysis, place, access, Marks::NONE, &self.scope);
            }
        }
    }

    /// git names its own directory and index to every hook, and they add nothing to what the command changes.
    fn is_in_own_git_directory(&self, place: &Word) -> bool {
        let files = self.analysis.files();
        let Some(repository) = self.scope.dir.as_ref().and_then(|dir| Repository::around(files, dir)) else {
            return false;
        };
        self.resolved(place).is_some_and(|place| is_within(&place.path, &repository.common_dir))
    }

    /// Whether `pkill` picks the children of a process, or the processes that name a path in the workspace.
    fn signals_own_processes(&self) -> bool {
        let parsed = self.parsed;
        let is_own =
            |parent: &Word| matches!(&*parent.text, "$$" | "$!") || parent.text.parse().is_ok_and(|id: u32| id > 1);
        let is_in_workspace = |pattern: &Word| {
            let is_one_path = pattern.is_literal() && pattern.text.starts_with('/') && !pattern.text.contains('|');
            is_one_path && self.analysis.place(&pattern.text) == Place::Workspace
        };
        let by_path = parsed.has(0, "-f") && parsed.operands.first().is_some_and(is_in_workspace);
        !parsed.has(0, "-v") && (by_path || parsed.last_value("-P").is_some_and(is_own))
    }

    fn change_database(&mut self, effects: ByReach) {
        if self.requests.reaches.is_empty() {
            self.requests.reaches = self.databases_named_by_variables();
        }
        self.send(effects);
    }

    /// Changes whatever the command reaches.
    fn send(&mut self, effects: ByReach) {
        if self.requests.reaches.is_empty() {
            self.analysis.add(Finding::new(effects.unnamed), &self.scope);
        }
        for reach in &self.requests.reaches {
            match reach {
                Reach::Far(target) => self.analysis.add(Finding::new(effects.far).on(target.clone()), &self.scope),
                Reach::Loopback(target) => {
                    self.analysis.add(Finding::new(effects.loopback).on(target.clone()), &self.scope)
                }
                Reach::Path(path) => paths::touch(self.analysis, path, Access::Write, Marks::NONE, &self.scope),
            }
        }
    }
}
