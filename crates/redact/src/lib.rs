//! Keeps credentials out of records. It finds the usual forms, and cannot promise to find every secret.
//!
//! The engine reads a call and asks [`in_argument`] and [`is_credential`] about the words that it finds. A [`Redactor`]
//! then masks those credentials wherever they reappear, along with any that it recognises in the text itself.
//!
//! Everything here takes time in proportion to its input, and allocates nothing unless there is a credential.
#![forbid(unsafe_code)]

mod finder;
mod mask;
mod names;
mod scan;
mod shapes;
mod spelling;
mod urls;
mod values;

pub use mask::Redactor;
pub use names::{is_credential, is_credential_option, names_credential};
pub use scan::in_argument;

/// A shorter secret may well be part of other words.
const DISTINCTIVE: usize = 6;

/// Whether `byte` can be part of a name or of a token.
fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

/// The offset of the first byte from `start` on that `belongs` turns down, or else the length of `text`.
fn end_of_run(text: &str, start: usize, belongs: impl Fn(u8) -> bool) -> usize {
    let length = text.as_bytes()[start..].iter().position(|&byte| !belongs(byte));
    length.map_or(text.len(), |length| start + length)
}

/// The start of `text`, of at most `most` bytes. Looking no further ahead than this keeps a scan linear.
fn glimpse(text: &str, most: usize) -> &str {
    let mut end = text.len().min(most);
    while !text.is_char_boundary(end) {
        end -= 1;
    }
    &text[..end]
}

/// Whether `word` is one of `list`, in either case.
fn is_one_of(word: &str, list: &[&str]) -> bool {
    list.iter().any(|own| own.eq_ignore_ascii_case(word))
}
