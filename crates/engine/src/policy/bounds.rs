//! The bounds that the layers set: allowlists, jails, blocked paths and denied hosts.

use super::refusal::{Context, Refusal};
use super::{Place, ShellMode, rules};
use crate::model::{Access, Layer, Mark, ProgramUse, Sweep, TouchedPath};
use crate::path::{self, is_within};
use crate::pattern;
use crate::rulebook::{Rulebook, tool_name};
use crate::syntax::git::{is_ignored, is_tracked};
use crate::syntax::shell::builtins::is_builtin;
use crate::syntax::url::Endpoint;
use crate::world::Entry;

pub(super) fn allowlists<'b>(book: &'b Rulebook, program: &'b ProgramUse) -> impl Iterator<Item = Refusal> + use<'b> {
    let name = path::name(&program.text);
    let is_allowed = move |allowed: &[String]| {
        let is_entry_allowed = program.entry.as_ref().is_some_and(|entry| pattern::matches_any(allowed, entry));
        pattern::matches_any(allowed, name) || is_entry_allowed || is_builtin(name)
    };
    book.policy.allowlists.iter().filter(move |(_, allowed)| !is_allowed(allowed)).map(|(layer, _)| {
        let refusal = Refusal::new("allowlist", "this tool is not on the policy's allowlist");
        refusal.by(*layer).of(name).instead("ask the user to add it to `tools.allow`")
    })
}

/// A submitted command may only start a tool that the catalog or a layer names, and only by that name.
pub(super) fn submitted_program(context: Context, program: &ProgramUse) -> Option<Refusal> {
    let ProgramUse { text, is_outermost, .. } = program;
    let (message, instead) = if !context.call.entrance.is_submitted() {
        return None;
    } else if *is_outermost && text.contains('=') {
        ("a submitted command cannot set variables", "ask the user to add it to `environment.set`")
    } else if *is_outermost && text.contains('/') {
        ("a submitted command is looked up on the gate's PATH", "give a tool's name, or a script to its interpreter")
    } else if is_named(context.book, program) {
        return None;
    } else {
        ("neither the catalog nor the policy names this tool", "ask the user to add an allow rule for it")
    };
    Some(Refusal::new("allowlist", message).by(Layer::Preset).of(text).instead(instead))
}

fn is_named(book: &Rulebook, program: &ProgramUse) -> bool {
    let name = path::name(&program.text);
    program.entry.is_some()
        || program.is_local
        || book.policy.allowlists.iter().any(|(_, allowed)| pattern::matches_any(allowed, name))
        || !program.is_outermost && is_builtin(name)
        || rules::names_tool(book, &tool_name(name))
}

/// A submitter may choose a directory only in a workspace or in the operator's own choice, and inside every jail.
pub(super) fn submitted_directory(context: Context) -> Option<Refusal> {
    let (default, cwd) = context.call.default_cwd.zip(context.call.cwd)?;
    let places = &context.book.policy.places;
    let is_in_workspace = places.workspaces().chain([default]).any(|root| is_within(cwd, root));
    let is_in_jails = places.jails.iter().all(|(_, roots)| is_within_any(cwd, roots));
    if is_in_workspace && is_in_jails {
        return None;
    }
    Some(
        Refusal::new("submitted-directory", format!("the directory {cwd} lies outside the workspace or the jail"))
            .of(cwd),
    )
}

pub(super) fn jails<'b>(book: &'b Rulebook, touched: &'b TouchedPath) -> impl Iterator<Item = Refusal> + use<'b> {
    let places = &book.policy.places;
    // Agents' own shells keep their state in temp, by redirection.
    let is_exempt = || touched.access == Access::Redirect && places.of(&touched.path) == Place::Temp;
    let left = places.jails.iter().filter(move |(_, roots)| !is_within_any(&touched.path, roots) && !is_exempt());
    left.map(|(layer, roots)| {
        Refusal::new("jail", format!("this path lies outside {}", roots.join(", "))).by(*layer).of(&touched.path)
    })
}

fn is_within_any(path: &str, roots: &[String]) -> bool {
    roots.iter().any(|root| is_within(path, root))
}

pub(super) fn denied_hosts<'b>(book: &'b Rulebook, endpoint: &'b Endpoint) -> impl Iterator<Item = Refusal> + use<'b> {
    let denying = book.hosts().denied.iter().filter(|(rule, _)| rule.covers(endpoint));
    denying
        .map(|(_, layer)| Refusal::new("network.deny", "policy denies this host").by(*layer).of(&endpoint.to_string()))
}

pub(super) fn compound_device_command(book: &Rulebook) -> Option<Refusal> {
    (book.policy.device.shell == ShellMode::Literal).then(|| {
        Refusal::new("literal-device-shell", "policy allows only one simple command of literal words on a device")
            .instead("run one command a call, and filter its output on the host")
            .waivable()
    })
}

/// What a command does to the files under a path that it names.
#[derive(Clone, Copy, PartialEq)]
enum Below {
    Nothing,
    Reads,
    Changes,
    ChangesTracked,
    /// It spares what git tracks, and what git ignores.
    ChangesUntracked,
    /// It copies what git does not track yet into the repository, from where it can be read and pushed.
    Stages {
        even_ignored: bool,
    },
}

pub(super) fn blocked(context: Context, touched: &TouchedPath) -> Vec<Refusal> {
    let below = match touched.access {
        Access::Prune | Access::Move | Access::RemoveTree => Below::Changes,
        Access::Write if touched.marks.has(Mark::Recursive) => Below::Changes,
        Access::Restore => Below::ChangesTracked,
        Access::Clean => Below::ChangesUntracked,
        Access::ReadTree => Below::Reads,
        _ => Below::Nothing,
    };
    blocked_at(context, &touched.path, below)
}

pub(super) fn swept(context: Context, tree: &str, sweep: Sweep) -> Vec<Refusal> {
    let below = match sweep {
        Sweep::Reads => Below::Reads,
        Sweep::Changes => Below::Changes,
        Sweep::Stages { even_ignored } => Below::Stages { even_ignored },
    };
    blocked_at(context, tree, below)
}

fn blocked_at(context: Context, path: &str, below: Below) -> Vec<Refusal> {
    let refusal = |(blocked, layer): &(String, Layer)| {
        if path::ancestors(path).any(|above| pattern::matches(blocked, above)) {
            return Some(Refusal::new("paths.blocked", "policy blocks this path").by(*layer).of(path));
        }
        let held = reached_below(context, path, blocked, below)?;
        let refusal = Refusal::new("paths.blocked", format!("this tree holds {held}, which policy blocks"));
        let instead = match below {
            Below::Stages { even_ignored: false } => "list it in .gitignore, or name the files to add",
            _ => "name the directories beside it",
        };
        Some(refusal.by(*layer).of(path).instead(instead))
    };
    context.book.policy.places.blocked.iter().filter_map(refusal).collect()
}

/// A file under `tree` that the pattern `blocked` matches, and that the command reaches.
fn reached_below(context: Context, tree: &str, blocked: &str, below: Below) -> Option<String> {
    // A search of the whole project is routine, and would otherwise be refused wherever a `*.pem` lies.
    let only_reads = matches!(below, Below::Reads | Below::Stages { .. });
    if below == Below::Nothing || only_reads && !pattern::is_literal(blocked) {
        return None;
    }
    let files = context.files;
    let is_reached = |held: &String| match below {
        Below::ChangesTracked => is_tracked(files, held),
        Below::ChangesUntracked => {
            !is_ignored(files, held) && (files.entry(held) == Entry::Directory || !is_tracked(files, held))
        }
        Below::Stages { even_ignored } => {
            // A confined run finds an empty directory in its place.
            let is_empty = files.try_list(held).is_some_and(|names| names.is_empty());
            !is_empty && !is_tracked(files, held) && (even_ignored || !is_ignored(files, held))
        }
        _ => true,
    };
    if pattern::is_literal(blocked) {
        files.glob("/", blocked).into_iter().find(|held| is_within(held, tree) && is_reached(held))
    } else {
        files.search(tree, blocked).find(is_reached)
    }
}
