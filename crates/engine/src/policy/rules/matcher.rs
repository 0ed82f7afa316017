//! Finds the rules that bear on each finding of one call.

use std::collections::BTreeMap;

use super::rule::{Rule, Shape, Spelling, Subject};
use super::{Certainty, conditions, filing, shape};
use crate::analysis::{Push, analyse};
use crate::catalog::Side;
use crate::model::{Action, Call, Effect, Facts, Finding, Word};
use crate::path::{Files, is_listed};
use crate::pattern;
use crate::rulebook::Rulebook;
use crate::world::World;

pub(in crate::policy) struct Matcher<'m> {
    book: &'m Rulebook<'m>,
    world: &'m dyn World,
    call: Call<'m>,
    facts: &'m Facts,
    matched: Vec<Matched>,
    /// The effect rules that have been looked up.
    by_effect: BTreeMap<Occasion, Vec<Rule>>,
}

/// A command rule whose command is in the call.
struct Matched {
    rule: Rule,
    /// The invocations that it matched, innermost first.
    invocations: Vec<usize>,
    /// For an allow rule, the findings of the command that it spells.
    spelled: Vec<Finding>,
}

/// All that decides which effect rules are candidates for a finding.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Occasion {
    effect: Effect,
    package: Option<String>,
    invocation: usize,
}

impl<'m> Matcher<'m> {
    /// For all of the policy's rules.
    pub fn new(book: &'m Rulebook<'m>, world: &'m dyn World, call: Call<'m>, facts: &'m Facts) -> Matcher<'m> {
        let mut matcher = Matcher { book, world, call, facts, matched: Vec::new(), by_effect: BTreeMap::new() };
        if book.policy.has_rules {
            (0..facts.invocations.len()).for_each(|index| matcher.consider_filed(index));
        }
        matcher
    }

    /// For [`Matcher::bears_on`] with this one rule.
    pub(super) fn of_one(
        book: &'m Rulebook<'m>,
        world: &'m dyn World,
        call: Call<'m>,
        facts: &'m Facts,
        rule: &Rule,
    ) -> Matcher<'m> {
        let mut matcher = Matcher { book, world, call, facts, matched: Vec::new(), by_effect: BTreeMap::new() };
        (0..facts.invocations.len()).for_each(|index| matcher.consider(rule.clone(), index));
        matcher
    }

    /// Tries the rules about the invocation's tool, and about each of its subcommands.
    fn consider_filed(&mut self, index: usize) {
        let invocation = &self.facts.invocations[index];
        let pushed = invocation.push.as_ref().map(Push::words).unwrap_or_default();
        for length in 1..=invocation.path.len() {
            let (path, subcommands) = invocation.path.split_at(length);
            let subcommands = Vec::from_iter(subcommands.iter().map(Word::literal));
            let words = subcommands.iter().chain(&invocation.operands).chain(&pushed);
            for rule in filing::candidates(self.book, &filing::command_group(invocation.side, path), words) {
                self.consider(rule, index);
            }
        }
    }

    fn consider(&mut self, rule: Rule, index: usize) {
        let Subject::Command(spelling) = &rule.subject else { return };
        let Some(invocations) = self.chain(spelling, index, Certainty::needed_by(&rule)) else { return };
        let has_no_more = |(shape, &index): (&Shape, &usize)| {
            let invocation = &self.facts.invocations[index];
            invocation.options.len() == shape.options.len() && invocation.operands.len() == shape.operands.len()
        };
        if rule.conditions.is_exact && !spelling.chain.iter().rev().zip(&invocations).all(has_no_more) {
            return;
        }
        let spelled = if rule.allows() { self.findings_of(spelling) } else { Vec::new() };
        self.matched.push(Matched { rule, invocations, spelled });
    }

    /// What the rule's own command would do in the call's place.
    fn findings_of(&self, spelling: &Spelling) -> Vec<Finding> {
        let call = Call { action: Action::Exec(&spelling.argv), ..self.call };
        analyse(self.book, &Files::new(self.world), call, spelling.chain[0].side).findings
    }

    /// The rules that bear on `finding`.
    pub fn rules(&mut self, finding: &Finding) -> Vec<&Rule> {
        if !self.book.policy.has_rules {
            return Vec::new();
        }
        let Finding { effect, invocation, .. } = *finding;
        let occasion = Occasion { effect, package: finding.package.as_ref().map(|word| word.text.clone()), invocation };
        self.by_effect.entry(occasion.clone()).or_insert_with(|| {
            let by_device = filing::candidates(
                self.book,
                &filing::device_group(effect),
                &self.facts.invocations[invocation].serial,
            );
            let by_package = filing::candidates(self.book, &filing::package_group(effect), &finding.package);
            [by_device, by_package].concat()
        });
        let by_command =
            self.matched.iter().filter(|matched| self.covers(matched, finding)).map(|matched| &matched.rule);
        by_command.chain(&self.by_effect[&occasion]).filter(|rule| self.applies(rule, finding)).collect()
    }

    pub(super) fn bears_on(&self, rule: &Rule, finding: &Finding) -> bool {
        let is_its_subject = match rule.subject {
            Subject::Effect(effect) => effect == finding.effect,
            Subject::Command(_) => self.matched.iter().any(|matched| self.covers(matched, finding)),
        };
        is_its_subject && self.applies(rule, finding)
    }

    /// Whether the rule's conditions hold, and none of its exceptions does.
    fn applies(&self, rule: &Rule, finding: &Finding) -> bool {
        let certainty = Certainty::needed_by(rule);
        let is_excepted = |exception| {
            let mut around = self.facts.ancestry(finding.invocation);
            around.any(|index| self.chain(exception, index, certainty.opposite()).is_some())
        };
        conditions::hold_of_finding(&rule.conditions, self.facts, finding, certainty)
            && conditions::hold_of_origin(&rule.conditions, self.call)
            && conditions::hold_of_caller(&rule.conditions, self.world)
            && !rule.except.iter().any(is_excepted)
    }

    /// A rule that stops a command stops all that it does. An allow rule only lifts what its own command would do too.
    fn covers(&self, matched: &Matched, finding: &Finding) -> bool {
        let Subject::Command(spelling) = &matched.rule.subject else { return false };
        let is_inside = self.facts.ancestry(finding.invocation).any(|index| index == matched.invocations[0]);
        if !matched.rule.allows() {
            return is_inside;
        }
        let is_of_match = is_inside || matched.invocations.contains(&finding.invocation);
        is_of_match && matched.spelled.iter().any(|spelled| vouches(spelled, spelling.innermost(), finding))
    }

    /// Matches the innermost command of `spelling` at `index`, and each outer one further up.
    fn chain(&self, spelling: &Spelling, index: usize, certainty: Certainty) -> Option<Vec<usize>> {
        let workspace = &self.book.policy.places.workspace;
        let fits =
            |shape: &Shape, index: usize| shape::fits(shape, &self.facts.invocations[index], certainty, workspace);
        let (innermost, outer) = spelling.chain.split_last()?;
        if !fits(innermost, index) {
            return None;
        }
        let mut matched = vec![index];
        let mut above = self.facts.ancestry(index).skip(1);
        for shape in outer.iter().rev() {
            // A rule that stops a device's command stops it through either client.
            let is_moot =
                certainty == Certainty::Possible && innermost.side == Side::Device && self.is_bare_client(shape);
            if !is_moot {
                matched.push(above.find(|&index| fits(shape, index))?);
            }
        }
        Some(matched)
    }

    fn is_bare_client(&self, shape: &Shape) -> bool {
        shape.side == Side::Host
            && shape.options.is_empty()
            && is_listed(&self.book.programs().device_clients, &shape.path[0])
    }
}

/// Whether `spelled`, a finding of an allow rule's own command, accounts for `finding`.
fn vouches(spelled: &Finding, shape: &Shape, finding: &Finding) -> bool {
    spelled.effect == finding.effect
        && spelled.cause() == finding.cause()
        && !finding.cause().is_configuration()
        && finding.explanation.triggers.iter().all(|trigger| spelled.explanation.triggers.contains(trigger))
        && finding.marks.iter().all(|mark| spelled.marks.has(mark))
        && covers_target(spelled, shape, finding)
}

fn covers_target(spelled: &Finding, shape: &Shape, finding: &Finding) -> bool {
    let Some(wanted) = spelled.target_text() else { return true };
    let Some(target) = finding.target_text() else { return false };
    let port = target.strip_prefix(&*wanted).and_then(|rest| rest.strip_prefix(':'));
    let names_no_target = shape.operands.is_empty() && shape.options.iter().all(|(_, values)| values.is_empty());
    pattern::matches(&wanted, &target)
        || port.is_some_and(|port| port.parse::<u16>().is_ok())
        || names_no_target && finding.effect != Effect::Unknown
}
