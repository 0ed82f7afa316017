//! Loops: what a round may find changed by the one before, and the values that its variable takes.

use super::directory::changes_directory;
use super::values::Names;
use super::{Shell, assign};
use crate::analysis::{Analysis, Scope};
use crate::catalog::Side;
use crate::limits;
use crate::model::Word;
use crate::syntax::shell::{Input, Listing, Node, RawWord};

fn size(nodes: &[Node]) -> usize {
    nodes.iter().map(|node| 1 + size(node.body())).sum()
}

impl Shell {
    /// Forgets all that an earlier round of `body` may have changed.
    pub(super) fn begin_round(&mut self, body: &[Node]) {
        if changes_directory(body) {
            self.scope.dir = None;
        }
        self.values.forget(&Names::set_by(body));
    }

    /// The body is analysed for each value, or once for any value if they are many or not known.
    pub(super) fn for_each(&mut self, analysis: &mut Analysis, name: &str, words: &[RawWord], body: &[Node]) {
        let mut values = self.expand_all(analysis, words);
        let statements = self.rounds * values.len() * size(body);
        let is_followed = self.scope.side == Side::Host
            && !values.is_empty()
            && values.iter().all(Word::is_literal)
            && analysis.invocations().len() + statements <= limits::LOOP_STATEMENTS
            && analysis.files().charge(values.len());
        if !is_followed {
            values = vec![Word::unread(format!("${name}"))];
        }
        let outer_rounds = self.rounds;
        self.rounds *= values.len();
        for value in values {
            self.begin_round(body);
            self.set(analysis, name, value);
            self.maybe(analysis, body);
        }
        self.rounds = outer_rounds;
        self.set(analysis, name, Word::unread(format!("${name}")));
    }

    pub(super) fn set(&mut self, analysis: &mut Analysis, name: &str, value: Word) {
        self.values.set(name, value.is_literal().then_some(&value.text));
        assign(analysis, name, value, &mut self.scope);
    }

    /// A name that is read from a listing of files stands for some file under its start, as `{}` does for `find`.
    pub(super) fn read_name(&mut self, analysis: &Analysis, arguments: &[Word], scope: &Scope) {
        let Some(Listing::Files { starts, .. }) = scope.input.as_ref().and_then(Input::listing) else { return };
        let Some((name, options)) = arguments.split_last() else { return };
        let takes_lines = options.iter().all(|option| matches!(&*option.text, "-r" | "-d" | ""));
        if let ([start], true) = (&starts[..], takes_lines && name.is_literal()) {
            let file = crate::analysis::step::some_file(analysis, start, scope);
            self.values.set(&name.text, file.is_literal().then_some(&file.text));
        }
    }
}
