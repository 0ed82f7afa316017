//! Reading, keeping and collecting a chain: `gatectl log`, `report`, rsyslog, and logs of format version 1.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::process::{Background, Terminal, eventually, wrapped};
use crate::support::{Run, Sandbox, in_checkout, installed, request_id};

const HOSTILE: [&str; 3] = ["\x1b]0;x\x07\u{202e}", "</script><img src=x onerror=document.title=1>", "a\n=1+1"];

/// A log with a little of everything.
fn day() -> Sandbox {
    let sandbox = Sandbox::new();
    ["git", "adb", "=cmd"].iter().for_each(|tool| sandbox.stand_in(tool));
    let gate = sandbox.gate("");
    gate.call("git status").run().ok();
    sandbox.approve(&request_id(&gate.call("git push").run().err));
    gate.call("git push").run().ok();
    gate.call("adb -s R5C shell pm clear com.example.app").run().exits(75);
    gate.call("date -r").args(HOSTILE).run().exits(126);
    sandbox.gatectl("run -q -- sh -c =cmd").run().ok();
    sandbox
}

#[test]
fn the_log_is_printed_and_filtered() {
    let sandbox = day();
    let lines = sandbox
        .gatectl("log")
        .run()
        .ok()
        .says("approved    git push  # by ")
        .says("denied      date -r $'\\033]0;x")
        .out;
    assert!(lines.lines().count() == 10 && !lines.contains(['\x1b', '\u{202e}']), "{lines}");
    assert_eq!(sandbox.gatectl("log --json").run().ok().out, sandbox.read(&sandbox.log));
    let run = sandbox.records()[8]["run"].clone();
    let time = sandbox.records()[4]["time"].clone();
    for (filter, expected) in [
        ("--tool git --event call", "1 3 5"),
        ("--decision deny,approved", "5 8"),
        ("--decision stopped --tool 'a*'", "7"),
        ("--decision ask -n 2", "5 7"),
        ("--effect 'device.*' --event call", "7"),
        ("--device R5C", "6 7"),
        (&format!("--run {}", &run.as_str().unwrap()[..6]), "9 10"),
        (&format!("--since {time}"), "5 6 7 8 9 10"),
        (&format!("--since 1h --until {time}"), "1 2 3 4"),
        ("--until 2020-01-31", ""),
    ] {
        let found = Vec::from_iter(sandbox.listed(&format!("log {filter}")).iter().map(|own| own["seq"].to_string()));
        assert_eq!(found.join(" "), expected, "{filter}");
    }
    sandbox.gatectl("log --effect publsh").run().exits(5);
    sandbox.gatectl("log --since 01/02/2026").run().exits(5).says("2026-01-31");
}

#[test]
fn logged_text_stays_text_in_csv_and_on_a_terminal() {
    let sandbox = day();
    let csv = sandbox.gatectl("log --csv").run().ok().out;
    let rows: Vec<csv::StringRecord> = csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), csv.lines().count(), &rows[9][7], &rows[4][3]), (10, 11, "'=cmd", "exec"));
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@']) && !cell.contains('\x1b')));

    for (arguments, no_colour, is_coloured) in [("log", "", true), ("log", "1", false), ("log --json", "", false)] {
        let mut terminal = Terminal::start(sandbox.gatectl(arguments).env("TERM", "xterm").env("NO_COLOR", no_colour));
        assert!(terminal.finish().success());
        assert_eq!(terminal.screen.contains("\x1b["), is_coloured);
        assert!(terminal.screen.contains("onerror") && !terminal.screen.contains(['\x07', '\u{202e}']));
    }
}

#[test]
fn following_misses_nothing_across_rotations() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("audit.rotate_at = 3000");
    let gate = sandbox.gate("");
    gate.call("seq 0").run().ok();
    let mut follower = Background::start(&mut sandbox.gatectl("log --follow --json"));
    follower.prints("\"seq\":1,");
    gate.sh("n=0; while [ $n -lt 200 ]; do n=$((n+1)); seq $n; done").run().ok();
    follower.prints("\"seq\":201,");
    sandbox.gatectl("log restart --reason afresh").run().ok();
    let printed = follower.prints("afresh");
    let numbers = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["seq"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(numbers), Vec::from_iter((1..=201).chain([1])));
}

#[test]
fn pruning_and_starting_afresh_are_recorded_acts() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("audit.rotate_at = 3000");
    sandbox.gatectl("keygen ../key").run().ok();
    let gate = sandbox.gate("--audit-key ../key");
    let key = "--audit-key ../key";
    let verify = |options: &str| sandbox.gatectl(&format!("verify {key} {options}")).run();
    gate.sh("for n in $(seq 30); do seq $n; done").run().ok();
    let head = sandbox.gatectl("log head").run().ok().out;
    assert!(head.starts_with("31:"));
    verify(&format!("--head {head}")).ok();

    sandbox.gatectl("log prune --keep 1").run().exits(1).says("--audit-key");
    sandbox.gatectl(&format!("log prune --before 1d {key}")).run().ok().says("no segment");
    sandbox.sh("gzip ../.local/state/shimgate/keyed/audit.jsonl.0*").run().ok();
    sandbox.gatectl(&format!("log prune --keep 2 {key}")).run().ok().says("pruned");
    verify("").ok().says("were pruned");
    gate.call("seq 1").run().ok();
    sandbox.sh("cd ../.local/state/shimgate/keyed; rm $(ls *.gz | head -1)").run().ok();
    verify("").exits(1).says("cut at its start");
    sandbox.gatectl(&format!("log prune --keep 0 {key}")).run().exits(1).says("nothing was pruned");

    sandbox.gatectl("log restart --reason lost").run().exits(3).says("--audit-key");
    sandbox.gatectl(&format!("log restart --reason 'a segment was lost' {key}")).run().ok().says(".ended-");
    gate.call("seq 1").run().ok();
    verify("").ok().says("2 records");
    assert_eq!(sandbox.listed("log --event restart")[0]["reason"], "a segment was lost");
    sandbox
        .gatectl("run -q -- sh -c")
        .arg(format!("{} log restart --reason x", sandbox.gatectl("").get_program().display()))
        .run()
        .exits(1);
}

#[test]
fn the_clock_stepping_back_breaks_no_chain_and_stretches_no_grant() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    sandbox.approve(&request_id(&sandbox.gatectl("run -q -- git push").run().err));
    let last_year = |arguments: &str| wrapped(&["faketime", "-f", "-365d"], &sandbox.gatectl(arguments)).run();
    last_year("run -q -- git push").exits(75);
    sandbox.gatectl("run -q -- git status").run().ok();
    let times = Vec::from_iter(sandbox.calls().iter().map(|call| call["time"].to_string()));
    assert!(times[1] < times[0] && times[0] < times[2], "{times:?}");
    sandbox.gatectl("verify").run().ok();
}

#[test]
fn the_report_works_in_a_browser() {
    let sandbox = day();
    sandbox.gatectl("report -o report.html").run().ok();
    let page = sandbox.workspace.join("report.html");
    let picture = sandbox.workspace.join("report.png");
    installed("chromium");
    let seen = sandbox.python("tests/data/report.py").args([&page, &picture]).run().ok().json();
    assert_eq!(
        [&seen["title"], &seen["problems"], &seen["requests"], &seen["elements"]],
        [&json!("shimgate audit report"), &json!([]), &json!(1), &json!(0)]
    );
    assert_eq!([&seen["totals"], &seen["approved"]], [&json!(["2", "1", "3"]), &json!(["git push"])]);
    assert_eq!([&seen["notable"], &seen["git"]].map(|rows| rows.as_array().unwrap().len()), [5, 5]);
    let (rows, by) =
        (seen["rows"].as_str().unwrap(), format!("by {}", sandbox.events("answer")[0]["by"].as_str().unwrap()));
    assert!(rows.contains(HOSTILE[1]) && rows.contains(&by) && seen["bars"].as_u64() >= Some(3), "{seen}");
    assert!(seen["chains"].as_str().unwrap().starts_with("intact"));

    sandbox.write(&sandbox.log, sandbox.read(&sandbox.log).replace("status", "stash"));
    sandbox.gatectl("report").run().exits(1).says("this record was edited");
}

#[test]
fn a_report_counts_the_rows_that_it_leaves_out_and_a_record_has_a_limit() {
    let sandbox = Sandbox::new();
    let log = shimgate_audit::Log::new(sandbox.workspace.join("a.jsonl"), None);
    for _ in 0..10_001 {
        log.append("call", &json!({"outcome": "exec"})).unwrap();
    }
    let large = log.append_json("call", format!("{{\"a\":\"{}\"}}", "x".repeat(48 << 20)).as_bytes());
    assert!(large.unwrap_err().to_string().contains("larger than 48 MiB"));
    sandbox.gatectl("report a.jsonl").run().ok().says("10001 records").says("\"leftOut\":1,");
}

#[test]
fn rsyslog_carries_each_chain_to_a_collector_byte_for_byte() {
    let sandbox = day();
    let root = sandbox.root.display().to_string();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let start = |side: &str| {
        let shipped = std::fs::read_to_string(in_checkout(&format!("install/rsyslog-{side}.conf"))).unwrap();
        let changes = [
            ("6514", &*port),
            ("collector.example.com", "127.0.0.1"),
            ("0.0.0.0", "127.0.0.1"),
            ("/var/log/shimgate", &format!("{root}/collected")),
            ("/var/lib/shimgate/audit.jsonl", sandbox.log.to_str().unwrap()),
            ("global(", &format!("global(workDirectory=\"{root}/tmp\" localHostname=\"host-a\" ")),
        ];
        let config = sandbox.write(
            format!("../../{side}.conf"),
            changes.iter().fold(shipped, |text, (old, new)| text.replace(old, new)),
        );
        Background::start(sandbox.command(installed("rsyslogd")).args(["-n", "-iNONE", "-f"]).arg(config))
    };
    let _daemons = [start("sender"), start("collector")];
    let collected = || std::fs::read(sandbox.root.join("collected/host-a.jsonl")).unwrap_or_default();
    let catch_up = || {
        let sent = sandbox.gatectl("log --json").run().ok().out.into_bytes();
        eventually("all has arrived", || (collected().len() >= sent.len()).then_some(()));
        assert!(collected() == sent);
    };
    catch_up();
    let gate = sandbox.gate("");
    gate.call("true").args(vec!["é\t\\ \x7f".repeat(15_000); 15]).run().ok();
    gate.sh("true \"$(/usr/bin/printf '\\377 ')\"; seq 1; seq 1").run().ok();
    catch_up();
    sandbox.user_policy("audit.rotate_at = 100000");
    sandbox.gate("").sh("seq 2; seq 3").run().ok();
    catch_up();
    let head = sandbox.gatectl("log head").run().ok().out;
    sandbox.gatectl(&format!("verify --head {head} {root}/collected")).run().ok().says("host-a.jsonl");
}

/// These files never change. Every release has to read them.
#[test]
fn version_1_logs_verify_and_read() {
    let sandbox = Sandbox::new();
    let fixtures = in_checkout("tests/data/v1");
    sandbox.sh("cp -r \"$0\" v1 && chmod -R go= v1").arg(fixtures).run().ok();
    let heads = sandbox.read("v1/heads.txt");
    let heads = Vec::from_iter(heads.lines());
    sandbox.gatectl(&format!("verify --head {} v1/plain", heads[0])).run().ok().says("were pruned");
    let keys = "--audit-key v1/first.hex --audit-key v1/second.hex";
    sandbox.gatectl(&format!("verify --head {} {keys} v1/keyed", heads[1])).run().ok().says("HMAC");
    let mut events =
        Vec::from_iter(sandbox.listed("log v1").iter().map(|record| record["event"].as_str().unwrap().to_owned()));
    events.sort();
    events.dedup();
    assert_eq!(events.join(" "), "answer call plan prune repair request result revoke run serve");
    assert_eq!(sandbox.gatectl("log v1").run().ok().says(r"$'\377'").err, "");
}

#[test]
fn a_segment_that_is_gzipped_after_it_was_listed_is_still_read() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("audit.rotate_at = 2000");
    let gate = sandbox.gate("");
    gate.sh("for n in 1 2 3 4 5 6 7 8; do seq $n; done").run().ok();
    let listed = shimgate_audit::open_chain(&sandbox.log).unwrap();
    let zip = "for file in \"$0\".0*[0-9]; do [ ! -e \"$file\" ] || gzip \"$file\"; done";
    sandbox.sh(zip).arg(&sandbox.log).run().ok();
    assert!(listed.parts.len() > 2 && listed.parts.into_iter().all(|part| part.open().is_ok()));

    let mut follower = Background::start(&mut sandbox.gatectl("log --follow --json"));
    follower.prints("\"seq\":8,");
    let zipping = Background::start(sandbox.sh(&format!("until [ -e done ]; do {zip}; done")).arg(&sandbox.log));
    gate.sh("for n in $(seq 400); do seq 1; done").run().ok();
    let printed = follower.prints("\"seq\":409,");
    sandbox.write("done", "");
    zipping.finish().ok();
    assert_eq!(printed, sandbox.gatectl("log --json").run().ok().out);
}
