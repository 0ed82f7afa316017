//! `gatectl mcp`, through the official Python client, in the protocol's older and newer forms.

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, built, strictness};

const MODES: [&str; 2] = ["legacy", "2026-07-28"];

fn session(sandbox: &Sandbox, mode: &str, answer: &str, options: &str, calls: &[Value]) -> Vec<Value> {
    let mut client = sandbox.python("tests/data/mcp_client.py");
    client.args([mode, answer]).arg(built(env!("CARGO_BIN_EXE_gatectl"))).arg("mcp").args(sandbox.words(options));
    let lines = String::from_iter(calls.iter().map(|call| format!("{call}\n")));
    client.feed(lines.as_bytes()).ok().out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn run(command: &str) -> Value {
    json!(["run_command", {"command": command}])
}

#[test]
fn every_tool_works() {
    for mode in MODES {
        let sandbox = Sandbox::new();
        let plan = json!({"goal": "g", "actions": [{"cmd": "touch made"}, {"argv": ["ls", "made"]}]});
        let calls = [
            json!(["list"]),
            json!(["evaluate_plan", plan]),
            json!(["run_command", {"argv": ["ls", "made"]}]),
            json!(["execute_plan", plan]),
            run("ls | wc"),
            json!(["run_command", {"comand": "ls"}]),
            json!(["get_execution_result", {"execution_id": "0"}]),
            json!(["get_version", {}]),
            json!(["get_policy_template", {}]),
            json!(["dump_policy", {}]),
            json!(["verify_policy", {"policy": "\nprest = 1"}]),
            json!(["verify_policy", {}]),
            json!(["verify_audit_log", {}]),
            run("head -c 1000000 /dev/zero"),
            run("gatectl policy allow --effect destroy"),
        ];
        let answers = session(&sandbox, mode, "none", "", &calls);
        let tools = "run_command evaluate_command evaluate_plan execute_plan get_execution_result get_version get_policy_template \
            dump_policy verify_policy verify_audit_log";
        assert_eq!(answers[0], json!(Vec::from_iter(tools.split(' '))));
        for (at, pointer, expected) in [
            (1, "/actions/0/outcome", json!("judged")),
            (2, "/exit_status", json!(2)),
            (2, "/is_error", json!(true)),
            (3, "/actions/1/stdout", json!("made\n")),
            (3, "/is_error", json!(false)),
            (4, "/reasons/0/rule", json!("shell-syntax")),
            (5, "/is_error", json!(true)),
            (6, "/is_error", json!(true)),
            (7, "/version", json!(env!("CARGO_PKG_VERSION"))),
            (8, "/template", json!(sandbox.gatectl("policy init -").run().out)),
            (9, "/preset", json!("dev_sandbox")),
            (10, "/error", json!("policy:2: unknown key `prest`; the nearest is `preset`")),
            (11, "/valid", json!(true)),
            (12, "/intact", json!(true)),
            (13, "/truncated", json!(true)),
            (14, "/reasons/0/rule", json!("operator-only")),
        ] {
            assert_eq!(answers[at].pointer(pointer), Some(&expected), "{mode}: {:.500}", answers[at].to_string());
        }
    }
}

#[test]
fn work_that_waits_for_approval_runs_once_and_its_result_can_be_fetched() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let gatectl = built(env!("CARGO_BIN_EXE_gatectl"));
    let approve = json!(["sh", format!("echo y | script -qec '{} approve $request' /dev/null", gatectl.display())]);
    let fetch = json!(["get_execution_result", {"execution_id": "$last"}]);
    let settle = json!(["sh", "until test -s ../../calls; do sleep 0.1; done"]);
    let calls = [run("git push"), run("git push"), fetch.clone(), approve, settle, fetch, run("git push origin left")];
    let answers = session(&sandbox, MODES[0], "yes", "", &calls);
    assert_eq!([&answers[0]["status"], &answers[0]["questions"]], [&json!("pending_approval"), &json!([])]);
    assert!(answers[0] == answers[1] && answers[0] == answers[2] && answers[3] == 0, "{answers:?}");
    assert_eq!([&answers[5]["outcome"], &answers[5]["exit_status"]], [&json!("exec"), &json!(0)]);
    assert_eq!(sandbox.stand_in_calls(), ["git push"]);
    assert_eq!(sandbox.calls()[1]["outcome"], "interrupted");
}

#[test]
fn unfinished_work_is_bounded() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let answers = session(
        &sandbox,
        MODES[0],
        "none",
        "",
        &Vec::from_iter((0..33).map(|n| run(&format!("git push origin b{n}")))),
    );
    assert_eq!(
        [&answers[31]["status"], &answers[32]["text"]],
        ["pending_approval", "32 commands are running or waiting already"]
    );
}

#[test]
fn elicitation_confirms_an_action_where_policy_opts_in_and_never_a_typed_one() {
    for mode in MODES {
        let sandbox = Sandbox::new();
        sandbox.stand_in("git");
        sandbox.user_policy("approval.elicit = true");
        let answers = session(&sandbox, mode, "yes", "", &[run("git push"), run("git push -f")]);
        assert!(
            answers[0]["outcome"] == "exec" && answers[0]["questions"][0].as_str().unwrap().contains("git push"),
            "{answers:?}"
        );
        assert_eq!([&answers[1]["status"], &answers[1]["questions"]], [&json!("pending_approval"), &json!([])]);
        assert!(sandbox.events("answer")[0]["by"].as_str().unwrap().ends_with("(through the MCP client)"));
        for (answer, key, expected) in [
            ("no", "outcome", "rejected"),
            ("cancel", "status", "pending_approval"),
            ("none", "status", "pending_approval"),
        ] {
            assert_eq!(
                session(&sandbox, mode, answer, "", &[run(&format!("git push origin {answer}"))])[0][key],
                expected
            );
        }
        assert_eq!(sandbox.stand_in_calls(), ["git push"]);
    }
}

#[test]
fn every_way_in_gives_the_same_decision() {
    let commands = [
        "git -C . status",
        "git commit -m 'rm -rf /'",
        "git reset --hard",
        "timeout 5 git push -f",
        "touch -t 200001010000 x",
        "cat .env",
        "cat link-out/report.txt",
        "sort -o x y",
        "curl https://example.com",
        "sh -c 'git clean -fd'",
        "adb shell pm clear com.example.app",
        "adb shell ls '/sdcard; reboot'",
        "git frobnicate",
    ];
    for preset in ["--preset dev_sandbox", "--preset ops_safe"] {
        let sandbox = Sandbox::new();
        ["git", "timeout", "touch", "cat", "sort", "curl", "sh", "adb"].iter().for_each(|tool| sandbox.stand_in(tool));
        let brief = |own: &Value| {
            let effects =
                Vec::from_iter(own["effects"].as_array().unwrap().iter().map(|own| [&own["effect"], &own["target"]]));
            json!([strictness(own), own["risk"], own.get("rule").unwrap_or(&own["reasons"][0]["rule"]), effects])
        };
        let checked = sandbox.decide(preset, commands.map(|command| json!({"argv": sandbox.words(command)})));
        let expected = Vec::from_iter(checked.iter().map(brief));

        let gate = sandbox.gate(preset);
        commands.iter().for_each(|command| drop(gate.call(command).run()));
        commands.iter().for_each(|command| drop(sandbox.gatectl(&format!("exec {preset}")).arg(command).run()));
        let plan = json!({"strategy": "best_effort", "actions": commands.map(|command| json!({"cmd": command}))});
        sandbox.gatectl(&format!("plan {preset}")).feed(plan.to_string().as_bytes());
        let calls = commands.map(|command| json!(["evaluate_command", {"command": command}]));
        let evaluated = session(&sandbox, MODES[1], "none", preset, &[&calls[..], &commands.map(run)].concat());
        assert_eq!(Vec::from_iter(evaluated[..commands.len()].iter().map(brief)), expected);
        for via in [Value::Null, "exec".into(), "plan".into(), "mcp".into()] {
            let calls = Vec::from_iter(sandbox.calls().into_iter().filter(|call| call["via"] == via));
            let of = |command: &&str| {
                brief(calls.iter().find(|call| call["argv"] == json!(sandbox.words(command))).unwrap())
            };
            assert_eq!(Vec::from_iter(commands.iter().map(of)), expected, "{via}");
        }
    }
}

#[test]
fn long_work_reports_progress_and_returns_before_the_client_gives_up() {
    std::thread::scope(|scope| {
        for mode in MODES {
            scope.spawn(move || {
                let sandbox = Sandbox::new();
                sandbox.write("slow.sh", "until [ -e go ]; do /bin/sleep 0.5; done; echo done");
                let calls = [
                    run("sh slow.sh"),
                    json!(["sh", "touch go"]),
                    json!(["get_execution_result", {"execution_id": "$last"}]),
                ];
                let answers = session(&sandbox, mode, "none", "", &calls);
                assert_eq!(
                    [&answers[0]["status"], &answers[0]["progress"][0][1], &answers[2]["stdout"]],
                    ["running", "running", "done\n"]
                );
            });
        }
    });
}
