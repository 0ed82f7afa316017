//! The values that a shell's own text gives its variables.

use std::rc::Rc;

use crate::limits;
use crate::syntax::shell::{Node, Part, RawWord, Simple, builtins, is_name};

/// A variable that is not here may hold anything. Unlike the environment, these do not pass to an inner shell.
#[derive(Clone, Default)]
pub(super) struct Values {
    known: Vec<(String, Rc<str>)>,
    /// These can change at any moment, since a function sets them or they are no plain variables.
    volatile: Names,
}

/// Some of a shell's variables.
#[derive(Clone)]
pub(super) enum Names {
    These(Vec<String>),
    All,
}

impl Default for Names {
    fn default() -> Names {
        Names::These(Vec::new())
    }
}

impl Names {
    pub fn one(name: &str) -> Names {
        Names::These(vec![name.to_owned()])
    }

    fn has(&self, name: &str) -> bool {
        match self {
            Names::These(names) => names.iter().any(|own| own == name),
            Names::All => true,
        }
    }

    fn add(&mut self, more: Names) {
        match (self, more) {
            (Names::These(names), Names::These(more)) if names.len() < limits::VARIABLES => names.extend(more),
            (all, _) => *all = Names::All,
        }
    }

    /// Those that `nodes` may set, in the shell that runs them.
    pub fn set_by(nodes: &[Node]) -> Names {
        let mut names = Names::default();
        for node in nodes {
            match node {
                Node::Command(simple) => {
                    names.add(Names::set_by_command(simple));
                    names.add(Names::These(simple.assignments.iter().flat_map(|(name, _)| names_in(name)).collect()));
                }
                Node::For(name, ..) => names.add(Names::one(name)),
                Node::Subshell(_) => continue,
                _ => {}
            }
            names.add(Names::set_by(node.body()));
        }
        names
    }

    /// Those that the command may set, leaving aside the assignments before it.
    pub fn set_by_command(simple: &Simple) -> Names {
        let mut words = simple.words.iter().skip_while(|word| builtins::is_prefix(&word.text()) || is_option(word));
        let Some(program) = words.next() else { return Names::default() };
        let name = program.text();
        let prints_to_variable = name == "printf" && words.clone().next().is_some_and(|first| !is_format(first));
        if !is_plain(program) || matches!(&*name, "eval" | "source" | ".") {
            return Names::All;
        } else if !builtins::sets_variables(&name) && !prints_to_variable {
            return Names::default();
        }
        let mut names = Names::default();
        for word in words {
            let text = word.text();
            names.add(match (word.parts.first(), text.split_once('=')) {
                (Some(Part::Bare(first)), Some((name, _)))
                    if first.contains('=') && builtins::declares(&program.text()) =>
                {
                    Names::These(names_in(name).collect())
                }
                // A name may be attached to an option, as in `printf -vNAME`.
                _ if is_plain(word) && !(is_option(word) && text.len() > 2) => Names::These(names_in(&text).collect()),
                _ => Names::All,
            });
        }
        names
    }
}

fn names_in(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|name| !name.is_empty()).map(str::to_owned)
}

fn is_plain(word: &RawWord) -> bool {
    word.parts.iter().all(|part| match part {
        Part::Bare(text) => text == "[" || !text.contains(['{', '*', '?', '[']),
        part => matches!(part, Part::Quoted(_)),
    })
}

fn is_option(word: &RawWord) -> bool {
    word.text().starts_with('-')
}

fn is_format(word: &RawWord) -> bool {
    !word.text().starts_with(['-', '$', '`'])
}

impl Values {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.known.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    pub fn set(&mut self, name: &str, value: Option<&str>) {
        self.forget(&Names::These(names_in(name).collect()));
        let can_follow = is_name(name)
            && !self.volatile.has(name)
            && !builtins::is_restless(name)
            && self.known.len() < limits::VARIABLES;
        if let Some(value) = value.filter(|value| can_follow && value.len() <= limits::VALUE_BYTES) {
            self.known.push((name.to_owned(), value.into()));
        }
    }

    pub fn forget(&mut self, names: &Names) {
        self.known.retain(|(name, _)| !names.has(name));
    }

    pub fn stop_following(&mut self, names: Names) {
        self.forget(&names);
        self.volatile.add(names);
    }

    /// Keeps what holds whether or not the statements since `before` have run.
    pub fn join(&mut self, before: &Values) {
        self.known.retain(|variable| before.known.contains(variable));
    }

    /// Goes back to the values of `before`, but for those that have turned out to be volatile since.
    pub fn restore(&mut self, before: Values) {
        self.known = before.known;
        self.known.retain(|(name, _)| !self.volatile.has(name));
    }
}
