//! Which files and refs a command destroys.

use super::git::{self, Update};
use super::{Analysis, Invoked, Scope};
use crate::catalog::{Destroys, Language, Side};
use crate::model::{Access, Loss, Mark, Marks, Threat, TouchedPath, WhichFiles, WhichRefs, Word};
use crate::path::{self, Resolved};
use crate::policy::Place;
use crate::syntax::argv::Parsed;
use crate::syntax::git::Repository;
use crate::world::Entry;

/// What a command does to the content of the paths that it changes.
#[derive(Clone, Default)]
pub(super) struct Harm {
    pub of_writing: Writing,
    /// The files that it takes when it prunes a tree, if that is not all of them.
    pub pruned: Option<WhichFiles>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Writing {
    #[default]
    Replaces,
    Amends,
    Keeps,
}

impl Harm {
    pub fn of(parsed: &Parsed, destroys: &[Destroys]) -> Harm {
        let of_writing = if destroys.contains(&Destroys::Nothing) {
            Writing::Keeps
        } else if destroys.contains(&Destroys::Little) {
            Writing::Amends
        } else {
            Writing::Replaces
        };
        let is_git = parsed.entries[0].language == Some(Language::Git);
        Harm { of_writing, pruned: if is_git { Some(WhichFiles::UntrackedOrIgnored) } else { names_sought(parsed) } }
    }
}

/// The names to which `find` keeps its search, where each of its alternatives gives one.
fn names_sought(parsed: &Parsed) -> Option<WhichFiles> {
    let count = |options| parsed.given(0, options).count();
    if parsed.tool() != "find" || count("-name") <= count("-o") || count("! -not ,") > 0 {
        return None;
    }
    let is_plain = |name: &&Word| name.is_literal() && !name.text.contains('[');
    let names = parsed.given(0, "-name").map(|given| Some(given.values.first().filter(is_plain)?.text.clone()));
    names.collect::<Option<_>>().map(WhichFiles::Named)
}

pub(super) fn of_path(analysis: &mut Analysis, touched: &TouchedPath, scope: &Scope) {
    if touched.entry == Entry::Missing || !touched.access.changes() || analysis.place(&touched.path) == Place::Temp {
        return;
    }
    let Some((which, threat)) = reach(touched, &scope.harm) else { return };
    // Some tools put a file in the place of the link that they were given.
    if touched.named != touched.path && matches!(analysis.files().entry(&touched.named), Entry::Link(_)) {
        let link = analysis.files().resolve("/", &touched.named, false).path;
        analysis.add_victim(Loss::Files { path: link, which: WhichFiles::All, threat: Threat::Possible }, scope);
    }
    let mut path = touched.path.clone();
    if touched.access == Access::DiscardTree {
        path = Repository::around(analysis.files(), &path).map_or(path, |repository| repository.root);
    }
    analysis.add_victim(Loss::Files { path, which, threat }, scope);
}

/// A command deletes the files that a search from `start` finds.
pub(super) fn of_sweep(analysis: &mut Analysis, start: &Word, scope: &Scope) {
    let Some(dir) = scope.start_of(start) else { return };
    let Resolved { path, entry } = analysis.files().resolve(dir, &start.text, true);
    of_path(
        analysis,
        &TouchedPath { named: path.clone(), path, entry, access: Access::Prune, marks: Marks::NONE },
        scope,
    );
}

fn reach(touched: &TouchedPath, harm: &Harm) -> Option<(WhichFiles, Threat)> {
    let is_directory = touched.entry == Entry::Directory;
    let threat = match harm.of_writing {
        Writing::Replaces => Threat::Sure,
        Writing::Amends => Threat::Possible,
        Writing::Keeps => return None,
    };
    match touched.access {
        // As under `cp -r`. With no such mark, a directory only stands for where the command works.
        Access::Write if is_directory => (touched.marks.has(Mark::Recursive) || threat == Threat::Possible)
            .then_some((WhichFiles::All, Threat::Possible)),
        Access::Redirect if is_directory => None,
        // That fails unless the directory is empty, which is cheap to save.
        Access::Remove if is_directory => Some((WhichFiles::Named(Vec::new()), Threat::Possible)),
        Access::Write | Access::Redirect | Access::Remove | Access::RemoveTree => Some((WhichFiles::All, threat)),
        Access::Move => Some((WhichFiles::All, Threat::Possible)),
        Access::Prune => Some((harm.pruned.clone().unwrap_or(WhichFiles::All), threat)),
        Access::Clean => Some((WhichFiles::Untracked, threat)),
        Access::Restore if !is_directory => Some((WhichFiles::All, threat)),
        Access::Restore | Access::DiscardTree => Some((WhichFiles::Tracked, threat)),
        Access::Discard | Access::Look | Access::Read | Access::ReadTree | Access::Link => None,
    }
}

/// The victims that the command's entry declares.
pub(super) fn declared(analysis: &mut Analysis, invoked: Invoked, destroys: &[Destroys]) {
    let (Side::Host, Some(dir)) = (invoked.scope.side, &invoked.scope.dir) else { return };
    if analysis.place(dir) == Place::Temp {
        return;
    }
    for destroyed in destroys {
        let files = |path: String, which| Loss::Files { path, which, threat: Threat::Sure };
        let refs = |which| git::repository(analysis, invoked).map(|repository| Loss::Refs { repository, which });
        let loss = match destroyed {
            Destroys::Nothing | Destroys::Little => None,
            Destroys::Files => Some(files(dir.clone(), WhichFiles::All)),
            Destroys::Edits => Some(files(dir.clone(), WhichFiles::Tracked)),
            Destroys::Obstacles => git::repository(analysis, invoked).map(|repository| Loss::Files {
                path: repository.root,
                which: WhichFiles::UntrackedOrIgnored,
                threat: Threat::Possible,
            }),
            Destroys::Head => refs(WhichRefs::Head),
            Destroys::Refs => names(invoked.parsed).and_then(|names| refs(WhichRefs::Named(names))),
            Destroys::Stashes => refs(WhichRefs::Stashes),
            Destroys::Objects => git::repository(analysis, invoked)
                .map(|repository| files(path::join(&repository.common_dir, "objects"), WhichFiles::All)),
        };
        if let Some(loss) = loss {
            analysis.add_victim(loss, invoked.scope);
        }
    }
}

/// The operands and the options' values, if all of them are known.
fn names(parsed: &Parsed) -> Option<Vec<String>> {
    let words = parsed.operands.iter().chain(parsed.options.iter().flat_map(|given| &given.values));
    words.map(|word| word.is_literal().then(|| word.text.clone())).collect()
}

/// The branches of `remote` that a push overwrites or deletes.
pub(super) fn of_push(analysis: &mut Analysis, invoked: Invoked, remote: &Word, updates: &[Update]) {
    let forces_all = invoked.parsed.has(1, "-f --force-with-lease");
    let destroying = updates.iter().filter(|update| forces_all || update.is_forced || update.source.is_empty());
    let branch = |update: &Update| match update.destination.text.as_str() {
        _ if update.destination.is_unread() => Some("*".to_owned()),
        "refs/*" => Some("*".to_owned()),
        name => name.strip_prefix("refs/heads/").map(str::to_owned),
    };
    let branches = Vec::from_iter(destroying.filter_map(branch));
    if !branches.is_empty()
        && let Some(repository) = git::repository(analysis, invoked)
    {
        let which = WhichRefs::Remote { remote: remote.text.clone(), branches };
        analysis.add_victim(Loss::Refs { repository, which }, invoked.scope);
    }
}
