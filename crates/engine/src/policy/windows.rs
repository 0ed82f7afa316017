//! Windows programs called from WSL. One that reads its arguments in an ANSI code page gets different ones from
//! those that the gate judged: `／` arrives as `/`, and the second byte of a double-byte character can escape a quote.

use super::WindowsTables;
use super::refusal::{Context, Refusal};
use crate::model::{WindowsCall, Word};

pub(super) fn refusals(context: Context, call: &WindowsCall) -> Vec<Refusal> {
    let tables = context.book.windows();
    let mut refusals = Vec::new();
    for text in call.words.iter().map(|word| &word.text).chain(&call.dir) {
        refusals.extend(best_fit(&tables, text).map(|refusal| refusal.of(text)));
    }
    for (name, value) in variables(context, call) {
        refusals.extend(best_fit(&tables, &format!("{name}{value}")).map(|refusal| refusal.of(&format!("${name}"))));
    }
    if let Some((page, risky)) = tables.backslash.iter().find(|(page, _)| context.book.policy.code_page == Some(*page))
    {
        refusals.extend(call.words.iter().filter_map(|word| double_byte(*page, risky, word)));
    }
    refusals
}

/// The environment that the program will get.
fn variables(context: Context, call: &WindowsCall) -> Vec<(String, String)> {
    let environment = &context.book.policy.environment;
    let mut variables = context.files.world().variables();
    variables.retain(|(name, _)| !environment.drops(name, context.call.entrance));
    variables.extend(environment.set.iter().cloned());
    variables.extend(call.variables.iter().map(|(name, value)| (name.clone(), value.text.clone())));
    variables
}

fn best_fit(tables: &WindowsTables, text: &str) -> Option<Refusal> {
    let changes = |point: &u32| tables.best_fit.iter().any(|(low, high)| (low..=high).contains(&point));
    let point = text.chars().filter(|character| !character.is_ascii()).map(u32::from).find(changes)?;
    let message = format!("Windows may hand U+{point:04X} to the program as a different, ASCII character");
    Some(Refusal::new("windows-best-fit", message).instead("write the ASCII character, or rename the file"))
}

/// Only a word that Windows has to quote is at risk.
fn double_byte(page: u16, risky: &str, word: &Word) -> Option<Refusal> {
    if !word.text.contains([' ', '\t', '"']) {
        return None;
    }
    let character = word.text.chars().find(|&character| risky.contains(character))?;
    let message = format!(
        "in code page {page} the second byte of `{character}` is a backslash, which can escape this argument's quotes"
    );
    Some(Refusal::new("windows-double-byte", message).of(&word.text).instead("use a name without spaces or quotes"))
}
