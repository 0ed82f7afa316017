//! Credentials that the catalog points out, and the inner commands that it leads to.

use std::rc::Rc;

use shimgate_redact::is_credential;

use super::stdin::Lines;
use super::{Context, Reader};
use crate::analysis::when;
use crate::catalog::{CREDENTIALS_ONLY, Command, Role, Side, Slot, When};
use crate::model::{Word, word};
use crate::rulebook::tool_name;
use crate::syntax::argv::{self, Dashes, Parsed};
use crate::{limits, path};

/// What a subcommand of one of these names is given on standard input is a credential.
const STORING_SUBCOMMANDS: [&str; 3] = ["login", "secret", "secrets"];

/// Whether `word` comes before a program's name, as `--` and `NAME=value` do.
fn is_preamble(word: &Word) -> bool {
    word.text == "--" || word.text.split_once('=').is_some_and(|(name, _)| crate::syntax::shell::is_name(name))
}

/// Whether `word` is a cluster such as `-rf`, too short to have a password attached.
fn is_short_cluster(word: &Word) -> bool {
    word.text.len() <= 4 && word.text.starts_with('-')
}

/// Whether `rule` can show a credential or an inner command.
fn bears_on_credentials(rule: &When) -> bool {
    let captures = rule.value.iter().chain(&rule.operand).any(|pattern| pattern.capture.is_some());
    captures || rule.input.is_some() || rule.operands.is_some()
}

impl Reader<'_> {
    /// The entry that gives a program's grammar. A device has many of the host's tools too.
    pub(super) fn entry(&self, program: &str, side: Side) -> Option<(Rc<Command>, Side)> {
        if side == Side::Device
            && let Some(tool) = self.book.tool(side, program)
        {
            return Some((tool, side));
        }
        let partial = || self.book.command(Side::Host, &[CREDENTIALS_ONLY, &tool_name(program)].concat());
        self.book.tool(Side::Host, program).or_else(partial).map(|tool| (tool, Side::Host))
    }

    /// `scripts` gains the words that turn out to be shell text.
    pub(super) fn command(&mut self, words: &[Word], scripts: &mut Vec<String>, context: Context) {
        let start = words.iter().take_while(|word| is_preamble(word)).count();
        let Some((program, arguments)) = words[start..].split_first() else { return };
        if context.depth >= limits::NESTING {
            return;
        }
        let context = Context { depth: context.depth + 1, ..context };
        let entry = self.entry(&program.text, context.side);
        self.note_program(program, entry.is_some(), context);
        let Some((tool, side)) = entry else { return self.after_dashes(arguments, scripts, context) };
        let parsed = argv::parse(self.book, side, tool, arguments, Dashes::EndOptions);
        self.note_command_words(&parsed, arguments);
        self.options(&parsed, scripts, context);
        let slots = self.rules(&parsed, scripts, context);
        for (slot, operands) in argv::assign(slots, &parsed.operands).filled {
            if slot.role == Role::DeviceCommand || slot.role == Role::Command && !parsed.leaf().runs.is_empty() {
                let prefix = parsed.leaf().runs.split_whitespace().map(Word::literal);
                self.role(slot.role, &Vec::from_iter(prefix.chain(operands.iter().cloned())), scripts, context);
            } else if let Some(command) = image_command(&parsed, slot, operands) {
                self.command(&command, scripts, context);
            } else {
                self.role(slot.role, operands, scripts, context);
            }
        }
        let is_storing = |word: &Word| STORING_SUBCOMMANDS.contains(&word.text.as_str());
        let names_store = arguments.iter().filter(|word| !word.text.starts_with('-')).take(3).any(is_storing);
        if parsed.entries[0].has_subcommands && names_store {
            self.stdin_is_secret(Lines::All, context);
        }
        if self.book.programs().is_shell(&program.text) && !parsed.has(0, "-c") {
            self.stdin_is_script(context);
        } else if !slots.iter().any(|slot| slot.role.takes_rest()) && !parsed.options.iter().any(leads_to_command) {
            self.after_dashes(arguments, scripts, Context { is_guess: true, ..context });
        }
    }

    /// A wrapper that the catalog lacks usually has its inner command after `--`.
    fn after_dashes(&mut self, arguments: &[Word], scripts: &mut Vec<String>, context: Context) {
        if let Some(at) = arguments.iter().position(|word| word.text == "--") {
            self.command(&arguments[at..], scripts, context);
        }
    }

    fn note_command_words(&mut self, parsed: &Parsed, arguments: &[Word]) {
        let subcommands = parsed.path.iter().skip(1).map(String::as_str);
        let options = parsed.options.iter().map(|given| given.name());
        let flags = arguments.iter().filter(|word| is_short_cluster(word)).map(|word| word.text.as_str());
        self.found.command_words.extend(subcommands.chain(options).chain(flags).map(str::to_owned));
    }

    fn options(&mut self, parsed: &Parsed, scripts: &mut Vec<String>, context: Context) {
        for given in &parsed.options {
            for (index, &role) in given.opt().values.iter().enumerate() {
                let takes_all = role.takes_rest() || matches!(role, Role::Exec | Role::Setting);
                let end = if takes_all { given.values.len() } else { index + 1 };
                self.role(role, given.values.get(index..end).unwrap_or_default(), scripts, context);
            }
        }
    }

    /// Applies the `when` rules that hold, and gives the operands' slots.
    fn rules<'p>(&mut self, parsed: &'p Parsed, scripts: &mut Vec<String>, context: Context) -> &'p [Slot] {
        let mut slots = parsed.leaf().operands.as_deref().unwrap_or_default();
        let has_inner_command = slots.iter().any(|slot| slot.role == Role::Command);
        for (depth, command) in parsed.entries.iter().enumerate() {
            let is_leaf = depth + 1 == parsed.entries.len();
            for rule in command.when.iter().filter(|rule| bears_on_credentials(rule)) {
                let is_inherited = !rule.option.is_empty() && rule.operands.is_none();
                if !is_leaf && !is_inherited {
                    continue;
                }
                let Some(held) = when::holds(rule, parsed, depth) else { continue };
                slots = rule.operands.as_deref().unwrap_or(slots);
                for when::Capture { role, word, .. } in held.captures {
                    self.role(role, &[word], scripts, context);
                }
                if rule.input == Some(Role::Secret) {
                    self.stdin_is_secret(if has_inner_command { Lines::First } else { Lines::All }, context);
                }
            }
        }
        slots
    }

    fn role(&mut self, role: Role, words: &[Word], scripts: &mut Vec<String>, context: Context) {
        let on_device = Context { side: Side::Device, ..context };
        match role {
            Role::Secret => words.iter().for_each(|word| self.note(word)),
            Role::Setting => {
                for pair in words.windows(2).filter(|pair| is_credential(&pair[0].text, &pair[1].text)) {
                    self.note(&pair[1]);
                }
            }
            Role::Shell | Role::Program => words.chunks(1).for_each(|word| self.joined(word, scripts, context)),
            Role::RemoteShell if words.is_empty() => self.stdin_is_script(context),
            Role::DeviceShell if words.is_empty() => self.stdin_is_script(on_device),
            Role::ShellWords | Role::RemoteShell => self.joined(words, scripts, context),
            Role::DeviceShell => self.joined(words, scripts, on_device),
            Role::DeviceCommand => self.command(words, scripts, on_device),
            Role::Command
            | Role::CommandEach
            | Role::ContainerCommand
            | Role::Task
            | Role::Exec
            | Role::Script
            | Role::Rest => self.command(words, scripts, context),
            _ => {}
        }
    }

    /// Reads `words` as one piece of shell text.
    fn joined(&mut self, words: &[Word], scripts: &mut Vec<String>, context: Context) {
        if let [only] = words {
            scripts.push(only.text.clone());
        }
        self.script(&word::join(words).text, context);
    }
}

/// Options straight after an image go to its own program, which is usually named like it: `curlimages/curl:8 -u …`.
fn image_command(parsed: &Parsed, slot: &Slot, operands: &[Word]) -> Option<Vec<Word>> {
    let starts_with_option = operands.first().is_some_and(|first| first.text.starts_with('-') && first.text != "--");
    if !matches!(slot.role, Role::Rest | Role::ContainerCommand)
        || !starts_with_option
        || parsed.operands.len() != operands.len() + 1
    {
        return None;
    }
    let image = path::name(&parsed.operands[0].text);
    let program = Word::literal(image.split([':', '@']).next()?);
    Some(std::iter::once(program).chain(operands.iter().cloned()).collect())
}

/// Whether an option's values may hold a `--` that has been read with them already.
fn leads_to_command(given: &argv::Given) -> bool {
    given.opt().values.iter().any(|role| role.takes_rest() || *role == Role::Exec)
}
