//! Credentials on standard input, where shell text spells that out.

use std::cell::Cell;
use std::rc::Rc;

use super::{Context, Reader};
use crate::model::Word;

/// Many commands may share one input, so it remembers each way in which it has been read.
pub(super) struct Stdin {
    text: Word,
    is_noted: Cell<bool>,
    is_read_as_script: Cell<bool>,
}

/// How much of its input a command takes for a credential.
#[derive(Clone, Copy)]
pub(super) enum Lines {
    All,
    /// The rest goes to an inner command, as under `sudo -S`.
    First,
}

impl Reader<'_> {
    /// Whatever takes an input, it may be a file of settings or a script.
    pub(super) fn new_stdin(&mut self, text: &Word, context: Context) -> Rc<Stdin> {
        self.scan(text);
        self.guess(&text.text, context);
        self.strings(&text.text, context);
        if let Some(password) = password_of_pair(text.text.trim()) {
            self.note(&text.part(password));
        }
        Rc::new(Stdin { text: text.clone(), is_noted: Cell::new(false), is_read_as_script: Cell::new(false) })
    }

    pub(super) fn stdin_is_secret(&mut self, lines: Lines, context: Context) {
        let Some(stdin) = context.stdin.filter(|stdin| !stdin.is_noted.replace(true)) else { return };
        let text = without_format(&stdin.text.text);
        let count = match lines {
            Lines::All => usize::MAX,
            Lines::First => 1,
        };
        for line in text.lines().filter(|line| !line.trim().is_empty()).take(count) {
            self.note(&stdin.text.part(line));
        }
    }

    pub(super) fn stdin_is_script(&mut self, context: Context) {
        if let Some(stdin) = context.stdin.filter(|stdin| !stdin.is_read_as_script.replace(true)) {
            self.script(&stdin.text.text, Context { stdin: None, ..context });
        }
    }
}

/// The password in `user:password`, as it is piped to an encoder. A tag or a digest has no capitals.
fn password_of_pair(text: &str) -> Option<&str> {
    let (user, password) = text.split_once(':')?;
    let classes = [char::is_uppercase, char::is_lowercase, char::is_numeric];
    let is_mixed = classes.iter().all(|class| password.contains(class));
    (is_mixed && crate::syntax::shell::is_name(user) && !password.contains([' ', '\n', '/'])).then_some(password)
}

/// The input from `printf '%s\n' a b` is known as its format and then its arguments. This gives those, one to a line.
fn without_format(text: &str) -> String {
    match text.split_once(' ') {
        Some((format, arguments)) if format.contains("%s") => arguments.replace(' ', "\n"),
        _ => text.to_owned(),
    }
}
