//! The ways in which an agent hands its commands to a process that is no part of its run.

use serde::{Deserialize, Serialize};

/// A server that all of a user's sessions of one agent share.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Daemon {
    /// While this variable holds `value`, the agent neither starts the daemon nor uses it.
    pub variable: String,
    pub value: String,
    /// If this is given, any value but these and `value` names another server that would run the commands.
    pub local_values: Option<Vec<String>>,
    /// A JSON file whose `pid` is the daemon's.
    pub pid_file: String,
    /// One of the daemon's arguments, which tells it from a later process with its number.
    pub argument: String,
    /// The command that ends it.
    pub stop: String,
}

impl Daemon {
    /// Whether the agent keeps its commands to itself while the variable holds `value`.
    pub fn is_kept_off_by(&self, value: &str) -> bool {
        value == self.value || self.local_values.iter().flatten().any(|local| local == value)
    }

    pub fn names_server(&self, value: &str) -> bool {
        self.local_values.is_some() && !self.is_kept_off_by(value)
    }
}

/// Arguments with which an agent's commands would run outside its run.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Elsewhere {
    /// Each is an option, or the words of a subcommand.
    arguments: Vec<String>,
    pub because: String,
    pub instead: String,
}

impl Elsewhere {
    /// The option or subcommand that is among `given`. The word after one of `naming_options` is only a name.
    pub(super) fn find(&self, given: &[String], naming_options: &[String]) -> Option<&str> {
        let words = without_names(given, naming_options);
        if has_option(&words, "--help") || has_option(&words, "-h") {
            return None;
        }
        self.arguments.iter().map(String::as_str).find(|wanted| {
            if wanted.starts_with('-') { has_option(&words, wanted) } else { has_subcommand(&words, wanted) }
        })
    }
}

/// The words before any `--`, less each naming option and its value.
fn without_names<'w>(given: &'w [String], naming_options: &[String]) -> Vec<&'w str> {
    let mut kept = Vec::new();
    let mut words = given.iter().take_while(|word| *word != "--");
    while let Some(word) = words.next() {
        if naming_options.contains(word) {
            words.next();
        } else {
            kept.push(word.as_str());
        }
    }
    kept
}

fn has_option(words: &[&str], option: &str) -> bool {
    words.iter().any(|word| word.split('=').next() == Some(option))
}

/// A word that follows an option may be its value or the subcommand, so both readings are tried.
fn has_subcommand(words: &[&str], subcommand: &str) -> bool {
    let mut wanted = subcommand.split(' ').peekable();
    let mut may_be_value = false;
    for word in words {
        if word.starts_with('-') {
            may_be_value = !word.contains('=');
            continue;
        }
        if wanted.next_if_eq(word).is_none() && !may_be_value {
            break;
        }
        may_be_value = false;
    }
    wanted.peek().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_and_subcommands_are_told_from_prompts_and_names() {
        let arguments = ["--remote", "queue", "server start"].map(String::from).to_vec();
        let elsewhere = Elsewhere { arguments, because: String::new(), instead: String::new() };
        for (line, expected) in [
            ("", None),
            ("--remote x", Some("--remote")),
            ("resume --last --remote=x", Some("--remote")),
            ("--remote-token x", None),
            ("-- --remote", None),
            ("--remote x --help", None),
            ("queue", Some("queue")),
            ("--switch queue", Some("queue")),
            ("-m model queue", Some("queue")),
            ("-C dir queue", Some("queue")),
            ("-C queue", None),
            ("exec queue", None),
            ("--model=a exec queue", None),
            ("server -m model start", Some("server start")),
            ("server stop", None),
            ("server", None),
        ] {
            let given: Vec<String> = line.split_whitespace().map(String::from).collect();
            assert_eq!(elsewhere.find(&given, &["-C".into()]), expected, "{line}");
        }
    }
}
