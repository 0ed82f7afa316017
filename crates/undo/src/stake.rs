//! What a call would destroy, in words for the person who is asked about it.

use shimgate_engine::Threat;
use shimgate_engine::path::is_within;

use crate::git::Status;
use crate::git::history::MOST_COMMITS;
use crate::git::refs::STASH;
use crate::saved::Kind;
use crate::survey::{Found, FoundRef, Survey};

/// How many refs are named, and how many paths a report lists.
const MOST_REFS: usize = 3;
const MOST_PATHS: usize = 1000;

/// `3 files`, or `1 file`.
pub fn count(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("sh") || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// `4.2 GB`.
pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}

fn in_words(parts: &[String]) -> String {
    match parts {
        [earlier @ .., last] if !earlier.is_empty() => format!("{} and {last}", earlier.join(", ")),
        _ => parts.concat(),
    }
}

impl Survey<'_> {
    /// The victims that git could not bring back, each with whether git tracks it.
    fn work(&mut self) -> Vec<(&Found, Status)> {
        let repositories = &mut self.filter.repositories;
        let files = self.files.iter().filter(|found| found.saved.kind != Kind::Directory);
        let known = files.map(|found| (found, repositories.status(&found.saved.path, &found.saved.stamp)));
        known.filter(|(_, status)| !matches!(status, Status::Committed(_))).collect()
    }

    /// The paths that hold work and would be saved. A tree that goes as a whole is named in place of its files.
    pub fn paths(&mut self) -> Vec<String> {
        if !self.filter.rules.policy.is_enabled || self.shortfall.bytes > 0 {
            return Vec::new();
        }
        let most_bytes = self.filter.rules.policy.max_file;
        let claims = std::collections::BTreeSet::from_iter(self.claims.clone());
        let mut paths = Vec::new();
        for (Found { saved, threat, .. }, _) in self.work() {
            let whole = shimgate_engine::path::ancestors(&saved.path).filter(|above| claims.contains(*above)).last();
            let is_named = paths.last().is_some_and(|last: &String| is_within(&saved.path, last));
            if !is_named && (*threat == Threat::Sure || saved.stamp.size <= most_bytes) {
                paths.push(whole.unwrap_or(&saved.path).to_owned());
            }
        }
        paths.sort();
        paths.dedup();
        paths.truncate(MOST_PATHS);
        paths
    }

    fn files_at_stake(&mut self) -> Vec<String> {
        let only_staged = self.only_staged;
        let mut work = self.work();
        let of_git = work.extract_if(.., |(found, _)| found.saved.is_of_git());
        let of_git = of_git
            .filter(|(found, _)| found.threat == Threat::Sure && found.saved.path.contains("/.git/objects/"))
            .count();
        let possible = work.extract_if(.., |(found, _)| found.threat == Threat::Possible).count();
        let edited = work.iter().filter(|(_, status)| *status == Status::Edited).count();
        let untracked = work.len() - edited;
        let mut parts = Vec::from_iter((edited > 0).then(|| count(edited, "edited file")));
        match untracked {
            0 => {}
            _ if edited > 0 => parts.push(format!("{untracked} untracked")),
            _ => parts.push(count(untracked, "untracked file")),
        }
        parts.extend((only_staged > 0).then(|| format!("the staged version of {}", count(only_staged, "file"))));
        let other = if parts.is_empty() { "uncommitted file" } else { "other file" };
        parts.extend(
            (possible > 0)
                .then(|| format!("perhaps {}{}", if possible > 1 { "some of " } else { "" }, count(possible, other))),
        );
        parts.extend((of_git > 0).then(|| "a repository's history".to_owned()));
        parts
    }

    fn refs_at_stake(&self) -> Vec<String> {
        let (stashes, others): (Vec<&FoundRef>, _) =
            self.refs.iter().filter(|found| !found.is_head).partition(|found| found.saved.name == STASH);
        let describe = |FoundRef { saved, .. }: &&FoundRef| match saved.own_commits(self.host.world).len() {
            0 => format!("{} (all of its commits are on other branches)", saved.title()),
            own if own > MOST_COMMITS => {
                format!("{} (with over {MOST_COMMITS} commits that no other has)", saved.title())
            }
            own => format!("{} (with {} that no other has)", saved.title(), count(own, "commit")),
        };
        let mut parts = Vec::from_iter(others.iter().take(MOST_REFS).map(describe));
        parts.extend((others.len() > MOST_REFS).then(|| format!("{} more refs", others.len() - MOST_REFS)));
        match stashes.len() {
            0 => {}
            1 => parts.push(count(1, "stash")),
            all => parts.push(format!("up to {}", count(all, "stash"))),
        }
        parts
    }

    /// With `has_unseen_loss`, the call also throws away something that is not among its victims.
    pub fn at_stake(&mut self, has_unseen_loss: bool) -> String {
        let parts = [self.files_at_stake(), self.refs_at_stake()].concat();
        let work = in_words(&parts);
        let reason = self.shortfall.reason.as_deref().unwrap_or_default();
        let mut sentences = Vec::new();
        if self.shortfall.bytes > 0 {
            sentences.push(format!("{work}: {} that cannot be backed up, since {reason}", size(self.shortfall.bytes)));
        } else if self.falls_short() {
            let work = if parts.is_empty() { "any uncommitted work" } else { &work };
            sentences.push(format!("{work}, which cannot be backed up, since {reason}"));
        } else if self.filter.rules.policy.is_enabled && self.has_uncopied_commits() {
            sentences.push(format!("{work}, of which the commits are too large to back up, and last until `git gc`"));
        } else if !parts.is_empty() && self.filter.rules.policy.is_enabled {
            sentences.push(format!("{work}, backed up"));
        } else if !parts.is_empty() {
            sentences.push(format!("{work}, not backed up, since undo is switched off"));
        }
        if self.has_excluded {
            sentences.push("files that policy keeps out of backups".into());
        }
        let possible = self.files.iter().filter(|found| found.threat == Threat::Possible);
        let possible_bytes: u64 = possible.map(|found| found.saved.stamp.size).sum();
        if possible_bytes > self.filter.rules.policy.max_file && !parts.is_empty() {
            sentences.push("of the files that it may touch, the largest are not".into());
        }
        if self.has_rebuilt {
            sentences.push("build output, which is not backed up".into());
        }
        if has_unseen_loss {
            sentences.push("data that the gate cannot see, and does not back up".into());
        }
        if sentences.is_empty() { "nothing uncommitted".into() } else { sentences.join("; ") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_a_person_would_say_them() {
        assert_eq!([count(1, "file"), count(0, "file"), count(2, "stash")], ["1 file", "0 files", "2 stashes"]);
        assert_eq!([size(12), size(4_200_000_000)], ["12 B", "4.2 GB"]);
        let parts = ["a", "b", "c"].map(String::from);
        assert_eq!([0, 1, 2, 3].map(|end| in_words(&parts[..end])), ["", "a", "a and b", "a, b and c"]);
    }
}
