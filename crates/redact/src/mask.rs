//! Replaces the credentials of one call with a mask, in any text that comes from that call.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use crate::finder::Finder;
use crate::names::{is_credential_option, looks_generated};
use crate::scan::{Scan, in_argument, is_worth_following};
use crate::values::{Reach, before_command};
use crate::{end_of_run, is_token_byte};

const MASK: &str = "[redacted]";

/// Subcommands whose next word is shell text, as is the word after `-c`.
const SHELLS: [&str; 2] = ["shell", "exec-out"];

/// The secrets of one call.
pub struct Redactor {
    /// It is absent if the call has no secret to look for.
    finder: Option<Finder>,
    reach: Reach,
    /// These words are never masked.
    shown: BTreeSet<String>,
}

impl Redactor {
    /// `marked` are the credentials that the engine found.
    pub fn new(argv: &[String], marked: &[String]) -> Redactor {
        let finder = Finder::of(&secrets(argv, marked));
        Redactor { finder, reach: Reach::Quotes, shown: BTreeSet::new() }
    }

    /// A mask must never hide a command from one who is asked to approve it, so this leaves an end such as `|sh`.
    pub fn for_operator(argv: &[String], marked: &[String]) -> Redactor {
        let pieces: Vec<&str> = secrets(argv, marked).into_iter().flat_map(harmless_pieces).collect();
        Redactor { finder: Finder::of(&pieces), reach: Reach::Command, shown: BTreeSet::new() }
    }

    /// Leaves `words` unmasked, so that a call cannot hide its own commands by also giving them as a password.
    pub fn showing(self, words: &[String]) -> Redactor {
        let tokens = words.iter().flat_map(|word| tokens(word).map(|place| word[place].to_owned()));
        Redactor { shown: tokens.collect(), ..self }
    }

    pub fn apply<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut places: Vec<Range<usize>> = Scan::new(text, self.reach).collect();
        if let Some(finder) = &self.finder {
            places.extend(finder.find(text));
        }
        if places.is_empty() {
            return Cow::Borrowed(text);
        }
        let mut is_hidden = coverage(&places, text.len());
        if !self.shown.is_empty() {
            for token in tokens(text).filter(|token| self.shown.contains(&text[token.clone()])) {
                let start = text[..token.start].trim_end_matches([' ', '/']).len();
                let end = end_of_run(text, token.end, |byte| matches!(byte, b' ' | b'/'));
                is_hidden[start..end].fill(false);
            }
        }
        let mut masked = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            if !is_hidden[at] {
                masked.push(character);
            } else if at == 0 || !is_hidden[at - 1] {
                masked.push_str(MASK);
            }
        }
        Cow::Owned(masked)
    }
}

/// `marked`, and what the words of `argv` give away without the catalog.
fn secrets<'a>(argv: &'a [String], marked: &'a [String]) -> Vec<&'a str> {
    let mut secrets: Vec<&str> = marked.iter().map(String::as_str).collect();
    let mut previous = "";
    for word in argv {
        if is_credential_option(previous, word) {
            secrets.push(word);
        } else if precedes_shell_text(previous) {
            let found = Scan::new(word, Reach::Quotes).map(|place| &word[place]);
            secrets.extend(found.filter(|secret| is_worth_following(secret)));
        } else {
            secrets.extend(in_argument(word));
        }
        previous = word;
    }
    secrets
}

fn precedes_shell_text(word: &str) -> bool {
    word.starts_with('-') && word.ends_with('c') && word.len() <= 4 || SHELLS.contains(&word)
}

/// The start of `secret` up to where a command could begin, and any later pieces that are too random to be one.
fn harmless_pieces(secret: &str) -> impl Iterator<Item = &str> {
    let (start, rest) = secret.split_at(before_command(secret));
    let is_random = |piece: &&str| {
        looks_generated(piece) && piece.contains(char::is_uppercase) && !piece.contains(['/', '.', ' ', '\t'])
    };
    std::iter::once(start).chain(rest.split(['|', '`', '<', '>', '\n', ';', '&', '(', ')']).filter(is_random))
}

/// The place of each run of token bytes.
fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end_of_run(text, end, |byte| !is_token_byte(byte));
        end = end_of_run(text, start, is_token_byte);
        (start < end).then_some(start..end)
    })
}

/// Whether each of `length` bytes lies in one of `places`. It takes no longer if they overlap.
fn coverage(places: &[Range<usize>], length: usize) -> Vec<bool> {
    let mut furthest_ends = vec![0; length];
    for place in places {
        furthest_ends[place.start] = place.end.max(furthest_ends[place.start]);
    }
    let mut covered = Vec::with_capacity(length);
    let mut covered_until = 0;
    for (at, end) in furthest_ends.into_iter().enumerate() {
        covered_until = end.max(covered_until);
        covered.push(at < covered_until);
    }
    covered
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

    #[test]
    fn a_secret_is_found_however_it_is_quoted() {
        for (secret, text, expected) in [
            ("it's mine", r"x 'it'\''s mine' y", "x '[redacted]' y"),
            ("two words", r"x two\ words y", "x [redacted] y"),
            ("a\"b$cdef", r#"x "a\"b\$cdef" y"#, "x \"[redacted]\" y"),
            ("tab\tAAand", r"x $'tab\t\x41\101and' y", "x $'[redacted]' y"),
            ("dollars$$", "x 'dollars$$' y", "x '[redacted]' y"),
            ("continued", "x conti\\\nnued y", "x [redacted] y"),
        ] {
            assert_eq!(redacted(&[text], &[secret]), expected);
        }
    }

    #[test]
    fn an_operator_sees_a_command_that_is_also_given_as_a_secret() {
        let line = "TOKEN=reboot-now; reboot-now";
        let redactor = Redactor::for_operator(&[line.into()], &[]).showing(&["reboot-now".into()]);
        assert_eq!(redactor.apply(line), line);
    }

    /// A scan that went back over these would not end in any time that a test run allows.
    #[test]
    fn long_repetitive_texts_are_masked_to_their_end() {
        for piece in ["token:-1,", "token=a|", "token=\"$(", "a://b:c/", "cookie: a=1;", "a:", "'pass':'", "a_", "\\"] {
            let text = format!("{}\n' \" \nPASSWORD=swordfish", piece.repeat((1 << 17) / piece.len()));
            let argv = [text];
            for redactor in [Redactor::new(&argv, &["swordfish".into()]), Redactor::for_operator(&argv, &[])] {
                assert!(redactor.apply(&argv[0]).ends_with(MASK), "{piece}");
            }
        }
    }

    #[test]
    fn any_number_of_overlapping_secrets_go_from_any_text() {
        use proptest::collection::vec;
        use proptest::sample::select;
        let pieces = vec![
            "token",
            "=",
            ":",
            " ",
            "'",
            "\"",
            "\\",
            "é",
            "://",
            "@",
            "$",
            "(",
            "|",
            "\n",
            "<",
            ">",
            "--pass",
            "x41",
            "b",
            "-----BEGIN PRIVATE KEY-----",
            "login",
            ",",
            ";",
            "/",
            "cookie",
        ];
        let secrets = vec(vec(select(vec!["K", "Q"]), 6..12), 1..100);
        let mut runner = proptest::test_runner::TestRunner::deterministic();
        let checked = runner.run(&(secrets, vec(select(pieces), 0..40)), |(secrets, noise)| {
            let secrets: Vec<String> = secrets.iter().map(|letters| letters.concat()).collect();
            let argv = [format!("{0} {1} {0}", noise.concat(), secrets.join(" "))];
            for redactor in [Redactor::new(&argv, &secrets), Redactor::for_operator(&argv, &secrets)] {
                let masked = redactor.apply(&argv[0]).replace("KEY", "");
                proptest::prop_assert!(!masked.contains(['K', 'Q']), "{masked}");
            }
            Ok(())
        });
        checked.unwrap();
    }
}
