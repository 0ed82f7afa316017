//! An agent's commands stay inside its run. These agents are stand-ins; tests/agents/daemons.py runs the real ones.

use serde_json::{Value, json};

use crate::support::process::Background;
use crate::support::{Run, Sandbox, built};

/// Each stand-in says where its commands would run, by the test that the real agent makes.
fn with_stand_ins() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.tool("codex", "#!/bin/sh\ncase ${CODEX_EXEC_SERVER_URL-unset} in unset) echo daemon;; '') echo here;; *) echo \"$CODEX_EXEC_SERVER_URL\";; esac\n");
    sandbox.tool("claude", "#!/bin/sh\ncase $CLAUDE_CODE_DISABLE_AGENT_VIEW in 1) echo here;; *) echo daemon;; esac\n");
    sandbox.tool("opencode", "#!/bin/sh\necho here\n");
    sandbox.tool("wrapper", "#!/bin/sh\n\"$@\"\n");
    sandbox.stand_in("npx");
    sandbox
}

#[test]
fn an_agent_stays_off_its_daemon_however_it_is_started() {
    let sandbox = with_stand_ins();
    sandbox.user_policy("[[rule]]\nallow = ['codex', 'claude']");
    for agent in ["codex", "claude"] {
        assert_eq!(sandbox.sh(agent).run().ok().out, "daemon\n");
        for start in [
            "-- AGENT",
            "--no-supervise -- AGENT",
            "--confine -- AGENT",
            "--agent AGENT -- wrapper AGENT",
            "--supervise -- bash -c AGENT",
            "--preset ci_build -- sh -c AGENT",
        ] {
            let mut run = sandbox.gatectl(&format!("run -q {}", start.replace("AGENT", agent)));
            assert_eq!(run.env("CLAUDE_CODE_DISABLE_AGENT_VIEW", "0").run().ok().out, "here\n", "{agent} {start}");
        }
    }
}

#[test]
fn a_start_whose_commands_would_run_elsewhere_is_refused() {
    let sandbox = with_stand_ins();
    for (command, advice) in [
        ("claude --bg go", "in the foreground"),
        ("claude --model opus attach 1a2b", "--resume"),
        ("claude -w --tmux=classic", "Start tmux first"),
        ("npx -y @anthropic-ai/claude-code@latest --background go", "in the foreground"),
        ("codex resume --last --remote unix://", "codex resume"),
        ("codex -c a=1 app-server daemon start", "without `gatectl run`"),
        ("opencode run --attach=http://localhost:1 go", "opencode serve"),
    ] {
        let ran = sandbox.gatectl(&format!("run -- {command}")).run().exits(125).says("cannot be gated").says(advice);
        assert_eq!(ran.out, "");
        assert!(!ran.err.contains("gating at"), "{}", ran.err);
    }
    assert!(sandbox.stand_in_calls().is_empty());
    for command in [
        "claude --add-dir agents",
        "claude -p 'what is --bg'",
        "claude daemon stop",
        "codex agents",
        "codex exec queue",
        "codex app-server daemon stop",
        "opencode run attach the file",
    ] {
        assert_eq!(sandbox.gatectl(&format!("run -q -- {command}")).run().ok().out, "here\n");
    }
}

#[test]
fn a_wrapper_cannot_send_the_agent_elsewhere() {
    let sandbox = with_stand_ins();
    for (agent, arguments) in [
        ("codex", "--remote unix://"),
        ("codex", "app-server --listen unix:// --managed-daemon"),
        ("claude", "-w --tmux"),
        ("opencode", "attach http://localhost:1"),
    ] {
        let ran = sandbox.gatectl(&format!("run -q --agent {agent} -- wrapper {agent} {arguments}")).run();
        assert_eq!(ran.exits(126).says("(agent)").out, "");
    }
    sandbox.gatectl("run -q --agent opencode -- wrapper opencode run attach the file").run().ok();
}

#[test]
fn a_server_that_the_user_named_is_never_swapped_for_this_machine() {
    let sandbox = with_stand_ins();
    let run = |start: &str, server: &str| {
        sandbox.gatectl(&format!("run -q {start}")).env("CODEX_EXEC_SERVER_URL", server).run()
    };
    run("-- codex", "ws://localhost:1").exits(125).says("CODEX_EXEC_SERVER_URL");
    run("--agent codex -- wrapper codex", "ws://localhost:1").exits(125);
    assert_eq!(run("-- sh -c codex", "ws://localhost:1").ok().says("not gated").out, "ws://localhost:1\n");
    assert_eq!(run("-- codex", "none").ok().out, "none\n");
}

/// The grade and the message of doctor's finding about a daemon.
fn finding(report: &Value) -> String {
    let findings = report["findings"].as_array().unwrap();
    let found = findings.iter().find(|finding| finding["check"] == "agent daemon").unwrap();
    format!("{}: {}", found["grade"].as_str().unwrap(), found["message"].as_str().unwrap())
}

#[test]
fn doctor_notices_a_running_daemon() {
    for (agent, variable, pid_file, argument) in [
        ("codex", "CODEX_HOME", "app-server-daemon/daemon.pid", "app-server"),
        ("claude", "CLAUDE_CONFIG_DIR", "daemon.lock", "daemon"),
    ] {
        let sandbox = Sandbox::new();
        let state = sandbox.home.join("moved");
        let gatectl = |arguments: &str| sandbox.gatectl(arguments).env(variable, &state).run();
        let doctor = || finding(&gatectl(&format!("doctor --json --agent {agent}")).ok().json());
        let start_daemon = |variables: &[(&str, &str)]| {
            let mut daemon = sandbox.sh("echo ready; kill -STOP $$");
            let mut daemon = Background::start(daemon.arg(argument).envs(variables.iter().copied()));
            daemon.prints("ready");
            sandbox.write(state.join(pid_file), json!({"pid": daemon.child.id()}).to_string());
            daemon
        };

        // A file that is left over may name some other process.
        sandbox.write(state.join(pid_file), json!({"pid": 1}).to_string());
        assert!(doctor().starts_with("ok: none found"));

        let daemon = start_daemon(&[]);
        let told = doctor();
        assert!(told.starts_with("warn") && told.contains(&format!("pid {}", daemon.child.id())), "{told}");
        assert!(told.contains("stay off it") && told.contains("outside any run"), "{told}");
        let own = built(env!("CARGO_BIN_EXE_gatectl"));
        let inside = gatectl(&format!("run -q --agent {agent} -- sh -c '$0 doctor --json' {}", own.display()));
        assert_eq!(finding(&inside.ok().json()), told);

        // A lasting gate sets no variable, so there the daemon does take the commands.
        gatectl(&format!("init {{HOME}}/gate --agent {agent}")).ok();
        let lasting = finding(&gatectl("doctor --json {HOME}/gate").exits(1).json());
        assert!(lasting.starts_with("fail") && lasting.contains("out of this gate"), "{lasting}");

        let _gated = start_daemon(&[("SHIMGATE_RUN", "0123abcd")]);
        assert!(doctor().contains("started in run 0123abcd"));
    }
}
