//! The effects of shell text: its commands and redirections, with `cd` and the values that it shows followed.

mod directory;
mod failed_cd;
mod loops;
mod substitution;
mod values;
mod words;

pub(super) use words::assign;

pub(super) use self::directory::may_ever_move;
use self::directory::{History, changes_directory};
use self::failed_cd::FailedCd;
use self::values::{Names, Values};
use super::{Analysis, Scope, command, device, secrets};
use crate::catalog::Side;
use crate::limits;
use crate::model::{Circumstance, Form, Word, word};
use crate::syntax::shell::{self, Dialect, Error, Node, Output, Script, Simple, builtins};

/// Analyses shell text, and gives the error that ended the reading, if there was one.
pub(super) fn analyse(analysis: &mut Analysis, text: &Word, scope: &Scope) -> Option<Error> {
    Shell::new(scope).text(analysis, text)
}

/// Analyses text that has been read already, in a shell that has run `earlier`.
pub(super) fn analyse_parsed(analysis: &mut Analysis, earlier: &str, script: &Script, scope: &Scope) {
    let mut shell = Shell::new(scope);
    if !earlier.is_empty() {
        analysis.unrecorded(|analysis| drop(shell.text(analysis, &Word::literal(earlier))));
    }
    shell.script(analysis, script);
}

/// A shell as it goes through its text.
#[derive(Clone)]
struct Shell {
    scope: Scope,
    functions: Vec<String>,
    /// Whether any of its text could change the directory.
    may_move: bool,
    history: History,
    failed_cd: FailedCd,
    /// The last command was `test` or one of its kin.
    has_tested: bool,
    values: Values,
    /// How many times the loops around it have the statement at hand analysed.
    rounds: usize,
}

impl Shell {
    fn new(scope: &Scope) -> Shell {
        let output = if scope.output.is_shown() { Output::Own } else { Output::Captured };
        Shell {
            scope: Scope { output, ..scope.clone() },
            values: Values::default(),
            rounds: 1,
            functions: Vec::new(),
            may_move: scope.side == Side::Device,
            history: History::default(),
            failed_cd: FailedCd::default(),
            has_tested: false,
        }
    }

    fn text(&mut self, analysis: &mut Analysis, text: &Word) -> Option<Error> {
        if !text.is_literal() {
            analysis.unreadable(&text.text, Circumstance::UnreadText, &self.scope);
            analysis.note_unread_code();
            self.values.stop_following(Names::All);
        }
        if self.scope.depth >= limits::NESTING {
            analysis.over_limit(format!("its commands are nested more than {} deep", limits::NESTING));
            return None;
        }
        let script = shell::read(&text.text, if self.scope.side == Side::Host { Dialect::Bash } else { Dialect::Mksh });
        self.may_move |= may_ever_move(&script.nodes);
        self.scope.depth += 1;
        self.script(analysis, &script);
        self.scope.depth -= 1;
        script.error
    }

    fn script(&mut self, analysis: &mut Analysis, script: &Script) {
        match &script.error {
            Some(error @ (Error::TooDeep | Error::TooLong)) => {
                analysis.over_limit(format!("its shell text cannot be read: {error}"))
            }
            Some(error) => analysis.unreadable("", Circumstance::UnreadableText.with(error), &self.scope),
            None => {}
        }
        if script.evaluates {
            self.values.stop_following(Names::All);
            analysis.unreadable("", Circumstance::EvaluatesArithmetic, &self.scope);
        }
        self.nodes(analysis, &script.nodes);
    }

    fn nodes(&mut self, analysis: &mut Analysis, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Command(simple) => self.wherever_it_may_run(analysis, simple),
                Node::Succeeded => self.failed_cd.rule_out_last(),
                Node::Subshell(body) => self.clone().nodes(analysis, body),
                Node::Maybe(body) => self.maybe(analysis, body),
                Node::Otherwise(body) => self.otherwise(analysis, body),
                Node::Loop(body) => {
                    self.begin_round(body);
                    self.maybe(analysis, body);
                }
                Node::For(name, words, body) => self.for_each(analysis, name, words, body),
                Node::Function(name, body) => self.function(analysis, name, body),
            }
        }
    }

    /// A function's body runs wherever it is called from.
    fn function(&mut self, analysis: &mut Analysis, name: &str, body: &[Node]) {
        self.functions.push(name.to_owned());
        let dir_afterwards = if changes_directory(body) { None } else { self.scope.dir.clone() };
        if self.may_move {
            self.scope.dir = None;
        }
        let values = self.values.clone();
        self.values.forget(&Names::All);
        self.values.stop_following(Names::set_by(body));
        self.maybe(analysis, body);
        self.values.restore(values);
        self.scope.dir = dir_afterwards;
    }

    fn otherwise(&mut self, analysis: &mut Analysis, body: &[Node]) {
        let mut if_skipped = self.failed_cd.clone();
        self.maybe(analysis, body);
        if failed_cd::leaves(body) {
            if_skipped.rule_out_last();
            self.failed_cd = if_skipped;
        } else {
            self.failed_cd.forget_tests();
        }
    }

    /// After statements that may not have run, whatever they set is no longer known.
    fn maybe(&mut self, analysis: &mut Analysis, body: &[Node]) {
        if body.is_empty() {
            return;
        }
        let dir = self.scope.dir.clone();
        let variables = self.scope.variables.clone();
        let history = self.history.clone();
        let if_skipped = self.failed_cd.clone();
        let is_after_test = self.has_tested;
        let values = self.values.clone();
        self.nodes(analysis, body);

        self.values.join(&values);

        self.failed_cd.join(if_skipped);
        if !failed_cd::leaves(body) {
            self.failed_cd.forget_tests();
        }
        if self.scope.dir != dir {
            // Any other command before the `cd` is expected to succeed, where a test may well go either way.
            let likely = [self.scope.dir.take(), if is_after_test { dir } else { None }].into_iter().flatten();
            let possible =
                likely.filter(|dir| self.scope.side == Side::Host && self.failed_cd.is_directory(analysis, dir));
            self.failed_cd.add(possible.collect(), Vec::new());
        }
        if self.history != history {
            self.history = History::default();
        }
        for (_, value) in self.scope.variables.iter_mut().filter(|variable| !variables.contains(variable)) {
            value.form = Form::Unread;
        }
    }

    /// Analyses a command where the text means it to run, and wherever a `cd` that failed has left the shell.
    fn wherever_it_may_run(&mut self, analysis: &mut Analysis, simple: &Simple) {
        let mut after_success = Vec::new();
        let mut after_failure = Vec::new();
        for dir in self.failed_cd.take_directories() {
            let mut elsewhere = self.clone();
            elsewhere.scope.dir = Some(dir.clone());
            elsewhere.statement(analysis, simple);
            match elsewhere.scope.dir {
                Some(new) if new != dir && !self.failed_cd.is_directory(analysis, &new) => after_failure.push(dir),
                new => after_success.extend(new),
            }
        }
        let before = self.scope.dir.clone();
        self.statement(analysis, simple);
        if let (Some(old), Some(new), Side::Host) = (before, &self.scope.dir, self.scope.side)
            && old != *new
            && !self.failed_cd.is_directory(analysis, new)
            && self.failed_cd.is_directory(analysis, &old)
        {
            after_failure.push(old);
        }
        after_success.retain(|dir| Some(dir) != self.scope.dir.as_ref());
        self.failed_cd.add(after_success, after_failure);
    }

    fn statement(&mut self, analysis: &mut Analysis, simple: &Simple) {
        let words = self.expand_command(analysis, &simple.words);
        for redirect in &simple.redirects {
            words::redirect(analysis, redirect, self);
        }
        let mut assigning = self.clone();
        for (name, value) in &simple.assignments {
            let value = assigning.expand_single(analysis, value);
            assigning.set(analysis, name, value);
        }
        let Shell { mut scope, values, .. } = assigning;
        if words.is_empty() {
            self.values = values;
        } else {
            self.forget_before(simple, &words);
        }
        self.has_tested = words.first().is_some_and(|program| builtins::is_test(&program.text));
        let is_harmless = |name: &str| builtins::is_inert(name) || builtins::declares(name);
        let words = match &words[..] {
            [] => return self.scope = scope,
            [prefix, name, ..]
                if scope.side == Side::Host && builtins::is_prefix(&prefix.text) && is_harmless(&name.text) =>
            {
                &words[1..]
            }
            words => words,
        };
        scope.input = simple.input.clone().or(scope.input);
        if !matches!(simple.output, Output::Own) {
            scope.output = simple.output.clone();
        }
        if let Output::Pipe(pipe) = &scope.output {
            pipe.set_listing(None);
        }
        if scope.side == Side::Device {
            device::builtins::note_command(analysis, words, &scope);
        } else if matches!(&*words[0].text, "echo" | "printf") && scope.output.is_shown() {
            words::variables_in(&simple.words).for_each(|name| secrets::print_variable(analysis, name, &scope));
        }
        self.command(analysis, words, &scope);
    }

    /// Forgets the values that a command may change. The text of `eval` speaks for itself.
    fn forget_before(&mut self, simple: &Simple, words: &[Word]) {
        let has = |wanted: &dyn Fn(&str) -> bool| words.iter().any(|word| wanted(&word.text));
        let changes_meaning = has(&builtins::declares) && has(&|word| word == "readonly" || word.starts_with('-'));
        let runs_between = has(&|word| word == "trap") && has(&|word| matches!(word, "DEBUG" | "ERR" | "RETURN"));
        if changes_meaning || runs_between {
            self.values.stop_following(Names::All);
        } else if words[0].text != "eval" {
            self.values.forget(&Names::set_by_command(simple));
        }
        // An assignment before one of the shell's own commands may outlast it.
        if builtins::is_builtin(&words[0].text) {
            simple.assignments.iter().for_each(|(name, _)| self.values.set(name, None));
        }
    }

    /// `scope` has the command's own assignments and input.
    fn command(&mut self, analysis: &mut Analysis, words: &[Word], scope: &Scope) {
        let is_on_host = scope.side == Side::Host;
        let name = if words[0].is_literal() { words[0].text.as_str() } else { "" };
        let arguments = &words[1..];
        if matches!(name, "cd" | "chdir") || is_on_host && matches!(name, "pushd" | "popd") {
            self.scope.dir = self.history.follow(analysis, name, arguments, scope);
        } else if name == "eval" {
            self.text(analysis, &word::join(arguments));
        } else if name == "export" || is_on_host && builtins::declares(name) {
            self.declare(analysis, name, arguments, scope);
        } else if is_on_host && builtins::is_inert(name) {
            self.inert(analysis, name, arguments, scope);
        } else if !self.is_only_a_function(analysis, name) {
            command::analyse(analysis, words, scope);
            if builtins::is_prefix(name) && arguments.iter().any(|word| word.text == "cd" || word.text == "eval") {
                self.scope.dir = None;
            }
        }
    }

    /// The definition may not have run, so a tool of the same name still counts.
    fn is_only_a_function(&self, analysis: &Analysis, name: &str) -> bool {
        self.functions.iter().any(|function| function == name) && analysis.book().tool(self.scope.side, name).is_none()
    }

    fn declare(&mut self, analysis: &mut Analysis, builtin: &str, arguments: &[Word], scope: &Scope) {
        for argument in arguments {
            if let Some((name, value)) = argument.text.split_once('=') {
                self.set(analysis, name, argument.part(value));
                // Outside a function `local` fails, and sets nothing.
                if builtin == "local" {
                    self.values.set(name, None);
                }
            } else if argument.is_unread() {
                analysis.unreadable(&argument.text, Circumstance::UnreadVariables, scope);
            }
        }
    }

    fn inert(&mut self, analysis: &mut Analysis, name: &str, arguments: &[Word], scope: &Scope) {
        self.failed_cd.note_builtin(analysis, name, arguments, scope);
        if matches!(name, "unset" | "read") {
            for variable in arguments {
                assign(analysis, &variable.text, Word::unread(""), &mut self.scope);
            }
        }
        if name == "read" {
            self.read_name(analysis, arguments, scope);
        }
    }
}
