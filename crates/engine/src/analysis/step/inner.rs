//! The roles that take several words: they are another command.

use super::{Step, Use};
use crate::analysis::transport::RemoteCommand;
use crate::analysis::{Analysis, Invoked, Scope, command, device, paths, script, victims};
use crate::catalog::{DeclaredEffect, Placed, Role, Side};
use crate::model::{Access, Circumstance, Effect, Finding, Mark, Marks, Target, Word, word};
use crate::path;
use crate::policy::Programs;
use crate::syntax::shell::is_name;

impl Step<'_, '_> {
    pub(super) fn apply_to_all(&mut self, used: &Use, uses: &[Use]) {
        let words = &used.words[..];
        match used.role {
            Role::Command => self.wrapped(used, words),
            Role::CommandEach => self.wrapped(used, &with_input(words, uses)),
            Role::Task => self.task(used),
            Role::Script => self.script_with_arguments(used),
            Role::ShellWords if !words.is_empty() => {
                let scope = self.inner_scope();
                script::analyse(self.analysis, &word::join(words), &scope);
            }
            Role::RemoteShell if !self.is_dry_run => match self.remote_command {
                RemoteCommand::Carried | RemoteCommand::Fetch => {}
                RemoteCommand::Push => self.declare(DeclaredEffect::Placed(Placed::SendDelete), Circumstance::RawPush),
                RemoteCommand::Other => self.declare(DeclaredEffect::Plain(Effect::System), Circumstance::RemoteShell),
            },
            Role::Exec => self.for_each_file(words, uses),
            Role::DeviceShell => {
                self.spelled_by(used, |analysis, invoked| device::route::run(analysis, invoked, words))
            }
            Role::DeviceCommand => {
                let words = self.with_prefix(words);
                self.spelled_by(used, |analysis, invoked| device::route::run_directly(analysis, &words, invoked.scope));
            }
            _ => {}
        }
    }

    /// A program of the project's is judged by its entry if it has one, and is otherwise code.
    fn task(&mut self, used: &Use) {
        let Some(name) = used.words.iter().find(|word| assignment(word).is_none()) else { return };
        if name.text.contains('/') && !name.text.starts_with('@') {
            return self.wrapped(used, &used.words);
        }
        let book = self.analysis.book();
        let tool = tool_of_package(&name.text, book.programs());
        if book.tool(self.scope.side, tool).is_none() {
            return self.code(name, Circumstance::RunsProjectProgram);
        }
        let respelled = used.words.iter().map(|word| if word == name { word.part(tool) } else { word.clone() });
        self.wrapped(used, &Vec::from_iter(respelled));
    }

    fn script_with_arguments(&mut self, used: &Use) {
        let Some(file) = used.words.first() else { return };
        self.script_file(used, file);
        if self.analysis.book().tool(self.scope.side, &file.text).is_some_and(|tool| tool.script) {
            self.wrapped(used, &used.words);
        }
    }

    fn with_prefix(&self, words: &[Word]) -> Vec<Word> {
        self.parsed.leaf().runs.split_whitespace().map(Word::literal).chain(words.iter().cloned()).collect()
    }

    /// Under `run-as`, a command has the app's identity and starts in its directory.
    fn inner_scope(&self) -> Scope {
        let mut scope = self.scope.clone();
        if let (Side::Device, Some(package)) = (scope.side, self.packages.first()) {
            let home = &self.analysis.book().device_paths().app_home;
            scope.dir = package.is_literal().then(|| format!("{home}{}", package.text));
            scope.package = Some(package.clone());
        }
        scope
    }

    fn wrapped(&mut self, used: &Use, words: &[Word]) {
        if words.is_empty() && self.parsed.leaf().runs.is_empty() {
            return;
        }
        let mut scope = self.inner_scope();
        let words = self.with_prefix(words);
        let assignments = Vec::from_iter(words.iter().map_while(assignment));
        let inner = &words[assignments.len()..];
        for (name, value) in assignments {
            script::assign(self.analysis, name, value, &mut scope);
        }
        self.spelled_by(used, |analysis, _| command::analyse(analysis, inner, &scope));
    }

    /// Runs `read`, and shows rules the commands that it finds in place of the words that spell them.
    fn spelled_by(&mut self, used: &Use, read: impl FnOnce(&mut Analysis, Invoked)) {
        let first = self.analysis.invocations().len();
        read(self.analysis, Invoked { parsed: self.parsed, words: self.words, scope: &self.scope });
        let operands = if used.is_operand() { used.words.len() } else { 0 };
        self.analysis.describe_wrapping(first, operands, &self.scope);
    }

    /// `find -exec`: `{}` is some file under each starting point, or all of it if nothing narrows the search.
    fn for_each_file(&mut self, words: &[Word], uses: &[Use]) {
        let finding = Finding::new(self.scope.side.reading()).marked(Marks::NONE.with(Mark::PerFile));
        self.analysis.add(finding.because(Circumstance::RunsForEachFile), &self.scope);
        let scope = Scope { is_sweeping: self.is_recursive, ..self.scope.clone() };
        let starts = uses.iter().filter(|used| used.is_operand() && used.role != Role::Text);
        for start in starts.flat_map(|used| used.words.iter()) {
            let first = self.analysis.findings().len();
            let file = match scope.side {
                _ if self.is_recursive => start.part(&start.text),
                Side::Host => start.part(&path::join(&start.text, "{}")),
                Side::Device => Word::literal(path::join(&start.text, "{}/{}")),
            };

            let filled = words.iter().map(|word| if word.text == "{}" { file.clone() } else { word.clone() });
            command::analyse(self.analysis, &Vec::from_iter(filled), &scope);
            let only_reads = self.analysis.findings()[first..].iter().all(|finding| finding.effect == Effect::Read);
            paths::sweep(self.analysis, start, only_reads, &scope);
            // With `{}` standing for no real file, the command has found no victim of its own.
            let destroys = |finding: &Finding| match finding.target.as_ref().and_then(Target::touched) {
                Some((path, access)) => path.contains("/{}") && matches!(access, Access::Remove | Access::RemoveTree),
                None => false,
            };
            if self.analysis.findings()[first..].iter().any(destroys) {
                victims::of_sweep(self.analysis, start, &scope);
            }
        }
    }
}

/// The tool that a package provides, without the version or tag that `npx` and `uvx` accept after its name.
fn tool_of_package<'n>(package: &'n str, programs: &'n Programs) -> &'n str {
    let scoped = package.strip_prefix('@').and_then(|scoped| without_version(scoped).split_once('/'));
    match scoped {
        Some((scope, "cli")) => programs.scoped_tools.get(scope).map_or(scope, String::as_str),
        _ => without_version(package),
    }
}

fn without_version(package: &str) -> &str {
    package.split(['@', '=']).next().filter(|name| !name.is_empty()).unwrap_or(package)
}

fn assignment(word: &Word) -> Option<(&str, Word)> {
    let (name, value) = word.text.split_once('=')?;
    (is_name(name) && !value.starts_with('=')).then(|| (name, word.part(value)))
}

/// The command of `xargs`, with what it will read from its input standing in.
fn with_input(words: &[Word], uses: &[Use]) -> Vec<Word> {
    let Some(placeholder) = uses.iter().rfind(|used| used.role == Role::Placeholder) else {
        return if words.is_empty() { Vec::new() } else { [words, &[Word::unread("…")]].concat() };
    };
    let placeholder = placeholder.words.first().map_or("{}", |word| &word.text);
    let filled = |word: &Word| if word.text.contains(placeholder) { Word::unread(&word.text) } else { word.clone() };
    words.iter().map(filled).collect()
}
