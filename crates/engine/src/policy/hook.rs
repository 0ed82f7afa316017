//! The command by which an agent starts the hook that its run has attached.

use super::{Place, ShellInput};
use crate::rulebook::Rulebook;
use crate::{path, text};

/// A link in the gate to `gatectl`, which is the gate's hook when it is started by this name. An agent's name may follow.
pub const PROGRAM: &str = "gate-hook";
/// A run sets this to that link's path.
pub const VARIABLE: &str = "SHIMGATE_HOOK";
/// Agents take status 2 as a denial, so this stops the tool should the hook be gone or crash.
pub const OR_DENY: &str = " || exit 2";

/// Shell text for a plugin that stays in place, and does nothing outside a run.
pub fn by_variable(agent: &str) -> String {
    format!("test -z \"${VARIABLE}\" || \"${VARIABLE}\" {agent}{OR_DENY}")
}

/// Whether `argv` is this gate's hook, or an installed shell that is given nothing else.
pub fn is_started_by(book: &Rulebook, argv: &[String]) -> bool {
    let places = &book.policy.places;
    let (Some(gate), Some(first), Some(last)) = (&places.gate, argv.first(), argv.last()) else { return false };
    if !first.ends_with(PROGRAM) && !last.contains(PROGRAM) && !last.contains(VARIABLE) {
        return false;
    }
    let program = path::join(gate, PROGRAM);
    let is_name = |word: &str| word.bytes().all(|byte| byte.is_ascii_lowercase());
    let Some(ShellInput::Text(line)) = book.programs().shell_input(argv) else {
        return *first == program && argv[1..].iter().all(|word| is_name(word));
    };
    let is_local =
        || !first.starts_with('/') || matches!(places.of(&path::lexical(first)), Place::Workspace | Place::Temp);
    let has_only_flags = argv[1..argv.len() - 1].iter().all(|word| word.starts_with('-'));
    let command = line.strip_suffix(OR_DENY).unwrap_or(line);
    let agent = command.rsplit(' ').next().filter(|word| is_name(word));
    let is_hook = command == text::quote(&program) || agent.is_some_and(|agent| line == by_variable(agent));
    is_hook && has_only_flags && !(first.contains('/') && is_local())
}
