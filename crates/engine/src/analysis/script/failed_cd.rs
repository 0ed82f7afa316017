//! A `cd` to a directory that is not there fails, and the commands after it run where the shell already was.

use crate::analysis::{Analysis, Scope};
use crate::model::Effect;
use crate::model::Word;
use crate::path::is_within;
use crate::syntax::shell::Node;
use crate::world::Entry;

/// How far back a command that makes the directory is looked for.
const MOST_FINDINGS: usize = 1000;

/// The directories that a shell may be in, beside the one that its text means.
#[derive(Clone, Default)]
pub(super) struct FailedCd {
    /// Those that an earlier failure has led to.
    earlier: Vec<String>,
    /// Those that it is in if the last command failed.
    last: Vec<String>,
    /// Directories that the text has tested for, and so is taken to enter only if they are there.
    tested: Vec<String>,
    /// Under `set -e`, a failure ends the shell.
    exits_on_error: bool,
}

impl FailedCd {
    pub fn take_directories(&mut self) -> Vec<String> {
        if self.exits_on_error {
            self.rule_out_last();
        }
        let mut all = std::mem::take(&mut self.earlier);
        all.append(&mut self.last);
        all.sort();
        all.dedup();
        all
    }

    pub fn add(&mut self, after_success: Vec<String>, after_failure: Vec<String>) {
        self.earlier.extend(after_success);
        self.last.extend(after_failure);
    }

    /// The last command is known to have succeeded.
    pub fn rule_out_last(&mut self) {
        self.last.clear();
    }

    /// The statements that a test guarded have ended.
    pub fn forget_tests(&mut self) {
        self.tested.clear();
    }

    /// Takes in the state that the shell has if some statements were skipped.
    pub fn join(&mut self, mut skipped: FailedCd) {
        self.exits_on_error &= skipped.exits_on_error;
        self.earlier.append(&mut skipped.earlier);
        self.earlier.append(&mut skipped.last);
        self.earlier.sort();
        self.earlier.dedup();
    }

    pub fn note_builtin(&mut self, analysis: &Analysis, name: &str, arguments: &[Word], scope: &Scope) {
        let texts = Vec::from_iter(arguments.iter().map(|word| word.text.as_str()));
        for (at, text) in texts.iter().enumerate() {
            let next = arguments.get(at + 1);
            let is_errexit = || text.contains('e') || text.ends_with('o') && texts.get(at + 1) == Some(&"errexit");
            if name == "set" && *text == "--" {
                break;
            } else if name == "set" && text.starts_with(['-', '+']) && is_errexit() {
                self.exits_on_error = text.starts_with('-');
            } else if let ("test" | "[" | "[[", "-d" | "-e", Some(word)) = (name, *text, next) {
                self.tested
                    .extend(scope.start_of(word).map(|dir| analysis.files().resolve(dir, &word.text, true).path));
            }
        }
        self.tested.drain(..self.tested.len().saturating_sub(32));
    }

    /// Whether `path` is a directory now, or the text has made it or made sure of it.
    pub fn is_directory(&self, analysis: &Analysis, path: &str) -> bool {
        let is_made = || {
            let latest = analysis.findings().iter().rev().take(MOST_FINDINGS);
            let writes = latest.filter(|finding| matches!(finding.effect, Effect::Write | Effect::WriteOutside));
            writes.filter_map(|finding| finding.target_text()).any(|written| is_within(&written, path))
        };
        let entry = analysis.files().entry(path);
        entry == Entry::Directory
            || self.tested.iter().any(|tested| tested == path)
            || entry == Entry::Missing && (super::substitution::is_made_up(path) || is_made())
    }
}

/// Whether the statements after `body` are passed over once it has run.
pub(super) fn leaves(body: &[Node]) -> bool {
    let Some(Node::Command(last)) = body.last() else { return false };
    last.words.first().is_some_and(|name| matches!(&*name.text(), "exit" | "return" | "continue" | "break"))
}
