//! One parsed command: which of its entry's rules hold, what role each word has, and what it does as a whole.

mod conditions;
mod database;
mod declared;
mod inline;
mod inner;
mod listing;
mod package;
mod roles;
mod routine;

pub(super) use self::routine::is_plain_url;

pub(super) use listing::some_file;

use std::borrow::Cow;

use self::declared::Declaration;
use super::network::{ChosenBy, Requests};
use super::transport::{self, RemoteCommand};
use super::victims::{self, Harm};
use super::{Analysis, Invoked, Scope, device, paths};
use crate::catalog::{DeclaredEffect, Destroys, Lists, ParentKind, Role, Slot};
use crate::model::{Circumstance, Effect, Explanation, Finding, Marks, Routine, Target, Word};
use crate::syntax::argv::{self, Parsed};

/// Words, and what the tool does with them.
struct Use<'s> {
    role: Role,
    words: Cow<'s, [Word]>,
    origin: Origin,
    /// The reason of the condition that gave them the role.
    explanation: Option<Explanation>,
}

/// Where a command has some words from.
#[derive(Clone, PartialEq)]
enum Origin {
    Operand,
    Option(String),
    Variable(String),
    /// Its standard input, under a condition that names no option.
    Input,
}

impl<'s> Use<'s> {
    fn new(role: Role, words: impl Into<Cow<'s, [Word]>>, origin: Origin) -> Use<'s> {
        Use { role, words: words.into(), origin, explanation: None }
    }

    fn is_operand(&self) -> bool {
        self.origin == Origin::Operand
    }

    fn is_variable(&self) -> bool {
        matches!(self.origin, Origin::Variable(_))
    }
}

/// The directory that a command's operands start from.
enum OperandBase {
    DirectoryInForce,
    /// An option such as tar's `-C` has chosen another, which is absent if it is not known.
    Chosen(Option<String>),
}

struct Step<'s, 'a> {
    analysis: &'s mut Analysis<'a>,
    parsed: &'s Parsed,
    /// The command as it was given, program first.
    words: &'s [Word],
    scope: Scope,
    /// These take effect last, once the places and hosts that they fall on are known.
    declarations: Vec<Declaration>,
    destroys: Vec<Destroys>,
    is_recursive: bool,
    is_dry_run: bool,
    operand_base: OperandBase,
    /// Directories that are changed along with the one in force, such as `--git-dir`.
    places: Vec<Word>,
    requests: Requests,
    remote_command: RemoteCommand,
    packages: Vec<Word>,
    /// What the catalog takes it for, if its words bear that out.
    routine: Option<Routine>,
    lists: Option<Lists>,
}

pub(super) fn analyse(analysis: &mut Analysis, invoked: Invoked) {
    let Invoked { parsed, words, scope } = invoked;
    let mut scope = Scope { is_sweeping: false, ..scope.clone() };
    device::prepare(analysis, parsed, words, &mut scope);
    analysis.describe_place(&scope);
    if parsed.help {
        return;
    }
    let remote_command = transport::remote_command(analysis, parsed);
    let chosen_by = if remote_command == RemoteCommand::Carried { ChosenBy::Configuration } else { ChosenBy::Command };
    let mut step = Step {
        analysis,
        parsed,
        words,
        scope,
        declarations: Vec::new(),
        destroys: Vec::new(),
        is_recursive: invoked.scope.is_sweeping,
        is_dry_run: false,
        operand_base: OperandBase::DirectoryInForce,
        places: Vec::new(),
        requests: Requests { chosen_by, reaches: Vec::new() },
        remote_command,
        packages: Vec::new(),
        routine: parsed.leaf().routine,
        lists: parsed.leaf().lists,
    };
    let mut uses = option_uses(parsed);
    let slots = step.apply_conditions(&mut uses);
    step.unknown_parts();
    if parsed.unknown_subcommand.is_empty() {
        step.add_operand_uses(slots, &mut uses);
    }
    step.add_variable_uses(&mut uses);
    step.scope.harm = Harm::of(parsed, &step.destroys);
    step.apply_uses(&mut uses);
    step.script_of_own_name(&uses);
    step.note_routine(&uses);
    step.note_listing(&uses);
    step.apply_declarations();
    if !step.is_dry_run {
        victims::declared(step.analysis, Invoked { parsed, words, scope: &step.scope }, &step.destroys);
    }
}

fn option_uses(parsed: &Parsed) -> Vec<Use<'_>> {
    let mut uses = Vec::new();
    for given in &parsed.options {
        for (index, &role) in given.opt().values.iter().enumerate().filter(|(_, role)| **role != Role::Text) {
            let end = if role.takes_several() { given.values.len() } else { index + 1 };
            let words = given.values.get(index..end).unwrap_or_default();
            uses.push(Use::new(role, words, Origin::Option(given.name().to_owned())));
        }
    }
    uses
}

impl<'s> Step<'s, '_> {
    fn add_operand_uses(&mut self, slots: &'s [Slot], uses: &mut Vec<Use<'s>>) {
        let assignment = argv::assign(slots, &self.parsed.operands);
        for (slot, words) in assignment.filled {
            uses.push(match &slot.default {
                Some(default) if words.is_empty() => Use::new(slot.role, vec![Word::literal(default)], Origin::Operand),
                _ => Use::new(slot.role, words, Origin::Operand),
            });
        }
        for word in assignment.left_over.iter().filter(|word| !word.is_unread()) {
            self.about_word(Effect::Unknown, word, Circumstance::ExtraOperands);
            paths::suspect(self.analysis, word, &self.scope);
        }
    }

    fn add_variable_uses(&self, uses: &mut Vec<Use<'s>>) {
        for (name, role) in self.parsed.entries.iter().flat_map(|command| &command.variables) {
            if let Some(value) = self.analysis.variable(name, &self.scope).filter(|value| !value.text.is_empty()) {
                uses.push(Use::new(*role, vec![value], Origin::Variable(name.clone())));
            }
        }
    }

    fn unknown_parts(&mut self) {
        let parsed = self.parsed;
        // An agent may do anything, whichever options it is given.
        let is_agent = parsed.entries[0].parent_kind == Some(ParentKind::Agent);
        for option in parsed.unknown_options.iter().filter(|_| !is_agent) {
            self.about_word(Effect::Unknown, option, Circumstance::UnknownOption);
        }
        match parsed.unknown_subcommand.first() {
            Some(name) if name.is_literal() => {
                self.about_word(Effect::Unknown, name, Circumstance::UnknownSubcommand);
                if parsed.entries.iter().any(|command| command.remote) {
                    self.about_word(Effect::Publish, name, Circumstance::UnknownRemoteSubcommand);
                }
            }
            Some(name) => self.analysis.unreadable(&name.text, Circumstance::UnreadSubcommand, &self.scope),
            None => {}
        }
        let unlisted = if self.analysis.has_jail() { &parsed.unlisted_options[..] } else { &[] };
        for word in parsed.unknown_options.iter().chain(&parsed.unknown_subcommand).chain(unlisted) {
            paths::suspect(self.analysis, word, &self.scope);
        }
    }

    fn about_word(&mut self, effect: Effect, word: &Word, why: Circumstance) {
        self.analysis.add(Finding::new(effect).on(Target::Word(word.text.clone())).because(why), &self.scope);
    }

    /// Adds an effect that the command's words or files turned out to have.
    fn declare(&mut self, effect: DeclaredEffect, why: Circumstance) {
        self.declarations.push(Declaration { effect, explanation: why.into(), marks: Marks::NONE, argument: None });
    }

    fn operand_scope(&self) -> Cow<'_, Scope> {
        match &self.operand_base {
            OperandBase::DirectoryInForce => Cow::Borrowed(&self.scope),
            OperandBase::Chosen(dir) => Cow::Owned(Scope { dir: dir.clone(), ..self.scope.clone() }),
        }
    }
}
