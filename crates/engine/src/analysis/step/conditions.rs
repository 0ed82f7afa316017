//! What an entry's `does` and `when` come to for one command.

use super::declared::Declaration;
use super::{Origin, Step, Use};
use crate::analysis::when::{self, Held};
use crate::catalog::{Command, DeclaredEffect, Role, RoutineChange, Side, Slot, ValuePattern, When, Why};
use crate::model::{Cause, Circumstance, Effect, Explanation, Form, Marks, Trigger, Word};
use crate::pattern;
use crate::syntax::argv::Parsed;

/// An effect that the catalog gives no reason for has no cause of its own.
fn explanation(why: &Why, cause: impl FnOnce() -> Cause, triggers: Vec<Trigger>) -> Explanation {
    let cause = if why.reason.is_empty() { Cause::Plain } else { cause() };
    Explanation { cause, triggers, reason: why.reason.clone().into(), instead: why.instead.clone() }
}

/// The entry whose `does` the command has. A subcommand that repeats its parent's shares that one's cause.
fn declaring_entry(parsed: &Parsed) -> &Command {
    let leaf = parsed.leaf();
    parsed.entries.iter().find(|command| command.why.reason == leaf.why.reason).map_or(leaf, |command| command)
}

/// Whether a device's shell may expand `word` into options, where no second gate will see them.
fn may_become_options(word: &Word, dir: Option<&str>) -> bool {
    match &word.form {
        Form::Literal => false,
        // A shell starts in the root directory, where no name starts with a dash.
        Form::Glob(glob) if dir == Some("/") && !glob.starts_with('-') => false,
        Form::Glob(glob) => glob.starts_with(['*', '?', '-']) && !glob.contains(['/', ':']),
        Form::Unread | Form::UnreadValue => true,
    }
}

/// Whether any of a device's words may become options. A quoted word that is an option's value stays only that.
fn is_open_ended(parsed: &Parsed, words: &[Word], dir: Option<&str>) -> bool {
    let values = parsed.options.iter().filter(|given| given.sure).flat_map(|given| &given.values);
    let mut values = Vec::from_iter(values.filter(|value| value.form == Form::UnreadValue));
    words.iter().filter(|word| may_become_options(word, dir)).any(|word| {
        let as_value = values.iter().position(|value| *value == word);
        as_value.map(|at| values.swap_remove(at)).is_none()
    })
}

/// Whether the rule is about a value that is only known on the device.
fn tests_unread_value(rule: &When, parsed: &Parsed, depth: usize) -> bool {
    let may_fit = |values: &[Word]| match values {
        [name, value] if name.is_literal() => {
            let is_about_name = |pattern: &ValuePattern| {
                pattern::overlap(&pattern.pattern, &format!("{} *", pattern::escape(&name.text)))
            };
            value.is_unread() && rule.value.iter().any(is_about_name)
        }
        _ => values.iter().any(Word::is_unread),
    };
    !rule.value.is_empty() && parsed.given(depth, &rule.option).any(|given| may_fit(&given.values))
}

fn has_option_that_runs_commands(command: &Command) -> bool {
    let mut roles = command.options.iter().flat_map(|option| &option.values);
    roles.any(|role| matches!(role, Role::Exec | Role::Shell | Role::Program | Role::Sed | Role::Awk))
}

impl<'s> Step<'s, '_> {
    /// Works out the declared effects, and gives the operands' slots.
    pub(super) fn apply_conditions(&mut self, uses: &mut Vec<Use<'s>>) -> &'s [Slot] {
        let parsed = self.parsed;
        let is_on_device = self.scope.side == Side::Device;
        let is_open_ended = is_on_device && is_open_ended(parsed, self.words, self.scope.dir.as_deref());
        let mut slots = parsed.leaf().operands.as_deref();
        let mut is_replaced = !parsed.unknown_subcommand.is_empty();
        for (depth, command) in parsed.entries.iter().enumerate() {
            for (index, rule) in command.when.iter().enumerate() {
                // A rule about operands, or about no option in particular, is about that entry's own call.
                let applies = depth + 1 == parsed.entries.len() || !rule.option.is_empty() && rule.operands.is_none();
                let may_hold = is_open_ended || is_on_device && tests_unread_value(rule, parsed, depth);
                if !applies || may_hold && rule.lowers() {
                    continue;
                }
                let held = when::holds(rule, parsed, depth);
                if held.is_some() {
                    slots = rule.operands.as_deref().or(slots);
                } else if !may_hold {
                    continue;
                }
                is_replaced |= !rule.becomes.is_empty();
                self.apply_rule(rule, held, || Cause::Condition { entry: command.name.clone(), index }, uses);
            }
        }
        let leaf = parsed.leaf();
        if !is_replaced {
            self.destroys.extend(&leaf.destroys);
        }
        for &effect in if is_replaced { &[][..] } else { &leaf.does } {
            let explanation = explanation(&leaf.why, || Cause::Entry(declaring_entry(parsed).name.clone()), Vec::new());
            self.declarations.push(Declaration { effect, explanation, marks: Marks::NONE, argument: None });
        }
        if is_open_ended && has_option_that_runs_commands(leaf) {
            self.analysis.unreadable("", Circumstance::UnreadArguments, &self.scope);
        }
        slots.unwrap_or_default()
    }

    /// Without `held`, the rule is only guessed to hold, since the words cannot be read.
    fn apply_rule(&mut self, rule: &When, held: Option<Held>, cause: impl FnOnce() -> Cause, uses: &mut Vec<Use<'s>>) {
        let is_guess = held.is_none();
        let Held { argument, triggers, captures } = held.unwrap_or_default();
        let explanation = explanation(&rule.why, cause, triggers);
        self.is_recursive |= rule.recursive;
        self.is_dry_run |= rule.dry_run;
        match rule.routine {
            RoutineChange::Stays => {}
            RoutineChange::Ends => self.routine = None,
            RoutineChange::Becomes(routine) => self.routine = Some(routine),
        }
        self.lists = rule.lists.or(self.lists);
        self.destroys.extend(&rule.destroys);
        for &effect in rule.adds.iter().chain(&rule.becomes) {
            // What cannot be read is `device.admin` at worst.
            let is_too_grave = is_guess && effect == DeclaredEffect::Plain(Effect::Wipe);
            let effect = if is_too_grave { DeclaredEffect::Plain(Effect::DeviceAdmin) } else { effect };
            let explanation = explanation.clone();
            self.declarations.push(Declaration { effect, explanation, marks: rule.marks, argument: argument.clone() });
        }
        let of_option = argument.map_or(Origin::Input, Origin::Option);
        let of_code = Explanation { cause: explanation.cause, reason: explanation.reason, ..Explanation::default() };
        let mut add = |role, word, origin| {
            uses.push(Use { explanation: Some(of_code.clone()), ..Use::new(role, vec![word], origin) })
        };
        for capture in captures {
            add(capture.role, capture.word, if capture.is_operand { Origin::Operand } else { of_option.clone() });
        }
        let (Some(role), Some(input)) = (rule.input, &self.scope.input) else { return };
        match input.text() {
            // Many commands may share one input, and each reads all of it, so that counts against the call's budget.
            Some(text) if self.analysis.files().charge(text.text.len() / 64) => add(role, text.clone(), of_option),
            None if matches!(role, Role::Shell | Role::Inline) => self.analysis.note_unread_code(),
            _ => {}
        }
        if role == Role::Shell {
            // The shell has read it, so the commands in it do not.
            self.scope.input = None;
        }
    }
}
