//! Code on an interpreter's command line or its input: the well-known calls in it that name a path or a command.

use super::Step;
use crate::analysis::{Scope, command, paths, script};
use crate::catalog::Role;
use crate::model::{Access, Marks, Word};
use crate::syntax::inline::{self, InlineCall};
use crate::{path, pattern};

impl Step<'_, '_> {
    pub(super) fn inline_code(&mut self, code: &Word) {
        if code.is_unread() {
            self.analysis.note_unread_code();
        }
        let declared = &self.parsed.entries[0].calls;
        // The languages that run text in backticks also fill variables into double quotes.
        let fills: &[char] = if declared.contains('`') { &['$', '@', '#'] } else { &[] };
        let scope = Scope { source: None, input: None, ..self.scope.clone() };
        for call in inline::calls(&code.text, fills) {
            let is_filled = code.is_unread() && call.words.iter().any(|word| word.contains(['$', '`']));
            if let Some(role) = role_of(declared, &call.name).filter(|_| !is_filled) {
                self.inline_call(role, &call, &scope);
            }
        }
    }

    fn inline_call(&mut self, role: Role, call: &InlineCall, scope: &Scope) {
        let words = Vec::from_iter(call.words.iter().map(Word::literal));
        let opens_to_write =
            || call.words.get(1).is_some_and(|mode| mode.len() <= 3 && mode.contains(['w', 'a', 'x', '+']));
        let access = match role {
            Role::Shell if call.is_list || words.len() > 1 => {
                return self.analysis.inside_code(|analysis| command::analyse(analysis, &words, scope));
            }
            Role::Shell => {
                return self.analysis.inside_code(|analysis| drop(script::analyse(analysis, &words[0], scope)));
            }
            Role::Read if opens_to_write() => Access::Write,
            Role::Read => Access::Read,
            Role::Write => Access::Write,
            Role::Remove => Access::Remove,
            Role::RemoveTree => Access::RemoveTree,
            _ => return,
        };
        let home = &self.analysis.book().policy.places.home;
        let file =
            words[0].text.strip_prefix("~/").map_or(words[0].clone(), |rest| Word::literal(path::join(home, rest)));
        self.analysis.inside_code(|analysis| paths::touch(analysis, &file, access, Marks::NONE, scope));
    }
}

/// A method of the result counts only where the catalog names it.
fn role_of(declared: &str, name: &str) -> Option<Role> {
    let function = name.split("()").next().unwrap_or(name);
    let mut calls = declared.split_ascii_whitespace().filter_map(|call| call.split_once('='));
    let (_, role) = calls.find(|(own, _)| pattern::matches(own, if own.contains("()") { name } else { function }))?;
    Role::from_name(role)
}
