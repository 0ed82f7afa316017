//! One argument, and how much of it is known before the command runs.

use crate::pattern;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Literal,
    /// A device's shell will replace it with the names that match this pattern.
    Glob(String),
    /// Only running the command would tell. The text is how it was written.
    Unread,
    /// The same, but quotes keep it from becoming several words, or none.
    UnreadValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Word {
    pub text: String,
    pub form: Form,
}

impl Word {
    pub fn literal(text: impl Into<String>) -> Word {
        Word { text: text.into(), form: Form::Literal }
    }

    pub fn unread(text: impl Into<String>) -> Word {
        Word { text: text.into(), form: Form::Unread }
    }

    pub fn is_literal(&self) -> bool {
        self.form == Form::Literal
    }

    pub fn is_unread(&self) -> bool {
        matches!(self.form, Form::Unread | Form::UnreadValue)
    }

    /// A piece of this word, known no better than the whole.
    pub fn part(&self, text: &str) -> Word {
        match self.form {
            Form::Unread | Form::UnreadValue => Word { text: text.into(), form: self.form.clone() },
            Form::Glob(_) if text.contains('[') => Word { text: text.into(), form: Form::Glob("*".into()) },
            Form::Glob(_) if text.contains(['*', '?']) => Word { text: text.into(), form: Form::Glob(text.into()) },
            Form::Glob(_) | Form::Literal => Word::literal(text),
        }
    }

    /// Whether the word, once it is known, could match `pattern`.
    pub fn could_match(&self, pattern: &str) -> bool {
        match &self.form {
            Form::Literal => pattern::matches(pattern, &self.text),
            Form::Glob(own) => pattern::overlap(own, pattern),
            Form::Unread | Form::UnreadValue => true,
        }
    }

    /// Whether the word matches `pattern` whatever it turns out to be. A glob's own wildcards fit only a `*`.
    pub fn surely_matches(&self, pattern: &str) -> bool {
        match &self.form {
            Form::Literal => pattern::matches(pattern, &self.text),
            Form::Glob(own) => pattern::matches(&pattern.replace('?', "\\?"), &own.replace(['*', '?'], "\0")),
            Form::Unread | Form::UnreadValue => false,
        }
    }
}

/// The words' texts with a space between each two, as `eval`, `watch` and `ssh` join them.
pub(crate) fn join(words: &[Word]) -> Word {
    let text = words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
    if words.iter().all(Word::is_literal) { Word::literal(text) } else { Word::unread(text) }
}
