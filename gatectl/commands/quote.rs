//! `gatectl quote`: the words of an adb or hdc command, quoted for the route that it takes.

use std::ffi::OsString;

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use shimgate_compile::examples::sample_setting;
use shimgate_compile::{Sample, compile};
use shimgate_control::BUILTIN;
use shimgate_device_shell::{Command, Fragment};
use shimgate_engine::{DeviceCommand, device_command, text};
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

/// Reads `argv` by the built-in grammar of adb and hdc, whatever the user's policy is.
fn find_device_command(argv: &[String]) -> Result<Option<DeviceCommand>> {
    let compiled = compile(BUILTIN, &sample_setting(), &Sample)?;
    Ok(device_command(&compiled.open(BUILTIN)?, &Sample, argv))
}

pub fn run(args: Args) -> Result<u8> {
    let mut argv: Vec<String> = args.command.iter().map(to_text).collect();
    let found = find_device_command(&argv)?;
    let DeviceCommand { route, start } =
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
