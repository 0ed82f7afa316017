//! What `--confine` keeps from allowed code, and what it has to leave open.

use std::process::Command;

use crate::support::network::in_own_network;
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

#[test]
fn real_clients_get_the_hosts_of_their_calls() {
    Sandbox::new().pytest("tests/confinement/isolated", "tests/confinement/test_network.py");
}

#[test]
fn real_tools_get_their_own_secrets() {
    Sandbox::new().pytest("tests/confinement/isolated", "tests/confinement/test_secrets.py");
}

#[test]
fn a_connection_meets_the_floor_and_the_rules() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("[network]\nallow = ['db.example:5432', '10.1.0.0/16']\ndeny = ['bad.example']");
    for (arguments, expected) in [
        ("169.254.169.254:80", "deny"),
        ("[::ffff:169.254.169.254]:80", "deny"),
        ("github.com:80 --resolves-to 169.254.169.254", "deny"),
        ("a.example:80 --resolves-to metadata.google.internal --resolves-to 192.0.2.1", "deny"),
        ("github.com:443 --resolves-to bad.example --resolves-to 192.0.2.1", "deny"),
        ("github.com:443 --resolves-to 192.0.2.1", "run"),
        ("a.example:443 --resolves-to github.com --resolves-to 192.0.2.1", "ask"),
        ("github.com:443 --resolves-to api.openai.com", "ask"),
        ("a.example:443 --resolves-to 10.1.2.3", "run"),
        ("db.example", "run"),
        ("db.example:5432", "run"),
        ("db.example:22", "ask"),
        ("127.0.0.1:1234", "run"),
        ("[::1]:5037", "run"),
        ("127.0.0.1:2375", "ask"),
        ("/run/docker.sock", "ask"),
        ("/tmp/tmux-1/default", "ask"),
        ("/run/postgresql/.s.PGSQL.5432", "run"),
    ] {
        let answer = sandbox.gatectl(&format!("check --json --connect {arguments}")).run().json();
        assert!(crate::support::meets(expected, &answer), "{arguments}: {answer}");
    }
    sandbox.gatectl("check --connect https://a.example/").run().exits(5).says("HOST:PORT");
}

#[test]
fn policy_can_ask_for_both_and_only_a_trusted_file_can_loosen_them() {
    in_own_network(|| {
        let sandbox = Sandbox::new();
        sandbox.user_policy("[confine]\nnetwork = true\nsecrets = true");
        sandbox.write(".shimgate.toml", "[confine]\nsecrets = false\nreadable = '~/.aws'\nlend.sh = '~/.aws'");
        let ran = sandbox.gatectl("run -- sh -c 'read -r line < ~/.aws/credentials'").run().exits(2);
        ran.says("every exec, writes, connections and secrets").says("~/.aws is hidden from sh");
        sandbox.gatectl("run --no-supervise -- true").run().exits(125).says("`[confine]` needs a supervisor");
    });
}
