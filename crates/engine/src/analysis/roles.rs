//! What follows from a word's role.

use super::step::Use;
use super::{Access, Reach, Scope, Step};
use crate::catalog::{DeclaredEffect, Role, Side};
use crate::effect::{Effect, Mark, Marks};
use crate::language::{self, ProgramAction};
use crate::word::{self, Word};
use crate::world::Entry;
use crate::{device, net, path};

impl<'s> Step<'s, '_> {
    pub(super) fn apply_uses(&mut self, mut uses: Vec<Use<'s>>) {
        // Directories come first, since other paths start from them. A package comes before the command run as it.
        uses.sort_by_key(|used| !matches!(used.role, Role::Chdir | Role::Into | Role::Package));
        let sed: Vec<Word> =
            uses.iter().filter(|used| used.role == Role::Sed).flat_map(|used| used.words.to_vec()).collect();
        if !sed.is_empty() {
            let script = sed.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join("\n");
            self.actions(&word::join(&sed), language::sed::read(&script));
        }
        for used in &uses {
            let first = self.analysis.findings.len();
            if used.role.takes_rest() || used.role == Role::Exec {
                self.apply_to_all(used, &uses);
            } else {
                used.words.iter().for_each(|word| self.apply_to_one(used, word));
            }
            let invocation = self.scope.invocation;
            for finding in self.analysis.findings[first..].iter_mut().filter(|finding| finding.invocation == invocation)
            {
                finding.argument = used.source.clone().or(finding.argument.take());
                if let Some(why) = used.why.filter(|_| finding.effect == Effect::Code) {
                    finding.reason.clone_from(&why.reason);
                }
                // A variable's value is never logged.
                if used.is_variable() {
                    finding.target.clone_from(&used.source);
                }
            }
        }
        self.analysis.invocations[self.scope.invocation].dir.clone_from(&self.scope.dir);
    }

    fn apply_to_one(&mut self, used: &Use, word: &Word) {
        let is_recursive = self.recursive;
        let tree = |plain, recursive| if is_recursive { recursive } else { plain };
        match used.role {
            Role::Secret if used.is_variable() && word.is_literal() => self.analysis.secrets.push(word.text.clone()),
            Role::Look => self.path(used, word, Access::Look),
            Role::Read => {
                self.path(used, word, if used.is_operand { tree(Access::Read, Access::ReadTree) } else { Access::Read })
            }
            Role::ReadTree => self.path(used, word, Access::ReadTree),
            Role::Write => self.path(used, word, Access::Write),
            Role::Prune if self.parsed.tool() == "git" => {
                self.path(used, &language::git::pathspec(self, word), Access::Prune)
            }
            Role::Prune => self.path(used, word, tree(Access::Prune, Access::RemoveTree)),
            Role::Remove => self.path(used, word, tree(Access::Remove, Access::RemoveTree)),
            Role::RemoveTree => self.path(used, word, Access::RemoveTree),
            Role::Move => self.path(used, word, Access::Move),
            Role::Link => self.path(used, word, Access::Link),
            Role::Dest | Role::Replace => self.destination(used, word),
            Role::Chdir => self.scope.dir = self.analysis.enter(word, &self.scope),
            Role::Into => self.operand_dir = Some(self.analysis.enter(word, &self.operand_scope())),
            Role::Place => {
                self.path(used, word, Access::Look);
                self.places.push(word.clone());
            }
            Role::Restore => self.path(used, &language::git::pathspec(self, word), Access::Restore),
            Role::Checkout if language::git::is_revision(self, word) => {}
            Role::Checkout => self.path(used, &language::git::pathspec(self, word), Access::Restore),

            Role::Proxy if used.is_variable() => self.analysis.forbid_metadata(&word.text),
            Role::Proxy => {
                // A proxy on this machine does not keep a request on it.
                let first = self.reaches.len();
                self.url(word);
                self.reaches.extract_if(first.., |reach| !matches!(reach, Reach::Far(_))).for_each(drop);
            }
            Role::Url => self.url(word),
            Role::Host => self.hosts(word),
            Role::Resolve => self.resolve(word),
            Role::Remote => language::git::remote(self, word),
            Role::From if self.location(word) => {}
            Role::To if self.location(word) => {
                self.does(DeclaredEffect::Placed(crate::catalog::Placed::Send), "copies files to another host");
            }
            Role::From => self.path(used, word, tree(Access::Read, Access::ReadTree)),
            Role::To => self.destination(used, word),

            Role::Program => self.program(word, used.is_variable()),
            Role::ScriptFile => self.script_file(used, word),
            Role::Shell => drop(self.analysis.script(word, &self.scope)),
            Role::Awk => self.actions(word, language::awk::read(&word.text)),
            Role::Sql => self.actions(word, language::sql::read(&word.text)),

            Role::Package => self.packages.push(word.part(word.text.split('/').next().unwrap_or_default())),
            Role::Safe => device::require_safe(self.analysis, word),
            Role::SafeFile => {
                for file in word.text.split(':').map(|file| word.part(file)) {
                    device::require_safe(self.analysis, &file.part(path::name(&file.text)));
                    self.path(used, &file, Access::Read);
                }
            }
            Role::DeviceRead => self.analysis.touch(word, Access::Read, Marks::NONE, &device::enter(&self.scope)),
            Role::DeviceWrite if self.dry_run => {}
            Role::DeviceWrite => self.analysis.touch(word, Access::Write, Marks::NONE, &device::enter(&self.scope)),
            _ => {}
        }
    }

    fn apply_to_all(&mut self, used: &Use, uses: &[Use]) {
        let words = &used.words[..];
        match used.role {
            Role::Command => self.wrapped(used, words),
            Role::CommandEach => self.wrapped(used, &each(words, uses)),
            Role::Task => match words.iter().find(|word| assignment(word).is_none()) {
                Some(name) if name.text.contains('/') && !name.text.starts_with('@') => self.wrapped(used, words),
                Some(name) if self.analysis.book.tool(self.scope.side, unpinned(&name.text)).is_some() => {
                    let respell =
                        |word: &Word| if word == name { word.part(unpinned(&word.text)) } else { word.clone() };
                    self.wrapped(used, &words.iter().map(respell).collect::<Vec<_>>());
                }
                Some(name) => self.code(name, "runs a program of the project's, or of its dependencies"),
                None => {}
            },
            Role::Script => {
                let Some(file) = words.first() else { return };
                self.script_file(used, file);
                if self.analysis.book.tool(self.scope.side, &file.text).is_some_and(|tool| tool.script) {
                    self.wrapped(used, words);
                }
            }
            Role::ShellWords if !words.is_empty() => {
                drop(self.analysis.script(&word::join(words), &self.inner_scope()))
            }
            Role::RemoteShell if !self.dry_run => self.run_remotely(),
            Role::Exec => self.per_file(words, uses),
            Role::DeviceShell => self.spelled_by_operands(used, |step| device::route::run(step, words)),
            Role::DeviceCommand => self.spelled_by_operands(used, |step| {
                let words = step.with_prefix(words);
                device::route::run_directly(step, &words);
            }),
            _ => {}
        }
    }

    fn path(&mut self, used: &Use, word: &Word, access: Access) {
        let access = if self.dry_run && used.is_operand && access.changes() { Access::Look } else { access };
        if used.is_operand && self.operand_dir.is_some() {
            self.analysis.touch(word, access, self.path_marks(), &self.operand_scope());
        } else {
            self.analysis.touch(word, access, self.path_marks(), &self.scope);
        }
    }

    /// The last operand of `cp`: a file, or a directory that each other operand lands in.
    fn destination(&mut self, used: &Use, word: &Word) {
        let dir = self.scope.dir.as_deref().filter(|_| word.is_literal() && self.scope.side == Side::Host);
        let is_directory =
            dir.is_some_and(|dir| self.analysis.files.resolve(dir, &word.text, true).entry == Entry::Directory);
        let parsed = self.parsed;
        let sources = &parsed.operands
            [..parsed.operands.len() - usize::from(used.is_operand && parsed.operands.last() == Some(word))];
        // `mv` and `ln` take the place of a link that is there, where `cp` writes through it.
        let access =
            if used.role == Role::Replace && self.scope.side == Side::Host { Access::Remove } else { Access::Write };
        if !is_directory || sources.is_empty() {
            return self.path(used, word, if is_directory { Access::Write } else { access });
        }
        for source in sources {
            let name =
                Some(path::name(&source.text)).filter(|&name| name != ".." && source.is_literal()).unwrap_or(".");
            self.path(used, &Word::literal(path::join(&word.text, name)), access);
        }
    }

    fn code(&mut self, word: &Word, reason: &str) {
        if self.scope.side == Side::Device {
            return self.analysis.unreadable(&word.text, reason, &self.scope);
        }
        let finding = self.analysis.find(Effect::Code, &self.scope);
        finding.target = Some(word.text.clone());
        finding.reason = reason.into();
    }

    fn script_file(&mut self, used: &Use, file: &Word) {
        self.path(used, file, Access::Look);
        self.code(file, "runs a script that the gate cannot read");
    }

    /// A value that names a program for the tool to run.
    fn program(&mut self, word: &Word, is_variable: bool) {
        if matches!(word.text.as_str(), "" | "false" | "/dev/null") {
            return;
        }
        self.code(word, "names a program to run");
        if !is_variable {
            // It is code already. Reading it can add graver effects, but a name that the catalog lacks adds nothing.
            let first = self.analysis.findings.len();
            let unread = self.analysis.unread;
            self.analysis.script(word, &self.scope);
            let inner = self.analysis.findings.split_off(first);
            self.analysis.findings.extend(inner.into_iter().filter(|finding| finding.effect != Effect::Unknown));
            self.analysis.unread = unread || word.is_unread();
        }
    }

    /// What a sed, awk or SQL program was found to do.
    fn actions(&mut self, program: &Word, actions: Option<Vec<ProgramAction>>) {
        if program.is_unread() && self.scope.side == Side::Device || actions.is_none() && !program.is_unread() {
            self.analysis.unread = true;
            self.code(program, "has a program that the gate cannot read");
        }
        for action in actions.into_iter().flatten() {
            match action {
                ProgramAction::Read(file) => {
                    self.analysis.touch(&program.part(&file), Access::Read, Marks::NONE, &self.scope)
                }
                ProgramAction::Write(file) => {
                    self.analysis.touch(&program.part(&file), Access::Write, Marks::NONE, &self.scope)
                }
                ProgramAction::Run(Some(command)) => self.program(&program.part(&command), false),
                ProgramAction::Run(None) => {
                    self.code(program, "has a program that runs commands or writes files named at run time")
                }
                ProgramAction::Does(deed, reason) if self.scope.side == Side::Device => {
                    self.does(device::sql_deed(deed), reason)
                }
                ProgramAction::Does(deed, reason) => self.does(DeclaredEffect::Placed(deed), reason),
            }
        }
    }

    fn with_prefix(&self, words: &[Word]) -> Vec<Word> {
        self.parsed.leaf().runs.split_whitespace().map(Word::literal).chain(words.iter().cloned()).collect()
    }

    /// Under `run-as`, a command has the app's identity and starts in its directory.
    fn inner_scope(&self) -> Scope {
        let mut scope = self.scope.clone();
        if let Some(package) = self.packages.first().filter(|_| scope.side == Side::Device) {
            scope.dir = package.is_literal().then(|| format!("/data/data/{}", package.text));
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
        let assignments: Vec<_> = words.iter().map_while(assignment).collect();
        let command = &words[assignments.len()..];
        for (name, value) in assignments {
            self.analysis.assign(name, value, &mut scope);
        }
        self.spelled_by_operands(used, |step| step.analysis.command(command, &scope));
    }

    /// Runs `inner`, and shows rules the commands that it finds in place of the words that spell them.
    fn spelled_by_operands(&mut self, used: &Use, inner: impl FnOnce(&mut Self)) {
        let first = self.analysis.invocations.len();
        inner(self);
        let own = self.scope.invocation;
        let invocations = &mut self.analysis.invocations;
        invocations[first..]
            .iter_mut()
            .filter(|inner| inner.parent == Some(own))
            .for_each(|inner| inner.is_wrapped = true);
        let operands = &mut invocations[own].operands;
        operands.truncate(operands.len().saturating_sub(if used.is_operand { used.words.len() } else { 0 }));
    }

    /// `find -exec`: `{}` is some file under each starting point, or all of it if nothing narrows the search.
    fn per_file(&mut self, words: &[Word], uses: &[Use]) {
        let finding = self
            .analysis
            .find(if self.scope.side == Side::Host { Effect::Read } else { Effect::DeviceRead }, &self.scope);
        finding.marks = Marks::NONE.with(Mark::PerFile);
        finding.reason = "runs a command for each file that it finds".into();
        let scope = Scope { sweeping: self.recursive, ..self.scope.clone() };
        for start in
            uses.iter().filter(|used| used.is_operand && used.role != Role::Text).flat_map(|used| used.words.iter())
        {
            self.analysis.sweep(start, &scope);
            let file = if self.recursive { start.text.clone() } else { path::join(&start.text, "{}") };
            let fill = |word: &Word| match word.text.as_str() {
                "{}" if scope.side == Side::Device && !self.recursive => {
                    Word::literal(path::join(&start.text, "{}/{}"))
                }
                "{}" => start.part(&file),
                _ => word.clone(),
            };
            self.analysis.command(&words.iter().map(fill).collect::<Vec<_>>(), &scope);
        }
    }

    /// Whether `word` is `host:path` or a URL, and so not a local path.
    fn location(&mut self, word: &Word) -> bool {
        if net::split_scheme(&word.text).is_some() {
            self.url(word);
        } else if let Some(target) = net::scp_target(&word.text) {
            let reach: Reach = self.analysis.contact(&target, false, &self.scope);
            self.reaches.push(reach);
        } else {
            return false;
        }
        true
    }
}

impl Use<'_> {
    fn is_variable(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.starts_with('$'))
    }
}

/// A package's name without the version or tag that `npx` and `uvx` accept after it.
/// `@scope/cli` is the tool of that scope's name.
fn unpinned(package: &str) -> &str {
    if let Some((scope, "cli")) = package.strip_prefix('@').and_then(|scoped| unpinned(scoped).split_once('/')) {
        return if scope == "changesets" { "changeset" } else { scope };
    }
    package.split_once(['@', '=']).map(|(name, _)| name).filter(|name| !name.is_empty()).unwrap_or(package)
}

fn assignment(word: &Word) -> Option<(&str, Word)> {
    let (name, value) = word.text.split_once('=')?;
    (crate::shell::is_name(name) && !value.starts_with('=')).then(|| (name, word.part(value)))
}

/// The command of `xargs`, with what it will read from its input standing in.
fn each(words: &[Word], uses: &[Use]) -> Vec<Word> {
    let Some(placeholder) = uses.iter().rfind(|used| used.role == Role::Placeholder) else {
        return words.iter().cloned().chain(words.first().map(|_| Word::unread("…"))).collect();
    };
    let placeholder = placeholder.words.first().map_or("{}", |word| &word.text);
    words
        .iter()
        .map(|word| if word.text.contains(placeholder) { Word::unread(&word.text) } else { word.clone() })
        .collect()
}
