//! Where `cd` and its kin lead.

use super::words::known_variable;
use crate::analysis::{Analysis, Scope, paths};
use crate::catalog::Side;
use crate::model::Word;
use crate::syntax::shell::{Node, RawWord, Simple, builtins};

/// The directories that a shell has left, as far as they are known.
#[derive(Clone, Default, PartialEq)]
pub(super) struct History {
    /// Where `cd -` leads.
    previous: Option<String>,
    pushed: Vec<Option<String>>,
}

impl History {
    /// The directory after the builtin `name`, if it is known.
    pub fn follow(&mut self, analysis: &mut Analysis, name: &str, arguments: &[Word], scope: &Scope) -> Option<String> {
        let new = match (name, arguments) {
            ("pushd", [word]) if !word.text.starts_with(['-', '+']) => {
                self.pushed.push(scope.dir.clone());
                cd(analysis, arguments, scope)
            }
            ("popd", []) => self.pushed.pop().flatten(),
            ("pushd" | "popd", _) => {
                self.pushed.clear();
                None
            }
            (_, [word]) if word.text == "-" && scope.side == Side::Host => self.previous.clone(),
            _ => cd(analysis, arguments, scope),
        };
        self.previous.clone_from(&scope.dir);
        new
    }
}

fn cd(analysis: &mut Analysis, arguments: &[Word], scope: &Scope) -> Option<String> {
    let is_searched = analysis.variable("CDPATH", scope).is_some_and(|path| !path.text.is_empty());
    let operands = Vec::from_iter(arguments.iter().filter(|word| !matches!(&*word.text, "-L" | "-P" | "--")));
    let target = match operands[..] {
        [] => Word::literal(known_variable(analysis, "HOME", scope)?),
        [word] if word.text != "-" && (!is_searched || word.text.starts_with(['/', '.'])) => word.clone(),
        _ => return None,
    };
    paths::enter(analysis, &target, scope)
}

/// Whether the shell that runs `nodes` may be in another directory afterwards.
pub(super) fn changes_directory(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| match node {
        Node::Command(simple) => moves(&name_of(simple)),
        Node::Subshell(_) => false,
        other => changes_directory(other.body()),
    })
}

/// The same for any part of `nodes`: also a subshell, a trap or a sourced file.
pub(in crate::analysis) fn may_ever_move(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| match node {
        Node::Command(simple) => {
            let name = name_of(simple);
            moves(&name) || matches!(&*name, "source" | "." | "trap")
        }
        other => may_ever_move(other.body()),
    })
}

fn moves(name: &str) -> bool {
    matches!(name, "cd" | "chdir" | "pushd" | "popd" | "eval")
}

fn name_of(simple: &Simple) -> String {
    let mut words = simple.words.iter().map(RawWord::text);
    words.find(|word| !builtins::is_prefix(word) && !word.starts_with('-')).unwrap_or_default()
}
