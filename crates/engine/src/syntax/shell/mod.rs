//! Reads shell text, as bash does on the host and as mksh does on a device.
//!
//! No published parser reads mksh, keeps bytes that are not UTF-8, and reports where each piece of syntax lies, and
//! the device guard needs all three. This reader only has to find commands and redirections. Whatever it cannot be
//! sure of becomes an unread word, never a guess.

pub(crate) mod builtins;
mod expand;
mod input;
mod statements;
mod words;

use std::ops::Range;

pub(crate) use expand::{Expander, expands};
pub(crate) use input::{Input, Listing, Output};
pub(crate) use statements::{assignment, is_name};

use crate::limits;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Bash,
    Mksh,
}

#[derive(Debug)]
pub(crate) enum Node {
    Command(Simple),
    /// Runs in a process of its own, so a `cd` in it does not last.
    Subshell(Vec<Node>),
    /// May or may not run.
    Maybe(Vec<Node>),
    /// Runs if the command before it fails, as after `||`.
    Otherwise(Vec<Node>),
    /// Marks a place that is only reached if the command before it succeeds, as after `&&`.
    Succeeded,
    /// May run any number of times.
    Loop(Vec<Node>),
    /// Runs once for each of the words, with the variable set to it.
    For(String, Vec<RawWord>, Vec<Node>),
    Function(String, Vec<Node>),
}

impl Node {
    /// The statements inside it.
    pub fn body(&self) -> &[Node] {
        match self {
            Node::Subshell(body)
            | Node::Maybe(body)
            | Node::Otherwise(body)
            | Node::Loop(body)
            | Node::For(_, _, body)
            | Node::Function(_, body) => body,
            Node::Command(_) | Node::Succeeded => &[],
        }
    }

    /// Sends what its commands would have printed elsewhere, and says whether there was any.
    fn capture(&mut self) -> bool {
        match self {
            Node::Command(Simple { output: output @ Output::Own, .. }) => {
                *output = Output::Captured;
                true
            }
            Node::Subshell(body)
            | Node::Maybe(body)
            | Node::Otherwise(body)
            | Node::Loop(body)
            | Node::For(_, _, body) => capture(body) > 0,
            Node::Command(_) | Node::Succeeded | Node::Function(..) => false,
        }
    }
}

/// Gives the number of statements that would have printed.
fn capture(nodes: &mut [Node]) -> usize {
    nodes.iter_mut().map(Node::capture).filter(|&prints| prints).count()
}

#[derive(Debug, Default)]
pub(crate) struct Simple {
    pub assignments: Vec<(String, RawWord)>,
    pub words: Vec<RawWord>,
    pub redirects: Vec<Redirect>,
    /// Absent if it is the shell's own.
    pub input: Option<Input>,
    pub output: Output,
}

#[derive(Debug)]
pub(crate) struct Redirect {
    pub writes: bool,
    /// It leaves what the file holds.
    pub appends: bool,
    pub target: RawWord,
}

#[derive(Debug, Default, Clone)]
pub(crate) struct RawWord {
    pub parts: Vec<Part>,
    pub span: Range<usize>,
    /// Whatever its values are, a shell makes exactly one argument of it.
    pub is_one_word: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Part {
    Bare(String),
    Quoted(String),
    Variable {
        name: String,
        is_quoted: bool,
    },
    Substitution(Substitution),
    /// Anything else that is worked out at run time, as it was written.
    Computed(String),
}

/// `$(…)` around one simple command, and so that command's output.
#[derive(Debug, Clone)]
pub(crate) struct Substitution {
    pub written: String,
    pub words: Vec<RawWord>,
    pub input: Option<Input>,
    pub is_quoted: bool,
}

/// The kinds of text that are more than a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    Operator,
    Substitution,
    Expansion,
    Comment,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    #[error("it has an unclosed {0}")]
    Unclosed(&'static str),
    #[error("it has a syntax error at `{0}`")]
    Unexpected(String),
    #[error("it is nested more than {} deep", limits::NESTING)]
    TooDeep,
    #[error("it is longer than {} bytes", limits::SCRIPT_BYTES)]
    TooLong,
}

#[derive(Debug, Default)]
pub(crate) struct Script {
    /// After an error, the statements before it, which a shell would have run.
    pub nodes: Vec<Node>,
    pub error: Option<Error>,
    pub syntax: Vec<(Syntax, Range<usize>)>,
    /// Where each word lies.
    pub words: Vec<Range<usize>>,
    /// It evaluates variables as arithmetic or as code, which can run a command hidden in a value.
    pub evaluates: bool,
}

pub(crate) fn read(text: &str, dialect: Dialect) -> Script {
    Reader::new(text, dialect, 0).finish()
}

/// The words of `text` with their quotes removed. Nothing is expanded, and any other syntax is an error.
pub fn split(text: &str) -> Result<Vec<String>, String> {
    let script = read(text, Dialect::Bash);
    if let Some(error) = script.error {
        return Err(error.to_string());
    }
    if let Some((_, span)) =
        script.syntax.iter().find(|(kind, _)| matches!(kind, Syntax::Operator | Syntax::Substitution))
    {
        return Err(format!("`{}` is shell syntax; quote it if it is data", &text[span.clone()]));
    }
    let word = |span: &Range<usize>| Reader::new(&text[span.clone()], Dialect::Bash, 0).word().map(|word| word.text());
    script.words.iter().map(word).collect::<Result<_, _>>().map_err(|error| error.to_string())
}

impl RawWord {
    /// The word without its quotes, and with what is not known left as it was written.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for part in &self.parts {
            match part {
                Part::Bare(piece) | Part::Quoted(piece) | Part::Computed(piece) => text.push_str(piece),
                Part::Variable { name, .. } => text.extend(["$", name]),
                Part::Substitution(substitution) => text.push_str(&substitution.written),
            }
        }
        // Escapes may have spelled one character in several parts.
        if text.is_ascii() { text } else { crate::text::from_bytes(&crate::text::to_bytes(&text)) }
    }
}

struct HereDocument {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
    body: Input,
}

struct Reader<'t> {
    text: &'t str,
    at: usize,
    dialect: Dialect,
    depth: usize,
    script: Script,
    /// Substitutions met in words, which run before the command that holds them.
    hoisted: Vec<Node>,
    /// Those whose bodies start after the next newline.
    here_documents: Vec<HereDocument>,
}

type Read<T> = Result<T, Error>;

impl<'t> Reader<'t> {
    fn new(text: &'t str, dialect: Dialect, depth: usize) -> Reader<'t> {
        Reader {
            text,
            at: 0,
            dialect,
            depth,
            script: Script::default(),
            hoisted: Vec::new(),
            here_documents: Vec::new(),
        }
    }

    fn finish(mut self) -> Script {
        let mut nodes = Vec::new();
        let result = if self.text.len() > limits::SCRIPT_BYTES { Err(Error::TooLong) } else { self.list(&mut nodes) };
        self.script.error = result.err().or_else(|| (!self.rest().is_empty()).then(|| self.unexpected()));
        if self.dialect == Dialect::Mksh && !self.here_documents.is_empty() {
            self.script.error.get_or_insert(Error::Unclosed("here-document"));
        }
        nodes.append(&mut self.hoisted);
        Script { nodes, ..self.script }
    }

    fn rest(&self) -> &'t str {
        &self.text[self.at..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn bump(&mut self) -> Option<char> {
        self.peek().inspect(|character| self.at += character.len_utf8())
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    fn note(&mut self, syntax: Syntax, start: usize) {
        self.script.syntax.push((syntax, start..self.at));
    }

    fn unexpected(&self) -> Error {
        match self.rest().split_whitespace().next() {
            Some(token) => Error::Unexpected(token.chars().take(20).collect()),
            None => Error::Unclosed("statement"),
        }
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        if self.depth >= limits::NESTING {
            return Err(Error::TooDeep);
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }
}

/// The last word of the last `builtin` command in `text`, which is how agents wrap the model's command. If there is none,
/// the last word of all is searched in the same way, since their sandboxes wrap that text again.
pub fn last_argument_of(builtin: &str, text: &str) -> Option<String> {
    let mut text = text.to_owned();
    for _ in 0..MOST_WRAPPINGS {
        let script = read(&text, Dialect::Bash);
        if let Some(wrapped) = last_word(&script.nodes, Some(builtin)) {
            return spelled(wrapped);
        }
        text = spelled(last_word(&script.nodes, None)?)?;
    }
    None
}

const MOST_WRAPPINGS: usize = 6;

/// The last argument of the last command that has one, or of the last that is `program`.
fn last_word<'n>(nodes: &'n [Node], program: Option<&str>) -> Option<&'n RawWord> {
    nodes.iter().rev().find_map(|node| match node {
        Node::Command(Simple { words, .. })
            if words.len() > 1 && program.is_none_or(|name| words[0].text() == name) =>
        {
            words.last()
        }
        node => last_word(node.body(), program),
    })
}

fn spelled(word: &RawWord) -> Option<String> {
    word.parts.iter().all(|part| matches!(part, Part::Bare(_) | Part::Quoted(_))).then(|| word.text())
}
