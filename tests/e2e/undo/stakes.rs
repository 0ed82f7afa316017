//! What a question says is at stake, and what is asked about because it cannot be saved.

use std::fs::File;

use serde_json::{Value, json};

use super::{agent, commands, project, restore, supervised};
use crate::support::{Run, Sandbox, request_id};

fn check(sandbox: &Sandbox, line: &str) -> Value {
    sandbox.decide("", [json!({"line": line})]).remove(0)
}

#[test]
fn a_question_about_a_discard_says_what_is_at_stake() {
    let sandbox = project();
    sandbox
        .sh("git branch merged; git branch own $(git commit-tree -p HEAD -m x 'HEAD^{tree}'); echo s > s; git add s")
        .run()
        .ok();
    sandbox.write("src/scratch.txt", "x");
    for (line, expected) in [
        ("git reset --hard", "2 edited files, backed up"),
        ("rm -r src", "1 edited file and 1 untracked, backed up"),
        ("rm -r src/deep", "nothing uncommitted"),
        ("git clean -fdx build", "build output, which is not backed up"),
        ("sqlite3 dev.db 'delete from t'", "perhaps 1 uncommitted file, backed up"),
        ("git clean -fd new", "2 untracked files, backed up"),
        ("git branch -D own", "the branch own (with 1 commit that no other has), backed up"),
        ("git branch -D merged", "the branch merged (all of its commits are on other branches), backed up"),
        ("rm -rf .git", "a repository's history, backed up"),
        ("rm -r ../Documents", "2 untracked files, backed up"),
        ("docker volume rm data", "data that the gate cannot see, and does not back up"),
    ] {
        assert_eq!(check(&sandbox, line)["at_stake"], expected, "{line}");
    }
    let stopped = supervised(&sandbox, "git reset --hard").exits(75).says("at stake: 2 edited files, backed up");
    assert_eq!(sandbox.listed("pending")[0]["at_stake"], "2 edited files, backed up");
    assert!(sandbox.approve(&request_id(&stopped.err)).contains("at stake  2 edited files, backed up"));
}

#[test]
fn check_names_what_would_be_saved_and_writes_nothing() {
    let sandbox = project();
    for (line, expected) in [
        ("rm -r new dev.db missing", &["dev.db", "new"][..]),
        ("git checkout .", &["src/main.rs"]),
        ("cp README.md draft.txt; : > .env", &[".env", "draft.txt"]),
        ("rm -r build README.md {TMP}/x", &[]),
        ("touch draft.txt; chmod +x draft.txt; echo >> draft.txt; tee -a draft.txt; ls", &[]),
    ] {
        let expected = Vec::from_iter(expected.iter().map(|name| sandbox.workspace.join(name)));
        assert_eq!(check(&sandbox, &sandbox.fill(line))["backup"], json!(expected), "{line}");
    }
    assert!(!super::store(&sandbox).exists());
}

#[test]
fn work_that_cannot_be_saved_is_asked_about_once() {
    let sandbox = project();
    File::create(sandbox.workspace.join("new/film.mkv")).unwrap().set_len(4_200_000_000).unwrap();
    let table = "ask rm new/film.mkv\nask find . -type f -delete\nask : > new/film.mkv\nrun find . -name '*.py' -delete
        run mv new old\nrun touch new/film.mkv\nrun sqlite3 new/film.mkv 'insert into t values (1)'";
    sandbox.expect("--preset dev_auto", table);
    let stopped = supervised(&sandbox, "rm -r new; :").exits(75).says("4.2 GB that cannot be backed up");
    sandbox.approve(&request_id(&stopped.err));
    supervised(&sandbox, "rm -r new; :").ok();
    assert!(!sandbox.workspace.join("new").exists());
    sandbox.gatectl("undo").run().says("1 NOT backed up");
    restore(&sandbox, "last").exits(1).says("film.mkv was not restored");
    assert_eq!(sandbox.read("new/a.py"), "work in new/a.py\n");
}

#[test]
fn dev_auto_runs_a_discard_only_if_all_of_it_is_backed_up() {
    let sandbox = project();
    let table = "run git reset --hard\nrun git clean -fdx\nrun rm -rf src\nrun git stash drop\nrun git branch -D main
        ask rm -rf .git\nask rm -rf {WS}\nask git gc --prune=now\nask git reflog expire --all\nask docker volume rm data
        ask sqlite3 dev.db 'drop table t'\nask git -C ../Documents reset --hard\nask git branch -D \"$name\"";
    sandbox.expect("--preset dev_auto", table);
    sandbox.user_policy("[[rule]]\nallow_effect = 'discard'\nbacked_up = true");
    sandbox.expect("", table);
    for policy in ["undo.enabled = false", "undo.exclude = ['src/deep']", "undo.max_size = 1"] {
        sandbox.user_policy(policy);
        sandbox.expect("--preset dev_auto", "ask rm -rf src");
    }
    sandbox.user_policy("");
    sandbox.base_policy("preset = 'dev_sandbox'");
    sandbox.expect("--preset dev_auto", "ask git reset --hard");
}

#[test]
fn policy_switches_it_off_or_leaves_paths_out_and_an_untrusted_project_cannot() {
    let sandbox = project();
    sandbox.user_policy("undo.enabled = false");
    supervised(&sandbox, "rm draft.txt").ok();
    assert!(!super::store(&sandbox).exists());
    assert_eq!(
        check(&sandbox, "git reset --hard")["at_stake"],
        "1 edited file, not backed up, since undo is switched off"
    );
    sandbox.gatectl("undo status").run().says("OFF");

    sandbox.user_policy("undo.exclude = ['*.db']");
    sandbox.write(".shimgate.toml", "[undo]\nenabled = false\nexclude = ['new']");
    agent(&sandbox, "--supervise", &["python3 -c pass", "rm dev.db", "rm -r new"]).run().ok();
    assert_eq!(commands(&sandbox), ["rm -r new"]);

    for (policy, complaint) in [
        ("undo.max_size = 'lots'", "not a size"),
        ("undo.days = 0", "at least 1 day"),
        ("undo.max_file = -1", "a size is"),
    ] {
        sandbox.user_policy(policy);
        sandbox.gatectl("check ls").run().exits(3).says(complaint);
    }
}
