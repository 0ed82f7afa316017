//! From a call to its effects. Policy plays no part here, beyond saying where things are.

pub(crate) mod credentials;
mod failed_cd;
mod network;
mod paths;
mod roles;
mod script;
mod step;
mod transport;
mod when;

pub(crate) use crate::model::{Action, Call, Entrance};
pub(crate) use network::Reach;
pub use paths::Access;
pub(crate) use paths::start;
pub(crate) use script::is_builtin;
pub(crate) use step::Step;

use crate::argv::{self, Dashes, Parsed};
use crate::catalog::{Language, Side};
use crate::decision::{DeviceView, Finding, Reason};
use crate::effect::{Effect, Layer, Level, Marks};
use crate::path::Files;
use crate::policy::Place;
use crate::rulebook::{Rulebook, tool_name};
use crate::word::Word;
use crate::world::World;
use crate::{device, floor, language, limits, path, pattern, shell, submitted, windows};

/// The circumstances in which a command starts.
#[derive(Clone)]
pub(crate) struct Scope {
    pub side: Side,
    /// The directory in force, if it is known.
    pub dir: Option<String>,
    /// Assignments in the text, over the caller's environment. The last one wins.
    pub variables: Vec<(String, Word)>,
    /// The invocation that findings belong to.
    pub invocation: usize,
    pub depth: usize,
    /// The selected device, inside a call of a device's client. Unread when the call names none.
    pub serial: Option<Word>,
    /// The app whose identity a device's command runs under.
    pub package: Option<Word>,
    /// Its operands stand for every file in a tree, as under `find -exec`.
    pub sweeping: bool,
    pub input: Option<shell::Input>,
}

/// One command in a call, in the form that rules are matched against.
#[derive(Clone)]
pub(crate) struct Invocation {
    pub side: Side,
    pub parent: Option<usize>,
    /// The directory that it starts in, and the one in force after its own options.
    pub start: Option<String>,
    pub dir: Option<String>,
    pub serial: Option<Word>,
    /// As they were given, program first.
    pub words: Vec<Word>,
    pub path: Vec<String>,
    /// Each option's spellings, and its values.
    pub options: Vec<(String, Vec<Word>)>,
    /// Without those that are an inner command.
    pub operands: Vec<Word>,
    /// It is there because its parent's operands spell it, rather than shell text or a `-exec`.
    pub is_wrapped: bool,
    /// What it updates, if it is a `git push`.
    pub push: Option<language::git::Push>,
}

/// A denial that no allow rule lifts.
pub(crate) struct Refusal {
    pub reason: Reason,
    /// It holds even in observe-only mode.
    pub firm: bool,
}

pub(crate) struct Analysis<'a> {
    pub book: &'a Rulebook<'a>,
    pub world: &'a dyn World,
    pub files: Files<'a>,
    pub entrance: Entrance,
    /// The first stands for the call as a whole.
    pub invocations: Vec<Invocation>,
    pub findings: Vec<Finding>,
    pub refusals: Vec<Refusal>,
    /// Some part can only be known by running it.
    pub unread: bool,
    pub device: Option<DeviceView>,
    /// How many words at the end of the call to replace, and with what.
    pub rewrite: Option<(usize, Vec<String>)>,
    pub secrets: Vec<String>,
}

impl<'a> Analysis<'a> {
    pub fn of(book: &'a Rulebook<'a>, world: &'a dyn World, call: Call, side: Side) -> Analysis<'a> {
        let mut analysis = Analysis {
            book,
            world,
            files: Files::new(world),
            entrance: call.entrance,
            invocations: Vec::new(),
            findings: Vec::new(),
            refusals: Vec::new(),
            unread: false,
            device: None,
            rewrite: None,
            secrets: Vec::new(),
        };
        let dir = if side == Side::Host { call.cwd } else { Some("/") }.map(str::to_owned);
        let scope = Scope {
            side,
            dir,
            variables: Vec::new(),
            invocation: 0,
            depth: 0,
            serial: None,
            package: None,
            sweeping: false,
            input: None,
        };
        analysis.invocations.push(Invocation { parent: None, ..Invocation::bare(&scope, Vec::new()) });
        if let (Some(default), Some(cwd)) = (call.default_cwd, call.cwd) {
            let places = &book.policy.places;
            let workspaces =
                places.roots.iter().filter(|(_, place)| *place == Place::Workspace).map(|(root, _)| &**root);
            let is_inside = workspaces.chain([default]).any(|root| path::is_within(cwd, root))
                && places.jails.iter().all(|(_, roots)| roots.iter().any(|root| path::is_within(cwd, root)));
            if !is_inside {
                let message = format!("the directory {cwd} lies outside the workspace or the jail");
                analysis.refuse("submitted-directory", message, cwd, "");
            }
        }
        match call.action {
            Action::Exec(argv) => {
                floor::check_canary(&mut analysis, argv);
                analysis.command(&argv.iter().map(Word::literal).collect::<Vec<_>>(), &scope);
            }
            Action::Unsplit(_, error) => {
                analysis.refuse("shell-syntax", error.to_string(), error.piece(), error.instead());
            }
            Action::File(path, access) => analysis.touch(&Word::literal(path), access, Marks::NONE, &scope),
            Action::Shell(line) => {
                if let Some(error) = analysis.script(&Word::literal(line), &scope) {
                    analysis.find(Effect::Unknown, &scope).reason = format!("cannot be read to its end: {error}");
                }
            }
        }
        if let (Action::Exec(argv), Some((count, words)), false) =
            (call.action, &analysis.rewrite, call.entrance.can_rewrite())
            && argv[argv.len() - count..] != words[..]
        {
            let message = "these words need quoting for the device, and a call by path cannot be rewritten";
            analysis.refuse("unguarded-device-shell-argv", message, "", "call the tool by its name");
        }
        if analysis.files.exhausted() {
            analysis.over_limit(format!("it needs more than {} file look-ups to judge", limits::LOOKUPS));
        }
        if analysis.findings.is_empty() {
            analysis.find(Effect::Read, &scope);
        }
        analysis
    }

    /// Judges one command, given as its words.
    pub fn command(&mut self, words: &[Word], scope: &Scope) {
        let Some((program, arguments)) = words.split_first() else { return };
        if scope.depth >= limits::NESTING {
            return self.over_limit(format!("its commands are nested more than {} deep", limits::NESTING));
        } else if self.invocations.len() > limits::COMMANDS {
            return self.over_limit(format!("it holds more than {} commands", limits::COMMANDS));
        } else if !program.is_literal() {
            return self.unnamed_program(program, scope);
        }
        self.unread |= arguments.iter().any(Word::is_unread);
        let mut scope = Scope { depth: scope.depth + 1, ..scope.clone() };
        self.invocations
            .push(Invocation { words: words.to_vec(), ..Invocation::bare(&scope, vec![tool_name(&program.text)]) });
        scope.invocation = self.invocations.len() - 1;

        let (name, is_local) = self.locate(&program.text, &scope);
        let tool = self.book.tool(scope.side, &name).filter(|_| !is_local || scope.side == Side::Host);
        if scope.side == Side::Host {
            self.check_allowlists(&program.text, tool.as_ref().map(|tool| tool.name.as_str()));
            if self.entrance.is_submitted() {
                submitted::check(self, &program.text, tool.is_some() || is_local, &scope);
            }
            windows::check(self, words, &scope);
        }
        let of_git = path::name(&name).strip_prefix("git-").filter(|_| tool.is_none() && scope.side == Side::Host);
        if let Some(subcommand) = of_git.filter(|own| self.book.command(Side::Host, &format!("git {own}")).is_some()) {
            return self.command(&[&["git", subcommand].map(Word::literal), arguments].concat(), &scope);
        }
        let Some(tool) = tool else {
            self.invocations[scope.invocation].add_unparsed(arguments);
            if !is_local {
                self.find(Effect::Unknown, &scope).target = Some(program.text.clone());
            }
            return arguments.iter().for_each(|word| self.suspect(word, &scope));
        };
        let respelled = (tool.language == Some(Language::Hdc)).then(|| device::hdc::respell(self, arguments));
        let parsed =
            argv::parse(self.book, scope.side, tool, respelled.as_deref().unwrap_or(arguments), Dashes::EndOptions);
        if scope.side == Side::Host {
            floor::check_command(self, &parsed, arguments);
        }
        self.invocations[scope.invocation].describe(&parsed);
        let first = self.findings.len();
        let mut step = Step::new(self, &parsed, words, scope.clone());
        if parsed.levels[0].language != Some(Language::Git) || !language::git::run_alias(&mut step) {
            step.run();
        }
        if !self.findings[first..].iter().any(|finding| finding.invocation == scope.invocation) {
            self.find(if scope.side == Side::Host { Effect::Read } else { Effect::DeviceRead }, &scope);
        }
    }

    /// The name to look a program up by, and whether it is a file of the user's that may hold anything.
    fn locate(&mut self, program: &str, scope: &Scope) -> (String, bool) {
        if !program.contains('/') {
            return (program.to_owned(), false);
        }
        if scope.side == Side::Device {
            let is_local = !device::paths::is_system_program(program);
            if is_local {
                self.unreadable(program, "runs a program or script on the device that the gate cannot read", scope);
            }
            return (program.to_owned(), is_local);
        }
        let dir = scope.dir.as_deref().unwrap_or(&self.book.policy.places.workspace);
        let file = self.files.resolve(dir, program, false).path;
        let is_local = matches!(self.place(&file), Place::Workspace | Place::Temp);
        if is_local {
            self.find(Effect::Code, scope).target = Some(program.to_owned());
        }
        let is_known = |program: &str| self.book.tool(Side::Host, program).is_some();
        if is_known(program) && !is_local {
            return (file, false);
        }
        // A link of the user's is what it leads to, whatever it is called.
        let real = self.files.real(&file);
        (
            if is_known(program) && (!is_known(&real) || self.book.programs().is_multicall(&real)) {
                file
            } else {
                real
            },
            is_local,
        )
    }

    fn unnamed_program(&mut self, program: &Word, scope: &Scope) {
        if scope.side == Side::Device && !program.is_unread() {
            self.refuse(
                "device-glob-command",
                "a pattern stands where the command's name belongs",
                &program.text,
                "name the command",
            );
        }
        self.unreadable(&program.text, "runs a command whose name is only known on the device", scope);
    }

    fn check_allowlists(&mut self, program: &str, entry: Option<&str>) {
        let name = path::name(program);
        for (layer, allowed) in &self.book.policy.allowlists {
            let is_allowed = |name: &str| pattern::matches_any(allowed, name);
            if !is_allowed(name) && !entry.is_some_and(is_allowed) && !script::is_builtin(name) {
                let message = "this tool is not on the policy's allowlist";
                self.refuse("allowlist", message, name, "ask the user to add it to `tools.allow`").reason.layer =
                    *layer;
            }
        }
    }

    /// Notes something that is only known once it runs. On the host it will meet the gate then; on a device it will not.
    pub fn unreadable(&mut self, text: &str, on_device: &str, scope: &Scope) {
        self.unread = true;
        if scope.side == Side::Device {
            let finding = self.find(Effect::DeviceAdmin, scope);
            finding.reason = on_device.into();
            finding.argument = Some(text.to_owned()).filter(|text| !text.is_empty());
        }
    }

    pub fn find(&mut self, effect: Effect, scope: &Scope) -> &mut Finding {
        self.findings.push(Finding {
            effect,
            target: None,
            marks: Marks::NONE,
            reason: String::new(),
            instead: String::new(),
            causes: Vec::new(),
            argument: None,
            invocation: scope.invocation,
            package: scope.package.clone(),
            level: Level::Run,
        });
        self.findings.last_mut().expect("just pushed")
    }

    /// Denies the call by a rule of the floor. `argument` and `instead` may be empty.
    pub fn refuse(&mut self, rule: &str, message: impl Into<String>, argument: &str, instead: &str) -> &mut Refusal {
        let some = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let rule = rule.to_owned();
        let message = message.into();
        let reason = Reason {
            rule,
            layer: Layer::Floor,
            message,
            level: Level::Deny,
            argument: some(argument),
            instead: some(instead),
        };
        self.refusals.push(Refusal { reason, firm: true });
        self.refusals.last_mut().expect("just pushed")
    }

    pub fn over_limit(&mut self, message: String) {
        self.unread = true;
        if self.refusals.last().is_none_or(|last| last.reason.message != message) {
            self.refuse("limit", message, "", "split it into smaller commands");
        }
    }

    /// The value that a command in `scope` will see.
    pub fn variable(&self, name: &str, scope: &Scope) -> Option<Word> {
        if let Some((_, value)) = scope.variables.iter().rev().find(|(own, _)| own == name) {
            return Some(value.clone());
        }
        let environment = Some(&self.book.policy.environment).filter(|_| scope.side == Side::Host)?;
        let inherited = || self.world.variable(name).filter(|_| !environment.drops(name, self.entrance));
        let set = environment.value(name).filter(|_| self.entrance.can_rewrite());
        set.map(str::to_owned).or_else(inherited).map(Word::literal)
    }
}

impl Invocation {
    fn bare(scope: &Scope, path: Vec<String>) -> Invocation {
        let dir = scope.dir.clone();
        let serial = scope.serial.clone();
        let options = Vec::new();
        let operands = Vec::new();
        Invocation {
            side: scope.side,
            parent: Some(scope.invocation),
            start: dir.clone(),
            dir,
            serial,
            words: Vec::new(),
            path,
            options,
            operands,
            is_wrapped: false,
            push: None,
        }
    }

    fn describe(&mut self, parsed: &Parsed) {
        self.path.clone_from(&parsed.path);
        self.options = parsed.options.iter().map(|given| (given.opt().names.clone(), given.values.clone())).collect();
        self.operands.clone_from(&parsed.operands);
        self.add_unparsed(&parsed.unknown_options);
        self.add_unparsed(&parsed.unlisted_options);
        self.add_unparsed(&parsed.unknown_subcommand);
    }

    /// Without a grammar, whatever starts with a dash is taken for an option.
    fn add_unparsed(&mut self, words: &[Word]) {
        for word in words {
            match word.text.split_once('=') {
                _ if !word.text.starts_with('-') => self.operands.push(word.clone()),
                Some((name, value)) => self.options.push((name.into(), vec![word.part(value)])),
                None => self.options.push((word.text.clone(), Vec::new())),
            }
        }
    }
}
