//! From a word as written to the arguments that it becomes: braces, `~`, the values that are known, and globs.

use super::{Part, RawWord, Substitution};
use crate::model::{Form, Word};
use crate::{limits, pattern};

/// Expands words with what is known of the values of variables and substitutions.
pub(crate) struct Expander<'a>(pub &'a dyn Fn(&Part) -> Option<String>);

const BLANKS: [char; 3] = [' ', '\t', '\n'];

/// A character, and whether it is free of quotes.
type Atom = (char, bool);

fn atoms(word: &RawWord) -> Vec<Atom> {
    let mut atoms = Vec::new();
    for part in &word.parts {
        match part {
            Part::Bare(text) => atoms.extend(text.chars().map(|character| (character, true))),
            Part::Quoted(text) => atoms.extend(text.chars().map(|character| (character, false))),
            Part::Variable { .. } | Part::Substitution(_) | Part::Computed(_) => atoms.push(('$', false)),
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
        let form = if word.is_one_word { Form::UnreadValue } else { Form::Unread };
        self.known(word).unwrap_or_else(|| vec![Word { text: word.text(), form }])
    }

    /// For places where a shell neither splits nor globs, such as an assignment.
    pub fn single(&self, word: &RawWord) -> Word {
        let filled = |part: &Part| match part {
            Part::Bare(text) if text.contains(":~") => None,
            Part::Bare(_) | Part::Quoted(_) => Some(part.clone()),
            _ => self.0(part).map(Part::Quoted),
        };
        let parts = word.parts.iter().map(filled).collect::<Option<_>>();
        let known = parts.and_then(|parts| self.finish(atoms(&RawWord { parts, span: 0..0, is_one_word: false })));
        known.map_or_else(|| Word::unread(word.text()), |known| Word::literal(known.text))
    }

    fn known(&self, word: &RawWord) -> Option<Vec<Word>> {
        let mut words = Vec::new();
        for field in self.fields(word)? {
            if has_bare(&field, &['{', '~', '*', '?', '[']) {
                for atoms in braces(atoms(&field))? {
                    words.push(self.finish(atoms)?);
                }
            } else {
                words.push(Word::literal(field.text()));
            }
        }
        Some(words)
    }

    /// The word with its values filled in. One that is not quoted is split at blanks, and keeps its wildcards.
    fn fields(&self, word: &RawWord) -> Option<Vec<RawWord>> {
        let mut fields = Vec::new();
        let mut field = RawWord::default();
        for (index, part) in word.parts.iter().enumerate() {
            match part {
                Part::Bare(_) | Part::Quoted(_) => field.parts.push(part.clone()),
                Part::Variable { is_quoted: true, .. } | Part::Substitution(Substitution { is_quoted: true, .. }) => {
                    field.parts.push(Part::Quoted(self.0(part)?));
                }
                _ => {
                    let value = self.0(part).filter(|value| !value.contains(['[', '(', '\\']))?;
                    // Braces are expanded first, which can lengthen a variable's name.
                    let meets_brace = matches!(word.parts.get(index + 1), Some(Part::Bare(next)) if next.starts_with(['{', ',', '}']));
                    if has_bare(word, &['{']) && (meets_brace || value.contains(BLANKS)) {
                        return None;
                    }
                    for character in value.chars() {
                        match character {
                            '*' | '?' => field.parts.push(Part::Bare(character.into())),
                            _ if BLANKS.contains(&character) => fields.push(std::mem::take(&mut field)),
                            _ => field.parts.push(Part::Quoted(character.into())),
                        }
                    }
                }
            }
        }
        fields.push(field);
        fields.retain(|field| !field.parts.is_empty());
        Some(fields)
    }

    fn finish(&self, mut atoms: Vec<Atom>) -> Option<Word> {
        match atoms[..] {
            [('~', true)] | [('~', true), ('/', _), ..] => {
                let home = self.0(&Part::Variable { name: "HOME".into(), is_quoted: true })?;
                atoms.splice(..1, home.chars().map(|character| (character, false)));
            }
            [('~', true), ..] => return None,
            _ if has_inner_tilde(&atoms) => return None,
            _ => {}
        }
        let text = RawWord {
            parts: vec![Part::Quoted(atoms.iter().map(|atom| atom.0).collect())],
            span: 0..0,
            is_one_word: false,
        }
        .text();
        Some(Word { text, form: glob(&atoms).map_or(Form::Literal, Form::Glob) })
    }
}
