//! Adapters, from `policies/hooks/`: how an agent talks to its pre-tool hook, and how it is given one.
//!
//! A *key* names a part of a JSON value, with dots between its steps. A list on the way stands for each of its items, and the
//! empty key for the value itself. Where several keys are possible, they have spaces between them, and the empty one is `.`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use shimgate_engine::table::{Table, TableBuilder};

use super::placing::{Attach, Install};
use crate::source::Error;

const VARIABLES: &str = "hooks/variables";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Adapter {
    /// Adapters of the editors that load this agent's settings, and then send their own tools.
    #[serde(default)]
    pub also: Vec<String>,
    /// The seconds that the agent gives a hook, if nothing can raise them.
    pub seconds: Option<u32>,
    #[serde(default)]
    pub payload: Payload,
    #[serde(default)]
    pub reply: Reply,
    /// The names of the tools that touch no file and no host, with spaces between them.
    #[serde(default)]
    pub harmless: String,
    /// Patterns for the tools that the hook is shown again by another event, which says more.
    #[serde(default)]
    pub shown_again: String,
    /// Names that have the same input share an entry, with spaces between them.
    pub tools: BTreeMap<String, Tool>,
}

/// The keys of what a hook is given. The defaults are Claude Code's.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Payload {
    pub event: String,
    /// Patterns for the events which say that a tool has ended.
    pub end_events: String,
    pub tool: String,
    pub input: String,
    pub cwd: String,
    pub session: String,
    pub id: String,
    /// What names the directory that the agent was started in: keys, and variables after a `$`. With none, the hook starts there.
    pub project: String,
    /// Where the payload names an MCP server and its tool.
    pub mcp_server: String,
    pub mcp_tool: String,
    /// How the name of an MCP server's tool is made, if not as `mcp__SERVER__TOOL`.
    pub mcp_name: String,
    /// Whether a path may start with an `@` that is no part of it, be a `file://` URL, or have `%` escapes.
    pub has_loose_paths: bool,
}

impl Default for Payload {
    fn default() -> Payload {
        Payload {
            event: "hook_event_name".into(),
            end_events: "PostToolUse* postToolUse*".into(),
            tool: "tool_name".into(),
            input: "tool_input".into(),
            cwd: "cwd".into(),
            session: "session_id".into(),
            id: "tool_use_id".into(),
            project: String::new(),
            mcp_server: String::new(),
            mcp_tool: String::new(),
            mcp_name: String::new(),
            has_loose_paths: false,
        }
    }
}

/// Each reply is JSON with `"REASON"` for the message. A tool that may run gets none, so the agent's own checks still apply.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reply {
    /// Without it a denial is status 2, with the reason on standard error.
    pub deny: Option<String>,
    /// It opens the agent's own prompt. It is only given for an agent that then never runs the tool unasked.
    pub ask: Option<String>,
    /// A key that only the agent itself sends, and not the editors that load its settings.
    pub ask_needs: Option<String>,
    /// A variable with its value, as `NAME=VALUE`, which says that nobody is there to ask.
    pub unattended_variable: Option<String>,
    /// The options that say the same. If there are any, the agent also needs a terminal.
    pub unattended_options: Vec<String>,
}

/// The keys of one tool's input, by what the tool does with their values.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    /// Shell text, or a list of words.
    pub command: String,
    /// Any number of commands: each is text, or an object with `command` and `args`.
    pub commands: String,
    /// Where those run.
    pub directory: String,
    /// Text in the format of Codex's `apply_patch`.
    pub patch: String,
    pub read: String,
    pub write: String,
    pub delete: String,
    /// A URL, or text with URLs in it.
    pub fetch: String,
    /// If the input lacks these two, they are the current directory.
    pub list: String,
    pub search: String,
    /// Patterns for the names of the files that are searched.
    pub filter: String,
}

#[derive(Deserialize)]
struct File {
    install: Install,
    #[serde(default)]
    attach: Vec<Attach>,
    #[serde(flatten)]
    adapter: toml::Table,
}

/// Each part has an entry of its own, since a hook's decision only needs the first.
pub(crate) fn add_to(table: &mut TableBuilder, policies: &Path) -> Result<(), Error> {
    let directory = policies.join("hooks");
    let mut variables = Vec::new();
    // A copy of `policies` from an earlier release has no such directory.
    for source in if directory.exists() { crate::builtin::files(&directory)? } else { Vec::new() } {
        let name = super::stem(&source);
        let File { mut install, mut attach, adapter } = source.parse()?;
        let failed = |error: toml::de::Error| Error { place: source.name.clone(), message: error.to_string() };
        let adapter: Adapter = adapter.try_into().map_err(failed)?;
        let attached = attach.iter_mut().flat_map(|way| way.files.iter_mut().chain(&mut way.lasting_files));
        install.files.iter_mut().chain(attached).try_for_each(|file| file.read_sources(&directory))?;
        variables.extend(attach.iter().flat_map(|way| way.variables.keys().chain(way.lists.keys()).cloned()));
        table.insert(format!("hook/{name}"), &adapter);
        table.insert(format!("hook/{name}/install"), &install);
        table.insert(format!("hook/{name}/attach"), &attach);
    }
    table.insert(VARIABLES, &variables);
    Ok(())
}

/// The variables by which a run attaches any agent's hook.
pub(crate) fn variables(catalog: Table) -> Vec<String> {
    catalog.get(VARIABLES).ok().flatten().unwrap_or_default()
}

impl Adapter {
    /// `agent` is the name of a profile.
    pub fn of(catalog: Table, agent: &str) -> Option<Adapter> {
        catalog.get(&format!("hook/{agent}")).ok().flatten()
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|(names, _)| names.split(' ').any(|own| own == name)).map(|(_, tool)| tool)
    }
}
