//! Machines and callers that are out of the ordinary. The gate either works there, or says why it cannot.

use std::os::unix::process::{CommandExt, ExitStatusExt};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::process::{Background, Terminal, eventually, wrapped};
use crate::support::{Run, Sandbox, built, in_checkout, request_id};

#[test]
fn a_gate_that_a_search_of_path_would_pass_over_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let mount = "mkdir -p ~/.local && mount -t tmpfs -o noexec none ~/.local && exec \"$@\"";
    for arguments in ["run --tools git -- /bin/sh -c 'git push -f'", "init {HOME}/.local/gate --tools git"] {
        let ran = wrapped(&["unshare", "-Urm", "sh", "-c", mount, "-"], &sandbox.gatectl(arguments)).run();
        assert!(!ran.says("noexec").status.success());
    }
    let mut with_colon = sandbox.gatectl("run --tools git -- /bin/sh -c 'git push -f'");
    with_colon.env("HOME", sandbox.root.join("a:b")).run().exits(125).says("has a `:` in it").says("XDG_STATE_HOME");
    sandbox.gatectl("exec 'git status'").env("HOME", sandbox.root.join("a:b")).run().exits(3).says("has a `:` in it");
    with_colon.env("XDG_STATE_HOME", sandbox.root.join("state")).run().exits(75);
    assert!(sandbox.stand_in_calls().is_empty());
}

#[test]
fn supervision_needs_the_proc_of_its_own_pid_namespace() {
    let sandbox = Sandbox::new();
    let run = sandbox.gatectl("run -q --supervise -- /bin/sh -c 'cd ~/.aws; f=credentials; /bin/cat $f'");
    wrapped(&["unshare", "-Ucpf"], &run).run().exits(125).says("another PID namespace");
    wrapped(&["unshare", "-Urpf", "--mount-proc"], &run).run().exits(126).says("read.secret");
}

#[test]
fn a_caller_in_a_container_is_told_why_on_any_kind_of_descriptor() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    sandbox.program("by-path", "#!/bin/sh\n../../tools/git push\n");
    for (command, status) in [("git push", 75), ("./by-path", 126), ("/bin/sh -c 'git push'", 75)] {
        let mut run = sandbox.gatectl("run -q --supervise -- /usr/bin/python3");
        run.arg(in_checkout("tests/data/stderr_kinds.py")).args(sandbox.words(command));
        let stopped = || sandbox.calls().iter().filter(|call| call["outcome"] == "unapproved").count();
        let before = if sandbox.log.exists() { stopped() } else { 0 };
        let ran = sandbox.in_container(&run).run().ok();
        for line in ran.out.lines() {
            let told: Value = serde_json::from_str(line).unwrap();
            let said = told["said"].as_str().unwrap();
            assert!(
                said.starts_with("shimgate: needs approval") && said.matches("gatectl approve").count() == 1,
                "{command}: {told}"
            );
            assert_eq!(told["status"], status, "{command}: {told}");
        }
        assert_eq!((ran.out.lines().count(), stopped() - before), (5, 5));
    }
    assert!(sandbox.stand_in_calls().is_empty());

    let mut hook = sandbox.gatectl("run -q --supervise -- /bin/sh -c '\"$0\" hook codex'");
    hook.arg(built(env!("CARGO_BIN_EXE_gatectl")));
    let payload = json!({"tool_name": "Bash", "cwd": sandbox.workspace, "tool_input": {"command": "git push"}});
    sandbox
        .in_container(&hook)
        .feed(payload.to_string().as_bytes())
        .ok()
        .says("dev_sandbox:publish")
        .says("gatectl approve");
    sandbox.in_container(&sandbox.gatectl("doctor --supervise")).run().ok();
}

#[test]
fn ctrl_z_never_leaves_a_lock_held() {
    let sandbox = Sandbox::new();
    let gate = sandbox.gate("");
    let mut busy = gate.sh("for job in 1 2 3; do (while [ ! -e done ]; do cat /dev/null; done) & done; echo up; wait");
    let mut busy = Background::start(busy.process_group(0));
    busy.prints("up");
    let group = Pid::from_raw(busy.child.id() as i32);
    eventually("a call is logged", || shimgate_audit::head_path(&sandbox.log).exists().then_some(()));
    let is_free = || std::fs::File::open(shimgate_audit::head_path(&sandbox.log)).unwrap().try_lock().ok();
    for round in 0..150 {
        std::thread::sleep(std::time::Duration::from_micros(round * 37 % 5000));
        killpg(group, Signal::SIGTSTP).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(3));
        eventually("the lock is free", is_free);
        killpg(group, Signal::SIGCONT).unwrap();
    }
    sandbox.write("done", "");
    busy.finish().ok();
}

#[test]
fn a_request_is_kept_whatever_the_umask() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let run = sandbox.gatectl("run -q -- git push");
    let stopped = wrapped(&["sh", "-c", "umask 777; exec \"$@\"", "-"], &run).run().exits(75);
    let approvals = sandbox.home.join(".local/state/shimgate/approvals");
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&approvals), mode(&sandbox.log)], [0o700, 0o600]);
    assert!(approvals.read_dir().unwrap().all(|file| mode(&file.unwrap().path()) == 0o600));
    sandbox.approve(&request_id(&stopped.err));
    sandbox.gatectl("run -q -- git push").run().ok();
}

#[test]
fn nothing_that_is_printed_can_act_on_the_terminal() {
    let sandbox = Sandbox::new();
    let hostile = "d\x1b[31m\u{9b}\u{202e}";
    let project = sandbox.home.join(hostile);
    sandbox.write(project.join("cases"), "deny ls\n");
    sandbox.write(project.join("plan"), json!({"goal": hostile, "actions": [{"argv": ["ls", hostile]}]}).to_string());
    let in_project = |arguments: &str| {
        let mut command = sandbox.gatectl(&arguments.replace('@', hostile));
        command.current_dir(&project).env("XDG_STATE_HOME", project.join("../@".replace('@', hostile) + "-state"));
        command
    };
    in_project("run -q -- git reset --hard").run().exits(75);
    let commands = [
        "policy init --project",
        "policy trust",
        "policy trust --revoke",
        "policy suggest",
        "policy allow --project 'ls @'",
        "policy allow --project 'ls @'",
        "policy show",
        "policy show --json",
        "policy test ../@/cases",
        "pending",
        "pending --json",
        "check -- rm x",
        "check --json -- rm x",
        "log",
        "log --json",
        "log --csv",
        "verify",
        "verify --json",
        "keygen ../@/key",
        "exec --json 'ls @'",
        "plan --json plan",
        "plan --dry-run plan",
        "quote --json adb shell ls @",
        "doctor --json",
        "init ../@-gate",
        "log restart --reason @",
        "check --@",
        "policy init ../@/new",
    ];
    for arguments in commands {
        let mut terminal = Terminal::start(&in_project(arguments));
        terminal.finish();
        let is_raw = terminal.screen.contains("d\x1b[31m") || terminal.screen.contains(['\u{9b}', '\u{202e}']);
        assert!(!is_raw && terminal.screen.contains(['\\', '\u{1b}']), "{arguments}: {:?}", terminal.screen);
    }
}

#[test]
fn a_real_time_signal_is_passed_on_and_reported_as_itself() {
    let sandbox = Sandbox::new();
    let suicide = "-- /bin/bash -c 'kill -36 $$'";
    assert_eq!(sandbox.gatectl(&format!("run -q --supervise {suicide}")).run().status.signal(), Some(36));
    let mut run = sandbox
        .gatectl("run -q --supervise -- /bin/bash -c 'trap \"exit 7\" 37; echo up; while :; do sleep 0.1; done'");
    let mut run = Background::start(&mut run);
    run.prints("up");
    sandbox.sh(&format!("/bin/kill -37 {}", run.child.id())).run().ok();
    run.finish().exits(7);
    sandbox.user_policy("limits.timeout = 600");
    assert_eq!(sandbox.gate("").call("bash -c 'kill -36 $$'").run().status.signal(), Some(36));
}

#[test]
fn a_wrapper_of_the_tools_own_name_is_judged_and_logged_and_asks_once() {
    let sandbox = Sandbox::new();
    let real = sandbox.program("../real/adb", "#!/bin/sh\necho ran on $ANDROID_SERIAL\n");
    sandbox.tool(
        "adb",
        &format!("#!/bin/sh\nANDROID_SERIAL=${{OTHER:-$ANDROID_SERIAL}} exec {} \"$@\"\n", real.display()),
    );
    sandbox.user_policy("[[rule]]\ndeny_effect = 'device.use'\ndevice = 'R5CT10'");
    let run = |command: &str| {
        sandbox.gatectl("run -q --supervise -- /bin/sh -c").arg(command).env("ANDROID_SERIAL", "emulator-5554").run()
    };
    assert_eq!(run("OTHER=R5CT10 adb shell input tap 1 2").exits(126).says("denied").out, "");
    assert_eq!(Vec::from_iter(sandbox.calls().iter().map(|call| call["serial"].clone())), ["emulator-5554", "R5CT10"]);

    sandbox.approve(&request_id(&run("adb shell pm clear a").exits(75).err));
    run("adb shell pm clear a").ok().says("ran on emulator-5554");
    assert_eq!(sandbox.calls().iter().filter(|call| call["approved_by"].is_string()).count(), 2);
    sandbox.approve(&request_id(&run("adb shell pm clear a").exits(75).err));
    assert_eq!(run("OTHER=R5CT11 adb shell pm clear a").exits(126).says("needs approval").out, "");
}

#[test]
fn naming_a_gates_tool_is_no_change_to_the_gate() {
    let sandbox = Sandbox::new();
    sandbox.program("configure", "#!/bin/sh\n");
    let run = |line: &str| sandbox.gatectl("run -q --supervise -- /bin/sh -c").arg(line).run();
    run("./configure CC=$(which gcc) $(which sed) \"CXX=$(which g++) -m32\" --bindir=$PATH PATH=$PATH:/opt/bin").ok();
    for line in [
        "rm $(which gcc)",
        "cp configure $(which gcc)",
        "./configure $PATH/../snapshot",
        "./configure ~/.config/shimgate/x",
    ] {
        run(line).exits(126).says("gate-files");
    }
}

#[test]
fn a_slow_decision_holds_up_no_other_exec() {
    let sandbox = Sandbox::new();
    // A refusal cannot be written to a pipe that is full, so its decision does not end until the pipe is read.
    let script = "import os, subprocess, time
reader, writer = os.pipe()
os.set_blocking(writer, False)
try:
    while True: os.write(writer, b'x' * 4096)
except BlockingIOError: os.set_blocking(writer, True)
stuck = [subprocess.Popen(['cat', '.env'], stderr=writer) for _ in range(8)]
for _ in range(50): subprocess.run(['/bin/true'], check=True)
assert all(call.poll() is None for call in stuck)
os.close(writer)
while os.read(reader, 1 << 16): pass
print([call.wait() for call in stuck])";
    let run = Background::start(sandbox.gatectl("run -q --supervise -- /usr/bin/python3 -c").arg(script));
    assert_eq!(run.finish().ok().out.trim(), format!("{:?}", [75; 8]));
}

#[test]
fn gates_that_no_run_can_use_are_removed() {
    let sandbox = Sandbox::new();
    let gates = || sandbox.home.join(".local/state/shimgate/gates").read_dir().unwrap().count();
    let in_new = |name: &str, arguments: &str| {
        let dir = sandbox.write(sandbox.home.join(name).join("file"), "").with_file_name("");
        let mut command = sandbox.gatectl(arguments);
        command.current_dir(dir);
        command
    };
    in_new("ended", "run -q -- true").run().ok();
    in_new("lasting", "init {HOME}/gate").run().ok();
    sandbox.write("../named.toml", "");
    sandbox.gatectl("run -q --policy ../named.toml -- true").run().ok();
    let wait = "echo up; until [ -e ~/go ]; do /bin/sleep 0.1; done; cd /; ls -d /usr";
    let mut running = Background::start(in_new("running", "run -q -- /bin/sh -c").arg(wait));
    running.prints("up");
    in_new("daemon", "run -q -- /bin/sh -c").arg(format!("({wait}) > ~/out 2>&1 < /dev/null &")).run().ok();
    assert_eq!(gates(), 5);

    sandbox.sh("cd; rm -r ended lasting running daemon named.toml").run().ok();
    eventually("two are removed", || {
        (sandbox.gatectl("sync").run().ok().status.success() && gates() == 3).then_some(())
    });
    sandbox.write("../go", "");
    running.finish().ok().says("/usr");
    eventually("the daemon is done", || sandbox.read("../out").ends_with("/usr\n").then_some(()));
    eventually("the rest are", || {
        (sandbox.gatectl("run -q -- true").run().ok().status.success() && gates() == 2).then_some(())
    });
    assert!(sandbox.home.join("gate/snapshot").exists());
}
