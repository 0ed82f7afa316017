//! An agent wraps each command of its model in shell text of its own. This finds the model's words in that.

use serde::{Deserialize, Serialize};

use super::{Programs, ShellInput};
use crate::{last_argument_of, pattern};

/// The `[agent.wrapper]` of a profile. With none of the keys, the model's command is the shell's whole text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wrapper {
    /// The command is the last argument of this builtin, in text that matches the pattern.
    builtin: Option<(String, String)>,
    /// The command lies after the first of these texts, and the shell's text ends with the second.
    between: Option<(String, String)>,
    /// The command is the last argument of a shell that is given this name.
    shell_name: Option<String>,
    /// Patterns for the shell text that the agent runs for itself.
    own: Vec<String>,
}

impl Wrapper {
    /// Whether the call is a shell that the agent starts for itself, as to note the user's variables.
    pub fn is_own(&self, programs: &Programs, argv: &[String]) -> bool {
        matches!(programs.shell_input(argv), Some(ShellInput::Text(text)) if pattern::matches_any(&self.own, text.trim()))
    }

    /// The model's command, if `argv` is this wrapper around one.
    pub fn unwrap(&self, programs: &Programs, argv: &[String]) -> Option<String> {
        let last = argv.last().filter(|_| argv.len() > 2 && !self.is_own(programs, argv))?;
        if let Some((builtin, form)) = &self.builtin {
            return pattern::matches(form, last).then(|| last_argument_of(builtin, last))?;
        } else if let Some((before, after)) = &self.between {
            return Some(last.split_once(before)?.1.strip_suffix(after)?.to_owned());
        }
        (argv.get(3) == Some(self.shell_name.as_ref()?)).then(|| last.clone())
    }
}

/// The text of a shell that is given nothing else.
pub fn whole_text<'a>(programs: &Programs, argv: &'a [String]) -> Option<&'a str> {
    match programs.shell_input(argv)? {
        ShellInput::Text(text) if argv.last().is_some_and(|last| std::ptr::eq(&**last, text)) => Some(text),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_models_words_are_found_in_each_kind_of_wrapper() {
        let programs = Programs::with_shells("bash");
        let pair = |first: &str, second: &str| Some((first.to_owned(), second.to_owned()));
        let by_builtin =
            Wrapper { builtin: pair("eval", "*&& eval *"), own: vec!["* && env".into()], ..Wrapper::default() };
        let by_text = Wrapper { between: pair("{ ", "; }"), ..Wrapper::default() };
        let by_name = Wrapper { shell_name: Some("watcher".into()), ..Wrapper::default() };
        for (wrapper, arguments, expected) in [
            (&by_builtin, vec![". a && eval 'echo '\"'\"'b'\"'\" < /dev/null && pwd"], Some("echo 'b'")),
            (&by_builtin, vec!["rm a; eval ls"], None),
            (&by_builtin, vec![". a && eval b && env"], None),
            (&by_text, vec!["a; { b; { c; }; }"], Some("b; { c; }")),
            (&by_name, vec!["text", "watcher", "1", "ls"], Some("ls")),
            (&by_name, vec!["ls"], None),
        ] {
            let argv = Vec::from_iter(["bash", "-c"].iter().chain(&arguments).map(|word| word.to_string()));
            assert_eq!(wrapper.unwrap(&programs, &argv).as_deref(), expected, "{arguments:?}");
        }
    }
}
