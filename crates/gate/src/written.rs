//! A command as the model wrote it, without what its agent has wrapped around it.

use shimgate_audit::Redactor;
use shimgate_engine::policy::wrapper::whole_text;
use shimgate_engine::table::Damaged;
use shimgate_engine::{Action, Call, Decision, Entrance, Level, Origin, Rulebook, World, credentials, judge, text};

use crate::undo::{Belonging, Provenance};
use crate::{Gate, Machine};

/// The longest label that a backup keeps. The log has the whole.
const MOST_LABEL_CHARACTERS: usize = 4000;

/// The model's own text in `call`, unless showing only that would hide something for which `decision` stops or notes it.
pub(crate) fn of_call(
    gate: &Gate,
    book: &Rulebook,
    world: &dyn World,
    call: Call,
    provenance: Provenance,
    decision: &Decision,
) -> Option<String> {
    let argv = match call.action {
        Action::Shell(line) => return Some(line.to_owned()),
        Action::Exec(argv) if call.origin == Origin::Agent && argv.len() > 2 => argv,
        _ => return None,
    };
    let habits = gate.settings.agent.as_ref();
    let is_first = provenance.begins_command && !is_agents_own(gate, book, argv);
    let is_untracked = matches!(provenance.belonging, Belonging::Untracked);
    let Some(written) = habits.and_then(|habits| habits.wrapper.unwrap(book.programs(), argv)) else {
        let is_agents_shell = is_first || is_untracked && habits.is_some() && !is_agents_own(gate, book, argv);
        return is_agents_shell.then(|| whole_text(book.programs(), argv).map(str::to_owned))?;
    };
    // A sandbox starts the wrapper again, further in. Anything else in there is the model's own work.
    let is_same_command = || match provenance.belonging {
        Belonging::To(command) => {
            command.first_call().is_some_and(|first| label(gate, book, &first) == shortened(&written))
        }
        _ => false,
    };
    let is_wrapper = is_first || is_untracked || is_same_command();
    (is_wrapper && shows_all(book, world, Call { action: Action::Shell(&written), ..call }, decision))
        .then_some(written)
}

/// Whether the text alone has each reason for which the whole call does more than run.
fn shows_all(book: &Rulebook, world: &dyn World, of_text: Call, whole: &Decision) -> bool {
    let mut grave = whole.reasons.iter().filter(|reason| reason.level != Level::Run).peekable();
    if grave.peek().is_none() {
        return true;
    }
    let Ok(alone) = judge(book, world, of_text) else { return false };
    let stakes = Vec::from_iter(alone.stakes());
    grave.all(|reason| alone.reasons.contains(reason)) && whole.stakes().all(|stake| stakes.contains(&stake))
}

/// Whether it is a shell that the agent starts for itself.
pub(crate) fn is_agents_own(gate: &Gate, book: &Rulebook, argv: &[String]) -> bool {
    gate.settings.agent.as_ref().is_some_and(|habits| argv.len() > 2 && habits.wrapper.is_own(book.programs(), argv))
}

/// `argv` without its credentials.
pub fn masked(book: &Rulebook, argv: &[String]) -> Result<Vec<String>, Damaged> {
    let action = Action::Exec(argv);
    let decision = judge(book, &Machine, Call::new(action, None, Entrance::Link))?;
    let redactor = Redactor::new(argv, &credentials(book, action, &decision)?.secrets);
    Ok(argv.iter().map(|word| redactor.apply(word).into_owned()).collect())
}

/// The words by which a command is listed among the backups. A shell is named by its text.
pub(crate) fn label(gate: &Gate, book: &Rulebook, argv: &[String]) -> String {
    let unwrapped = gate.settings.agent.as_ref().and_then(|habits| habits.wrapper.unwrap(book.programs(), argv));
    shortened(&unwrapped.unwrap_or_else(|| plain_label(book, argv)))
}

/// The same for words that no agent has wrapped.
pub(crate) fn plain_label(book: &Rulebook, argv: &[String]) -> String {
    match book.programs().shell_input(argv) {
        Some(shimgate_engine::policy::ShellInput::Text(text)) => shortened(text),
        _ => shortened(&text::quote_all(argv)),
    }
}

fn shortened(label: &str) -> String {
    text::shorten(label, MOST_LABEL_CHARACTERS).into_owned()
}
