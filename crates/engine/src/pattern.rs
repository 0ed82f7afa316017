//! Wildcard patterns: `*` is any run of characters, `?` is one, and `\` makes the next one plain.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Any,
    One,
    Plain(char),
}

/// The token at the start of `pattern`, and its length there.
fn token(pattern: &str) -> Option<(Token, usize)> {
    let mut characters = pattern.chars();
    Some(match characters.next()? {
        '*' => (Token::Any, 1),
        '?' => (Token::One, 1),
        '\\' => characters.next().map_or((Token::Plain('\\'), 1), |next| (Token::Plain(next), 1 + next.len_utf8())),
        plain => (Token::Plain(plain), plain.len_utf8()),
    })
}

fn tokens(mut pattern: &str) -> impl Iterator<Item = Token> {
    std::iter::from_fn(move || {
        let (next, length) = token(pattern)?;
        pattern = &pattern[length..];
        Some(next)
    })
}

/// Matches with each `*` as short as it can be, and gives what the `*` at offset `wanted` of the pattern took.
fn search(pattern: &str, text: &str, fold_case: bool, wanted: Option<usize>) -> Option<Range<usize>> {
    let mut p = 0;
    let mut t = 0;
    let mut taken = 0..0;
    let mut last_star: Option<(usize, usize)> = None;
    loop {
        match (token(&pattern[p..]), text[t..].chars().next()) {
            (None, None) => return Some(taken),
            (Some((Token::Any, _)), _) => {
                if wanted == Some(p) {
                    taken = t..t;
                }
                last_star = Some((p, t));
                p += 1;
            }
            (Some((Token::One, length)), Some(found)) => {
                p += length;
                t += found.len_utf8();
            }
            (Some((Token::Plain(plain), length)), Some(found))
                if plain == found || fold_case && plain.eq_ignore_ascii_case(&found) =>
            {
                p += length;
                t += found.len_utf8();
            }
            _ => {
                let (star, end) = last_star?;
                p = star + 1;
                t = end + text[end..].chars().next()?.len_utf8();
                last_star = Some((star, t));
                if wanted == Some(star) {
                    taken.end = t;
                }
            }
        }
    }
}

pub fn matches(pattern: &str, text: &str) -> bool {
    // Most patterns of a list are ruled out by one of their ends.
    let differ =
        |own: Option<&u8>, found| own.is_some_and(|own| !matches!(own, b'*' | b'?' | b'\\') && Some(own) != found);
    let own = pattern.as_bytes();
    let found = text.as_bytes();
    !differ(own.first(), found.first())
        && !differ(own.last(), found.last())
        && search(pattern, text, false, None).is_some()
}

pub fn matches_any(patterns: &[String], text: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, text))
}

/// Matches without regard to ASCII case, and gives the part taken by the `*` at offset `star`, if one is named.
pub(crate) fn capture<'t>(pattern: &str, star: Option<usize>, text: &'t str) -> Option<&'t str> {
    search(pattern, text, true, star).map(|taken| &text[taken])
}

pub fn is_literal(pattern: &str) -> bool {
    !pattern.contains(['*', '?', '\\'])
}

/// The pattern that matches `text` alone.
pub fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('*', "\\*").replace('?', "\\?")
}

/// Whether some text matches both patterns.
pub(crate) fn overlap(first: &str, second: &str) -> bool {
    let second: Vec<Token> = tokens(second).collect();
    // `row[j]`: the tokens of `first` so far and the first `j` of `second` can spell the same text.
    let mut row = vec![false; second.len() + 1];
    row[0] = true;
    for left in tokens(first).map(Some).chain([None]) {
        let mut next = vec![false; row.len()];
        for j in 0..row.len() {
            let right = second.get(j).copied();
            if !row[j] {
                continue;
            } else if left == Some(Token::Any) || right == Some(Token::Any) {
                next[j] = true;
                if right.is_some() {
                    row[j + 1] = true;
                }
            } else if left.is_some() && right.is_some() {
                next[j + 1] |= left == right || left == Some(Token::One) || right == Some(Token::One);
            }
        }
        if left.is_none() {
            break;
        }
        row = next;
    }
    row[second.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_whole_texts() {
        assert!(matches("feature/*", "feature/a/b") && matches("a?c", "aéc") && matches(r"a\*", "a*"));
        assert!(!matches("feature/*", "main") && !matches("a", "ab") && !matches(r"a\*", "ab"));
    }

    #[test]
    fn a_capture_is_as_short_as_the_rest_allows() {
        assert_eq!(capture("*=@*;*", Some(3), "f=@a.txt;type=x;y"), Some("a.txt"));
        assert_eq!(capture("core.pager=*", Some(11), "Core.Pager=less -R"), Some("less -R"));
        assert_eq!(capture("*:*:ro", Some(0), "/a:/b"), None);
    }

    #[test]
    fn patterns_overlap_when_one_text_fits_both() {
        assert!(overlap("com.*", "*.bank") && overlap("cl?ar", "clear") && overlap("*", "") && overlap("a*", "*b*"));
        assert!(!overlap("com.*", "org.*") && !overlap("*a", "*b") && !overlap("a?", "a"));
    }
}
