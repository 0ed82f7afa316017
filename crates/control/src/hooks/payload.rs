//! From what an agent sends its hook to what the gate judges.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use shimgate_compile::{Adapter, Tool};
use shimgate_engine::path::{self, is_listed};
use shimgate_engine::{MCP_PREFIX, ToolUse, Verb, text};
use shimgate_gate::handover::Subject;
use shimgate_gate::{Machine, to_path, to_text};

use super::{keys, patch};
use crate::BUILTIN;

/// Paths and addresses in one use of a tool. More are refused.
const MOST_ACTS: usize = 10_000;
/// Of an unknown tool's input, rules and the log get the start of each value, and no more than these in all.
const MOST_VALUE_BYTES: usize = 64 << 10;
const MOST_ARGUMENTS: usize = 1000;
const MOST_ARGUMENT_BYTES: usize = 256 << 10;
const MOST_NAME_BYTES: usize = 1000;

pub struct Payload<'p> {
    adapter: &'p Adapter,
    value: Value,
}

/// What a tool is about to do, and where.
pub struct Intent {
    pub subject: Subject,
    /// It is absent if it does not exist.
    pub cwd: Option<String>,
}

impl<'p> Payload<'p> {
    pub fn read(adapter: &'p Adapter, bytes: &[u8]) -> Result<Payload<'p>> {
        let value: Value = serde_json::from_slice(bytes).context("the hook's input cannot be read")?;
        ensure!(value.is_object(), "the hook's input cannot be read: it is not a JSON object");
        Ok(Payload { adapter, value })
    }

    fn text(&self, keys: &str) -> Option<&str> {
        keys::texts(&self.value, keys).next()
    }

    pub fn has(&self, key: &str) -> bool {
        !keys::find(&self.value, key).is_empty()
    }

    pub fn session(&self) -> Option<String> {
        self.text(&self.adapter.payload.session).map(str::to_owned)
    }

    /// The agent's id for this use of a tool.
    pub fn id(&self) -> Option<String> {
        self.text(&self.adapter.payload.id).map(str::to_owned)
    }

    /// Whether it says that a tool has ended.
    pub fn is_end(&self) -> bool {
        self.text(&self.adapter.payload.event).is_some_and(|event| is_listed(&self.adapter.payload.end_events, event))
    }

    /// The directory that the agent was started in. The model cannot choose it, as it can a command's.
    pub fn project(&self) -> Option<PathBuf> {
        let named = |source: &str| match source.strip_prefix('$') {
            Some(variable) => std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from),
            None => self.text(source).map(PathBuf::from),
        };
        self.adapter.payload.project.split_whitespace().find_map(named)
    }

    /// Nothing if the hook will be shown this use again. `home` is what `~` stands for.
    pub fn intent(&self, home: &str) -> Result<Option<Intent>> {
        let adapter = self.adapter;
        let name = self.text(&adapter.payload.tool).context("the hook's input cannot be read: it names no tool")?;
        ensure!(name.len() <= MOST_NAME_BYTES, "the tool's name is longer than {MOST_NAME_BYTES} bytes");
        if is_listed(&adapter.shown_again, name) {
            return Ok(None);
        }
        let input = &self.input();
        let reader = Reader { name, input, home, has_loose_paths: adapter.payload.has_loose_paths };
        let of_mcp = self.text(&adapter.payload.mcp_server).zip(self.text(&adapter.payload.mcp_tool));
        let mut directory = None;
        let subject = if let Some((server, tool)) = of_mcp {
            reader.unknown(&format!("{MCP_PREFIX}{server}__{tool}"))
        } else if let Some(tool) = self.tool(&reader) {
            directory = reader.paths(&tool.directory).into_iter().next();
            reader.known(&tool)?
        } else {
            reader.unknown(&mcp_name(&adapter.payload.mcp_name, name).unwrap_or_else(|| name.to_owned()))
        };
        let words = match &subject {
            Subject::Line(line) => std::slice::from_ref(line),
            Subject::Tool(tool_use) => &tool_use.words,
        };
        ensure!(!words.iter().any(|word| word.contains('\0')), "its input holds a NUL, which no command or path can");
        ensure!(words.len() - 1 <= MOST_ACTS, "it names more than {MOST_ACTS} files; split it into smaller steps");
        Ok(Some(Intent { subject, cwd: self.directory(directory.as_deref().unwrap_or(".")) }))
    }

    /// Some agents give the input as the text of a JSON object.
    fn input(&self) -> Value {
        let given = keys::find(&self.value, &self.adapter.payload.input).first().copied().cloned().unwrap_or_default();
        let inner = given.as_str().and_then(|text| serde_json::from_str(text).ok()).filter(Value::is_object);
        inner.unwrap_or(given)
    }

    /// The entry that fits the input. The same name may have other keys in an editor that loads this agent's settings.
    fn tool(&self, reader: &Reader) -> Option<Tool> {
        let entry = |adapter: &Adapter| {
            let harmless = || is_listed(&adapter.harmless, reader.name).then(Tool::default);
            adapter.tool(reader.name).cloned().or_else(harmless)
        };
        let own = entry(self.adapter);
        if own.as_ref().is_some_and(|tool| reader.fits(tool)) {
            return own;
        }
        let of_editors = self.adapter.also.iter().filter_map(|editor| entry(&Adapter::of(BUILTIN, editor)?));
        let mut entries = Vec::from_iter(own.into_iter().chain(of_editors));
        let at = entries.iter().position(|tool| reader.fits(tool)).unwrap_or(0);
        (at < entries.len()).then(|| entries.swap_remove(at))
    }

    fn directory(&self, chosen: &str) -> Option<String> {
        let given = self.text(&self.adapter.payload.cwd).map(lossless);
        let start = given.or_else(|| self.project().map(to_text)).or_else(|| Machine.cwd())?;
        to_path(&path::join(&start, chosen)).canonicalize().ok().map(to_text)
    }
}

fn lossless(text: &str) -> String {
    text::from_bytes(text.as_bytes())
}

/// `name` as `mcp__SERVER__TOOL`, if it fits `form`. The server's name ends at the first separator.
fn mcp_name(form: &str, name: &str) -> Option<String> {
    let (prefix, separator) = form.strip_suffix("TOOL")?.split_once("SERVER")?;
    let (server, tool) = name.strip_prefix(prefix)?.split_once(separator)?;
    (!name.starts_with(MCP_PREFIX)).then(|| format!("{MCP_PREFIX}{server}__{tool}"))
}

/// The input of one tool.
struct Reader<'r> {
    name: &'r str,
    input: &'r Value,
    home: &'r str,
    has_loose_paths: bool,
}

impl Reader<'_> {
    /// Whether the input has a text under one of the entry's keys, or the entry has none.
    fn fits(&self, tool: &Tool) -> bool {
        let Tool { command, commands, patch, read, write, delete, fetch, list, search, .. } = tool;
        let all = [command, commands, patch, read, write, delete, fetch, list, search];
        all.iter().all(|keys| keys.is_empty()) || all.iter().any(|keys| keys::texts(self.input, keys).next().is_some())
    }

    fn known(&self, tool: &Tool) -> Result<Subject> {
        if let Some(line) = self.line(tool)? {
            return Ok(Subject::Line(lossless(&line)));
        }
        let mut tool_use = ToolUse::known(&lossless(self.name));
        let mut add = |verb, words: Vec<String>| words.into_iter().for_each(|word| tool_use.add(verb, word));
        add(Verb::Read, self.paths(&tool.read));
        add(Verb::Write, self.paths(&tool.write));
        add(Verb::Delete, self.paths(&tool.delete));
        for (verb, path) in keys::texts(self.input, &tool.patch).flat_map(patch::files) {
            add(verb, vec![lossless(path)]);
        }
        add(Verb::Fetch, keys::texts(self.input, &tool.fetch).flat_map(urls).collect());
        for (verb, keys) in [(Verb::List, &tool.list), (Verb::Search, &tool.search)] {
            let paths = self.paths(keys);
            add(verb, if paths.is_empty() && !keys.is_empty() { vec![".".into()] } else { paths });
        }
        add(Verb::Filter, keys::texts(self.input, &tool.filter).map(lossless).collect());

        let changes = !(tool.write.is_empty() && tool.delete.is_empty() && tool.patch.is_empty());
        let reads = !(tool.read.is_empty() && tool.fetch.is_empty());
        let has_other_keys = self.input.as_object().is_some_and(|keys| !keys.is_empty())
            && keys::find(self.input, &tool.read).is_empty();
        if tool_use.words.len() > 1 || !changes && !reads && tool.command.is_empty() && tool.commands.is_empty() {
            Ok(Subject::Tool(tool_use))
        } else if reads && !changes && has_other_keys {
            // It is another tool of the same name, or one that is told what to read in some other way.
            Ok(self.unknown(self.name))
        } else if changes || reads {
            bail!("the hook's input for `{}` names no file or address", self.name)
        } else {
            bail!("the hook's input has no command")
        }
    }

    /// Several commands become one text, in which each starts in the same directory.
    fn line(&self, tool: &Tool) -> Result<Option<String>> {
        let words = |list: &Value| {
            let words: Vec<String> = serde_json::from_value(list.clone()).context("the hook's input has no command")?;
            anyhow::Ok(text::quote_all(&words))
        };
        if let Some(command) = keys::find(self.input, &tool.command).first() {
            return command.as_str().map_or_else(|| words(command), |line| Ok(line.to_owned())).map(Some);
        }
        let mut lines = Vec::new();
        for command in keys::items(keys::find(self.input, &tool.commands)) {
            match (command.as_str().or(command["command"].as_str()), command.get("args")) {
                (Some(program), Some(arguments)) => {
                    lines.push(format!("{} {}", text::quote(program), words(arguments)?))
                }
                (line, _) => lines.extend(line.map(str::to_owned)),
            }
        }
        if lines.len() > 1 {
            return Ok(Some(lines.iter().map(|line| format!("(\n{line}\n)\n")).collect()));
        }
        Ok(lines.pop())
    }

    /// Each path that the texts under `keys` may mean.
    fn paths(&self, keys: &str) -> Vec<String> {
        let mut paths = Vec::new();
        for given in keys::texts(self.input, keys) {
            let mut readings = vec![lossless(given)];
            if self.has_loose_paths {
                let bare = given.strip_prefix('@').unwrap_or(given);
                let bare = bare.strip_prefix("file://").unwrap_or(bare);
                readings.push(lossless(bare));
                readings.push(text::from_bytes(&Vec::from_iter(percent_decode_str(bare))));
                readings.dedup();
            }
            paths.extend(readings.into_iter().map(|reading| self.with_home(reading)));
        }
        paths
    }

    fn with_home(&self, path: String) -> String {
        match path.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{}{rest}", self.home),
            _ => path,
        }
    }

    fn unknown(&self, name: &str) -> Subject {
        let mut tool_use = ToolUse::unknown(&lossless(name));
        let mut room = MOST_ARGUMENT_BYTES;
        let mut arguments = Vec::new();
        flatten(String::new(), self.input, &mut arguments);
        for (key, value) in arguments.into_iter().take(MOST_ARGUMENTS) {
            let argument = format!("{key}={}", self.with_home(value)).replace('\0', "\u{fffd}");
            let end = (0..=MOST_VALUE_BYTES.min(room).min(argument.len())).rfind(|&end| argument.is_char_boundary(end));
            let mut kept = argument[..end.unwrap_or(0)].to_owned();
            room -= kept.len();
            if kept.len() < argument.len() {
                kept.push('…');
            }
            tool_use.add(Verb::Pass, lossless(&kept));
        }
        Subject::Tool(tool_use)
    }
}

/// Each value inside `value` that is no list or object, with its key.
fn flatten(key: String, value: &Value, found: &mut Vec<(String, String)>) {
    match value {
        _ if found.len() >= MOST_ARGUMENTS => {}
        Value::Null => {}
        Value::Array(items) => items.iter().for_each(|item| flatten(key.clone(), item, found)),
        Value::Object(members) => {
            let dot = if key.is_empty() { "" } else { "." };
            for (name, member) in members {
                flatten(text::shorten(&format!("{key}{dot}{name}"), MOST_NAME_BYTES).into_owned(), member, found);
            }
        }
        Value::String(text) => found.push((key, text.clone())),
        Value::Bool(_) | Value::Number(_) => found.push((key, value.to_string())),
    }
}

/// One word is an address even without a scheme.
fn urls(text: &str) -> Vec<String> {
    let words = Vec::from_iter(text.split_whitespace());
    let is_url = |word: &&&str| words.len() == 1 || word.contains("://");
    let bare = |word: &&str| lossless(word.trim_matches(['(', ')', '<', '>', '"', '\'', ',', '.']));
    words.iter().filter(is_url).map(bare).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The subject in a few words, or the error.
    fn read(agent: &str, tool: &str, input: Value) -> String {
        let adapter = Adapter::of(BUILTIN, agent).unwrap();
        let bytes = json!({"tool_name": tool, "tool_input": input}).to_string();
        match Payload::read(&adapter, bytes.as_bytes()).and_then(|payload| payload.intent("/h")) {
            Ok(Some(Intent { subject: Subject::Line(line), .. })) => format!("$ {line}"),
            Ok(Some(Intent { subject: Subject::Tool(tool_use), .. })) => {
                let acts = String::from_iter(tool_use.acts().map(|(verb, word)| format!(" {verb}:{word}")));
                format!("{}{}{acts}", if tool_use.usage.known { "" } else { "?" }, tool_use.words[0])
            }
            Ok(None) => "later".into(),
            Err(error) => format!("! {error}"),
        }
    }

    #[test]
    fn each_form_of_input_is_read() {
        let patch = "*** Begin Patch\n*** Delete File: a\n*** End Patch";
        for (agent, tool, input, expected) in [
            ("codex", "Bash", json!({"command": ["ls", "a b"]}), "$ ls 'a b'"),
            ("claude", "Grep", json!({"pattern": "x", "glob": ".env*"}), "Grep search:. filter:.env*"),
            ("claude", "Grep", json!({"pattern": "x", "path": "~/.ssh"}), "Grep search:/h/.ssh"),
            ("claude", "TodoWrite", json!({"todos": []}), "TodoWrite"),
            ("claude", "Read", json!({"path": "a"}), "Read read:a"),
            ("claude", "run_in_terminal", json!({"command": "ls"}), "$ ls"),
            ("claude", "Read", json!({"uri": "a"}), "?Read pass:uri=a"),
            ("claude", "New", json!({"a": {"b": [1, "x"]}, "c": null}), "?New pass:a.b=1 pass:a.b=x"),
            ("copilot", "Edit", json!(patch), "Edit delete:a"),
            ("copilot", "notes-add-one", json!({}), "?mcp__notes__add-one"),
            ("gemini", "write_file", json!({"file_path": "@%61"}), "write_file write:@%61 write:%61 write:a"),
            ("gemini", "web_fetch", json!({"prompt": "See (http://a/b), c"}), "web_fetch fetch:http://a/b"),
            ("pi", "read", json!({"path": "file:///a"}), "read read:file:///a read:/a"),
            ("cline", "run_commands", json!("ls"), "$ ls"),
            ("cline", "run_commands", json!({"command": "rm", "args": ["a b"]}), "$ rm 'a b'"),
            ("cline", "run_commands", json!({"commands": ["cd a", {"command": "ls"}]}), "$ (\ncd a\n)\n(\nls\n)\n"),
            ("cline", "read_files", json!({"files": ["a", {"path": "b"}]}), "read_files read:a read:b"),
            ("cursor", "MCP:add", json!({}), "later"),
            ("claude", "Bash", json!({"command": 1}), "! the hook's input has no command"),
            ("claude", "Read", json!({"file_path": 1}), "! the hook's input for `Read` names no file or address"),
            ("claude", "Write", json!({"content": "x"}), "! the hook's input for `Write` names no file or address"),
            (
                "codex",
                "apply_patch",
                json!({"command": "x"}),
                "! the hook's input for `apply_patch` names no file or address",
            ),
        ] {
            assert_eq!(read(agent, tool, input), expected, "{agent} {tool}");
        }
    }

    #[test]
    fn an_unknown_tools_input_is_cut_and_a_known_ones_is_refused_past_its_limit() {
        let long = read("claude", "New", json!({"a": "é".repeat(MOST_VALUE_BYTES)}));
        assert!(long.ends_with("é…") && long.len() < MOST_VALUE_BYTES + 20);
        let many = read("claude", "New", json!({"a": vec![1; MOST_ARGUMENTS + 1]}));
        assert_eq!(many.matches("pass:").count(), MOST_ARGUMENTS);
        let patch = "*** Add File: a\n".repeat(MOST_ACTS + 1);
        assert!(read("codex", "apply_patch", json!({"command": patch})).contains("more than 10000 files"));
    }
}
