//! The roles that take several words: they are another command.

use super::{Step, Use, listing};
use crate::analysis::transport::RemoteCommand;
use crate::analysis::{Analysis, Invoked, Scope, command, device, script};
use crate::catalog::{DeclaredEffect, Placed, Role, Side};
use crate::model::{Circumstance, Effect, Finding, Mark, Marks, Word, word};
use crate::policy::Programs;
use crate::syntax::shell::{Listing, is_name};

impl Step<'_, '_> {
    pub(super) fn apply_to_all(&mut self, used: &Use, uses: &[Use]) {
        let words = &used.words[..];
        match used.role {
            Role::Command => self.wrapped(used, words),
            Role::CommandEach => self.for_each_line(used, uses),
            Role::ContainerCommand => {
                let scope = Scope { dir: None, variables: Vec::new(), ..self.scope.clone() };
                self.analysis.in_container(|analysis| command::analyse(analysis, words, &scope));
            }
            Role::Task => self.task(used),
            Role::Script => self.script_with_arguments(used),
            Role::ShellWords if !words.is_empty() => {
                let scope = self.inner_scope();
                script::analyse(self.analysis, &word::join(words), &scope);
            }
            // As in git's `core.sshCommand`, it is the tool that will name the host.
            Role::RemoteShell if self.parsed.operands.is_empty() && self.analysis.is_inside_code() => {}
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
        if self.parsed.leaf().package_scripts && self.package_script(name, &used.words[1..]) {
            return;
        } else if name.text.contains('/') && !name.text.starts_with('@') {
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
        let Some(tool) = self.analysis.book().tool(self.scope.side, &file.text) else { return };
        self.analysis.describe_script(&tool, &self.scope);
        if tool.script {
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

    /// `find -exec`.
    fn for_each_file(&mut self, words: &[Word], uses: &[Use]) {
        let finding = Finding::new(self.scope.side.reading()).marked(Marks::NONE.with(Mark::PerFile));
        self.analysis.add(finding.because(Circumstance::RunsForEachFile), &self.scope);
        listing::for_each_file(self.analysis, words, &listing::starts(uses), self.is_recursive, &self.scope);
    }

    /// `xargs`, which does what `find -exec` does if its input is known to list files.
    fn for_each_line(&mut self, used: &Use, uses: &[Use]) {
        let reads_file = uses.iter().any(|other| other.role == Role::Read);
        let (Some(Listing::Files { starts, is_whole }), false) = (self.listed_input(), reads_file) else {
            self.scope.input = None;
            return self.wrapped(used, &with_input(&used.words, uses, &Word::unread("…")));
        };
        let words = with_input(&used.words, uses, &Word::literal("{}"));
        self.spelled_by(used, |analysis, invoked| {
            listing::for_each_file(analysis, &words, &starts, is_whole, invoked.scope)
        });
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

/// The command of `xargs`, with `line` standing in for what it will read.
fn with_input(words: &[Word], uses: &[Use], line: &Word) -> Vec<Word> {
    let Some(placeholder) = uses.iter().rfind(|used| used.role == Role::Placeholder) else {
        return if words.is_empty() { Vec::new() } else { [words, std::slice::from_ref(line)].concat() };
    };
    let placeholder = placeholder.words.first().map_or("{}", |word| &word.text);
    let filled = |word: &Word| match &word.text {
        text if text == placeholder && line.is_literal() => line.clone(),
        text if text.contains(placeholder) => Word::unread(text),
        _ => word.clone(),
    };
    words.iter().map(filled).collect()
}
