//! One word: its quotes, escapes and substitutions.

use super::statements::{ends_word, is_name};
use super::{Dialect, Error, Node, Output, Part, RawWord, Read, Reader, Substitution, Syntax, capture};
use crate::text;

fn push(parts: &mut Vec<Part>, quoted: bool, character: char) {
    match (parts.last_mut(), quoted) {
        (Some(Part::Bare(text)), false) | (Some(Part::Quoted(text)), true) => text.push(character),
        (_, false) => parts.push(Part::Bare(character.into())),
        (_, true) => parts.push(Part::Quoted(character.into())),
    }
}

/// The part that stands for what `body` prints.
fn output_of(body: &mut [Node], written: &str, is_quoted: bool) -> Part {
    let last_prints = matches!(body.last(), Some(Node::Command(last)) if matches!(last.output, Output::Own));
    let printing = capture(body);
    // What comes before the command can only be the substitutions in its words.
    match body {
        [before @ .., Node::Command(only)]
            if last_prints
                && printing == 1
                && only.assignments.is_empty()
                && before.iter().all(|node| matches!(node, Node::Subshell(_))) =>
        {
            let words = only.words.clone();
            let input = only.input.clone();
            Part::Substitution(Substitution { written: written.into(), words, input, is_quoted })
        }
        _ => Part::Computed(written.into()),
    }
}

impl Reader<'_> {
    /// Reads a word, which is empty if none starts here.
    pub(super) fn word(&mut self) -> Read<RawWord> {
        let start = self.at;
        let mut parts = Vec::new();
        let mut may_split = false;
        while let Some(next) = self.peek() {
            may_split |= "$`*?[{+@!".contains(next);
            let opens = self.rest()[next.len_utf8()..].starts_with('(');
            if opens && "<>".contains(next) && self.dialect == Dialect::Bash {
                let at = self.at;
                self.at += 2;
                self.substitution(at, ")", false)?;
                parts.push(Part::Quoted("/dev/fd/63".into()));
            } else if opens && "?*+@!".contains(next) {
                self.extended_glob(&mut parts)?;
            } else if ends_word(next) {
                break;
            } else {
                self.piece(&mut parts)?;
            }
        }
        let is_list = |part: &Part| matches!(part, Part::Computed(written) if written.contains('@') && !written.starts_with("$("));
        let is_one_word = !may_split && !parts.iter().any(is_list);
        Ok(RawWord { parts, span: start..self.at, is_one_word })
    }

    /// One unquoted character, or all that it opens.
    fn piece(&mut self, parts: &mut Vec<Part>) -> Read<()> {
        match self.bump() {
            Some('\\') => match self.bump() {
                Some('\n') => {}
                Some(escaped) => push(parts, true, escaped),
                // mksh drops a backslash that ends its text.
                None if self.dialect == Dialect::Mksh => {}
                None => push(parts, true, '\\'),
            },
            Some('\'') => {
                let length = self.rest().find('\'').ok_or(Error::Unclosed("single quote"))?;
                parts.push(Part::Quoted(self.rest()[..length].into()));
                self.at += length + 1;
            }
            Some('"') => self.quoted(Some('"'), parts)?,
            Some('`') => self.backticks(parts, false, false)?,
            Some('$') => self.dollar(parts, false)?,
            Some(plain) => push(parts, false, plain),
            None => {}
        }
        Ok(())
    }

    /// The inside of double quotes, or of a here-document when there is no `closer`.
    pub(super) fn quoted(&mut self, closer: Option<char>, parts: &mut Vec<Part>) -> Read<()> {
        parts.push(Part::Quoted(String::new()));
        loop {
            match self.bump() {
                end if end == closer => return Ok(()),
                None => return Err(Error::Unclosed("double quote")),
                Some('\\') if self.eat("\n") => {}
                Some('\\') if self.rest().starts_with(['$', '`', '\\', closer.unwrap_or('$')]) => {
                    push(parts, true, self.bump().unwrap_or('\\'))
                }
                Some('`') => self.backticks(parts, true, closer.is_some())?,
                Some('$') => self.dollar(parts, true)?,
                Some(plain) => push(parts, true, plain),
            }
        }
    }

    /// What follows a `$`.
    fn dollar(&mut self, parts: &mut Vec<Part>, quoted: bool) -> Read<()> {
        let start = self.at - 1;
        while self.eat("\\\n") {}
        let name_length =
            self.rest().find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(self.rest().len());
        let mut name = &self.rest()[..name_length];
        if self.rest().starts_with("((") && self.arithmetic()? {
            self.note(Syntax::Expansion, start);
        } else if self.eat("(") {
            parts.push(self.substitution(start, ")", quoted)?);
            return Ok(());
        } else if ["{ ", "{\t", "{\n", "{|"].iter().any(|opener| self.eat(opener)) {
            self.substitution(start, "}", quoted)?;
        } else if self.eat("{") {
            let inside = self.at;
            self.nested(|reader| reader.parameter(quoted))?;
            name = &self.text[inside..self.at - 1];
            self.script.evaluates |= evaluates(name);
            self.note(Syntax::Expansion, start);
        } else if is_name(name) {
            self.at += name_length;
            self.note(Syntax::Expansion, start);
        } else if self.rest().starts_with(|c: char| c.is_ascii_digit() || "@*#?-$!".contains(c)) {
            self.at += 1;
            self.note(Syntax::Expansion, start);
        } else if !quoted && self.eat("'") {
            return self.escapes(start, parts);
        } else {
            if quoted || self.peek() != Some('"') {
                push(parts, true, '$');
            }
            return Ok(());
        }
        parts.push(if is_name(name) {
            Part::Variable { name: name.into(), is_quoted: quoted }
        } else {
            Part::Computed(self.text[start..self.at].into())
        });
        Ok(())
    }

    /// The inside of `${…}`, and its closing brace.
    fn parameter(&mut self, quoted: bool) -> Read<()> {
        while !self.eat("}") {
            match self.peek() {
                None => return Err(Error::Unclosed("${")),
                // Whether this quotes depends on the shell and on the operator, so nothing after it is certain.
                Some('\'') if quoted => {
                    self.script.evaluates = true;
                    self.at += 1;
                }
                Some(_) => self.piece(&mut Vec::new())?,
            }
        }
        Ok(())
    }

    fn substitution(&mut self, start: usize, closer: &'static str, is_quoted: bool) -> Read<Part> {
        let outer = std::mem::take(&mut self.here_documents);
        let mut body = self.nested(Self::body)?;
        self.here_documents.splice(..0, outer);
        if !self.operator(closer) {
            return Err(if self.rest().is_empty() { Error::Unclosed("substitution") } else { self.unexpected() });
        }
        let output = output_of(&mut body, &self.text[start..self.at], is_quoted);
        // `${ …;}` runs in the shell itself.
        self.hoisted.push(if closer == ")" { Node::Subshell(body) } else { Node::Maybe(body) });
        self.note(Syntax::Substitution, start);
        Ok(output)
    }

    /// In a here-document the output `is_quoted`, though it does not stand `in_quotes`.
    fn backticks(&mut self, parts: &mut Vec<Part>, is_quoted: bool, in_quotes: bool) -> Read<()> {
        let start = self.at - 1;
        let mut inner = String::new();
        loop {
            match self.bump().ok_or(Error::Unclosed("backtick"))? {
                '`' => break,
                '\\' if self.rest().starts_with(['$', '`', '\\']) || in_quotes && self.peek() == Some('"') => {
                    inner.extend(self.bump());
                }
                plain => inner.push(plain),
            }
        }
        let mut script = self.nested(|reader| Ok(Reader::new(&inner, reader.dialect, reader.depth).finish()))?;
        script.error.map_or(Ok(()), Err)?;
        self.script.evaluates |= script.evaluates;
        parts.push(output_of(&mut script.nodes, &self.text[start..self.at], is_quoted));
        self.hoisted.push(Node::Subshell(script.nodes));
        self.note(Syntax::Substitution, start);
        Ok(())
    }

    /// Reads `((…))` if it is that, and not a subshell inside a subshell.
    pub(super) fn arithmetic(&mut self) -> Read<bool> {
        let mut depth = 0;
        let closes = |(_, byte): &(usize, u8)| {
            depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
            depth < 0
        };
        let inside = &self.rest()[2..];
        let Some((length, _)) = inside.bytes().enumerate().find(closes) else { return Err(Error::Unclosed("((")) };
        if !inside[length..].starts_with("))") {
            return Ok(false);
        }
        let expression = &inside[..length];
        self.script.evaluates |= expression.contains(|c: char| c.is_alphabetic() || "_$`'\"\\".contains(c));
        let mut inner = self.nested(|reader| {
            let mut inner = Reader::new(expression, reader.dialect, reader.depth);
            inner.quoted(None, &mut Vec::new()).map(|()| inner.hoisted)
        })?;
        self.hoisted.append(&mut inner);
        self.at += length + 4;
        Ok(true)
    }

    /// `@(a|b)` and its kin.
    fn extended_glob(&mut self, parts: &mut Vec<Part>) -> Read<()> {
        let start = self.at;
        let mut depth = 1;
        self.at += 2;
        while depth > 0 {
            let next = self.peek().ok_or(Error::Unclosed("parenthesis"))?;
            depth += i32::from(next == '(') - i32::from(next == ')');
            self.piece(&mut Vec::new())?;
        }
        self.note(Syntax::Expansion, start);
        parts.push(Part::Computed(self.text[start..self.at].into()));
        Ok(())
    }

    /// The inside of `$'…'`.
    fn escapes(&mut self, start: usize, parts: &mut Vec<Part>) -> Read<()> {
        let mut bytes = Vec::new();
        let mut known = true;
        loop {
            match self.bump().ok_or(Error::Unclosed("single quote"))? {
                '\'' => break,
                '\\' => match self.escape() {
                    Some(byte) => bytes.push(byte),
                    None => known = false,
                },
                plain => bytes.extend(text::to_bytes(plain.encode_utf8(&mut [0; 4])).iter()),
            }
        }
        parts.push(if known {
            Part::Quoted(text::from_bytes(&bytes))
        } else {
            Part::Computed(self.text[start..self.at].into())
        });
        Ok(())
    }

    /// The byte that an escape stands for, where every shell agrees on it.
    fn escape(&mut self) -> Option<u8> {
        let is_hex = self.eat("x");
        // mksh reads hex digits for as long as they last.
        let (radix, most) =
            if is_hex { (16, if self.dialect == Dialect::Mksh { usize::MAX } else { 2 }) } else { (8, 3) };
        let digits = &self.rest()[..self.rest().chars().take(most).take_while(|c| c.is_digit(radix)).count()];
        self.at += digits.len();
        if is_hex || !digits.is_empty() {
            return u8::from_str_radix(digits, radix).ok().filter(|&byte| byte != 0);
        }
        let letter = self.bump()?;
        if letter == 'c' {
            // Shells disagree on whether this can swallow the closing quote.
            self.script.evaluates = true;
        }
        "abeEfnrtv\\'\"".find(letter).map(|index| b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\'\""[index])
    }
}

/// Whether the inside of a `${…}` indexes, slices, assigns or goes through another name.
fn evaluates(inside: &str) -> bool {
    let after_name =
        inside.trim_start_matches('#').trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_@*".contains(c));
    let is_slice = after_name.strip_prefix(':').is_some_and(|rest| !rest.starts_with(['-', '+', '?']));
    is_slice || after_name.starts_with(['[', '=']) || inside.starts_with('!')
}
