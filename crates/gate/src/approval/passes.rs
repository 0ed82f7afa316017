//! One action, one question: an approved wrapper leaves a pass for each command inside it.

use serde::{Deserialize, Serialize};
use shimgate_engine::Part;

use super::Ask;
use super::salt::Salt;
use crate::process::Process;

/// The shells and sandbox helpers that an agent may put around a command line after its hook has seen it.
const AGENT_WRAPPERS: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Passes {
    gate: String,
    /// Only this process and its descendants may use them. A hook's passes have none.
    holder: Option<Process>,
    /// In each, `depth` counts the wrappers that may still go ahead on the strength of it.
    parts: Vec<Part>,
    /// Whether the hashes in `parts` are salted. Those that release 0.1.0 stored are not.
    #[serde(default)]
    is_salted: bool,
}

/// The fields of an [`Ask`] by which a call leaves passes, or spends them.
pub(super) struct Claim<'a> {
    gate: &'a str,
    holder: Option<Process>,
    lineage: &'a [Process],
    parts: &'a [Part],
}

impl Claim<'_> {
    pub fn of(ask: &Ask) -> Claim<'_> {
        Claim { gate: &ask.request.gate, holder: ask.holder, lineage: &ask.lineage, parts: &ask.parts }
    }
}

impl Passes {
    pub fn left_by(claim: &Claim, salt: &Salt) -> Passes {
        let mut parts = Vec::new();
        for part in claim.parts {
            let depth = match claim.holder {
                // The approved command itself needs no pass.
                Some(_) if part.depth == 0 => continue,
                Some(_) => part.depth - 1,
                None => part.depth + AGENT_WRAPPERS,
            };
            parts.push(Part { depth, ..salt.part(part) });
        }
        Passes { gate: claim.gate.to_owned(), holder: claim.holder, parts, is_salted: true }
    }

    pub fn has_holder(&self) -> bool {
        self.holder.is_some()
    }

    pub fn are_of_use(&self) -> bool {
        !self.parts.is_empty() && self.holder.is_none_or(Process::is_running)
    }

    /// Whether they cover every part of the call. If so, the pass for the call itself is used up.
    pub fn spend_on(&mut self, claim: &Claim, salt: &Salt) -> bool {
        let is_held = match self.holder {
            Some(holder) => claim.lineage.contains(&holder),
            None => !claim.lineage.is_empty(),
        };
        if !is_held || self.gate != claim.gate || claim.parts.is_empty() {
            return false;
        }
        let mut chosen = Vec::new();
        for part in claim.parts {
            let part = if self.is_salted { salt.part(part) } else { part.clone() };
            let Some(at) = self.find(&part, &chosen) else { return false };
            chosen.push(at);
        }
        let mut used_up = Vec::new();
        for (at, part) in chosen.into_iter().zip(claim.parts) {
            if part.depth == 0 {
                used_up.push(at);
            } else {
                self.parts[at].depth -= 1;
            }
        }
        used_up.sort();
        for at in used_up.into_iter().rev() {
            self.parts.remove(at);
        }
        true
    }

    /// The first pass that covers `part` and is not taken.
    fn find(&self, part: &Part, taken: &[usize]) -> Option<usize> {
        let fits = |pass: &Part| pass.covers(part) && (part.depth == 0 || pass.depth > 0);
        (0..self.parts.len()).find(|at| !taken.contains(at) && fits(&self.parts[*at]))
    }
}

/// The passes for a command that was left to the agent's own prompt. They are never stored: the user may decline, so
/// whoever holds them drops them when the agent shows its next command.
pub struct Referral(Passes);

impl Referral {
    pub(super) fn of(ask: &Ask) -> Referral {
        Referral(Passes::left_by(&Claim::of(ask), &Salt::none()))
    }

    pub fn spend_on(&mut self, ask: &Ask) -> bool {
        self.0.spend_on(&Claim::of(ask), &Salt::none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(pid: u32) -> Process {
        serde_json::from_value(serde_json::json!({"pid": pid, "started": 1})).unwrap()
    }

    /// Each word is a program, after one `>` for each wrapper around it.
    fn parts(text: &str) -> Vec<Part> {
        let part = |word: &str| Part {
            words: vec![Some(word.trim_start_matches('>').to_owned())],
            dir: None,
            is_shell: false,
            depth: word.matches('>').count(),
            effects: Vec::new(),
        };
        text.split_whitespace().map(part).collect()
    }

    fn salt() -> Salt {
        Salt::of_store(tempfile::tempdir().unwrap().path()).unwrap()
    }

    #[test]
    fn each_inner_command_passes_once() {
        let salt = salt();
        let wrapper = Some(process(1));
        let hook = None;
        for (holder, approved, calls, expected) in [
            (wrapper, ">a >b", &["b", "a", "a"][..], &[true, true, false][..]),
            (wrapper, ">a >a", &["a", "a", "a"], &[true, true, false]),
            (wrapper, "a", &["a"], &[false]),
            (wrapper, ">a", &["b", "", ">a", "a"], &[false, false, false, true]),
            (wrapper, ">>a", &[">a", ">a", "a"], &[true, false, true]),
            (wrapper, ">>a", &[">a >b", ">a >a", ">a"], &[false, false, true]),
            (hook, "a", &[">a", ">a", ">a", ">a", "a", "a"], &[true, true, true, false, true, false]),
        ] {
            let mut passes =
                Passes::left_by(&Claim { gate: "/g", holder, lineage: &[], parts: &parts(approved) }, &salt);
            let lineage = &[process(2), process(1)];
            let spend =
                |call: &&str| passes.spend_on(&Claim { gate: "/g", holder, lineage, parts: &parts(call) }, &salt);
            assert_eq!(Vec::from_iter(calls.iter().map(spend)), expected, "{approved}: {calls:?}");
        }
    }

    #[test]
    fn passes_hold_only_in_their_gate_and_under_their_holder() {
        let salt = salt();
        for (holder, gate, lineage, expected) in [
            (Some(process(1)), "/g", &[process(1)][..], true),
            (Some(process(1)), "/other", &[process(1)], false),
            (Some(process(1)), "/g", &[process(2)], false),
            (None, "/g", &[process(2)], true),
            (None, "/g", &[], false),
        ] {
            let mut passes = Passes::left_by(&Claim { gate: "/g", holder, lineage: &[], parts: &parts(">a") }, &salt);
            let claim = Claim { gate, holder: None, lineage, parts: &parts("a") };
            assert_eq!(passes.spend_on(&claim, &salt), expected, "{holder:?} {gate} {lineage:?}");
        }
    }

    #[test]
    fn passes_that_were_stored_without_a_salt_still_hold() {
        let mut passes = Passes { gate: "/g".into(), holder: None, parts: parts("a"), is_salted: false };
        let claim = Claim { gate: "/g", holder: None, lineage: &[process(1)], parts: &parts("a") };
        assert!(passes.spend_on(&claim, &salt()));
        assert!(!passes.are_of_use());
    }
}
