//! Whichever way a command comes, it is listed once and comes back whole.

use serde_json::json;

use super::{agent, commands, picture, project, restore, supervised};
use crate::support::process::{Background, Terminal};
use crate::support::{Run, Sandbox, built};

const TIDY: &str =
    "import os, shutil\nshutil.rmtree('new')\nopen('src/main.rs', 'w').close()\nos.system('rm dev.db')\n";

#[track_caller]
fn undoes(sandbox: &Sandbox, listed: &str, destroy: impl FnOnce()) {
    let before = picture(&sandbox.workspace);
    destroy();
    assert_ne!(picture(&sandbox.workspace), before, "{listed} did nothing");
    assert_eq!(commands(sandbox), [listed]);
    restore(sandbox, "last").ok();
    assert_eq!(picture(&sandbox.workspace), before, "{listed}");
}

#[test]
fn under_supervision_redirections_and_opaque_code_come_back() {
    for command in
        ["python3 tidy.py", ": > src/main.rs", "for f in new/*; do /bin/rm \"$f\"; done", "chmod -R go-r src"]
    {
        let sandbox = project();
        sandbox.write("tidy.py", TIDY);

        undoes(&sandbox, command, || {
            drop(agent(&sandbox, "--supervise", &["ls", "true", command, "cat README.md"]).run().ok())
        });

        let id = &sandbox.events("backup")[0]["backup"];
        assert!(sandbox.calls().iter().any(|call| call["backup"]["id"] == *id && call["backup"]["checkpoint"] == true));
        assert_eq!(sandbox.events("restore")[0]["backup"], *id);
        sandbox.gatectl("verify").run().ok();
    }
}

#[test]
fn through_links_the_victims_of_judged_calls_come_back() {
    for command in [
        "rm -rf new",
        "rm dev.db .env",
        "cp README.md .env",
        "git checkout -- src/main.rs",
        "git diff --name-only | xargs git checkout --",
        ": > src/main.rs",
        "sed -i d src/main.rs",
        "for f in new/*; do rm \"$f\"; done",
        "find . -name '*.py' -delete",
        "find new -name 'a*' -exec rm {} +",
        "mv README.md draft.txt",
        "cp -r new {TMP}/copy; rm -r new; ln -s {TMP}/copy new",
        "echo other > {TMP}/draft.txt; tar cf {TMP}/a.tar -C {TMP} draft.txt; tar xf {TMP}/a.tar",
        "sed -i s/x/y/ alias",
    ] {
        let sandbox = project();
        std::os::unix::fs::symlink("notes.txt", sandbox.workspace.join("alias")).unwrap();
        let command = &sandbox.fill(command);
        undoes(&sandbox, command, || drop(agent(&sandbox, "", &[command]).run().ok()));
    }
    let sandbox = project();
    undoes(&sandbox, "rm -r new", || drop(sandbox.gate("").call("rm -r new").run().ok()));
}

#[test]
fn a_hook_alone_takes_checkpoints_whether_or_not_it_hears_of_the_end() {
    for hears_of_end in [true, false] {
        let sandbox = project();
        sandbox.write("tidy.py", TIDY);
        let hook = |event: &str, command: &str| {
            let payload = json!({
                "hook_event_name": event, "session_id": "s", "tool_use_id": command, "cwd": sandbox.workspace,
                "tool_name": "Bash", "tool_input": {"command": command},
            });
            assert_eq!(sandbox.gatectl("hook claude").feed(payload.to_string().as_bytes()).ok().out, "");
        };
        undoes(&sandbox, "python3 tidy.py", || {
            for command in ["python3 tidy.py", "python3 -c pass"] {
                hook("PreToolUse", command);
                sandbox.sh(command).run().ok();
                if hears_of_end {
                    hook("PostToolUse", command);
                }
            }
        });
        assert_eq!(sandbox.calls().len(), 2);
    }
}

#[test]
fn submitted_commands_come_back_with_what_they_started() {
    let plan = json!({"actions": [{"cmd": "ls"}, {"cmd": "python3 tidy.py"}]}).to_string();
    for (arguments, input) in [("exec 'python3 tidy.py'", ""), ("plan -", &plan)] {
        let sandbox = project();
        sandbox.write("tidy.py", TIDY);
        undoes(&sandbox, "python3 tidy.py", || drop(sandbox.gatectl(arguments).feed(input.as_bytes()).ok()));
    }
}

#[test]
fn with_a_daemon_the_backups_are_the_callers_and_the_records_are_the_daemons() {
    let mut sandbox = project();
    sandbox.log = sandbox.root.join("served/audit.jsonl");
    let root = sandbox.root.display();
    let mut daemon =
        Background::start(&mut sandbox.gatectl(&format!("serve --socket {root}/socket --state {root}/served")));
    daemon.prints("serving on");
    let options = format!("--supervise --server {root}/socket");
    undoes(&sandbox, "rm -r new", || drop(agent(&sandbox, &options, &["rm -r new"]).run().ok()));
    assert_eq!((sandbox.events("backup")[0]["deleted"].clone(), sandbox.events("restore").len()), (json!(2), 1));
}

#[test]
fn it_needs_no_repository() {
    let sandbox = project();
    std::fs::remove_dir_all(sandbox.workspace.join(".git")).unwrap();
    undoes(&sandbox, "rm -r src new", || drop(supervised(&sandbox, "rm -r src new").ok()));
    sandbox.gatectl("undo").current_dir(sandbox.workspace.join("src/deep")).run().says("rm -r src new");
}

#[test]
fn a_restore_asks_names_later_work_keeps_to_its_paths_and_can_be_undone() {
    let sandbox = project();
    supervised(&sandbox, "echo lost > draft.txt; rm -r new; echo made > made.txt").ok();
    sandbox.write("draft.txt", "later\n");
    sandbox.gatectl("undo show last").run().ok().says("-work in draft.txt\n+later\n").says("deleted      new/a.py");
    sandbox.gatectl("undo restore last").run().exits(2).says("--yes");
    let mut terminal = Terminal::start(&sandbox.gatectl("undo restore last"));
    assert!(terminal.sees("[y/N]").contains("replaces later work in 1"));
    assert!(!terminal.types("n\n").finish().success());
    assert!(
        Terminal::start(sandbox.gatectl("undo show last").env("TERM", "xterm")).sees("+later").contains("\x1b[31m")
    );

    restore(&sandbox, "last README.md").exits(5).says("has nothing at");
    restore(&sandbox, "last new/a.py").ok();
    assert!(sandbox.workspace.join("new/a.py").exists() && !sandbox.workspace.join("new/b.py").exists());
    let mut terminal = Terminal::start(&sandbox.gatectl("undo restore last"));
    terminal.sees("[y/N]");
    assert!(terminal.types("y\n").finish().success());
    assert_eq!([sandbox.read("draft.txt"), sandbox.read("made.txt")], ["work in draft.txt\n", "made\n"]);
    restore(&sandbox, "last").ok();
    assert_eq!(sandbox.read("draft.txt"), "later\n");
}

#[test]
fn an_edit_between_commands_is_nobodys_and_its_old_version_is_kept() {
    let sandbox = project();
    supervised(&sandbox, "rm dev.db").ok();
    sandbox.write("draft.txt", "edited\n");
    supervised(&sandbox, "python3 -c pass").ok();
    assert_eq!(commands(&sandbox), ["rm dev.db"]);
    let between = &sandbox.listed("undo --all")[0];
    restore(&sandbox, between["id"].as_str().unwrap()).ok();
    assert_eq!(sandbox.read("draft.txt"), "work in draft.txt\n");
}

#[test]
fn an_agent_lists_and_restores_in_place_and_gets_no_secret_from_it() {
    for options in ["", "--supervise", "--confine"] {
        let mut sandbox = project();
        sandbox.path += &format!(":{}", built(env!("CARGO_BIN_EXE_gatectl")).parent().unwrap().display());
        let run = |command: &str| agent(&sandbox, options, &[command]).run();
        run("rm .env draft.txt").ok();
        run("gatectl undo").ok().says("rm .env draft.txt");
        let shown = run("gatectl undo show last").ok().says("-work in draft.txt").says(".env: not shown");
        assert!(!shown.out.contains("work in .env"));
        run("grep -r work ~/.local/state/shimgate/undo").exits(126).says("backups (floor)");
        run("gatectl undo prune").exits(126).says("operator-only");
        run("gatectl undo restore last --yes").ok();
        assert_eq!(sandbox.read(".env"), "work in .env\n", "{options}");
    }
}

#[test]
fn an_agent_does_not_restore_outside_the_workspace_and_blocked_files_are_not_copied() {
    let mut sandbox = project();
    sandbox.path += &format!(":{}", built(env!("CARGO_BIN_EXE_gatectl")).parent().unwrap().display());
    sandbox.user_policy("[[rule]]\nallow_effect = 'write.outside'");
    agent(&sandbox, "", &["rm ../Documents/report.txt"]).run().ok();
    sandbox.user_policy("");
    supervised(&sandbox, "gatectl undo restore last --yes").exits(3).says("does not let you write");
    restore(&sandbox, "last").ok();
    assert_eq!(sandbox.read("../Documents/report.txt"), "x\n");

    sandbox.user_policy("paths.blocked = ['private']");
    sandbox.write("private/key", "a blocked secret");
    supervised(&sandbox, "python3 -c pass").ok();
    sandbox.sh("grep -r 'blocked secret' ../.local/state/shimgate/undo").run().exits(1);
    // What another policy saved is hidden from the code of a run that hides anything.
    let listing = "python3 -c \"import os; print(os.listdir('../.local/state/shimgate/undo'))\"";
    assert!(!agent(&sandbox, "--confine", &[listing]).run().out.contains("v1"));
}

#[test]
fn a_command_is_listed_without_its_credentials_or_its_agents_wrapper() {
    let sandbox = project();
    let wrapped =
        "shopt -u extglob 2>/dev/null || true && eval 'PASSWORD=hunter2hunter2 rm draft.txt' < /dev/null && pwd -P";
    agent(&sandbox, "--supervise --agent claude", &[wrapped]).run().ok();
    let [command] = &commands(&sandbox)[..] else { panic!() };
    assert!(
        command.starts_with("PASSWORD=") && command.ends_with(" rm draft.txt") && !command.contains("hunter2"),
        "{command}"
    );
}

#[test]
fn what_the_launched_program_destroys_by_itself_comes_back() {
    let sandbox = project();
    sandbox.write("tidy.py", "import os\nos.remove('draft.txt')\n");
    let command = format!("{} tidy.py", crate::support::installed("python3").display());
    undoes(&sandbox, &command, || drop(sandbox.gatectl(&format!("run -q --supervise -- {command}")).run().ok()));

    let sandbox = project();
    sandbox.gatectl("run -q --supervise -- sh -c 'echo edit >> dev.db; rm .env; : > draft.txt'").run().ok();
    assert!(commands(&sandbox).iter().all(|command| command == "rm .env" || command == "between"));
    for backup in sandbox.listed("undo --all") {
        restore(&sandbox, backup["id"].as_str().unwrap()).ok();
    }
    assert_eq!(["dev.db", "draft.txt"].map(|name| sandbox.read(name)), ["work in dev.db\n", "work in draft.txt\n"]);
}

#[test]
fn a_command_that_a_hook_saw_and_that_never_ran_is_not_blamed() {
    let sandbox = project();
    for command in ["rm dev.db", "python3 -c pass"] {
        let payload = json!({"session_id": "s", "cwd": sandbox.workspace, "tool_name": "Bash", "tool_input": {"command": command}});
        sandbox.write("draft.txt", command);
        sandbox.gatectl("hook claude").feed(payload.to_string().as_bytes()).ok();
    }
    assert_eq!(commands(&sandbox), [""; 0]);
}
