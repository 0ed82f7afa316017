//! A rule's conditions: on what a finding falls on, and on who calls and when.

use super::Certainty;
use super::rule::Conditions;
use crate::model::{Call, Facts, Finding, Origin, Word};
use crate::pattern;
use crate::world::World;

pub(super) fn hold_of_finding(conditions: &Conditions, facts: &Facts, finding: &Finding, certainty: Certainty) -> bool {
    let Conditions { devices, packages, targets, directories, .. } = conditions;
    let serial = facts.invocations[finding.invocation].serial.as_ref();
    let is_possible_enough = certainty == Certainty::Possible;
    let on_device = || serial.is_some() && fits(devices, serial, certainty);
    let on_package = || {
        let is_about_an_app = finding.package.is_some() || is_possible_enough && serial.is_some();
        is_about_an_app && fits(packages, finding.package.as_ref(), certainty)
    };
    let on_target =
        || finding.target_text().is_some_and(|target| fits(targets, Some(&Word::literal(target)), certainty));
    let in_directory = || {
        let start = facts.on_host(finding.invocation).and_then(|index| facts.invocations[index].start.as_ref());
        start.map_or(is_possible_enough, |start| pattern::matches_any(directories, start))
    };
    (devices.is_empty() || on_device())
        && (packages.is_empty() || on_package())
        && (targets.is_empty() || on_target())
        && (directories.is_empty() || in_directory())
        && conditions.backed_up.is_none_or(|wanted| wanted == finding.is_backed_up)
        && conditions.routine.is_none_or(|wanted| facts.routine_of(finding) == Some(wanted))
}

pub(super) fn hold_of_origin(conditions: &Conditions, call: Call) -> bool {
    let is_housekeeping = call.origin == Origin::Housekeeping;
    !call.is_origin_known || conditions.housekeeping.is_none_or(|wanted| wanted == is_housekeeping)
}

pub(super) fn hold_of_caller(conditions: &Conditions, world: &dyn World) -> bool {
    let is_over_ssh = || ["SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"].iter().any(|name| world.variable(name).is_some());
    conditions.uids.as_ref().is_none_or(|uids| uids.contains(&world.uid()))
        && conditions.gids.as_ref().is_none_or(|gids| world.gids().iter().any(|gid| gids.contains(gid)))
        && conditions.terminal.is_none_or(|wanted| wanted == world.has_terminal())
        && conditions.ssh.is_none_or(|wanted| wanted == is_over_ssh())
        && conditions.window.as_ref().is_none_or(|window| window.holds(world.now()))
}

/// Patterns that start with `!` exclude. If there are no others, all else is included.
fn fits(patterns: &[String], word: Option<&Word>, certainty: Certainty) -> bool {
    let matches = |pattern: &str, certainty| match certainty {
        Certainty::Sure => word.is_some_and(|word| word.surely_matches(pattern)),
        Certainty::Possible => word.is_some_and(|word| word.could_match(pattern)),
    };
    let mut included = patterns.iter().filter(|pattern| !pattern.starts_with('!')).peekable();
    let mut excluded = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
    let is_included = included.peek().is_none() || included.any(|pattern| matches(pattern, certainty));
    is_included && !excluded.any(|pattern| matches(pattern, certainty.opposite()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubt_counts_against_an_allow_rule_and_for_any_other() {
        let unread = Word::unread("$SERIAL");
        for (patterns, word, sure, possible) in [
            ("emulator-*", Some(Word::literal("emulator-5554")), true, true),
            ("emulator-*", Some(Word::literal("R58M")), false, false),
            ("emulator-*", Some(unread.clone()), false, true),
            ("emulator-*", None, false, false),
            ("!emulator-*", Some(Word::literal("R58M")), true, true),
            ("!emulator-*", Some(Word::literal("emulator-5554")), false, false),
            ("!emulator-*", Some(unread), false, true),
            ("com.a.* !com.a.bank", Some(Word::literal("com.a.bank")), false, false),
            ("com.a.* !com.a.bank", Some(Word::literal("com.a.notes")), true, true),
        ] {
            let patterns = Vec::from_iter(patterns.split(' ').map(String::from));
            let fit = |certainty| fits(&patterns, word.as_ref(), certainty);
            assert_eq!((fit(Certainty::Sure), fit(Certainty::Possible)), (sure, possible), "{patterns:?} {word:?}");
        }
    }
}
