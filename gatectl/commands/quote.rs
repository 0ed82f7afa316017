//! `gatectl quote`: the words of an adb or hdc command, quoted for the route that it takes.

use std::ffi::OsString;

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use shimgate_device_shell::{Command, Fragment, Route};
use shimgate_engine::text;
use shimgate_gate::to_text;

use crate::ui::exit;
use crate::ui::output::{print_json, say};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gatectl quote adb -s emulator-5554 shell input text 'a;b c'")]
pub struct Args {
    /// Print the argv as a JSON array, not as a line for the host's shell
    #[arg(long)]
    json: bool,
    /// A word that is meant as shell syntax, such as `|`; may repeat
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    fragment: Vec<String>,
    /// The whole command, with raw words: `adb … shell|exec-out|exec-in WORD…` or `hdc … shell [-b BUNDLE] WORD…`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The route, and how many words come before the device's command.
fn route(argv: &[String]) -> Option<(Route, usize)> {
    let tool = argv[0].rsplit('/').next()?.trim_end_matches(".exe");
    let takes_value = |word: &str| ["-s", "-t", "-H", "-P", "-L"].contains(&word);
    let is_route =
        |at: &usize| ["shell", "exec-out", "exec-in"].contains(&argv[*at].as_str()) && !takes_value(&argv[at - 1]);
    let mut at = (1..argv.len()).find(is_route)? + 1;
    Some(match (tool, argv[at - 1].as_str()) {
        ("hdc", "shell") if argv.get(at)? == "-b" => (Route::HdcBundle, at + 2),
        ("hdc", "shell") => (Route::HdcShell, at),
        ("adb", "shell") => {
            while argv.get(at)?.starts_with('-') && argv[at - 1] != "--" {
                at += if argv[at].find('e') == Some(argv[at].len() - 1) { 2 } else { 1 };
            }
            (Route::AdbShell, at)
        }
        ("adb", _) => (Route::AdbExec, at),
        _ => return None,
    })
}

pub fn run(args: Args) -> Result<u8> {
    let mut argv: Vec<String> = args.command.iter().map(to_text).collect();
    let found = route(&argv).filter(|(_, start)| *start < argv.len());
    let (route, start) =
        found.ok_or_else(|| exit::usage("give a whole command, such as `gatectl quote adb shell input text 'a b'`"))?;
    let add = |command: Command, word: &OsString| match Fragment::declared(
        word.as_bytes(),
        args.fragment.iter().map(String::as_str),
    ) {
        Some(fragment) => command.fragment(fragment),
        None => command.word(word.as_bytes()),
    };
    let command = args.command[start + 1..].iter().fold(Command::new(args.command[start].as_bytes()), add);
    let quoted = command.argv(route).map_err(|error| exit::usage(error.to_string()))?;
    argv.splice(start.., quoted.bytes().iter().map(|word| text::from_bytes(word)));
    if args.json && argv.iter().any(|word| *text::to_bytes(word) != *word.as_bytes()) {
        return Err(exit::usage("a word is not UTF-8, which JSON cannot carry; leave out --json"));
    }
    if args.json {
        print_json(&argv)?
    } else {
        say(text::quote_all(&argv))?
    }
    Ok(exit::OK)
}
