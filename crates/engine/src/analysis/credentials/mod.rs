//! Reads a call for its credentials alone.
//!
//! This goes where judging does not: into containers, onto other hosts, and on past a limit. It uses the same shell
//! reader and the same catalog, touches no file, and has no bearing on any decision.

mod grammar;
mod stdin;
mod words;

use std::collections::BTreeMap;
use std::rc::Rc;

use self::stdin::Stdin;
use super::Action;
use crate::catalog::Side;
use crate::model::{Decision, Word};
use crate::rulebook::Rulebook;
use crate::syntax::shell::{self, Dialect, Node, Part, RawWord, Simple};
use crate::table::Damaged;
use crate::{limits, path};

/// Text that only may be a command is read up to this many times the call's own size, which keeps the work linear.
const GUESS_FACTOR: usize = 4;

#[derive(Default)]
pub struct Credentials {
    /// They have their quotes removed.
    pub secrets: Vec<String>,
    /// The programs, subcommands and options of every command that was read, which no mask may hide from an operator.
    pub command_words: Vec<String>,
}

/// The circumstances of a command.
#[derive(Clone, Copy)]
struct Context<'c> {
    side: Side,
    depth: usize,
    stdin: Option<&'c Stdin>,
    /// It stands in text that may be only data, such as a here-document.
    is_guess: bool,
}

struct Reader<'a> {
    book: &'a Rulebook<'a>,
    found: Credentials,
    /// How many more bytes of shell text may be read. It is enough to read all of the call at every depth.
    budget: usize,
    /// How many more bytes may be read as a guess.
    guess_budget: usize,
}

/// The inputs of one script by their address, since the stages of `echo x | cat | cat` share one.
type Inputs = BTreeMap<*const Word, Rc<Stdin>>;

/// The credentials in `input`, of which `decision` is the judgement.
pub fn credentials(book: &Rulebook, input: Action, decision: &Decision) -> Result<Credentials, Damaged> {
    let context = Context { side: Side::Host, depth: 0, stdin: None, is_guess: false };
    let size = match input {
        Action::Exec(argv) | Action::Unreadable(argv, _) => argv.iter().map(|word| word.len() + 1).sum(),
        Action::Shell(text) | Action::Unsplit(text, _) => text.len(),
        Action::File(..) | Action::Tool(_) | Action::Connect(_) => 0,
    };
    let budget = limits::NESTING * size;
    let mut reader = Reader { book, found: Credentials::default(), budget, guess_budget: GUESS_FACTOR * size };
    match input {
        Action::Exec(argv) | Action::Unreadable(argv, _) => {
            reader.simple_command(&Vec::from_iter(argv.iter().map(Word::literal)), context)
        }
        Action::Shell(text) | Action::Unsplit(text, _) => reader.script(text, context),
        Action::File(..) | Action::Tool(_) | Action::Connect(_) => {}
    }
    reader.found.secrets.extend_from_slice(&decision.secret_values);
    book.intact()?;
    Ok(reader.found)
}

fn unquoted(word: &RawWord) -> Word {
    let is_known = word.parts.iter().all(|part| matches!(part, Part::Bare(_) | Part::Quoted(_)));
    if is_known { Word::literal(word.text()) } else { Word::unread(word.text()) }
}

impl Reader<'_> {
    fn script(&mut self, text: &str, context: Context) {
        if context.depth < limits::NESTING && text.len() <= self.budget {
            self.budget -= text.len();
            let dialect = if context.side == Side::Host { Dialect::Bash } else { Dialect::Mksh };
            let script = shell::read(text, dialect);
            self.nodes(&script.nodes, &mut Inputs::new(), Context { depth: context.depth + 1, ..context });
        }
    }

    /// Reads `text` in case it is shell text.
    fn guess(&mut self, text: &str, context: Context) {
        if let Some(left) = self.guess_budget.checked_sub(text.len()) {
            self.guess_budget = left;
            self.script(text, Context { stdin: None, is_guess: true, ..context });
        }
    }

    fn nodes(&mut self, nodes: &[Node], inputs: &mut Inputs, context: Context) {
        for node in nodes {
            match node {
                Node::Command(simple) => self.statement(simple, inputs, context),
                Node::Succeeded => {}
                compound => self.nodes(compound.body(), inputs, context),
            }
        }
    }

    fn statement(&mut self, simple: &Simple, inputs: &mut Inputs, context: Context) {
        for (name, value) in &simple.assignments {
            let value = unquoted(value);
            self.named_value(name, &value, context);
            self.word(&value, context);
        }
        let spelled = simple.input.as_ref().and_then(shell::Input::text);
        let stdin = spelled.map(|text| inputs.entry(text).or_insert_with(|| self.new_stdin(text, context)).clone());
        let words: Vec<Word> = simple.words.iter().map(unquoted).collect();
        self.simple_command(&words, Context { stdin: stdin.as_deref().or(context.stdin), ..context });
    }

    /// Reads a command with its wrappers: first by the catalog, then by the look of each word that is no shell text.
    fn simple_command(&mut self, words: &[Word], context: Context) {
        let mut scripts = Vec::new();
        self.command(words, &mut scripts, context);
        scripts.sort_unstable();
        for word in words.iter().filter(|word| scripts.binary_search(&word.text).is_err()) {
            self.word(word, context);
        }
        self.pairs(words, context);
    }

    fn note_program(&mut self, program: &Word, is_known: bool, context: Context) {
        if is_known {
            self.found.command_words.push(path::name(&program.text).to_owned());
        } else if !context.is_guess {
            self.found.command_words.push(program.text.clone());
        }
    }

    /// Notes a credential, as far as the text spells it out.
    fn note(&mut self, word: &Word) {
        let text = word.text.trim();
        let spelled = if word.is_literal() { text } else { text.split(['$', '`']).next().unwrap_or_default() };
        // All that `user:$PASSWORD` spells out is a name.
        let is_label = !word.is_literal() && (spelled.len() < 4 || spelled.ends_with([':', '=', ' ', '/']));
        if spelled.is_empty() || is_label || spelled == "-" {
            return;
        }
        self.found.secrets.push(spelled.to_owned());
        // A `$` that was meant as part of a password reads as a variable.
        if spelled != text && !text.contains(['(', '`']) {
            self.found.secrets.push(text.to_owned());
        }
    }
}
