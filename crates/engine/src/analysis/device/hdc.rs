//! hdc's command line, which it scans for a command, joins, and splits again.

use super::subcommand;
use crate::analysis::{Analysis, Invoked};
use crate::catalog::Side;
use crate::model::{DeviceView, Hazard, Word};
use crate::syntax::argv::Parsed;

const FLAGS: &str = "hvpfmncSN";
const WITH_VALUE: &str = "sdetloiL";

/// The arguments as hdc will understand them. Those that it would not take at face value are hazards.
pub(in crate::analysis) fn respell(analysis: &mut Analysis, arguments: &[Word]) -> Vec<Word> {
    let book = analysis.book();
    // The scan knows nothing of option values, takes `file send` as one word too, and anything that starts `wait`.
    let is_command = |word: &Word| {
        word.text.starts_with("wait") || book.command(Side::Host, &format!("hdc {}", word.text)).is_some()
    };
    let Some(at) = arguments.iter().position(is_command) else { return arguments.to_vec() };
    let before = &arguments[..at];
    let command = &arguments[at];
    let after = &arguments[at + 1..];
    let ignored = check_options(analysis, before, command);
    let name = if command.text.starts_with("wait") { "wait" } else { &command.text };
    if name != "shell" {
        for word in after.iter().filter(|word| word.text.contains(['\t', '\r', '\n', '"'])) {
            ambiguous(analysis, word, "hdc splits this line again, so this word would not arrive as it is");
        }
    }
    let options = before.iter().filter(|word| !ignored.contains(word)).cloned();
    options.chain(name.split(' ').map(Word::literal)).chain(after.iter().cloned()).collect()
}

/// Checks the words before the command, and gives those that hdc ignores.
fn check_options<'w>(analysis: &mut Analysis, options: &'w [Word], command: &Word) -> Vec<&'w Word> {
    let mut ignored = Vec::new();
    let mut words = options.iter();
    while let Some(word) = words.next().filter(|word| word.is_literal()) {
        let letters = word.text.strip_prefix('-').filter(|letters| !letters.is_empty());
        let value = match letters.map(|letters| letters.trim_start_matches(|letter| FLAGS.contains(letter))) {
            Some("") => continue,
            Some(rest) if rest.starts_with(|letter| WITH_VALUE.contains(letter)) && rest.len() > 1 => Some(word),
            Some(rest) if rest.starts_with(|letter| WITH_VALUE.contains(letter)) => words.next(),
            _ => {
                ambiguous(analysis, word, "hdc ignores this word before its command");
                ignored.push(word);
                continue;
            }
        };
        let Some(value) = value else {
            ambiguous(analysis, command, "hdc would take this option's value for its command");
            continue;
        };
        if value.is_literal() && (value.text.is_empty() || value.text.contains([' ', '\t', '\r', '\n', '"'])) {
            ambiguous(
                analysis,
                value,
                "hdc splits its options again, so this value would vanish or become other options",
            );
        }
    }
    ignored
}

fn ambiguous(analysis: &mut Analysis, word: &Word, message: &str) {
    let instead = "write `hdc [-t KEY] [-s SERVER] COMMAND …` with plain values";
    analysis.hazard(Hazard::AmbiguousHdcArgv, message, &word.text, instead);
}

pub(super) fn serial(parsed: &Parsed) -> Option<Word> {
    parsed.last_value("-t").filter(|key| key.text != "any").cloned()
}

pub(super) fn prepare(analysis: &mut Analysis, Invoked { parsed, words, scope }: Invoked) {
    if let Some(server) = parsed.last_value("-s").filter(|server| server.text.contains(':')) {
        super::contact_server(analysis, &server.text, None, scope);
    }
    let name = subcommand(parsed);
    let arguments = words.iter().skip_while(|word| word.text != name).skip(1);
    match name {
        "tconn" => super::suspect_address(analysis, parsed),
        // The daemon pastes these into a `bm` command.
        "install" => arguments
            .filter(|word| !parsed.operands.contains(word))
            .for_each(|word| super::require_safe(analysis, word)),
        "uninstall" => {
            arguments.clone().for_each(|word| super::require_safe(analysis, word));
            let (options, names): (Vec<&str>, Vec<&str>) =
                arguments.map(|word| word.text.as_str()).partition(|word| word.starts_with('-'));
            let string = format!("bm uninstall {} -n {}", options.join(" "), names.join(" "));
            analysis.device_view().get_or_insert(DeviceView { string, commands: Vec::new() });
        }
        _ => {}
    }
}
