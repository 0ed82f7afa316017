//! Keeps credentials out of records. It finds the usual forms, and cannot promise to find every secret.

use std::borrow::Cow;
use std::ops::Range;

const MASK: &str = "[redacted]";
/// How many distinct secrets are looked for beyond the place where each was found.
const MOST_FOLLOWED: usize = 64;
/// A shorter secret is only replaced where it stands as a word, since it may well be part of other words.
const DISTINCTIVE: usize = 6;

/// How well-known tokens start, and their least length.
const SHAPES: [(&str, usize); 22] = [
    ("ghp_", 24),
    ("gho_", 24),
    ("ghu_", 24),
    ("ghs_", 24),
    ("ghr_", 24),
    ("github_pat_", 30),
    ("glpat-", 24),
    ("sk-", 23),
    ("sk_live_", 20),
    ("sk_test_", 20),
    ("rk_live_", 20),
    ("xox", 20),
    ("AKIA", 20),
    ("ASIA", 20),
    ("AIza", 35),
    ("ya29.", 30),
    ("npm_", 36),
    ("pypi-Ag", 30),
    ("hf_", 33),
    ("dop_v1_", 30),
    ("hvs.", 24),
    ("eyJ", 30),
];
/// Endings of the names of options, variables, parameters and headers whose values are secret.
const NAMES: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "api_key",
    "api-key",
    "access_key",
    "access-key",
    "secret_key",
    "secret-key",
    "amz-signature",
];
/// Headers whose whole value, spaces included, is secret.
const HEADERS: [&str; 2] = ["authorization", "cookie"];

/// Subcommands whose next word is shell text, as is the word after `-c`.
const SHELLS: [&str; 2] = ["shell", "exec-out"];

/// The secrets of one call.
pub struct Redactor {
    secrets: Vec<String>,
    reach: Reach,
}

/// How far a named value is taken to go.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    /// Up to anything that could start a command, whatever the quoting.
    Command,
    /// To its closing quote, if it has one.
    Quotes,
    /// To the end of the text too, if that is an argument that starts with the name.
    Argument,
}

fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}

fn ends_with_any(name: &str, endings: &[&str]) -> bool {
    let name = name.as_bytes();
    endings.iter().any(|ending| {
        name.len() >= ending.len() && name[name.len() - ending.len()..].eq_ignore_ascii_case(ending.as_bytes())
    })
}

/// The length of `value` up to where it could start a command.
fn before_command(value: &str) -> usize {
    let starts_command = |(at, byte): &(usize, u8)| match byte {
        b'|' | b'`' | b'>' | b'\n' => true,
        b'$' => value[at + 1..].starts_with('('),
        // Between the pairs of a cookie or of a query, these are part of the value.
        b';' | b'&' => {
            let next = value[at + 1..].trim_start().split([';', '&']).next().unwrap_or_default().trim_end();
            !next.contains('=') || next.contains([' ', '\t'])
        }
        _ => false,
    };
    value.bytes().enumerate().find(starts_command).map_or(value.len(), |(at, _)| at)
}

/// Where `text` holds something that looks like a credential, in order.
fn spans(text: &str, reach: Reach) -> Vec<Range<usize>> {
    let (bytes, mut found, mut at) = (text.as_bytes(), Vec::new(), 0);
    let until = |start: usize, ends: &[u8]| {
        start..bytes[start..].iter().position(|byte| ends.contains(byte)).map_or(bytes.len(), |n| start + n)
    };
    while at < bytes.len() {
        let end = bytes[at..].iter().position(|&byte| !is_token_byte(byte)).map_or(bytes.len(), |n| at + n);
        if end == at {
            at += 1;
            continue;
        }
        let (word, after) = (&text[at..end], &text[end..]);
        let value = || {
            let rest = after
                .strip_prefix('"')
                .unwrap_or(after)
                .strip_prefix(['=', ':'])
                .or(after.strip_prefix(' ').filter(|_| word.starts_with("--")))?;
            let rest = rest.trim_start_matches(' ');
            let (start, quote) = (bytes.len() - rest.len(), rest.bytes().next().filter(|byte| b"'\"".contains(byte)));
            let value = match quote {
                Some(quote) => until(start + 1, &[quote]),
                None if reach == Reach::Argument && at == 0 && !rest.contains([' ', '\t', '\n']) => start..bytes.len(),
                None if ends_with_any(word, &HEADERS) => until(start, b"'\"\n"),
                None => until(start, b" \t\n'\"&;"),
            };
            let is_quoted = quote.is_some_and(|quote| quote == b'\'' || !text[value.clone()].contains(['`', '$']))
                || quote.is_none() && at > 0 && bytes[at - 1] == b'\'' && bytes.get(value.end) == Some(&b'\'');
            let is_argument = at == 0 && (value.end == bytes.len() || after.starts_with(": "));
            let is_whole = reach >= Reach::Quotes && is_quoted || reach == Reach::Argument && is_argument;
            Some(if is_whole { value } else { value.start..value.start + before_command(&text[value]) })
        };
        let secret = if after.starts_with("://") {
            let authority = until(end + 3, b"/ \t\n'\"");
            let user = text[authority.clone()].rfind('@').map(|length| authority.start..authority.start + length);
            user.and_then(|user| Some(user.start + text[user.clone()].find(':')? + 1..user.end))
        } else if SHAPES.iter().any(|(start, least)| word.len() >= *least && word.starts_with(start))
            && word.bytes().any(|b| b.is_ascii_digit() || b.is_ascii_uppercase())
        {
            Some(at..end)
        } else if ends_with_any(word, &NAMES) || ends_with_any(word, &HEADERS) {
            value().filter(|value| !text[value.clone()].starts_with(['$', '-']))
        } else {
            None
        };
        at = secret.as_ref().map_or(end, |secret| secret.end);
        found.extend(secret.filter(|secret| !secret.is_empty()));
    }
    found
}

impl Redactor {
    /// `marked` are the values that the catalog knows to be credentials.
    pub fn new(argv: &[String], marked: &[String]) -> Redactor {
        Redactor::reaching(argv, marked, Reach::Argument)
    }

    /// A mask must never hide a command from one who is asked to approve it, so this leaves an end such as `|sh`.
    pub fn for_operator(argv: &[String], marked: &[String]) -> Redactor {
        Redactor::reaching(argv, marked, Reach::Command)
    }

    fn reaching(argv: &[String], marked: &[String], reach: Reach) -> Redactor {
        let follows_name = |pair: &[String]| {
            pair[0].starts_with("--")
                && ends_with_any(&pair[0], &NAMES)
                && !pair[0].starts_with("--no-")
                && !pair[1].starts_with('-')
        };
        let named = argv.windows(2).filter(|pair| follows_name(pair)).map(|pair| pair[1].as_str());
        let shaped = argv.iter().enumerate().flat_map(|(at, word)| {
            let is_shell_text = argv[..at].last().is_some_and(|before| {
                before.starts_with('-') && before.ends_with('c') && before.len() <= 4
                    || SHELLS.contains(&before.as_str())
            });
            let usual = spans(word, Reach::Command);
            let further = if is_shell_text && reach == Reach::Argument { Reach::Quotes } else { reach };
            let longer = if further == Reach::Command { Vec::new() } else { spans(word, further) };
            let longer = Vec::from_iter(longer.into_iter().filter(|span| !usual.contains(span)));
            longer.into_iter().chain(usual.into_iter().filter(|span| span.len() >= DISTINCTIVE)).map(|span| &word[span])
        });
        let mut secrets: Vec<String> = Vec::new();
        for secret in marked.iter().map(String::as_str).chain(named).chain(shaped) {
            if secrets.len() < MOST_FOLLOWED && !secret.is_empty() && !secrets.iter().any(|own| own == secret) {
                secrets.push(secret.to_owned());
            }
        }
        Redactor { secrets, reach }
    }

    pub fn apply<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut hidden = spans(text, if self.reach == Reach::Command { Reach::Command } else { Reach::Quotes });
        for secret in &self.secrets {
            let stands_alone = |span: &Range<usize>| {
                let (before, after) = (&text.as_bytes()[..span.start], &text.as_bytes()[span.end..]);
                let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| !is_token_byte(*byte) && *byte != b'/');
                is_edge(after.first()) && (is_edge(before.last()) || matches!(before, [b'-', _] | [.., b' ', b'-', _]))
            };
            let places = text.match_indices(secret.as_str()).map(|(at, _)| at..at + secret.len());
            hidden.extend(places.filter(|span| secret.len() >= DISTINCTIVE || stands_alone(span)));
        }
        if hidden.is_empty() {
            return Cow::Borrowed(text);
        }
        hidden.sort_by_key(|span| span.start);
        let (mut shown, mut at) = (String::new(), 0);
        for span in hidden {
            if span.start >= at {
                shown.extend([&text[at..span.start], MASK]);
            }
            at = at.max(span.end);
        }
        Cow::Owned(shown + &text[at..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(argv: &[&str], marked: &[&str]) -> String {
        let owned = |words: &[&str]| words.iter().map(|word| word.to_string()).collect::<Vec<_>>();
        let redactor = Redactor::new(&owned(argv), &owned(marked));
        argv.iter().map(|word| redactor.apply(word)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn credentials_go_and_their_surroundings_stay() {
        let token = format!("ghp_{}", "a1".repeat(18));
        for (argv, expected) in [
            (&["https://me:p@ss@example.com/a@b"][..], "https://me:[redacted]@example.com/a@b"),
            (&["-H", "Authorization: Bearer abc.def"], "-H Authorization: [redacted]"),
            (
                &["curl -H 'X-Api-Key: k1' x?access_token=t1&page=2"],
                "curl -H 'X-Api-Key: [redacted]' x?access_token=[redacted]&page=2",
            ),
            (&["--password", "two words", "DB_PASSWORD='a b'"], "--password [redacted] DB_PASSWORD='[redacted]'"),
            (&["Cookie: a=1; b=2"], "Cookie: [redacted]"),
            (&["echo Cookie: a=1; rm -r x"], "echo Cookie: [redacted]; rm -r x"),
            (&["echo token=\"a$(rm -r x)\" token=b|sh"], "echo token=\"[redacted]$(rm -r x)\" token=[redacted]|sh"),
            (&[r#"{"password": "x y"}"#], r#"{"password": "[redacted]"}"#),
            (&[&format!("https://{token}@example.com")], "https://[redacted]@example.com"),
        ] {
            assert_eq!(redacted(argv, &[]), expected);
        }
    }

    #[test]
    fn a_value_with_punctuation_is_whole_in_the_log_and_hides_no_command_from_an_operator() {
        for (word, in_log, for_operator) in [
            ("PASSWORD=a>b;c&d", "PASSWORD=[redacted]", "PASSWORD=[redacted]>b;c&d"),
            ("--token=a|b", "--token=[redacted]", "--token=[redacted]|b"),
            ("Authorization: Bearer 1|abc", "Authorization: [redacted]", "Authorization: [redacted]|abc"),
            ("PASSWORD='a>b' make", "PASSWORD='[redacted]' make", "PASSWORD='[redacted]>b' make"),
            ("env 'TOKEN=a|b' x", "env 'TOKEN=[redacted]' x", "env 'TOKEN=[redacted]|b' x"),
            (r#"{"password":"a|b"}"#, r#"{"password":"[redacted]"}"#, r#"{"password":"[redacted]|b"}"#),
            ("TOKEN=a|sh -x", "TOKEN=[redacted]|sh -x", "TOKEN=[redacted]|sh -x"),
        ] {
            assert_eq!(redacted(&[word], &[]), in_log);
            assert_eq!(Redactor::for_operator(&[word.into()], &[]).apply(word), for_operator);
        }
        assert_eq!(redacted(&["sh", "-lc", "TOKEN=a;make>b"], &[]), "sh -lc TOKEN=[redacted];make>b");
        assert_eq!(redacted(&["api_key=abcdef&a=b", "X: abcdef"], &[]), "api_key=[redacted] X: [redacted]");
    }

    #[test]
    fn a_short_secret_is_not_cut_out_of_other_words() {
        assert_eq!(redacted(&["mysql", "-psql", "sql", "sqlite"], &["sql"]), "mysql -p[redacted] [redacted] sqlite");
    }

    #[test]
    fn ordinary_commands_are_untouched() {
        let argv = [
            "grep",
            "token",
            "task-runner/sk-learn-compatible-estimators.md",
            "git@example.com:a/b",
            "http://h:80/",
            "TOKEN=$T",
        ];
        assert_eq!(redacted(&argv, &[]), argv.join(" "));
    }
}
