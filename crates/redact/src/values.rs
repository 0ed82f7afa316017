//! Where the value after a name starts and ends, in shell text, in data and in source code.
//!
//! A value is judged by a glimpse of its start. Only one that is accepted is read to its end, and the scan then goes on
//! from there, so no byte is read more than a fixed number of times.

use std::ops::Range;

use crate::names::{GLIMPSE, Kind, looks_generated, names_credential};
use crate::{end_of_run, glimpse, is_one_of};

const TYPES: [&str; 12] =
    ["str", "string", "int", "bool", "boolean", "number", "bytes", "any", "text", "required", "write", "read"];

/// How far a named value is taken to go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// It ends at anything that could start a command, whatever the quoting.
    Command,
    /// It ends at its closing quote, if it has one.
    Quotes,
    /// It also runs to the end of the text, if that is one argument that starts with the name.
    Argument,
}

/// What stands between a name and its value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Link {
    /// A bare `=` or `:`, or the space after an option.
    Tight,
    /// The same with spaces, as in YAML, but also in prose and in code.
    Spaced,
    /// Something that makes only a quoted string a value, such as a call's parenthesis.
    BeforeString,
    /// The `>` of an XML tag.
    Element,
}

/// A name in a text, and where its value would start.
pub(crate) struct Named<'t> {
    pub text: &'t str,
    pub name: Range<usize>,
    pub kind: Kind,
    pub link: Link,
    pub start: usize,
}

/// Whether a shell could start a command or a redirection at offset `at`.
fn starts_command(text: &str, at: usize) -> bool {
    let bytes = text.as_bytes();
    match bytes[at] {
        b'|' | b'`' | b'>' | b'\n' => true,
        b'$' | b'<' => bytes.get(at + 1) == Some(&b'('),
        // Between the pairs of a cookie or of a query, these are part of the value.
        b';' | b'&' => {
            let end = end_of_run(text, at + 1, |byte| !b";&'\"\n".contains(&byte));
            let next = text[at + 1..end].trim();
            !next.contains('=') || next.contains([' ', '\t'])
        }
        _ => false,
    }
}

/// The length of `value` up to where it could start a command.
pub(crate) fn before_command(value: &str) -> usize {
    (0..value.len()).find(|&at| starts_command(value, at)).unwrap_or(value.len())
}

/// The quote that `text` starts with, along with the backslashes that escape it.
pub(crate) fn quote_at_start(text: &str) -> Option<&str> {
    let backslashes = end_of_run(glimpse(text, 7), 0, |byte| byte == b'\\');
    text[backslashes..].starts_with(['\'', '"']).then(|| &text[..=backslashes])
}

/// Whether `value`, which has no quotes, is more likely to be an expression of a program.
fn is_expression(value: &str) -> bool {
    let length = end_of_run(value, 0, |byte| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'.'));
    let (identifier, rest) = value.split_at(length);
    let is_call = rest.starts_with(['(', '[']) && (identifier.contains(['.', '_']) || !looks_generated(value));
    let is_member = identifier.contains('.') && names_credential(identifier) && !looks_generated(value);
    is_call || is_member || value.starts_with(['=', '{', '-', ':', ')', ',', '\\', '/', '*']) && !looks_generated(value)
}

impl Named<'_> {
    pub fn value(&self, reach: Reach) -> Option<Range<usize>> {
        let rest = &self.text[self.start..];
        // Python puts a letter before some strings, and bash a dollar sign.
        let has_prefix = rest.starts_with(['b', 'r', 'f', '$']) && rest[1..].starts_with(['\'', '"']);
        let quote_start = self.start + usize::from(has_prefix);
        match quote_at_start(&self.text[quote_start..]) {
            Some(quote) if self.opening_quote() == Some(quote) && self.is_in_string() => {
                if has_prefix {
                    self.bare(reach)
                } else {
                    None
                }
            }
            Some(quote) => self.quoted(quote_start + quote.len(), quote, reach),
            None if self.link == Link::BeforeString => None,
            None if self.link == Link::Element => self.element(),
            None => self.bare(reach),
        }
    }

    /// The quote just before the name.
    fn opening_quote(&self) -> Option<&str> {
        let before = &self.text[..self.name.start];
        before.ends_with(['\'', '"']).then(|| &before[before.len() - 1..])
    }

    /// Whether the quote before the name is still open where the value starts.
    fn is_in_string(&self) -> bool {
        self.opening_quote().is_some_and(|quote| !self.text[self.name.end..self.start].contains(quote))
    }

    fn quoted(&self, start: usize, quote: &str, reach: Reach) -> Option<Range<usize>> {
        let seen = glimpse(&self.text[start..], GLIMPSE);
        let seen = seen.split(quote).next().unwrap_or_default();
        // In `echo "Password: "; ls` the quote closes a string.
        let is_closing = seen.starts_with([' ', '\n', ';', ',', ')', '|']) && !looks_generated(seen);
        if is_closing || !self.kind.accepts(seen) {
            return None;
        }
        let bytes = self.text.as_bytes();
        let mut end = start;
        while end < bytes.len() && !bytes[end..].starts_with(quote.as_bytes()) {
            let is_substitution = quote != "'" && (bytes[end] == b'`' || bytes[end..].starts_with(b"$("));
            if is_substitution || reach == Reach::Command && starts_command(self.text, end) {
                break;
            }
            let is_escape = quote == "\"" && (bytes[end..].starts_with(b"\\\"") || bytes[end..].starts_with(b"\\\\"));
            end += if is_escape { 2 } else { 1 };
        }
        Some(start..end)
    }

    fn element(&self) -> Option<Range<usize>> {
        let rest = glimpse(&self.text[self.start..], 4 * GLIMPSE);
        let (value, after) = rest.split_at(end_of_run(rest, 0, |byte| byte != b'<'));
        let is_value = after.starts_with("</") && self.kind.accepts(value);
        is_value.then(|| self.start..self.start + before_command(value))
    }

    fn bare(&self, reach: Reach) -> Option<Range<usize>> {
        let rest = &self.text[self.start..];
        let is_header = self.kind == Kind::Header;
        let ends_value = |byte: u8| match byte {
            b'\'' | b'"' | b'\n' => true,
            b' ' | b'\t' | b'\r' | b'&' | b';' => !is_header,
            _ => false,
        };
        let seen = glimpse(rest, GLIMPSE);
        let (seen, after) = seen.split_at(end_of_run(seen, 0, |byte| !ends_value(byte)));
        if !self.accepts_bare(seen, after) {
            return None;
        }
        if reach == Reach::Argument && self.name.start == 0 {
            let is_header_line = self.text[self.name.end..].starts_with(": ") && !rest.contains('\n');
            if !rest.contains([' ', '\t', '\n']) || is_header && is_header_line {
                return Some(self.start..self.text.len());
            }
        }
        let is_protected = reach != Reach::Command && self.opening_quote() == Some("'") && self.is_in_string();
        let bytes = self.text.as_bytes();
        let is_end = |at: usize| {
            let is_escape = bytes[at] == b'\\' && matches!(bytes.get(at + 1), Some(b'"' | b'\''));
            ends_value(bytes[at]) || is_escape || !is_protected && starts_command(self.text, at)
        };
        Some(self.start..(self.start..bytes.len()).find(|&at| is_end(at)).unwrap_or(bytes.len()))
    }

    /// `value` is a glimpse of the value, and `after` of what follows it.
    fn accepts_bare(&self, value: &str, after: &str) -> bool {
        let plain = value.trim_end_matches([',', ')', '}', ']', '.', '`']);
        if !self.kind.accepts(value) || !self.kind.accepts(plain) || is_expression(value) {
            return false;
        } else if self.kind == Kind::Header {
            let last_word = value.trim_end().rsplit([' ', '=']).next().unwrap_or_default();
            return !last_word.starts_with('$') || value.contains(';');
        } else if self.link == Link::Tight {
            // A call passes on its own variable in `connect(password=password)`.
            return plain == value || !names_credential(plain) || looks_generated(plain);
        }
        let ends_line = after.is_empty() || after.starts_with(['\n', '\r', '\'', '"']);
        let is_identifier = plain != value || value.contains(['.', '_']) || is_one_of(value, &TYPES);
        looks_generated(plain) || ends_line && !is_identifier && value.len() > 1
    }
}
