//! Fills in the marks of an adapter's templates. `shimgate_compile::Template` lists them.

use serde_json::json;
use shimgate_compile::Agent;
use shimgate_engine::policy::hook;
use shimgate_engine::text;

use crate::spec::PolicySpec;

/// Each mark's name, and what it becomes.
pub(super) struct Marks(Vec<(String, String)>);

impl Marks {
    /// `argv` starts the hook of `agent`.
    pub fn of_hook(agent: &str, argv: &[String]) -> Marks {
        let command = text::quote_all(argv);
        let marks = [
            ("BEFORE", json!(format!("{command}{}", hook::OR_DENY))),
            ("AFTER", json!(command)),
            ("PROGRAM", json!(argv[0])),
            ("ARGV", json!(argv)),
            ("BY_VARIABLE", json!(hook::by_variable(agent))),
        ];
        Marks(marks.map(|(name, value)| (name.to_owned(), value.to_string())).into())
    }

    pub fn add(&mut self, name: &str, value: String) {
        self.0.push((name.to_owned(), value));
    }

    /// What a mark has become is not looked at again, since a path may hold anything.
    pub fn fill(&self, template: &str) -> String {
        let mut filled = String::new();
        let mut rest = template;
        while let Some((before, after)) = rest.split_once('@') {
            let mark =
                self.0.iter().find_map(|(name, value)| Some((value, after.strip_prefix(name)?.strip_prefix('@')?)));
            let (value, following) = mark.map_or(("@", after), |(value, following)| (value.as_str(), following));
            filled.extend([before, value]);
            rest = following;
        }
        filled + rest
    }
}

/// Where the agent has the file that an adapter calls `path`, given this process's variables.
pub(super) fn place(policy_spec: &PolicySpec, path: &str) -> String {
    policy_spec.moves.path(path).unwrap_or_else(|| Agent::fill(path, &policy_spec.homes.home))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_text() {
        let marks = Marks::of_hook("a", &["/it's \"@ARGV@\"".to_owned()]);
        assert_eq!(marks.fill("a@b @PROGRAM@@"), r#"a@b "/it's \"@ARGV@\""@"#);
    }
}
