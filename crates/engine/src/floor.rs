//! What is denied whatever the preset or layer. The metadata endpoints are checked with other hosts, in `analysis`.

use crate::analysis::{Access, Analysis};
use crate::argv::{self, Dashes, Parsed};
use crate::catalog::Side;
use crate::path::{Resolved, is_listed, is_within};
use crate::word::Word;
use crate::world::Entry;

/// Options that turn a tool trusted to only read into one that writes, runs a program, or prints any file.
const OPTIONS: [(&str, &str, &str); 4] = [
    ("file", "-C -m -M -f --compile --magic-file --files-from", "name the files as operands"),
    ("date", "-f -r --file --reference", "use `stat -c %y FILE`, or `date -d TEXT`"),
    ("wc", "--files0-from", "name the files as operands"),
    (
        "sort",
        "-o -T --output --temporary-directory --compress-program --files0-from",
        "redirect the output: `sort FILE > OTHER`",
    ),
];

/// The option that `gatectl doctor` gives a tool. Every gate denies it, and no tool has it.
pub const CANARY: &str = "--shimgate-canary";

pub(crate) fn check_canary(analysis: &mut Analysis, argv: &[String]) {
    if argv.get(1).is_some_and(|first| first == CANARY) {
        analysis.refuse("canary", "this is how `gatectl doctor` finds out that a call is gated", CANARY, "");
    }
}

pub(crate) fn check_command(analysis: &mut Analysis, parsed: &Parsed, arguments: &[Word]) {
    if let Some((_, forbidden, instead)) = OPTIONS.iter().find(|(tool, ..)| *tool == parsed.tool()) {
        let parsed = argv::parse(analysis.book, Side::Host, parsed.levels[0].clone(), arguments, Dashes::Ignored);
        let names = parsed.unknown_options.iter().filter_map(|word| word.text.split('=').next());
        let ambiguous = names.filter(|name| name.len() > 2 && forbidden.split(' ').any(|long| long.starts_with(name)));
        for option in parsed.given(0, forbidden).map(|given| given.name()).chain(ambiguous) {
            let message = format!(
                "this option lets `{}` write files, run programs or read files that the command does not name",
                parsed.tool()
            );
            analysis.refuse("forbidden-option", message, option, instead);
        }
    } else if parsed.tool() == "env" {
        let is_command = |word: &&Word| word.is_literal() && word.text != "-" && !word.text.contains('=');
        if let Some(command) = parsed.operands.iter().find(is_command).or(parsed.last_value("-S")) {
            let message = "`env` would start a program with an environment, and so a PATH, of the caller's choosing";
            analysis.refuse("env-command", message, &command.text, "write `NAME=value command`");
        }
    } else if parsed.tool() == "gatectl" {
        let arguments: Vec<&str> = arguments.iter().map(|word| word.text.as_str()).collect();
        if is_operator_verb(&arguments) {
            let verb = arguments.iter().find(|word| !word.starts_with('-')).unwrap_or(&"");
            analysis.refuse(
                "operator-only",
                "only the operator may do this, from outside the gate",
                verb,
                "ask the user to run it",
            );
        }
    }
}

/// Whether these arguments of `gatectl` do anything more than look.
pub fn is_operator_verb(arguments: &[impl AsRef<str>]) -> bool {
    let words: Vec<&str> = arguments.iter().map(AsRef::as_ref).collect();
    match words[..] {
        [] | ["--help" | "-h" | "--version" | "-V" | "help", ..] | [_, "--help" | "-h"] => false,
        ["check" | "verify" | "quote" | "pending" | "grants" | "catalog" | "doctor" | "completions", ..] => false,
        ["log", "prune" | "restart", ..] => true,
        ["log", ..] => false,
        ["hook", ..] => words.contains(&"--install"),
        ["policy", verb, ..] => !matches!(verb, "lint" | "test" | "show" | "suggest" | "schema"),
        _ => true,
    }
}

/// `named` is the path as it was written, made absolute.
pub(crate) fn check_path(analysis: &mut Analysis, file: &Resolved, named: &str, access: Access) {
    let places = &analysis.book.policy.places;
    let path = file.path.as_str();
    if access == Access::Look {
        return;
    }
    let lists = analysis.book.paths();
    let reaches = |guarded: &String| {
        is_within(path, guarded) || access.takes_tree() && is_within(guarded, path) && analysis.files.exists(guarded)
    };
    let is_log = || {
        !places.log.is_empty()
            && (reaches(&places.log) || path.strip_prefix(&places.log).is_some_and(|rest| rest.starts_with('.')))
    };
    let is_vital = |path: &str| {
        path == "/" || is_within(&places.home, path) && !places.home.is_empty() || is_listed(&lists.top_level, path)
    };
    let (rule, message) = if is_listed(&lists.memory, path) || is_listed(&lists.memory, named) {
        ("process-memory", "this is the memory of a process or of the kernel")
    } else if access.changes()
        && lists.cron.split_ascii_whitespace().any(|cron| is_within(path, cron) || is_within(named, cron))
    {
        ("cron", "a file here would be run later, outside the gate")
    } else if access.changes() && access.takes_tree() && file.entry != Entry::File && is_vital(path) {
        ("vital-tree", "this would delete the root, a top-level system directory or the home directory")
    } else if places.keys.iter().any(reaches) {
        ("audit-key", "this reaches the key that seals the gate's log")
    } else if (access.changes() || access == Access::Link) && (places.protected.iter().any(reaches) || is_log()) {
        ("gate-files", "this would change the gate, its policy or its log")
    } else {
        return;
    };
    analysis.refuse(rule, message, path, "");
}
