//! mksh's builtins evaluate some operands as arithmetic, where `a[$(cmd)]` runs `cmd` however well it was quoted.

use crate::analysis::{Analysis, Scope};
use crate::model::{Circumstance, Hazard, Word};

const NUMERIC: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
const EVALUATING: &str =
    "test [ [[ exit return shift break continue read unset export set ulimit getopts command builtin";

/// Lists a simple command as one that the device will run.
pub(in crate::analysis) fn note_command(analysis: &mut Analysis, words: &[Word], scope: &Scope) {
    if let Some(view) = analysis.device_view() {
        view.commands.push(words.iter().map(|word| word.text.clone()).collect());
    }
    if let Some(word) = words[1..].iter().find(|word| has_index(&word.text))
        && EVALUATING.split(' ').any(|builtin| builtin == words[0].text)
    {
        analysis.unreadable(&word.text, Circumstance::EvaluatesIndex, scope);
    }
}

fn has_index(word: &str) -> bool {
    word.split_once('[').is_some_and(|(name, index)| !name.is_empty() && index.contains(']'))
}

pub(super) fn check_test(analysis: &mut Analysis, words: &[Word]) {
    for window in words.windows(3).filter(|window| NUMERIC.contains(&window[1].text.as_str())) {
        for operand in [&window[0], &window[2]].into_iter().filter(|word| !is_integer(word)) {
            let message =
                "mksh evaluates the operands of a numeric test, which can run commands, so they must be plain integers";
            analysis.hazard(Hazard::NumericTest, message, &operand.text, "compare as text, with `=`");
        }
    }
}

fn is_integer(word: &Word) -> bool {
    match word.text.strip_prefix('-').unwrap_or(&word.text) {
        "$?" | "$#" => word.is_unread(),
        digits => digits.bytes().all(|byte| byte.is_ascii_digit()),
    }
}
