//! An argv does not say whether a `;` in it is data or syntax. This tells where it was plainly meant as syntax.

use std::ops::Range;

use shimgate_device_shell::{Joined, is_safe};

use crate::model::Word;
use crate::syntax::shell::{Expander, Node, Script, Syntax};

/// Whether `word` is just an operator or a redirection: `|`, `&&`, `>`, `2>&1`, `2>/dev/null`.
pub(super) fn is_plain_syntax(word: &str) -> bool {
    let after_number = word.strip_prefix(|c: char| c.is_ascii_digit()).unwrap_or(word);
    let target =
        ["&>>", "&>", ">>", ">|", ">&", "<&", ">", "<"].iter().find_map(|operator| after_number.strip_prefix(operator));
    ["|", "||", "&&", ";", "&", "(", ")"].contains(&word)
        || target.is_some_and(|target| target.is_empty() || is_safe(target))
}

/// The first word that the device's shell would not take as one word of data, and what it would do with it.
pub(super) fn first_unguarded<'w>(
    words: &'w [String],
    joined: &Joined,
    script: &Script,
    fragments: &[&str],
) -> Option<(&'w str, &'static str)> {
    if words.len() < 2 {
        return None;
    }
    // For each byte of the string, the syntax that it is part of.
    let mut syntax = vec![None; joined.string.len()];
    script.syntax.iter().for_each(|(kind, span)| syntax[span.clone()].fill(Some(*kind)));
    // How many shell words have begun, and how many have ended, by each offset.
    let sorted = |edge: fn(&Range<usize>) -> usize| {
        let mut edges: Vec<usize> = script.words.iter().map(edge).collect();
        edges.sort_unstable();
        edges
    };
    let starts = sorted(|word| word.start);
    let ends = sorted(|word| word.end);
    let pieces = |span: &Range<usize>| {
        starts.partition_point(|&start| start < span.end) - ends.partition_point(|&end| end <= span.start)
    };
    // The command after one of these may be given as one word.
    let su = words.iter().position(|word| word == "su" || word.ends_with("/su"));
    let su = su.or((words[0] == "run-as").then_some(1));

    let is_meant = |word: &String| is_plain_syntax(word) || fragments.contains(&word.as_str());
    let suspects = || words.iter().zip(&joined.spans).enumerate().filter(|(_, (word, _))| !is_meant(word));
    let found = suspects().find_map(|(index, (word, span))| {
        let problem = match syntax[span.clone()].iter().flatten().next() {
            Some(Syntax::Operator) => "it holds an operator",
            Some(Syntax::Substitution) => "it holds a command substitution",
            Some(Syntax::Expansion) => "it would be expanded",
            Some(Syntax::Comment) => "it starts a comment",
            None if index == 0 || script.error.is_some() => return None,
            None if span.is_empty() || pieces(span) == 0 => "it would vanish",
            None if pieces(span) > 1 && !su.is_some_and(|su| su < index && index + 1 == words.len()) => {
                "it would split into several words"
            }
            None => return None,
        };
        Some((word.as_str(), problem))
    });
    let unbalanced =
        || suspects().map(|(_, (word, _))| word).rfind(|word| word.contains(['\'', '"', '`', '(', ')', '{']));
    found.or_else(|| {
        Some((
            script.error.as_ref().and_then(|_| unbalanced())?.as_str(),
            "it opens a quote or bracket that nothing closes",
        ))
    })
}

/// Whether the script is one simple command of literal words.
pub(super) fn is_literal(script: &Script) -> bool {
    let is_literal = |word| Expander(&|_| None).words(word).iter().all(Word::is_literal);
    script.syntax.is_empty()
        && matches!(&script.nodes[..], [Node::Command(simple)] if simple.words.iter().all(is_literal))
}
