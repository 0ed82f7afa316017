//! Matching a rule about `git push` against the refs that the push will update, however the command spells them.

use super::rule::Shape;
use crate::analysis::{Push, Update};
use crate::model::Word;
use crate::pattern;
use crate::syntax::git::Refspec;

/// The names that a ref goes by: `refs/heads/main`, `heads/main` and `main`.
fn names(full: &Word) -> impl Iterator<Item = Word> {
    let starts = ["", "refs/", "refs/heads/", "refs/tags/"];
    let short = starts.into_iter().filter_map(|start| full.text.strip_prefix(start));
    short.map(|name| full.part(name))
}

/// Whether the source, and the `+`, of a rule's refspec fit the update. Without a colon it fits any source.
fn source_fits(refspec: Refspec, update: &Update) -> bool {
    let is_written = pattern::matches(refspec.source, Refspec::parse(&update.written.text).source);
    let is_named = names(&Word::literal(&update.source)).any(|name| pattern::matches(refspec.source, &name.text));
    let is_default = refspec.is_of_head() && update.written.text.is_empty();
    let fits = match refspec.destination {
        None => true,
        Some(_) if refspec.source.is_empty() => update.source.is_empty(),
        Some(_) => is_written || is_named || is_default,
    };
    fits && (update.is_forced || !refspec.is_forced)
}

fn may_update(spelled: &str, update: &Update) -> bool {
    let refspec = Refspec::parse(spelled);
    let wanted = refspec.destination.unwrap_or(refspec.source);
    let destination = &update.destination;
    !destination.is_unread() && names(destination).any(|name| name.could_match(wanted)) && source_fits(refspec, update)
}

fn surely_updates(spelled: &str, update: &Update) -> bool {
    let refspec = Refspec::parse(spelled);
    let covers_many = update.written.text.contains('*') || update.written.text == ":";
    if spelled == "*" || covers_many && spelled == pattern::escape(&update.written.text) {
        return true;
    } else if update.written.is_unread() || refspec.is_of_head() && refspec.destination.is_none() {
        // A word that is not known yet meets the gate later. `HEAD` in a rule stands for whichever branch is current.
        return pattern::matches(spelled, &update.written.text);
    }
    let wanted = refspec.destination.unwrap_or(refspec.source);
    update.is_sure && names(&update.destination).any(|name| name.surely_matches(wanted)) && source_fits(refspec, update)
}

/// Whether each operand of a stopping rule names the remote, or a ref that the push may update.
pub(super) fn may_fit(shape: &Shape, push: &Push, names_remote: impl Fn(&String, &Word) -> bool) -> bool {
    let remotes = Vec::from_iter(push.other_names.iter().map(Word::literal).chain([push.remote.clone()]));
    shape.operands.iter().all(|spelled| {
        remotes.iter().any(|remote| names_remote(spelled, remote))
            || push.updates.iter().any(|own| may_update(spelled, own))
    })
}

/// Whether a refspec does what the option with these spellings would: `+main` forces, and `:main` deletes.
pub(super) fn amounts_to(push: &Push, names: &str) -> bool {
    let is_named = |name| names.split('|').any(|spelling| spelling == name);
    let by_refspec = push.updates.iter().filter(|update| !update.written.text.starts_with('-'));
    by_refspec
        .into_iter()
        .any(|update| is_named("--force") && update.is_forced || is_named("--delete") && update.source.is_empty())
}

/// Whether the refspecs of an allow rule, or the options that it spells, account for every update.
pub(super) fn surely_fits(shape: &Shape, refspecs: &[String], push: &Push) -> bool {
    let is_by_option = |update: &Update| {
        shape.options.iter().any(|(names, _)| names.split('|').any(|name| name == update.written.text))
    };
    let is_spelled = |update: &Update| refspecs.iter().any(|spelled| surely_updates(spelled, update));
    let is_used = |spelled: &String| {
        spelled == "*" || spelled == "tag" || push.updates.iter().any(|update| surely_updates(spelled, update))
    };
    push.updates.iter().all(|update| is_by_option(update) || is_spelled(update)) && refspecs.iter().all(is_used)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(written: &str, source: &str, destination: &str) -> Update {
        Update {
            written: Word::literal(written),
            source: source.into(),
            destination: Word::literal(destination),
            is_forced: written.starts_with('+'),
            is_sure: true,
        }
    }

    #[test]
    fn a_rules_refspec_is_about_the_ref_on_the_remote() {
        let to_main = update("HEAD:main", "refs/heads/topic", "refs/heads/main");
        let deletion = update(":main", "", "refs/heads/main");
        for (spelled, expected) in [
            ("main", [true, true]),
            ("heads/main", [true, true]),
            ("refs/heads/m*", [true, true]),
            ("*:main", [true, true]),
            ("topic:main", [true, false]),
            ("HEAD:main", [true, false]),
            (":main", [false, true]),
            ("+main", [false, false]),
            ("topic", [false, false]),
            ("refs/tags/main", [false, false]),
        ] {
            assert_eq!([&to_main, &deletion].map(|own| may_update(spelled, own)), expected, "{spelled}");
            assert_eq!([&to_main, &deletion].map(|own| surely_updates(spelled, own)), expected, "{spelled}");
        }
    }

    #[test]
    fn a_doubtful_update_is_stopped_and_not_allowed() {
        let doubtful = Update { is_sure: false, ..update("", "refs/heads/main", "refs/heads/main") };
        assert!(may_update("main", &doubtful) && !surely_updates("main", &doubtful));
    }
}
