//! One effect of an action, and what it falls on.

use std::borrow::Cow;

use super::{Access, Cause, Effect, Explanation, Marks, Word};
use crate::syntax::url::Endpoint;

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// A path on the host, with its links resolved.
    Path {
        path: String,
        access: Access,
        /// The top of the working tree, if all of that is touched, as by `git -C src reset --hard`.
        work_tree: Option<String>,
    },
    /// The serial is absent if the call names no device, here and for an app.
    DevicePath {
        path: String,
        access: Access,
        serial: Option<String>,
    },
    App {
        package: String,
        serial: Option<String>,
    },
    Host(Endpoint),
    /// A git remote, by its name.
    Remote(String),
    /// A program, a script or a command to run, as it is written.
    Program(String),
    /// Whatever the variable of this name holds. Its value is never shown or logged.
    Variable(String),
    /// A word that is not known to be any of those.
    Word(String),
}

impl Target {
    /// The target as reports, records and the `target` of a rule spell it.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Target::Path { path: text, .. }
            | Target::DevicePath { path: text, .. }
            | Target::App { package: text, .. }
            | Target::Remote(text)
            | Target::Program(text)
            | Target::Word(text) => text.into(),
            Target::Host(endpoint) => endpoint.to_string().into(),
            Target::Variable(name) => format!("${name}").into(),
        }
    }

    /// The file or the tree on the host that is touched, and how.
    pub fn touched(&self) -> Option<(&str, Access)> {
        let Target::Path { path, access, work_tree } = self else { return None };
        Some((work_tree.as_ref().unwrap_or(path), *access))
    }
}

/// One effect of one command in a call.
#[derive(Clone, Debug)]
pub struct Finding {
    pub effect: Effect,
    pub target: Option<Target>,
    pub marks: Marks,
    /// It is a discard in the workspace, and all that it throws away is saved first.
    pub is_backed_up: bool,
    pub(crate) explanation: Explanation,
    /// The option or operand that brings it.
    pub(crate) argument: Option<String>,
    /// The index of the invocation that has it.
    pub(crate) invocation: usize,
    /// The app that it falls on, if it is on a device and names one.
    pub(crate) package: Option<Word>,
}

impl Finding {
    pub(crate) fn new(effect: Effect) -> Finding {
        let explanation = Explanation::default();
        Finding {
            effect,
            target: None,
            marks: Marks::NONE,
            is_backed_up: false,
            explanation,
            argument: None,
            invocation: 0,
            package: None,
        }
    }

    pub(crate) fn on(self, target: Target) -> Finding {
        Finding { target: Some(target), ..self }
    }

    pub(crate) fn because(self, explanation: impl Into<Explanation>) -> Finding {
        Finding { explanation: explanation.into(), ..self }
    }

    pub(crate) fn marked(self, marks: Marks) -> Finding {
        Finding { marks, ..self }
    }

    pub fn cause(&self) -> &Cause {
        &self.explanation.cause
    }

    /// The effect in plain words.
    pub fn why(&self) -> &str {
        if self.explanation.reason.is_empty() { self.effect.meaning() } else { &self.explanation.reason }
    }

    pub fn target_text(&self) -> Option<Cow<'_, str>> {
        self.target.as_ref().map(Target::text)
    }
}
