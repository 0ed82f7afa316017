//! `gatectl run`, `init` and `sync`.

use serde_json::json;

use crate::support::{Run, Sandbox, installed};

#[test]
fn run_gates_the_children_and_exits_as_the_program_does() {
    let sandbox = Sandbox::new();
    let ran = sandbox.gatectl("run -- sh -c 'git log --format=%s; cat .env; exit 7'").run().exits(7);
    assert_eq!(ran.says("PATH level").says("dev_sandbox").says("needs approval: cat .env").out, "first\n");
    let records = sandbox.records();
    assert_eq!(json!([records[0]["event"], records[0]["level"], records[0]["argv"][0]]), json!(["run", "path", "sh"]));
    assert!(
        records.len() == 4
            && records.iter().all(|record| record["run"] == records[0]["run"] && record["run"].is_string())
    );
}

#[test]
fn run_gates_at_path_level_where_an_emulator_has_added_a_thread() {
    let sandbox = Sandbox::new();
    let source = "#include <pthread.h>\n#include <unistd.h>\nstatic void *idle(void *none) { for (;;) pause(); }\n\
        __attribute__((constructor)) static void start(void) { pthread_t thread; pthread_create(&thread, 0, idle, 0); }\n";
    sandbox.write("thread.c", source);
    sandbox.command(installed("cc")).args(["-shared", "-fPIC", "-o", "thread.so", "thread.c"]).run().ok();
    sandbox.tool("agent", "#!/bin/sh\nunset LD_PRELOAD; cat .env; exit 7\n");
    let run = |arguments| sandbox.gatectl(arguments).env("LD_PRELOAD", sandbox.workspace.join("thread.so")).run();
    run("run -- agent").exits(7).says("needs approval: cat .env");
    run("run --supervise -- agent").exits(125).says("has added a thread");
}

#[test]
fn run_judges_a_catalogued_tool_but_not_an_agent_or_its_interpreter() {
    let sandbox = Sandbox::new();
    sandbox.tool("agent", "#!/usr/bin/env python3\nimport os\nprint(os.environ['AGENT_KEY'])\n");
    assert_eq!(sandbox.gatectl("run -q --preset read_only -- agent").env("AGENT_KEY", "kept").run().ok().out, "kept\n");
    sandbox.gatectl("run -q --preset read_only -- python3 -c 'print(1)'").run().ok();
    sandbox.gatectl("run -q --preset read_only -- touch new").run().exits(126);
    sandbox.gatectl("run -q --preset read_only -- /usr/bin/touch new").run().exits(126);
    assert!(!sandbox.workspace.join("new").exists());
    assert_eq!(sandbox.gatectl("run -q").env("SHELL", "/bin/sh").feed(b"git log --format=%s").ok().out, "first\n");
}

#[test]
fn a_run_has_the_same_gate_only_for_the_same_options() {
    let sandbox = Sandbox::new();
    let path = |options: &str| sandbox.gatectl(&format!("run -q {options} -- sh -c 'echo $PATH'")).run().ok().out;
    assert!(!path("").contains(':'));
    assert_eq!(path(""), path(""));
    assert_ne!(path(""), path("--preset read_only"));
    assert!(path("--tools git").ends_with(&format!("/bin:{}\n", sandbox.path)));
}

#[test]
fn run_links_a_tool_that_is_installed_while_it_lasts() {
    let mut sandbox = Sandbox::new();
    sandbox.path += &sandbox.fill(":{TMP}/later");
    let script = "mkdir {TMP}/later; printf '#!/bin/sh\\necho new' > {TMP}/later/fresh; chmod +x {TMP}/later/fresh
        for try in $(seq 600); do command -v fresh > /dev/null && break; sleep 0.05; done; fresh";
    assert_eq!(sandbox.gatectl("run -q -- sh -c").arg(sandbox.fill(script)).run().ok().out, "new\n");
    assert_eq!(sandbox.calls().last().unwrap()["argv"], json!(["fresh"]));
}

#[test]
fn an_excepted_tool_is_ungated_and_the_log_says_so() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.gatectl("run -q --except cat -- sh -c 'cat .env'").run().ok().out, "x\n");
    let records = sandbox.records();
    assert_eq!((records.len(), &records[0]["ungated"]), (1, &json!(["cat"])));
}

#[test]
fn sync_takes_up_a_new_policy_and_new_tools() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("old-tool");
    let gate = sandbox.gate("");
    sandbox.user_policy("[[rule]]\ndeny = 'git log'");
    std::fs::rename(sandbox.root.join("tools/old-tool"), sandbox.root.join("tools/new-tool")).unwrap();
    gate.call("git log").run().ok();
    sandbox.gatectl("sync").run().ok().says("synced 1 of 1");
    gate.call("git log").run().exits(126);
    assert!(gate.bin().join("new-tool").is_symlink() && !gate.bin().join("old-tool").is_symlink());

    sandbox.user_policy("[[rule]]\n\nalow = 'git log'");
    sandbox.gatectl("sync").run().exits(3).says("policy.toml:3: unknown key `alow`; the nearest is `allow`");
    gate.call("git log").run().exits(126);
}

#[test]
fn the_callers_environment_does_not_choose_the_policy_or_the_tool() {
    let sandbox = Sandbox::new();
    let gate = sandbox.gate("");
    sandbox.program("cat", "#!/bin/sh\necho impostor\n");
    assert_eq!(gate.call("cat notes.txt").env("PATH", &sandbox.workspace).run().ok().out, "x\n");
    gate.call("touch ../Documents/new").env("HOME", "/").env("TMPDIR", &sandbox.home).run().exits(75);
    assert_eq!(sandbox.calls().len(), 2);
}

#[test]
fn a_gate_cannot_be_changed_from_inside() {
    let mut sandbox = Sandbox::new();
    let gatectl = std::path::PathBuf::from(sandbox.gatectl("").get_program());
    sandbox.path += &format!(":{}", gatectl.parent().unwrap().display());
    sandbox.gatectl("keygen ../key").run().ok();
    sandbox.user_policy("");
    let gate = sandbox.gate("--preset danger_zone --audit-key ../key --audit-log audit.jsonl");
    let dir = gate.dir.display();
    sandbox.expect(
        &format!("--gate {dir}"),
        &format!(
            "deny rm {dir}/bin/git
             deny cp notes.txt {dir}/
             deny mv {dir} /tmp/elsewhere
             deny echo > audit.jsonl
             deny truncate -s0 audit.jsonl.head
             deny ln audit.jsonl copy
             deny rm -r ~/.config
             deny sed -i d ~/.config/shimgate/policy.toml
             deny cat ../key
             deny some-unknown-tool --file=../key
             run  cat audit.jsonl {dir}/gate.json"
        ),
    );
    gate.call("gatectl sync").run().exits(126).says("operator-only");
    gate.sh("\"$0\" policy allow 'git push'").arg(&gatectl).run().exits(1).says("inside a gate");
    gate.call("gatectl check -- curl https://example.com").run().ok().says("danger_zone");
}

#[test]
fn init_refuses_a_directory_that_holds_other_things() {
    let sandbox = Sandbox::new();
    let mine = sandbox.write("mine/bin/script", "precious");
    sandbox.gatectl("init mine").run().exits(3).says("neither empty nor a gate");
    assert!(mine.exists());
    sandbox.gatectl("init new --preset dev_sandbx").run().exits(3).says("the nearest is `dev_sandbox`");
    sandbox.gatectl("init new --tools ../git").run().exits(5);
    assert!(!sandbox.workspace.join("new").exists());
}

#[test]
fn home_is_never_a_default_workspace() {
    let sandbox = Sandbox::new();
    sandbox.gatectl("check -- touch file").current_dir(&sandbox.home).run().exits(2).says("write.outside");
    sandbox.gatectl("check -- touch ../README.md").current_dir(sandbox.workspace.join("src")).run().ok();
    sandbox.gatectl("run -- true").current_dir(&sandbox.home).run().ok().says("no workspace");
}

#[test]
fn a_scrubbed_environment_is_judged_as_the_tool_will_see_it() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("[environment]\nkeep = ['MINE_*']\nset = { PAGER = '' }");
    let gate = sandbox.gate("--preset read_only");
    let variables = [("API_TOKEN", "hunter2"), ("MINE_A", "1"), ("LANG", "C"), ("GIT_PAGER", "./evil")];
    let seen = gate.call("printenv").envs(variables).run().ok().says("MINE_A=1\n").says("LANG=C\n").says("\nPAGER=\n");
    assert!(!seen.out.contains("API_TOKEN") && !seen.out.contains("GIT_PAGER"));
    gate.call("git log").envs(variables).run().ok();
    assert_eq!(sandbox.calls()[1]["dropped"], json!(["API_TOKEN", "GIT_PAGER", "XDG_CONFIG_DIRS"]));

    sandbox.user_policy("[environment]\nmode = 'inherit'");
    sandbox.gate("--preset read_only").call("git log").envs(variables).run().exits(126).says("$GIT_PAGER");
    assert!(!sandbox.read(&sandbox.log).contains("hunter2") && !sandbox.read(&sandbox.log).contains("evil"));
}

#[test]
fn sync_mends_what_differs_and_leaves_the_rest() {
    use std::os::unix::fs::{FileExt, MetadataExt, symlink};
    let sandbox = Sandbox::new();
    let gate = sandbox.gate("");
    let snapshot = gate.dir.join("snapshot");
    let cat = gate.bin().join("cat");
    let before = snapshot.metadata().unwrap();
    std::fs::remove_file(&cat).and_then(|()| symlink("/bin/cat", &cat)).unwrap();
    sandbox.gatectl("sync").run().ok();
    gate.call("cat .env").run().exits(75);
    assert_eq!(snapshot.metadata().unwrap().ino(), before.ino());

    sandbox.command("chmod").args(["666", "snapshot", "gate.json"]).current_dir(&gate.dir).run().ok();
    sandbox.gatectl("sync").run().ok();
    assert_eq!(
        ["snapshot", "gate.json"].map(|name| gate.dir.join(name).metadata().unwrap().mode() & 0o777),
        [0o644; 2]
    );

    let whole = std::fs::read(&snapshot).unwrap();
    let before = snapshot.metadata().unwrap();
    let file = std::fs::File::options().write(true).open(&snapshot).unwrap();
    file.write_all_at(b"damage", before.len() - 6).and_then(|()| file.set_modified(before.modified()?)).unwrap();
    sandbox.gatectl("sync").run().ok();
    assert!(std::fs::read(&snapshot).unwrap()[24..] == whole[24..]);
}

#[test]
fn gates_share_one_shim_until_a_confined_run_could_write_to_it() {
    use std::os::unix::fs::MetadataExt;
    let sandbox = Sandbox::new();
    let inode = |dir: &str| std::fs::metadata(sandbox.fill(&format!("{dir}/gate-shim"))).unwrap().ino();
    for dir in ["{HOME}/first", "{HOME}/second", "{TMP}/third"] {
        sandbox.gatectl(&format!("init {dir} --tools cat")).run().ok();
        assert_eq!(inode(dir), inode("{HOME}/first"));
    }
    assert!(sandbox.home.join("second/snapshot").metadata().unwrap().len() < 16 << 10);
    sandbox.expect("", "deny cp README.md {TMP}/third/gate-shim\nrun cp README.md {TMP}/gate-shim");

    sandbox.gatectl("run -q --confine -- true").run().ok();
    assert!(inode("{TMP}/third") != inode("{HOME}/first") && inode("{HOME}/second") == inode("{HOME}/first"));
    std::fs::remove_dir_all(sandbox.home.join("first")).unwrap();
    for dir in ["{HOME}/second", "{TMP}/third"] {
        sandbox.command(sandbox.fill(&format!("{dir}/bin/cat"))).arg("README.md").run().ok();
    }
}
