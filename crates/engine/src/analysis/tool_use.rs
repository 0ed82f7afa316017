//! The effects of an agent's own tools. Their paths and addresses are judged as a command's are.

use super::network::{ChosenBy, Requests};
use super::{Analysis, Scope, paths, secrets, step};
use crate::model::{Access, Circumstance, Effect, Finding, MCP_PREFIX, Marks, Routine, Target, ToolUse, Verb, Word};

/// A longer value is text, and neither a path nor an address.
const MOST_PATH_BYTES: usize = 4096;

pub(super) fn analyse(analysis: &mut Analysis, tool_use: &ToolUse, scope: &Scope) {
    if !tool_use.usage.known {
        return unknown(analysis, &Vec::from_iter(tool_use.words.iter().map(Word::literal)), scope);
    }
    for (verb, text) in tool_use.acts() {
        let word = &Word::literal(text);
        match verb {
            Verb::Read => touch(analysis, text, Access::Read, scope),
            Verb::List => touch(analysis, text, Access::Look, scope),
            Verb::Search => touch(analysis, text, Access::ReadTree, scope),
            Verb::Write => touch(analysis, text, Access::Write, scope),
            Verb::Move => touch(analysis, text, Access::Move, scope),
            Verb::Delete => touch(analysis, text, Access::RemoveTree, scope),
            Verb::Filter => secrets::search_files(analysis, word, scope),
            Verb::Fetch => fetch(analysis, word, scope),
            Verb::Pass => suspect(analysis, text, scope),
        }
    }
}

/// An MCP tool is also an invocation, so that a rule can spell it as it does a command: `mcp__db__query sql=DROP*`.
pub(super) fn unknown(analysis: &mut Analysis, words: &[Word], outer: &Scope) {
    let Some((name, arguments)) = words.split_first() else { return };
    let (scope, why) = if name.text.starts_with(MCP_PREFIX) {
        (analysis.begin_mcp_tool(words, outer), Circumstance::McpTool)
    } else {
        (outer.clone(), Circumstance::UnknownTool)
    };
    analysis.add(Finding::new(Effect::Unknown).on(Target::Program(name.text.clone())).because(why), &scope);
    arguments.iter().for_each(|argument| suspect(analysis, &argument.text, &scope));
}

/// To a tool, `-` is a name like any other.
fn touch(analysis: &mut Analysis, path: &str, access: Access, scope: &Scope) {
    let path = if path == "-" { "./-" } else { path };
    paths::touch(analysis, &Word::literal(path), access, Marks::NONE, scope);
}

fn fetch(analysis: &mut Analysis, url: &Word, scope: &Scope) {
    Requests { chosen_by: ChosenBy::Command, reaches: Vec::new() }.url(analysis, url, scope);
    if step::is_plain_url(url) {
        analysis.describe_routine(Routine::PlainFetch, scope);
    }
}

fn suspect(analysis: &mut Analysis, argument: &str, scope: &Scope) {
    let value = argument.split_once('=').map_or(argument, |(_, value)| value);
    let value = value.strip_prefix("file://").unwrap_or(value);
    if value.len() <= MOST_PATH_BYTES && !value.contains('\n') {
        paths::suspect(analysis, &Word::literal(value), scope);
    }
}
