//! The commands in a call that need approval, so that approving a wrapper can cover each of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Programs;
use crate::model::{Facts, JudgedFinding, Word};
use crate::path;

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

pub(super) fn of(programs: &Programs, facts: &Facts, findings: &[JudgedFinding]) -> Vec<Part> {
    let mut parts = BTreeMap::<usize, Part>::new();
    for JudgedFinding { finding, level, .. } in findings.iter().filter(|judged| judged.level.stops()) {
        // A device's command never meets the gate itself, so it belongs to the client that sends it.
        let index = facts.on_host(finding.invocation).unwrap_or(0);
        let part = parts.entry(index).or_insert_with(|| without_effects(programs, facts, index));
        let target = finding.target_text().and_then(|target| settled(&target));
        part.effects.push((format!("{} {level}", finding.effect), target));
    }
    parts.into_values().collect()
}

fn without_effects(programs: &Programs, facts: &Facts, index: usize) -> Part {
    let invocation = &facts.invocations[index];
    let known = |word: &Word| if word.is_literal() { settled(&word.text) } else { None };
    let mut words = Vec::from_iter(invocation.words.iter().map(known));
    if let Some(Some(program)) = words.first_mut() {
        *program = path::name(program).to_owned();
    }
    Part {
        words,
        dir: invocation.start.clone(),
        is_shell: invocation.words.first().is_none_or(|program| programs.is_shell(&program.text)),
        // Neither the command itself nor the call as a whole counts.
        depth: facts.ancestry(index).count().saturating_sub(2),
        effects: Vec::new(),
    }
}

/// Nothing if `find` or `xargs` has yet to fill the text in.
fn settled(text: &str) -> Option<String> {
    (!text.contains("{}")).then(|| text.to_owned())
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
