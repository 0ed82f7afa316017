//! What `--confine` keeps from allowed code, and what it has to leave open.

use std::process::Command;

use crate::support::{Run, Sandbox, installed};

fn confined(sandbox: &Sandbox, script: &str) -> Command {
    let mut command = sandbox.gatectl("run -q --confine -- /bin/bash");
    command.arg(sandbox.write("script", script));
    command
}

/// Only the shell's own redirections are used, which no exec shows to the gate.
const TRY_EACH: &str = "for path in data/a secret.txt src/main.rs ../Documents/report.txt $TMPDIR/held/a notes.txt; do
    read -r line < $path && echo read $path; echo y >> $path && echo wrote $path; done; echo y > new && read -r line < new && echo new";

fn with_blocked_paths() -> Sandbox {
    let sandbox = Sandbox::new();
    ["data/a", "secret.txt", "../../tmp/held/a"].iter().for_each(|name| drop(sandbox.write(name, "x\n")));
    sandbox
        .user_policy("paths.blocked = ['data', 'secret.txt', 'src', '~/Documents', '{TMP}/held', 'later', '**/*.pem']");
    sandbox
}

#[test]
fn blocked_paths_are_held_by_the_kernel() {
    let sandbox = with_blocked_paths();
    let ran = confined(&sandbox, &TRY_EACH.replace("$TMPDIR", "../../tmp")).run().ok();
    assert_eq!(ran.out, "read src/main.rs\nread notes.txt\nwrote notes.txt\nnew\n");
    ran.says("git tracks the blocked").says("later does not exist").says("knows no wildcards");
    assert_eq!(["data/a", "secret.txt", "src/main.rs"].map(|name| sandbox.read(name)), ["x\n"; 3]);
    assert_eq!(confined(&sandbox, "git status --porcelain -uno").run().ok().out, " M notes.txt\n");
}

#[test]
fn the_run_is_logged_with_its_capabilities() {
    let sandbox = with_blocked_paths();
    confined(&sandbox, "true").run().ok();
    let capabilities = &sandbox.records()[0]["capabilities"];
    assert_eq!(capabilities["writable"][0], sandbox.fill("{WS}"));
    assert_eq!(capabilities["masked"][0], serde_json::json!({"path": sandbox.fill("{WS}/data"), "tracked": false}));
    assert!(capabilities["unreadable"].as_array().unwrap().contains(&sandbox.fill("{TMP}/held").into()));
}

#[test]
fn where_the_kernel_cannot_hold_a_blocked_path_run_says_so() {
    let sandbox = with_blocked_paths();
    let ran = sandbox.in_container(&confined(&sandbox, TRY_EACH)).run().ok();
    assert!(!ran.out.contains("Documents"), "{ran:?}");
    ran.says(&sandbox.fill("cannot keep allowed code from the blocked {WS}/data"));
}

#[test]
fn a_rule_about_a_tool_does_not_make_the_workspace_read_only() {
    let sandbox = Sandbox::new();
    for policy in ["[[rule]]\ndeny = 'touch'", "tools.allow = ['git']"] {
        sandbox.user_policy(policy);
        confined(&sandbox, "echo x > new").run().ok();
    }
    sandbox.user_policy("[[rule]]\ndeny_effect = 'write'");
    confined(&sandbox, "echo x > new").run().exits(1);
}

#[test]
fn package_managers_work_in_a_fresh_home() {
    let mut sandbox = Sandbox::new();
    let cargo = Command::new(installed("rustup")).args(["which", "cargo"]).run().ok().out;
    let directories = [cargo.trim().into(), installed("npm"), crate::support::in_checkout("target/python/bin/uv")];
    sandbox.path.extend(directories.map(|tool| format!(":{}", tool.parent().unwrap().display())));
    sandbox.write("../../tmp/dep/Cargo.toml", "[package]\nname = 'dep'\nversion = '0.1.0'\n");
    sandbox.write("../../tmp/dep/src/lib.rs", "");
    sandbox.write("../../tmp/dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
    sandbox
        .sh("cd $TMPDIR/dep && git init -q && git add . && git commit -qm first && tar czf ../dep.tgz -C .. dep")
        .run()
        .ok();
    let manifest = "[package]\nname = 'app'\nversion = '0.1.0'\n[dependencies]\ndep.git = 'file://{TMP}/dep'\n";
    sandbox.write("Cargo.toml", sandbox.fill(manifest));
    sandbox.write("package.json", "{}");
    let script =
        "set -e; cargo fetch; npm install --offline --no-audit $TMPDIR/dep.tgz; uv venv --offline -p /usr/bin/python3";
    confined(&sandbox, script).run().ok();
    assert!(["node_modules/dep", "Cargo.lock", ".venv"].iter().all(|made| sandbox.workspace.join(made).exists()));
    sandbox.gatectl("run --confine -- true").run().ok().says("`paths.write`");
}

#[test]
fn the_hypervisor_stays_open() {
    // Any device will do under that name, and this machine may have no hypervisor.
    let sandbox = Sandbox::new();
    let devices = ["bwrap", "--bind", "/", "/", "--dev", "/dev", "--dev-bind", "/dev/random", "/dev/kvm"];
    let run = confined(&sandbox, ": <> /dev/kvm && echo kvm; : <> /dev/urandom && echo other; true");
    assert_eq!(crate::support::process::wrapped(&devices, &run).run().ok().out, "kvm\n");
}
