//! An allowed call cannot be told from a direct one. Each test makes both and compares.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use serde_json::json;

use crate::support::{Gate, Ran, Run, Sandbox, in_checkout, installed};

fn with_probe() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .command(installed("gcc"))
        .arg(in_checkout("tests/data/probe.c"))
        .arg("-o")
        .arg(sandbox.root.join("tools/probe"))
        .run()
        .ok();
    sandbox
}

/// Runs `script` with and without the gate, and gives the result once it is the same but for the pid, and for
/// `argv[0]`, which is the real tool's path by design.
#[track_caller]
fn same(sandbox: &Sandbox, gate: &Gate, script: &str, more: impl Fn(&mut Command) -> &mut Command) -> Ran {
    let logged = sandbox.calls().len();
    let [gated, direct] = [gate.sh(script), sandbox.sh(script)].map(|mut command| {
        let ran = more(&mut command).run();
        Ran {
            out: ran
                .out
                .split_inclusive('\n')
                .filter(|line| !line.starts_with("pid ") && !line.starts_with("name "))
                .collect(),
            ..ran
        }
    });
    assert!(gated == direct, "{script}\ngated: {gated:.2000?}\ndirect: {direct:.2000?}");
    assert!(sandbox.calls().len() > logged, "{script} did not pass the gate");
    gated
}

#[test]
fn the_tool_has_the_callers_pid() {
    let sandbox = with_probe();
    let ran = sandbox.gate("").sh("echo pid $$; exec probe").run().ok();
    let lines: Vec<&str> = ran.out.lines().collect();
    assert_eq!(lines[0], lines[1]);
    assert_eq!(format!("pid {}", sandbox.calls()[0]["pid"]), lines[0]);

    let ran = sandbox.sh("echo pid $$; exec \"$0\" run -q -- probe").arg(sandbox.gatectl("").get_program()).run().ok();
    assert_eq!(ran.out.lines().next(), ran.out.lines().nth(1));
}

#[test]
fn exit_status_and_death_by_signal_come_through() {
    let sandbox = Sandbox::new();
    let gate = sandbox.gate("");
    same(&sandbox, &gate, "exec sh -c 'echo out; echo err >&2; exit 42'", |command| command).exits(42);
    assert_eq!(same(&sandbox, &gate, "exec sh -c 'kill -TERM $$'", |command| command).status.signal(), Some(15));
}

#[test]
fn signal_state_is_handed_on() {
    let sandbox = with_probe();
    let gate = sandbox.gate("");
    assert!(!same(&sandbox, &gate, "exec probe", |command| command).out.contains("ignored 13"));
    same(&sandbox, &gate, "trap '' PIPE HUP; umask 027; exec probe", |command| command)
        .says("ignored 13")
        .says("umask 27");
    same(&sandbox, &gate, "exec /usr/bin/env --block-signal=USR1 probe", |command| command).says("blocked 10");
    same(&sandbox, &gate, "{ yes; echo $? >&2; } | head -1", |command| command).says("141");
    same(&sandbox, &gate, "trap '' PIPE; { yes 2>&-; echo status $? >&2; } | head -1", |command| command)
        .says("status 1");
}

#[test]
fn closed_and_extra_descriptors_stay_as_they_are() {
    let sandbox = with_probe();
    let gate = sandbox.gate("");
    let ran = same(&sandbox, &gate, "exec probe <&- 2>&- 7<README.md 9>>notes.txt", |command| command);
    let open: Vec<&str> = ran.out.lines().filter_map(|line| line.strip_prefix("fd ")?.split(' ').next()).collect();
    assert_eq!(open[..3], ["1", "7", "9"]);

    gate.sh("exec cat .env <&- >&- 2>&-").run().exits(75);
    sandbox.gatectl("verify").run().ok().says("3 records");
}

#[test]
fn bytes_that_are_not_utf8_arrive_and_are_logged_exactly() {
    let sandbox = with_probe();
    let words = [&b"\xff\xfe"[..], b"", "\u{10feff}".as_bytes(), b"a\nb\\\"\x1b"].map(OsStr::from_bytes);
    let directory = sandbox.workspace.join(words[0]);
    std::fs::create_dir(&directory).unwrap();
    same(&sandbox, &sandbox.gate(""), "exec probe \"$0\" \"$@\"", |command| {
        command.args(words).current_dir(&directory)
    })
    .says("word fffe\nword \n");
    let call = &sandbox.calls()[0];
    assert_eq!(call["argv"], json!(["probe", {"hex": "fffe"}, "", "\u{10feff}", "a\nb\\\"\u{1b}"]));
    assert!(call["cwd"]["hex"].as_str().unwrap().ends_with("2ffffe"));
}

#[test]
fn an_argv_near_the_kernels_limit_arrives() {
    let sandbox = with_probe();
    let gate = sandbox.gate("");
    let limit = nix::unistd::sysconf(nix::unistd::SysconfVar::ARG_MAX).unwrap().unwrap().min(2 << 20) as usize - 8192;
    let long = vec!["x".repeat(131_071); limit / 131_080];
    same(&sandbox, &gate, "exec probe \"$@\"", |command| command.arg("sh").args(&long)).ok();
    let many: Vec<String> = (0..limit / 16).map(|number| format!("f{number:06}")).collect();
    same(&sandbox, &gate, "exec ls \"$@\" 2>&-", |command| command.arg("sh").args(&many)).exits(2);
    assert_eq!(sandbox.calls()[1]["argv"].as_array().unwrap().len(), many.len() + 1);
    sandbox.gatectl("verify").run().ok();
}

#[test]
fn scripts_run_with_and_without_a_first_line() {
    let sandbox = Sandbox::new();
    sandbox.tool("with", "#!/usr/bin/env bash\necho \"$0\" \"$@\"; exit 3\n");
    sandbox.tool("without", "echo \"$0\" \"$@\"; exit 4\n");
    let gate = sandbox.gate("");
    same(&sandbox, &gate, "with 'a b'", |command| command).exits(3).says("tools/with a b");
    same(&sandbox, &gate, "without 'a b'", |command| command).exits(4).says("tools/without a b");
    // configure writes the path at which it found an interpreter into the scripts that it makes.
    sandbox.program("remembered", &format!("#!{}/sh\necho ran \"$@\"\n", gate.bin().display()));
    assert_eq!(gate.sh("./remembered 1").run().ok().out, "ran 1\n");
}

#[test]
fn the_tool_is_the_one_that_the_link_names() {
    let sandbox = with_probe();
    let gate = sandbox.gate("");
    let real = format!("{}/tools/probe", sandbox.root.display());
    gate.sh("/bin/bash -c 'exec -a ls probe'").run().says(&format!("name {real}"));
    gate.sh("/bin/bash -c 'exec -l probe'").run().says(&format!("name -{real}"));
    std::os::unix::fs::symlink(gate.bin().join("probe"), sandbox.workspace.join("mine")).unwrap();
    gate.sh("./mine").run().says(&format!("name {real}"));
}

#[test]
fn the_environment_is_inherited() {
    let sandbox = Sandbox::new();
    let gate = sandbox.gate("");
    let odd = OsStr::from_bytes(b"\xff\n=");
    same(&sandbox, &gate, "printenv | grep -av ^PATH=", |command| command.env("ODD", odd).env("EMPTY", ""))
        .says("EMPTY=\n");
}

#[test]
fn gcc_finds_its_own_parts() {
    let sandbox = Sandbox::new();
    sandbox.write("hello.c", "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n");
    same(&sandbox, &sandbox.gate(""), "gcc -O1 -Wall hello.c -o hello && ./hello", |command| command).says("hello");
}

#[test]
fn a_shell_library_on_path_can_be_sourced() {
    let sandbox = Sandbox::new();
    installed("gettext.sh");
    let gate = sandbox.gate("");
    gate.sh(". gettext.sh && eval_gettext hello").run().ok().says("hello");
    gate.sh("git submodule status").run().ok();
}

#[test]
fn rustups_proxies_keep_their_names() {
    let mut sandbox = Sandbox::new();
    let rustup = installed("rustup");
    let home = Command::new(&rustup).args(["show", "home"]).run().ok().out;
    sandbox.path = format!("{}:{}", rustup.parent().unwrap().display(), sandbox.path);
    let ran = same(&sandbox, &sandbox.gate(""), "cargo --version && rustc --version", |command| {
        command.env("RUSTUP_HOME", home.trim())
    });
    assert!(ran.ok().says("\nrustc 1.").out.starts_with("cargo 1."));
}

#[test]
fn a_venv_stays_a_venv() {
    let mut sandbox = Sandbox::new();
    sandbox.gate("").call("python3 -m venv --without-pip venv").run().ok();
    sandbox.path = format!("{}/venv/bin:{}", sandbox.workspace.display(), sandbox.path);
    let ran = same(&sandbox, &sandbox.gate(""), "python3 -c 'import sys; print(sys.prefix)'", |command| command);
    assert_eq!(ran.out.trim(), sandbox.workspace.join("venv").to_str().unwrap());
}

#[test]
fn another_shim_that_searches_path_reaches_the_real_tool() {
    // As pyenv and ccache do it: take its own directory off PATH, and call the name again.
    let rest = "PATH=${PATH#\"${0%/*}:\"}";
    for call in ["exec git \"$@\"", "git \"$@\"; exit", "exec git -c core.abbrev=7 \"$@\""] {
        let sandbox = Sandbox::new();
        sandbox.tool("git", &format!("#!/usr/bin/env bash\necho shim; {rest}; {call}\n"));
        assert_eq!(
            same(&sandbox, &sandbox.gate(""), "git log --format=%s", |command| command).ok().out,
            "shim\nfirst\n"
        );
    }
}

#[test]
fn a_shim_loop_is_named() {
    for call in ["exec circle", "circle again \"$@\""] {
        let sandbox = Sandbox::new();
        sandbox.tool("circle", &format!("#!/bin/sh\n{call}\n"));
        sandbox.gate("").call("circle").run().exits(125).says("shim loop").says("tools/circle");
    }
}

#[test]
fn a_gate_in_front_of_another_passes_through_both() {
    let mut sandbox = Sandbox::new();
    let outer = sandbox.root.join("outer");
    sandbox.gatectl(&format!("init {} --tools git --preset read_only", outer.display())).run().ok();
    sandbox.path = format!("{}/bin:{}", outer.display(), sandbox.path);
    let gate = sandbox.gate("");
    assert_eq!(gate.call("git log --format=%s").run().ok().out, "first\n");
    assert_eq!(sandbox.calls().len(), 2);
    gate.call("git tag v1").run().exits(126).says("read_only");
}
