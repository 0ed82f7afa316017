//! A form of text in which every way of quoting a word looks the same.
//!
//! Quotes, backslashes and dollar signs are left out. A numeric escape becomes its byte, and a control character
//! becomes the letter of its escape. So `'it'\''s'`, `"it's"` and `$'it\x27s'` all read `its`, at any depth of quoting.

use std::ops::Range;

/// One byte of that form, and the bytes of the text that spell it.
pub(crate) struct Letter {
    pub byte: u8,
    pub place: Range<usize>,
}

pub(crate) fn letters(text: &str) -> impl Iterator<Item = Letter> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < bytes.len() {
            let start = at;
            let (byte, length) = decode(&bytes[at..]);
            at += length;
            let byte = match byte {
                b'\'' | b'"' | b'\\' | b'$' => continue,
                b'\n' => b'n',
                b'\t' => b't',
                b'\r' => b'r',
                other => other,
            };
            return Some(Letter { byte, place: start..at });
        }
        None
    })
}

/// The byte that `bytes` start by spelling, and how many of them that takes. A continued line reads as a backslash.
fn decode(bytes: &[u8]) -> (u8, usize) {
    let escaped = match bytes {
        [b'\\', b'\n', ..] => return (b'\\', 2),
        [b'\\', b'x', rest @ ..] => number(rest.get(..2), 16),
        [b'\\', rest @ ..] => number(rest.get(..3), 8),
        _ => None,
    };
    escaped.map_or((bytes[0], 1), |byte| (byte, 4))
}

fn number(digits: Option<&[u8]>, radix: u32) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(digits?).ok()?, radix).ok()
}
