//! Collects the facts about one call. A finding cannot be changed once it has been added.

use super::Scope;
use super::git::Push;
use super::victims::Harm;
use crate::catalog::{Command, Side};
use crate::model::{
    Call, DeviceCommand, DeviceState, DeviceView, Effect, Entrance, Explanation, Fact, Facts, Finding, GivenOption,
    Hazard, Invocation, Loss, MCP_PREFIX, Rewrite, Routine, Victim, Word,
};
use crate::path::Files;
use crate::policy::Place;
use crate::rulebook::{Rulebook, tool_name};
use crate::syntax::argv::Parsed;

pub(super) struct Analysis<'a> {
    book: &'a Rulebook<'a>,
    files: &'a Files<'a>,
    entrance: Entrance,
    device_state: DeviceState<'a>,
    facts: Facts,
    /// For each invocation, how many effects it has been found to have.
    effect_counts: Vec<usize>,
    /// What is being read counts as code already, so a name that the catalog lacks adds nothing.
    is_inside_code: bool,
    /// What is being read runs in a container, so its paths, hosts and variables are not this machine's.
    is_in_container: bool,
}

impl<'a> Analysis<'a> {
    pub fn new(book: &'a Rulebook<'a>, files: &'a Files<'a>, call: Call<'a>, scope: &Scope) -> Analysis<'a> {
        let whole_call = Invocation { parent: None, ..invocation_in(scope) };
        Analysis {
            book,
            files,
            entrance: call.entrance,
            device_state: call.device_state,
            facts: Facts { invocations: vec![whole_call], ..Facts::default() },
            effect_counts: vec![0],
            is_inside_code: false,
            is_in_container: false,
        }
    }

    pub fn entrance(&self) -> Entrance {
        self.entrance
    }

    pub fn device_state(&self) -> DeviceState<'a> {
        self.device_state
    }

    /// Runs `read` on what has been judged before, for the state that it leaves a shell in.
    pub fn unrecorded(&mut self, read: impl FnOnce(&mut Self)) {
        let invocations = self.facts.invocations.clone();
        let facts = std::mem::replace(&mut self.facts, Facts { invocations, ..Facts::default() });
        let effect_counts = self.effect_counts.clone();
        read(self);
        self.facts = facts;
        self.effect_counts = effect_counts;
    }

    pub fn finish(self) -> Facts {
        self.facts
    }

    pub fn book(&self) -> &'a Rulebook<'a> {
        self.book
    }

    pub fn files(&self) -> &'a Files<'a> {
        self.files
    }

    pub fn place(&self, path: &str) -> Place {
        self.book.policy.places.of(path)
    }

    /// Under a jail, more of a command's words are worth trying as paths.
    pub fn has_jail(&self) -> bool {
        !self.book.policy.places.jails.is_empty()
    }

    /// The value that a command in `scope` will see.
    pub fn variable(&self, name: &str, scope: &Scope) -> Option<Word> {
        if let Some((_, value)) = scope.variables.iter().rfind(|(assigned, _)| assigned == name) {
            return Some(value.clone());
        } else if scope.side == Side::Device || self.is_in_container {
            return None;
        }
        let environment = &self.book.policy.environment;
        match environment.value(name) {
            Some(value) if self.entrance.can_rewrite() => Some(Word::literal(value)),
            _ if environment.drops(name, self.entrance) => None,
            _ => self.files.world().variable(name).map(Word::literal),
        }
    }

    pub fn findings(&self) -> &[Finding] {
        &self.facts.findings
    }

    pub fn add(&mut self, finding: Finding, scope: &Scope) {
        self.effect_counts[scope.invocation] += 1;
        let loses_data = matches!(finding.effect, Effect::Discard | Effect::Destroy);
        if self.is_inside_code && finding.effect == Effect::Unknown || self.is_in_container && !loses_data {
            return;
        }
        let finding = Finding { invocation: scope.invocation, ..finding };
        let finding = match &finding.target {
            // A path on a device belongs to the app whose directory it lies in, whoever touches it.
            Some(crate::Target::DevicePath { .. }) => finding,
            _ => Finding { package: finding.package.or(scope.package.clone()), ..finding },
        };
        self.facts.findings.push(match &scope.source {
            Some(source) => source.complete(finding),
            None => finding,
        });
    }

    pub fn add_victim(&mut self, loss: Loss, scope: &Scope) {
        if !self.is_in_container {
            self.facts.victims.push(Victim { loss, invocation: scope.invocation });
        }
    }

    pub fn effect_count(&self, scope: &Scope) -> usize {
        self.effect_counts[scope.invocation]
    }

    pub fn observe(&mut self, fact: Fact) {
        if !self.is_in_container || matches!(fact, Fact::OverLimit(_)) {
            self.facts.observed.push(fact);
        }
    }

    pub fn hazard(&mut self, kind: Hazard, message: impl Into<String>, argument: &str, instead: &str) {
        self.observe(Fact::Hazard {
            kind,
            message: message.into(),
            argument: argument.into(),
            instead: instead.into(),
        });
    }

    pub fn over_limit(&mut self, message: String) {
        self.note_unread();
        if !matches!(self.facts.observed.last(), Some(Fact::OverLimit(last)) if *last == message) {
            self.observe(Fact::OverLimit(message));
        }
    }

    pub fn note_unread(&mut self) {
        self.facts.is_unread |= !self.is_inside_code;
    }

    /// Notes something that is only known once it runs. On the host it will meet the gate then; on a device it will not.
    pub fn unreadable(&mut self, text: &str, on_device: impl Into<Explanation>, scope: &Scope) {
        self.note_unread();
        if scope.side == Side::Device {
            let argument = (!text.is_empty()).then(|| text.to_owned());
            self.add(Finding { argument, ..Finding::new(Effect::DeviceAdmin).because(on_device) }, scope);
        }
    }

    /// Runs `read` on something that has been found to be code. That can add graver effects, but no doubt.
    pub fn inside_code(&mut self, read: impl FnOnce(&mut Self)) {
        let was_inside = std::mem::replace(&mut self.is_inside_code, true);
        read(self);
        self.is_inside_code = was_inside;
    }

    pub fn is_inside_code(&self) -> bool {
        self.is_inside_code
    }

    /// Runs `read` on a container's command. Only the data that it destroys counts.
    pub fn in_container(&mut self, read: impl FnOnce(&mut Self)) {
        let was_inside = std::mem::replace(&mut self.is_in_container, true);
        self.inside_code(read);
        self.is_in_container = was_inside;
    }

    pub fn is_in_container(&self) -> bool {
        self.is_in_container
    }

    pub fn note_unread_code(&mut self) {
        self.facts.runs_unread_code = true;
    }

    /// An interpreter is to its calls what the script that it runs is.
    pub fn describe_script(&mut self, script: &Command, scope: &Scope) {
        self.facts.invocations[scope.invocation].parent_kind = script.parent_kind;
    }

    pub fn describe_routine(&mut self, routine: Routine, scope: &Scope) {
        self.facts.invocations[scope.invocation].routine = Some(routine);
    }

    pub fn invocations(&self) -> &[Invocation] {
        &self.facts.invocations
    }

    /// Adds an invocation for `words`, and gives the scope inside it.
    pub fn begin_command(&mut self, words: &[Word], outer: &Scope) -> Scope {
        let invocation = self.facts.invocations.len();
        let path = vec![tool_name(&words[0].text)];
        self.facts.invocations.push(Invocation { words: words.to_vec(), path, ..invocation_in(outer) });
        self.effect_counts.push(0);
        Scope { invocation, depth: outer.depth + 1, source: None, harm: Harm::default(), ..outer.clone() }
    }

    /// To rules, all MCP tools are one command. The tool's name is its operand, and each `KEY=VALUE` an option.
    pub fn begin_mcp_tool(&mut self, words: &[Word], outer: &Scope) -> Scope {
        let scope = self.begin_command(words, outer);
        let option = |word: &Word| {
            let (key, value) = word.text.split_once('=').unwrap_or((&word.text, "*"));
            GivenOption { names: key.into(), values: vec![word.part(value)] }
        };
        let invocation = &mut self.facts.invocations[scope.invocation];
        invocation.path = vec![MCP_PREFIX.into()];
        invocation.operands = words[..1].to_vec();
        invocation.options = words[1..].iter().map(option).collect();
        scope
    }

    pub fn describe_parsed(&mut self, parsed: &Parsed, scope: &Scope) {
        let invocation = &mut self.facts.invocations[scope.invocation];
        invocation.path.clone_from(&parsed.path);
        invocation.parent_kind = parsed.entries[0].parent_kind;
        invocation.operands.clone_from(&parsed.operands);
        for given in &parsed.options {
            invocation.options.push(GivenOption { names: given.opt().names.clone(), values: given.values.clone() });
        }
        for words in [&parsed.unknown_options, &parsed.unlisted_options, &parsed.unknown_subcommand] {
            self.describe_unparsed(words, scope);
        }
    }

    /// Without a grammar, whatever starts with a dash is taken for an option.
    pub fn describe_unparsed(&mut self, words: &[Word], scope: &Scope) {
        let invocation = &mut self.facts.invocations[scope.invocation];
        for word in words {
            if !word.text.starts_with('-') {
                invocation.operands.push(word.clone());
            } else if let Some((name, value)) = word.text.split_once('=') {
                invocation.options.push(GivenOption { names: name.into(), values: vec![word.part(value)] });
            } else {
                invocation.options.push(GivenOption { names: word.text.clone(), values: Vec::new() });
            }
        }
    }

    /// Notes the device and the directory that the command's own options have chosen.
    pub fn describe_place(&mut self, scope: &Scope) {
        let invocation = &mut self.facts.invocations[scope.invocation];
        invocation.serial.clone_from(&scope.serial);
        invocation.dir.clone_from(&scope.dir);
    }

    pub fn describe_push(&mut self, push: Push, scope: &Scope) {
        self.facts.invocations[scope.invocation].push = Some(push);
    }

    /// Shows rules the commands from the index `first` on, in place of the last `count` operands, which spell them.
    pub fn describe_wrapping(&mut self, first: usize, count: usize, scope: &Scope) {
        for inner in &mut self.facts.invocations[first..] {
            inner.is_wrapped |= inner.parent == Some(scope.invocation);
        }
        let operands = &mut self.facts.invocations[scope.invocation].operands;
        operands.truncate(operands.len().saturating_sub(count));
    }

    /// What the device's shell will be given, as far as that has been found.
    pub fn device_view(&mut self) -> &mut Option<DeviceView> {
        &mut self.facts.device
    }

    pub fn describe_device_command(&mut self, command: DeviceCommand) {
        self.facts.device_command = Some(command);
    }

    pub fn note_secret(&mut self, value: &str) {
        self.facts.secrets.push(value.to_owned());
    }

    pub fn rewrite(&mut self, rewrite: Rewrite) {
        self.facts.rewrite = Some(rewrite);
    }
}

fn invocation_in(scope: &Scope) -> Invocation {
    Invocation {
        side: scope.side,
        parent: Some(scope.invocation),
        start: scope.dir.clone(),
        dir: scope.dir.clone(),
        serial: scope.serial.clone(),
        is_of_program: scope.files_of_code > 0,
        ..Invocation::default()
    }
}
