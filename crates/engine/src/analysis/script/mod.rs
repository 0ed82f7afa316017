//! The effects of shell text: its commands and redirections, with `cd` followed.

mod directory;
mod failed_cd;
mod words;

pub(super) use words::assign;

use self::directory::{History, changes_directory, may_ever_move};
use self::failed_cd::FailedCd;
use super::{Analysis, Scope, command, device};
use crate::catalog::Side;
use crate::limits;
use crate::model::{Circumstance, Form, Word, word};
use crate::syntax::shell::{self, Dialect, Error, Node, Script, Simple, builtins};

/// Analyses shell text, and gives the error that ended the reading, if there was one.
pub(super) fn analyse(analysis: &mut Analysis, text: &Word, scope: &Scope) -> Option<Error> {
    Shell::new(scope).text(analysis, text)
}

/// Analyses text that has been read already.
pub(super) fn analyse_parsed(analysis: &mut Analysis, script: &Script, scope: &Scope) {
    Shell::new(scope).script(analysis, script);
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
}

impl Shell {
    fn new(scope: &Scope) -> Shell {
        Shell {
            scope: scope.clone(),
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
                    if changes_directory(body) {
                        self.scope.dir = None;
                    }
                    self.maybe(analysis, body);
                }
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
        self.maybe(analysis, body);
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
        self.nodes(analysis, body);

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
        let words = Vec::from_iter(simple.words.iter().flat_map(|word| words::expand(analysis, word, &self.scope)));
        for redirect in &simple.redirects {
            words::redirect(analysis, redirect, &self.scope);
        }
        let mut scope = self.scope.clone();
        for (name, value) in &simple.assignments {
            let value = words::expand_single(analysis, value, &scope);
            assign(analysis, name, value, &mut scope);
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
        if scope.side == Side::Device {
            device::builtins::note_command(analysis, words, &scope);
        }
        self.command(analysis, words, &scope);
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
            self.declare(analysis, arguments, scope);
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

    fn declare(&mut self, analysis: &mut Analysis, arguments: &[Word], scope: &Scope) {
        for argument in arguments {
            if let Some((name, value)) = argument.text.split_once('=') {
                assign(analysis, name, argument.part(value), &mut self.scope);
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
    }
}
