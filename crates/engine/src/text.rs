//! Bytes as text without loss, and text that is safe to show.
//!
//! An argument is any bytes, but judging reads far better on `str`. So each byte that is not part of valid UTF-8
//! becomes one private-use character on the way in, and that byte again on the way out. Input that really holds such
//! a character has each of its bytes carried the same way, which keeps the mapping one to one.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

const CARRIER: u32 = 0x10_FE00;

fn carrier(byte: u8) -> char {
    char::from_u32(CARRIER + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn carried(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(CARRIER)?).ok().filter(|byte| !byte.is_ascii())
}

/// Any bytes as text; [`to_bytes`] gives them back.
pub fn from_bytes(bytes: &[u8]) -> String {
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| text.is_ascii()) {
        return text.to_owned();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        if chunk.valid().is_ascii() {
            text.push_str(chunk.valid());
        } else {
            for character in chunk.valid().chars() {
                match carried(character) {
                    Some(_) => text.extend(character.encode_utf8(&mut [0; 4]).bytes().map(carrier)),
                    None => text.push(character),
                }
            }
        }
        text.extend(chunk.invalid().iter().copied().map(carrier));
    }
    text
}

/// The bytes that `text` stands for.
pub fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() || text.chars().all(|character| carried(character).is_none()) {
        return Cow::Borrowed(text.as_bytes());
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match carried(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    Cow::Owned(bytes)
}

/// A path or any other string of the system's, as lossless text.
pub fn to_text(string: impl AsRef<OsStr>) -> String {
    from_bytes(string.as_ref().as_bytes())
}

/// The reverse of [`to_text`].
pub fn to_path(text: &str) -> PathBuf {
    OsString::from_vec(to_bytes(text).into_owned()).into()
}

/// Whether a terminal would act on `character`, hide it, or reorder the text around it.
pub fn deceives(character: char) -> bool {
    character.is_control()
        || carried(character).is_some()
        || matches!(character,
            '\u{a0}' | '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{2000}'..='\u{200f}'
            | '\u{2028}'..='\u{202f}' | '\u{205f}'..='\u{206f}' | '\u{2800}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

/// `text` on one line, with everything that could disguise it written as an escape.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => shown.push_str("\\n"),
            '\t' => shown.push_str("\\t"),
            _ if deceives(character) => {
                for byte in to_bytes(character.encode_utf8(&mut [0; 4])).iter() {
                    let _ = write!(shown, "\\{byte:03o}");
                }
            }
            _ => shown.push(character),
        }
    }
    shown
}

/// `word` as it would be typed in a shell: printable, and exact when pasted.
pub fn quote(word: &str) -> String {
    if shimgate_device_shell::is_safe(word) {
        word.to_owned()
    } else if word.chars().any(deceives) {
        format!("$'{}'", printable(&word.replace('\\', "\\\\").replace('\'', "\\'")))
    } else if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) {
        format!("\"{word}\"")
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// `words` as one command line.
pub fn quote_all(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// The start and end of `text`, saying how much lies between, if it is longer than `most` characters.
pub fn shorten(text: &str, most: usize) -> Cow<'_, str> {
    let count = text.chars().count();
    if count <= most {
        return Cow::Borrowed(text);
    }
    let head = most - most / 4;
    let tail = most / 4;
    let start: String = text.chars().take(head).collect();
    let end: String = text.chars().skip(count - tail).collect();
    Cow::Owned(format!("{start} [… {} more characters …] {end}", count - most))
}

/// The start of `text`, for a row of a list.
pub fn clip(text: &str, most: usize) -> Cow<'_, str> {
    text.char_indices().nth(most).map_or(Cow::Borrowed(text), |(end, _)| Cow::Owned(format!("{}…", &text[..end])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back() {
        for bytes in [&b"plain"[..], "é日本".as_bytes(), b"\xff\xfe a\xc3", "\u{10feff}".as_bytes()] {
            assert_eq!(to_bytes(&from_bytes(bytes)), bytes);
        }
        assert_ne!(from_bytes(b"\xff"), from_bytes("\u{10feff}".as_bytes()));
    }

    #[test]
    fn quoting_shows_what_a_terminal_would_hide() {
        assert_eq!(quote("a/b.txt"), "a/b.txt");
        assert_eq!(quote(""), "''");
        assert_eq!(quote("'a b'"), "\"'a b'\"");
        assert_eq!(quote("it's $1"), r"'it'\''s $1'");
        assert_eq!(quote("\x1b[2K'\n\u{202e}"), r"$'\033[2K\'\n\342\200\256'");
        assert_eq!(quote(&from_bytes(b"\xff")), r"$'\377'");
    }
}
