//! What follows from the role of a single word.

use std::rc::Rc;

use super::{OperandBase, Origin, Step, Use};
use crate::analysis::scope::Source;
use crate::analysis::{Invoked, device, git, network, paths, script, secrets};
use crate::catalog::{DeclaredEffect, Language, Placed, Role, Side};
use crate::model::{Access, Circumstance, Effect, Finding, Mark, Marks, Sweep, Target, Word, word};
use crate::path::{self, Resolved, is_listed};
use crate::policy::Place;
use crate::syntax::{ProgramAction, awk, sed, sql};
use crate::world::Entry;

impl Use<'_> {
    fn source(&self) -> Option<Rc<Source>> {
        let (argument, variable) = match &self.origin {
            Origin::Operand | Origin::Input if self.explanation.is_none() => return None,
            Origin::Operand | Origin::Input => (None, None),
            Origin::Option(name) => (Some(name.clone()), None),
            Origin::Variable(name) => (Some(format!("${name}")), Some(name.clone())),
        };
        Some(Rc::new(Source::Value { argument, variable, of_code: self.explanation.clone() }))
    }
}

impl<'s> Step<'s, '_> {
    pub(super) fn apply_uses(&mut self, uses: &mut [Use<'s>]) {
        // Directories come first, since other paths start from them. A package comes before the command run as it.
        uses.sort_by_key(|used| !matches!(used.role, Role::Chdir | Role::Into | Role::Package));
        self.apply_sed_script(uses);
        for used in &*uses {
            self.scope.source = used.source();
            if used.role.takes_several() {
                self.apply_to_all(used, uses);
            } else {
                used.words.iter().for_each(|word| self.apply_to_one(used, word));
            }
        }
        self.scope.source = None;
        self.analysis.describe_place(&self.scope);
    }

    /// All of sed's `-e` options are lines of one script.
    fn apply_sed_script(&mut self, uses: &[Use]) {
        let of_sed = uses.iter().filter(|used| used.role == Role::Sed);
        let pieces = Vec::from_iter(of_sed.flat_map(|used| used.words.iter().cloned()));
        if !pieces.is_empty() {
            let script = Vec::from_iter(pieces.iter().map(|word| word.text.as_str())).join("\n");
            self.apply_program(&word::join(&pieces), sed::read(&script));
        }
    }

    pub(super) fn invoked(&self) -> Invoked<'_> {
        Invoked { parsed: self.parsed, words: self.words, scope: &self.scope }
    }

    fn apply_to_one(&mut self, used: &Use, word: &Word) {
        let reading = if self.is_recursive { Access::ReadTree } else { Access::Read };
        match used.role {
            Role::Secret if used.is_variable() && word.is_literal() => self.analysis.note_secret(&word.text),

            Role::Variable if self.scope.output.is_shown() => {
                secrets::print_variable(self.analysis, &word.text, &self.scope)
            }
            Role::FileNames => secrets::search_files(self.analysis, word, &self.scope),

            Role::Look => self.path(used, word, Access::Look),
            Role::Copy if self.stays_secret(word) => self.path(used, word, Access::Look),
            Role::Read | Role::Copy if used.is_operand() => self.path(used, word, reading),
            Role::Worktree if self.is_new_beside_workspace(word) => {
                self.path(used, word, Access::Look);
                self.analysis.add(Finding::new(Effect::Write), &self.scope);
            }
            Role::Worktree => self.path(used, word, Access::Write),
            Role::Read => self.path(used, word, Access::Read),
            Role::ReadTree => self.path(used, word, Access::ReadTree),
            Role::Write => self.path(used, word, Access::Write),
            Role::Clean => self.pathspec(used, word, Access::Clean),
            Role::Stage => self.stage(used, word),
            Role::Prune if self.parsed.entries[0].language == Some(Language::Git) => {
                self.pathspec(used, word, Access::Prune)
            }
            Role::Prune | Role::Remove if self.is_recursive => self.path(used, word, Access::RemoveTree),
            Role::Prune => self.path(used, word, Access::Prune),
            Role::Remove => self.path(used, word, Access::Remove),
            Role::RemoveTree => self.path(used, word, Access::RemoveTree),
            Role::Move => self.path(used, word, Access::Move),
            Role::Link => self.path(used, word, Access::Link),
            Role::Dest | Role::Replace => self.destination(used, word),
            Role::Checkout if git::is_revision(self.analysis, self.invoked(), word) => {}
            Role::Restore | Role::Checkout => self.pathspec(used, word, Access::Restore),

            Role::Chdir => self.scope.dir = paths::enter(self.analysis, word, &self.scope),
            Role::Into => {
                let scope = self.operand_scope().into_owned();
                self.operand_base = OperandBase::Chosen(paths::enter(self.analysis, word, &scope));
            }
            Role::Place => {
                self.path(used, word, Access::Look);
                self.places.push(word.clone());
            }

            Role::Proxy if used.is_variable() => network::suspect(self.analysis, &word.text),
            Role::Proxy => self.requests.proxy(self.analysis, word, &self.scope),
            Role::Url => self.requests.url(self.analysis, word, &self.scope),
            Role::Host => {
                let next = self.parsed.operands.iter().skip_while(|operand| *operand != word).nth(1);
                self.requests.hosts(self.analysis, word, next, &self.scope);
            }
            Role::Resolve => self.requests.replacement(self.analysis, word, &self.scope),
            Role::Remote => self.git_remote(word),
            Role::From if self.requests.location(self.analysis, word, &self.scope) => {}
            Role::From => self.path(used, word, reading),
            Role::To if self.requests.location(self.analysis, word, &self.scope) => {
                self.declare(DeclaredEffect::Placed(Placed::Send), Circumstance::CopiesToHost);
            }
            Role::To => self.destination(used, word),

            Role::Program => self.named_program(word, used.is_variable()),
            Role::ScriptFile => self.script_file(used, word),
            Role::Shell => drop(script::analyse(self.analysis, word, &self.scope)),
            Role::Inline => self.inline_code(word),
            Role::PackageScript => drop(self.package_script(word, self.parsed.operands.get(1..).unwrap_or_default())),
            Role::Awk => self.apply_program(word, awk::read(&word.text)),
            Role::Sql => self.apply_program(word, sql::read(&word.text)),

            Role::Package => self.packages.push(word.part(word.text.split('/').next().unwrap_or_default())),
            Role::Safe => device::require_safe(self.analysis, word),
            Role::SafeFile => {
                for file in word.text.split(':').map(|file| word.part(file)) {
                    device::require_safe(self.analysis, &file.part(path::name(&file.text)));
                    self.path(used, &file, Access::Read);
                }
            }
            Role::DeviceRead => paths::touch(self.analysis, word, Access::Read, Marks::NONE, &self.scope.on_device()),
            Role::DeviceLook => paths::touch(self.analysis, word, Access::Look, Marks::NONE, &self.scope.on_device()),
            Role::DeviceWrite if !self.is_dry_run => {
                let sources = self.sources(used, word);
                device::paths::copy_to(self.analysis, word, sources, &self.scope.on_device());
            }
            _ => {}
        }
    }

    fn path(&mut self, used: &Use, word: &Word, access: Access) {
        let access = if self.is_dry_run && used.is_operand() && access.changes() { Access::Look } else { access };
        let marks = if self.is_recursive { Marks::NONE.with(Mark::Recursive) } else { Marks::NONE };
        if used.is_operand() && matches!(self.operand_base, OperandBase::Chosen(_)) {
            let scope = self.operand_scope().into_owned();
            paths::touch(self.analysis, word, access, marks, &scope);
        } else {
            paths::touch(self.analysis, word, access, marks, &self.scope);
        }
    }

    pub(super) fn resolved(&self, word: &Word) -> Option<Resolved> {
        let dir = self.scope.start_of(word).filter(|_| self.scope.side == Side::Host)?;
        Some(self.analysis.files().resolve(dir, &word.text, true))
    }

    /// Whether a file of the project's is secret by its name, and its copy will be too.
    fn stays_secret(&self, source: &Word) -> bool {
        let lists = self.analysis.book().paths();
        let is_secret = |path: &str| {
            let name = path::name(path);
            is_listed(&lists.secret_names, name) && !is_listed(&lists.harmless_names, name)
        };
        let Some(from) = self.resolved(source).filter(|from| is_secret(&from.path)) else { return false };
        let Some(to) = self.parsed.operands.last().and_then(|last| self.resolved(last)) else { return false };
        let keeps_name = to.entry == Entry::Directory && is_secret(&source.text);
        // The floor guards an audit key against being read, and not against being looked at.
        let is_key = self.analysis.book().policy.places.keys.contains(&from.path);
        self.analysis.place(&from.path) == Place::Workspace && !is_key && (keeps_name || is_secret(&to.path))
    }

    /// Whether nothing is at the path yet, and it lies in the directory that holds the workspace, under no hidden name.
    fn is_new_beside_workspace(&self, word: &Word) -> bool {
        let workspace = &self.analysis.book().policy.places.workspace;
        let Some((around, _)) = workspace.rsplit_once('/').filter(|(around, _)| !around.is_empty()) else {
            return false;
        };
        self.resolved(word).is_some_and(|new| {
            let is_beside = path::is_within(&new.path, around) && !new.path[around.len()..].contains("/.");
            is_beside && new.entry == Entry::Missing && self.analysis.place(&new.path) == Place::Outside
        })
    }

    fn pathspec(&mut self, used: &Use, word: &Word, access: Access) {
        let covered = git::pathspec(self.analysis, self.invoked(), word);
        self.path(used, &covered, access);
    }

    fn stage(&mut self, used: &Use, word: &Word) {
        self.path(used, word, Access::Look);
        if !self.is_dry_run {
            let covered = git::pathspec(self.analysis, self.invoked(), word);
            paths::sweep(self.analysis, &covered, Sweep::Stages { even_ignored: self.is_recursive }, &self.scope);
        }
    }

    fn git_remote(&mut self, word: &Word) {
        let invoked = Invoked { parsed: self.parsed, words: self.words, scope: &self.scope };
        let remote = git::remote(self.analysis, invoked, word);
        self.requests.reaches.extend(remote.reaches);
        remote.effects.into_iter().for_each(|(effect, why)| self.declare(effect, why));
    }

    /// The operands that are copied or moved to `destination`.
    fn sources(&self, used: &Use, destination: &Word) -> &'s [Word] {
        match self.parsed.operands.split_last() {
            Some((last, others)) if used.is_operand() && last == destination => others,
            _ => &self.parsed.operands,
        }
    }

    /// The last operand of `cp`: a file, or a directory that each other operand lands in.
    fn destination(&mut self, used: &Use, word: &Word) {
        let sources = self.sources(used, word);
        if self.scope.side == Side::Device && !self.is_dry_run && word.text != "-" {
            return device::paths::copy_to(self.analysis, word, sources, &self.scope);
        }
        let is_directory = match &self.scope.dir {
            Some(dir) if self.scope.side == Side::Host && word.is_literal() => {
                self.analysis.files().resolve(dir, &word.text, true).entry == Entry::Directory
            }
            _ => false,
        };
        // `mv` and `ln` take the place of a link that is there, where `cp` writes through it.
        let access = if used.role == Role::Replace { Access::Remove } else { Access::Write };
        if !is_directory {
            return self.path(used, word, access);
        } else if sources.is_empty() {
            return self.path(used, word, Access::Write);
        }
        for source in sources {
            let name = path::name(&source.text);
            // To rsync, a slash after a directory stands for what it holds.
            let is_contents = used.role == Role::To && source.text.ends_with('/');
            let name = if name != ".." && source.is_literal() && !is_contents { name } else { "." };
            self.path(used, &Word::literal(path::join(&word.text, name)), access);
        }
    }

    pub(super) fn code(&mut self, word: &Word, why: Circumstance) {
        if self.scope.side == Side::Device {
            return self.analysis.unreadable(&word.text, why, &self.scope);
        }
        self.analysis.add(Finding::new(Effect::Code).on(Target::Program(word.text.clone())).because(why), &self.scope);
    }

    pub(super) fn script_file(&mut self, used: &Use, file: &Word) {
        self.path(used, file, Access::Look);
        self.code(file, Circumstance::RunsScript);
        if file.text.starts_with("/dev/") {
            self.analysis.note_unread_code();
        }
    }

    /// A value that names a program for the tool to run. A variable's is not read, since it must not be logged.
    fn named_program(&mut self, word: &Word, is_variable: bool) {
        if matches!(word.text.as_str(), "" | "false" | "/dev/null") {
            return;
        }
        self.code(word, Circumstance::NamesProgram);
        if !is_variable {
            self.analysis.inside_code(|analysis| drop(script::analyse(analysis, word, &self.scope)));
            if word.is_unread() {
                self.analysis.note_unread();
            }
        }
    }

    /// What a sed, awk or SQL program was found to do. `actions` is absent if it could not be read.
    fn apply_program(&mut self, program: &Word, actions: Option<Vec<ProgramAction>>) {
        let is_on_device = self.scope.side == Side::Device;
        // On the host, an unread program meets the gate later.
        let is_unknowable = if program.is_unread() { is_on_device } else { actions.is_none() };
        if is_unknowable {
            self.analysis.note_unread();
            self.code(program, Circumstance::UnreadableProgram);
        }
        let by_side = |on_host, on_device| {
            if is_on_device { DeclaredEffect::Plain(on_device) } else { DeclaredEffect::Placed(on_host) }
        };
        for action in actions.into_iter().flatten() {
            match action {
                ProgramAction::Read(file) => {
                    paths::touch(self.analysis, &program.part(&file), Access::Read, Marks::NONE, &self.scope)
                }
                ProgramAction::Write(file) => {
                    paths::touch(self.analysis, &program.part(&file), Access::Write, Marks::NONE, &self.scope)
                }
                ProgramAction::Run(Some(command)) => self.named_program(&program.part(&command), false),
                ProgramAction::Run(None) => self.code(program, Circumstance::DynamicProgram),
                ProgramAction::ChangesDatabase => {
                    self.declare(by_side(Placed::DbWrite, Effect::DeviceUse), Circumstance::ChangesDatabase)
                }
                ProgramAction::DropsData => {
                    self.declare(by_side(Placed::DbDrop, Effect::DeviceErase), Circumstance::DropsData)
                }
            }
        }
    }
}
