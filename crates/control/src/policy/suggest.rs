//! Rules that would have let stopped calls through.

use std::collections::BTreeMap;

use anyhow::Result;
use shimgate_compile::{Compiled, Source};
use shimgate_engine::{
    Action, CANARY, Call, Decision, Effect, Entrance, Layer, MCP_PREFIX, Part, Stake, ToolUse, Usage, judge, pattern,
    text,
};
use shimgate_gate::Machine;
use shimgate_gate::event::Event;
use shimgate_gate::explain::{self, shown};
use toml_edit::Table;

use super::edit;
use crate::logs::{self, Chain, Record, Warn};
use crate::spec::PolicySpec;
use crate::{BUILTIN, runs};

/// A call that was stopped.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Stopped {
    pub argv: Vec<String>,
    pub kind: Kind,
    pub cwd: String,
    pub serial: Option<String>,
    /// Those of its run. It is empty if the log does not hold that run's start.
    pub workspaces: Vec<String>,
}

/// What the words of a stopped call are.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Command,
    /// A hook was shown the last of them, as shell text.
    Line,
    Tool(Usage),
    /// The second of them is a host or a socket that a process connected to.
    Connection,
}

/// The rules that allow exactly this call, or why no rule would let it through.
pub fn narrowest_rules(policy_spec: &PolicySpec, call: &Stopped) -> Result<Result<Vec<Table>, String>> {
    if call.argv.iter().any(|word| word.contains("[redacted]") || *text::to_bytes(word) != *word.as_bytes()) {
        return Ok(Err("part of it is redacted or is not text, so write its rule by hand".into()));
    }
    let decision = decide(&policy_spec.compile(BUILTIN, None)?, call)?;
    // The same words do something else in another directory, unless they only act on a device.
    let is_placed = decision.stakes().any(|stake| !stake.effect.is_on_device());
    let of_command = |argv: &[String], cwd: &str| command_rule(argv, if is_placed { cwd } else { "" }, call);
    let of_part = |part: &Part| {
        let argv: Vec<String> = part.words.iter().cloned().collect::<Option<_>>()?;
        (!argv.is_empty()).then(|| of_command(&argv, part.dir.as_deref().unwrap_or_default()))
    };
    let rules = match call.kind {
        Kind::Command => vec![of_command(&call.argv, &call.cwd)],
        Kind::Line => decision.parts.iter().filter_map(of_part).collect(),
        Kind::Tool(_) if call.argv[0].starts_with(MCP_PREFIX) => vec![of_command(&call.argv, "")],
        Kind::Tool(_) if decision.stakes().any(|stake| is_filter(&stake)) => {
            return Ok(Err("a rule for its filter would hold for a search of any directory".into()));
        }
        Kind::Tool(_) => decision.stakes().map(|stake| effect_rule(&stake)).collect(),
        Kind::Connection => decision.stakes().map(|stake| connection_rule(&stake)).collect(),
    };
    // The rules are tried, since the floor, a layer's deny and the jail all outrank an allow rule.
    let user = policy_spec
        .layers()?
        .pop()
        .filter(|file| file.layer == Layer::User)
        .map_or(String::new(), |file| file.source.text);
    let user = edit::with_rules(&user, &rules)?;
    let tried = match policy_spec.compile_with(Layer::User, &Source::new(policy_spec.user_policy(), &user), true) {
        Ok(compiled) => decide(&compiled, call)?,
        Err(error) => return Ok(Err(format!("{error:#}"))),
    };
    let reason = &tried.reasons[0];
    Ok(if reason.level.stops() {
        Err(format!("no allow rule lifts {} ({}): {}", reason.rule, reason.layer, reason.message))
    } else {
        Ok(rules)
    })
}

/// An empty `cwd` stands for any directory.
fn command_rule(argv: &[String], cwd: &str, call: &Stopped) -> Table {
    let exact: Vec<String> = argv.iter().map(|word| pattern::escape(word)).collect();
    let mut rule = edit::rule([
        ("allow", Some(text::quote_all(&exact))),
        ("directory", (!cwd.is_empty()).then(|| pattern::escape(cwd))),
        ("device", call.serial.as_deref().map(pattern::escape)),
    ]);
    rule["exact"] = toml_edit::value(true);
    rule
}

fn is_filter(stake: &Stake) -> bool {
    stake.effect == Effect::ReadSecret && !stake.target.as_deref().is_some_and(|target| target.starts_with('/'))
}

fn effect_rule(stake: &Stake) -> Table {
    let target = stake.target.as_deref().map(pattern::escape);
    edit::rule([("allow_effect", Some(stake.effect.name().to_owned())), ("target", target)])
}

/// A name is asked about when it is looked up, before any port is known.
fn connection_rule(stake: &Stake) -> Table {
    let mut rule = effect_rule(stake);
    let is_bare_name = |target: &&str| stake.effect == Effect::NetOther && !target.contains(':');
    if let Some(host) = stake.target.as_deref().filter(is_bare_name).map(pattern::escape) {
        rule["target"] = toml_edit::value(toml_edit::Array::from_iter([format!("{host}:*"), host]));
    }
    rule
}

pub(crate) fn decide(compiled: &Compiled, call: &Stopped) -> Result<Decision> {
    let cwd = (!call.cwd.is_empty()).then_some(call.cwd.as_str());
    let decide = |action| Ok(judge(&compiled.open(BUILTIN)?, &Machine, Call::new(action, cwd, Entrance::Link))?);
    match (&call.kind, &call.serial) {
        (Kind::Tool(usage), _) => decide(Action::Tool(&ToolUse { words: call.argv.clone(), usage: usage.clone() })),
        (Kind::Connection, _) => {
            let destination = call.argv.get(1).map_or("", String::as_str);
            decide(Action::Connect(&runs::connection(&compiled.open(BUILTIN)?, destination, &[])?))
        }
        (Kind::Line, _) => decide(Action::Shell(call.argv.last().map_or("", String::as_str))),
        (Kind::Command, None) => decide(Action::Exec(&call.argv)),
        // The device may have been chosen by a variable, which is not logged.
        (Kind::Command, Some(serial)) => {
            decide(Action::Shell(&format!("ANDROID_SERIAL={} {}", text::quote(serial), text::quote_all(&call.argv))))
        }
    }
}

/// Counts how often each call was stopped in `chains`.
pub fn stopped_calls(chains: Vec<Chain>, warn: Warn) -> Result<BTreeMap<Stopped, usize>> {
    let mut counts = BTreeMap::new();
    let mut workspaces = BTreeMap::new();
    for chain in chains {
        logs::read(chain, warn, |record, _| {
            if let Event::Run(run) = &record.event {
                let roots = Vec::from_iter(run.workspaces.iter().map(|root| root.to_string()));
                workspaces.insert(record.columns().run.to_owned(), roots);
            } else if let Some(call) = stopped_call(&record, &workspaces) {
                *counts.entry(call).or_default() += 1;
            }
            Ok(())
        })?;
    }
    Ok(counts)
}

/// `workspaces` are those of each run so far.
fn stopped_call(record: &Record, workspaces: &BTreeMap<String, Vec<String>>) -> Option<Stopped> {
    let Event::Call(call) = &record.event else { return None };
    let is_doctors = call.argv.iter().any(|word| &**word == CANARY);
    if !call.met_a_rule() || call.argv.is_empty() || is_doctors {
        return None;
    }
    let columns = record.columns();
    if call.via.as_ref().is_some_and(|via| *via == Entrance::Network) {
        let argv = columns.argv.iter().take(2).map(|word| word.to_string()).collect();
        let workspaces = workspaces.get(columns.run).cloned().unwrap_or_default();
        return Some(Stopped { argv, kind: Kind::Connection, cwd: columns.cwd.to_owned(), serial: None, workspaces });
    }
    Some(Stopped {
        argv: columns.argv.iter().map(|word| word.to_string()).collect(),
        kind: match &call.tool {
            Some(usage) => Kind::Tool(usage.clone()),
            None if call.via.as_ref().is_some_and(|via| *via == Entrance::Hook) => Kind::Line,
            None => Kind::Command,
        },
        cwd: columns.cwd.to_owned(),
        serial: (!columns.serial.is_empty()).then(|| columns.serial.to_owned()),
        workspaces: workspaces.get(columns.run).cloned().unwrap_or_default(),
    })
}

pub struct Suggestion {
    /// This is TOML: a rule, or a comment that says why there is none.
    pub text: String,
    /// This many stopped calls led to it.
    pub count: usize,
}

/// Gives a suggestion for each call that the policy still stops, the most frequent first.
pub fn for_calls(policy_spec: &PolicySpec, counts: &BTreeMap<Stopped, usize>) -> Result<Vec<Suggestion>> {
    let mut by_workspaces = BTreeMap::new();
    let mut totals = BTreeMap::<String, usize>::new();
    for (call, count) in counts {
        let policy_spec = &policy_spec.for_call(&call.cwd, &call.workspaces);
        if !by_workspaces.contains_key(&policy_spec.workspaces) {
            by_workspaces.insert(policy_spec.workspaces.clone(), policy_spec.compile(BUILTIN, None)?);
        }
        let decision = decide(&by_workspaces[&policy_spec.workspaces], call)?;
        let reason = &decision.reasons[0];
        if !reason.level.stops() {
            continue;
        }
        let text = match narrowest_rules(policy_spec, call)? {
            Ok(rules) => format!("# {}\n{}", shown(&reason.message), String::from_iter(rules.iter().map(edit::render))),
            Err(why) => format!("# {}\n# {}\n", explain::command(&call.argv), shown(&why)),
        };
        *totals.entry(text).or_default() += count;
    }
    let mut suggestions: Vec<_> = totals.into_iter().map(|(text, count)| Suggestion { text, count }).collect();
    suggestions.sort_by_key(|suggestion| std::cmp::Reverse(suggestion.count));
    Ok(suggestions)
}
