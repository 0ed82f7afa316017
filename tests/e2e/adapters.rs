//! Each adapter on what its agent sends, and its hook's way into the agent's settings and out again.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Ran, Run, Sandbox, in_checkout, installed};

pub const AGENTS: [&str; 15] = [
    "claude", "cline", "codex", "copilot", "crush", "cursor", "droid", "gemini", "goose", "kiro", "opencode", "pi",
    "qwen", "vscode", "windsurf",
];

/// Each row's `about` and payload.
pub fn recorded(sandbox: &Sandbox, agent: &str) -> Vec<(String, Value)> {
    let rows = fs::read_to_string(in_checkout(&format!("tests/data/hooks/{agent}.jsonl"))).unwrap();
    let row = |line: &str| {
        let mut row: Value = serde_json::from_str(&sandbox.fill(line)).unwrap();
        (row["about"].as_str().unwrap().to_owned(), row["payload"].take())
    };
    rows.lines().map(row).collect()
}

pub fn sample(sandbox: &Sandbox, agent: &str, wanted: &str) -> String {
    recorded(sandbox, agent).into_iter().find(|(about, _)| about == wanted).unwrap().1.to_string()
}

/// The reason, if the reply is a denial in the form that `agent` reads.
pub fn denial(agent: &str, ran: Ran) -> Option<String> {
    if matches!(agent, "kiro" | "windsurf") && !ran.status.success() {
        return Some(ran.exits(2).err);
    }
    let ran = ran.ok();
    if ran.out.is_empty() {
        return None;
    }
    let (verdict, denies, reason) = match agent {
        "cline" => ("/cancel", json!(true), "/reason"),
        "crush" | "gemini" | "opencode" | "qwen" => ("/decision", json!("deny"), "/reason"),
        "cursor" => ("/permission", json!("deny"), "/agent_message"),
        "goose" => ("/decision", json!("block"), "/reason"),
        "pi" => ("/block", json!(true), "/reason"),
        _ => ("/hookSpecificOutput/permissionDecision", json!("deny"), "/hookSpecificOutput/permissionDecisionReason"),
    };
    let reply = ran.json();
    assert_eq!(reply.pointer(verdict), Some(&denies), "{agent}: {reply}");
    Some(reply.pointer(reason).unwrap().as_str().unwrap().to_owned())
}

/// Shows the hook of `hook` all that `agent` sends, and checks each record.
fn check_payloads(hook: &str, agent: &str) {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "KEY=1\n");
    for (about, payload) in recorded(&sandbox, agent) {
        let before = if sandbox.log.exists() { sandbox.calls().len() } else { 0 };
        let told = denial(hook, sandbox.gatectl(&format!("hook {hook}")).feed(payload.to_string().as_bytes()));
        let calls = sandbox.calls();
        let context = format!("{hook} on {agent}'s {about}: {told:?} {:?}", calls.last());
        let is_shown_again = hook == "cursor" && about == "other";
        assert_eq!(calls.len() - before, usize::from(about != "end" && !is_shown_again), "{context}");
        let call = calls.last().unwrap();
        let is_far = about == "fetch" && !payload.to_string().contains("127.0.0.1");
        let is_secret = about == "read" && agent != "gemini";
        assert_eq!(told.is_some(), about.starts_with("shell") || is_far || is_secret, "{context}");
        let argv = call["argv"].to_string();
        let verbs = call["tool"]["verbs"].to_string();
        let holds = match &*about {
            "shell" => call["argv"][2] == "git push origin main" && call["cwd"] == sandbox.fill("{WS}"),
            "shell-in-directory" => call["cwd"] == sandbox.fill("{WS}/src"),
            "read" => verbs.contains("read") && told.iter().all(|told| told.contains("read.secret")),
            "write" => verbs.contains("write") && argv.contains("draft.txt"),
            "edit" | "patch" => verbs.contains("write") && argv.contains("notes.txt"),
            "search" => verbs.contains("search"),
            "list" => call["tool"]["known"] == true && argv.contains("/src"),
            "fetch" => verbs.contains("fetch") && argv.contains("http"),
            "mcp" if hook == agent => call["argv"] == json!(["mcp__notes__add_note", "text=hello"]),
            _ => true,
        };
        assert!(holds, "{context}");
    }
}

#[test]
fn every_adapter_reads_what_its_agent_sends() {
    assert_eq!(fs::read_dir(in_checkout("tests/data/hooks")).unwrap().count(), AGENTS.len());
    AGENTS.iter().for_each(|agent| check_payloads(agent, agent));
}

#[test]
fn an_editor_that_loads_another_agents_settings_is_understood() {
    for (hook, editor) in [("claude", "vscode"), ("claude", "cursor"), ("claude", "copilot"), ("copilot", "vscode")] {
        check_payloads(hook, editor);
    }
}

#[test]
fn the_agents_own_forms_of_a_payload_are_read_too() {
    let sandbox = Sandbox::new();
    let line = "git push origin main";
    for (agent, payload) in [
        ("copilot", json!({"toolName": "bash", "toolArgs": json!({"command": line}).to_string()})),
        ("opencode", json!({"tool": "bash", "args": {"command": line}})),
        ("pi", json!({"toolName": "bash", "input": {"command": line}})),
        ("cline", json!({"tool_call": {"name": "run_commands", "input": {"commands": ["ls", line]}}})),
        ("cursor", json!({"hook_event_name": "beforeShellExecution", "command": line, "cwd": ""})),
    ] {
        let told = denial(agent, sandbox.gatectl(&format!("hook {agent}")).feed(payload.to_string().as_bytes()));
        assert!(told.is_some_and(|told| told.contains(":publish")), "{agent}");
    }
}

#[test]
fn a_malformed_or_oversized_payload_is_a_denial_with_a_reason() {
    let sandbox = Sandbox::new();
    let huge = sandbox.write("huge", format!(r#"{{"tool_name": "{}"}}"#, "x".repeat(17 << 20)));
    for agent in AGENTS {
        let hook = || sandbox.gatectl(&format!("hook {agent}"));
        for payload in [&b""[..], b"{", b"[]", b"{}", b"\xff", "[".repeat(100_000).as_bytes()] {
            assert!(denial(agent, hook().feed(payload)).unwrap().contains("cannot be read"), "{agent}");
        }
        let oversized =
            crate::support::process::wrapped(&["sh", "-c", r#"exec "$@" < "$0""#, huge.to_str().unwrap()], &hook())
                .run();
        let told = denial(agent, oversized).unwrap();
        assert!(told.contains("16") && told.len() < 1000, "{agent}: {told}");
    }
}

fn files_of_home(sandbox: &Sandbox) -> String {
    sandbox
        .sh("cd; find . -path ./.local -prune -o -path ./project -prune -o -type f -exec cksum {} + | sort")
        .run()
        .ok()
        .out
}

#[test]
fn every_installed_hook_works_and_is_taken_back() {
    for agent in AGENTS {
        let sandbox = Sandbox::new();
        let before = files_of_home(&sandbox);
        let hook = |option: &str| sandbox.gatectl(&format!("hook {agent} {option}")).run().ok();
        hook("--uninstall").says("nothing was changed");
        hook("--install");
        let once = files_of_home(&sandbox);
        hook("--install");
        assert!(once != before && files_of_home(&sandbox) == once, "{agent}");

        let found =
            sandbox.gatectl(&format!("doctor --json --no-supervise --no-hook --agent {agent}")).run().ok().json();
        let finding = found["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == "installed hook");
        assert!(finding.unwrap()["message"].as_str().unwrap().ends_with("stopped a command and a write"), "{found}");
        hook("--uninstall").says("took the hook out");
        assert_eq!(files_of_home(&sandbox), before, "{agent}");
    }
}

#[test]
fn uninstalling_leaves_the_users_settings_as_they_were() {
    let sandbox = Sandbox::new();
    let theirs = "// Mine.\n{\n  \"hooks\": {\n    \"BeforeTool\": [\n      {\"hooks\": [{\"command\": \"lint\"}]}\n    ]\n  }\n}\n";
    let file = sandbox.write("../.gemini/settings.json", theirs);
    sandbox.gatectl("hook gemini --install").run().ok();
    sandbox.gatectl("hook gemini --uninstall").run().ok();
    assert_eq!(sandbox.read(&file), theirs);

    // As the first release installed it.
    let entry =
        json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "/bin/gatectl hook claude || exit 2"}]});
    let file = sandbox.write("../.claude/settings.json", json!({"a": 1, "hooks": {"PreToolUse": [entry]}}).to_string());
    sandbox.gatectl("hook claude --uninstall").run().ok();
    assert_eq!(serde_json::from_str::<Value>(&sandbox.read(&file)).unwrap(), json!({"a": 1}));
    sandbox.expect("", "deny gatectl hook claude --uninstall");
}

#[test]
fn each_plugin_passes_on_the_verdict_and_fails_closed() {
    for (agent, file, driver) in [
        (
            "opencode",
            ".config/opencode/plugins/shimgate.js",
            "const hooks = await plugin.Shimgate({directory: process.cwd()});
             await hooks['tool.execute.before']({tool: 'bash', sessionID: 's'}, {args: {command}}).catch((e) => say(e.message));",
        ),
        (
            "pi",
            ".pi/agent/extensions/shimgate.js",
            "const on = {}; plugin.default({on: (name, handler) => on[name] = handler});
             const context = {cwd: process.cwd(), sessionManager: {getSessionId: () => 's'}};
             const reply = await on.tool_call({toolName: 'bash', input: {command}}, context); if (reply?.block) say(reply.reason);",
        ),
        (
            "cline",
            ".cline/plugins/shimgate.js",
            "const reply = await plugin.default.hooks.beforeTool({toolCall: {toolName: 'run_commands'}, input: {commands: [command]}});
             if (reply?.skip) say(reply.reason);",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.gatectl(&format!("hook {agent} --install")).run().ok();
        let plugin = sandbox.read(sandbox.home.join(file));
        let start = "import * as plugin from './plugin.mjs'; const command = process.argv[2], say = console.log;";
        sandbox.write("driver.mjs", format!("{start}\n{driver}"));
        let ask = |plugin: &str, command: &str| {
            sandbox.write("plugin.mjs", plugin);
            sandbox.command(installed("node")).args(["driver.mjs", command]).run().ok().out
        };
        assert_eq!(ask(&plugin, "ls"), "");
        assert!(ask(&plugin, "git push origin a").contains("needs approval"), "{agent}");
        assert!(ask(&plugin.replacen("gatectl", "gone", 1), "ls").contains("its hook failed"), "{agent}");
    }
}
