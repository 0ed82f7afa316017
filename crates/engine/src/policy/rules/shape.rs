//! Whether one command of a call is the one that a rule spells.
//!
//! For a sure match, every operand has to be one that the rule spells. For a possible one, it is enough that those are
//! there.

use super::rule::Shape;
use super::{Certainty, push};
use crate::analysis::Push;
use crate::catalog::Side;
use crate::model::{Invocation, MCP_PREFIX, Word};
use crate::{path, pattern};

/// A relative path in a rule about the host starts from `workspace`.
pub(super) fn fits(shape: &Shape, invocation: &Invocation, certainty: Certainty, workspace: &str) -> bool {
    let Some(subcommands) = invocation.path.strip_prefix(&shape.path[..]) else { return false };
    let root = if shape.side == Side::Host { workspace } else { "/" };
    let comparison = Comparison { shape, invocation, certainty, root };
    shape.side == invocation.side && comparison.operands_fit(subcommands) && comparison.options_fit()
}

/// Some agents join a server's name to a tool's with `-` or `_`, so there is no telling where a name that has those ends.
fn could_be_mcp_tool(spelled: &str, name: &str) -> bool {
    let server = spelled.strip_prefix(MCP_PREFIX).and_then(|rest| rest.split("__").next());
    let joined = |name: &str| Vec::from_iter(name.split(['-', '_']).filter(|piece| !piece.is_empty())).join("_");
    server.is_some_and(|server| server.contains(['-', '_'])) && pattern::matches(&joined(spelled), &joined(name))
}

struct Comparison<'c> {
    shape: &'c Shape,
    invocation: &'c Invocation,
    certainty: Certainty,
    root: &'c str,
}

impl Comparison<'_> {
    /// Subcommands that go beyond the rule's count as operands.
    fn operands_fit(&self, subcommands: &[String]) -> bool {
        if self.shape.operands.is_empty() {
            return true;
        }
        let push = if subcommands.is_empty() { self.invocation.push.as_ref() } else { None };
        let subcommands = Vec::from_iter(subcommands.iter().map(Word::literal));
        let words = subcommands.iter().chain(&self.invocation.operands);
        match (self.certainty, push) {
            (Certainty::Sure, Some(push)) => self.spells_push(push),
            (Certainty::Sure, None) => self.spells_all(words),
            (Certainty::Possible, Some(push))
                if push::may_fit(self.shape, push, |spelled, word| self.word_fits(spelled, word)) =>
            {
                true
            }
            (Certainty::Possible, _) => self.are_among(words),
        }
    }

    fn are_among<'w>(&self, mut words: impl Iterator<Item = &'w Word>) -> bool {
        self.shape.operands.iter().all(|spelled| words.any(|word| self.word_fits(spelled, word)))
    }

    /// A last `*` stands for any further operands, and another last pattern for any further ones that fit it.
    fn spells_all<'w>(&self, mut words: impl Iterator<Item = &'w Word>) -> bool {
        let Some((last, before)) = self.shape.operands.split_last() else { return true };
        let is_open = last == "*";
        let fixed = if is_open { before } else { &self.shape.operands };
        fixed.iter().all(|spelled| words.next().is_some_and(|word| self.word_fits(spelled, word)))
            && words.all(|word| is_open || !pattern::is_literal(last) && self.word_fits(last, word))
    }

    fn spells_push(&self, push: &Push) -> bool {
        match &self.shape.operands[..] {
            [] => true,
            [any] if any == "*" => true,
            [remote] => self.word_fits(remote, &push.remote) && self.invocation.operands.len() <= 1,
            [remote, refspecs @ ..] => {
                self.word_fits(remote, &push.remote) && push::surely_fits(self.shape, refspecs, push)
            }
        }
    }

    fn options_fit(&self) -> bool {
        let is_implied = |names| {
            self.certainty == Certainty::Possible
                && self.invocation.push.as_ref().is_some_and(|push| push::amounts_to(push, names))
        };
        self.shape.options.iter().all(|(names, values)| self.has_option(names, values) || is_implied(names))
    }

    /// For a sure match, each further use of the option has to be spelled too, since it may override the first.
    fn has_option(&self, names: &str, values: &[String]) -> bool {
        let uses = || self.invocation.options.iter().filter(|given| given.names == names).map(|given| &given.values);
        let values_fit = |spelled: &[String], words: &[Word]| {
            spelled.iter().zip(words).all(|(spelled, word)| self.word_fits(spelled, word))
        };
        let is_spelled = |words: &[Word]| {
            self.shape.options.iter().any(|(other, values)| other == names && values_fit(values, words))
        };
        uses().any(|words| values_fit(values, words))
            && (self.certainty == Certainty::Possible || uses().all(|words| is_spelled(words)))
    }

    fn word_fits(&self, spelled: &str, word: &Word) -> bool {
        match self.certainty {
            Certainty::Sure => self.surely_is(spelled, word),
            Certainty::Possible => {
                self.could_be(spelled, word)
                    || could_be_mcp_tool(spelled, &word.text)
                    || self.as_paths(spelled, word).is_some_and(|(spelled, word)| self.could_be(&spelled, &word))
            }
        }
    }

    /// On the host an unread word meets the gate later, with its real value.
    fn could_be(&self, spelled: &str, word: &Word) -> bool {
        word.could_match(spelled) && (!word.is_unread() || self.shape.side == Side::Device || spelled == "*")
    }

    /// A wildcard stretches over neither a `..` nor the colon that would give a refspec another destination.
    fn surely_is(&self, spelled: &str, word: &Word) -> bool {
        if word.is_unread() && self.shape.side == Side::Host {
            return pattern::matches(spelled, &word.text);
        }
        let has_no_more = |part: &str| word.text.matches(part).count() <= spelled.matches(part).count();
        let stays_below = has_no_more("../") && !word.text.ends_with("/..") || pattern::is_literal(spelled);
        let keeps_colons = spelled == "*" || spelled.contains("://") || has_no_more(":");
        let is_same_path = || self.as_paths(spelled, word).is_some_and(|(spelled, word)| word.surely_matches(&spelled));
        keeps_colons && (stays_below && word.surely_matches(spelled) || is_same_path())
    }

    /// Both as absolute paths, if the command's directory is known and the pattern is tied to one.
    fn as_paths(&self, spelled: &str, word: &Word) -> Option<(String, Word)> {
        let (Some(dir), false) = (&self.invocation.dir, spelled.starts_with('*')) else { return None };
        Some((path::lexical(&path::join(self.root, spelled)), word.part(&path::lexical(&path::join(dir, &word.text)))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::GivenOption;

    #[test]
    fn a_servers_name_is_found_however_an_agent_has_split_it() {
        for (spelled, name, expected) in [
            ("mcp__my-srv__do_it", "mcp__my__srv-do_it", true),
            ("mcp__my-srv__*", "mcp__my_srv__do_it", true),
            ("mcp__my-srv__do_it", "mcp__my__srv-do_more", false),
            ("mcp__my__*", "mcp__my-srv__do_it", false),
        ] {
            assert_eq!(could_be_mcp_tool(spelled, name), expected, "{spelled} {name}");
        }
    }

    /// The path is what stands before ` : `. A word with a `$` is unread, and the command runs in `/ws/sub`.
    fn invocation(text: &str) -> Invocation {
        let (path, rest) = text.split_once(" :").unwrap();
        let word = |text: &str| if text.contains('$') { Word::unread(text) } else { Word::literal(text) };
        let option = |text: &str| {
            let mut pieces = text.split('=');
            GivenOption { names: pieces.next().unwrap().into(), values: pieces.map(word).collect() }
        };
        Invocation {
            dir: Some("/ws/sub".into()),
            path: path.split(' ').map(String::from).collect(),
            options: rest.split_whitespace().filter(|text| text.starts_with('-')).map(option).collect(),
            operands: rest.split_whitespace().filter(|text| !text.starts_with('-')).map(word).collect(),
            ..Invocation::default()
        }
    }

    fn shape(text: &str) -> Shape {
        let Invocation { side, path, options, operands, .. } = invocation(text);
        let texts = |words: Vec<Word>| Vec::from_iter(words.into_iter().map(|word| word.text));
        let options = options.into_iter().map(|given| (given.names, texts(given.values))).collect();
        Shape { side, path, options, operands: texts(operands) }
    }

    #[test]
    fn an_allow_rule_spells_all_and_a_stopping_rule_only_a_part() {
        for (rule, call, sure, possible) in [
            ("kubectl :", "kubectl delete : pod a", true, true),
            ("kubectl get :", "kubectl delete : pod a", false, false),
            ("kubectl : delete *", "kubectl delete : pod a", true, true),
            ("kubectl delete : pod a", "kubectl delete : pod a", true, true),
            ("kubectl delete : pod a", "kubectl delete : pod a b", false, true),
            ("kubectl delete : pod a", "kubectl delete : a pod", false, false),
            ("kubectl delete : pod test-*", "kubectl delete : pod test-1 test-2", true, true),
            ("kubectl delete : pod test-*", "kubectl delete : pod test-1 db", false, true),
            ("kubectl delete : pod *", "kubectl delete : pod", true, false),
            ("kubectl : -n=dev", "kubectl get : -n=dev", true, true),
            ("kubectl : -n=dev", "kubectl get : -n=dev -n=prod", false, true),
            ("kubectl : -n=dev", "kubectl get :", false, false),
            ("rm : sub/build", "rm : build", true, true),
            ("rm : sub/build", "rm : /ws/sub/./build", true, true),
            ("rm : build/*", "rm : build/../../src", false, true),
            ("scp : dist/*", "scp : dist/a:b", false, true),
            ("rm : build", "rm : $X", false, false),
            ("rm : *", "rm : $X", true, true),
        ] {
            let fit = |certainty| fits(&shape(rule), &invocation(call), certainty, "/ws");
            assert_eq!((fit(Certainty::Sure), fit(Certainty::Possible)), (sure, possible), "{rule} on {call}");
        }
    }

    #[test]
    fn on_a_device_an_unread_word_may_be_anything() {
        let rule = Shape { side: Side::Device, ..shape("pm clear : com.a") };
        let call = Invocation { side: Side::Device, ..invocation("pm clear : $X") };
        assert!(fits(&rule, &call, Certainty::Possible, "/ws"));
        assert!(!fits(&rule, &call, Certainty::Sure, "/ws"));
        assert!(!fits(&rule, &invocation("pm clear : com.a"), Certainty::Possible, "/ws"));
    }
}
