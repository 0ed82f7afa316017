//! The answer "generally": one rule in the user layer for the routine that the request is an instance of.

use shimgate_engine::{Effect, Routine, pattern};
use shimgate_gate::approval::Request;
use toml_edit::{Array, Table, value};

use crate::BUILTIN;
use crate::policy::{edit, suggest};
use crate::spec::GateSpec;

pub struct General {
    pub rule: Table,
    /// What it allows, for the prompt.
    pub words: String,
}

/// Nothing unless one routine accounts for all that is asked about.
pub fn rule(spec: &GateSpec, request: &Request) -> Option<General> {
    let compiled = spec.policy_spec.compile(BUILTIN, None).ok()?;
    let book = compiled.open(BUILTIN).ok()?;
    let mut asked = Vec::new();
    for call in super::always::calls(spec, request).ok()? {
        let decision = suggest::decide(&compiled, &call).ok()?;
        for judged in decision.findings.iter().filter(|judged| judged.level.stops()) {
            let host = judged.finding.target_text().filter(|_| judged.finding.effect == Effect::NetOther);
            asked.push((judged.routine?, judged.finding.effect, host.map(String::from)));
        }
    }
    asked.dedup();
    let [(routine, effect, host)] = &asked[..] else { return None };
    let mut rule = edit::rule([
        ("allow_effect", Some(effect.name().to_owned())),
        ("routine", Some(routine.name().to_owned())),
        ("target", host.as_deref().map(pattern::escape)),
    ]);
    if host.is_none() {
        let roots = book.policy.places.workspaces().filter(|root| !root.ends_with(".git")).map(pattern::escape);
        rule["directory"] = value(Array::from_iter(roots.flat_map(|root| [format!("{root}/*"), root])));
    }
    let words = match routine {
        Routine::TopicPush => "pushes of topic branches in this repository",
        Routine::Proposal => "opening and editing pull requests and issues in this repository",
        Routine::Comment => "comments in this repository",
        Routine::PlainFetch => "fetches from this host",
    };
    Some(General { rule, words: words.to_owned() })
}
