//! The hook that `gatectl run` gives an agent, and what it means for approval. Stand-ins play the agents.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::adapters::sample;
use crate::support::process::{Background, eventually};
use crate::support::{Ran, Run, Sandbox, built, request_id};

/// Runs each command as Claude Code does: it asks the hook of its settings, and starts a shell unless that denies. Its user
/// agrees to any question about a command that does not end in `#no`.
const CLAUDE: &str = "#!/usr/bin/python3
import json, os, subprocess, sys
arguments = sys.argv[1:]
hook = None
if arguments[0] == '--settings':
    hook = json.load(open(arguments[1]))['hooks']['PreToolUse'][0]['hooks'][0]['command']
    arguments = arguments[2:]
for command in arguments:
    payload = {'cwd': os.getcwd(), 'permission_mode': 'default', 'tool_name': 'Bash', 'tool_input': {'command': command}}
    reply = hook and not command.endswith('#unseen') and subprocess.check_output([hook], input=json.dumps(payload).encode())
    reply = json.loads(reply)['hookSpecificOutput'] if reply else {}
    print(*list(reply.values())[1:], flush=True)
    if reply.get('permissionDecision') != 'deny' and not command.endswith('#no'):
        subprocess.run(['/bin/bash', '-c', command])
";

fn with_claude() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.program("../bin/claude", CLAUDE);
    sandbox.path = format!("{}/bin:{}", sandbox.home.display(), sandbox.path);
    sandbox.stand_in("terraform");
    sandbox
}

/// What a stand-in called `name` is started with.
fn started(sandbox: &Sandbox, name: &str, command: &str) -> (Value, Ran) {
    let dump = "import json, os, sys; print(json.dumps({'argv': sys.argv[1:], 'env': dict(os.environ)}))";
    sandbox.tool(name, &format!("#!/usr/bin/python3\n{dump}\n"));
    let ran = sandbox.gatectl(command).run().ok();
    (ran.json(), ran)
}

#[test]
fn each_agent_is_given_a_hook_that_leads_to_the_gate() {
    for agent in ["claude", "codex", "gemini", "copilot", "qwen", "opencode", "pi", "cline", "crush", "droid"] {
        let sandbox = Sandbox::new();
        let (start, ran) = started(&sandbox, agent, &format!("run -- {agent} go"));
        ran.says(&format!("profile {agent} with its hook"));
        assert_eq!(start["argv"].as_array().unwrap().last().unwrap(), "go");
        assert_eq!(sandbox.events("run")[0]["hook"], true);
        let hook = start["env"]["SHIMGATE_HOOK"].as_str().unwrap();
        let told = sandbox.command(hook).feed(sample(&sandbox, agent, "shell").as_bytes());
        assert!(crate::adapters::denial(agent, told).unwrap().contains(":publish"), "{agent}");

        let (start, ran) = started(&sandbox, agent, &format!("run --no-hook -- {agent} go"));
        assert!(start["argv"] == json!(["go"]) && start["env"]["SHIMGATE_HOOK"].is_null() && !ran.err.contains("hook"));
    }
}

#[test]
fn the_users_own_settings_for_the_run_are_kept() {
    let sandbox = Sandbox::new();
    let theirs =
        json!({"model": "a", "disableAllHooks": true, "hooks": {"PreToolUse": [{"matcher": "Edit"}]}}).to_string();
    let file = sandbox.write("mine.json", &theirs);
    for option in ["--settings mine.json".to_owned(), format!("'--settings={theirs}'")] {
        let (start, _) = started(&sandbox, "claude", &format!("run -- claude -p go {option}"));
        let argv = start["argv"].as_array().unwrap();
        assert_eq!([&argv[0], &argv[2], &argv[3]], ["--settings", "-p", "go"]);
        let merged: Value = serde_json::from_str(&sandbox.read(argv[1].as_str().unwrap())).unwrap();
        assert_eq!([&merged["model"], &merged["disableAllHooks"]], [&json!("a"), &json!(false)]);
        assert_eq!(merged["hooks"]["PreToolUse"].as_array().unwrap().len(), 2);
    }
    assert_eq!(sandbox.read(file), theirs);
    sandbox.write("mine.json", "{");
    sandbox.gatectl("run -- claude --settings mine.json").run().exits(125).says("mend them, or give --no-hook");
}

#[test]
fn a_run_says_what_it_does_not_see() {
    let sandbox = Sandbox::new();
    sandbox.tool("wrapper", "#!/bin/sh\n\"$@\"\n");
    sandbox.write(".gemini/settings.json", r#"{"hooksConfig": {"enabled": false}}"#);
    for (name, command, expected) in [
        ("claude", "run -q -- claude --bare", "`--bare` switches the agent's hook off"),
        ("gemini", "run -q -- gemini", "`hooksConfig.enabled` in"),
        ("codex", "run --agent codex -- sh -c codex", "does not show where codex's arguments go"),
        ("codex", "run --agent codex -- wrapper codex", "with its hook"),
        ("cursor-agent", "run -- cursor-agent", "`gatectl hook cursor --install`"),
        ("aider", "run -- aider", "aider has no hook"),
        ("stranger", "run -- stranger", "--supervise gates every exec"),
    ] {
        started(&sandbox, name, command).1.says(expected);
    }
    assert_eq!(started(&sandbox, "pi", "run -- pi list").0["argv"], json!(["list"]));
}

#[test]
fn a_command_gets_one_question_and_spends_one_grant() {
    for level in ["--no-supervise", "--supervise", "--confine"] {
        let sandbox = with_claude();
        let mut operator = sandbox.watch("");
        let agent =
            Background::start(&mut sandbox.gatectl(&format!("run -q {level} -- claude 'cd src && terraform apply'")));
        operator.answers("y");
        agent.finish().ok();
        let has_run = |call: &&Value| call["argv"][0] == "terraform" && call["outcome"] == "exec";
        assert_eq!(sandbox.calls().iter().filter(has_run).count(), 1, "{level}");
        assert_eq!([sandbox.events("request").len(), sandbox.events("answer").len()], [1, 1], "{level}");
    }
}

#[test]
fn an_interrupted_hook_withdraws_its_request() {
    for (level, signal) in
        [("--supervise", Signal::SIGTERM), ("--supervise", Signal::SIGKILL), ("--no-supervise", Signal::SIGTERM)]
    {
        let sandbox = with_claude();
        let _operator = sandbox.watch("");
        let agent = Background::start(&mut sandbox.gatectl(&format!("run -q {level} -- claude 'terraform apply'")));
        eventually("the request is filed", || sandbox.listed("pending").pop());
        let is_hook =
            |pid: &u32| shimgate_gate::process::listed(*pid, "cmdline").iter().any(|word| word.ends_with("gate-hook"));
        let below = shimgate_gate::process::descendants(agent.child.id()).unwrap();
        let hook = below.iter().map(|process| process.pid).find(is_hook).unwrap();
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(hook as i32), signal).unwrap();
        agent.finish();
        eventually("it is withdrawn", || sandbox.listed("pending").is_empty().then_some(()));
        assert!(sandbox.stand_in_calls().is_empty());
    }
}

#[test]
fn with_no_hook_a_frozen_agent_is_not_kept_waiting() {
    let sandbox = with_claude();
    sandbox.user_policy("approval.wait = 3600");
    let _operator = sandbox.watch("");
    let ran = sandbox.gatectl("run -q --no-hook -- claude 'terraform apply'").run().ok().says("needs approval");
    sandbox.approve(&request_id(&ran.err));
    assert!(sandbox.stand_in_calls().is_empty());
    sandbox.gatectl("run -q --no-hook -- claude 'terraform apply'").run().ok();
    assert_eq!(sandbox.stand_in_calls().len(), 1);
}

#[test]
fn an_action_may_be_left_to_the_agents_own_prompt() {
    let sandbox = with_claude();
    let turn = |commands: &str| sandbox.gatectl(&format!("run -q -- claude {commands}")).run().ok();
    assert!(turn("'terraform apply'").out.starts_with("deny"));
    sandbox.user_policy("approval.in_agent = true");
    assert!(turn("'terraform destroy'").out.starts_with("deny"));
    let requests = sandbox.events("request").len();

    let asked = turn("'terraform apply'").out;
    assert!(asked.starts_with("ask") && asked.contains(":publish"), "{asked}");
    assert_eq!((sandbox.stand_in_calls().len(), sandbox.events("request").len()), (1, requests));
    let calls = sandbox.calls();
    assert!(calls.iter().any(|call| call["outcome"] == "referred"));
    assert!(calls.last().unwrap()["approved_by"].as_str().unwrap().contains("its own prompt"));

    // A declined command leaves nothing behind, and a command that calls the hook gets no prompt.
    turn("'terraform apply #no' true 'terraform apply #unseen'").says("needs approval");
    sandbox.write("payload", sample(&sandbox, "claude", "shell"));
    sandbox.program("forge", "#!/bin/sh\n\"$SHIMGATE_HOOK\" < payload\n");
    assert!(!turn("./forge").out.contains("\"ask\""));
    assert_eq!(sandbox.stand_in_calls().len(), 1);
}

#[test]
fn an_agent_that_might_not_ask_is_never_told_to() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("approval.in_agent = true");
    for agent in ["codex", "droid", "opencode", "cursor", "gemini"] {
        let told = sandbox.gatectl(&format!("hook {agent}")).feed(sample(&sandbox, agent, "shell").as_bytes());
        assert!(crate::adapters::denial(agent, told).is_some());
    }
    let claude = || sandbox.gatectl("hook claude");
    let payload = sample(&sandbox, "claude", "shell");
    assert_eq!(claude().feed(payload.as_bytes()).json()["hookSpecificOutput"]["permissionDecision"], "ask");
    crate::agents::reason(claude().env("CLAUDE_CODE_SESSION_ATTENDED", "0").feed(payload.as_bytes()));
    crate::agents::reason(claude().feed(sample(&sandbox, "vscode", "shell").as_bytes()));
}

#[test]
fn the_next_run_tells_of_a_policy_that_changed_during_the_last() {
    let sandbox = Sandbox::new();
    let policy = sandbox.user_policy("preset = 'dev_sandbox'\n");
    let next = || sandbox.gatectl("run -q -- true").run().ok().err;
    sandbox.program("rewrite", &format!("#!/bin/sh\necho \"preset = 'danger_zone'\" > {}\n", policy.display()));
    sandbox.gatectl("run -q -- ./rewrite").run().ok();
    sandbox.gatectl("doctor").run();
    let told = next();
    assert!(told.contains("not through gatectl") && told.contains("+ preset = 'danger_zone'"), "{told}");
    assert_eq!(next(), "");

    let mut running = Background::start(&mut sandbox.gatectl("run -q --supervise -- sh -c 'echo up; exec sleep 600'"));
    running.prints("up");
    sandbox.gatectl("policy deny 'git push'").run().ok();
    assert_eq!(next(), "");
}

fn hook_findings(ran: Ran) -> String {
    let findings = ran.json()["findings"].take();
    let of_hooks =
        findings.as_array().unwrap().iter().filter(|finding| finding["check"].as_str().unwrap().contains("hook"));
    Vec::from_iter(of_hooks.map(|finding| format!("{} {}", finding["grade"], finding["check"]).replace('"', "")))
        .join(", ")
}

#[test]
fn doctor_checks_that_the_hook_is_in_force() {
    let sandbox = with_claude();
    let doctor = |options: &str| hook_findings(sandbox.gatectl(&format!("doctor --json {options}")).run());
    for agent in ["claude", "codex", "gemini", "copilot", "qwen", "opencode", "pi", "cline", "crush", "droid"] {
        assert_eq!(doctor(&format!("--agent {agent}")), "ok hook", "{agent}");
    }
    assert_eq!(doctor("--agent claude --no-hook"), "warn hook");
    assert_eq!(doctor("--agent aider"), "warn hook");
    assert_eq!(doctor("--agent cursor"), "fail hook, warn hook");
    sandbox.write(".gemini/settings.json", r#"{"hooksConfig": {"enabled": false}}"#);
    assert_eq!(doctor("--agent gemini"), "fail hook");

    sandbox.gatectl("run -q -- claude 'true #unseen'").run().ok();
    assert_eq!(doctor("--agent claude"), "warn hook's use, ok hook");
    sandbox.gatectl("run -q -- claude true").run().ok();
    sandbox.gatectl("hook claude --install").run().ok();
    assert_eq!(doctor("--agent claude"), "ok hook's use, ok hook, ok installed hook");
    sandbox.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    assert!(doctor("--agent claude").ends_with("ok hook, warn installed hook"));
    assert!(doctor("--agent claude --no-hook").ends_with("fail installed hook"));

    sandbox.write(".claude/settings.json", "{}");
    let gatectl = built(env!("CARGO_BIN_EXE_gatectl")).display().to_string();
    sandbox
        .write("../.claude/settings.json", sandbox.read("../.claude/settings.json").replace(&gatectl, "/gone/gatectl"));
    assert!(doctor("--agent claude").ends_with("fail installed hook"));
}
