//! One pass over a text, which finds what looks like a credential.

use std::ops::Range;

use crate::names::{self, GLIMPSE, Kind};
use crate::values::{Link, Named, Reach, before_command, quote_at_start};
use crate::{DISTINCTIVE, end_of_run, glimpse, is_one_of, is_token_byte, shapes, urls};

/// After one of these, as in SQL and in `.netrc`, a space is enough between `password` and its value.
const STATEMENTS: [&str; 6] = ["alter", "create", "grant", "identified", "machine", "login"];
/// Parameters of a query or of a form that hold a credential only there.
const PARAMETERS: [&str; 5] = ["code", "sig", "ticket", "session", "sid"];
/// Calls whose second argument is a password.
const LOGINS: [&str; 6] = ["auth", "login", "authenticate", "HTTPBasicAuth", "BasicAuth", "SetBasicAuth"];

/// Gives the place of each credential in a text, in order.
pub(crate) struct Scan<'t> {
    text: &'t str,
    at: usize,
    reach: Reach,
    /// One of [`STATEMENTS`] has been passed.
    is_in_statement: bool,
    /// SQL's `IDENTIFIED` has been passed, and its `BY` has not.
    awaits_by: bool,
    /// A `password:` prompt has been passed, which an expect script answers with its next `send`.
    is_prompted: bool,
}

/// The credentials in one argument whose quotes are gone, as far as they are distinct enough to look for elsewhere.
pub fn in_argument(argument: &str) -> impl Iterator<Item = &str> {
    let found = Scan::new(argument, Reach::Argument).chain(Scan::new(argument, Reach::Command));
    found.map(|place| &argument[place]).filter(|secret| is_worth_following(secret))
}

/// A short plain value is masked where its name stands, and nowhere else.
pub(crate) fn is_worth_following(secret: &str) -> bool {
    secret.len() >= DISTINCTIVE || secret.len() >= 3 && !secret.bytes().all(is_token_byte)
}

impl Iterator for Scan<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        while self.at < self.text.len() {
            let start = end_of_run(self.text, self.at, |byte| !is_token_byte(byte));
            self.at = end_of_run(self.text, start, is_token_byte);
            if let Some(secret) = self.after_word(start..self.at).filter(|secret| !secret.is_empty()) {
                self.at = secret.end;
                return Some(secret);
            }
        }
        None
    }
}

impl<'t> Scan<'t> {
    pub fn new(text: &'t str, reach: Reach) -> Scan<'t> {
        Scan { text, at: 0, reach, is_in_statement: false, awaits_by: false, is_prompted: false }
    }

    /// The credential that the word at `place` is, or introduces.
    fn after_word(&mut self, place: Range<usize>) -> Option<Range<usize>> {
        let word = &self.text[place.clone()];
        let after = &self.text[place.end..];
        if shapes::is_token(word) {
            return Some(place);
        } else if after.is_empty() {
            return None;
        } else if after.starts_with("://") {
            return urls::password(self.text, place.end + 3).map(|secret| self.within_reach(secret));
        } else if after.starts_with('/') {
            return urls::webhook(self.text, word, place.end);
        } else if word.ends_with("-----BEGIN") {
            return shapes::private_key(self.text, place.end);
        }
        let value = self.named(place.clone()).and_then(|named| named.value(self.reach));
        let in_address = || urls::driver_password(self.text, word, place.end).or(urls::pgpass(self.text, place.end));
        value.or_else(|| in_address().map(|secret| self.within_reach(secret)))
    }

    fn within_reach(&self, secret: Range<usize>) -> Range<usize> {
        match self.reach {
            Reach::Command => secret.start..secret.start + before_command(&self.text[secret]),
            Reach::Quotes | Reach::Argument => secret,
        }
    }

    fn named(&mut self, name: Range<usize>) -> Option<Named<'t>> {
        let text = self.text;
        let word = &text[name.clone()];
        let before = &text[..name.start];
        let after = glimpse(&text[name.end..], GLIMPSE);
        let lead = if let Some(lead) = self.after_keyword(word, after) {
            lead
        } else if before.ends_with(['?', '&']) && after.starts_with('=') && is_one_of(word, &PARAMETERS) {
            Lead { kind: Kind::Doubtful, link: Link::Tight, rest: &after[1..] }
        } else if before.ends_with('/') && after.starts_with(':') {
            // This is a path, as in `/etc/passwd:/etc/passwd`.
            return None;
        } else {
            after_name(word, before, after)?
        };
        let start = name.end + after.len() - lead.rest.len();
        Some(Named { text, name, kind: lead.kind, link: lead.link, start })
    }

    /// What follows a word that is no name, and yet announces a credential.
    fn after_keyword(&mut self, word: &str, after: &'t str) -> Option<Lead<'t>> {
        let method = word.rsplit('.').next().unwrap_or(word);
        if is_one_of(method, &LOGINS)
            && let Some(rest) = second_argument(after)
        {
            return Some(Lead { kind: Kind::Certain, link: Link::BeforeString, rest });
        }
        if self.is_prompted && is_one_of(method, &["send", "sendline"]) {
            self.is_prompted = false;
            let rest = after.trim_start_matches([' ', '(', '-']);
            return Some(Lead { kind: Kind::Certain, link: Link::BeforeString, rest });
        }
        self.is_prompted |= word.ends_with("assword") && after.starts_with(':');
        let rest = after.strip_prefix(' ')?.trim_start_matches(' ');
        self.is_in_statement |= is_one_of(word, &STATEMENTS);
        self.awaits_by |= word.eq_ignore_ascii_case("identified");
        if word.eq_ignore_ascii_case("by") && std::mem::take(&mut self.awaits_by) {
            Some(Lead::in_statement(rest))
        } else if word == "PASSWORD" && rest.starts_with("FOR ") {
            Some(Lead::in_statement(rest.split_once('=')?.1.trim_start_matches(' ')))
        } else if self.is_in_statement && word.eq_ignore_ascii_case("password") && !rest.starts_with(['=', ':']) {
            Some(Lead::in_statement(rest))
        } else if word == "Bearer" {
            Some(Lead { kind: Kind::Doubtful, link: Link::Tight, rest })
        } else {
            None
        }
    }
}

/// What follows a name, in any of the ways that give a name its value.
fn after_name<'t>(name: &str, before: &str, after: &'t str) -> Option<Lead<'t>> {
    let closing_quote = quote_at_start(after).unwrap_or_default();
    let closed = after[closing_quote.len()..].trim_start_matches(']');
    let unspaced = closed.trim_start_matches([' ', '\t']);
    let is_option = (name.starts_with("--") || before.ends_with("ENV ")) && after.starts_with(' ');
    if !is_option && !unspaced.starts_with(['=', ':', '>', '(', ',', '\n']) {
        return None;
    }
    let kind = names::kind(name)?;
    if let Some(rest) = value_field(unspaced) {
        Some(Lead { kind, link: Link::Spaced, rest })
    } else if let Some(rest) = [":=", "=>", "=", ":"].iter().find_map(|sign| unspaced.strip_prefix(sign)) {
        let value = rest.trim_start_matches([' ', '\t']);
        let is_tight = closed.len() == value.len() + 1 && closing_quote.is_empty();
        Some(Lead { kind, link: if is_tight { Link::Tight } else { Link::Spaced }, rest: value })
    } else if is_option && !unspaced.starts_with('-') {
        Some(Lead { kind, link: Link::Tight, rest: unspaced })
    } else if before.ends_with('<') {
        let rest = after.strip_prefix('>')?;
        Some(Lead { kind, link: Link::Element, rest })
    } else if let Some(rest) = after.strip_prefix('(') {
        // Other calls may well be given a name, as `get_secret("db")` is.
        let is_setter = name.rsplit('.').next().is_some_and(|method| method.starts_with("set") || method == "PASSWORD");
        Some(Lead { kind: if is_setter { kind } else { Kind::Doubtful }, link: Link::BeforeString, rest })
    } else {
        // A quoted name and a quoted value are often a call's arguments, as in `setenv("TOKEN", "x")`.
        let rest = unspaced.strip_prefix(',')?.trim_start_matches(' ');
        (!closing_quote.is_empty()).then_some(Lead { kind: Kind::Doubtful, link: Link::BeforeString, rest })
    }
}

/// How a word leads to a value.
struct Lead<'t> {
    kind: Kind,
    link: Link,
    /// A glimpse of the text from the value on.
    rest: &'t str,
}

impl<'t> Lead<'t> {
    /// Without quotes the words may be prose, so the value then has to look generated.
    fn in_statement(rest: &'t str) -> Lead<'t> {
        let kind = if quote_at_start(rest).is_some() { Kind::Certain } else { Kind::Doubtful };
        Lead { kind, link: Link::Tight, rest }
    }
}

/// The text from the second argument on, in `("user", "password")`.
fn second_argument(after: &str) -> Option<&str> {
    let arguments = after.trim_start_matches([' ', '=']).strip_prefix('(')?;
    let (first, rest) = arguments.split_once(',')?;
    (!first.contains([')', '{', '('])).then(|| rest.trim_start_matches(' '))
}

/// The text from the value on, where a name is itself the value of a field: `"name": "TOKEN", "value": "x"`.
fn value_field(after: &str) -> Option<&str> {
    let is_filler = |character: char| character.is_ascii_whitespace() || "\\\"'".contains(character);
    let field = after.strip_prefix([',', '\n'])?.trim_start_matches(is_filler);
    let rest = ["value", "Value", "ParameterValue"].iter().find_map(|name| field.strip_prefix(name))?;
    Some(rest.trim_start_matches(is_filler).strip_prefix([':', '='])?.trim_start_matches(' '))
}
