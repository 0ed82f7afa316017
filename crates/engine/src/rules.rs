//! A layer's rules: how they are filed in the policy's table, and whether one bears on a command.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::analysis::{Action, Analysis, Call, Entrance, Invocation};
use crate::catalog::Side;
use crate::decision::{Cause, Finding};
use crate::effect::{Effect, Level};
use crate::language::git::Push;
use crate::policy::{Conditions, Rule, Shape, Spelling, Subject};
use crate::rulebook::Rulebook;
use crate::table::TableBuilder;
use crate::word::Word;
use crate::world::World;
use crate::{path, pattern, push_rules};

/// The rules about one command or one effect. Those that need a literal word are filed apart, under that word.
#[derive(Default, Serialize, Deserialize)]
struct Group {
    general: Vec<Rule>,
    has_filed: bool,
}

fn command_group(side: Side, path: &[String]) -> String {
    format!("rule/{}", side.key(&path.join(" ")))
}

/// `by` names the condition that the rules are filed by.
fn effect_group(effect: Effect, by: &str) -> String {
    format!("rule/{effect}/{by}")
}

/// What a word is filed under, the same however a path is spelled.
fn filing_word(word: &str) -> String {
    // A refspec is filed by its destination.
    path::name(&path::lexical(word)).rsplit(':').next().unwrap_or_default().trim_start_matches('+').to_owned()
}

/// Files `rules` so that a call decodes only those that could match it.
pub fn file(rules: Vec<Rule>, table: &mut TableBuilder) {
    let (mut groups, mut filed) = (BTreeMap::<String, Group>::new(), BTreeMap::<String, Vec<Rule>>::new());
    for rule in rules {
        let is_plain =
            |word: &&String| pattern::is_literal(word) && !word.starts_with('!') && !filing_word(word).starts_with('.');
        let (group, word) = match &rule.subject {
            Subject::Command(Spelling { chain, .. }) => {
                let leaf = &chain[chain.len() - 1];
                (command_group(leaf.side, &leaf.path), leaf.operands.iter().rfind(is_plain))
            }
            Subject::Effect(effect) => {
                let Conditions { packages, devices, .. } = &rule.conditions;
                match packages.iter().find(is_plain).filter(|_| packages.len() == 1) {
                    Some(package) => (effect_group(*effect, "package"), Some(package)),
                    None => {
                        (effect_group(*effect, "device"), devices.iter().find(is_plain).filter(|_| devices.len() == 1))
                    }
                }
            }
        };
        match word.map(|word| filing_word(word)) {
            Some(word) => {
                filed.entry(format!("{group}\0{word}")).or_default().push(rule.clone());
                filed.entry(format!("{group}\0\0")).or_default().push(rule);
                groups.entry(group).or_default().has_filed = true;
            }
            None => groups.entry(group).or_default().general.push(rule),
        }
    }
    groups.into_iter().for_each(|(key, group)| table.insert(key, &group));
    filed.into_iter().for_each(|(key, rules)| table.insert(key, &rules));
}

fn candidates<'w>(book: &Rulebook, group: &str, words: impl Iterator<Item = &'w Word>) -> Vec<Rule> {
    let Some(Group { mut general, has_filed }) = book.own(group) else { return Vec::new() };
    if has_filed {
        let key =
            |word: &Word| Some(filing_word(&word.text)).filter(|key| word.is_literal() && key != "." && key != "..");
        let mut keys = words.map(key).collect::<Option<Vec<_>>>().unwrap_or(vec!["\0".into()]);
        keys.sort();
        keys.dedup();
        general.extend(keys.iter().filter_map(|key| book.own::<Vec<Rule>>(&format!("{group}\0{key}"))).flatten());
    }
    general
}

/// Whether a layer has a rule about the host's tool `name`.
pub fn names_tool(book: &Rulebook, name: &str) -> bool {
    book.policy.has_rules && book.own::<Group>(&command_group(Side::Host, &[name.to_owned()])).is_some()
}

/// Parses a rule's command with the catalog.
pub fn spell(book: &Rulebook, world: &dyn World, argv: Vec<String>) -> Result<Spelling, String> {
    let program = argv.first().ok_or("it names no command")?;
    if !pattern::is_literal(program) {
        return Err("a command's name cannot be a pattern; use an effect rule, or `tools.allow`".into());
    }
    let call = Call::new(Action::Exec(&argv), Some(&book.policy.places.workspace), Entrance::Link);
    let analysis = Analysis::of(book, world, call, side_of(book, program));
    let inner =
        |&outer: &usize| analysis.invocations.iter().position(|inner| inner.parent == Some(outer) && inner.is_wrapped);
    let chain: Vec<usize> = std::iter::successors(Some(1), inner).collect();
    let is_beside = |(at, other): (usize, &Invocation)| {
        other.is_wrapped && !chain.contains(&at) && other.parent.is_some_and(|parent| chain.contains(&parent))
    };
    if analysis.invocations.iter().enumerate().any(is_beside) {
        return Err("it holds several commands; write a rule for each".into());
    }
    let texts = |words: &[Word]| words.iter().map(|word| word.text.clone()).collect::<Vec<_>>();
    let shape = |invocation: &Invocation| Shape {
        side: invocation.side,
        path: invocation.path.clone(),
        options: invocation.options.iter().map(|(names, values)| (names.clone(), texts(values))).collect(),
        operands: texts(&invocation.operands),
    };
    let mut chain: Vec<Shape> = chain.iter().map(|&at| shape(&analysis.invocations[at])).collect();
    // Every route to a device's command is the same action.
    for at in 1..chain.len() {
        if chain[at].side != chain[at - 1].side {
            chain[at - 1].path.truncate(1);
        }
    }
    Ok(Spelling { argv, chain })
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
    let call = Call::new(Action::Exec(argv), Some(&book.policy.places.workspace), Entrance::Link);
    let mut analysis = Analysis::of(book, world, call, side_of(book, argv.first().map_or("", String::as_str)));
    if reading == PushReading::Words {
        analysis.invocations.iter_mut().for_each(|invocation| invocation.push = None);
    }
    let mut matcher = Matcher { analysis: &analysis, call, matched: Vec::new(), by_effect: BTreeMap::new() };
    let Conditions { devices, packages, targets, is_exact, .. } = rule.conditions.clone();
    let rule = Rule {
        conditions: Conditions { devices, packages, targets, is_exact, ..Conditions::default() },
        ..rule.clone()
    };
    (0..analysis.invocations.len()).for_each(|at| matcher.consider(rule.clone(), at));
    let bears = |finding: &Finding| {
        let is_subject = matches!(rule.subject, Subject::Effect(effect) if effect == finding.effect);
        (is_subject || matcher.matched.iter().any(|matched| matcher.covers(matched, finding)))
            && matcher.applies(&rule, finding)
    };
    let is_routine = |finding: &Finding| {
        matches!(finding.effect, Effect::Read | Effect::DeviceRead | Effect::NetListed | Effect::Write)
    };
    let needs_all = rule.level == Level::Run && matches!(rule.subject, Subject::Command(_));
    analysis.findings.iter().any(bears)
        && (!needs_all || analysis.findings.iter().all(|finding| is_routine(finding) || bears(finding)))
}

/// A tool that only devices have needs no `adb shell` before it in a rule.
fn side_of(book: &Rulebook, program: &str) -> Side {
    let is_on_device = book.tool(Side::Host, program).is_none() && book.tool(Side::Device, program).is_some();
    if is_on_device { Side::Device } else { Side::Host }
}

/// The rules that could bear on the findings of one analysis.
pub(crate) struct Matcher<'m, 'a> {
    analysis: &'m Analysis<'a>,
    call: Call<'m>,
    /// Each command rule that matches, with the invocations that it matched, innermost first.
    matched: Vec<Matched>,
    by_effect: BTreeMap<(Effect, Option<String>, usize), Vec<Rule>>,
}

struct Matched {
    rule: Rule,
    invocations: Vec<usize>,
    /// For an allow rule, the effects of the command that it spells.
    spelled: Vec<Finding>,
}

impl<'m, 'a> Matcher<'m, 'a> {
    pub fn new(analysis: &'m Analysis<'a>, call: Call<'m>) -> Matcher<'m, 'a> {
        let mut matcher = Matcher { analysis, call, matched: Vec::new(), by_effect: BTreeMap::new() };
        for (at, invocation) in analysis.invocations.iter().enumerate().filter(|_| analysis.book.policy.has_rules) {
            for length in 1..=invocation.path.len() {
                let subcommands: Vec<Word> = invocation.path[length..].iter().map(Word::literal).collect();
                let group = command_group(invocation.side, &invocation.path[..length]);
                let pushed = invocation.push.as_ref().map(Push::words).unwrap_or_default();
                let words = subcommands.iter().chain(&invocation.operands).chain(&pushed);
                for rule in candidates(analysis.book, &group, words) {
                    matcher.consider(rule, at);
                }
            }
        }
        matcher
    }

    fn consider(&mut self, rule: Rule, at: usize) {
        let Subject::Command(spelling) = &rule.subject else { return };
        let allows = rule.level == Level::Run;
        let Some(invocations) = self.chain(spelling, at, allows) else { return };
        let has_no_more = |(shape, &at): (&Shape, &usize)| {
            let own = &self.analysis.invocations[at];
            (own.options.len(), own.operands.len()) == (shape.options.len(), shape.operands.len())
        };
        if rule.conditions.is_exact && !spelling.chain.iter().rev().zip(&invocations).all(has_no_more) {
            return;
        }
        let call = Call { action: Action::Exec(&spelling.argv), ..self.call };
        let spell = || Analysis::of(self.analysis.book, self.analysis.world, call, spelling.chain[0].side).findings;
        self.matched.push(Matched { spelled: if allows { spell() } else { Vec::new() }, invocations, rule });
    }

    /// The rules that bear on `finding`.
    pub fn rules(&mut self, finding: &Finding) -> Vec<&Rule> {
        let analysis = self.analysis;
        if !analysis.book.policy.has_rules {
            return Vec::new();
        }
        let serial = analysis.invocations[finding.invocation].serial.as_ref();
        let key = (finding.effect, finding.package().map(str::to_owned), finding.invocation);
        let filed =
            |by, word: Option<&Word>| candidates(analysis.book, &effect_group(finding.effect, by), word.into_iter());
        self.by_effect
            .entry(key.clone())
            .or_insert_with(|| [filed("device", serial), filed("package", finding.package.as_ref())].concat());

        let commands = self.matched.iter().filter(|matched| self.covers(matched, finding)).map(|matched| &matched.rule);
        commands.chain(&self.by_effect[&key]).filter(|rule| self.applies(rule, finding)).collect()
    }

    fn applies(&self, rule: &Rule, finding: &Finding) -> bool {
        let allows = rule.level == Level::Run;
        let serial = self.analysis.invocations[finding.invocation].serial.as_ref();
        let is_excepted =
            |spelling| self.ancestry(finding.invocation).any(|at| self.chain(spelling, at, !allows).is_some());
        let mut on_host = self
            .ancestry(finding.invocation)
            .map(|at| &self.analysis.invocations[at])
            .filter(|own| own.side == Side::Host);
        let directories = &rule.conditions.directories;
        let start = on_host.next().and_then(|own| own.start.as_ref());
        (directories.is_empty() || start.map_or(!allows, |start| pattern::matches_any(directories, start)))
            && holds(&rule.conditions, self.analysis.world, serial, finding, allows)
            && !rule.except.iter().any(is_excepted)
    }

    fn ancestry(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(at), |&at| self.analysis.invocations[at].parent)
    }

    /// An allow rule vouches only for effects that the command it spells has too.
    fn covers(&self, matched: &Matched, finding: &Finding) -> bool {
        let is_inside = self.ancestry(finding.invocation).any(|at| at == matched.invocations[0]);
        let Subject::Command(Spelling { chain, .. }) = &matched.rule.subject else { return false };
        if matched.rule.level != Level::Run {
            return is_inside;
        }
        let leaf = &chain[chain.len() - 1];
        let names_no_target = leaf.operands.is_empty() && leaf.options.iter().all(|(_, values)| values.is_empty());
        let vouches = |own: &Finding| {
            let same_target = match (&own.target, &finding.target) {
                (Some(own), Some(target)) => {
                    let is_port_of_own = target
                        .strip_prefix(own.as_str())
                        .and_then(|rest| rest.strip_prefix(':')?.parse::<u16>().ok())
                        .is_some();
                    pattern::matches(own, target)
                        || is_port_of_own
                        || names_no_target && finding.effect != Effect::Unknown
                }
                (own, _) => own.is_none(),
            };
            let is_spelled = |cause: &Cause| *cause != Cause::Configuration && own.causes.contains(cause);
            own.effect == finding.effect
                && own.reason == finding.reason
                && finding.causes.iter().all(is_spelled)
                && own.marks.union(finding.marks) == own.marks
                && same_target
        };
        (is_inside || matched.invocations.contains(&finding.invocation)) && matched.spelled.iter().any(vouches)
    }

    /// Matches the innermost command of `spelling` at `at`, and each outer one further up.
    fn chain(&self, spelling: &Spelling, at: usize, surely: bool) -> Option<Vec<usize>> {
        let fits = |shape: &Shape, at: usize| {
            fits(shape, &self.analysis.invocations[at], surely, &self.analysis.book.policy.places.workspace)
        };
        let (leaf, outer) = spelling.chain.split_last().filter(|(leaf, _)| fits(leaf, at))?;
        let mut above = self.ancestry(at).skip(1);
        // A rule that stops a device's command stops it through either client.
        let is_moot = |shape: &&Shape| {
            !surely
                && shape.side != leaf.side
                && shape.options.is_empty()
                && matches!(&shape.path[0][..], "adb" | "hdc")
        };
        let outer = outer.iter().rev().filter(|shape| !is_moot(shape)).map(|shape| above.find(|&at| fits(shape, at)));
        std::iter::once(Some(at)).chain(outer).collect()
    }
}

/// With `surely`, every operand has to be one that the shape spells. Otherwise it is enough that those are there.
fn fits(shape: &Shape, invocation: &Invocation, surely: bool, workspace: &str) -> bool {
    let Some(subcommands) = invocation.path.strip_prefix(&shape.path[..]).filter(|_| shape.side == invocation.side)
    else {
        return false;
    };
    let root = if shape.side == Side::Host { workspace } else { "/" };
    let word_fits = |own: &String, word: &Word| {
        let as_paths = invocation.dir.as_ref().filter(|_| !own.starts_with('*')).map(|dir| {
            (path::lexical(&path::join(root, own)), word.part(&path::lexical(&path::join(dir, &word.text))))
        });
        // On the host an unread word meets the gate later, with its real value.
        if !surely {
            let could = |own: &str, word: &Word| {
                word.could_match(own) && (!word.is_unread() || shape.side == Side::Device || own == "*")
            };
            return could(own, word) || as_paths.is_some_and(|(own, word)| could(&own, &word));
        }
        if word.is_unread() && shape.side == Side::Host {
            return pattern::matches(own, &word.text);
        }
        // A wildcard stretches over neither a `..` nor the colon that would give a refspec another destination.
        let count = |text: &str, part: &str| text.matches(part).count();
        let stays =
            count(&word.text, "../") <= count(own, "../") && !word.text.ends_with("/..") || pattern::is_literal(own);
        let keeps_colons = own == "*" || own.contains("://") || count(&word.text, ":") <= count(own, ":");
        keeps_colons
            && (stays && word.surely_matches(own) || as_paths.is_some_and(|(own, word)| word.surely_matches(&own)))
    };
    let has_option = |(names, values): &(String, Vec<String>)| {
        let mut given = invocation.options.iter().filter(|(own, _)| own == names).map(|(_, words)| words).peekable();
        let same =
            |words: &Vec<Word>, values: &Vec<String>| values.iter().zip(words).all(|(own, word)| word_fits(own, word));
        let is_spelled =
            |words: &Vec<Word>| shape.options.iter().any(|(own, values)| own == names && same(words, values));
        given.clone().any(|words| same(words, values)) && (!surely || given.all(is_spelled))
    };
    let subcommands: Vec<Word> = subcommands.iter().map(Word::literal).collect();
    let mut words = subcommands.iter().chain(&invocation.operands);
    let push = invocation.push.as_ref().filter(|_| shape.path == invocation.path && !shape.operands.is_empty());
    let operands_fit = if let Some(push) = push.filter(|_| surely) {
        match &shape.operands[..] {
            [any] if any == "*" => true,
            [remote] => word_fits(remote, &push.remote) && invocation.operands.len() <= 1,
            [remote, refspecs @ ..] => {
                word_fits(remote, &push.remote) && push_rules::surely_fits(shape, refspecs, push)
            }
            [] => true,
        }
    } else if push.is_some_and(|push| push_rules::may_fit(shape, push, word_fits)) {
        true
    } else if surely && !shape.operands.is_empty() {
        let (open, fixed) = shape
            .operands
            .split_last()
            .filter(|(last, _)| *last == "*")
            .map_or((false, &shape.operands[..]), |(_, fixed)| (true, fixed));
        fixed.iter().all(|own| words.next().is_some_and(|word| word_fits(own, word)))
            && words.all(|word| {
                open || fixed.last().is_some_and(|last| !pattern::is_literal(last) && word_fits(last, word))
            })
    } else {
        shape.operands.iter().all(|own| words.any(|word| word_fits(own, word)))
    };
    let is_implied =
        |names: &str| !surely && invocation.push.as_ref().is_some_and(|push| push_rules::amounts_to(push, names));
    operands_fit && shape.options.iter().all(|option| has_option(option) || is_implied(&option.0))
}

/// What is not known counts against an allow rule, and for any other.
fn holds(conditions: &Conditions, world: &dyn World, serial: Option<&Word>, finding: &Finding, allows: bool) -> bool {
    let package = finding.package.as_ref();
    let target = || finding.target.as_ref().map(Word::literal);
    let fits = |patterns: &[String], word: Option<&Word>| {
        let test = |own: &str, surely: bool| {
            word.is_some_and(|word| if surely { word.surely_matches(own) } else { word.could_match(own) })
        };
        let (excluded, included): (Vec<&String>, Vec<&String>) = patterns.iter().partition(|own| own.starts_with('!'));
        (included.is_empty() || included.iter().any(|own| test(own, allows)))
            && !excluded.iter().any(|own| test(&own[1..], !allows))
    };
    let over_ssh = || ["SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"].iter().any(|name| world.variable(name).is_some());
    (conditions.devices.is_empty() || serial.is_some() && fits(&conditions.devices, serial))
        && (conditions.packages.is_empty()
            || (package.is_some() || !allows && serial.is_some()) && fits(&conditions.packages, package))
        && (conditions.targets.is_empty() || finding.target.is_some() && fits(&conditions.targets, target().as_ref()))
        && conditions.uids.as_ref().is_none_or(|uids| uids.contains(&world.uid()))
        && conditions.gids.as_ref().is_none_or(|gids| world.gids().iter().any(|gid| gids.contains(gid)))
        && conditions.terminal.is_none_or(|wanted| wanted == world.has_terminal())
        && conditions.ssh.is_none_or(|wanted| wanted == over_ssh())
        && conditions.window.as_ref().is_none_or(|window| window.holds(world.now()))
}

/// A rule in a few words: `allow git push origin 'feature/*'`.
pub fn describe(rule: &Rule) -> String {
    let verb = if rule.level == Level::Run { "allow" } else { rule.level.name() };
    match &rule.subject {
        Subject::Command(spelling) => format!("{verb} {}", crate::text::quote_all(&spelling.argv)),
        Subject::Effect(effect) => format!("{verb} the effect {effect}"),
    }
}
