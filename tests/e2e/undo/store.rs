//! What the store takes, and what it forgets.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use super::{agent, bytes_under, commands, noise, paths_under, project, restore, store, supervised};
use crate::support::process::wrapped;
use crate::support::{Run, Sandbox};

#[test]
fn commands_that_change_nothing_add_nothing_and_reading_takes_no_checkpoint() {
    let sandbox = project();
    sandbox.gatectl("run -q --supervise -- sh -c 'cat README.md; git status'").run().ok();
    assert!(!store(&sandbox).exists());
    agent(&sandbox, "--supervise", &["mkdir -p src"; 2]).run().ok();
    let before = (paths_under(&store(&sandbox)), bytes_under(&store(&sandbox)));
    agent(&sandbox, "--supervise", &["mkdir -p src; touch draft.txt"; 30]).run().ok();
    assert_eq!(paths_under(&store(&sandbox)), before.0);
    assert!(bytes_under(&store(&sandbox)).abs_diff(before.1) < 100);
}

#[test]
fn build_output_is_left_out_only_if_git_ignores_it_or_it_is_tagged() {
    let sandbox = project();
    sandbox.write(".gitignore", "node_modules\ndata\ndist\n");
    sandbox.write("cache/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n");
    for directory in ["node_modules", "data", "dist", "target", "cache"] {
        sandbox.write(format!("{directory}/file"), directory);
    }
    sandbox.sh("git add -f dist/file").run().ok();
    supervised(&sandbox, "perl -e 'unlink glob q(*/file)'").ok();
    let expected = ["data", "dist", "target"].map(|directory| sandbox.workspace.join(directory).join("file"));
    assert_eq!(sandbox.listed("undo")[0]["paths"], serde_json::json!(expected));
    sandbox.gatectl("undo status").run().ok().says("build, cache, node_modules: build output");

    sandbox.write(".gitignore", "");
    sandbox.write("node_modules/file", "mine");
    supervised(&sandbox, "perl -e 'unlink glob q(*/file)'").ok();
    assert_eq!(sandbox.listed("undo")[0]["deleted"], 1);
}

#[test]
fn a_large_file_is_left_to_the_command_that_names_it() {
    let sandbox = project();
    sandbox.user_policy("undo.max_file = '10 KB'");
    let film = noise(300_000);
    sandbox.write("film", &film);
    supervised(&sandbox, "python3 -c pass").ok();
    assert!(bytes_under(&store(&sandbox)) < 100_000);
    sandbox.gatectl("undo status").run().says("film, 300.0 kB: it is larger than");
    agent(&sandbox, "--supervise", &["mv film movie", "mv movie film"]).run().ok();
    assert_eq!(commands(&sandbox), [""; 0]);
    sandbox.program("clean", "#!/bin/sh\nrm film\n");
    supervised(&sandbox, "./clean").ok();
    restore(&sandbox, "last").ok();
    assert_eq!(std::fs::read(sandbox.workspace.join("film")).unwrap(), film);
}

#[test]
fn the_cap_holds_over_all_workspaces_and_the_oldest_goes_first() {
    let sandbox = project();
    sandbox.user_policy("undo.max_size = '1 MB'");
    for number in 0..8 {
        let workspace = if number % 2 == 0 { "." } else { "../other" };
        sandbox.write(format!("{workspace}/{number}"), noise(200_000));
        agent(&sandbox, &format!("--supervise --workspace {workspace}"), &[&format!("rm {workspace}/{number}")])
            .run()
            .ok();
        assert!(bytes_under(&store(&sandbox)) <= 1_000_000, "after {number}");
    }
    assert_eq!(commands(&sandbox), ["rm ./6", "rm ./4"]);
    restore(&sandbox, "last").ok();
}

#[test]
fn the_same_bytes_are_kept_once() {
    let sandbox = project();
    let bytes = noise(500_000);
    for name in ["a", "b", "a"] {
        sandbox.write(name, &bytes);
        supervised(&sandbox, &format!("rm {name}")).ok();
    }
    assert!(commands(&sandbox).len() == 3 && bytes_under(&store(&sandbox)) < 600_000);
}

fn age(sandbox: &Sandbox, id: &str, days: u64) {
    let file = paths_under(&store(sandbox)).into_iter().find(|path| path.ends_with(format!("{id}.jsonl"))).unwrap();
    File::open(file).unwrap().set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
}

#[test]
fn backups_expire_and_can_be_forgotten_now() {
    let sandbox = project();
    for name in ["a", "b", "c"] {
        sandbox.write(name, noise(100_000));
        supervised(&sandbox, &format!("rm {name}")).ok();
    }
    let ids = Vec::from_iter(sandbox.listed("undo").iter().map(|backup| backup["id"].as_str().unwrap().to_owned()));
    age(&sandbox, &ids[1], 13);
    age(&sandbox, &ids[2], 15);
    assert_eq!(commands(&sandbox), ["rm c", "rm b"]);
    assert!(bytes_under(&store(&sandbox)) < 250_000);
    sandbox.gatectl(&format!("undo prune {}", &ids[0][..6])).run().ok().says("forgot 1 backup");
    assert_eq!(commands(&sandbox), ["rm b"]);
    sandbox.gatectl("undo prune").run().ok();
    assert_eq!(bytes_under(&store(&sandbox)), 0);
    restore(&sandbox, "last").exits(3).says("no command has deleted");
}

#[test]
fn it_is_the_owners_alone_whatever_the_umask() {
    for umask in ["000", "777"] {
        let sandbox = project();
        let gate = sandbox.gate("");
        let script = format!("umask {umask}; exec \"$@\"");
        wrapped(&["sh", "-c", &script, "-"], &gate.call("rm draft.txt")).run().ok();
        for path in paths_under(&store(&sandbox)) {
            let expected = if path.is_dir() { 0o700 } else { 0o600 };
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, expected, "{}", path.display());
        }
        restore(&sandbox, "last").ok();
    }
}

#[test]
fn a_checkpoint_says_so_when_a_tree_is_just_too_deep() {
    for (depth, is_covered) in [(200, true), (201, false)] {
        let sandbox = project();
        sandbox.write(format!("{}file", "d/".repeat(depth)), "deep");
        supervised(&sandbox, "python3 -c pass").ok();
        let status = sandbox.gatectl("undo status").run().ok().out;
        assert_eq!(!status.contains("past the limit"), is_covered, "{status}");
    }
}
