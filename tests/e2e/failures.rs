//! When the gate cannot do its job, nothing runs and the cause is named.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Run, Sandbox, built};

fn with_stand_in() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    sandbox
}

#[test]
fn a_damaged_snapshot_stops_every_call_until_it_is_synced() {
    let sandbox = with_stand_in();
    let gate = sandbox.gate("--tools git");
    let snapshot = gate.dir.join("snapshot");
    let intact = fs::read(&snapshot).unwrap();
    let flipped = |at: usize| [&intact[..at], &[intact[at] ^ 1], &intact[at + 1..]].concat();
    let places = [0, 8, 24, 32, 60, 1000, intact.len() / 2, intact.len() - 1];
    for damaged in
        places.map(flipped).into_iter().chain([Vec::new(), intact[..100].to_vec(), [&intact[..], b"x"].concat()])
    {
        fs::write(&snapshot, damaged).unwrap();
        gate.call("git status").run().exits(125).says("snapshot").says("gatectl sync");
    }
    fs::remove_file(&snapshot).unwrap();
    gate.call("git status").run().exits(125).says("No such file").says("gatectl sync");
    assert!(sandbox.stand_in_calls().is_empty());

    sandbox.gatectl("sync").run().ok();
    gate.call("git status").run().ok();
    // A copy that lost its time is still the same snapshot.
    fs::write(&snapshot, intact).unwrap();
    gate.call("git status").run().ok();
    assert_eq!(sandbox.stand_in_calls().len(), 2);
}

#[test]
fn an_unwritable_log_stops_the_call() {
    let sandbox = with_stand_in();
    let gate = sandbox.gate("--tools git");
    fs::remove_file(&sandbox.log).unwrap();
    fs::create_dir(&sandbox.log).unwrap();
    gate.call("git status").run().exits(125).says("cannot write the audit log").says("Is a directory");
    fs::remove_dir(&sandbox.log).unwrap();
    symlink("/dev/null", &sandbox.log).unwrap();
    gate.call("git status").run().exits(125).says("not a regular file");
    fs::remove_dir_all(sandbox.log.parent().unwrap()).unwrap();
    gate.call("git status").run().exits(125).says("No such file");
    assert!(sandbox.stand_in_calls().is_empty());

    sandbox.gatectl("init {TMP}/other --audit-log README.md/log").run().exits(3).says("cannot write the audit log");
    sandbox.gatectl("run --audit-log README.md/log -- git status").run().exits(125).says("cannot write the audit log");
}

#[test]
fn a_file_that_is_no_log_is_not_appended_to() {
    let sandbox = with_stand_in();
    for contents in ["my notes\n", "no newline"] {
        sandbox.write("precious.txt", contents);
        sandbox.gate("--tools git --audit-log precious.txt").call("git status").run().exits(125).says("not a record");
        assert_eq!(sandbox.read("precious.txt"), contents);
    }
}

#[test]
fn a_missing_real_tool_is_logged_and_gives_127() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("soon-gone");
    let gate = sandbox.gate("");
    fs::remove_file(sandbox.root.join("tools/soon-gone")).unwrap();
    gate.call("soon-gone").run().exits(127).says("soon-gone: no such tool");
    sandbox.gatectl("run -- never-there").run().exits(127).says("never-there: no such tool");
    assert!(
        sandbox.calls().len() == 2
            && sandbox.calls().iter().all(|call| call["outcome"] == "not-found" && call["real"].is_null())
    );
}

#[test]
fn a_link_outside_any_gate_runs_nothing() {
    let sandbox = with_stand_in();
    let shim = built(env!("CARGO_BIN_EXE_gate-shim"));
    let link = sandbox.workspace.join("git");
    symlink(&shim, &link).unwrap();
    sandbox.command(link).arg("status").run().exits(125).says("not part of a gate").says("gatectl init");
    sandbox.command(shim).args(["git", "status"]).run().exits(125).says("only works through a link");
    assert!(sandbox.stand_in_calls().is_empty());
}

#[test]
fn a_deleted_directory_is_judged_as_unknown_ground() {
    let sandbox = with_stand_in();
    let gate = sandbox.gate("");
    gate.sh("/bin/mkdir gone && cd gone && /bin/rmdir ../gone && git status && git reset --hard").run().exits(75);
    assert_eq!(sandbox.stand_in_calls(), ["git status"]);
}

#[test]
fn the_shim_is_static_and_holds_no_parser_threads_or_name_service() {
    let shim = built(env!("CARGO_BIN_EXE_gate-shim"));
    let inspect = |tool: &str, option: &str| {
        std::process::Command::new(crate::support::installed(tool)).arg(option).arg(&shim).run().ok().out
    };
    assert_eq!(!inspect("readelf", "-l").contains("INTERP"), cfg!(static_shim));
    let symbols = inspect("nm", "-C");
    assert!(symbols.contains("shimgate_engine::"));
    for banned in
        ["clap", "toml", "regex", "std::thread::spawn", "thread::Builder", " getpwuid", " getpwnam", " getaddrinfo"]
    {
        assert_eq!(symbols.lines().find(|line| line.contains(banned) && !line.contains("link_warning")), None);
    }
}
