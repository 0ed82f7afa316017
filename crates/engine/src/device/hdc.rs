//! hdc's command line, which it scans for a command, joins, and splits again.

use crate::analysis::{Analysis, Step};
use crate::catalog::Side;
use crate::decision::DeviceView;
use crate::word::Word;

const FLAGS: &str = "hvpfmncSN";
const WITH_VALUE: &str = "sdetloiL";

/// The arguments as hdc will understand them. Those that it would not take at face value are refused.
pub(crate) fn respell(analysis: &mut Analysis, arguments: &[Word]) -> Vec<Word> {
    let book = analysis.book;
    // The scan knows nothing of option values, takes `file send` as one word too, and anything that starts `wait`.
    let is_command = |word: &Word| {
        word.text.starts_with("wait") || book.command(Side::Host, &format!("hdc {}", word.text)).is_some()
    };
    let Some(at) = arguments.iter().position(is_command) else { return arguments.to_vec() };
    let mut refuse = |word: &Word, message: &str| {
        analysis.refuse(
            "ambiguous-hdc-argv",
            message,
            &word.text,
            "write `hdc [-t KEY] [-s SERVER] COMMAND …` with plain values",
        );
    };
    let mut before = arguments[..at].iter();
    let mut stray = Vec::new();
    while let Some(word) = before.next().filter(|word| word.is_literal()) {
        let after_flags = word
            .text
            .strip_prefix('-')
            .filter(|rest| !rest.is_empty())
            .map(|rest| rest.trim_start_matches(|c| FLAGS.contains(c)));
        let value = match after_flags {
            Some("") => continue,
            Some(rest) if rest.starts_with(|c| WITH_VALUE.contains(c)) => {
                if rest.len() > 1 {
                    Some(word)
                } else {
                    before.next()
                }
            }
            _ => {
                refuse(word, "hdc ignores this word before its command");
                stray.push(word);
                continue;
            }
        };
        match value {
            None => refuse(&arguments[at], "hdc would take this option's value for its command"),
            Some(value)
                if value.is_literal()
                    && (value.text.is_empty() || value.text.contains([' ', '\t', '\r', '\n', '"'])) =>
            {
                refuse(value, "hdc splits its options again, so this value would vanish or become other options");
            }
            Some(_) => {}
        }
    }
    let command = if arguments[at].text.starts_with("wait") { "wait" } else { &arguments[at].text };
    for word in
        arguments[at + 1..].iter().filter(|word| command != "shell" && word.text.contains(['\t', '\r', '\n', '"']))
    {
        refuse(word, "hdc splits this line again, so this word would not arrive as it is");
    }
    arguments[..at]
        .iter()
        .filter(|word| !stray.contains(word))
        .cloned()
        .chain(command.split(' ').map(Word::literal))
        .chain(arguments[at + 1..].iter().cloned())
        .collect()
}

pub(crate) fn prepare(step: &mut Step) {
    let parsed = step.parsed;
    super::adb::select(step, parsed.last_value("-t").filter(|key| key.text != "any").cloned());
    if let Some(server) = parsed.last_value("-s").filter(|server| server.text.contains(':')) {
        super::contact_server(step, &server.text, None);
    }
    let after_command = || step.words.iter().skip_while(|word| Some(&word.text) != parsed.path.get(1)).skip(1);
    match parsed.path.get(1).map_or("", String::as_str) {
        "tconn" => super::forbid_metadata(step),
        // The daemon pastes these into a `bm` command.
        "install" => {
            let packages = &parsed.operands;
            after_command()
                .filter(|word| !packages.contains(word))
                .for_each(|word| super::require_safe(step.analysis, word));
        }
        "uninstall" => {
            after_command().for_each(|word| super::require_safe(step.analysis, word));
            let (options, names): (Vec<&str>, Vec<&str>) =
                after_command().map(|word| word.text.as_str()).partition(|word| word.starts_with('-'));
            let string = format!("bm uninstall {} -n {}", options.join(" "), names.join(" "));
            step.analysis.device.get_or_insert(DeviceView { string, commands: Vec::new() });
        }
        _ => {}
    }
}
