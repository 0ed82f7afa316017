//! One action, one question: an approved wrapper leaves a pass for each command inside it.

use serde::{Deserialize, Serialize};
use shimgate_engine::Part;

use super::Ask;
use super::salt::Salt;
use crate::process::Process;

/// The shells and sandbox helpers that an agent may put around a command line after its hook has seen it.
const AGENT_WRAPPERS: usize = 3;

#[derive(Serialize, Deserialize)]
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

impl Passes {
    pub fn left_by(ask: &Ask, salt: &Salt) -> Option<Passes> {
        let inner = |part: &Part| {
            let depth = if ask.holder.is_some() { part.depth.checked_sub(1)? } else { part.depth + AGENT_WRAPPERS };
            Some(Part { depth, ..salt.part(part) })
        };
        let parts = ask.parts.iter().filter_map(inner).collect();
        let passes = Passes { gate: ask.request.gate.0.clone(), holder: ask.holder, parts, is_salted: true };
        passes.are_of_use().then_some(passes)
    }

    pub fn are_of_use(&self) -> bool {
        !self.parts.is_empty() && self.holder.is_none_or(Process::is_running)
    }

    /// Whether they cover every part of the call. If so, its own pass is used up.
    pub fn spend_on(&mut self, ask: &Ask, salt: &Salt) -> bool {
        let is_held = self.holder.map_or(!ask.lineage.is_empty(), |holder| ask.lineage.contains(&holder));
        if !is_held || self.gate != ask.request.gate.0 || ask.parts.is_empty() {
            return false;
        }
        let mut used = Vec::new();
        for part in &ask.parts {
            let part = &if self.is_salted { salt.part(part) } else { part.clone() };
            let fits = |at: &usize| {
                !used.contains(at) && self.parts[*at].covers(part) && (part.depth == 0 || self.parts[*at].depth > 0)
            };
            let Some(at) = (0..self.parts.len()).find(fits) else { return false };
            used.push(at);
        }
        let mut used: Vec<_> = used.into_iter().zip(&ask.parts).collect();
        used.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        for (at, part) in used {
            if part.depth == 0 {
                self.parts.remove(at);
            } else {
                self.parts[at].depth -= 1;
            }
        }
        true
    }
}
