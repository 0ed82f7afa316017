//! Commands and plans as they are submitted. The comments here become the descriptions that MCP clients see.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

/// One command: a string, or its words.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// The command, split with shell-style quotes. Nothing is expanded, and an unquoted operator is denied.
    #[serde(alias = "command")]
    pub cmd: Option<String>,
    /// The command as its words, in place of `cmd`.
    pub argv: Option<Vec<String>>,
    /// The directory to run in, inside the workspace.
    pub cwd: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// One denial means that nothing runs, and one failure ends the plan.
    #[default]
    FailFast,
    /// Each action that may run does.
    BestEffort,
}

impl Strategy {
    pub fn name(self) -> &'static str {
        match self {
            Strategy::FailFast => "fail_fast",
            Strategy::BestEffort => "best_effort",
        }
    }
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a plan, which is an object with \"actions\"")]
pub struct Steps {
    /// What the plan is for, in a few words.
    #[serde(default)]
    pub goal: String,
    #[serde(default)]
    pub strategy: Strategy,
    pub actions: Vec<Step>,
    /// Only the deployer says who wrote a plan.
    #[serde(default, rename = "source")]
    #[schemars(skip)]
    _source: IgnoredAny,
}
