//! An agent's use of one of its own tools, such as `Read` or an MCP server's. No program is started for it.

use serde::{Deserialize, Serialize};

use super::named;

/// How the name of an MCP server's tool starts. It goes on as `SERVER__TOOL`.
pub const MCP_PREFIX: &str = "mcp__";

named! {
    /// What a tool does with one word of its input.
    #[derive(PartialOrd, Ord)]
    Verb {
        Read = "read",
        /// Sees the names under a directory.
        List = "list",
        /// Reads every file under a path.
        Search = "search",
        /// Keeps a search to the files whose names fit this pattern.
        Filter = "filter",
        Write = "write",
        Move = "move",
        Delete = "delete",
        Fetch = "fetch",
        /// Nobody knows. The word is `KEY=VALUE`.
        Pass = "pass",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    /// The tool's name, and then one word for each verb. Its record has these as `argv`.
    pub words: Vec<String>,
    pub usage: Usage,
}

/// What the words of a tool's use mean.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Usage {
    /// Whether the agent's adapter says what this tool does.
    pub known: bool,
    pub verbs: Vec<Verb>,
}

impl ToolUse {
    pub fn known(name: &str) -> ToolUse {
        ToolUse { words: vec![name.to_owned()], usage: Usage { known: true, verbs: Vec::new() } }
    }

    pub fn unknown(name: &str) -> ToolUse {
        ToolUse { words: vec![name.to_owned()], usage: Usage::default() }
    }

    pub fn add(&mut self, verb: Verb, word: String) {
        self.usage.verbs.push(verb);
        self.words.push(word);
    }

    pub fn acts(&self) -> impl Iterator<Item = (Verb, &str)> {
        self.usage.verbs.iter().copied().zip(self.words.iter().skip(1).map(String::as_str))
    }
}
