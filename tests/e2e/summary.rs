//! `summary` and `runs`, commands without their wrappers, and reading only the end of a log.

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, request_id};

/// Wraps each command as Claude Code does, and calls git for itself too. A word that ends in `.md` is a file to write.
const CLAUDE: &str = r#"#!/usr/bin/python3
import json, os, shlex, subprocess, sys
arguments, hook = sys.argv[1:], None
if arguments[0] == '--settings':
    hook = json.load(open(arguments[1]))['hooks']['PreToolUse'][0]['hooks'][0]['command']
    arguments = arguments[2:]
def is_let(tool, **input):
    payload = {'cwd': os.getcwd(), 'tool_name': tool, 'tool_input': input}
    return not (hook and subprocess.check_output([hook], input=json.dumps(payload).encode()))
for command in arguments:
    subprocess.run(['git', 'status'], capture_output=True)
    if command.endswith('.md'):
        is_let('Write', file_path=command, content='') and open(command, 'w').write('new')
    elif is_let('Bash', command=command):
        before = os.environ.get('BEFORE', 'shopt -u extglob')
        subprocess.run(['/bin/bash', '-c', f'{before} 2>/dev/null || true && eval {shlex.quote(command)} < /dev/null && pwd -P >| /dev/null'])
"#;

fn with_claude() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.program("../bin/claude", CLAUDE);
    sandbox.path = format!("{}/bin:{}", sandbox.home.display(), sandbox.path);
    ["terraform", "adb", "curl"].iter().for_each(|tool| sandbox.stand_in(tool));
    sandbox
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn a_summary_has_the_agents_own_commands_and_what_came_of_them() {
    let sandbox = with_claude();
    sandbox.write("draft.txt", "work");
    sandbox.gatectl("run -q -- claude 'terraform apply -auto-approve'").run().ok();
    sandbox.approve(sandbox.listed("pending")[0]["id"].as_str().unwrap());
    let commands = [
        "git log | head -1; exit 3",
        "plan.md",
        "rm draft.txt",
        "terraform apply -auto-approve",
        "terraform destroy -force",
        "curl https://github.com/a; adb -s R5 shell ls",
    ];
    let ran = sandbox.gatectl("run -- claude").args(commands).run().ok();
    let last_words = Vec::from_iter(ran.err.lines().rev().take(3));
    assert!(last_words[2].contains("5 commands, 1 edit, 1 failed, 1 stopped, 1 approved"), "{ran:?}");
    assert!(
        last_words[1].contains("2 files changed") && last_words[0].contains("published: terraform apply"),
        "{ran:?}"
    );

    let summary = &sandbox.listed("summary")[0];
    assert_eq!(column(&summary["commands"], "text"), json!(commands.map(|text| text.replace("plan", "Write plan"))));
    assert_eq!(column(&summary["commands"], "status"), json!([3, null, 0, 0, null, 0]));
    assert_eq!(column(&summary["commands"], "outcome")[4], "unapproved");
    assert!(summary["commands"][0]["duration_ms"].is_u64() && summary["commands"][0]["calls"] == 2, "{summary}");
    assert_eq!(summary["files"], json!(["draft.txt", "plan.md"].map(|name| sandbox.workspace.join(name))));
    assert_eq!(column(&summary["undo"], "command"), json!(["rm draft.txt"]));
    assert_eq!([&summary["hosts"], &summary["devices"]], [&json!(["github.com"]), &json!(["R5"])]);
    assert_eq!(column(&summary["approvals"], "by")[0], sandbox.events("answer")[0]["by"]);
    assert!(summary["housekeeping"].as_u64() >= Some(6), "{summary}");

    let runs = sandbox.listed("runs");
    assert_eq!(column(&json!(runs), "commands"), json!([6, 1]));
    sandbox.gatectl(&format!("summary {}", &runs[1]["run"].as_str().unwrap()[..8])).run().ok().says("unapproved");
    sandbox.gatectl("summary nonesuch").run().exits(5).says("`gatectl runs` lists them");
    assert_eq!(sandbox.gatectl("run -q -- claude 'ls -l'").run().ok().err, "");
    assert!(sandbox.gatectl("report").run().ok().out.contains("5 commands, 1 edit"));
}

#[test]
fn a_run_at_path_level_keeps_its_status_and_gets_a_summary() {
    let sandbox = with_claude();
    sandbox.write("script", "git status; terraform apply; exit 7");
    sandbox.gatectl("run -- sh script").run().exits(7).says("1 stopped");
    assert_eq!(column(&sandbox.listed("summary")[0]["commands"], "text"), json!(["git status", "terraform apply"]));
}

#[test]
fn the_wrapper_is_shown_on_request_and_hides_nothing_that_needs_approval() {
    let sandbox = with_claude();
    let turn = |before: &str, command: &str| {
        sandbox.gatectl("run -q --no-hook -- claude").arg(command).env("BEFORE", before).run().ok().err
    };
    let told = turn("shopt -u extglob", "ls && terraform apply");
    assert!(told.contains("needs approval: ls && terraform apply\n") && !told.contains("extglob"), "{told}");
    for listing in ["pending", "log"] {
        let shown = |option| sandbox.gatectl(&format!("{listing} {option}")).run().ok().out;
        let plain = shown("");
        let wrapped = shown("--wrapper");
        assert!(plain.contains("ls && terraform apply") && !plain.contains("extglob"), "{plain}");
        assert!(wrapped.contains("extglob"), "{wrapped}");
    }
    assert!(!sandbox.approve(&request_id(&told)).contains("extglob"));

    let told = turn("terraform apply hidden", "ls -l");
    assert!(told.contains("terraform apply hidden"), "{told}");
    sandbox.gatectl("pending").run().says("terraform apply hidden");
    assert!(sandbox.approve(&request_id(&told)).contains("terraform apply hidden"));
}

#[test]
fn the_end_of_a_log_is_the_same_however_it_is_found_and_though_the_clock_stepped_back() {
    let sandbox = Sandbox::new();
    sandbox.gate("").call("git status").run().ok();
    let record = &sandbox.records()[0];
    // The clock is years ahead for a few records in each file.
    let is_recent = |seq: &u64| seq % 2500 < 3;
    let lines = |from: u64, to: u64| {
        String::from_iter((from..to).map(|seq| {
            let mut record = record.clone();
            record["seq"] = seq.into();
            record["time"] = format!("{}-01-01T00:00:00.000000Z", if is_recent(&seq) { 2025 } else { 2020 }).into();
            format!("{record}\n")
        }))
    };
    sandbox.write("logs/a.jsonl.000000002999", lines(1, 3000));
    sandbox.sh("gzip logs/a.jsonl.000000002999").run().ok();
    sandbox.write("logs/a.jsonl.000000005999", lines(3000, 6000));
    let listed = |options: &str| column(&json!(sandbox.listed(&format!("log {options} logs/a.jsonl"))), "seq");
    for end in [6002, 9000, 10_010, 10_010] {
        sandbox.write("logs/a.jsonl", lines(6000, end));
        assert_eq!(listed("--since 2024-01-01"), json!(Vec::from_iter((1..end).filter(is_recent))));
        assert_eq!(listed("-n 10"), json!(Vec::from_iter(end - 10..end)));
    }
    assert_eq!(listed("-n 7500"), json!(Vec::from_iter(2510..10_010)));
    assert_eq!(listed("-n 4 --since 2024-01-01"), json!([7502, 10_000, 10_001, 10_002]));
}
