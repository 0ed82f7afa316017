//! One parsed command: which of its entry's rules hold, what role each word has, and what it does as a whole.

use std::borrow::Cow;

use super::{Access, Analysis, Reach, Scope, when};
use crate::argv::{self, Parsed};
use crate::catalog::{DeclaredEffect, Language, Placed, Role, Side, Slot, When, Why};
use crate::decision::Cause;
use crate::device;
use crate::effect::{Effect, Mark, Marks};
use crate::word::{Form, Word};

/// Words, and what the tool does with them.
pub(super) struct Use<'s> {
    pub role: Role,
    pub words: Cow<'s, [Word]>,
    pub is_operand: bool,
    /// The option or variable that they are the value of.
    pub source: Option<String>,
    pub why: Option<&'s Why>,
}

pub(super) struct Doing<'s> {
    pub deed: DeclaredEffect,
    pub why: Cow<'s, Why>,
    pub marks: Marks,
    pub argument: Option<String>,
    pub causes: Vec<Cause>,
}

pub(crate) struct Step<'s, 'a> {
    pub analysis: &'s mut Analysis<'a>,
    pub parsed: &'s Parsed,
    /// The command as it was given, program first.
    pub words: &'s [Word],
    pub scope: Scope,
    pub(super) doings: Vec<Doing<'s>>,
    pub(super) recursive: bool,
    pub(super) dry_run: bool,
    /// Where operands start from, if not from the directory in force.
    pub(super) operand_dir: Option<Option<String>>,
    /// Directories that are changed along with the one in force, such as `--git-dir`.
    pub(super) places: Vec<Word>,
    pub reaches: Vec<Reach>,
    pub(super) packages: Vec<Word>,
}

impl<'s, 'a> Step<'s, 'a> {
    pub fn new(
        analysis: &'s mut Analysis<'a>,
        parsed: &'s Parsed,
        words: &'s [Word],
        mut scope: Scope,
    ) -> Step<'s, 'a> {
        let recursive = std::mem::take(&mut scope.sweeping);
        let (doings, places, reaches, packages) = Default::default();
        Step {
            analysis,
            parsed,
            words,
            scope,
            doings,
            recursive,
            dry_run: false,
            operand_dir: None,
            places,
            reaches,
            packages,
        }
    }

    pub fn run(mut self) {
        match self.parsed.levels[0].language {
            Some(Language::Adb) => device::adb::prepare(&mut self),
            Some(Language::Hdc) => device::hdc::prepare(&mut self),
            Some(Language::Fastboot) => device::adb::prepare_fastboot(&mut self),
            Some(Language::Test) => device::builtins::check_test(&mut self),
            Some(Language::Git) | None => {}
        }
        self.analysis.invocations[self.scope.invocation].serial.clone_from(&self.scope.serial);
        if self.parsed.help {
            return;
        }
        let mut uses = self.option_uses();
        let slots = self.apply_rules(&mut uses);
        self.unknown_parts();
        if self.parsed.unknown_subcommand.is_empty() {
            self.operand_uses(slots, &mut uses);
        }
        self.variable_uses(&mut uses);
        self.apply_uses(uses);
        for doing in std::mem::take(&mut self.doings) {
            if !self.dry_run || doing.deed.survives_dry_run() {
                self.perform(&doing);
            }
        }
    }

    /// Whether some word may turn into options on a device, where no second gate will see them.
    fn is_open_ended(&self) -> bool {
        let is_open = |word: &Word| match &word.form {
            Form::Literal => false,
            // A shell starts in the root directory, where no name starts with a dash.
            Form::Glob(glob) if self.scope.dir.as_deref() == Some("/") && !glob.starts_with('-') => false,
            Form::Glob(glob) => glob.starts_with(['*', '?', '-']) && !glob.contains(['/', ':']),
            Form::Unread => true,
        };
        self.scope.side == Side::Device && self.words.iter().any(is_open)
    }

    fn option_uses(&self) -> Vec<Use<'s>> {
        let mut uses = Vec::new();
        for given in &self.parsed.options {
            for (index, &role) in given.opt().values.iter().enumerate().filter(|(_, role)| **role != Role::Text) {
                let end = if role.takes_rest() || role == Role::Exec { given.values.len() } else { index + 1 };
                let words = given.values.get(index..end).unwrap_or_default().into();
                let source = Some(given.name().to_owned());
                uses.push(Use { role, words, is_operand: false, source, why: None });
            }
        }
        uses
    }

    /// Works out the deeds, and gives the operands' slots.
    fn apply_rules(&mut self, uses: &mut Vec<Use<'s>>) -> Option<&'s [Slot]> {
        let parsed = self.parsed;
        let open_ended = self.is_open_ended();
        let mut slots = parsed.leaf().operands.as_deref();
        let mut replaced = !parsed.unknown_subcommand.is_empty();
        for (level, command) in parsed.levels.iter().enumerate() {
            // A rule about operands, or about no option in particular, is about that entry's own call.
            let applies =
                |rule: &&When| level + 1 == parsed.levels.len() || !rule.option.is_empty() && rule.operands.is_none();
            for rule in command.when.iter().filter(applies).filter(|rule| !open_ended || !rule.lowers()) {
                let held = when::holds(rule, parsed, level);
                slots = rule.operands.as_deref().filter(|_| held.is_some()).or(slots);
                let is_guess = held.is_none();
                let Some(held) = held.or_else(|| open_ended.then(Default::default)) else { continue };
                self.recursive |= rule.recursive;
                self.dry_run |= rule.dry_run;
                replaced |= !rule.becomes.is_empty();
                for &deed in rule.adds.iter().chain(&rule.becomes) {
                    // What cannot be read is `device.admin` at worst.
                    let deed = if is_guess && deed == DeclaredEffect::Plain(Effect::Wipe) {
                        DeclaredEffect::Plain(Effect::DeviceAdmin)
                    } else {
                        deed
                    };
                    self.doings.push(Doing {
                        deed,
                        why: Cow::Borrowed(&rule.why),
                        marks: rule.marks,
                        argument: held.argument.clone(),
                        causes: held.causes.clone(),
                    });
                }
                let input = rule.input.zip(self.scope.input.as_ref().and_then(|input| input.text()));
                // Many commands may share one input, and each reads all of it.
                let input = input.filter(|(_, text)| self.analysis.files.charge(text.text.len() / 64));
                for (role, word, is_operand) in
                    held.captures.into_iter().chain(input.map(|(role, text)| (role, text.clone(), false)))
                {
                    let source = held.argument.clone().filter(|_| !is_operand);
                    uses.push(Use { role, words: vec![word].into(), is_operand, source, why: Some(&rule.why) });
                }
            }
        }
        for &deed in parsed.leaf().does.iter().filter(|_| !replaced) {
            self.doings.push(Doing {
                deed,
                why: Cow::Borrowed(&parsed.leaf().why),
                marks: Marks::NONE,
                argument: None,
                causes: Vec::new(),
            });
        }
        let runs_commands =
            |role: &Role| matches!(role, Role::Exec | Role::Shell | Role::Program | Role::Sed | Role::Awk);
        if open_ended && parsed.leaf().options.iter().any(|opt| opt.values.iter().any(runs_commands)) {
            self.analysis.unreadable(
                "",
                "has arguments that are only known on the device, and they could run anything",
                &self.scope,
            );
        }
        slots
    }

    fn unknown_parts(&mut self) {
        let parsed = self.parsed;
        for option in &parsed.unknown_options {
            self.unknown(&option.text, "has an option that the catalog lacks, so what it does is unassessed");
        }
        match parsed.unknown_subcommand.first() {
            Some(name) if !name.is_literal() => {
                self.analysis.unreadable(&name.text, "has a subcommand that is only known on the device", &self.scope);
            }
            Some(name) => {
                self.unknown(&name.text, "has a subcommand that the catalog lacks, so what it does is unassessed");
                if parsed.levels.iter().any(|command| command.remote) {
                    let finding = self.analysis.find(Effect::Publish, &self.scope);
                    finding.reason =
                        "is a subcommand that the catalog lacks, of a tool that acts on remote systems".into();
                    finding.target = Some(name.text.clone());
                }
            }
            None => {}
        }
        let is_jailed = !self.analysis.book.policy.places.jails.is_empty();
        let unlisted = parsed.unlisted_options.iter().filter(|_| is_jailed);
        for word in parsed.unknown_options.iter().chain(&parsed.unknown_subcommand).chain(unlisted) {
            self.analysis.suspect(word, &self.scope);
        }
    }

    fn unknown(&mut self, word: &str, reason: &str) {
        let finding = self.analysis.find(Effect::Unknown, &self.scope);
        finding.target = Some(word.to_owned());
        finding.reason = reason.into();
    }

    fn operand_uses(&mut self, slots: Option<&'s [Slot]>, uses: &mut Vec<Use<'s>>) {
        let (assigned, extra) = argv::assign(slots.unwrap_or_default(), &self.parsed.operands);
        for (slot, words) in assigned {
            let default = slot.default.iter().filter(|_| words.is_empty()).map(Word::literal).next();
            let words = default.map_or(words.into(), |default| vec![default].into());
            uses.push(Use { role: slot.role, words, is_operand: true, source: None, why: None });
        }
        for word in extra.iter().filter(|word| !word.is_unread()) {
            self.unknown(&word.text, "has more operands than the catalog knows of, so what it does is unassessed");
            self.analysis.suspect(word, &self.scope);
        }
    }

    fn variable_uses(&self, uses: &mut Vec<Use<'s>>) {
        for (name, role) in self.parsed.levels.iter().flat_map(|command| &command.variables) {
            if let Some(value) = self.analysis.variable(name, &self.scope).filter(|value| !value.text.is_empty()) {
                uses.push(Use {
                    role: *role,
                    words: vec![value].into(),
                    is_operand: false,
                    source: Some(format!("${name}")),
                    why: None,
                });
            }
        }
    }

    /// Adds a deed that a program's text turned out to do.
    pub fn does(&mut self, deed: DeclaredEffect, reason: &str) {
        self.does_because(deed, reason, Vec::new());
    }

    /// Adds a deed that the tool's own configuration brings.
    pub fn does_by_configuration(&mut self, deed: DeclaredEffect, reason: &str) {
        self.does_because(deed, reason, vec![Cause::Configuration]);
    }

    fn does_because(&mut self, deed: DeclaredEffect, reason: &str, causes: Vec<Cause>) {
        let why = Cow::Owned(Why { reason: reason.into(), instead: String::new() });
        self.doings.push(Doing { deed, why, marks: Marks::NONE, argument: None, causes });
    }

    fn perform(&mut self, doing: &Doing) {
        let first = self.analysis.findings.len();
        match doing.deed {
            DeclaredEffect::Plain(effect) => self.plain(effect),
            DeclaredEffect::Placed(Placed::WriteState) => self.plain(Effect::Write),
            DeclaredEffect::Placed(Placed::WriteHere) => self.here(Access::Write),
            DeclaredEffect::Placed(Placed::DiscardHere) => self.here(Access::Discard),
            DeclaredEffect::Placed(Placed::Send) => self.send(Effect::Publish, Effect::Write, Effect::Publish),
            DeclaredEffect::Placed(Placed::SendDelete) => self.send(Effect::Destroy, Effect::Write, Effect::Destroy),
            DeclaredEffect::Placed(Placed::DbWrite) => self.send(Effect::Publish, Effect::Write, Effect::Write),
            DeclaredEffect::Placed(Placed::DbDrop) => self.send(Effect::Destroy, Effect::Discard, Effect::Discard),
        }
        for finding in
            self.analysis.findings[first..].iter_mut().filter(|finding| finding.effect != Effect::WriteOutside)
        {
            finding.marks = finding.marks.union(doing.marks);
            finding.reason.clone_from(&doing.why.reason);
            finding.instead.clone_from(&doing.why.instead);
            finding.argument.clone_from(&doing.argument);
            finding.causes.clone_from(&doing.causes);
        }
    }

    fn plain(&mut self, effect: Effect) {
        self.analysis.unread |= effect == Effect::Unknown;
        if self.packages.is_empty() || !effect.is_on_device() {
            self.analysis.find(effect, &self.scope);
            return;
        }
        for package in &self.packages {
            let finding = self.analysis.find(effect, &self.scope);
            finding.target = Some(package.text.clone());
            finding.package = Some(package.clone());
        }
    }

    /// Changes the directory in force.
    fn here(&mut self, access: Access) {
        let scope = self.operand_scope();
        self.analysis.touch(&Word::literal("."), access, Marks::NONE, &scope);
        for place in &self.places {
            self.analysis.touch(place, access, Marks::NONE, &self.scope);
        }
    }

    /// Changes whatever the command reaches: `far` on another host, `near` on this one, `unnamed` if it names none.
    fn send(&mut self, far: Effect, near: Effect, unnamed: Effect) {
        if self.reaches.is_empty() {
            self.analysis.find(unnamed, &self.scope);
        }
        for reach in &self.reaches {
            match reach {
                Reach::Far(name) => self.analysis.find(far, &self.scope).target = Some(name.clone()),
                Reach::Loopback(name) => self.analysis.find(near, &self.scope).target = Some(name.clone()),
                Reach::Path(path) => self.analysis.touch(path, Access::Write, Marks::NONE, &self.scope),
            }
        }
    }

    pub(super) fn operand_scope(&self) -> Scope {
        let dir = self.operand_dir.as_ref().unwrap_or(&self.scope.dir).clone();
        Scope { dir, ..self.scope.clone() }
    }

    pub(super) fn path_marks(&self) -> Marks {
        if self.recursive { Marks::NONE.with(Mark::Recursive) } else { Marks::NONE }
    }
}
