//! A command's standard input, as far as the text spells it out.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{Node, Part, RawWord};
use crate::model::{Word, word};

/// It starts empty, since a here-document's body comes after its command, and stays so for a file or a program's output.
#[derive(Clone, Debug, Default)]
pub(crate) struct Input(Rc<OnceCell<Word>>);

fn spelled(word: &RawWord) -> Word {
    let is_known = word.parts.iter().all(|part| matches!(part, Part::Bare(_) | Part::Quoted(_)));
    if is_known { Word::literal(word.text()) } else { Word::unread(word.text()) }
}

impl Input {
    pub fn text(&self) -> Option<&Word> {
        self.0.get()
    }

    pub(super) fn fill(&self, text: &RawWord) {
        self.0.get_or_init(|| spelled(text));
    }

    /// What a stage of a pipeline writes. For `echo` and `printf` it is all their words, whichever are printed.
    pub(super) fn written_by(stage: &[Node]) -> Input {
        let Some(Node::Command(simple)) = stage.last() else { return Input::default() };
        let program = simple.words.first().map(RawWord::text);
        match (program.as_deref().map(crate::path::name), simple.words.get(1..).unwrap_or_default()) {
            (Some("cat"), files) if files.iter().all(|file| file.text() == "-") => {
                simple.input.clone().unwrap_or_default()
            }
            (Some("echo" | "printf"), words) => {
                let words =
                    words.iter().map(spelled).skip_while(|word| matches!(&*word.text, "-e" | "-n" | "-ne" | "--"));
                let text = word::join(&Vec::from_iter(words));
                Input(Rc::new(
                    text.part(&text.text.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r")).into(),
                ))
            }
            _ => Input::default(),
        }
    }
}
