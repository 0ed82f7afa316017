//! Reading the commands that a rule is written with: its subject, its exceptions and its examples.

use super::Matcher;
use super::rule::{Conditions, Rule, Shape, Spelling, Subject};
use crate::analysis::analyse;
use crate::catalog::Side;
use crate::model::{Action, Call, Effect, Entrance, Facts, Finding, Invocation, MCP_PREFIX, Word};
use crate::path::Files;
use crate::pattern;
use crate::rulebook::Rulebook;
use crate::world::World;

fn in_workspace<'c>(book: &'c Rulebook, argv: &'c [String]) -> Call<'c> {
    Call::new(Action::Exec(argv), Some(&book.policy.places.workspace), Entrance::Link)
}

/// A tool that only devices have needs no `adb shell` before it in a rule.
fn facts_about(book: &Rulebook, world: &dyn World, argv: &[String]) -> Facts {
    let program = argv.first().map_or("", String::as_str);
    let is_on_device = book.tool(Side::Host, program).is_none() && book.tool(Side::Device, program).is_some();
    let side = if is_on_device { Side::Device } else { Side::Host };
    analyse(book, &Files::new(world), in_workspace(book, argv), side)
}

/// Parses a rule's command with the catalog.
pub fn spell(book: &Rulebook, world: &dyn World, argv: Vec<String>) -> Result<Spelling, String> {
    let program = argv.first().ok_or("it names no command")?;
    if !pattern::is_literal(program) && !program.starts_with(MCP_PREFIX) {
        return Err("a command's name cannot be a pattern; use an effect rule, or `tools.allow`".into());
    }
    let invocations = facts_about(book, world, &argv).invocations;
    let mut chain = Vec::<Shape>::new();
    let mut next = Some(1);
    while let Some(index) = next {
        let shape = shape_of(&invocations[index]);
        // Every route to a device's command is the same action.
        if let Some(client) = chain.last_mut().filter(|outer| outer.side != shape.side) {
            client.path.truncate(1);
        }
        chain.push(shape);
        let is_wrapped = |inner: &usize| invocations[*inner].is_wrapped && invocations[*inner].parent == Some(index);
        let mut wrapped = (0..invocations.len()).filter(is_wrapped);
        next = wrapped.next();
        if wrapped.next().is_some() {
            return Err("it holds several commands; write a rule for each".into());
        }
    }
    Ok(Spelling { argv, chain })
}

fn shape_of(invocation: &Invocation) -> Shape {
    let texts = |words: &[Word]| Vec::from_iter(words.iter().map(|word| word.text.clone()));
    Shape {
        side: invocation.side,
        path: invocation.path.clone(),
        options: invocation.options.iter().map(|given| (given.names.clone(), texts(&given.values))).collect(),
        operands: texts(&invocation.operands),
    }
}

/// What a rule about `git push` is held against.
#[derive(Clone, Copy, PartialEq)]
pub enum PushReading {
    /// The refs that it updates, as every decision does.
    Refs,
    /// Its words, which the examples in a policy of version 0.1 may rely on.
    Words,
}

/// Whether `rule` takes in the command `argv`, whoever runs it and whenever. An allow rule has to cover all of it.
pub fn takes_in(book: &Rulebook, world: &dyn World, rule: &Rule, argv: &[String], reading: PushReading) -> bool {
    let mut facts = facts_about(book, world, argv);
    if reading == PushReading::Words {
        facts.invocations.iter_mut().for_each(|invocation| invocation.push = None);
    }
    let Conditions { devices, packages, targets, is_exact, .. } = rule.conditions.clone();
    let conditions = Conditions { devices, packages, targets, is_exact, ..Conditions::default() };
    let rule = &Rule { conditions, ..rule.clone() };
    let matcher = Matcher::of_one(book, world, in_workspace(book, argv), &facts, rule);
    let is_borne_on = |finding: &Finding| matcher.bears_on(rule, finding);
    let is_routine = |finding: &Finding| {
        matches!(finding.effect, Effect::Read | Effect::DeviceRead | Effect::NetListed | Effect::Write)
    };
    let needs_all = rule.allows() && matches!(rule.subject, Subject::Command(_));
    facts.findings.iter().any(is_borne_on)
        && (!needs_all || facts.findings.iter().all(|finding| is_routine(finding) || is_borne_on(finding)))
}
