//! An agent's own tools: its file tools, and those of MCP servers.

use serde_json::{Value, json};

use crate::adapters::denial;
use crate::support::{Run, Sandbox, request_id, strictness};

fn payload(sandbox: &Sandbox, event: &str, tool: &str, input: Value) -> String {
    let payload = json!({
        "hook_event_name": event, "session_id": "s1", "tool_use_id": "t1", "cwd": "{WS}", "tool_name": tool, "tool_input": input
    });
    sandbox.fill(&payload.to_string())
}

fn show(sandbox: &Sandbox, tool: &str, input: Value) -> Option<String> {
    denial("claude", sandbox.gatectl("hook claude").feed(payload(sandbox, "PreToolUse", tool, input).as_bytes()))
}

#[test]
fn a_file_tool_meets_the_rules_that_a_command_does() {
    let sandbox = Sandbox::new();
    sandbox.user_policy(&sandbox.fill("paths.blocked = ['{WS}/src/private', '**/*.pem']"));
    sandbox
        .sh("echo A=1 > .env; ln -s .env plain.txt; mkdir -p src/private; ln -s ~/.config/shimgate config")
        .run()
        .ok();
    for (tool, input, expected) in [
        ("Read", json!({"file_path": "{WS}/notes.txt"}), None),
        ("Write", json!({"file_path": "new/file.txt"}), None),
        ("Grep", json!({"pattern": "x", "path": "{WS}/build"}), None),
        ("Glob", json!({"pattern": "*"}), None),
        ("Read", json!({"file_path": "{WS}/.env"}), Some("read.secret")),
        ("Read", json!({"file_path": "plain.txt"}), Some("read.secret")),
        ("Grep", json!({"pattern": "x", "path": "~/.ssh"}), Some("read.secret")),
        ("Grep", json!({"pattern": "x", "path": "{WS}/build", "glob": ".env"}), Some("read.secret")),
        ("Grep", json!({"pattern": "x", "path": "build", "glob": "*.{env,json}"}), Some("read.secret")),
        ("Grep", json!({"pattern": "x", "path": "build", "glob": "*.py,.e*"}), Some("read.secret")),
        ("Grep", json!({"pattern": "x", "path": "build", "glob": "*.{json,py} .eslint* .*"}), None),
        ("Grep", json!({"pattern": "x", "path": "build", "glob": "*.pem"}), Some("blocked")),
        ("mcp__fs__read", json!({"uri": "file://{WS}/.env"}), Some("read.secret")),
        ("Read", json!({"file_path": "src/private/a"}), Some("blocked")),
        ("Edit", json!({"file_path": "{HOME}/.bashrc"}), Some("write.outside")),
        ("NotebookEdit", json!({"notebook_path": "../other/a.ipynb"}), Some("write.outside")),
        ("Write", json!({"file_path": "{WS}/.claude/settings.json"}), Some("needs approval")),
        ("Write", json!({"file_path": "{HOME}/.config/shimgate/policy.toml"}), Some("(floor)")),
        ("Write", json!({"file_path": "config/policy.toml"}), Some("(floor)")),
        ("WebFetch", json!({"url": "http://169.254.169.254/"}), Some("denied")),
    ] {
        let told = show(&sandbox, tool, input.clone());
        let fits = told.as_ref().zip(expected).is_some_and(|(told, expected)| told.contains(expected));
        assert!(fits || told.is_none() && expected.is_none(), "{tool} {input}: {told:?}");
        assert_eq!(sandbox.calls().last().unwrap()["argv"][0], tool);
    }
}

#[test]
fn always_allows_an_mcp_tool_only_with_that_input() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("preset = 'ci_admin'");
    let add = |title: &str| show(&sandbox, "mcp__notes__add", json!({"title": title}));
    assert!(add("a*").is_some());
    let mut operator = sandbox.watch("");
    operator.answers("a");
    operator.sees("synced");
    drop(operator);
    assert_eq!([add("a*").is_some(), add("a*").is_some(), add("ab").is_some()], [false, false, true]);
}

#[test]
fn an_approval_is_for_one_use_of_one_file() {
    let sandbox = Sandbox::new();
    let edit = |name: &str| show(&sandbox, "Edit", json!({"file_path": format!("../other/{name}")}));
    assert!(sandbox.approve(&request_id(&edit("a").unwrap())).contains("Edit ../other/a"));
    assert!(edit("b").is_some());
    assert_eq!([edit("a").is_some(), edit("a").is_some()], [false, true]);
}

#[test]
fn what_a_file_tool_overwrites_comes_back() {
    for start in [
        "",
        "run -q --no-supervise --agent claude --",
        "run -q --agent claude --",
        "run -q --confine --agent claude --",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("draft.txt", "Work.\n");
        for event in ["PreToolUse", "PostToolUse"] {
            sandbox.write(
                format!("../{event}"),
                payload(&sandbox, event, "Write", json!({"file_path": "draft.txt", "content": "x"})),
            );
        }
        // It writes by itself, as an agent does.
        let agent = "import os, subprocess, sys
hook = [os.environ['SHIMGATE_HOOK']] if 'SHIMGATE_HOOK' in os.environ else [sys.argv[-1], 'hook', 'claude']
assert subprocess.check_output(hook, stdin=open('../PreToolUse')) == b''
with open('draft.txt', 'w') as draft: draft.write('x')
subprocess.check_call(hook, stdin=open('../PostToolUse'))";
        let program = sandbox.tool("claude", &format!("#!/usr/bin/python3\n{agent}"));
        let gatectl = crate::support::built(env!("CARGO_BIN_EXE_gatectl"));
        match start {
            "" => sandbox.command(program).arg(gatectl).run().ok(),
            _ => sandbox.gatectl(start).arg("claude").run().ok(),
        };
        assert_eq!(sandbox.read("draft.txt"), "x");
        assert_eq!(
            Vec::from_iter(sandbox.listed("undo").iter().map(|backup| &backup["command"])),
            ["Write draft.txt"],
            "{start}"
        );
        sandbox.gatectl("undo restore last --yes").run().ok();
        assert_eq!(sandbox.read("draft.txt"), "Work.\n", "{start}");
    }
}

#[test]
fn a_rule_names_an_mcp_tool_a_server_or_an_argument() {
    let sandbox = Sandbox::new();
    sandbox.user_policy(
        "[[rule]]\ndeny = 'mcp__db__query sql=DROP*'\n[[rule]]\nask = 'mcp__mail__*'\n[[rule]]\nallow = 'mcp__mail__list'",
    );
    sandbox.write("../.ssh/id_rsa", "A key.");
    for (tool, input, expected) in [
        ("mcp__db__query", json!({"limit": 1, "sql": "SELECT 1"}), None),
        ("mcp__db__query", json!({"limit": 1, "sql": "DROP TABLE a"}), Some("denied")),
        ("mcp__mail__send", json!({}), Some("needs approval")),
        ("mcp__files__read", json!({"path": "~/.ssh/id_rsa"}), Some("read.secret")),
    ] {
        let told = show(&sandbox, tool, input);
        assert_eq!(
            told.as_ref().map(|told| told.contains(expected.unwrap())),
            expected.map(|_| true),
            "{tool}: {told:?}"
        );
    }
}

#[test]
fn an_unknown_tool_is_logged_as_such_and_without_its_secrets() {
    let sandbox = Sandbox::new();
    assert_eq!(show(&sandbox, "Teleport", json!({"to": "b", "auth": {"api_token": "hunter2hunter2"}})), None);
    let call = sandbox.calls().pop().unwrap();
    assert_eq!([&call["understood"], &call["tool"]["known"]], [false, false]);
    assert_eq!([&call["effects"][0]["effect"], &call["argv"][0], &call["argv"][1]], ["unknown", "Teleport", "to=b"]);
    assert!(!sandbox.read(&sandbox.log).contains("hunter2"));
    let strict = sandbox
        .gatectl("hook claude --preset read_only")
        .feed(payload(&sandbox, "PreToolUse", "Teleport", json!({})).as_bytes());
    assert!(denial("claude", strict).is_some());
}

#[test]
fn a_batch_takes_file_actions() {
    let sandbox = Sandbox::new();
    let rows = [
        ("notes.txt", "edit"),
        (".env", "read"),
        ("../other/file", "delete"),
        ("../.config/shimgate/policy.toml", "write"),
    ];
    let answers = sandbox.decide("", rows.map(|(file, access)| json!({"file": file, "access": access})));
    assert_eq!(Vec::from_iter(answers.iter().map(strictness)), [0, 2, 2, 4]);
    let wrong = sandbox.gatectl("check --batch -").feed(br#"{"file": "a", "access": "eat"}"#);
    assert!((wrong.out + &wrong.err).contains("read, list, search, write, edit or delete"));
}
