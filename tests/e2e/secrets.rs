//! Credentials stay out of the log, requests and grants. Every line here goes only to the hook, which runs nothing.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::process::{Background, wrapped};
use crate::support::{Run, Sandbox, in_checkout, request_id};

fn cases(name: &str) -> Vec<String> {
    let text = fs::read_to_string(in_checkout("tests/data/credentials").join(name)).unwrap();
    text.lines().filter(|line| !line.starts_with('#')).map(|line| line.replace('⏎', "\n")).collect()
}

/// Gives `line` to the hook, and returns its reply.
fn hook(sandbox: &Sandbox, line: &str) -> String {
    let payload = json!({"tool_name": "Bash", "cwd": sandbox.workspace, "tool_input": {"command": line}});
    sandbox.gatectl("hook claude").feed(payload.to_string().as_bytes()).ok().out
}

fn store(sandbox: &Sandbox) -> PathBuf {
    sandbox.home.join(".local/state/shimgate/approvals")
}

fn files_ending(dir: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|own| own == ending)).collect()
}

/// The sandbox's random name might hold the marker too.
fn has_marker(sandbox: &Sandbox, text: &str) -> bool {
    text.replace(sandbox.root.to_str().unwrap(), "").to_lowercase().contains("zq")
}

#[test]
fn no_credential_reaches_the_log_or_a_request() {
    let sandbox = Sandbox::new();
    let mut leaks = Vec::new();
    for line in cases("masked.txt") {
        assert!(has_marker(&sandbox, &line), "{line}");
        let logged_before = fs::read(&sandbox.log).unwrap_or_default().len();
        // The push makes each line file a request.
        hook(&sandbox, &format!("git push\n{line}"));
        let mut stored = sandbox.read(&sandbox.log).split_off(logged_before);
        for file in [files_ending(&store(&sandbox), "json"), files_ending(&store(&sandbox), "request")].concat() {
            stored += &sandbox.read(&file);
            fs::remove_file(file).unwrap();
        }
        if has_marker(&sandbox, &stored) {
            leaks.push(format!("{line}\n    logged as {}", sandbox.calls().last().unwrap()["argv"][2]));
        }
    }
    assert!(leaks.is_empty(), "{} leaked:\n{}", leaks.len(), leaks.join("\n"));
    assert!(sandbox.events("request").len() > 100);
}

#[test]
fn what_is_no_credential_is_logged_as_it_is() {
    let sandbox = Sandbox::new();
    let lines = cases("plain.txt");
    for line in &lines {
        hook(&sandbox, line);
    }
    let logged: Vec<Value> = sandbox.calls().iter().map(|call| call["argv"][2].clone()).collect();
    assert_eq!(logged, lines);
}

#[test]
fn none_of_many_credentials_is_left() {
    let sandbox = Sandbox::new();
    let commands: Vec<String> = (0..500).map(|number| format!("docker exec db mysql -pzq{number}word")).collect();
    hook(&sandbox, &commands.join("; "));
    assert!(!has_marker(&sandbox, &sandbox.read(&sandbox.log)));
    assert_eq!(sandbox.calls()[0]["argv"][2].as_str().unwrap().matches("-p[redacted]").count(), 500);
}

#[test]
fn a_mask_hides_no_command_from_an_operator() {
    let sandbox = Sandbox::new();
    for (line, command) in [
        ("PASSWORD='git push -f'; git push -f", "; git push -f"),
        ("mysql -preboot; ssh host reboot", "ssh host reboot"),
        ("TOKEN=./wipe-all; kubectl exec db -- ./wipe-all", "/wipe-all"),
        ("echo './wipe-all now' | sudo -S sh", "wipe-all"),
        ("echo ./wipe-all | sudo sh -s -- --password-stdin", "echo ./wipe-all"),
        ("echo ./wipe-all | su", "echo ./wipe-all"),
        ("ssh host 'TOKEN=a|sh'", "|sh"),
        ("git push https://me:$(./wipe-all)@example.com/a", "$(./wipe-all)"),
        ("ssh host -----BEGIN PRIVATE KEY-----\nreboot", "\nreboot"),
    ] {
        let id = request_id(&hook(&sandbox, line));
        let pending = sandbox.listed("pending");
        let request = pending.iter().find(|request| request["id"] == *id).unwrap();
        assert!(request["argv"][2].as_str().unwrap().contains(command), "{line} is shown as {}", request["argv"]);
    }
}

/// The hash that anyone can work out, and that release 0.1.0 stored.
fn unsalted(word: &str) -> String {
    hex::encode(&Sha256::new().chain_update(word.len().to_le_bytes()).chain_update(word).finalize()[..16])
}

/// The file of the one set of passes in `store`, and what it holds.
fn passes(store: &Path) -> (PathBuf, Value) {
    let is_passes = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with("inner-");
    let path = files_ending(store, "json").into_iter().find(is_passes).unwrap();
    let entry = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    (path, entry)
}

#[test]
fn each_store_hashes_with_a_salt_of_its_own() {
    let sandbox = Sandbox::new();
    let store = store(&sandbox);
    let mut keys = Vec::new();
    let mut words = vec![json!(unsalted("push"))];
    for _ in 0..2 {
        let id = request_id(&hook(&sandbox, "git push"));
        keys.push(files_ending(&store, "json"));
        sandbox.approve(&id);
        assert_eq!(hook(&sandbox, "git push"), "");
        let word = passes(&store).1["passes"]["parts"][0]["words"][1].clone();
        assert!(word.is_string() && !words.contains(&word));
        words.push(word);
        fs::remove_dir_all(&store).unwrap();
    }
    assert_ne!(keys[0], keys[1]);
}

#[test]
fn the_salt_is_its_owners_alone_whatever_the_umask() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let gate = sandbox.gate("");
    for umask in ["000", "777"] {
        let script = format!("umask {umask}; exec \"$@\"");
        wrapped(&["/bin/sh", "-c", &script, "sh"], &gate.call("git push")).run().exits(75);
        let salt = store(&sandbox).join("salt");
        assert_eq!(salt.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        fs::remove_file(salt).unwrap();
    }
}

#[test]
fn passes_that_were_stored_without_a_salt_still_count() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let gate = sandbox.gate("");
    sandbox.approve(&request_id(&hook(&sandbox, "git push")));
    assert_eq!(hook(&sandbox, "git push"), "");

    let (path, mut entry) = passes(&store(&sandbox));
    entry["passes"].as_object_mut().unwrap().remove("is_salted").unwrap();
    entry["passes"]["gate"] = json!(gate.dir);
    let part = &mut entry["passes"]["parts"][0];
    part["words"] = json!([unsalted("git"), unsalted("push")]);
    for effect in part["effects"].as_array_mut().unwrap() {
        effect[1] = Value::Null;
    }
    fs::write(path, entry.to_string()).unwrap();
    gate.call("git push").run().ok();
    gate.call("git push").run().exits(75);
}

#[test]
fn the_daemon_salts_its_keys_and_still_takes_an_unsalted_one() {
    let sandbox = Sandbox::new();
    let root = sandbox.root.display();
    let mut daemon =
        Background::start(&mut sandbox.gatectl(&format!("serve --socket {root}/socket --state {root}/served")));
    daemon.prints("serving on");
    let order = |order: Value| {
        let order = serde_json::from_value(order).unwrap();
        let backend = shimgate_gate::backend::Backend::Remote(format!("{root}/socket"));
        serde_json::to_value(backend.send(&order).unwrap()).unwrap()
    };
    let ask = json!({"ask": {
        "request": {
            "request": "", "argv": ["git", "push"], "cwd": "/", "confirm": "action", "risk": 50, "understood": true,
            "rule": "rule", "layer": "preset", "message": "", "effects": [], "commands": [], "gate": "/gate", "uid": 0,
        },
        "digest": "digest", "parts": [], "lineage": [], "is_leaving": true, "is_trial": false,
    }});
    let id = order(ask.clone())["standing"]["pending"]["id"].clone();

    let uid = nix::unistd::getuid().to_string();
    let mut hasher = Sha256::new();
    for text in [&uid, "digest"] {
        hasher = hasher.chain_update(text.len().to_le_bytes()).chain_update(text);
    }
    let store = sandbox.root.join("served/approvals");
    let unsalted_key = store.join(hex::encode(&hasher.finalize()[..16]));
    for ending in ["json", "request"] {
        assert!(!unsalted_key.with_extension(ending).exists());
        fs::rename(&files_ending(&store, ending)[0], unsalted_key.with_extension(ending)).unwrap();
    }
    assert_eq!(order(json!("list"))["listed"][0]["id"], id);
    order(json!({"answer": {"id": id, "answer": {"once": 60}}}));
    assert_eq!(order(ask.clone())["standing"]["granted"]["id"], id);
    assert!(order(ask)["standing"]["pending"].is_object());
}
