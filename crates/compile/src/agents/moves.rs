//! Follows an agent's files to where a variable such as `CODEX_HOME` has moved them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shimgate_engine::{path, pattern, split, text};

/// Maps each moved path, as a profile spells it, to the place that it has moved to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Moves(BTreeMap<String, NewPlace>);

/// Both paths are absolute. A rule needs both, since it meets words as the agent wrote them and files as they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewPlace {
    pub given: String,
    /// The same with its links resolved.
    pub real: String,
}

impl Moves {
    pub fn insert(&mut self, usual: &str, place: NewPlace) {
        self.0.insert(usual.to_owned(), place);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The new place of the moved path that `usual` lies in, and the rest of `usual`.
    fn find<'p>(&self, usual: &'p str) -> Option<(&NewPlace, &'p str)> {
        let (from, place) = self.0.iter().find(|(from, _)| path::is_within(usual, from))?;
        Some((place, &usual[from.len()..]))
    }

    /// Where `usual` is now, if it has moved.
    pub fn path(&self, usual: &str) -> Option<String> {
        self.find(usual).map(|(place, rest)| format!("{}{rest}", place.real))
    }

    /// Each spelling of a pattern. It keeps its own wildcards, but a `*` in the name of the new place is none.
    fn patterns(&self, usual: &str) -> Vec<String> {
        let Some((place, rest)) = self.find(usual) else { return vec![usual.to_owned()] };
        let mut spellings = vec![pattern::escape(&place.given) + rest, pattern::escape(&place.real) + rest];
        spellings.dedup();
        spellings
    }

    /// Each spelling of a command.
    fn commands(&self, usual: &str) -> Vec<String> {
        let words = split(usual).unwrap_or_default();
        if words.iter().all(|word| self.find(word).is_none()) {
            return vec![usual.to_owned()];
        }
        let patterns: Vec<Vec<String>> = words.iter().map(|word| self.patterns(word)).collect();
        let given: Vec<&String> = patterns.iter().filter_map(|spellings| spellings.first()).collect();
        let real: Vec<&String> = patterns.iter().filter_map(|spellings| spellings.last()).collect();
        let mut spellings = vec![text::quote_all(&given), text::quote_all(&real)];
        spellings.dedup();
        spellings
    }

    /// A profile's policy, with the paths in its rules moved.
    pub(super) fn policy(&self, usual: &str) -> String {
        let Ok(mut policy) = usual.parse::<toml::Table>() else {
            // Compiling the layer reports the error.
            return usual.to_owned();
        };
        let rules = policy.get_mut("rule").and_then(toml::Value::as_array_mut).into_iter().flatten();
        for (key, value) in rules.filter_map(toml::Value::as_table_mut).flatten() {
            match key.as_str() {
                "target" | "directory" => respell(value, |target| self.patterns(target)),
                "allow" | "ask" | "typed" | "deny" | "except" => respell(value, |command| self.commands(command)),
                _ => {}
            }
        }
        policy.to_string()
    }
}

/// Replaces a string, or a list of strings, with the list of all their spellings.
fn respell(value: &mut toml::Value, spellings: impl Fn(&str) -> Vec<String>) {
    let items = value.as_array().map_or(std::slice::from_ref(&*value), Vec::as_slice);
    let texts: Vec<String> = items.iter().filter_map(toml::Value::as_str).flat_map(spellings).collect();
    *value = texts.into();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves() -> Moves {
        let mut moves = Moves::default();
        moves.insert("~/.a", NewPlace { given: "/link".into(), real: "/my *".into() });
        moves
    }

    #[test]
    fn only_whole_names_move() {
        for (usual, expected) in [
            ("~/.a", Some("/my *")),
            ("~/.a/b", Some("/my */b")),
            ("~/.a.json", None),
            ("~/.ab", None),
            ("/x/~/.a", None),
        ] {
            assert_eq!(moves().path(usual).as_deref(), expected, "{usual}");
        }
    }

    #[test]
    fn the_new_place_is_one_word_with_no_wildcard() {
        assert_eq!(moves().patterns("~/.a/b-*"), ["/link/b-*", r"/my \*/b-*"]);
        let commands = moves().commands("git -C ~/.a/* add");
        assert_eq!(split(&commands[0]).unwrap(), ["git", "-C", "/link/*", "add"]);
        assert_eq!(split(&commands[1]).unwrap(), ["git", "-C", r"/my \*/*", "add"]);
        assert_eq!(moves().commands("kill '$*'"), ["kill '$*'"]);
    }
}
