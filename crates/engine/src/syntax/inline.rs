//! Finds the calls in Python, JavaScript, Ruby or Perl whose first argument is written out. Their strings, comments and
//! calls are alike enough for one reader, which may miss a call and is never taken to have seen all that the code does.

#[derive(Debug, PartialEq)]
enum Token<'t> {
    Name(&'t str),
    /// It is absent if something is filled into it.
    Text(Option<String>),
    /// Text in backticks.
    Ticked(Option<String>),
    Mark(char),
}

#[derive(Debug, PartialEq)]
pub(crate) struct InlineCall {
    /// The function with what it is a part of, such as `os.remove`. A method of the result follows, as in `Path().unlink`.
    pub name: String,
    /// The string, or the strings of a list. Strings that follow it as further arguments come after.
    pub words: Vec<String>,
    pub is_list: bool,
}

/// The name of the call that text in backticks is taken for.
const BACKTICKS: &str = "`";

/// `fills` are the characters that start something to fill in between double quotes.
pub(crate) fn calls(code: &str, fills: &[char]) -> Vec<InlineCall> {
    let tokens = tokens(code, fills);
    let mut calls = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        match token {
            Token::Ticked(Some(text)) => {
                calls.push(InlineCall { name: BACKTICKS.into(), words: vec![text.clone()], is_list: false })
            }
            Token::Name(name) => {
                let name = match &tokens[..at] {
                    [.., Token::Name(owner), Token::Mark('.')] => format!("{owner}.{name}"),
                    [.., Token::Mark('.')] => format!(".{name}"),
                    _ => name.to_string(),
                };
                calls.extend(call(name, &tokens[at + 1..]));
            }
            _ => {}
        }
    }
    calls
}

fn call(mut name: String, tokens: &[Token]) -> Option<InlineCall> {
    let mut rest = tokens.strip_prefix(&[Token::Mark('(')]).unwrap_or(tokens);
    let mut is_list = false;
    if let Some(at) = rest.iter().take(5).position(|token| *token == Token::Name("expanduser"))
        && let [Token::Mark('('), Token::Text(Some(path)), Token::Mark(')'), Token::Mark(')'), ..] = &rest[at + 1..]
    {
        return Some(InlineCall { name, words: vec![path.clone()], is_list });
    }
    let mut words = Vec::new();
    loop {
        if let Some(inside) = rest.strip_prefix(&[Token::Mark('[')]).filter(|_| rest.len() < tokens.len()) {
            (rest, is_list) = (inside, true);
        }
        match rest {
            [Token::Text(Some(word)) | Token::Ticked(Some(word)), after @ ..] => {
                // An operator after it makes it a part of something else.
                if matches!(after.first(), Some(Token::Mark(mark)) if !",)];}\n".contains(*mark)) {
                    return None;
                }
                words.push(word.clone());
                rest = after;
            }
            [Token::Mark(']'), ..] => break,
            _ if is_list || words.is_empty() => return None,
            _ => break,
        }
        let Some(next) = rest.strip_prefix(&[Token::Mark(',')]) else { break };
        rest = next;
    }
    if let [Token::Mark(')'), Token::Mark('.'), Token::Name(method), ..] = rest {
        name = format!("{name}().{method}");
    }
    (!words.is_empty()).then_some(InlineCall { name, words, is_list })
}

fn tokens<'t>(code: &'t str, fills: &[char]) -> Vec<Token<'t>> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    let mut rest = code;
    while let Some(first) = rest.chars().next() {
        let length = if first == '#' || rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else if "'\"`".contains(first) {
            let prefix = match tokens.last() {
                Some(Token::Name(prefix @ ("f" | "r" | "b" | "rb" | "rf" | "fr"))) => *prefix,
                _ => "",
            };
            tokens.truncate(tokens.len() - usize::from(!prefix.is_empty()));
            let (text, length) = string(rest, &rest[..1]);
            let is_filled = prefix.contains('f') && text.contains('{')
                || first == '`' && text.contains('$')
                || first != '\'' && text.contains(fills);
            let text = (!is_filled).then_some(text);
            tokens.push(if first == '`' { Token::Ticked(text) } else { Token::Text(text) });
            length
        } else if is_name(first) {
            let length = rest.find(|c| !is_name(c)).unwrap_or(rest.len());
            tokens.push(Token::Name(&rest[..length]));
            length
        } else {
            // Inside brackets a line's end means nothing.
            let continues = matches!(tokens.last(), Some(Token::Mark('(' | '[' | ',')));
            tokens.extend((!first.is_whitespace() || first == '\n' && !continues).then_some(Token::Mark(first)));
            first.len_utf8()
        };
        rest = &rest[length..];
    }
    tokens
}

/// The string that `code` starts with, and its length with the quotes.
fn string(code: &str, quote: &str) -> (String, usize) {
    let triple = quote.repeat(3);
    let quote = if code.starts_with(&triple) { &triple } else { quote };
    let mut text = String::new();
    let mut characters = code.char_indices().skip(quote.len());
    while let Some((at, character)) = characters.next() {
        match character {
            _ if code[at..].starts_with(quote) => return (text, at + quote.len()),
            '\\' => text.extend(characters.next().map(|(_, escaped)| if escaped == 'n' { '\n' } else { escaped })),
            plain => text.push(plain),
        }
    }
    (text, code.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_call_is_found_where_its_first_argument_is_written_out() {
        for (code, expected) in [
            ("import shutil; shutil.rmtree('a b', ignore_errors=True)", "shutil.rmtree a b"),
            ("subprocess.run([\n 'git', \"reset\",\n], check=True)", "subprocess.run git,reset"),
            ("subprocess.run(['git', verb])", ""),
            ("require('fs').rmSync(`a`, {force: true})", "require().rmSync fs; .rmSync a; ` a"),
            ("open(r'a', 'w').write(text)", "open().write a,w"),
            ("system \"rm a\"; unlink 'b'", "system rm a; unlink b"),
            ("os.remove('a' + name); os.remove(f'{name}'); system(\"rm $name\")", ""),
            ("x = '''os.remove('a')''' # os.remove('b')\n// os.remove('c')", ""),
            ("data['key']", ""),
        ] {
            let found =
                super::calls(code, &['$']).into_iter().map(|call| format!("{} {}", call.name, call.words.join(",")));
            assert_eq!(Vec::from_iter(found).join("; "), expected, "{code}");
        }
    }
}
