//! `gatectl policy suggest`: rules that would have let stopped calls through. It only prints them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use shimgate_compile::Source;
use shimgate_control::BUILTIN;
use shimgate_control::spec::PolicySpec;
use shimgate_engine::{Action, Call, Decision, Entrance, Layer, judge, pattern, text};
use shimgate_gate::Machine;
use shimgate_gate::event::Event;
use shimgate_gate::explain::{self, shown};
use toml_edit::Table;

use super::edit;
use crate::commands::options::PolicyArgs;
use crate::ui::exit;
use crate::{chains, records};

#[derive(clap::Args)]
pub struct Args {
    /// Logs, or directories of logs [default: the one that the gate options name]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    options: PolicyArgs,
}

/// A call that was stopped.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Stopped {
    pub argv: Vec<String>,
    pub cwd: String,
    pub serial: Option<String>,
}

/// The rule that allows exactly this command, or why no rule would let it through.
pub fn narrowest_rule(policy_spec: &PolicySpec, call: &Stopped) -> Result<Result<Table, String>> {
    if call.argv.iter().any(|word| word.contains("[redacted]") || *text::to_bytes(word) != *word.as_bytes()) {
        return Ok(Err("part of it is redacted or is not text, so write its rule by hand".into()));
    }
    let exact: Vec<String> = call.argv.iter().map(|word| pattern::escape(word)).collect();
    let decision = decide(&policy_spec.compile(BUILTIN, None)?, call)?;
    // The same words do something else in another directory, unless they only act on a device.
    let is_placed = !call.cwd.is_empty() && decision.stakes().any(|stake| !stake.effect.is_on_device());
    let mut rule = edit::rule([
        ("allow", Some(text::quote_all(&exact))),
        ("directory", is_placed.then(|| pattern::escape(&call.cwd))),
        ("device", call.serial.as_deref().map(pattern::escape)),
    ]);
    rule["exact"] = toml_edit::value(true);
    // Tried, since the floor, a layer's deny and the jail all outrank an allow rule.
    let user = policy_spec
        .layers()?
        .pop()
        .filter(|file| file.layer == Layer::User)
        .map_or(String::new(), |file| file.source.text);
    let user = edit::with_rules(&user, std::slice::from_ref(&rule))?;
    let tried = match policy_spec.compile_with(Layer::User, &Source::new("the suggested rule", &user), true) {
        Ok(compiled) => decide(&compiled, call)?,
        Err(error) => return Ok(Err(format!("{error:#}"))),
    };
    let reason = &tried.reasons[0];
    Ok(if reason.level.stops() {
        Err(format!("no allow rule lifts {} ({}): {}", reason.rule, reason.layer, reason.message))
    } else {
        Ok(rule)
    })
}

fn decide(compiled: &shimgate_compile::Compiled, call: &Stopped) -> Result<Decision> {
    // The device may have been chosen by a variable, which is not logged.
    let line = call
        .serial
        .as_ref()
        .map(|serial| format!("ANDROID_SERIAL={} {}", text::quote(serial), text::quote_all(&call.argv)));
    let input = line.as_deref().map_or(Action::Exec(&call.argv), Action::Shell);
    Ok(judge(
        &compiled.open(BUILTIN)?,
        &Machine,
        Call::new(input, Some(call.cwd.as_str()).filter(|cwd| !cwd.is_empty()), Entrance::Link),
    )?)
}

pub fn run(mut args: Args) -> Result<u8> {
    let policy_spec = args.options.policy_spec()?;
    let mut out = io::stdout().lock();
    let (current, mut stopped) = (policy_spec.compile(BUILTIN, None)?, BTreeMap::<Stopped, usize>::new());
    args.logs.extend(args.options.audit_log.clone().filter(|_| args.logs.is_empty()));
    for chain in chains::find(&args.logs, policy_spec.key.is_some())? {
        records::read(chain, |record, _| {
            if let Event::Call(call) = &record.event
                && call.met_a_rule()
                && !call.argv.is_empty()
            {
                let columns = record.columns();
                let argv = columns.argv.iter().map(|word| word.to_string()).collect();
                let serial = (!columns.serial.is_empty()).then(|| columns.serial.to_owned());
                *stopped.entry(Stopped { argv, cwd: columns.cwd.to_owned(), serial }).or_default() += 1;
            }
            Ok(())
        })?;
    }
    let mut suggestions = BTreeMap::<String, usize>::new();
    for (call, count) in stopped {
        let decision = decide(&current, &call)?;
        if decision.reasons[0].level.stops() {
            let text = match narrowest_rule(&policy_spec, &call)? {
                Ok(rule) => format!("# {}\n{}", shown(&decision.reasons[0].message), edit::render(&rule)),
                Err(why) => format!("# {}\n# {}\n", explain::command(&call.argv), shown(&why)),
            };
            *suggestions.entry(text).or_default() += count;
        }
    }
    let mut suggestions = Vec::from_iter(suggestions);
    suggestions.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    suggestions.iter().try_for_each(|(text, count)| writeln!(out, "# Stopped {count} time(s).\n{text}"))?;
    if suggestions.is_empty() {
        writeln!(out, "# The log holds no call that this policy stops.")?;
    }
    Ok(exit::OK)
}
