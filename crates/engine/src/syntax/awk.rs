//! Reads an awk program far enough to find where it runs commands, and reads or writes files of its own choosing.

use super::ProgramAction;

#[derive(Clone, Copy, PartialEq)]
enum Token<'p> {
    Name(&'p str),
    Text(&'p str),
    /// A regular expression, or a string with escapes in it.
    Value,
    Mark(&'p str),
}

use Token::{Mark, Name, Text, Value};

/// `None` if a string or a regular expression is left open.
pub(crate) fn read(program: &str) -> Option<Vec<ProgramAction>> {
    let tokens = tokens(program)?;
    // A string that is the whole of an expression, rather than the start of a longer one.
    let alone = |at: usize| match (tokens.get(at), tokens.get(at + 1)) {
        (Some(Text(text)), None | Some(Mark(";" | "\n" | "}" | ")" | ">"))) => Some((*text).to_owned()),
        _ => None,
    };
    let file = |at: usize, action: fn(String) -> ProgramAction| {
        alone(at).filter(|name| !name.starts_with("/inet")).map_or(ProgramAction::Run(None), action)
    };
    let mut actions = Vec::new();
    let mut depth = 0;
    // The bracket depth of the `print` or `getline` being read.
    let mut printing = None;
    let mut getting = None;
    for (at, token) in tokens.iter().enumerate() {
        match *token {
            Name("print" | "printf") => printing = Some(depth),
            Name("getline") => getting = Some(depth),
            Name("system") => actions.push(ProgramAction::Run(alone(at + 2))),
            Name("ARGV" | "SYMTAB") | Mark("@") => actions.push(ProgramAction::Run(None)),
            Mark("|") if tokens.get(at + 1) == Some(&Name("getline")) => {
                actions.push(ProgramAction::Run(match tokens[..at] {
                    [.., Mark("(" | ";" | "{" | "\n"), Text(command)] => Some(command.into()),
                    _ => None,
                }))
            }
            Mark("|") => actions.push(ProgramAction::Run(alone(at + 1))),
            Mark(">" | ">>") if printing == Some(depth) => actions.push(file(at + 1, ProgramAction::Write)),
            Mark("<") if getting == Some(depth) => actions.push(file(at + 1, ProgramAction::Read)),
            Mark("(" | "[") => depth += 1,
            Mark(")" | "]") => {
                getting.take_if(|own| *own == depth);
                depth -= 1;
            }
            Mark("\n") if at > 0 && matches!(tokens[at - 1], Mark("," | "&&" | "||" | "?" | ":" | "\n")) => {}
            Mark(";" | "\n" | "{" | "}") => (printing, getting) = (None, None),
            _ => {}
        }
    }
    Some(actions)
}

fn tokens(mut rest: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    // For each open parenthesis, whether it is the condition of a statement, after which a `/` starts a pattern.
    let mut conditions = Vec::new();
    let mut after_value = false;
    while let Some(first) = rest.chars().next() {
        let is_word = |c: char| c.is_alphanumeric() || "_.".contains(c);
        let (token, length) = match first {
            ' ' | '\t' | '\r' => (None, 1),
            '\\' if rest[1..].starts_with('\n') => (None, 2),
            '#' => (None, rest.find('\n').unwrap_or(rest.len())),
            '"' => delimited(rest)
                .map(|end| (Some(if rest[..end].contains('\\') { Value } else { Text(&rest[1..end]) }), end + 1))?,
            '/' if !after_value => (Some(Value), delimited(rest)? + 1),
            _ if first.is_ascii_digit() || first == '.' => {
                (Some(Value), rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len()))
            }
            _ if is_word(first) => {
                rest.split(|c| !is_word(c) || c == '.').next().map(|name| (Some(Name(name)), name.len()))?
            }
            _ => {
                let pair = ["||", "&&", ">>", ">=", "<=", "++", "--"].iter().any(|pair| rest.starts_with(pair));
                let length = if pair { 2 } else { first.len_utf8() };
                (Some(Mark(&rest[..length])), length)
            }
        };
        rest = &rest[length..];
        let Some(token) = token else { continue };
        after_value = match token {
            Mark("(") => {
                conditions.push(matches!(tokens.last(), Some(Name("if" | "while" | "for"))));
                false
            }
            Mark(")") => conditions.pop() != Some(true),
            Name(name) => !["print", "printf", "return", "else", "do", "case", "in", "exit"].contains(&name),
            Mark(mark) => ["]", "++", "--"].contains(&mark),
            Text(_) | Value => true,
        };
        tokens.push(token);
    }
    Some(tokens)
}

/// Where the string or regular expression at the start of `text` closes.
fn delimited(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 1;
    let mut in_bracket = false;
    loop {
        match *bytes.get(at)? {
            b'\\' => at += 1,
            b'\n' => return None,
            b'[' if bytes[0] == b'/' => in_bracket = true,
            b']' => in_bracket = false,
            end if end == bytes[0] && !in_bracket => return Some(at),
            _ => {}
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comparisons_and_patterns_only_read() {
        for program in [
            "$3 > 5 || /a|b/ { print ($1 > 2), $2 / 3 }",
            r#"{ print "a > b | system()" } NR > 1"#,
            "{ if (a) /[/|]/ }",
        ] {
            assert_eq!(read(program), Some(vec![]), "{program}");
        }
    }

    #[test]
    fn files_and_commands_are_found() {
        assert_eq!(read(r#"{ print $1, $2 > "out" }"#), Some(vec![ProgramAction::Write("out".into())]));
        assert_eq!(read(r#"{ print > "out" $1 }"#), Some(vec![ProgramAction::Run(None)]));
        assert_eq!(
            read(r#"{ x = a / 2; system("id"); y = b / 2 }"#),
            Some(vec![ProgramAction::Run(Some("id".into()))])
        );
        assert_eq!(read(r#"BEGIN { "date" | getline d }"#), Some(vec![ProgramAction::Run(Some("date".into()))]));
        assert_eq!(
            read(r#"BEGIN { while ((getline l < "in") > 0) n++ }"#),
            Some(vec![ProgramAction::Read("in".into())])
        );
    }
}
