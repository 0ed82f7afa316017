//! A device's shell that is fed from standard input runs each statement as soon as it has read it.

use crate::analysis::script;
use crate::path::{self, is_listed};
use crate::rulebook::Rulebook;
use crate::syntax::shell::{self, Dialect, Error, Node, RawWord, Simple};

/// One or more whole lines, after which the shell reads no further until it has run them.
#[derive(Debug, PartialEq)]
pub struct Statement {
    /// It holds nothing but blanks and comments.
    pub is_empty: bool,
    /// It bears on the meaning of later ones, as `cd` does.
    pub changes_shell: bool,
    pub input: InputUse,
}

/// What a statement takes of the lines that follow it.
#[derive(Debug, PartialEq)]
pub enum InputUse {
    /// This many, each for a `read`.
    Lines(usize),
    Unknown,
}

impl Statement {
    /// Nothing if the shell would read on.
    pub fn read(book: &Rulebook, lines: &str) -> Option<Statement> {
        let last = lines.strip_suffix('\n').unwrap_or(lines);
        let is_continued = (last.len() - last.trim_end_matches('\\').len()) % 2 == 1;
        let script = shell::read(lines, Dialect::Mksh);
        if is_continued || matches!(script.error, Some(Error::Unclosed(_))) {
            return None;
        }
        let (reads, others): (Vec<_>, Vec<_>) = script.nodes.iter().partition(|node| reads_one_line(node));
        let is_group_fed = others.iter().any(|node| feeds_group(node));
        let input = if is_group_fed {
            InputUse::Lines(0)
        } else if others.iter().any(|node| takes_input(book, node)) {
            InputUse::Unknown
        } else {
            InputUse::Lines(reads.len())
        };
        let defines = |node: &Node| matches!(node, Node::Function(..));
        Some(Statement {
            is_empty: script.nodes.is_empty() && script.error.is_none() && !script.evaluates,
            changes_shell: script::may_ever_move(&script.nodes) || script.nodes.iter().any(defines),
            input,
        })
    }
}

/// Whether `command` is no more than the name of a shell, which then reads its standard input.
pub fn is_bare_shell(book: &Rulebook, command: &str) -> bool {
    match Vec::from_iter(command.split_ascii_whitespace())[..] {
        [] => true,
        [shell] | [shell, "-" | "-s"] => is_listed(&book.device_paths().shells, shell),
        _ => false,
    }
}

fn reads_one_line(node: &Node) -> bool {
    let Node::Command(Simple { words, input: None, redirects, .. }) = node else { return false };
    let words = Vec::from_iter(words.iter().map(RawWord::text));
    let is_plain = |word: &String| word == "-r" || shell::is_name(word);
    redirects.is_empty() && words.first().is_some_and(|name| name == "read") && words.iter().all(is_plain)
}

/// The reader gives the redirections of a group as a command with no words, before the group.
fn feeds_group(node: &Node) -> bool {
    matches!(node, Node::Command(Simple { words, input: Some(_), .. }) if words.is_empty())
}

fn is_fed(node: &Node) -> bool {
    match node {
        Node::Command(simple) => simple.input.is_some(),
        Node::Loop(body) => body.first().is_some_and(is_fed),
        _ => false,
    }
}

fn takes_input(book: &Rulebook, node: &Node) -> bool {
    let simple = match node {
        Node::Command(simple) => simple,
        Node::Subshell(stage) if stage.last().is_some_and(is_fed) => return false,
        _ => return !node.body().iter().any(feeds_group) && node.body().iter().any(|inner| takes_input(book, inner)),
    };
    let words = Vec::from_iter(simple.words.iter().map(RawWord::text));
    let (Some((program, arguments)), None) = (words.split_first(), &simple.input) else { return false };
    let is_operand = |word: &&String| {
        let is_setting = word.contains('=') && !word.starts_with("if=");
        !word.starts_with('-') && !is_setting && word.parse::<u64>().is_err()
    };
    let operands = arguments.iter().filter(is_operand).count();
    let mut readers = book.device_paths().input_readers.iter();
    readers.any(|(names, &most)| is_listed(names, path::name(program)) && operands <= most)
}
