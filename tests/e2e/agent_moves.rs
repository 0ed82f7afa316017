//! Variables that move an agent's files: `CLAUDE_CONFIG_DIR`, `CODEX_HOME`, `GEMINI_CLI_HOME` and the XDG ones.

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, strictness};

/// A blank and a wildcard, neither of which may mean anything to a rule.
const MOVED: &str = "my *state";

fn decide(sandbox: &Sandbox, options: &str, variable: &str, line: &str) -> Value {
    let mut check = sandbox.gatectl(&format!("check {options} --batch -"));
    check.env(variable, sandbox.home.join(MOVED));
    check.feed(json!({"line": sandbox.fill(line)}).to_string().as_bytes()).ok().json()
}

#[test]
fn the_hook_goes_into_the_file_that_the_agent_reads() {
    for (agent, variable, usual, moved) in [
        ("claude", "CLAUDE_CONFIG_DIR", ".claude/settings.json", "settings.json"),
        ("codex", "CODEX_HOME", ".codex/hooks.json", "hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json", ".gemini/settings.json"),
    ] {
        let sandbox = Sandbox::new();
        let hook = |option: &str, value: &str| {
            sandbox.gatectl(&format!("hook {agent} {option}")).env(variable, sandbox.fill(value)).run().ok()
        };
        let file = sandbox.home.join(MOVED).join(moved);
        hook("--print-config", &format!("../{MOVED}")).says(file.to_str().unwrap());
        hook("--install", &format!("{{HOME}}/{MOVED}/")).says(file.to_str().unwrap());
        assert!(sandbox.read(&file).contains(&format!("hook {agent}")));
        assert!(!sandbox.home.join(usual).exists());
        hook("--install", "");
        assert!(sandbox.home.join(usual).exists());
    }
}

#[test]
fn a_profile_follows_the_moved_state() {
    let sandbox = Sandbox::new();
    sandbox.write("../disk/file", "");
    std::os::unix::fs::symlink("disk", sandbox.home.join(MOVED)).unwrap();
    for (agent, variable, preset, line) in [
        ("claude", "CLAUDE_CONFIG_DIR", "read_only", "source 'STATE/shell-snapshots/snapshot-bash-1.sh'"),
        ("codex", "CODEX_HOME", "read_only", ". 'STATE/shell_snapshots/1.sh'"),
        ("codex", "CODEX_HOME", "dev_sandbox", "touch 'STATE/tmp/a'"),
        ("gemini", "GEMINI_CLI_HOME", "dev_sandbox", "touch 'STATE/.gemini/tmp/a'"),
        ("opencode", "XDG_DATA_HOME", "read_only", "git --git-dir 'STATE/opencode/snapshot/a' --work-tree {WS} add ."),
    ] {
        let options = format!("--agent {agent} --preset {preset}");
        let answer = |state: &str| decide(&sandbox, &options, variable, &line.replace("STATE", state));
        let moved = answer(&format!("{{HOME}}/{MOVED}"));
        assert_eq!(strictness(&moved), 0, "{moved}");
        assert!(strictness(&answer("{HOME}/my other state")) >= 2, "{line}");
    }
}

#[test]
fn moved_credentials_are_secret_in_every_gate() {
    let sandbox = Sandbox::new();
    for (variable, usual, moved) in [
        ("CLAUDE_CONFIG_DIR", ".claude/.credentials.json", ".credentials.json"),
        ("CODEX_HOME", ".codex/auth.json", "auth.json"),
        ("GEMINI_CLI_HOME", ".gemini/oauth_creds.json", ".gemini/oauth_creds.json"),
        ("XDG_DATA_HOME", ".local/share/opencode/auth.json", "opencode/auth.json"),
    ] {
        for options in ["", "--agent gemini"] {
            let is_secret = |file: &str| {
                let answer = decide(&sandbox, options, variable, &format!("cat '{{HOME}}/{file}'"));
                answer["effects"].as_array().unwrap().iter().any(|effect| effect["effect"] == "read.secret")
            };
            assert!(is_secret(&format!("{MOVED}/{moved}")) && is_secret(usual), "{variable}");
            assert!(!is_secret(&format!("{MOVED}/notes")));
        }
    }
}

#[test]
fn a_gate_remembers_the_move_when_it_is_synced_without_the_variable() {
    let sandbox = Sandbox::new();
    sandbox.write("../moved/auth.json", "{}");
    sandbox.write("../moved/tmp/old", "");
    sandbox.gatectl("init {HOME}/gate --agent codex").env("CODEX_HOME", sandbox.home.join("moved")).run().ok();
    sandbox.user_policy("preset = 'dev_sandbox'");
    sandbox.gatectl("sync").run().ok();
    let call = |line: &str| sandbox.sh(line).env("PATH", sandbox.home.join("gate/bin")).run();
    call("cat ../moved/auth.json").exits(75).says("read.secret");
    call("rm ../moved/tmp/old").ok();
}

#[test]
fn a_gate_with_nothing_moved_is_stored_as_released_ones_are() {
    let sandbox = Sandbox::new();
    let plan = |variables: &[(&str, &str)]| {
        let mut run = sandbox.gatectl("run -q -- sh -c 'echo $PATH'");
        let bin = run.envs(variables.iter().map(|(name, value)| (name, sandbox.fill(value)))).run().ok().out;
        sandbox.read(format!("{}/../gate.json", bin.trim()))
    };
    let plain = plan(&[]);
    assert!(!plain.contains("moves"), "{plain}");
    assert_eq!(plan(&[("CODEX_HOME", "{HOME}/.codex/"), ("XDG_DATA_HOME", "{HOME}/.local/share")]), plain);
    assert!(plan(&[("CODEX_HOME", "{HOME}/moved")]).contains("moves"));
}

#[test]
fn confinement_opens_the_moved_state_but_never_the_gates_files() {
    let sandbox = Sandbox::new();
    sandbox.tool("codex", "#!/bin/sh\necho x > \"$CODEX_HOME/history\"\n");
    let run = |state: &str| sandbox.gatectl("run -q --confine -- codex").env("CODEX_HOME", sandbox.fill(state)).run();
    run("{HOME}/moved").ok();
    assert_eq!(sandbox.read("../moved/history"), "x\n");
    assert!(!sandbox.home.join(".codex").exists());
    run("{HOME}").exits(125).says("out of reach");
}
