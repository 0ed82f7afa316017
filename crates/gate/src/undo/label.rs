//! The words by which a command is listed among the backups.

use shimgate_engine::policy::{Programs, ShellInput};
use shimgate_engine::{last_argument_of, text};

/// The longest that is kept. The log has the whole.
const MOST_CHARACTERS: usize = 4000;

/// A shell is named by its text. `wrapper` is the builtin in which the agent wraps the model's own.
pub(super) fn of(programs: &Programs, argv: &[String], wrapper: Option<&str>) -> String {
    let text_from = |at: usize| match programs.shell_input(&argv[at..]) {
        Some(ShellInput::Text(text)) => Some(text),
        _ => None,
    };
    // Such an agent may also start its shell through a sandbox.
    let starts = if wrapper.is_some() { argv.len() } else { 1 };
    let Some(text) = (0..starts).find_map(text_from) else { return text::quote_all(argv) };
    wrapper.and_then(|wrapper| last_argument_of(wrapper, text)).unwrap_or_else(|| text.to_owned())
}

pub(super) fn shortened(label: &str) -> String {
    text::shorten(label, MOST_CHARACTERS).into_owned()
}
