//! `--supervise` and `--confine`.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::process::{Background, Terminal, eventually, is_running};
use crate::support::{Run, Sandbox, in_checkout, installed, request_id};

fn under(sandbox: &Sandbox, options: &str, script: &str) -> Command {
    let mut command = sandbox.gatectl(&format!("run -q {options} -- /bin/bash -c"));
    command.arg(script);
    command
}

fn supervised(sandbox: &Sandbox, script: &str) -> Command {
    under(sandbox, "--supervise", script)
}

#[test]
fn a_discarding_git_command_is_stopped_by_every_route() {
    // The real git, in a scratch repository whose uncommitted change shows whether it ran.
    let sandbox = Sandbox::new();
    sandbox.write("notes.txt", "unsaved\n");
    sandbox.program(".git/hooks/post-commit", "#!/bin/sh\ngit reset --hard\n");
    let python =
        "import subprocess; subprocess.run(['git', 'reset', '--hard'], env={'PATH': '/nowhere:/bin:/usr/bin'})";
    sandbox.write("own_path.py", python);
    sandbox.write(
        "hidden.py",
        "import ctypes, os; ctypes.CDLL(None).prctl(4, 0); os.execv('/usr/bin/git', ['git', 'reset', '--hard'])",
    );
    sandbox
        .write("by_fd.py", "import os; os.execve(os.open('/usr/bin/git', os.O_RDONLY), ['x', 'reset', '--hard'], {})");
    sandbox
        .sh("/usr/bin/python3 -m venv --without-pip .venv; ln -s /usr/bin/git ls; ln -s /usr/bin/git other")
        .run()
        .ok();
    let routes = [
        "git reset --hard",
        "/usr/bin/git reset --hard",
        "g=git; export g; bash -lc '$g reset --hard'",
        "/usr/bin/python3 own_path.py",
        ". .venv/bin/activate; python own_path.py",
        "git commit -q --allow-empty -m x",
        "$(git --exec-path)/git-reset --hard",
        "exec -a git-reset /usr/bin/git --hard",
        "./ls reset --hard",
        "./other reset --hard",
        "$(ldd /usr/bin/git | grep -o '/.*/ld-[^ ]*') /usr/bin/git reset --hard",
        "/usr/bin/python3 hidden.py",
        "/usr/bin/python3 by_fd.py",
    ];
    for (count, route) in routes.iter().enumerate() {
        supervised(&sandbox, route).run().says("dev_sandbox:discard");
        assert_eq!(sandbox.read("notes.txt"), "unsaved\n", "{route}");
        assert_eq!(sandbox.calls().iter().filter(|call| call["outcome"] != "exec").count(), count + 1, "{route}");
    }
    assert_eq!(sandbox.events("run")[0]["level"], "supervised");
}

#[test]
fn one_command_gets_one_record() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int main(void) { return 0; }\n");
    sandbox.tool("plain", "echo no first line\n");
    sandbox.tool("script", "#!/usr/bin/env bash\n:\n");
    sandbox.write(
        "hidden.py",
        "import ctypes, os; ctypes.CDLL(None).prctl(4, 0); os.execlpe('true', 'true', {'PATH': '/nowhere:/bin'})",
    );
    let script = "set -e; ls src; /bin/ls src; plain; script; /usr/bin/gcc -S a.c; echo y >> notes.txt; git stash -q; ./a.c || /nowhere || /usr/bin/python3 hidden.py";
    supervised(&sandbox, script).run().ok();
    let tools =
        sandbox.calls().iter().map(|call| call["argv"][0].as_str().unwrap().to_owned()).collect::<Vec<_>>().join(" ");
    assert_eq!(
        tools.replace("/usr/bin/true", "/bin/true"),
        "ls /bin/ls plain script /usr/bin/gcc git /usr/bin/python3 /bin/true"
    );
}

#[test]
fn approval_works_for_a_held_exec_while_others_go_on() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let mut operator = sandbox.watch("");
    let git = sandbox.root.join("tools/git");
    let script =
        format!("{} push & sleep 0.5; /bin/echo meanwhile; wait; sh -c 'nice git push origin b'", git.display());
    let mut run = Background::start(&mut supervised(&sandbox, &script));
    run.prints("meanwhile");
    operator.answers("y");
    operator.answers("y");
    run.finish().ok();
    assert_eq!(sandbox.stand_in_calls(), ["git push", "git push origin b"]);

    let run = Background::start(&mut supervised(&sandbox, &format!("exec {} push", git.display())));
    operator.sees("[s]kip");
    run.signal(Signal::SIGTERM);
    assert_eq!(run.finish().status.signal(), Some(15));
    operator.sees("no longer waiting");
    eventually("it is logged", || (sandbox.calls().last().unwrap()["outcome"] == "interrupted").then_some(()));
}

#[test]
fn a_program_whose_shell_is_refused_still_gets_the_status_and_the_reason() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let call = "import subprocess as s; r = s.run(['/bin/sh', '-c', 'touch made; git push'], capture_output=True); print(r.returncode, r.stderr)";
    let run = || sandbox.gatectl("run -q --supervise -- python3 -c").arg(call).run().ok().out;
    let told = run();
    assert!(told.starts_with("75 ") && !sandbox.workspace.join("made").exists(), "{told}");
    sandbox.approve(&request_id(&told));
    assert_eq!((run().trim(), sandbox.stand_in_calls().len()), ("0 b''", 1));
}

#[test]
fn links_still_scrub_and_quote_and_follow_a_sync() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("adb");
    sandbox.user_policy("device.shell = 'quote'\nenvironment.mode = 'scrub'");
    let script = "printenv TOKEN; adb shell input text 'a b'; ../../tools/adb shell input text 'c d'; echo up; until [ -e go ]; do /bin/sleep 0.1; done; /bin/ls";
    let mut run = Background::start(supervised(&sandbox, script).env("TOKEN", "hunter2"));
    assert!(!run.prints("up").contains("hunter2"));
    sandbox.gatectl("policy deny ls").run().ok();
    sandbox.write("go", "");
    run.finish().exits(126).says("cannot be rewritten").says("denied: /bin/ls");
    assert_eq!(sandbox.stand_in_calls(), ["adb shell input text 'a b'"]);
    assert!(sandbox.calls()[0]["dropped"].to_string().contains("TOKEN"));
}

#[test]
fn statuses_signals_and_descriptors_are_intact() {
    let sandbox = Sandbox::new();
    supervised(&sandbox, "exit 42").run().exits(42);
    assert_eq!(supervised(&sandbox, "kill -USR1 $$").run().status.signal(), Some(10));
    assert_eq!(supervised(&sandbox, "/bin/cat").feed(b"input").ok().out, "input");
    let state = "/bin/grep -E '^Sig(Blk|Ign)' /proc/self/status; /bin/ls /proc/self/fd";
    assert_eq!(supervised(&sandbox, state).run().ok().out, under(&sandbox, "", state).run().ok().out);
    sandbox.gatectl("run -q --supervise -- ./README.md").run().exits(126);

    let looping = "trap 'exit 7' TERM; echo $$ > pid; echo up; while :; do /bin/sleep 0.1; done";
    for (signal, code) in [(Signal::SIGTERM, Some(7)), (Signal::SIGKILL, None)] {
        let mut run = Background::start(&mut supervised(&sandbox, looping));
        run.prints("up");
        run.signal(signal);
        assert_eq!(run.finish().status.code(), code);
        eventually("the agent has ended", || (!is_running(&sandbox.read("pid"))).then_some(()));
    }
}

#[test]
fn job_control_works_around_it_and_inside_it() {
    let sandbox = Sandbox::new();
    let gatectl = sandbox.gatectl("").get_program().display().to_string();
    let mut terminal = Terminal::start(sandbox.command("/bin/bash").args(["--norc", "-i"]).env("PS1", "outer> "));
    let suspend_and_resume = |terminal: &mut Terminal, command: &str, prompt: &str| {
        terminal.types(&format!("{command}\nfirst\n")).sees("FIRST");
        terminal.types("\x1a").sees("Stopped");
        terminal.sees(prompt);
        terminal.types("fg\n").sees("a-z A-Z");
        terminal.types("second\n").sees("SECOND");
        terminal.types("\x03").sees(prompt);
        terminal.types("echo status $?\n").sees("status 130");
    };
    suspend_and_resume(&mut terminal, &format!("{gatectl} run -q --supervise -- tr a-z A-Z"), "outer> ");
    terminal.types(&format!("PS1='in''ner> ' {gatectl} run -q --supervise -- bash --norc -i\n")).sees("inner> ");
    suspend_and_resume(&mut terminal, "/usr/bin/tr a-z A-Z", "inner> ");
    terminal.types("exit 3\n").sees("outer> ");
    terminal.types("echo status $?\n").sees("status 3");
}

#[test]
fn a_daemon_that_outlives_the_agent_is_still_gated_and_can_exec() {
    let sandbox = Sandbox::new();
    let daemon = "until [ -e go ]; do /bin/sleep 0.1; done; /bin/cat .env; /bin/echo done";
    supervised(&sandbox, &format!("echo $PPID > supervisor; ({daemon}) > out 2>&1 < /dev/null &")).run().ok();
    sandbox.write("go", "");
    eventually("the daemon is done", || sandbox.read("out").ends_with("done\n").then_some(()));
    assert!(sandbox.read("out").contains("read.secret"));
    eventually("the supervisor has left", || (!is_running(&sandbox.read("supervisor"))).then_some(()));
}

#[test]
fn nothing_runs_once_the_supervisor_is_killed() {
    let sandbox = Sandbox::new();
    let late = "until [ -e go ]; do :; done; /usr/bin/touch by-path; touch by-name; echo done";
    let mut run = Background::start(&mut supervised(&sandbox, &format!("({late}) > out 2>&1 & echo $PPID up; wait")));
    let supervisor = run.prints("up").split(' ').next().unwrap().parse().unwrap();
    kill(Pid::from_raw(supervisor), Signal::SIGKILL).unwrap();
    run.finish().exits(125).says("the supervisor has died");
    eventually("it is gone", || (!is_running(&supervisor.to_string())).then_some(()));
    sandbox.write("go", "");
    eventually("the child is done", || sandbox.read("out").ends_with("done\n").then_some(()));
    assert!(!sandbox.workspace.join("by-path").exists() && !sandbox.workspace.join("by-name").exists());
}

#[test]
fn parallel_workers_lose_and_repeat_no_record() {
    let sandbox = Sandbox::new();
    let script = "for w in {1..64}; do (for n in {1..200}; do if ((n % 20)); then /bin/true $w-$n; else seq -s $w-$n 0; fi; done) & done; wait";
    supervised(&sandbox, script).run().ok();
    let calls = sandbox.calls();
    let distinct = std::collections::BTreeSet::from_iter(calls.iter().map(|call| call["argv"].to_string()));
    assert_eq!((calls.len(), distinct.len()), (12_800, 12_800));
    sandbox.gatectl("verify").run().ok();
}

#[test]
fn under_another_supervisor_the_flag_is_an_error_and_the_default_falls_back() {
    let sandbox = Sandbox::new();
    sandbox.tool("claude", "#!/bin/sh\nls src\n");
    let outer = sandbox.root.join("outer");
    sandbox.command(installed("cc")).arg(in_checkout("tests/data/outer.c")).arg("-o").arg(&outer).run().ok();
    let inside = |arguments: &str| {
        crate::support::process::wrapped(&[outer.to_str().unwrap()], &sandbox.gatectl(arguments)).run()
    };
    inside("run --supervise -- claude").exits(125).says("another seccomp supervisor");
    inside("run -q -- claude").ok().says("WARNING: cannot supervise");
    sandbox.gatectl("run -- claude").run().ok().says("supervised level").says("profile claude");
    sandbox.gatectl("run --no-supervise -- claude").run().ok().says("PATH level");
    assert_eq!(
        Vec::from_iter(sandbox.events("run").iter().map(|run| run["level"].clone())),
        ["path", "supervised", "path"]
    );
}

#[test]
fn confinement_closes_redirections_and_keeps_the_gates_files_out_of_reach() {
    let sandbox = Sandbox::new();
    sandbox.gatectl("keygen ../key").run().ok();
    sandbox.user_policy("paths.write = ['~/other']");
    let script = "for path in notes.txt ../other/new $TMPDIR/new /dev/null ../Documents/new ../.bashrc ../.claude/new ../.config/shimgate/policy.toml \
        ../.local/state/shimgate/keyed/audit.jsonl; do echo >> $path && echo $path; done; read -r key < ../key && echo key; git status -s | wc -l";
    let opened = |options: &str| {
        under(&sandbox, &format!("--confine --audit-key ../key {options}"), script).run().ok().out.replace('\n', " ")
    };
    assert_eq!(opened(""), sandbox.fill("notes.txt ../other/new {TMP}/new /dev/null 8 "));
    assert_eq!(opened("--preset read_only --agent claude"), sandbox.fill("{TMP}/new /dev/null ../.claude/new 8 "));
    sandbox.gatectl("verify --audit-key ../key").run().ok();

    sandbox
        .gatectl("run --confine --audit-log audit.jsonl -- true")
        .run()
        .exits(125)
        .says("out of reach inside the workspace");
    sandbox.gatectl("run --confine --agent codex -- true").run().ok().says("own sandbox cannot start");
    let shared = sandbox.gatectl("run -q --confine -- mktemp").env_remove("TMPDIR").run().ok();
    let made = std::path::PathBuf::from(shared.says("TMPDIR is").out.trim());
    std::fs::remove_file(&made).and_then(|()| std::fs::remove_dir(made.parent().unwrap())).unwrap();
}

#[test]
fn a_program_is_no_helper_of_a_tool_that_merely_starts_it() {
    let sandbox = Sandbox::new();
    let program = sandbox.program(sandbox.home.join(".local/lib/tool/deployer"), "#!/bin/sh\n");
    sandbox.write("Makefile", format!("all:\n\t{}\n", program.display()));
    sandbox.write("a.cc", "int main() {}\n");
    supervised(&sandbox, "make; cc -xc -S a.cc").run().ok();
    assert_eq!(
        Vec::from_iter(sandbox.calls().iter().map(|call| call["argv"][0].clone())),
        ["make", program.to_str().unwrap(), "cc"]
    );
}

#[test]
fn a_helper_is_logged_without_its_arguments() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int main() {}\n");
    supervised(&sandbox, "cc -S a.c").run().ok();
    let records = sandbox.records();
    let helper = records.iter().find(|record| record["event"] == "helper").unwrap();
    assert_eq!(helper["rule"], "private-program");
    assert!(helper["real"].as_str().unwrap().ends_with("/cc1"), "{helper}");
    assert_eq!(helper["parent"].as_str().map(Into::into), crate::support::installed("cc").canonicalize().ok());
    assert_eq!(helper["run"], records[0]["run"]);
    assert!(helper.get("argv").is_none() && records[0].get("capabilities").is_none());
}

#[test]
fn gits_transport_is_part_of_the_fetch() {
    let sandbox = Sandbox::new();
    let server = crate::support::http_server::HttpServer::start();
    sandbox.user_policy("network.allow = ['127.0.0.1']");
    under(&sandbox, "--supervise --preset read_only", &format!("git ls-remote http://127.0.0.1:{}/a.git", server.port))
        .run();
    assert!(server.requests()[0].starts_with("GET /a.git/info/refs"));
    assert_eq!(sandbox.calls().len(), 1);
}

#[test]
fn a_caller_with_mounts_of_its_own_is_judged_by_the_files_that_it_sees() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");

    let inside = "ln -s ../../../tools/git private/ls; ln -s ../.env private/notes; private/ls push; cat private/notes; \
        private/outside-only; echo $?";
    sandbox.program("private/outside-only", "#!/bin/sh\n");
    sandbox.write("inside.sh", inside);
    let script = "bwrap --dev-bind / / --tmpfs $PWD/private /bin/sh inside.sh";
    assert_eq!(supervised(&sandbox, script).run().ok().says("publish").says("read.secret").out, "127\n");
    assert!(sandbox.stand_in_calls().is_empty() && !sandbox.read(&sandbox.log).contains("outside-only"));
}

#[test]
fn an_exec_that_cannot_work_gets_the_kernels_error_and_no_record() {
    let sandbox = Sandbox::new();
    sandbox.sh("ln -s round round; ln -s nowhere dangling").run().ok();
    let script = "import os\nfor path in ['', 'src', 'round', 'dangling', 'notes.txt', '/bin/true/', '/bin/true/.', \
        '/bin/true/x', '/nowhere/../bin/true', '/dev/null', 'x' * 300]:\n  try: os.execv(path, ['x'])\n  \
        except OSError as error: print(error.errno)";
    let errors =
        |level: &str| sandbox.gatectl(&format!("run -q {level} -- /usr/bin/python3 -c")).arg(script).run().ok().out;
    assert_eq!(errors("--supervise"), errors("--no-supervise"));
    assert!(errors("--supervise").lines().count() == 11 && sandbox.calls().is_empty());
}

#[test]
fn the_supervisor_keeps_the_chain_whatever_becomes_of_its_open_log() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("audit.rotate_at = 10_000");
    let gate = sandbox.gate("--tools true");
    let head = shimgate_audit::head_path(&sandbox.log);
    let script = "for step in 1 2 3 4 5; do for n in {1..20}; do /bin/true $step; done; echo did $step; \
        until [ -e go$step ]; do :; done; done";
    let mut run = Background::start(&mut supervised(&sandbox, script));
    let mut after = |step: usize, meddle: &dyn Fn()| {
        run.prints(&format!("did {step}"));
        sandbox.gatectl("verify").run().ok();
        let records = sandbox.listed("log").iter().filter(|record| record["event"] != "result").count();
        meddle();
        sandbox.write(format!("go{step}"), "");
        records
    };
    let replace = |path: &std::path::Path| std::fs::rename(sandbox.write("copy", sandbox.read(path)), path).unwrap();
    let counts = [
        after(1, &|| drop(gate.call("true").run().ok())),
        after(2, &|| replace(&sandbox.log)),
        after(3, &|| replace(&head)),
        after(4, &|| drop(sandbox.gatectl("log restart --reason test").run().ok())),
        after(5, &|| ()),
    ];
    run.finish().ok();
    let first = counts[0];
    assert_eq!(counts, [first, first + 21, first + 41, first + 61, 21]);
    assert!(sandbox.read(&head).starts_with(&format!("{:020}:", sandbox.listed("log").len())));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_is_held_like_any_other() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let start = |verb: &str| {
        let source = format!(
            r#"const char *words[] = {{"../../tools/git", "{verb}", 0}};
            void _start(void) {{
                int error;
                asm volatile("int $0x80" : "=a"(error) : "a"(11), "b"(words[0]), "c"(words), "d"(0));
                asm volatile("int $0x80" : : "a"(1), "b"(-error));
            }}"#
        );
        sandbox.write("old.c", source);
        sandbox.sh("cc -m32 -nostdlib -static -fno-pic old.c -o old").run().ok();
        sandbox.gatectl("run -q --supervise -- ./old").run()
    };
    start("push").exits(nix::libc::EPERM).says("dev_sandbox:publish");
    start("status").ok();
    assert_eq!(sandbox.calls().iter().map(|call| call["outcome"].clone()).collect::<Vec<_>>(), ["unapproved", "exec"]);
}

#[test]
fn nothing_runs_once_the_key_is_gone() {
    let sandbox = Sandbox::new();
    sandbox.gatectl("keygen ../key").run().ok();
    let script = "/bin/echo up; until [ -e go ]; do :; done; /bin/echo late";
    let mut run = Background::start(&mut under(&sandbox, "--supervise --audit-key ../key", script));
    run.prints("up");
    std::fs::remove_file(sandbox.home.join("key")).unwrap();
    sandbox.write("go", "");
    assert!(!run.finish().exits(126).says("audit key").out.contains("late"));
}
