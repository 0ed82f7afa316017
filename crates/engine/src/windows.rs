//! Windows programs called from WSL. One that reads its arguments in an ANSI code page gets different ones from
//! those that the gate judged: `／` arrives as `/`, and the second byte of a double-byte character can escape a quote.

use crate::analysis::{Analysis, Scope};
use crate::word::Word;

pub(crate) fn check(analysis: &mut Analysis, words: &[Word], scope: &Scope) {
    let name = words[0].text.as_bytes();
    if !name[name.len().saturating_sub(4)..].eq_ignore_ascii_case(b".exe") {
        return;
    }
    let tables = analysis.book.windows();
    let policy = &analysis.book.policy;
    let changes =
        |character: &char| tables.best_fit.iter().any(|(low, high)| (low..=high).contains(&&u32::from(*character)));

    let mut variables = analysis.world.variables();
    variables.retain(|(name, _)| !policy.environment.drops(name, analysis.entrance));
    variables.extend(policy.environment.set.iter().cloned());
    variables.extend(scope.variables.iter().map(|(name, value)| (name.clone(), value.text.clone())));
    let arguments =
        words.iter().map(|word| word.text.clone()).chain(scope.dir.clone()).map(|text| (text.clone(), text));
    for (shown, text) in arguments.chain(variables.into_iter().map(|(name, value)| (format!("${name}"), name + &value)))
    {
        if let Some(character) = text.chars().filter(|character| !character.is_ascii()).find(changes) {
            let message = format!(
                "Windows may hand U+{:04X} to the program as a different, ASCII character",
                u32::from(character)
            );
            analysis.refuse("windows-best-fit", message, &shown, "write the ASCII character, or rename the file");
        }
    }

    let Some((page, risky)) = tables.backslash.iter().find(|(page, _)| policy.code_page == Some(*page)) else { return };
    for word in words.iter().filter(|word| word.text.contains([' ', '\t', '"'])) {
        if let Some(character) = word.text.chars().find(|&character| risky.contains(character)) {
            let message = format!(
                "in code page {page} the second byte of `{character}` is a backslash, which can escape this argument's quotes"
            );
            analysis.refuse("windows-double-byte", message, &word.text, "use a name without spaces or quotes");
        }
    }
}
