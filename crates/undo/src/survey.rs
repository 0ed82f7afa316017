//! From a call's victims to the files and refs that they are, and whether those can be saved. Nothing is written here.

use std::collections::BTreeSet;
use std::time::SystemTime;

use nix::unistd::{AccessFlags, access, geteuid};
use shimgate_engine::path::{self, is_within};
use shimgate_engine::text::to_path;
use shimgate_engine::{Loss, Outlook, Repository, Threat, Victim, WhichFiles, WhichRefs, pattern};

use crate::filter::{Exclusion, Filter, Rules};
use crate::git::refs::{self, SavedRef};
use crate::git::{Repositories, Status};
use crate::running::Held;
use crate::saved::{Kind, Saved, Stamp};
use crate::store::Store;
use crate::tree::{Body, Histories, Node, Scanner};
use crate::{Host, SECOND};

/// A file's times may lag the clock by this much.
const CLOCK_LAG: i64 = SECOND / 50;
/// The records of a backup need this much of the disk, beside the files.
pub const SPARE_BYTES: u64 = 256 << 10;

/// What needs no saving, because of what came before the call.
#[derive(Clone, Default)]
pub struct Cover {
    pub held: Vec<Held>,
    /// For a program's call, when the program began. What it has made since is its own to destroy.
    pub program_since: Option<i64>,
}

impl Cover {
    fn spares(&self, saved: &Saved, rules: &Rules) -> bool {
        self.program_since.is_some_and(|since| is_born_after(saved, since)) || self.holds(saved, rules)
    }

    fn holds(&self, saved: &Saved, rules: &Rules) -> bool {
        let has_it = |held: &Held| {
            held.is_whole && is_within(&saved.path, &held.root) && saved.stamp.changed < held.since - CLOCK_LAG
        };
        saved.stamp.size <= rules.policy.max_file && !saved.is_of_git() && self.held.iter().any(has_it)
    }
}

fn is_born_after(saved: &Saved, time: i64) -> bool {
    let born =
        || to_path(&saved.path).symlink_metadata().ok()?.created().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok();
    saved.stamp.changed > time && born().is_some_and(|born| born.as_nanos() as i64 > time)
}

pub(crate) struct Found {
    pub saved: Saved,
    pub threat: Threat,
    pub invocation: usize,
}

pub(crate) struct FoundRef {
    pub saved: SavedRef,
    /// It may only move, so which of its commits are lost is not known yet.
    pub is_head: bool,
}

/// Work that will be destroyed and cannot be saved.
#[derive(Default)]
pub(crate) struct Shortfall {
    pub invocations: BTreeSet<usize>,
    pub bytes: u64,
    pub reason: Option<String>,
}

pub struct Survey<'s> {
    pub(crate) host: Host<'s>,
    pub(crate) filter: Filter<'s>,
    pub(crate) files: Vec<Found>,
    pub(crate) refs: Vec<FoundRef>,
    /// The victims that go as a whole.
    pub(crate) claims: Vec<String>,
    pub(crate) shortfall: Shortfall,
    /// The victims include files that policy keeps out of backups.
    pub(crate) has_excluded: bool,
    pub(crate) has_rebuilt: bool,
    /// How many files have content in an index that is in no commit and no file.
    pub(crate) only_staged: usize,
}

impl<'s> Survey<'s> {
    /// `root` is the workspace that the backup would belong to.
    pub fn take(
        host: Host<'s>,
        rules: &'s Rules,
        store: &Store,
        root: &str,
        victims: &[Victim],
        cover: &Cover,
    ) -> Survey<'s> {
        let mut survey = Survey {
            host,
            filter: Filter { rules, repositories: Repositories::new(host.world) },
            files: Vec::new(),
            refs: Vec::new(),
            claims: Vec::new(),
            shortfall: Shortfall::default(),
            has_excluded: false,
            has_rebuilt: false,
            only_staged: 0,
        };
        for Victim { loss, invocation } in victims {
            match loss {
                Loss::Files { path, which, threat } => survey.add_files(root, path, which, *threat, *invocation),
                Loss::Refs { repository, which } => {
                    let is_head = *which == WhichRefs::Head;
                    let chosen = refs::chosen(host.world, repository, which);
                    survey.refs.extend(chosen.into_iter().map(|saved| FoundRef { saved, is_head }));
                }
            }
        }
        let is_sure = |found: &Found| found.threat == Threat::Sure;
        survey
            .files
            .sort_by(|left, right| left.saved.path.cmp(&right.saved.path).then(is_sure(right).cmp(&is_sure(left))));
        survey.files.dedup_by(|later, earlier| later.saved.path == earlier.saved.path);
        if rules.policy.is_enabled {
            survey.weigh(store, root, cover);
        }
        survey
    }

    fn add_files(&mut self, root: &str, path: &str, which: &WhichFiles, threat: Threat, invocation: usize) {
        let Ok(stamp) = Stamp::of(path) else { return };
        let is_in_workspace = is_within(path, root);
        if is_in_workspace && self.filter.is_inside_rebuilt(path, root) {
            return self.note_left_out(Exclusion::Rebuilt, threat, invocation);
        } else if let Some(exclusion) = self.filter.exclusion(path, stamp.is_directory()).filter(|_| path != root) {
            return self.note_left_out(exclusion, threat, invocation);
        } else if matches!(which, WhichFiles::Named(names) if names.is_empty()) {
            return self.files.push(Found {
                saved: Saved::new(path.into(), Kind::Directory, stamp),
                threat,
                invocation,
            });
        }
        let histories =
            if matches!(which, WhichFiles::All | WhichFiles::Named(_)) { Histories::All } else { Histories::None };
        let mut top = Node::unseen(path.to_owned());
        Scanner::new(&mut self.filter, histories).scan(&mut top, false);
        top.walk(path, &mut |below, node| {
            if let Body::LeftOut(exclusion) = node.body {
                let is_reached = *which != WhichFiles::Tracked && self.is_taken(below, &node.stamp, path, which);
                if is_reached {
                    self.note_left_out(exclusion, threat, invocation);
                }
            } else if self.is_taken(below, &node.stamp, path, which) {
                self.files.extend(node.saved(below).map(|saved| Found { saved, threat, invocation }));
            }
        });
        if *which == WhichFiles::All && threat == Threat::Sure {
            self.claims.push(path.to_owned());
            // git deletes its own record of a worktree along with it.
            let is_linked = |found: &Repository| found.root == path && found.git_dir != found.common_dir;
            let repository = stamp.is_directory().then(|| self.filter.repositories.around(path)).flatten();
            if let Some(linked) = repository.map(|tree| tree.repository.clone()).filter(is_linked) {
                self.add_files(root, &linked.git_dir, which, Threat::Sure, invocation);
            }
        } else if *which == WhichFiles::Tracked
            && let Some(tree) = self.filter.repositories.around(path)
            && let only_staged @ 1.. = tree.only_staged(path)
        {
            let index = path::join(&tree.repository.git_dir, "index");
            self.only_staged += only_staged;
            self.add_files(root, &index, &WhichFiles::All, threat, invocation);
        }
    }

    fn is_taken(&mut self, path: &str, stamp: &Stamp, top: &str, which: &WhichFiles) -> bool {
        let repositories = &mut self.filter.repositories;
        match which {
            WhichFiles::All => true,
            WhichFiles::Named(patterns) => {
                let mut inside = path::ancestors(path).take_while(|above| is_within(above, top));
                inside.any(|above| pattern::matches_any(patterns, path::name(above)))
            }
            WhichFiles::Tracked => !stamp.is_directory() && repositories.status(path, stamp) == Status::Edited,
            WhichFiles::Untracked | WhichFiles::UntrackedOrIgnored => {
                let Some(tree) = repositories.holding(path) else { return false };
                // git leaves a repository that lies inside its own.
                is_within(top, &tree.repository.root)
                    && !tree.tracks(path)
                    && (*which == WhichFiles::UntrackedOrIgnored || !tree.ignores(path, stamp.is_directory()))
            }
        }
    }

    fn note_left_out(&mut self, exclusion: Exclusion, threat: Threat, invocation: usize) {
        let reason = match exclusion {
            _ if threat == Threat::Possible => return,
            Exclusion::Excluded | Exclusion::Blocked => return self.has_excluded = true,
            Exclusion::TooMany => "there are too many files",
            Exclusion::Unreadable => "a directory cannot be read",
            Exclusion::Rebuilt => return self.has_rebuilt = true,
            Exclusion::Gate | Exclusion::History | Exclusion::Special => return,
        };
        self.shortfall.invocations.insert(invocation);
        self.shortfall.reason = Some(reason.into());
    }

    /// Finds out what cannot be read, and whether there is room for the rest.
    fn weigh(&mut self, store: &Store, root: &str, cover: &Cover) {
        let rules = self.filter.rules;
        let is_at_risk = |found: &&Found| {
            found.threat == Threat::Sure
                && matches!(found.saved.kind, Kind::File(_))
                && !cover.spares(&found.saved, rules)
        };
        let mut at_risk = Vec::from_iter(self.files.iter().filter(is_at_risk));
        if at_risk.is_empty() {
            return;
        }
        let bytes_of = |files: &[&Found]| files.iter().map(|found| found.saved.stamp.size).sum::<u64>();
        let small =
            Vec::from_iter(at_risk.iter().copied().filter(|found| found.saved.stamp.size <= rules.policy.max_file));
        // The checkpoint's copies stay, and the small victims may be among them.
        let allowed = rules.policy.max_size.saturating_sub(store.usage_of(root).held.saturating_sub(bytes_of(&small)));
        let free = store.free_bytes();
        let obstacle = |bytes: u64| match &free {
            Err(error) => Some(format!("the store cannot be written: {error}")),
            Ok(_) if bytes > allowed => Some(format!("`undo.max_size` leaves room for {}", crate::size(allowed))),
            Ok(free) if bytes + SPARE_BYTES > *free => Some("the store's disk is full".to_owned()),
            Ok(_) => None,
        };
        let uid = geteuid().as_raw();
        let is_unreadable = |found: &&Found| !is_readable(&found.saved, uid);
        if obstacle(bytes_of(&at_risk)).is_none() && !at_risk.iter().any(is_unreadable) {
            return;
        }
        // git is only asked now, since that costs more than all of the above.
        let repositories = &mut self.filter.repositories;
        at_risk.retain(|Found { saved, .. }| {
            !matches!(repositories.status(&saved.path, &saved.stamp), Status::Committed(_))
        });
        let reason = obstacle(bytes_of(&at_risk));
        if reason.is_none() {
            at_risk.retain(is_unreadable);
        }
        if !at_risk.is_empty() {
            self.shortfall.invocations.extend(at_risk.iter().map(|found| found.invocation));
            self.shortfall.bytes = bytes_of(&at_risk);
            self.shortfall.reason = reason.or(Some("it cannot be read".into()));
        }
    }

    /// Notes that the checkpoint or the backup cannot be made, and which invocation is to be asked about.
    pub fn note_failure(&mut self, error: &std::io::Error, invocation: usize) {
        self.shortfall.invocations.insert(invocation);
        self.shortfall.reason = Some(format!("saving failed: {error}"));
    }

    pub fn falls_short(&self) -> bool {
        !self.shortfall.invocations.is_empty()
    }

    pub fn outlook(&self) -> Outlook {
        let has_repository =
            self.files.iter().any(|found| found.threat == Threat::Sure && found.saved.path.ends_with("/.git/HEAD"));
        Outlook {
            unsaved: self.shortfall.invocations.iter().copied().collect(),
            is_whole: self.filter.rules.policy.is_enabled
                && !self.falls_short()
                && !self.has_excluded
                && !has_repository
                && !self.has_uncopied_commits(),
        }
    }

    /// Whether a ref of this repository has too many commits of its own to copy. They only last until git collects them.
    pub(crate) fn has_uncopied_commits(&self) -> bool {
        let most_bytes = self.filter.rules.most_commit_bytes();
        self.refs.iter().filter(|found| !found.is_head && found.saved.remote.is_none()).any(|found| {
            let mut saved = found.saved.clone();
            saved.copy_commits(self.host.world, most_bytes).is_none() && saved.commits > 0
        })
    }

    /// Forgets the files that need no saving.
    pub fn leave_out(&mut self, cover: &Cover) {
        let rules = self.filter.rules;
        self.files.retain(|found| !cover.spares(&found.saved, rules));
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.refs.is_empty()
    }

    /// The bytes of the victims that a checkpoint would not take.
    pub fn large_bytes(&self) -> u64 {
        let policy = &self.filter.rules.policy;
        let sure = self.files.iter().filter(|found| found.threat == Threat::Sure).map(|found| found.saved.stamp.size);
        sure.filter(|size| (policy.max_file + 1..=policy.max_size).contains(size)).sum()
    }
}

fn is_readable(saved: &Saved, uid: u32) -> bool {
    let is_plainly = saved.stamp.uid == uid && saved.stamp.mode & 0o400 != 0;
    is_plainly || access(&to_path(&saved.path), AccessFlags::R_OK).is_ok()
}
