//! The commands in a call that need approval, so that approving a wrapper can cover each of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::analysis::Invocation;
use crate::catalog::Side;
use crate::decision::Finding;
use crate::path;
use crate::word::Word;

/// One command on the host, with those of its own effects that stop it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// One that is absent is not known yet, and at the end stands for any number. With no words at all, the effects
    /// are the redirections of shell text, and belong to whichever shell is given it.
    pub words: Vec<Option<String>>,
    pub dir: Option<String>,
    /// Whether it is a shell, so that its own effects are redirections.
    pub is_shell: bool,
    /// How many commands it stands inside.
    pub depth: usize,
    /// Each effect, with its target where that is known.
    pub effects: Vec<(String, Option<String>)>,
}

pub(crate) fn of(programs: &crate::policy::Programs, invocations: &[Invocation], findings: &[Finding]) -> Vec<Part> {
    let ancestry = |at: usize| std::iter::successors(Some(at), |&at| invocations[at].parent);
    let mut parts = BTreeMap::<usize, Part>::new();
    for finding in findings.iter().filter(|finding| finding.level.stops()) {
        // A device's command never meets the gate itself, so it belongs to the client that sends it.
        let at = ancestry(finding.invocation).find(|&at| invocations[at].side == Side::Host).unwrap_or(0);
        let part = parts.entry(at).or_insert_with(|| {
            let known = |word: &Word| Some(word.text.clone()).filter(|text| word.is_literal() && !text.contains("{}"));
            let mut words: Vec<_> = invocations[at].words.iter().map(known).collect();
            words.iter_mut().take(1).flatten().for_each(|program| *program = path::name(program).to_owned());
            let dir = invocations[at].start.clone();
            let is_shell = invocations[at].words.first().is_none_or(|program| programs.is_shell(&program.text));
            Part { words, dir, is_shell, depth: ancestry(at).count().saturating_sub(2), effects: Vec::new() }
        });
        let target = finding.target.clone().filter(|target| !target.contains("{}"));
        part.effects.push((format!("{} {}", finding.effect, finding.level), target));
    }
    parts.into_values().collect()
}

impl Part {
    /// Whether `other` is this command, and does no more than this one was shown to.
    pub fn covers(&self, other: &Part) -> bool {
        let is_open = self.words.last().is_none_or(Option::is_none);
        let fixed = &self.words[..self.words.len() - usize::from(is_open && !self.words.is_empty())];
        let shown: BTreeSet<_> = self.effects.iter().map(|(effect, target)| (effect, target.as_ref())).collect();
        let is_shown = |(effect, target): &(String, Option<String>)| {
            shown.contains(&(effect, None)) || shown.contains(&(effect, target.as_ref()))
        };
        (other.words.len() == fixed.len() || is_open && other.words.len() > fixed.len())
            && fixed.iter().zip(&other.words).all(|(own, word)| own.is_none() || own == word)
            && self.is_shell == other.is_shell
            && (self.dir.is_none() || self.dir == other.dir)
            && other.effects.iter().all(is_shown)
    }

    /// The same with `hide` applied to each word and target, for keeping where credentials must not be.
    pub fn hidden(&self, hide: impl Fn(&str) -> String) -> Part {
        let hide = |text: &Option<String>| text.as_deref().map(&hide);
        Part {
            words: self.words.iter().map(hide).collect(),
            effects: self.effects.iter().map(|(effect, target)| (effect.clone(), hide(target))).collect(),
            ..self.clone()
        }
    }
}
