//! The circumstances in which a command starts.

use std::rc::Rc;

use super::victims::Harm;
use crate::catalog::Side;
use crate::model::{Effect, Explanation, Finding, Marks, Target, Word};
use crate::syntax::argv::Parsed;
use crate::syntax::shell;

#[derive(Clone, Default)]
pub(super) struct Scope {
    pub side: Side,
    /// The directory in force, if it is known.
    pub dir: Option<String>,
    /// Assignments in the text, over the caller's environment. The last one wins.
    pub variables: Vec<(String, Word)>,
    /// The index of the invocation that findings belong to.
    pub invocation: usize,
    pub depth: usize,
    /// The selected device, inside a call of a device's client. It is unread when the call names none.
    pub serial: Option<Word>,
    /// What this call of adb sends will be judged again, by the adb gate.
    pub meets_adb_gate: bool,
    /// The app whose identity a device's command runs under.
    pub package: Option<Word>,
    /// The command's operands stand for every file in a tree, as under `find -exec`.
    pub is_sweeping: bool,
    pub input: Option<shell::Input>,
    pub output: shell::Output,
    /// How many files of code, such as the scripts of a `package.json`, the command stands inside.
    pub files_of_code: usize,
    /// The part of the command that is being analysed.
    pub source: Option<Rc<Source>>,
    pub harm: Harm,
}

impl Scope {
    /// The directory that `word` starts from, if the path can be known.
    pub fn start_of(&self, word: &Word) -> Option<&str> {
        if word.is_unread() {
            None
        } else if word.text.starts_with('/') {
            Some("/")
        } else {
            self.dir.as_deref()
        }
    }

    /// The scope in which a client's command starts on the device.
    pub fn on_device(&self) -> Scope {
        Scope { side: Side::Device, dir: Some("/".into()), variables: Vec::new(), input: None, ..self.clone() }
    }

    /// The serial of the selected device, if the call names one.
    pub fn known_serial(&self) -> Option<String> {
        self.serial.as_ref().filter(|serial| serial.is_literal()).map(|serial| serial.text.clone())
    }
}

/// A command that the catalog knows, and where it runs.
#[derive(Clone, Copy)]
pub(super) struct Invoked<'c> {
    pub parsed: &'c Parsed,
    /// The command as it was given, program first.
    pub words: &'c [Word],
    pub scope: &'c Scope,
}

/// A part of a command, which gives each finding that comes of it its argument and its explanation.
pub(super) enum Source {
    /// Words that have a role.
    Value {
        /// The option or the variable that they are the value of.
        argument: Option<String>,
        /// The variable's name is shown in place of any target, since its value is never logged.
        variable: Option<String>,
        /// The catalog's reason for taking them for code.
        of_code: Option<Explanation>,
    },
    /// An effect that the command's entry declares.
    Declared { argument: Option<String>, explanation: Explanation, marks: Marks },
}

impl Source {
    pub fn complete(&self, finding: Finding) -> Finding {
        match self {
            Source::Value { argument, variable, of_code } => Finding {
                argument: argument.clone().or(finding.argument),
                target: variable.clone().map(Target::Variable).or(finding.target),
                explanation: match of_code {
                    Some(explanation) if finding.effect == Effect::Code => explanation.clone(),
                    _ => finding.explanation,
                },
                ..finding
            },
            // The entry says what the command does, and nothing of where that happens.
            Source::Declared { .. } if finding.effect == Effect::WriteOutside => finding,
            Source::Declared { argument, explanation, marks } => Finding {
                argument: argument.clone(),
                explanation: explanation.clone(),
                marks: finding.marks.union(*marks),
                ..finding
            },
        }
    }
}
