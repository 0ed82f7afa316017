//! From files of entries to a tree of commands: shared tables, aliases and copies are worked out here.

pub(crate) mod entry;
pub mod examples;
mod grammar;

use std::collections::BTreeMap;

use shimgate_engine::catalog::{Command, DeclaredEffect, Entry, Placed, Side, Syntax};
use shimgate_engine::{Effect, pattern};

use crate::catalog::entry::EntrySource;
use crate::source::{At, Error, Source, unknown};

#[derive(Clone)]
pub struct Written {
    pub place: String,
    pub source: EntrySource,
}

/// Entries by full name, before they are compiled.
#[derive(Default)]
pub struct Draft(pub BTreeMap<String, Written>);

fn parent(name: &str) -> Option<&str> {
    name.rsplit_once(' ').map(|(parent, _)| parent)
}

fn sibling(name: &str, other: &str) -> String {
    parent(name).map_or_else(|| other.to_owned(), |parent| format!("{parent} {other}"))
}

impl Draft {
    pub fn add(&mut self, file: &Source, entries: BTreeMap<String, At<EntrySource>>) -> Result<(), Error> {
        let written = |entry: At<EntrySource>| Written { place: file.place(&entry.span), source: entry.value };
        entries.into_iter().try_for_each(|(name, entry)| self.insert(name, written(entry)))
    }

    fn insert(&mut self, name: String, written: Written) -> Result<(), Error> {
        match self.0.insert(name.clone(), written.clone()) {
            Some(first) => {
                Err(Error { place: written.place, message: format!("`{name}` is defined at {} too", first.place) })
            }
            None => Ok(()),
        }
    }

    fn under(&self, name: &str) -> impl Iterator<Item = (&String, &Written)> {
        self.0.range(format!("{name} ")..format!("{name}!"))
    }

    pub fn without_examples(&self) -> Vec<String> {
        let is_tool =
            |(name, written): &(&String, &Written)| !name.contains([' ', '@']) && written.source.same_as.is_none();
        let is_bare = |&(name, written): &(&String, &Written)| {
            written.source.examples.is_empty() && self.under(name).all(|(_, own)| own.source.examples.is_empty())
        };
        self.0.iter().filter(is_tool).filter(is_bare).map(|(name, _)| name.clone()).collect()
    }

    /// Folds in shared tables, and gives each alias and each `also` an entry of its own.
    fn expand(mut self) -> Result<Draft, Error> {
        let shared;
        (shared, self.0) = self.0.into_iter().partition::<BTreeMap<_, _>, _>(|(name, _)| name.starts_with('@'));
        if let Some(written) = shared.values().find(|written| !written.source.is_shareable()) {
            let message = "a shared table holds only options, global, variables, when and include".into();
            return Err(Error { place: written.place.clone(), message });
        }
        for written in self.0.values_mut() {
            let mut pending: Vec<String> = written.source.include.split_whitespace().rev().map(str::to_owned).collect();
            let mut seen = Vec::new();
            while let Some(name) = pending.pop() {
                let missing = || Error {
                    place: written.place.clone(),
                    message: unknown("shared table", &name, &Vec::from_iter(shared.keys())),
                };
                let table = &shared.get(&name).ok_or_else(missing)?.source;
                if !seen.contains(&name) {
                    pending.extend(table.include.split_whitespace().rev().map(str::to_owned));
                    written.source = std::mem::take(&mut written.source).including(table);
                    seen.push(name);
                }
            }
        }
        let mut names: Vec<String> = self.0.keys().cloned().collect();
        // The deepest first, so that a copy of a tree is a copy of all of it.
        names.sort_by_key(|name| std::cmp::Reverse(name.matches(' ').count()));
        for name in names {
            let written = self.0[&name].clone();
            for alias in written.source.aliases.split_whitespace() {
                let source = EntrySource {
                    same_as: written.source.same_as.clone().or(Some(name.clone())),
                    ..EntrySource::default()
                };
                self.insert(sibling(&name, alias), Written { place: written.place.clone(), source })?;
            }
            for copy in written.source.also.split_whitespace().map(|other| sibling(&name, other)) {
                let moved = |old: &str| {
                    old.strip_prefix(&name)
                        .filter(|rest| rest.is_empty() || rest.starts_with(' '))
                        .map(|rest| format!("{copy}{rest}"))
                };
                let below: Vec<_> =
                    self.under(&name).filter_map(|(old, written)| Some((moved(old)?, written.clone()))).collect();
                for (new, mut written) in below {
                    written.source.same_as = written.source.same_as.map(|target| moved(&target).unwrap_or(target));
                    self.0.entry(new).or_insert(written);
                }
                self.insert(copy, written.clone())?;
            }
        }
        Ok(self)
    }

    /// `existing` gives the entries that these may build on: the host's for a device's, the built-in ones for a user's.
    pub fn compile(
        self,
        side: Side,
        existing: &dyn Fn(Side, &str) -> Option<Command>,
    ) -> Result<BTreeMap<String, Entry>, Error> {
        let draft = self.expand()?;
        let mut entries: BTreeMap<String, Entry> = BTreeMap::new();
        for (name, Written { place, source }) in &draft.0 {
            let failed = |message: String| Error { place: place.clone(), message: format!("`{name}`: {message}") };
            let compiled = |name: &str| match entries.get(name) {
                Some(Entry::Command(command)) => Some((**command).clone()),
                Some(Entry::SameAs(_)) => None,
                None => existing(side, name),
            };
            if existing(side, name).is_some() {
                return Err(failed("the catalog has this command already; change its outcome with a rule".into()));
            }
            let mut above = Vec::new();
            for parent in std::iter::successors(parent(name), |name| parent(name)) {
                let found = compiled(parent).filter(|parent| parent.has_subcommands);
                above.insert(
                    0,
                    found.ok_or_else(|| {
                        failed(format!("`{parent}` needs an entry of its own that takes subcommands"))
                    })?,
                );
            }
            let entry = if let Some(target) = &source.same_as {
                let is_command = |target: &str| {
                    draft.0.get(target).map_or(existing(side, target).is_some(), |other| other.source.same_as.is_none())
                };
                Entry::SameAs(
                    Some(target.clone())
                        .filter(|target| is_command(target))
                        .ok_or_else(|| failed(format!("`{target}` is not an entry with a grammar of its own")))?,
                )
            } else if source.from_host {
                let host = existing(Side::Host, name).filter(|host| !host.has_subcommands);
                Entry::Command(Box::new(for_device(
                    name,
                    host.ok_or_else(|| failed("the host's catalog has no such simple tool".into()))?,
                )))
            } else {
                let children =
                    draft.under(name).map(|(child, _)| &child[name.len() + 1..]).filter(|child| !child.contains(' '));
                let mut patterns: Vec<String> =
                    children.filter(|child| !pattern::is_literal(child)).map(str::to_owned).collect();
                patterns.sort_by_key(|pattern| std::cmp::Reverse(pattern.len()));
                let default = Syntax { help: side == Side::Host, ..Syntax::default() };
                let command =
                    source.compile(name, &above, default, draft.under(name).next().is_some()).map_err(failed)?;
                Entry::Command(Box::new(Command { patterns, ..command }))
            };
            entries.insert(name.clone(), entry);
        }
        Ok(entries)
    }
}

/// A host's tool as toybox has it: the same grammar, with each effect on the device.
fn for_device(name: &str, mut command: Command) -> Command {
    let rules = command.when.iter_mut().flat_map(|rule| rule.adds.iter_mut().chain(&mut rule.becomes));
    for deed in command.does.iter_mut().chain(rules) {
        *deed = match *deed {
            DeclaredEffect::Placed(Placed::WriteHere) | DeclaredEffect::Plain(Effect::Unknown | Effect::Wipe) => *deed,
            DeclaredEffect::Plain(Effect::Read | Effect::ReadSecret | Effect::NetListed | Effect::NetOther) => {
                DeclaredEffect::Plain(Effect::DeviceRead)
            }
            DeclaredEffect::Placed(Placed::WriteState | Placed::Send | Placed::SendDelete | Placed::DbWrite) => {
                DeclaredEffect::Plain(Effect::DeviceUse)
            }
            DeclaredEffect::Placed(Placed::DiscardHere | Placed::DiscardTree | Placed::DbDrop)
            | DeclaredEffect::Plain(Effect::Discard) => DeclaredEffect::Plain(Effect::DeviceErase),
            DeclaredEffect::Placed(Placed::Signal) | DeclaredEffect::Plain(_) => {
                DeclaredEffect::Plain(Effect::DeviceAdmin)
            }
        };
    }
    command.syntax.help = false;
    Command { name: name.to_owned(), ..command }
}
