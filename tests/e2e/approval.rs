//! An operator on a real pty, and calls to recording stand-ins.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::process::{Background, Terminal, eventually, wrapped};
use crate::support::{Gate, Run, Sandbox, built, request_id};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    ["git", "adb"].iter().for_each(|tool| sandbox.stand_in(tool));
    sandbox
}

fn asked(command: &mut Command) -> String {
    request_id(&command.run().exits(75).err)
}

fn start(gate: &Gate, command: &str) -> Background {
    Background::start(&mut gate.call(command))
}

#[test]
fn with_nobody_attached_a_call_stops_and_passes_once_after_approval() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let id = request_id(
        &gate.call("git push").run().exits(75).says("Ask the user").says("retry this command unchanged").err,
    );
    assert_eq!(asked(&mut gate.call("git push")), id);
    assert_eq!(
        sandbox.listed("pending").iter().map(|own| [&own["id"], &own["argv"]]).collect::<Vec<_>>(),
        [[&json!(id), &json!(["git", "push"])]]
    );

    let shown = sandbox.approve(&id);
    for part in ["git push", sandbox.workspace.to_str().unwrap(), "[publish]", "of 100", "dev_sandbox:publish"] {
        assert!(shown.replace("\n          |", "").contains(part), "no {part} in {shown}");
    }
    assert_eq!(sandbox.listed("grants")[0]["uses"], "once");
    assert_eq!(gate.call("git push").run().ok().err, "");
    assert_ne!(asked(&mut gate.call("git push")), id);
    assert_eq!(sandbox.stand_in_calls(), ["git push"]);

    let answer = &sandbox.events("answer")[0];
    let ran = &sandbox.calls()[2];
    assert_eq!([&answer["request"], &answer["answer"], &answer["by"]], [&json!(id), &json!("once"), &ran["user"]]);
    assert_eq!([&ran["request"], &ran["approved_by"], &ran["outcome"]], [&json!(id), &answer["by"], &json!("exec")]);
    sandbox.gatectl("verify").run().ok();
}

#[test]
fn a_grant_covers_no_other_argv_directory_gate_effect_or_policy() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let id = asked(&mut gate.call("touch link-out/new"));
    sandbox.approve(&format!("{id} --for 10m"));
    gate.call("touch link-out/new").run().ok();
    gate.call("touch link-out/new").run().ok();

    gate.call("touch -c link-out/new").run().exits(75);
    std::os::unix::fs::symlink("../../Documents", sandbox.workspace.join("src/link-out")).unwrap();
    gate.call("touch link-out/new").current_dir(sandbox.workspace.join("src")).run().exits(75);
    sandbox.gatectl("run -q -- touch link-out/new").run().exits(75);
    sandbox.sh("ln -sfn ../other link-out").run().ok();
    gate.call("touch link-out/new").run().exits(75);
    sandbox.sh("ln -sfn ../Documents link-out").run().ok();
    gate.call("touch link-out/new").run().ok();
    sandbox.gatectl("policy deny 'git gc'").run().ok();
    gate.call("touch link-out/new").run().exits(75);
}

#[test]
fn a_grant_expires_and_can_be_revoked() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    sandbox.approve(&format!("{} --for 1s", asked(&mut gate.call("git push"))));
    eventually("it expires", || sandbox.listed("grants").is_empty().then_some(()));
    let id = asked(&mut gate.call("git push"));
    sandbox.approve(&id);
    sandbox.gatectl(&format!("revoke {id}")).run().ok();
    sandbox.gatectl(&format!("revoke {id}")).run().exits(3).says("no grant");
    gate.call("git push").run().exits(75);
    assert_eq!((sandbox.events("revoke").len(), sandbox.stand_in_calls().len()), (1, 0));
}

#[test]
fn approving_needs_a_terminal_outside_any_gate() {
    let sandbox = sandbox();
    std::os::unix::fs::symlink(built(env!("CARGO_BIN_EXE_gatectl")), sandbox.root.join("tools/gatectl")).unwrap();
    let id = asked(&mut sandbox.gatectl("run -q -- git push"));
    sandbox.gatectl(&format!("approve {id}")).feed(b"y\n").exits(1).says("terminal");
    sandbox.gatectl("watch").run().exits(1).says("terminal");
    let by_path = sandbox.root.join("tools/gatectl");
    for script in ["gatectl approve $1", "$0 approve $1", "unset SHIMGATE_RUN; PATH=/bin; $0 approve $1; exit"] {
        let mut terminal = Terminal::start(sandbox.gatectl("run -q -- sh -c").arg(script).arg(&by_path).arg(&id));
        terminal.sees("operator");
        assert!(!terminal.finish().success());
    }
    assert!(sandbox.listed("grants").is_empty());
}

#[test]
fn a_watching_operator_approves_rejects_and_sees_the_feed() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let mut operator = sandbox.watch("");
    let call = start(&gate, "adb -s R5C shell pm clear com.example.app");
    let shown = operator.answers("y");
    assert!(shown.contains("its shell pm clear com.example.app") && shown.contains("R5C"), "{shown}");
    call.finish().ok();

    let call = start(&gate, "git push");
    operator.answers("n open a pull request");
    call.finish().exits(126).says("rejected by").says("open a pull request");
    gate.call("date -r x").run().exits(126);
    operator.sees("date -r x  # forbidden-option");
    sandbox.gatectl("run -q -- touch -t 200001010000 x").run().ok();
    operator.sees("touch -t 200001010000 x");

    let call = start(&gate, "git push origin a");
    operator.answers("w");
    call.finish().ok();
    gate.call("git push origin a").run().ok();
    assert_eq!(sandbox.stand_in_calls().len(), 3);
    assert_eq!(
        Vec::from_iter(sandbox.events("answer").iter().map(|own| own["answer"].clone())),
        ["once", "reject", "while"]
    );
}

#[test]
fn always_writes_the_narrow_rule() {
    let sandbox = sandbox();
    let policy = sandbox.user_policy("# mine\n");
    let gate = sandbox.gate("");
    let mut operator = sandbox.watch("");
    let call = start(&gate, "sh -c 'git status; git push -q'");
    operator.answers("a");
    operator.sees("synced 1 of 1");
    call.finish().ok();
    let written = "# mine\n\n[[rule]]\nallow = \"git push -q\"\ndirectory = \"{WS}\"\nexact = true\n";
    assert_eq!(sandbox.read(policy), sandbox.fill(written));
    sandbox.expect(
        "",
        "run git push --quiet\nask git push -q origin main\nask git push -q --tags\nask cd src; git push -q",
    );
}

#[test]
fn typed_needs_its_challenge_each_time_and_the_challenge_stays_on_the_terminal() {
    let sandbox = sandbox();
    sandbox.user_policy("approval.notify = ['/bin/sh', '-c', 'cat >> {TMP}/notified']");
    let gate = sandbox.gate("");
    let mut operator = sandbox.watch("");
    let mut challenges = Vec::new();
    let mut printed = String::new();
    for _ in 0..2 {
        let call = start(&gate, "git push -f");
        for wrong in ["y", "w", "a"] {
            challenges.push(operator.challenge());
            operator.answers(wrong);
            operator.sees("not the challenge");
        }
        challenges.push(operator.challenge());
        let pattern = challenges.join("|");
        let pids = [call.child.id(), operator.child.id()];
        let files = pids.map(|pid| format!("/proc/{pid}/cmdline /proc/{pid}/environ")).join(" ");
        sandbox.sh(&format!("grep -rE '{pattern}' {} {files}", sandbox.root.display())).run().exits(1);
        printed += &sandbox.gatectl("pending --json").run().ok().out;
        operator.answers(challenges.last().unwrap());
        printed += &call.finish().ok().err;
    }
    printed += &(sandbox.read(&sandbox.log) + &sandbox.read(sandbox.root.join("tmp/notified")));
    assert!(challenges.iter().all(|challenge| challenge.len() == 6 && !printed.contains(challenge)));
    assert_eq!(sandbox.stand_in_calls().len(), 2);

    drop(operator);
    let id = asked(&mut gate.call("git push -f"));
    let mut wrong = Terminal::start(&sandbox.gatectl(&format!("approve {id}")));
    wrong.answers(&challenges[0]);
    assert_eq!(wrong.finish().code(), Some(2));
    assert_eq!(Terminal::start(&sandbox.gatectl(&format!("approve {id} --for 1h"))).finish().code(), Some(5));
    gate.call("git push -f").run().exits(75);
}

#[test]
fn a_wait_ends_at_its_time_limit_or_when_the_operator_leaves() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let mut operator = sandbox.watch("");
    let call = start(&gate, "git push origin a");
    operator.sees("[s]kip");
    assert!(operator.types("\x03").finish().signal().is_some());
    sandbox.approve(&request_id(&call.finish().exits(75).err));
    gate.call("git push origin a").run().ok();

    sandbox.user_policy("approval.wait = 1");
    let gate = sandbox.gate("");
    let mut operator = sandbox.watch("");
    gate.call("git push origin b").run().exits(75).says("waiting for the operator");
    operator.answers("y");
    operator.sees("approved");
    gate.call("git push origin b").run().ok();
}

#[test]
fn a_caller_that_is_killed_while_waiting_takes_its_request_with_it() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let mut operator = sandbox.watch("");
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let call = start(&gate, "git push");
        operator.sees("[s]kip");
        call.signal(signal);
        assert_eq!(call.finish().status.signal(), Some(signal as i32));
        operator.sees("no longer waiting");
    }
    assert_eq!(Vec::from_iter(sandbox.calls().iter().map(|call| call["outcome"].clone())), ["interrupted"]);
    assert_eq!((sandbox.events("withdraw").len(), sandbox.listed("pending").len()), (2, 0));
    assert!(sandbox.stand_in_calls().is_empty());
}

#[test]
fn twenty_requests_at_once_each_get_their_own_answer() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let mut operator = sandbox.watch("");
    let calls = Vec::from_iter((0..20).map(|n| start(&gate, &format!("git push origin b{n}-{}", n % 2))));
    for _ in &calls {
        operator.sees("command   git push origin b");
        let is_even = operator.sees("\n").ends_with("-0");
        operator.answers(if is_even { "y" } else { "n" });
    }
    for (n, call) in calls.into_iter().enumerate() {
        call.finish().exits(if n % 2 == 0 { 0 } else { 126 });
    }
    assert_eq!(sandbox.stand_in_calls().iter().filter(|call| call.ends_with("-0")).count(), 10);
    assert_eq!((sandbox.stand_in_calls().len(), sandbox.calls().len()), (10, 20));
    sandbox.gatectl("verify").run().ok();
}

#[test]
fn exactly_one_of_the_racing_callers_gets_a_one_use_grant() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    for round in 1..=5 {
        sandbox.approve(&asked(&mut gate.call("git push")));
        let racers = Vec::from_iter((0..8).map(|_| start(&gate, "git push")));
        let mut statuses = Vec::from_iter(racers.into_iter().map(|racer| racer.finish().status.code().unwrap()));
        statuses.sort();
        assert_eq!((statuses, sandbox.stand_in_calls().len()), (vec![0, 75, 75, 75, 75, 75, 75, 75], round));
    }
}

#[test]
fn nested_wrappers_ask_once_and_cover_only_what_they_showed() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let nested = "timeout 60 nice sh -c 'git push origin a && echo b | xargs git push origin; G=$(echo git | cat); $G push origin a; $G push origin c'";
    let shown = sandbox.approve(&asked(&mut gate.call(nested)));
    assert!(shown.contains("git push origin a\n") && shown.contains("git push origin …"), "{shown}");
    gate.call("git push origin a").run().exits(75);
    let ran = gate.call(nested).run().exits(75);
    assert_eq!(ran.err.matches("needs approval").count(), 2, "{}", ran.err);
    assert_eq!(sandbox.stand_in_calls(), ["git push origin a", "git push origin b"]);

    // What a wrapper leaves unused is no use to anyone else, even while it runs.
    let slow = "sh -c 'echo started; sleep 5; git push origin d'";
    sandbox.approve(&asked(&mut gate.call(slow)));
    let mut wrapper = start(&gate, slow);
    wrapper.prints("started");
    gate.call("git push origin d").run().exits(75);
}

#[test]
fn nothing_can_disguise_a_command_in_the_prompt() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let tricks = ["\x1b[2K\rgit status", "a\nRequest 0 needs approval", "\u{202e}niam", "\u{9b}2J\u{200b}"];
    let padded = format!(
        "echo {0}; git push origin hidden; echo Authorization: {0} && git push origin masked",
        "x".repeat(9000)
    );
    let shown =
        sandbox.approve(&asked(gate.call("git push origin").args(tricks).arg(" ".repeat(150) + "command   ls")));
    assert!(
        shown.contains(r"$'\033[2K\015git status'") && shown.replace("\n          |", "").contains(r"\342\200\256niam"),
        "{shown}"
    );
    assert!(!shown.contains(['\x1b', '\u{202e}', '\u{9b}', '\u{200b}']));
    let rows = Vec::from_iter(shown.lines().skip(2));
    assert!(rows[..rows.len() - 1].iter().all(|row| row.starts_with("  ") && row.chars().count() < 80), "{shown}");

    let mut terminal =
        Terminal::start(&sandbox.gatectl(&format!("approve {}", asked(gate.call("sh -c").arg(&padded)))));
    let shown = terminal.answers("v");
    assert!(shown.contains("git push origin hidden\n") && shown.contains("git push origin masked\n"), "{shown}");
    assert!(shown.contains("[v]iew it all") && shown.lines().count() < 24, "{shown}");
    assert!(terminal.answers("s").replace("\n          |", "").contains(&"x".repeat(9000)));
}

#[test]
fn a_person_can_choose_to_be_asked_on_their_own_terminal() {
    let sandbox = sandbox();
    let mut terminal = Terminal::start(&sandbox.gatectl("run -q -- sh -c 'git push; echo status $?'"));
    assert!(!terminal.sees("status 75").contains("[s]kip"));

    let mut terminal =
        Terminal::start(&sandbox.gatectl("run -q --ask-here -- sh -c 'echo y | git push; echo status $?; git push'"));
    terminal.answers("y");
    terminal.sees("status 0");
    terminal.answers("n");
    assert_eq!((terminal.finish().code(), sandbox.stand_in_calls().len()), (Some(126), 1));
}

#[test]
fn the_notify_command_gets_each_new_request_without_its_credentials() {
    let sandbox = sandbox();
    sandbox.write(".shimgate.toml", "approval.notify = ['touch', '{workspace}/untrusted']");
    sandbox.gate("").call("git push origin a").run().exits(75);
    sandbox.user_policy("approval.notify = \"sh -c 'cat >> {TMP}/told; echo $SECRET >> {TMP}/told; exec sleep 5'\"");
    let gate = sandbox.gate("");
    let ids = [(); 2].map(|()| asked(gate.call("git push https://me:hunter22@example.com/a").env("SECRET", "x")));
    let told = eventually("it is told", || {
        std::fs::read_to_string(sandbox.root.join("tmp/told")).ok().filter(|told| told.ends_with("\n\n"))
    });
    let request: serde_json::Value = serde_json::from_str(&told).unwrap();
    assert_eq!(
        [&request["request"], &request["argv"][2]],
        [&json!(ids[1]), &json!("https://me:[redacted]@example.com/a")]
    );
    sandbox.sh(&format!("grep -r hunter22 {}", sandbox.root.display())).run().exits(1);
    assert!(!sandbox.workspace.join("untrusted").exists());
}

#[test]
fn requests_are_bounded_in_size_and_number() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    gate.call("git push origin").args(vec!["x".repeat(100_000); 3]).run().exits(125).says("larger than 512 KiB");
    gate.sh("for n in $(seq 201); do git push origin b$n; done").run().exits(75);
    let pending = sandbox.gatectl("pending").run().ok().out;
    assert!(pending.lines().count() == 200 && !pending.contains("origin b1 ") && pending.contains("b201 "));
}

#[test]
fn a_request_waits_for_a_day() {
    let sandbox = sandbox();
    let id = asked(&mut sandbox.gate("").call("git push"));
    let after = |time: &str| wrapped(&["faketime", "-f", time], &sandbox.gatectl("pending")).run().ok().out;
    assert!(after("+1439m").contains(&id) && !after("+1441m").contains(&id));
    assert_eq!(sandbox.events("withdraw")[0]["request"], id);
}
