//! The effects of shell text: its commands and redirections, with `cd` followed.

use super::failed_cd::{self, FailedCd};
use super::{Access, Analysis, Scope};
use crate::catalog::Side;
use crate::effect::{Effect, Marks};
use crate::net::Target;
use crate::shell::{self, Dialect, Error, Expander, Node, RawWord, Script, Simple};
use crate::word::{self, Form, Word};
use crate::{device, limits};

/// Builtins that touch nothing but the shell's own state.
const INERT: &str = ": true false echo printf pwd set unset shift exit return break continue read wait type hash umask \
    shopt alias unalias getopts let jobs fg bg disown times dirs mapfile readarray complete compgen bind enable help \
    ulimit setopt unsetopt emulate test [ [[";
const DECLARES: &str = "export readonly local declare typeset";
const OTHER_BUILTINS: &str = "cd pushd popd eval exec command builtin trap source .";
/// Variables that change which program a name runs, or load code into it.
const LOADERS: &str = "PATH LD_PRELOAD LD_AUDIT LD_LIBRARY_PATH BASH_ENV ENV FPATH PS4 EXECSHELL";

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|own| own == name)
}

pub(crate) fn is_builtin(name: &str) -> bool {
    [INERT, DECLARES, OTHER_BUILTINS].iter().any(|list| is_in(list, name))
}

/// With `anywhere`, also in a subshell, a trap or a sourced file.
fn changes_directory(nodes: &[Node], anywhere: bool) -> bool {
    nodes.iter().any(|node| match node {
        Node::Command(simple) => {
            let is_prefix = |word: &String| is_in("command builtin", word) || word.starts_with('-');
            let name = simple.words.iter().map(RawWord::text).find(|word| !is_prefix(word)).unwrap_or_default();
            is_in("cd chdir pushd popd eval", &name) || anywhere && is_in("source . trap", &name)
        }
        Node::Subshell(body) => anywhere && changes_directory(body, true),
        Node::Maybe(body) | Node::Otherwise(body) | Node::Loop(body) | Node::Function(_, body) => {
            changes_directory(body, anywhere)
        }
        Node::Succeeded => false,
    })
}

/// A shell as it goes through its text.
#[derive(Clone)]
struct Shell {
    scope: Scope,
    functions: Vec<String>,
    /// Whether any of its text could change the directory.
    may_move: bool,
    failed_cd: FailedCd,
    /// Where `cd -` leads, and the directories that `pushd` has left, as far as they are known.
    previous_dir: Option<String>,
    pushed_dirs: Vec<Option<String>>,
    /// The last command was `test` or one of its kin.
    has_tested: bool,
}

impl Shell {
    fn new(scope: &Scope) -> Shell {
        Shell {
            scope: scope.clone(),
            functions: Vec::new(),
            may_move: scope.side == Side::Device,
            failed_cd: FailedCd::default(),
            previous_dir: None,
            pushed_dirs: Vec::new(),
            has_tested: false,
        }
    }
}

impl Analysis<'_> {
    /// Judges shell text, and gives the error that ended the reading, if there was one.
    pub fn script(&mut self, text: &Word, scope: &Scope) -> Option<Error> {
        self.script_in(text, &mut Shell::new(scope))
    }

    fn script_in(&mut self, text: &Word, shell: &mut Shell) -> Option<Error> {
        if !text.is_literal() {
            self.unreadable(&text.text, "runs shell text that is only known on the device", &shell.scope);
        }
        let script =
            shell::read(&text.text, if shell.scope.side == Side::Host { Dialect::Bash } else { Dialect::Mksh });
        if shell.scope.depth >= limits::NESTING {
            self.over_limit(format!("its commands are nested more than {} deep", limits::NESTING));
            return None;
        }
        shell.may_move |= changes_directory(&script.nodes, true);
        shell.scope.depth += 1;
        self.read_script(&script, shell);
        shell.scope.depth -= 1;
        script.error
    }

    /// Judges text that has been read already.
    pub fn parsed_script(&mut self, script: &Script, scope: &Scope) {
        self.read_script(script, &mut Shell::new(scope));
    }

    fn read_script(&mut self, script: &Script, shell: &mut Shell) {
        match &script.error {
            Some(error @ (Error::TooDeep | Error::TooLong)) => {
                self.over_limit(format!("its shell text cannot be read: {error}"))
            }
            Some(error) => self.unreadable("", &format!("has shell text that cannot be read: {error}"), &shell.scope),
            None => {}
        }
        if script.evaluates {
            self.unreadable("", "evaluates variables as arithmetic, which mksh lets run commands", &shell.scope);
        }
        self.nodes(&script.nodes, shell);
    }

    fn nodes(&mut self, nodes: &[Node], shell: &mut Shell) {
        for node in nodes {
            match node {
                Node::Command(simple) => self.wherever_it_may_run(simple, shell),
                Node::Succeeded => shell.failed_cd.rule_out_last(),
                Node::Otherwise(body) => {
                    let mut if_it_goes_on = shell.failed_cd.clone();
                    self.maybe(body, shell);
                    if !failed_cd::leaves(body) {
                        shell.failed_cd.forget_tests();
                    } else {
                        if_it_goes_on.rule_out_last();
                        shell.failed_cd = if_it_goes_on;
                    }
                }
                Node::Subshell(body) => self.nodes(body, &mut shell.clone()),
                Node::Maybe(body) => self.maybe(body, shell),
                Node::Loop(body) => {
                    shell.scope.dir.take_if(|_| changes_directory(body, false));
                    self.maybe(body, shell);
                }
                Node::Function(name, body) => {
                    shell.functions.push(name.clone());
                    // The body runs wherever it is called from.
                    let dir = shell.scope.dir.clone().filter(|_| !changes_directory(body, false));
                    shell.scope.dir.take_if(|_| shell.may_move);
                    self.maybe(body, shell);
                    shell.scope.dir = dir;
                }
            }
        }
    }

    /// After statements that may not have run, whatever they set is no longer known.
    fn maybe(&mut self, body: &[Node], shell: &mut Shell) {
        let dir = shell.scope.dir.clone();
        let assigned = shell.scope.variables.clone();
        let if_skipped = shell.failed_cd.clone();
        let is_after_test = shell.has_tested;
        let previous_dir = shell.previous_dir.clone();
        let pushed_dirs = shell.pushed_dirs.clone();
        self.nodes(body, shell);
        if !body.is_empty() {
            shell.failed_cd.join(if_skipped);
        }
        if !body.is_empty() && !failed_cd::leaves(body) {
            shell.failed_cd.forget_tests();
        }
        if shell.scope.dir != dir {
            // Any other command before the `cd` is expected to succeed, where a test may well go either way.
            let likely = [shell.scope.dir.take(), if is_after_test { dir } else { None }].into_iter().flatten();
            let is_possible = |dir: &String| shell.scope.side == Side::Host && shell.failed_cd.is_directory(self, dir);
            let possible = likely.filter(is_possible).collect();
            shell.failed_cd.add(possible, Vec::new());
        }
        if shell.previous_dir != previous_dir || shell.pushed_dirs != pushed_dirs {
            shell.previous_dir = None;
            shell.pushed_dirs.clear();
        }
        for variable in shell.scope.variables.iter_mut().filter(|variable| !assigned.contains(variable)) {
            variable.1.form = Form::Unread;
        }
    }

    /// Judges a command where the text means it to run, and wherever a `cd` that failed has left the shell.
    fn wherever_it_may_run(&mut self, simple: &Simple, shell: &mut Shell) {
        let mut after_success = Vec::new();
        let mut after_failure = Vec::new();
        for dir in shell.failed_cd.take_directories() {
            let mut other = shell.clone();
            other.scope.dir = Some(dir.clone());
            self.simple(simple, &mut other);
            match other.scope.dir {
                Some(new) if new != dir && !shell.failed_cd.is_directory(self, &new) => after_failure.push(dir),
                new => after_success.extend(new),
            }
        }
        let before = shell.scope.dir.clone();
        self.simple(simple, shell);
        if let (Some(old), Some(new), Side::Host) = (before, &shell.scope.dir, shell.scope.side)
            && old != *new
            && !shell.failed_cd.is_directory(self, new)
            && shell.failed_cd.is_directory(self, &old)
        {
            after_failure.push(old);
        }
        after_success.retain(|dir| Some(dir) != shell.scope.dir.as_ref());
        shell.failed_cd.add(after_success, after_failure);
    }

    fn simple(&mut self, simple: &Simple, shell: &mut Shell) {
        let mut words: Vec<Word> = simple.words.iter().flat_map(|word| self.expand(word, &shell.scope)).collect();
        for redirect in &simple.redirects {
            for target in self.expand(&redirect.target, &shell.scope) {
                self.redirect(&target, redirect.writes, &shell.scope);
            }
        }
        let mut scope = shell.scope.clone();
        for (name, value) in &simple.assignments {
            let value = Expander(&|name| self.known_variable(name, &scope)).single(value);
            self.assign(name, value, &mut scope);
        }
        let on_device = scope.side == Side::Device;
        shell.has_tested = words.first().is_some_and(|program| is_in("test [ [[", &program.text));
        if let [first, second, ..] = &words[..]
            && !on_device
            && is_in("builtin command", &first.text)
            && [INERT, DECLARES].iter().any(|list| is_in(list, &second.text))
        {
            words.remove(0);
        }
        let Some((program, arguments)) = words.split_first() else { return shell.scope = scope };
        scope.input = simple.input.clone().or(scope.input);
        if on_device {
            device::builtins::note_command(self, &words, &scope);
        }
        match Some(program.text.as_str()).filter(|_| program.is_literal()).unwrap_or_default() {
            name @ ("cd" | "chdir" | "pushd" | "popd") if !on_device || name.starts_with('c') => {
                let is_plain = |word: &Word| !word.text.starts_with(['-', '+']);
                let new = match (name, arguments) {
                    ("pushd", [word]) if is_plain(word) => {
                        shell.pushed_dirs.push(shell.scope.dir.clone());
                        self.change_directory(arguments, &scope)
                    }
                    ("popd", []) => shell.pushed_dirs.pop().flatten(),
                    ("pushd" | "popd", _) => {
                        shell.pushed_dirs.clear();
                        None
                    }
                    (_, [word]) if word.text == "-" && !on_device => shell.previous_dir.clone(),
                    _ => self.change_directory(arguments, &scope),
                };
                shell.previous_dir = std::mem::replace(&mut shell.scope.dir, new);
            }
            "eval" => drop(self.script_in(&word::join(arguments), shell)),
            name if name == "export" || is_in(DECLARES, name) && !on_device => {
                for argument in arguments {
                    match argument.text.split_once('=') {
                        Some((name, value)) => self.assign(name, argument.part(value), &mut shell.scope),
                        None if argument.is_unread() => {
                            self.unreadable(&argument.text, "sets variables that are only known on the device", &scope)
                        }
                        None => {}
                    }
                }
            }
            name if is_in(INERT, name) && !on_device => {
                shell.failed_cd.note_builtin(self, name, arguments, &scope);
                for argument in arguments.iter().filter(|_| name == "unset" || name == "read") {
                    self.assign(&argument.text, Word::unread(""), &mut shell.scope);
                }
            }
            // The definition may not have run, so a tool of the same name still counts.
            name if shell.functions.iter().any(|own| own == name) && self.book.tool(scope.side, name).is_none() => {}
            name => {
                self.command(&words, &scope);
                let is_cd = |word: &Word| word.text == "cd" || word.text == "eval";
                shell.scope.dir.take_if(|_| is_in("command builtin", name) && arguments.iter().any(is_cd));
            }
        }
    }

    fn change_directory(&mut self, arguments: &[Word], scope: &Scope) -> Option<String> {
        let is_searched = self.variable("CDPATH", scope).is_some_and(|path| !path.text.is_empty());
        match arguments.iter().filter(|word| !is_in("-L -P --", &word.text)).collect::<Vec<_>>()[..] {
            [] => self.enter(&Word::literal(self.known_variable("HOME", scope)?), scope),
            [word] if word.text != "-" && (!is_searched || word.text.starts_with(['/', '.'])) => {
                self.enter(word, scope)
            }
            _ => None,
        }
    }

    pub fn assign(&mut self, name: &str, value: Word, scope: &mut Scope) {
        if is_in(LOADERS, name) && scope.side == Side::Device {
            self.unreadable(name, "changes which programs the device's shell runs", scope);
        } else if is_in(LOADERS, name) && name != "PATH" && !matches!(value.text.as_str(), "" | "/dev/null") {
            let finding = self.find(Effect::Code, scope);
            finding.target = Some(format!("${name}"));
            finding.reason = "loads other code into the programs that it starts".into();
        }
        scope.variables.retain(|(own, _)| own != name);
        if scope.variables.len() == limits::VARIABLES {
            return self.over_limit(format!("it sets more than {} variables", limits::VARIABLES));
        }
        scope.variables.push((name.to_owned(), value));
    }

    fn redirect(&mut self, target: &Word, writes: bool, scope: &Scope) {
        let socket = ["/dev/tcp/", "/dev/udp/"].iter().find_map(|start| target.text.strip_prefix(start));
        match socket.filter(|_| scope.side == Side::Host && target.is_literal()).and_then(|rest| rest.rsplit_once('/'))
        {
            Some((host, port)) => {
                let Some(target) = Target::parse(host).map(|target| Target { port: port.parse().ok(), ..target })
                else {
                    return;
                };
                if let super::Reach::Far(name) = self.contact(&target, false, scope)
                    && writes
                {
                    self.find(Effect::Publish, scope).target = Some(name);
                }
            }
            None => self.touch(target, if writes { Access::Redirect } else { Access::Read }, Marks::NONE, scope),
        }
    }

    /// Only variables that name places are read, so that no other value reaches the log.
    fn known_variable(&self, name: &str, scope: &Scope) -> Option<String> {
        match name {
            _ if scope.side == Side::Device || scope.variables.iter().any(|(own, _)| own == name) => None,
            "HOME" => Some(self.book.policy.places.home.clone()),
            "PWD" => scope.dir.clone(),
            "TMPDIR" => self.variable(name, scope).map(|value| value.text),
            _ => None,
        }
    }

    /// On the host a glob becomes the names that it matches now. On a device it stays a pattern.
    fn expand(&self, word: &RawWord, scope: &Scope) -> Vec<Word> {
        let match_now = |word: Word| match (&word.form, super::start(&word, scope)) {
            (Form::Glob(pattern), Some(dir)) if scope.side == Side::Host => match self.files.glob(dir, pattern) {
                names if names.is_empty() => vec![Word::literal(word.text)],
                names => names.into_iter().map(Word::literal).collect(),
            },
            (Form::Glob(_), None) if scope.side == Side::Host => vec![Word::unread(word.text)],
            _ => vec![word],
        };
        Expander(&|name| self.known_variable(name, scope)).words(word).into_iter().flat_map(match_now).collect()
    }
}
