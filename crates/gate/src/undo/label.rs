//! The words by which a command is listed among the backups.

use shimgate_engine::policy::{Programs, ShellInput};
use shimgate_engine::{last_argument_of, text};

/// The longest that is kept. The log has the whole.
const MOST_CHARACTERS: usize = 4000;

/// A shell is named by its text. `wrapper` is the builtin in which the agent wraps the model's own.
pub(super) fn of(programs: &Programs, argv: &[String], wrapper: Option<&str>) -> String {
    let unwrapped = wrapper.and_then(|wrapper| last_argument_of(wrapper, argv.last()?));
    let label = unwrapped.unwrap_or_else(|| match programs.shell_input(argv) {
        Some(ShellInput::Text(text)) => text.to_owned(),
        _ => text::quote_all(argv),
    });
    text::shorten(&label, MOST_CHARACTERS).into_owned()
}
