//! The options, variables and settings that switch an agent's hooks off.

use serde_json::Value;
use shimgate_compile::Switch;
use shimgate_engine::{path, pattern};
use shimgate_gate::to_path;

use super::template::place;
use super::{install, keys, merge};
use crate::spec::PolicySpec;

/// Names the first that is set. `arguments` are the agent's own.
pub(super) fn first_set(switches: &[Switch], policy_spec: &PolicySpec, arguments: &[String]) -> Option<String> {
    switches.iter().find_map(|switch| {
        let by_argument = argument(&switch.arguments, arguments).map(|given| format!("`{given}`"));
        let by_variable =
            || switch.variables.iter().find(|name| is_on(name)).map(|name| format!("the variable {name}"));
        by_argument.or_else(by_variable).or_else(|| file(switch, policy_spec))
    })
}

fn argument(patterns: &[String], arguments: &[String]) -> Option<String> {
    let options = Vec::from_iter(arguments.iter().take_while(|word| *word != "--"));
    let spellings = |at: usize| {
        let word = options[at];
        let with_next = options.get(at + 1).map(|value| format!("{word} {value}"));
        [Some(word.clone()), Some(word.replacen('=', " ", 1)), with_next]
    };
    (0..options.len()).flat_map(spellings).flatten().find(|given| pattern::matches_any(patterns, given))
}

fn is_on(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| !matches!(&*value.to_lowercase(), "" | "0" | "false"))
}

fn file(switch: &Switch, policy_spec: &PolicySpec) -> Option<String> {
    let wanted: Value = serde_json::from_str(&switch.value).ok()?;
    let holds_it = |path: &String| {
        let settings = install::read(&to_path(path)).and_then(|text| merge::parse(&text)).unwrap_or_default();
        keys::items(keys::find(&settings, &switch.key)).any(|value| *value == wanted)
    };
    let starts = [Some(policy_spec.anchor.clone()), shimgate_gate::Machine.cwd()];
    let places = |file: &String| {
        Vec::from_iter(starts.iter().flatten().map(|start| path::join(start, &place(policy_spec, file))))
    };
    switch.files.iter().flat_map(places).find(holds_it).map(|path| format!("`{}` in {path}", switch.key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_found_however_its_value_is_given() {
        let patterns = ["--bare", "--disable hooks", "-c hooks*"].map(String::from);
        for (line, expected) in [
            ("-p go --bare", Some("--bare")),
            ("--disable=hooks", Some("--disable hooks")),
            ("-c hooks.a=1", Some("-c hooks.a=1")),
            ("--disable plugins hooks", None),
            ("-- --bare", None),
        ] {
            let arguments = Vec::from_iter(line.split(' ').map(String::from));
            assert_eq!(argument(&patterns, &arguments).as_deref(), expected, "{line}");
        }
    }
}
