//! The effects of touching a path on the host.

use super::{Analysis, Scope, device, network, victims};
use crate::catalog::Side;
use crate::model::{
    Access, Circumstance, Effect, Explanation, Fact, Finding, Mark, Marks, Sweep, Target, TouchedPath, Word,
};
use crate::path::{self, Resolved, is_listed, is_within};
use crate::pattern;
use crate::policy::Place;
use crate::syntax::git::{Repository, is_tracked};
use crate::syntax::url;
use crate::world::Entry;

/// How the paths of a gate's links, of its shim, of its hook with its settings and of its mirror of an SDK start.
const GATES_TOOLS: [&str; 4] = ["/bin", "/gate-shim", "/gate-hook", "/android-sdk"];
/// What a `.git` directory holds that no clone or checkout brings back.
const GIT_HISTORY: [&str; 6] = ["objects", "refs", "logs", "packed-refs", "HEAD", "modules"];

/// The directory that `cd` or `-C` leads to, if it is known.
pub(super) fn enter(analysis: &mut Analysis, word: &Word, scope: &Scope) -> Option<String> {
    touch(analysis, word, Access::Look, Marks::NONE, scope);
    let dir = if word.is_literal() { scope.start_of(word)? } else { return None };
    Some(match scope.side {
        Side::Host => analysis.files().resolve(dir, &word.text, true).path,
        Side::Device => path::lexical(&path::join(dir, &word.text)),
    })
}

pub(super) fn touch(analysis: &mut Analysis, word: &Word, access: Access, marks: Marks, scope: &Scope) {
    if word.text.is_empty() || word.text == "-" && access.can_be_a_stream() {
        return;
    } else if scope.side == Side::Device {
        return device::paths::touch(analysis, word, access, scope);
    } else if analysis.is_in_container() {
        return touch_in_container(analysis, word, access, scope);
    }
    for finding in effects_on_host(analysis, word, access, marks, scope) {
        analysis.add(finding, scope);
    }
}

/// A tree in a container may be a volume, unless it lies where a system keeps what it can do without.
fn touch_in_container(analysis: &mut Analysis, word: &Word, access: Access, scope: &Scope) {
    let path = path::lexical(&word.text);
    let is_scratch = path.split('/').any(|part| is_listed(&analysis.book().paths().container_scratch, part));
    if access == Access::RemoveTree && !is_scratch {
        let finding = Finding::new(Effect::Discard).on(Target::Word(word.text.clone()));
        analysis.add(finding.because(Circumstance::DeletesInContainer), scope);
    }
}

/// Files under `start` are worked on, and only running the command would tell which.
pub(super) fn sweep(analysis: &mut Analysis, start: &Word, sweep: Sweep, scope: &Scope) {
    if let (Side::Host, Some(dir)) = (scope.side, scope.start_of(start)) {
        let tree = analysis.files().resolve(dir, &start.text, true).path;
        analysis.observe(Fact::Sweep { tree, sweep });
    }
}

/// Tries a word whose role is not known as a path and as an address, for the rules that hold whatever its role is.
pub(super) fn suspect(analysis: &mut Analysis, word: &Word, scope: &Scope) {
    if scope.side == Side::Device || analysis.is_in_container() || !word.is_literal() {
        return;
    }
    let files = analysis.files();
    for reading in readings(&word.text, analysis.has_jail()) {
        if files.exhausted() {
            return;
        }
        if reading.contains(['.', ':']) {
            network::suspect(analysis, reading);
        }
        if url::split_scheme(reading).is_some() || names_gates_tools(analysis, reading) || matches!(reading, "" | "-") {
            continue;
        }
        files.charge(reading.len() / 64);
        for finding in effects_on_host(analysis, &Word::literal(reading), Access::Link, Marks::NONE, scope) {
            // It may be no path at all, so only a secret that is really there counts as read.
            if finding.effect == Effect::ReadSecret && finding.target_text().is_some_and(|path| files.exists(&path)) {
                analysis.add(finding, scope);
            }
        }
    }
}

/// The pieces of an unknown word that may be a path. With `every_tail`, that is any end of a cluster of options.
fn readings(text: &str, every_tail: bool) -> Vec<&str> {
    let mut readings = Vec::from_iter(text.split_once('=').map(|(_, value)| value));
    match text.strip_prefix('-') {
        Some(cluster) if every_tail && !cluster.starts_with('-') => {
            readings.extend(cluster.char_indices().skip(1).map(|(at, _)| &cluster[at..]));
        }
        Some(_) => {}
        None => readings.push(text),
    }
    readings
}

/// Whether `text` is where the gate keeps its tools, as `which`, PATH or ANDROID_HOME gave it. A program that is handed
/// that means to run them.
fn names_gates_tools(analysis: &Analysis, text: &str) -> bool {
    let (Some(gate), true) = (&analysis.book().policy.places.gate, text.starts_with('/')) else { return false };
    let first_on_path = text.split(':').next().unwrap_or(text);
    let real = analysis.files().real(first_on_path);
    let Some(inside) = real.strip_prefix(gate.as_str()) else { return false };
    inside.is_empty() || GATES_TOOLS.iter().any(|start| inside.starts_with(start))
}

fn effects_on_host(analysis: &mut Analysis, word: &Word, access: Access, marks: Marks, scope: &Scope) -> Vec<Finding> {
    let Some(dir) = scope.start_of(word) else {
        analysis.note_unread();
        let effect = if access.discards() { Effect::Discard } else { Effect::Write };
        return Vec::from_iter((access.changes() && access != Access::Redirect).then(|| Finding::new(effect)));
    };
    let named = path::lexical(&path::join(dir, &word.text));
    let mut findings = Vec::new();
    for Resolved { path, entry } in files_meant(analysis, dir, &word.text, &named, access).into_iter().flatten() {
        let touched = TouchedPath { path, entry, named: named.clone(), access, marks };
        for finding in effects(analysis, &touched).into_iter().flatten() {
            let target = Target::Path { path: touched.path.clone(), access, work_tree: work_tree(analysis, &touched) };
            findings.push(Finding { argument: Some(word.text.clone()), ..finding.on(target) });
        }
        victims::of_path(analysis, &touched, scope);
        analysis.observe(Fact::Path(touched));
    }
    findings
}

/// The kernel reads `link/..` physically, but shells and many programs tidy the text first, so there may be two.
fn files_meant(analysis: &Analysis, dir: &str, text: &str, named: &str, access: Access) -> [Option<Resolved>; 2] {
    let follows_link = !access.unlinks();
    let climbs = text.split('/').any(|component| component == "..");
    if follows_link && !climbs && is_free(analysis, named) {
        return [None, None];
    }
    let physical = analysis.files().resolve(dir, text, follows_link);
    let tidied = climbs.then(|| analysis.files().resolve("/", named, follows_link));
    let tidied = tidied.filter(|tidied| tidied.path != physical.path);
    [Some(physical), tidied].map(|file| file.filter(|file| !follows_link || !is_free(analysis, &file.path)))
}

/// Whether the path is a device, such as `/dev/null`, that anything may read and write.
fn is_free(analysis: &Analysis, path: &str) -> bool {
    let depth = |path: &str| path.matches('/').count();
    let fits = |free: &str| depth(free) == depth(path) && pattern::matches(free, path);
    let may_be = path.starts_with("/dev/") || path.starts_with("/proc/");
    may_be && analysis.book().paths().free.split_ascii_whitespace().any(fits)
}

fn work_tree(analysis: &Analysis, touched: &TouchedPath) -> Option<String> {
    if touched.access != Access::DiscardTree {
        return None;
    }
    Repository::around(analysis.files(), &touched.path).map(|repository| repository.root)
}

/// The reading or the change itself, and then the loss of work that comes with it.
fn effects(analysis: &Analysis, touched: &TouchedPath) -> [Option<Finding>; 2] {
    let TouchedPath { path, access, .. } = touched;
    let place = analysis.place(path);
    let is_disk = path.starts_with("/dev/") && is_listed(&analysis.book().paths().disks, path);
    if *access == Access::Redirect && place == Place::Temp {
        return [None, None];
    } else if !access.changes() {
        let reaches_secret = || is_secret(analysis, touched) || access.takes_tree() && holds_secret(analysis, path);
        let effect = if access.reads() && (is_disk || reaches_secret()) { Effect::ReadSecret } else { Effect::Read };
        return [Some(Finding::new(effect)), None];
    }
    let change = if is_disk {
        Finding::new(Effect::Wipe)
    } else if place == Place::Workspace && is_agent_settings(analysis, touched) {
        Finding::new(Effect::System).because(Circumstance::ChangesAgentSettings)
    } else {
        change(touched, place)
    };
    [Some(change), lost_work(analysis, touched, place).map(|why| Finding::new(Effect::Discard).because(why))]
}

/// Bringing back what git has gives an agent no new settings.
fn is_agent_settings(analysis: &Analysis, touched: &TouchedPath) -> bool {
    let is_by_git = touched.access == Access::Restore || touched.access.discards();
    let listed = &analysis.book().paths().agent_settings;
    let is_whole = touched.access.takes_tree() || touched.marks.has(Mark::Recursive);
    let holds_some = || {
        let is_settings = |name: &String| is_listed(listed, &path::join(&touched.path, name));
        is_whole
            && path::name(&touched.path).starts_with('.')
            && analysis.files().list(&touched.path).iter().any(is_settings)
    };
    !is_by_git && (is_listed(listed, &touched.path) || is_listed(listed, &touched.named) || holds_some())
}

fn change(touched: &TouchedPath, place: Place) -> Finding {
    let deletes_tree =
        touched.access == Access::RemoveTree && matches!(touched.entry, Entry::Directory | Entry::Missing);
    let marks = if deletes_tree { touched.marks.with(Mark::OutsideTree) } else { touched.marks };
    let outside = Finding::new(Effect::WriteOutside).marked(marks);
    match place {
        Place::Workspace | Place::Temp => Finding::new(Effect::Write).marked(touched.marks),
        Place::System => outside.marked(marks.with(Mark::SystemPath)).because(Circumstance::ChangesSystemFiles),
        Place::Outside if deletes_tree => outside.because(Circumstance::DeletesOutsideTree),
        Place::Outside => outside,
    }
}

fn lost_work(analysis: &Analysis, touched: &TouchedPath, place: Place) -> Option<Explanation> {
    let TouchedPath { path, access, .. } = touched;
    let is_directory = touched.entry == Entry::Directory;
    let deletes_directory = is_directory && *access == Access::RemoveTree;
    let mut workspaces = analysis.book().policy.places.workspaces();
    if deletes_directory && !is_history(path) && workspaces.any(|root| is_within(root, path)) {
        Some(Circumstance::DeletesWorkspace.into())
    } else if place == Place::Temp {
        None
    } else if access.discards() {
        Some(Explanation::default())
    } else if (access.unlinks() || access.prunes()) && is_history(path) {
        Some(Circumstance::DeletesHistory.into())
    } else if deletes_directory && place == Place::Workspace && is_tracked(analysis.files(), path) {
        Some(Circumstance::DeletesTrackedDirectory.into())
    } else if is_directory && *access == Access::Restore && is_tracked(analysis.files(), path) {
        Some(Circumstance::RestoresDirectory.into())
    } else {
        None
    }
}

fn is_history(path: &str) -> bool {
    let Some((_, inside)) = path.rsplit_once("/.git/") else { return path::name(path) == ".git" };
    path::name(path) == ".git" || GIT_HISTORY.iter().any(|part| is_within(inside, part)) && !path.ends_with(".lock")
}

/// A file is secret by where it is, or by the name that it was reached under.
fn is_secret(analysis: &Analysis, touched: &TouchedPath) -> bool {
    let book = analysis.book();
    let is_secret = |path: &str| book.paths().is_secret(path, touched.entry == Entry::Directory, &book.policy.places);
    is_secret(&touched.path) || touched.named != touched.path && is_secret(&touched.named)
}

/// Whether one of the home's stores of secrets lies in `tree`. The backups count as one.
fn holds_secret(analysis: &Analysis, tree: &str) -> bool {
    let lists = analysis.book().paths();
    let places = &analysis.book().policy.places;
    let is_held = |secret: &String| is_within(secret, tree) && analysis.files().exists(secret);
    let is_dotted_in_home = tree.strip_prefix(places.home.as_str()).is_some_and(|rest| rest.starts_with("/."));
    let mut usual =
        [&lists.secret_directories, &lists.secrets_in_home].into_iter().flat_map(|list| list.split_ascii_whitespace());
    (is_within(&places.home, tree) || is_dotted_in_home)
        && usual.any(|secret| is_held(&path::join(&places.home, secret)))
        || places.secrets.iter().chain([&places.backups]).any(is_held)
}
