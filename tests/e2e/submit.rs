//! `gatectl exec` and `plan`, and limits on calls through links.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::process::{Background, eventually, is_running};
use crate::support::{Ran, Run, Sandbox, request_id};

fn exec(sandbox: &Sandbox, options: &str, command: &str) -> Ran {
    sandbox.gatectl(&format!("exec {options}")).arg(command).run()
}

fn plan(sandbox: &Sandbox, options: &str, strategy: &str, commands: &[&str]) -> Ran {
    let actions = Vec::from_iter(commands.iter().map(|command| json!({"cmd": command})));
    sandbox
        .gatectl(&format!("plan {options}"))
        .feed(json!({"goal": "g", "strategy": strategy, "actions": actions}).to_string().as_bytes())
}

fn outcomes(ran: &Ran) -> String {
    Vec::from_iter(ran.json()["actions"].as_array().unwrap().iter().map(|own| own["outcome"].as_str().unwrap()))
        .join(" ")
}

#[test]
fn a_command_string_is_split_and_nothing_more() {
    let sandbox = Sandbox::new();
    assert_eq!(
        exec(&sandbox, "", r#"printf '[%s]' "a b" '' $HOME *.md ~ '|' "$(id)""#).ok().out,
        "[a b][][$HOME][*.md][~][|][$(id)]"
    );
    for command in [
        "touch a && touch b",
        "touch a; touch b",
        "echo a > b",
        "echo $(touch b)",
        "echo `touch b`",
        "touch a\ntouch b",
    ] {
        exec(&sandbox, "", command).exits(1).says("shell-syntax").says("quote this");
    }
    exec(&sandbox, "", "echo 'a").exits(1).says("not closed");
    assert!(!sandbox.workspace.join("a").exists() && !sandbox.workspace.join("b").exists());
    assert_eq!(sandbox.calls().len(), 8);
    exec(&sandbox, "", "curl -u me:hunter22 localhost | head").exits(1);
    assert!(!sandbox.read(&sandbox.log).contains("hunter22"));
    sandbox.user_policy("exec.operators = 'literal'");
    assert_eq!(exec(&sandbox, "", "echo a && touch b").ok().out, "a && touch b\n");
}

#[test]
fn exec_has_its_statuses_and_logs_the_outcome() {
    let sandbox = Sandbox::new();
    ["mytool", "terraform"].iter().for_each(|tool| sandbox.stand_in(tool));
    let failed = exec(&sandbox, "--json --cwd src", "sh -c 'pwd; echo e >&2; exit 9'").exits(7).json();
    assert_eq!([&failed["decision"], &failed["stderr"]], ["allow", "e\n"]);
    assert_eq!(
        [&failed["exit_status"], &failed["truncated"], &failed["timed_out"]],
        [&json!(9), &json!(false), &json!(false)]
    );
    assert_eq!(failed["stdout"], sandbox.fill("{WS}/src\n"));
    let result = &sandbox.events("result")[0];
    assert_eq!(
        [&result["call"], &result["status"], &sandbox.calls()[0]["via"]],
        [&json!(1), &json!(9), &json!("exec")]
    );

    exec(&sandbox, "", "helm version").exits(6).says("no such tool");
    exec(&sandbox, "--preset nonsense", "ls").exits(3);
    exec(&sandbox, "--timeout 0", "ls").exits(5);
    for command in [
        "mytool",
        "timeout 5 mytool",
        "./ls",
        "./git-status",
        "A=b ls",
        &format!("{}/tools/../tools/terraform version", sandbox.root.display()),
    ] {
        exec(&sandbox, "", command).exits(1).says("allowlist");
    }
    sandbox.approve(&request_id(&exec(&sandbox, "", "terraform apply").exits(2).err));
    exec(&sandbox, "", "terraform apply").ok();
    sandbox.user_policy("[[rule]]\nallow = 'mytool'");
    exec(&sandbox, "", &format!("{}/tools/mytool", sandbox.root.display())).ok();
    assert_eq!(sandbox.stand_in_calls(), ["terraform apply", "mytool "]);
}

#[test]
fn the_environment_is_scrubbed_and_children_stay_behind_the_gate() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    sandbox.write("build.sh", "echo \"[$API_TOKEN] $LANG\"; cat; git push");
    let ran = sandbox.gatectl("exec 'sh build.sh'").env("API_TOKEN", "t").env("LANG", "C").feed(b"input").exits(7);
    assert_eq!(ran.says("needs approval: git push").out, "[] C\n");
    assert_eq!(sandbox.calls()[0]["dropped"], json!(["API_TOKEN", "XDG_CONFIG_DIRS"]));
    assert!(sandbox.stand_in_calls().is_empty());
}

/// It ignores SIGTERM, and leaves a child in its group and another in a session of its own.
const STUBBORN: &str = "trap '' TERM; /bin/sleep 300 & echo $! > child; /usr/bin/setsid /bin/sleep 300 & echo $! > apart; echo $$ > own; echo up; wait";

fn all_end(sandbox: &Sandbox) {
    eventually("all have ended", || {
        ["own", "child", "apart"].iter().all(|name| !is_running(&sandbox.read(name))).then_some(())
    });
}

#[test]
fn a_time_limit_or_a_signal_ends_everything_that_the_command_started() {
    let sandbox = Sandbox::new();
    sandbox.write("stubborn.sh", STUBBORN);
    let ended = exec(&sandbox, "--json --timeout 3", "sh stubborn.sh").exits(7).json();
    assert_eq!([&ended["timed_out"], &ended["signal"], &ended["stdout"]], [&json!(true), &json!(9), &json!("up\n")]);
    all_end(&sandbox);

    let mut running = Background::start(&mut sandbox.gatectl("exec 'sh stubborn.sh'"));
    running.prints("up");
    running.signal(Signal::SIGTERM);
    assert_eq!(running.finish().status.signal(), Some(15));
    all_end(&sandbox);

    sandbox.write("leaves.sh", "/bin/sleep 300 & echo $!");
    let left = exec(&sandbox, "", "sh leaves.sh").ok().out;
    eventually("the child has ended", || (!is_running(&left)).then_some(()));
}

#[test]
fn floods_are_cut_and_binary_output_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.write("flood.sh", "head -c 50000000 /dev/zero & head -c 50000000 /dev/zero >&2; wait");
    let cut = exec(&sandbox, "--json --max-output 10", "sh flood.sh").ok().json();
    assert_eq!(
        [&cut["stdout"], &cut["stderr"], &cut["truncated"]],
        [&json!("\0".repeat(10)), &cut["stdout"], &json!(true)]
    );
    assert_eq!(
        exec(&sandbox, "--max-output 4 --timeout 1", "yes").exits(7).says("cut at its limit of 4 bytes").out,
        "y\ny\n"
    );
    assert_eq!(exec(&sandbox, "--json --max-output 2", "echo a").ok().json()["truncated"], false);
    assert_eq!(exec(&sandbox, "", "seq 100000").ok().out.lines().count(), 100_000);
    let many = plan(&sandbox, "--json --max-output 2", "fail_fast", &["echo a"; 9]).ok().json();
    assert_eq!([&many["actions"][7]["truncated"], &many["actions"][8]["truncated"]], [false, true]);
    let binary = exec(&sandbox, "--json", r"printf 'a\377'").ok().json();
    assert_eq!([&binary["stdout"], &binary["stdout_hex"]], ["a\u{fffd}", "61ff"]);
}

#[test]
fn policy_can_limit_calls_through_links() {
    let sandbox = Sandbox::new();
    sandbox.write("stubborn.sh", STUBBORN);
    sandbox.user_policy("[limits]\ntimeout = 3\nmax_output = 6\ntools = ['sh', 'yes', 'c?t']");
    for level in ["", "--supervise"] {
        let run = |script: &str| sandbox.gatectl(&format!("run -q {level} -- /bin/bash -c")).arg(script).run();
        run("sh stubborn.sh").exits(124).says("time limit");
        all_end(&sandbox);
        assert_eq!(run("echo 123456789 | cat").ok().says("cut at its limit").out, "123456");
        assert_eq!(run("seq 5; yes | head -1").ok().out, "1\n2\n3\n4\n5\ny\n");
        run("sh -c 'exit 9'").exits(9);
        sandbox
            .gatectl(&format!("run -q {level} -- cat src/main.rs README.md notes.txt .env.test.example"))
            .run()
            .ok()
            .says("cut at");
        assert_eq!(run("exec sh -c 'kill -USR1 $$'").status.signal(), Some(10));
    }
    let gate = sandbox.gate("");
    let mut running =
        Background::start(&mut gate.call("sh -c 'trap \"exit 4\" TERM; echo up; while :; do /bin/sleep 0.1; done'"));
    running.prints("up");
    running.signal(Signal::SIGTERM);
    running.finish().exits(4);
    assert_eq!(sandbox.calls().iter().filter(|call| call["argv"][0].as_str().unwrap().ends_with("cat")).count(), 4);
}

#[test]
fn a_plan_is_judged_whole_and_then_action_by_action() {
    let sandbox = Sandbox::new();
    let commands = ["touch first", "date -r x", "ls missing", "touch last"];
    assert_eq!(
        outcomes(&plan(&sandbox, "--json --dry-run", "fail_fast", &commands).exits(1)),
        "judged judged judged judged"
    );
    assert_eq!(sandbox.read(&sandbox.log), "");
    assert_eq!(outcomes(&plan(&sandbox, "--json", "fail_fast", &commands).exits(1)), "skipped denied skipped skipped");
    assert!(!sandbox.workspace.join("first").exists());
    assert_eq!(outcomes(&plan(&sandbox, "--json", "fail_fast", &commands[2..]).exits(7)), "exec skipped");
    assert_eq!(
        outcomes(&plan(&sandbox, "--json --source human", "best_effort", &commands).exits(1)),
        "exec denied exec exec"
    );
    assert_eq!(sandbox.events("plan")[2]["source"], "human");

    let turns_bad = ["ln -s ../Documents later", "touch later/new", "touch never"];
    plan(&sandbox, "--dry-run", "fail_fast", &turns_bad).ok().says("2. allowed: touch later/new");
    plan(&sandbox, "", "fail_fast", &turns_bad)
        .exits(2)
        .says("write.outside")
        .says("1 of the plan's 3 actions were skipped");
    assert!(!sandbox.home.join("Documents/new").exists());

    let noted = plan(&sandbox, "", "fail_fast", &["echo one", "touch -t 200001010000 x"]).ok();
    assert!(
        noted.out == "one\n" && noted.err.starts_with("plan: g\n1. allowed: echo one\n2. allowed, and pointed out"),
        "{noted:?}"
    );
    sandbox.gatectl("verify").run().ok();
}

#[test]
fn a_plan_has_all_of_its_approvals_before_it_starts() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let commands = ["git status", "git push origin a", "git push origin b"];
    let stopped = plan(&sandbox, "--json", "fail_fast", &commands).exits(2).json();
    sandbox.approve(stopped["actions"][1]["request"].as_str().unwrap());
    assert_eq!(outcomes(&plan(&sandbox, "--json", "fail_fast", &commands).exits(2)), "skipped skipped unapproved");
    sandbox.gatectl("reject --note 'not b'").arg(stopped["actions"][2]["request"].as_str().unwrap()).run().ok();
    plan(&sandbox, "", "fail_fast", &commands).exits(2).says("not b");
    assert!(sandbox.stand_in_calls().is_empty());

    let mut operator = sandbox.watch("");
    std::thread::sleep(std::time::Duration::from_millis(500));
    sandbox.write("plan.json", json!({"actions": commands.map(|command| json!({"cmd": command}))}).to_string());
    let running = Background::start(&mut sandbox.gatectl("plan plan.json"));
    assert!(operator.answers("y").contains("origin b"));
    running.finish().ok();
    assert_eq!(sandbox.stand_in_calls(), commands);
    plan(&sandbox, "", "fail_fast", &["git push", "ls", "git push"]).exits(2).says("actions 1 and 3 are the same");
    let many = Vec::from_iter((0..51).map(|n| format!("git push origin b{n}")));
    plan(&sandbox, "", "fail_fast", &Vec::from_iter(many.iter().map(String::as_str))).exits(2).says("split the plan");
}

#[test]
fn plans_as_people_save_them_work_and_bad_ones_are_placed() {
    let sandbox = Sandbox::new();
    let feed = |bytes: &[u8]| sandbox.gatectl("plan").feed(bytes);
    let text = "\u{feff}{\r\n\t\"actions\": [{\"argv\": [\"echo\", \"é b\"], \"cwd\": \"src\"}]\r\n}\r\n";
    assert_eq!(feed(text.as_bytes()).ok().out, "é b\n");
    assert_eq!(feed(&Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))).ok().out, "é b\n");
    let (deep, large) =
        (format!("{{\"actions\":{}", "[".repeat(100_000)), format!("{{\"goal\":\"{}", "x".repeat(8 << 20)));
    let many = json!({"actions": vec![json!({"cmd": "ls"}); 20_001]}).to_string();
    for (text, says) in [
        ("", "line 1 column 0"),
        ("{\"actions\":[\n{\"cmd\":\"ls\"},]}", "line 2 column 14"),
        ("{\"stratgy\":1}", "unknown field `stratgy`"),
        ("{\"actions\":[{\"cmd\":\"ls\"},{}]}", "action 2: give either"),
        ("{“actions”:[]}", "straight quotes"),
        ("```json\n{}\n```", "Markdown fence"),
        ("{\n// why\n}", "no comments"),
        ("{\"actions\":[]}", "this has 0"),
        (&many, "this has 20001"),
        (&deep, "line 1 column 1"),
        (&large, "limit of 8 MiB"),
    ] {
        feed(text.as_bytes()).exits(4).says(says);
    }
    feed(br#"{"actions":[{"cmd":"ls","cwd":"link-out"}]}"#).exits(1).says("outside the workspace");
    let refused = sandbox.calls().pop().unwrap();
    assert_eq!([&refused["rule"], &refused["outcome"]], ["submitted-directory", "denied"]);
    feed(br#"{"actions":[{"cmd":"ls","cwd":"missing"}]}"#).exits(6).says("no directory");
    feed(br#"[{"cmd":"ls"}]"#).exits(4).says("a plan is an object");
    let long: Value = plan(&sandbox, "--json --dry-run", "fail_fast", &vec!["git -C . status"; 10_000]).ok().json();
    assert_eq!(long["actions"].as_array().unwrap().len(), 10_000);
}
