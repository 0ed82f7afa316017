//! Credentials that words give away whatever the tool is: `NAME=value`, `--token VALUE`, `config set NAME VALUE`.

use shimgate_redact::{in_argument, is_credential, is_credential_option, names_credential};

use super::stdin::Lines;
use super::{Context, Reader};
use crate::model::Word;

/// After one of these verbs, a word that names a credential is followed by its value.
const SETTERS: [&str; 8] = ["set", "config", "put", "add", "write", "setenv", "setprop", "setx"];
/// A value this short is masked beside its name, and is not looked for elsewhere.
const TOO_SHORT: usize = 3;

/// Whether `word` is a verb such as `set`, `config:set` or `set-option`.
fn is_setter(word: &str) -> bool {
    word.split([':', '-']).take(2).any(|piece| SETTERS.contains(&piece))
}

/// Whether `option`, with the word after it, says that a credential comes on standard input.
fn reads_credential_from_stdin(option: &str, next: &str) -> bool {
    if !option.starts_with('-') {
        return false;
    }
    let (name, value) = option.split_once('=').unwrap_or((option, next));
    let is_stdin = matches!(value, "-" | "0" | "stdin" | "/dev/stdin");
    match name.strip_suffix("-stdin") {
        Some(subject) => names_credential(subject.trim_end_matches("-from")),
        None => is_stdin && names_credential(name.trim_end_matches("-file").trim_end_matches("-fd")),
    }
}

impl Reader<'_> {
    /// Reads a word that is not known to be shell text.
    pub(super) fn word(&mut self, word: &Word, context: Context) {
        self.scan(word);
        self.strings(&word.text, context);
        // Many tools that the catalog lacks take a command line as one argument.
        if let Some(line) = self.command_line(&word.text, context) {
            self.guess(line, context);
        } else if let Some((name, value)) = word.text.split_once('=').filter(|(name, _)| is_plain_name(name)) {
            self.named_value(name, &word.part(value), context);
        }
    }

    /// Reads the quoted strings in a program's text, any of which may be a command line.
    pub(super) fn strings(&mut self, text: &str, context: Context) {
        for string in text.split(['\'', '"']).skip(1).filter(|string| string.contains(" -")) {
            if let Some(line) = self.command_line(string, context) {
                self.guess(line, context);
            }
        }
    }

    /// The command line that `text` seems to be, or to hold after an option's `=`.
    fn command_line<'t>(&self, text: &'t str, context: Context) -> Option<&'t str> {
        let (first, rest) = text.split_once(' ')?;
        let is_tool = |word: &str| self.entry(word, context.side).is_some();
        let has_option = text.contains(" -");
        match first.split_once('=') {
            None => (has_option && is_tool(first)).then_some(text),
            Some((name, program)) if has_option && is_tool(program) => Some(&text[name.len() + 1..]),
            Some(_) => {
                let program = rest.split(' ').next().unwrap_or(rest);
                (has_option || program.contains('/') || is_tool(program)).then_some(text)
            }
        }
    }

    pub(super) fn scan(&mut self, word: &Word) {
        for secret in in_argument(&word.text) {
            self.note(&word.part(secret));
        }
    }

    /// Reads an assignment. In a guess it may be a line of some program, so only its text is scanned.
    pub(super) fn named_value(&mut self, name: &str, value: &Word, context: Context) {
        if !context.is_guess && value.text.len() > TOO_SHORT && is_credential(name, &value.text) {
            self.note(value);
        }
    }

    /// Reads each word as a possible name for the next.
    pub(super) fn pairs(&mut self, words: &[Word], context: Context) {
        let mut follows_setter = false;
        for (at, name) in words.iter().enumerate() {
            let next = words.get(at + 1);
            if context.stdin.is_some() && reads_credential_from_stdin(&name.text, next.map_or("", |next| &next.text)) {
                self.stdin_is_secret(Lines::All, context);
            }
            let Some(value) = next else { return };
            let is_set = follows_setter && !context.is_guess && is_setting(name, value);
            if is_set || is_credential_option(&name.text, &value.text) {
                self.note(value);
            }
            follows_setter |= is_setter(&name.text);
        }
    }
}

fn is_plain_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

fn is_setting(name: &Word, value: &Word) -> bool {
    let is_name = !name.text.starts_with('-') && !name.text.contains(['=', ' ']);
    let is_file = name.text.contains('/') && !name.text.contains(':');
    is_name && !is_file && !value.text.starts_with('-') && is_credential(&name.text, &value.text)
}
