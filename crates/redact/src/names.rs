//! Whether a name says that its value is a credential, and whether a value could be one.

use crate::{glimpse, is_one_of};

/// A name with one of these endings holds a credential, whatever its case and its separators.
const ENDINGS: [&str; 29] = [
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "passcode",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "privkey",
    "authkey",
    "masterkey",
    "accountkey",
    "secretkeybase",
    "secretid",
    "storepass",
    "keypass",
    "dbpass",
    "dbpwd",
    "sshpass",
    "rootpw",
    "bindpw",
    "requirepass",
    "masterauth",
    "amzsignature",
    "keydata",
    "mnemonic",
];
/// These name a credential only as the whole last word of a name, so `DB_PASS` counts and `bypass` does not.
const LAST_WORDS: [&str; 8] = ["pass", "pwd", "pw", "psk", "credential", "credentials", "creds", "otp"];
/// These last words often name other things.
const DOUBTFUL_LAST_WORDS: [&str; 13] = [
    "key",
    "auth",
    "pat",
    "jwt",
    "bearer",
    "sig",
    "signature",
    "salt",
    "pepper",
    "hmac",
    "sessionid",
    "secrets",
    "sas",
];
/// These make a name doubtful from anywhere in it, as in `PASSWORD_PROD`.
const INNER_WORDS: [&str; 7] = ["password", "passwd", "pass", "secret", "token", "apikey", "key"];
/// A name that ends so is about a credential, and does not hold one.
const DESCRIPTIONS: [&str; 22] = [
    "file",
    "path",
    "dir",
    "name",
    "id",
    "url",
    "uri",
    "endpoint",
    "arn",
    "ref",
    "type",
    "env",
    "var",
    "alias",
    "stdin",
    "command",
    "cmd",
    "prefix",
    "format",
    "algorithm",
    "version",
    "fingerprint",
];
/// A key or a token of one of these kinds is no credential.
const HARMLESS_KINDS: [&str; 18] = [
    "public",
    "pub",
    "sort",
    "primary",
    "foreign",
    "partition",
    "cache",
    "idempotency",
    "object",
    "s3",
    "issue",
    "project",
    "routing",
    "max",
    "page",
    "next",
    "eos",
    "pad",
];
/// The whole value of these headers is secret, spaces included.
const HEADERS: [&str; 2] = ["authorization", "cookie"];
const NON_VALUES: [&str; 12] =
    ["true", "false", "yes", "no", "on", "off", "null", "nil", "none", "undefined", "include", "same-origin"];
const FILE_ENDINGS: [&str; 18] = [
    "pem", "key", "pub", "crt", "p8", "p12", "jks", "json", "yaml", "yml", "toml", "txt", "env", "md", "py", "go",
    "js", "ts",
];
/// How much of a name or a value is looked at.
pub(crate) const GLIMPSE: usize = 64;

/// What a name says of its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Header,
    Certain,
    /// The value is a credential unless it is a path or a small number.
    Likely,
    /// The value is a credential only if it looks generated.
    Doubtful,
}

/// Splits off the last word of a name in snake, kebab, dotted or camel case.
fn split_last_word(name: &str) -> (&str, &str) {
    let name = name.trim_end_matches(|character: char| !character.is_ascii_alphanumeric());
    let bytes = name.as_bytes();
    let starts_word = |at: usize| {
        !bytes[at - 1].is_ascii_alphanumeric() || bytes[at].is_ascii_uppercase() && bytes[at - 1].is_ascii_lowercase()
    };
    name.split_at((1..bytes.len()).rfind(|&at| starts_word(at)).unwrap_or(0))
}

fn has_ending(name: &str, ending: &str) -> bool {
    let mut letters = name.bytes().rev().filter(u8::is_ascii_alphanumeric);
    ending.bytes().rev().all(|wanted| letters.next().is_some_and(|letter| letter.to_ascii_lowercase() == wanted))
}

/// Nearly every word is turned down by this test, which costs far less than the lists do.
fn may_name_credential(name: &str) -> bool {
    name.as_bytes().windows(2).any(|pair| {
        matches!(
            &[pair[0] | 0x20, pair[1] | 0x20],
            b"pa"
                | b"pw"
                | b"ps"
                | b"ke"
                | b"cr"
                | b"au"
                | b"si"
                | b"sa"
                | b"ot"
                | b"jw"
                | b"pp"
                | b"hm"
                | b"ok"
                | b"mn"
                | b"be"
                | b"pi"
        )
    })
}

pub(crate) fn kind(name: &str) -> Option<Kind> {
    if !may_name_credential(name) || name.starts_with("--no-") {
        return None;
    }
    let name = name.trim_end_matches(|character: char| character.is_ascii_digit() || "_-".contains(character));
    let (mut before, last) = split_last_word(name);
    let previous = split_last_word(before).1;
    if is_one_of(previous, &HARMLESS_KINDS) && is_one_of(last, &["key", "token"]) {
        return None;
    } else if HEADERS.iter().any(|header| has_ending(name, header)) {
        return Some(Kind::Header);
    } else if has_ending(name, "privatekey") {
        return Some(Kind::Likely);
    } else if ENDINGS.iter().any(|ending| has_ending(name, ending)) {
        return Some(Kind::Certain);
    }
    let is_variable = !previous.is_empty() && !name.bytes().any(|byte| byte.is_ascii_lowercase());
    if is_one_of(last, &LAST_WORDS) || is_variable && is_one_of(last, &["key", "pin", "pat"]) {
        return Some(Kind::Likely);
    } else if is_one_of(last, &DOUBTFUL_LAST_WORDS) {
        return Some(Kind::Doubtful);
    }
    while !before.is_empty() && !is_one_of(last, &DESCRIPTIONS) {
        let (rest, word) = split_last_word(before);
        if is_one_of(word, &INNER_WORDS) {
            return Some(Kind::Doubtful);
        }
        before = rest;
    }
    None
}

fn is_path(value: &str) -> bool {
    let is_absolute = value.strip_prefix('/').is_some_and(|rest| {
        let first = rest.split('/').next().unwrap_or_default();
        !looks_generated(first) || first.contains(['.', '-'])
    });
    is_absolute
        || ["~/", "./", "../", "@", "http://", "https://"].iter().any(|start| value.starts_with(start))
        || value.rsplit_once('.').is_some_and(|(_, ending)| is_one_of(ending, &FILE_ENDINGS))
}

/// Whether `value` mixes letters with digits, or both cases with symbols, as words and identifiers seldom do.
pub(crate) fn looks_generated(value: &str) -> bool {
    let value = glimpse(value, GLIMPSE);
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    let has_both_cases = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
        || has_both_cases && has(|byte| b"!#%+=@^".contains(byte));
    value.len() >= 8 && is_mixed && !has(u8::is_ascii_whitespace)
}

/// Whether `value` only stands for a credential, as a variable, a template's slot or a mask does.
pub(crate) fn is_placeholder(value: &str) -> bool {
    let is_variable = value.strip_prefix('$').is_some_and(|rest| {
        let is_hash = rest.starts_with(|first: char| first.is_ascii_digit()) && rest.contains('$');
        !is_hash
    });
    is_variable
        || ["`", "{{", "%s", "%(", "...", "***", "[redacted]"].iter().any(|start| value.starts_with(start))
        || value.starts_with('<') && value.ends_with('>')
        || value.starts_with('{') && value.ends_with('}') && !looks_generated(value)
}

impl Kind {
    /// Whether a name of this kind makes `value` a credential.
    pub(crate) fn accepts(self, value: &str) -> bool {
        let value = glimpse(value, GLIMPSE);
        if value.is_empty() || is_placeholder(value) || is_one_of(value, &NON_VALUES) {
            return false;
        }
        match self {
            Kind::Header | Kind::Certain => true,
            Kind::Likely => !is_path(value) && (value.len() > 3 || value.parse::<u32>().is_err()),
            Kind::Doubtful => !is_path(value) && value.split(',').next().is_some_and(looks_generated),
        }
    }
}

/// Whether the value of a variable, an option or a setting called `name` may be a credential.
pub fn names_credential(name: &str) -> bool {
    kind(name).is_some()
}

/// Whether `value` is a credential, given that it is the value of a variable or a setting called `name`.
pub fn is_credential(name: &str, value: &str) -> bool {
    kind(name).is_some_and(|kind| kind.accepts(value))
}

/// Whether `option` is a long option that makes the word after it a credential.
pub fn is_credential_option(option: &str, next: &str) -> bool {
    let is_long_option = option.starts_with('-') && option.len() > 2 && option.bytes().all(crate::is_token_byte);
    is_long_option && !next.starts_with('-') && is_credential(option, next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_and_its_value_decide_together() {
        for (name, value, expected) in [
            ("DB_PASS", "swordfish", true),
            ("clientSecret", "swordfish", true),
            ("API_KEY_2", "swordfish", true),
            ("STRIPE_KEY", "swordfish", true),
            ("PASSWORD_PROD", "sw0rdfish", true),
            ("signingKey", "sw0rdfish", true),
            ("sortKey", "column12", false),
            ("bypass", "sw0rdfish", false),
            ("passed", "3", false),
            ("pass", "3", false),
            ("PWD", "/x", false),
            ("SSH_KEY", "~/.ssh/id", false),
            ("--password-file", "sw0rdfish", false),
            ("--max-tokens", "100", false),
            ("--key", "2", false),
            ("TOKEN", "$T", false),
        ] {
            assert_eq!(is_credential(name, value), expected, "{name}={value}");
        }
    }

    #[test]
    fn the_quick_test_turns_down_no_listed_name() {
        for name in [&ENDINGS[..], &LAST_WORDS, &DOUBTFUL_LAST_WORDS, &INNER_WORDS, &HEADERS].concat() {
            assert!(may_name_credential(name) && may_name_credential(&name.to_uppercase()), "{name}");
        }
    }
}
