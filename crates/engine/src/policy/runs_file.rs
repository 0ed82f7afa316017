//! Whether a call runs a file of code, which makes the calls under it a program's.

use super::is_plain_tool;
use crate::catalog::{ParentKind, Side};
use crate::model::{Action, Cause, Circumstance, Effect, Fact, Facts, Finding, Invocation};
use crate::rulebook::Rulebook;

/// The invocation that an exec is. The one before it stands for the call as a whole.
const OUTERMOST: usize = 1;

/// In doubt it does not: an unknown tool may be a wrapper, and code on standard input may be the agent's own.
pub(super) fn of(book: &Rulebook, action: Action, facts: &Facts) -> bool {
    let Action::Exec([program, arguments @ ..]) = action else { return false };
    let is_own_code = |finding: &&Finding| finding.effect == Effect::Code && finding.invocation == OUTERMOST;
    let mut code = facts.findings.iter().filter(is_own_code);
    let mut inner = facts.invocations.iter().skip(OUTERMOST + 1).filter(|inner| !inner.is_of_program);
    if code.clone().next().is_none() {
        false
    } else if book.tool(Side::Host, program).is_none() {
        facts.observed.iter().any(|fact| matches!(fact, Fact::Program(used) if used.is_outermost && used.is_local))
    } else if is_plain_tool(book, program) {
        inner.next().is_none()
            && !arguments.iter().any(|word| may_hand_over_code(word))
            && code.any(|finding| finding.argument.is_none() && !matches!(finding.cause(), Cause::Condition { .. }))
    } else {
        // What an interpreter wraps is a module or a well-known script. What its inline code runs is not wrapped.
        let is_module = |inner: &Invocation| inner.is_wrapped && inner.parent == Some(OUTERMOST);
        code.any(is_of_file) || inner.any(is_module) && !book.programs().is_shell(program)
    }
}

/// Whether the command is such a program, or wraps one.
pub(super) fn starts(facts: &Facts, kind: ParentKind) -> bool {
    let is_wrapped = |index: usize| index <= OUTERMOST || facts.invocations[index].is_wrapped;
    let is_it =
        |index: usize| facts.invocations[index].parent_kind == Some(kind) && facts.ancestry(index).all(is_wrapped);
    (0..facts.invocations.len()).any(is_it)
}

/// Whether a word gives a tool such as `make` its code on the spot, or on standard input.
fn may_hand_over_code(word: &str) -> bool {
    let is_stream = ["/dev/stdin", "/dev/fd/", "/proc/self/fd/"].iter().any(|stream| word.contains(stream));
    let is_input = matches!(word, "-" | "-f-") || word.ends_with("=-");
    is_stream || is_input || word == "-E" || word.starts_with("--eval") || word.contains("$(") || word.contains("!=")
}

fn is_of_file(finding: &Finding) -> bool {
    let is_input = finding.target_text().is_some_and(|file| file == "-" || file.starts_with("/dev/"));
    let names_file =
        matches!(finding.cause(), Cause::Circumstance(Circumstance::RunsScript | Circumstance::RunsProjectProgram));
    names_file && !is_input
}
