//! What is denied whatever the preset or the layer.

use std::net::Ipv4Addr;

use super::ForbiddenOptions;
use super::refusal::{Context, Refusal};
use crate::catalog::Side;
use crate::model::{Access, Action, Connection, Destination, Hazard, Obstacle, Origin, TouchedPath, Word};
use crate::path::{is_listed, is_within};
use crate::rulebook::Rulebook;
use crate::syntax::argv::{self, Dashes, Parsed};
use crate::syntax::url::{Endpoint, Host};
use crate::world::Entry;

/// The option that `gatectl doctor` gives a tool. Every gate denies it, and no tool has it.
pub const CANARY: &str = "--shimgate-canary";
/// The address on loopback that it connects to, for the same purpose.
pub const CANARY_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 115, 103, 1);
pub(super) const UNGUARDED: &str = "unguarded-device-shell-argv";

pub(super) fn action(action: Action) -> Option<Refusal> {
    let canary = || Refusal::new("canary", "this is how `gatectl doctor` finds out that a call is gated").of(CANARY);
    match action {
        Action::Exec([_, first, ..]) if first == CANARY => Some(canary()),
        Action::Shell(text) if text.split(' ').nth(1) == Some(CANARY) => Some(canary()),
        Action::Connect(Connection { destination: Destination::Host { endpoint, .. }, .. })
            if endpoint.host == Host::Address(CANARY_ADDRESS.into()) =>
        {
            Some(canary().of(&endpoint.to_string()))
        }
        Action::Unreadable(_, obstacle) => Some(match obstacle {
            Obstacle::UnknownRequest => Refusal::new(
                "unknown-adb-request",
                "the adb gate does not understand this request, so it cannot judge it",
            ),
            Obstacle::DirectConnection => Refusal::new(
                "direct-adbd",
                "connects straight to a device's daemon, where the adb gate cannot judge it",
            )
            .instead("use a client that goes through the adb server"),
            Obstacle::ImplicitKill => {
                Refusal::new("adb-version", "this adb is of another version than the server, and would replace it")
                    .instead("use the adb that the server was started from")
            }
        }),
        Action::Unsplit(_, error) => {
            Some(Refusal::new("shell-syntax", error.to_string()).of(error.piece()).instead(error.instead()))
        }
        _ => None,
    }
}

pub(super) fn limit(message: &str) -> Refusal {
    Refusal::new("limit", message).instead("split it into smaller commands")
}

pub(super) fn hazard(kind: Hazard, message: &str) -> Refusal {
    let refusal = |rule| Refusal::new(rule, message);
    match kind {
        Hazard::UnguardedWord => refusal(UNGUARDED).waivable(),
        Hazard::ShellSyntax => refusal("device-shell-syntax").waivable(),
        Hazard::UnquotableWord => refusal("device-shell-words"),
        Hazard::UnsafeWord => refusal("unsafe-device-word"),
        Hazard::UnsafeVariable => refusal("unsafe-device-variable"),
        Hazard::GlobAsCommand => refusal("device-glob-command"),
        Hazard::NumericTest => refusal("device-numeric-test"),
        Hazard::AmbiguousHdcArgv => refusal("ambiguous-hdc-argv"),
    }
}

pub(super) fn metadata(book: &Rulebook, endpoint: &Endpoint) -> Option<Refusal> {
    let message = "this is a cloud metadata endpoint, which hands out credentials";
    let is_metadata = book.network().metadata.iter().any(|rule| rule.covers(endpoint));
    is_metadata.then(|| Refusal::new("metadata-endpoint", message).of(&endpoint.to_string()))
}

/// A program cannot be told to spell a call otherwise, so its `env` and its options are judged by their effects alone.
pub(super) fn tool(book: &Rulebook, parsed: &Parsed, arguments: &[Word], origin: Origin) -> Vec<Refusal> {
    match parsed.tool() {
        "gatectl" => Vec::from_iter(operator_verb(arguments)),
        _ if origin == Origin::Program => Vec::new(),
        "env" => Vec::from_iter(env_command(parsed)),
        tool => match book.forbidden_options(tool) {
            Some(forbidden) => forbidden_options(book, parsed, arguments, &forbidden),
            None => Vec::new(),
        },
    }
}

/// An option counts after `--` too, and so does an ambiguous start of one, since builds of a tool differ in both.
fn forbidden_options(
    book: &Rulebook,
    parsed: &Parsed,
    arguments: &[Word],
    forbidden: &ForbiddenOptions,
) -> Vec<Refusal> {
    let parsed = argv::parse(book, Side::Host, parsed.entries[0].clone(), arguments, Dashes::Ignored);
    let is_a_start = |name: &&str| name.len() > 2 && forbidden.options.split(' ').any(|long| long.starts_with(name));
    let ambiguous = parsed.unknown_options.iter().filter_map(|word| word.text.split('=').next()).filter(is_a_start);
    let given = parsed.given(0, &forbidden.options).map(|given| given.name());
    let refuse = |option| {
        let tool = parsed.tool();
        let message =
            format!("this option lets `{tool}` write files, run programs or read files that the command does not name");
        Refusal::new("forbidden-option", message).of(option).instead(&forbidden.instead)
    };
    given.chain(ambiguous).map(refuse).collect()
}

fn env_command(parsed: &Parsed) -> Option<Refusal> {
    let is_command = |word: &&Word| word.is_literal() && word.text != "-" && !word.text.contains('=');
    let command = parsed.operands.iter().find(is_command).or(parsed.last_value("-S"))?;
    let message = "`env` would start a program with an environment, and so a PATH, of the caller's choosing";
    Some(Refusal::new("env-command", message).of(&command.text).instead("write `NAME=value command`"))
}

fn operator_verb(arguments: &[Word]) -> Option<Refusal> {
    let arguments = Vec::from_iter(arguments.iter().map(|word| word.text.as_str()));
    let verb = arguments.iter().find(|word| !word.starts_with('-')).unwrap_or(&"");
    let message = "only the operator may do this, from outside the gate";
    is_operator_verb(&arguments)
        .then(|| Refusal::new("operator-only", message).of(verb).instead("ask the user to run it"))
}

/// Whether these arguments of `gatectl` do anything more than look.
pub fn is_operator_verb(arguments: &[impl AsRef<str>]) -> bool {
    let words: Vec<&str> = arguments.iter().map(AsRef::as_ref).collect();
    match words[..] {
        [] | ["--help" | "-h" | "--version" | "-V" | "help", ..] | [_, "--help" | "-h"] => false,
        ["check" | "verify" | "quote" | "pending" | "grants" | "catalog" | "doctor" | "completions", ..] => false,
        ["log", "prune" | "restart" | "checkpoint", ..] => true,
        ["log" | "summary" | "runs", ..] => false,
        ["undo", ..] => words.contains(&"prune"),
        ["hook", ..] => words.contains(&"--install") || words.contains(&"--uninstall"),
        ["policy", verb, ..] => !matches!(verb, "lint" | "test" | "show" | "suggest" | "schema"),
        _ => true,
    }
}

pub(super) fn path(context: Context, touched: &TouchedPath) -> Option<Refusal> {
    let TouchedPath { path, named, access, .. } = touched;
    if *access == Access::Look {
        return None;
    }
    let lists = context.book.paths();
    let places = &context.book.policy.places;
    let is_cron = |cron| is_within(path, cron) || is_within(named, cron);
    let (rule, message) = if is_listed(&lists.memory, path) || is_listed(&lists.memory, named) {
        ("process-memory", "this is the memory of a process or of the kernel")
    } else if access.changes() && lists.cron.split_ascii_whitespace().any(is_cron) {
        ("cron", "a file here would be run later, outside the gate")
    } else if access.changes() && access.takes_tree() && is_vital(context.book, touched) {
        ("vital-tree", "this would delete the root, a top-level system directory or the home directory")
    } else if places.keys.iter().any(|key| reaches(context, touched, key)) {
        ("audit-key", "this reaches the key that seals the gate's log")
    } else if (access.changes() || *access == Access::Link) && reaches_gate(context, touched) {
        ("gate-files", "this would change the gate, its policy or its log")
    } else if !places.backups.is_empty() && is_within(path, &places.backups) {
        ("backups", "these are the gate's backups, which may hold secrets; `gatectl undo` lists and restores them")
    } else {
        return None;
    };
    Some(Refusal::new(rule, message).of(path))
}

fn is_vital(book: &Rulebook, TouchedPath { path, entry, .. }: &TouchedPath) -> bool {
    let home = &book.policy.places.home;
    let holds_home = !home.is_empty() && is_within(home, path);
    *entry != Entry::File && (path == "/" || holds_home || is_listed(&book.paths().top_level, path))
}

fn reaches(context: Context, TouchedPath { path, access, .. }: &TouchedPath, guarded: &str) -> bool {
    is_within(path, guarded) || access.takes_tree() && is_within(guarded, path) && context.files.exists(guarded)
}

fn reaches_gate(context: Context, touched: &TouchedPath) -> bool {
    let places = &context.book.policy.places;
    let is_beside_log = touched.path.strip_prefix(&places.log).is_some_and(|rest| rest.starts_with('.'));
    // Gates share their shim, so another's is this one's too.
    let is_of_a_gate = |dir: &str| context.files.exists(&format!("{dir}/gate.json"));
    touched.path.strip_suffix("/gate-shim").is_some_and(is_of_a_gate)
        || places.protected.iter().any(|protected| reaches(context, touched, protected))
        || !places.log.is_empty() && (is_beside_log || reaches(context, touched, &places.log))
}
