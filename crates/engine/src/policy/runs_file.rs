//! Whether a call runs a file of code, which makes the calls under it a program's.

use super::is_plain_tool;
use crate::catalog::Side;
use crate::model::{Action, Cause, Circumstance, Effect, Fact, Facts, Finding};
use crate::rulebook::Rulebook;

/// The invocation that an exec is. The one before it stands for the call as a whole.
const OUTERMOST: usize = 1;

/// In doubt it does not: an unknown tool may be a wrapper, and code on standard input may be the agent's own.
pub(super) fn of(book: &Rulebook, action: Action, facts: &Facts) -> bool {
    let Action::Exec([program, ..]) = action else { return false };
    let is_own_code = |finding: &&Finding| finding.effect == Effect::Code && finding.invocation == OUTERMOST;
    let mut code = facts.findings.iter().filter(is_own_code);
    let has_inner = facts.invocations.len() > OUTERMOST + 1;
    if code.clone().next().is_none() {
        false
    } else if book.tool(Side::Host, program).is_none() {
        facts.observed.iter().any(|fact| matches!(fact, Fact::Program(used) if used.is_outermost && used.is_local))
    } else if is_plain_tool(book, program) {
        !has_inner
            && code.any(|finding| finding.argument.is_none() && !matches!(finding.cause(), Cause::Condition { .. }))
    } else {
        // What an interpreter has inside it is a module or a well-known script. What a shell has is its text.
        code.any(is_of_file) || has_inner && !book.programs().is_shell(program)
    }
}

fn is_of_file(finding: &Finding) -> bool {
    let is_input = finding.target_text().is_some_and(|file| file == "-" || file.starts_with("/dev/"));
    let names_file =
        matches!(finding.cause(), Cause::Circumstance(Circumstance::RunsScript | Circumstance::RunsProjectProgram));
    names_file && !is_input
}
