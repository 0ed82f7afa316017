//! Commands that print the names of files, and those that run a command for each such name.

use super::{Step, Use};
use crate::analysis::{Analysis, Scope, command, paths, secrets, victims};
use crate::catalog::{Lists, Role, Side};
use crate::model::{Access, Effect, Finding, Sweep, Target, Word};
use crate::path;
use crate::syntax::shell::{Input, Listing, Output};
use crate::world::Entry;

/// The word that stands for some file at or under `start`.
pub(in crate::analysis) fn some_file(analysis: &Analysis, start: &Word, scope: &Scope) -> Word {
    match scope.side {
        Side::Host if entry(analysis, start, scope) == Some(Entry::File) => start.clone(),
        Side::Host => start.part(&path::join(&start.text, "{}")),
        Side::Device => Word::literal(path::join(&start.text, "{}/{}")),
    }
}

fn entry(analysis: &Analysis, word: &Word, scope: &Scope) -> Option<Entry> {
    Some(analysis.files().resolve(scope.start_of(word)?, &word.text, true).entry)
}

pub(super) fn starts(uses: &[Use]) -> Vec<Word> {
    let paths = uses.iter().filter(|used| used.is_operand() && used.role != Role::Text);
    paths.flat_map(|used| used.words.iter().cloned()).collect()
}

/// Analyses `words` with `{}` for some file under each start, or for all of it if nothing narrows the search.
pub(super) fn for_each_file(analysis: &mut Analysis, words: &[Word], starts: &[Word], is_whole: bool, scope: &Scope) {
    let output = if scope.output.is_shown() { Output::Own } else { Output::Captured };
    let scope = &Scope { is_sweeping: is_whole, input: None, output, ..scope.clone() };
    for start in starts {
        let first = analysis.findings().len();
        let file = if is_whole { start.part(&start.text) } else { some_file(analysis, start, scope) };
        let filled = words.iter().map(|word| if word.text == "{}" { file.clone() } else { word.clone() });
        command::analyse(analysis, &Vec::from_iter(filled), scope);
        let only_reads = analysis.findings()[first..].iter().all(|finding| finding.effect == Effect::Read);
        paths::sweep(analysis, start, if only_reads { Sweep::Reads } else { Sweep::Changes }, scope);
        // With `{}` standing for no real file, the command has found no victim of its own.
        let destroys = |finding: &Finding| match finding.target.as_ref().and_then(Target::touched) {
            Some((path, access)) => path.contains("/{}") && matches!(access, Access::Remove | Access::RemoveTree),
            None => false,
        };
        if analysis.findings()[first..].iter().any(destroys) {
            victims::of_sweep(analysis, start, scope);
        }
    }
}

impl Step<'_, '_> {
    pub(super) fn listed_input(&self) -> Option<Listing> {
        self.scope.input.as_ref().and_then(Input::listing)
    }

    /// Tells the next command of a pipeline what this one lists.
    pub(super) fn note_listing(&mut self, uses: &[Use]) {
        let Some(lists) = self.lists.filter(|_| self.scope.side == Side::Host) else { return };
        if let (Lists::Matches, Some(Listing::Variables), true) =
            (lists, self.listed_input(), self.scope.output.is_shown())
        {
            let patterns =
                self.parsed.given(0, "-e").flat_map(|given| &given.values).chain(self.parsed.operands.first());
            patterns.for_each(|pattern| secrets::search_variables(self.analysis, pattern, &self.scope));
        }
        if let Output::Pipe(pipe) = &self.scope.output {
            pipe.set_listing(self.listing(lists, starts(uses)));
        }
    }

    fn listing(&self, lists: Lists, starts: Vec<Word>) -> Option<Listing> {
        let invocation = &self.analysis.invocations()[self.scope.invocation];
        // Names that start from another directory mean other files to the next command.
        if invocation.start != invocation.dir || !self.parsed.unknown_options.is_empty() {
            return None;
        }
        let is_other_directory =
            |start: &Word| start.text != "." && entry(self.analysis, start, &self.scope) != Some(Entry::File);
        match lists {
            Lists::Variables => {
                (self.analysis.invocations().len() == self.scope.invocation + 1).then_some(Listing::Variables)
            }
            Lists::Names if starts.iter().any(is_other_directory) => None,
            Lists::Names => Some(Listing::Files { starts, is_whole: true }),
            Lists::Found => Some(Listing::Files { starts, is_whole: self.is_recursive }),
            Lists::Some if starts.is_empty() => {
                Some(Listing::Files { starts: vec![Word::literal(".")], is_whole: false })
            }
            Lists::Some => Some(Listing::Files { starts, is_whole: false }),
            // A search with no file to read falls back on `.` only if it has no input.
            Lists::Input | Lists::Matches if starts.iter().any(|start| start.text != ".") => None,
            Lists::Input | Lists::Matches => match self.listed_input()? {
                Listing::Files { starts, .. } => Some(Listing::Files { starts, is_whole: false }),
                Listing::Variables => Some(Listing::Variables),
            },
            Lists::Other => None,
        }
    }
}
