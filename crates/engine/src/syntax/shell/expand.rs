//! From a word as written to the arguments that it becomes: braces, `~`, the few variables that are known, and globs.

use super::{Part, RawWord};
use crate::model::{Form, Word};
use crate::{limits, pattern};

/// Expands words with what is known of the shell's variables.
pub(crate) struct Expander<'a>(pub &'a dyn Fn(&str) -> Option<String>);

/// A character, and whether it is free of quotes.
type Atom = (char, bool);

fn atoms(word: &RawWord) -> Vec<Atom> {
    let mut atoms = Vec::new();
    for part in &word.parts {
        match part {
            Part::Bare(text) => atoms.extend(text.chars().map(|character| (character, true))),
            Part::Quoted(text) => atoms.extend(text.chars().map(|character| (character, false))),
            Part::Variable(_) | Part::Computed(_) => atoms.push(('$', false)),
        }
    }
    atoms
}

fn has_bare(word: &RawWord, characters: &[char]) -> bool {
    word.parts.iter().any(|part| matches!(part, Part::Bare(text) if text.contains(characters)))
}

/// Whether some `{`, then a `,` or `..`, then a `}` stand unquoted.
fn has_braces(atoms: &[Atom]) -> bool {
    let open = atoms.iter().position(|&atom| atom == ('{', true));
    let close = atoms.iter().rposition(|&atom| atom == ('}', true));
    let inside = open.zip(close).and_then(|(open, close)| atoms.get(open..close)).unwrap_or_default();
    inside.contains(&(',', true)) || inside.windows(2).any(|pair| pair == [('.', true); 2])
}

/// mksh expands a `~` after `=` in any word, not only in assignments.
fn has_inner_tilde(atoms: &[Atom]) -> bool {
    atoms.windows(2).any(|pair| pair[0].0 == '=' && pair[1] == ('~', true))
}

/// Whether a shell would apply brace or tilde expansion to `word`.
pub(crate) fn expands(word: &RawWord) -> bool {
    has_bare(word, &['{', '~']) && {
        let atoms = atoms(word);
        has_braces(&atoms) || atoms.first() == Some(&('~', true)) || has_inner_tilde(&atoms)
    }
}

/// Expands plain `{a,b}` groups. Shells disagree on the rest, so for those it gives nothing.
fn braces(atoms: Vec<Atom>) -> Option<Vec<Vec<Atom>>> {
    if !has_braces(&atoms) {
        return Some(vec![atoms]);
    }
    let mut pieces = atoms.split(|&atom| atom == ('{', true));
    let mut words = vec![pieces.next()?.to_vec()];
    for piece in pieces {
        let close = piece.iter().position(|&atom| atom == ('}', true))?;
        let (choices, after): (Vec<_>, _) =
            (piece[..close].split(|&atom| atom == (',', true)).collect(), &piece[close + 1..]);
        if choices.len() < 2 || words.len() * choices.len() > limits::EXPANSIONS {
            return None;
        }
        words =
            words.iter().flat_map(|word| choices.iter().map(move |choice| [word, *choice, after].concat())).collect();
    }
    let is_plain = |word: &Vec<Atom>| !word.is_empty() && !word.contains(&('}', true));
    words.iter().all(is_plain).then_some(words)
}

/// The pattern that `atoms` are, if they hold a wildcard. A bracket expression is widened to `?`.
fn glob(atoms: &[Atom]) -> Option<String> {
    let mut glob = String::new();
    let mut is_glob = false;
    let mut rest = atoms;
    let mut may_close = true;
    while let Some(&(character, bare)) = rest.split_off_first() {
        if bare && "*?".contains(character) {
            glob.push(character);
            is_glob = true;
        } else if bare && character == '[' && may_close {
            may_close = rest.contains(&(']', true));
            let simple = rest.iter().position(|&(next, _)| !next.is_alphanumeric() && !"-._".contains(next));
            match simple.filter(|&at| at > 0 && rest[at] == (']', true)) {
                Some(close) => (glob, rest) = (glob + "?", &rest[close + 1..]),
                None if may_close => {
                    (glob, rest) = (glob + "*", &rest[rest.iter().rposition(|&atom| atom == (']', true))? + 1..])
                }
                None => glob.push('['),
            }
            is_glob |= may_close;
        } else {
            glob.push_str(&pattern::escape(character.encode_utf8(&mut [0; 4])));
        }
    }
    is_glob.then_some(glob)
}

impl Expander<'_> {
    pub fn words(&self, word: &RawWord) -> Vec<Word> {
        self.known(word).unwrap_or_else(|| vec![Word::unread(word.text())])
    }

    /// For places where a shell neither splits nor globs, such as an assignment.
    pub fn single(&self, word: &RawWord) -> Word {
        match self.words(word).as_slice() {
            [only] if only.is_literal() => only.clone(),
            _ => Word::unread(word.text()),
        }
    }

    fn known(&self, word: &RawWord) -> Option<Vec<Word>> {
        let mut filled = word.clone();
        for part in &mut filled.parts {
            match part {
                Part::Variable(name) => {
                    *part = Part::Quoted(self.0(name).filter(|value| shimgate_device_shell::is_safe(value))?)
                }
                Part::Computed(_) => return None,
                Part::Bare(_) | Part::Quoted(_) => {}
            }
        }
        if !has_bare(&filled, &['{', '~', '*', '?', '[']) {
            return Some(vec![Word::literal(filled.text())]);
        }
        braces(atoms(&filled))?.into_iter().map(|atoms| self.finish(atoms)).collect()
    }

    fn finish(&self, mut atoms: Vec<Atom>) -> Option<Word> {
        match atoms[..] {
            [('~', true)] | [('~', true), ('/', _), ..] => {
                atoms.splice(..1, self.0("HOME")?.chars().map(|character| (character, false)));
            }
            [('~', true), ..] => return None,
            _ if has_inner_tilde(&atoms) => return None,
            _ => {}
        }
        let text = RawWord { parts: vec![Part::Quoted(atoms.iter().map(|atom| atom.0).collect())], span: 0..0 }.text();
        Some(Word { text, form: glob(&atoms).map_or(Form::Literal, Form::Glob) })
    }
}
