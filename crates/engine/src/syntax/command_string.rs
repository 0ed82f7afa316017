//! Commands that are handed over for the gate to run, by `exec`, a plan or MCP. No shell is involved.

/// Why a command string has no words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this is shell syntax, and no shell reads a submitted command")]
    Syntax(String),
    #[error("a quote or a backslash is not closed")]
    Unclosed,
    #[error("it names no command")]
    Empty,
    #[error("an argument cannot hold a NUL character")]
    Nul,
}

impl Error {
    pub(crate) fn piece(&self) -> &str {
        if let Error::Syntax(piece) = self { piece } else { "" }
    }

    pub(crate) fn instead(&self) -> &'static str {
        match self {
            Error::Syntax(_) => "submit one command at a time, or quote this if it is data",
            _ => "",
        }
    }
}

/// The words of `text`, with quotes and backslashes read as sh reads them. Nothing is expanded.
pub fn split(text: &str, literal_operators: bool) -> Result<Vec<String>, Error> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut characters = text.trim_start().chars();
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        let is_syntax = match character {
            '\n' => !rest.trim().is_empty(),
            '$' => rest.starts_with(['(', '\'']),
            '#' => word.is_none(),
            _ => "|&;<>()`".contains(character),
        };
        match character {
            _ if is_syntax && !literal_operators => {
                let more = rest.chars().take(1).filter(|next| character == '$' || *next == character);
                return Err(Error::Syntax([character].into_iter().chain(more).collect()));
            }
            ' ' | '\t' | '\r' | '\n' => words.extend(word.take()),
            '\\' => match characters.next().ok_or(Error::Unclosed)? {
                '\n' => {}
                plain => word.get_or_insert_default().push(plain),
            },
            '\'' | '"' => {
                let word = word.get_or_insert_default();
                loop {
                    match characters.next().ok_or(Error::Unclosed)? {
                        closer if closer == character => break,
                        '\\' if character == '"' && characters.as_str().starts_with(['$', '`', '"', '\\', '\n']) => {
                            word.extend(characters.next().filter(|escaped| *escaped != '\n'));
                        }
                        plain => word.push(plain),
                    }
                }
            }
            plain => word.get_or_insert_default().push(plain),
        }
    }
    words.extend(word);
    validate(&words).map(|()| words)
}

/// Whether `execve` could be given these words.
pub fn validate(words: &[String]) -> Result<(), Error> {
    match words.first() {
        _ if words.iter().any(|word| word.contains('\0')) => Err(Error::Nul),
        Some(program) if !program.is_empty() => Ok(()),
        _ => Err(Error::Empty),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_honoured_and_nothing_is_expanded() {
        let words = split(r#" a 'b  c'"d\"\e" '' \; "$(x)|" $HOME *.rs ~ x#y"#, false).unwrap();
        assert_eq!(words, ["a", r#"b  cd"\e"#, "", ";", "$(x)|", "$HOME", "*.rs", "~", "x#y"]);
        assert_eq!(split("a \\\n b\r\n", false).unwrap(), ["a", "b"]);
    }

    #[test]
    fn operators_are_refused_or_literal() {
        for (text, piece) in [("a && b", "&&"), ("a>b", ">"), ("a $(b)", "$("), ("a\nb", "\n"), ("a # b", "#")] {
            assert_eq!(split(text, false), Err(Error::Syntax(piece.into())));
        }
        assert_eq!(split("a && b>c $(d)", true).unwrap(), ["a", "&&", "b>c", "$(d)"]);
        assert_eq!(
            ["a 'b", " ", "a\0"].map(|text| split(text, true)),
            [Error::Unclosed, Error::Empty, Error::Nul].map(Err)
        );
    }
}
