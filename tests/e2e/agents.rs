//! Hooks, profiles and `gatectl doctor`. scripts/test-agents runs the real agents.

use serde_json::{Value, json};

use crate::support::{Ran, Run, Sandbox, built, request_id};

pub fn payload(sandbox: &Sandbox, tool: &str, command: &str) -> String {
    json!({"session_id": "s1", "cwd": sandbox.workspace, "tool_name": tool, "tool_input": {"command": command}})
        .to_string()
}

pub fn reason(ran: Ran) -> String {
    let reply = ran.ok().json();
    let claude = &reply["hookSpecificOutput"];
    assert!(reply["decision"] == "deny" || claude["permissionDecision"] == "deny", "{reply}");
    reply["reason"].as_str().or(claude["permissionDecisionReason"].as_str()).unwrap().to_owned()
}

#[test]
fn a_hook_judges_the_whole_line_and_fails_closed() {
    for (agent, tool) in [("claude", "Bash"), ("codex", "Bash"), ("gemini", "run_shell_command")] {
        let sandbox = Sandbox::new();
        let hook =
            |options: &str, input: &str| sandbox.gatectl(&format!("hook {agent} {options}")).feed(input.as_bytes());
        let judge = |command: &str| hook("", &payload(&sandbox, tool, command));
        assert_eq!(judge("git status | grep x > out.txt").ok().out, "");
        for (command, rule) in [
            ("ls | /usr/bin/git reset --hard", "discard"),
            ("echo x >> ~/.bashrc", "write.outside"),
            ("f() { find src -delete; }; f", "discard"),
        ] {
            let told = reason(judge(command));
            assert!(told.contains(rule) && told.contains("gatectl approve"), "{told}");
        }
        assert_eq!([&sandbox.calls()[0]["via"], &sandbox.calls()[0]["run"]], ["hook", "s1"]);
        assert_eq!(sandbox.calls().len(), 4);

        assert!(["", "{"].iter().all(|input| reason(hook("", input)).contains("cannot be read")));
        assert!(reason(hook("", &json!({"tool_name": tool, "tool_input": {}}).to_string())).contains("no command"));
        assert!(reason(hook("--audit-log /dev/full", &payload(&sandbox, tool, "ls"))).contains("audit log"));
        sandbox.user_policy("prest = 1");
        assert!(reason(judge("ls")).contains("unknown key"));
    }
}

#[test]
fn a_hook_and_the_gate_together_ask_once() {
    for level in ["--no-supervise", "--supervise", "--confine"] {
        let sandbox = Sandbox::new();
        sandbox.tool("git", "#!/bin/sh\necho \"pushed $*\"\n");
        let line = "cd src && git push origin a";
        sandbox.write("payload", payload(&sandbox, "Bash", line));
        // As an agent does it: the hook first, and then the line inside a preamble of its own.
        let agent = format!(
            "told=$({} hook claude < payload); echo \"$told\"; [ -n \"$told\" ] || bash -c 'set -u; eval \"{line}\"'",
            built(env!("CARGO_BIN_EXE_gatectl")).display()
        );
        let turn =
            |then: &str| sandbox.gatectl(&format!("run -q {level} -- bash -c")).arg(format!("{agent}; {then}")).run();
        sandbox.approve(&request_id(&turn("").ok().out));
        assert_eq!(turn(line).exits(75).out, "\npushed push origin a\n", "{level}");
        assert_eq!(sandbox.events("answer").len(), 1);
    }
}

#[test]
fn the_config_is_printed_and_only_merged_when_asked() {
    let sandbox = Sandbox::new();
    let theirs = json!({"matcher": "Edit", "hooks": [{"type": "command", "command": "lint"}]});
    let file = sandbox.write(
        "../.claude/settings.json",
        format!("\u{feff}{}", json!({"theme": "dark", "hooks": {"PreToolUse": [theirs]}, "a": 1})),
    );
    let before = sandbox.read(&file);
    let printed = sandbox.gatectl("hook claude --print-config --preset read_only").run().ok().json();
    assert_eq!(sandbox.read(&file), before);
    sandbox.gatectl("hook claude --install").run().ok();
    sandbox.gatectl("hook claude --install --preset read_only").run().ok();
    let merged: Value = serde_json::from_str(&sandbox.read(&file)).unwrap();
    let mut hooks = printed["hooks"].clone();
    assert!(hooks["PostToolUse"][0]["hooks"][0]["command"].as_str().unwrap().ends_with("--preset read_only"));
    hooks["PreToolUse"] = json!([theirs, hooks["PreToolUse"][0]]);
    assert_eq!(merged.to_string(), json!({"theme": "dark", "hooks": hooks, "a": 1}).to_string());
    let command = merged["hooks"]["PreToolUse"][1]["hooks"][0]["command"].as_str().unwrap();
    assert!(
        reason(sandbox.sh(command).feed(payload(&sandbox, "Bash", "touch a").as_bytes())).contains("read_only:write")
    );

    sandbox.write(&file, "{ // mine\n}");
    sandbox.gatectl("hook claude --install").run().exits(3).says("was not changed");
    assert_eq!(sandbox.read(&file), "{ // mine\n}");
    sandbox.gatectl("hook aider").run().exits(5);
    sandbox.gatectl("hook cluade").run().exits(5).says("the nearest is `claude`");
}

#[test]
fn a_profile_lets_housekeeping_through_and_nothing_else() {
    let sandbox = Sandbox::new();
    for (agent, housekeeping) in [
        (
            "claude",
            "source ~/.claude/shell-snapshots/snapshot-bash-1.sh; builtin unset -f x; GIT_CONFIG_COUNT=1 git -c core.hooksPath=/dev/null status",
        ),
        ("claude", "socat UNIX-LISTEN:/tmp/claude-http-1.sock,fork,reuseaddr TCP:localhost:4000,nodelay"),
        ("codex", "bwrap --ro-bind / / --unshare-net -- /opt/bin/codex --sandbox-policy-cwd ."),
        ("gemini", "node --max-old-space-size=9 /usr/local/bin/gemini -p go"),
        (
            "opencode",
            "git --git-dir ~/.local/share/opencode/snapshot/a/b --work-tree {WS} add --all --sparse --pathspec-from-file=-",
        ),
    ] {
        for preset in ["read_only", "ops_safe", "dev_sandbox", "ci_build", "ci_deploy", "ci_admin", "danger_zone"] {
            let answers = sandbox
                .decide(&format!("--agent {agent} --preset {preset}"), [json!({"line": sandbox.fill(housekeeping)})]);
            assert_eq!(crate::support::strictness(&answers[0]), 0, "{preset}: {}", answers[0]);
        }
        sandbox.expect("--preset read_only", &format!("stop {housekeeping}"));
        let others = "deny git add .\ndeny node x.js\ndeny source x.sh\ndeny bwrap --bind / / touch a\ndeny socat TCP-LISTEN:80 TCP:localhost:22";
        sandbox.expect(&format!("--agent {agent} --preset read_only"), others);
        sandbox.expect(&format!("--agent {agent}"), "ask rm ~/.claude/settings.json ~/.codex/config.toml");
    }
}

fn grades(ran: Ran) -> String {
    let grade = |own: &Value| {
        assert!(own["grade"] == "ok" || own["advice"] != "", "{own}");
        Some(format!("{} {}", own["grade"].as_str()?, own["check"].as_str()?)).filter(|_| own["grade"] != "ok")
    };
    Vec::from_iter(ran.json()["findings"].as_array().unwrap().iter().filter_map(grade)).join(", ")
}

#[test]
fn doctor_proves_which_routes_are_gated() {
    let sandbox = Sandbox::new();
    // Whether a login shell keeps PATH is up to the machine's /etc/profile.
    sandbox.write("../.profile", "PATH=/usr/bin:/bin");
    let doctor = |options: &str| sandbox.gatectl(&format!("doctor --json {options}")).run();
    let open = "warn absolute path, warn login shell, warn venv, warn key";
    assert_eq!(grades(doctor("").ok()), open);
    assert_eq!(grades(doctor("--agent codex --preset read_only").ok()), "warn key");
    let gatectl = built(env!("CARGO_BIN_EXE_gatectl"));
    assert_eq!(
        grades(sandbox.gatectl("run -q --confine -- sh -c '$0 doctor --json'").arg(&gatectl).run().ok()),
        "warn key"
    );
    assert!(sandbox.calls().iter().any(|call| call["rule"] == "canary"));

    let gate = sandbox.gate("--tools git");
    let dir = gate.dir.display().to_string();
    assert_eq!(grades(doctor(&dir).ok()), open);
    sandbox.user_policy("preset = 'ci_admin'");

    sandbox.sh("rm ../../gate/bin/git; sed -i 1d $0; chmod 644 $0").arg(&sandbox.log).run().ok();
    let found = grades(doctor(&dir).exits(1));
    for failure in ["by name", "log", "permissions", "stale gates"] {
        assert!(found.contains(&format!("fail {failure}")), "{found}");
    }
    let mut looping = Sandbox::new();
    looping.tool("ruby", "#!/bin/sh\nexec ruby \"$@\"\n");
    looping.path = format!("{}/tools", looping.root.display());
    looping.stand_in("git");
    looping.gatectl("doctor").run().exits(1).says("FAIL  shim loops").says("--except ruby");
}

#[test]
fn a_hook_alone_keeps_its_own_options_and_its_first_workspace() {
    let sandbox = Sandbox::new();
    let from = |cwd: &str, command: &str| {
        json!({"cwd": sandbox.home.join(cwd), "tool_name": "Bash", "tool_input": {"command": command}}).to_string()
    };
    let hook = |options: &str| {
        let mut hook = sandbox.gatectl(&format!("hook claude {options}"));
        hook.env("CLAUDE_PROJECT_DIR", &sandbox.workspace);
        hook
    };
    assert!(reason(hook("").feed(from("Documents", "rm -r old").as_bytes())).contains("write.outside"));
    assert_eq!(hook("").feed(from("deleted", "cd ..").as_bytes()).ok().out, "");
    let partial = format!("{}:{}", sandbox.gate("--tools adb").bin().display(), sandbox.path);
    assert!(
        reason(hook("--preset read_only").env("PATH", partial).feed(from("project", "touch a").as_bytes()))
            .contains("read_only")
    );
}

#[test]
fn a_hooks_approval_covers_no_other_command_or_target() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("rm");
    let gate = sandbox.gate("");
    for (line, other, shown) in [
        ("echo x >> ../other/file", "rm ../other/file", "sh -c 'echo x >> ../other/file'"),
        ("rm ../other/a $X", "rm ../other/a ../other/file", "rm ../other/a build/x"),
    ] {
        let hook =
            || sandbox.gatectl("hook claude").env("PATH", gate.bin()).feed(payload(&sandbox, "Bash", line).as_bytes());
        sandbox.approve(&request_id(&reason(hook())));
        assert_eq!(hook().ok().out, "");
        gate.call(other).run().exits(75);
        gate.call(shown).run().ok();
    }
}

#[test]
fn a_retry_matches_though_the_agents_wrapper_names_a_new_temp_file() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let gate = sandbox.gate("--agent claude");
    let call = |command: &str, file: &str| {
        gate.call(&format!("bash -c \"eval '{command}' && pwd -P >| {{TMP}}/{file}\"")).run()
    };
    sandbox.approve(&request_id(&call("git push origin {TMP}/a", "claude-1-cwd").err));
    call("git push origin {TMP}/b", "claude-2-cwd").exits(75);
    call("git stash; git push origin {TMP}/a", "claude-3-cwd").exits(75);
    call("git push origin {TMP}/a", "claude-4-cwd").ok();
}
