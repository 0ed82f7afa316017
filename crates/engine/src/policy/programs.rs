//! What is known of programs beyond their catalog entries. `policies/programs.toml` says what each list is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::path::{self, is_listed};

/// Each string is a list with spaces between its items.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Programs {
    shells: String,
    multicall: String,
    pub device_clients: String,
    pub destructive_verbs: String,
    secret_variables: String,
    harmless_variables: String,
    pub scoped_tools: BTreeMap<String, String>,
}

/// Options that turn a tool trusted to only read into one that writes, runs a program, or prints any file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForbiddenOptions {
    pub options: String,
    pub instead: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShellInput<'a> {
    /// The text after `-c`.
    Text(&'a str),
    Script,
    /// Whatever is typed or piped to it.
    Stream,
}

impl Programs {
    #[cfg(test)]
    pub(super) fn with_shells(shells: &str) -> Programs {
        Programs { shells: shells.into(), ..Programs::default() }
    }
    pub fn is_shell(&self, program: &str) -> bool {
        is_listed(&self.shells, path::name(program))
    }

    pub fn is_secret_variable(&self, name: &str) -> bool {
        is_listed(&self.secret_variables, name) && !is_listed(&self.harmless_variables, name)
    }

    /// What a shell that is started as `argv` runs. Nothing if it is no shell.
    pub fn shell_input<'a>(&self, argv: &'a [String]) -> Option<ShellInput<'a>> {
        if !self.is_shell(argv.first()?.trim_start_matches('-')) {
            return None;
        }
        let mut letters = String::new();
        let mut words = argv[1..].iter();
        while let Some(word) = words.next() {
            if !word.starts_with(['-', '+']) && !letters.contains('s') {
                return Some(if letters.contains('c') { ShellInput::Text(word) } else { ShellInput::Script });
            } else if matches!(word.as_str(), "--rcfile" | "--init-file") {
                words.next();
            } else if !word.starts_with("--") {
                letters.push_str(word);
                if word.ends_with(['o', 'O']) {
                    words.next();
                }
            }
        }
        Some(ShellInput::Stream)
    }

    /// Whether `program` is many tools in one file, and goes by the name that it is called under.
    pub fn is_multicall(&self, program: &str) -> bool {
        is_listed(&self.multicall, path::name(program))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_runs_its_text_a_script_or_its_input() {
        let programs = Programs::with_shells("sh bash");
        for (line, expected) in [
            ("/bin/bash -lc text name", Some(ShellInput::Text("text"))),
            ("bash --norc -euo pipefail -c text", Some(ShellInput::Text("text"))),
            ("sh -e script -c text", Some(ShellInput::Script)),
            ("-bash", Some(ShellInput::Stream)),
            ("bash --rcfile file -i", Some(ShellInput::Stream)),
            ("sh -s argument", Some(ShellInput::Stream)),
            ("python -c text", None),
        ] {
            let argv: Vec<String> = line.split(' ').map(String::from).collect();
            assert_eq!(programs.shell_input(&argv), expected, "{line}");
        }
    }
}
