//! A command's standard input and output, as far as the text spells them out.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use super::{Node, Part, RawWord, Simple, capture};
use crate::model::{Word, word};

#[derive(Clone, Debug, Default)]
pub(crate) struct Input {
    /// It starts empty, since a here-document's body comes after its command, and stays so for a file or a program's output.
    text: Rc<OnceCell<Word>>,
    /// Analysis of the command that writes to the pipe fills this in.
    listing: Rc<RefCell<Option<Listing>>>,
}

/// What the lines in a pipe are.
#[derive(Clone, Debug)]
pub(crate) enum Listing {
    /// The names of files at or under `starts`. If it `is_whole`, nothing narrows them down.
    Files { starts: Vec<Word>, is_whole: bool },
    /// The environment's variables, with their values.
    Variables,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Output {
    /// Wherever the shell's own goes.
    #[default]
    Own,
    /// The shell's standard error.
    Errors,
    /// A pipe that nothing else writes to.
    Pipe(Input),
    /// A file, a substitution, or a pipe that it shares.
    Captured,
}

impl Output {
    /// Whether whoever gave the command sees it.
    pub fn is_shown(&self) -> bool {
        matches!(self, Output::Own | Output::Errors)
    }
}

/// Joins two stages of a pipeline.
pub(super) fn connect(writer: &mut [Node], reader: &mut [Node]) {
    let pipe = Input::written_by(writer);
    let last_prints = matches!(writer.last(), Some(Node::Command(Simple { output: Output::Own, .. })));
    if let (1, true, Some(Node::Command(only))) = (capture(writer), last_prints, writer.last_mut()) {
        only.output = Output::Pipe(pipe.clone());
    }
    // Of a loop it is the condition that reads, as in `while read`.
    let reading = match reader.last_mut() {
        Some(Node::Loop(body)) => body.first_mut(),
        last => last,
    };
    if let Some(Node::Command(simple)) = reading {
        simple.input.get_or_insert(pipe);
    }
}

fn spelled(word: &RawWord) -> Word {
    let is_known = word.parts.iter().all(|part| matches!(part, Part::Bare(_) | Part::Quoted(_)));
    if is_known { Word::literal(word.text()) } else { Word::unread(word.text()) }
}

impl Input {
    pub fn text(&self) -> Option<&Word> {
        self.text.get()
    }

    pub fn listing(&self) -> Option<Listing> {
        self.listing.borrow().clone()
    }

    pub fn set_listing(&self, listing: Option<Listing>) {
        self.listing.replace(listing);
    }

    pub(super) fn fill(&self, text: &RawWord) {
        self.text.get_or_init(|| spelled(text));
    }

    /// What a stage of a pipeline writes. For `echo` and `printf` it is all their words, whichever are printed.
    fn written_by(stage: &[Node]) -> Input {
        let Some(Node::Command(simple)) = stage.last() else { return Input::default() };
        let program = simple.words.first().map(RawWord::text);
        match (program.as_deref().map(crate::path::name), simple.words.get(1..).unwrap_or_default()) {
            (Some("cat"), files) if files.iter().all(|file| file.text() == "-") => {
                Input { text: simple.input.clone().unwrap_or_default().text, ..Input::default() }
            }
            (Some("echo" | "printf"), words) => {
                let words =
                    words.iter().map(spelled).skip_while(|word| matches!(&*word.text, "-e" | "-n" | "-ne" | "--"));
                let text = word::join(&Vec::from_iter(words));
                let text = text.part(&text.text.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r"));
                Input { text: Rc::new(text.into()), ..Input::default() }
            }
            _ => Input::default(),
        }
    }
}
