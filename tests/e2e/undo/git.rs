//! Refs, stashes, and repositories inside and beside the workspace.

use super::{agent, bytes_under, commands, noise, paths_under, picture, project, restore, store, supervised};
use crate::support::{Run, Sandbox};

const STATE: &str = "git for-each-ref refs/heads refs/tags; git stash list --format='%H %gs'; git status --short";
const COLLECT: &str =
    "git reflog expire --expire=now refs/heads/main HEAD; rm -f .git/ORIG_HEAD; git gc -q --prune=now";

fn with_history() -> Sandbox {
    let sandbox = project();
    let setup = "git switch -qc topic && echo t > t.txt && git add t.txt && git commit -qm topic && git switch -q main \
        && echo 2 >> README.md && git commit -qm second README.md && git tag -a v1 -m one && git stash -q -m kept \
        && echo edit >> notes.txt";
    sandbox.sh(setup).run().ok();
    sandbox
}

#[test]
fn branches_tags_stashes_and_commits_come_back_even_after_git_has_collected_them() {
    for options in ["--supervise", ""] {
        for command in [
            "git branch -D topic",
            "git stash drop",
            "git tag -d v1",
            "git reset --hard HEAD~1",
            "git commit --amend -m other",
        ] {
            let sandbox = with_history();
            let before = (sandbox.sh(STATE).run().out, picture(&sandbox.workspace));
            agent(&sandbox, &format!("{options} --preset dev_auto"), &[command]).run().ok();
            assert_eq!(commands(&sandbox), [command]);
            sandbox.sh(COLLECT).run().ok();
            restore(&sandbox, "last").ok();
            assert_eq!((sandbox.sh(STATE).run().out, picture(&sandbox.workspace)), before, "{options} {command}");
            sandbox.sh("git fsck --connectivity-only && git log -p --all").run().ok();
        }
    }
}

#[test]
fn what_only_moves_forward_is_no_loss() {
    let sandbox = with_history();
    agent(&sandbox, "--supervise", &["git commit -qam third", "git branch other", "git tag v2", "git gc -q"])
        .run()
        .ok();
    assert_eq!(commands(&sandbox), [""; 0]);
}

#[test]
fn a_backup_changes_nothing_in_the_repository_and_copies_no_clean_file() {
    let sandbox = project();
    for number in 0..40 {
        sandbox.write(format!("assets/{number}.bin"), noise(100_000));
    }
    sandbox.sh("git add assets && git commit -qm assets").run().ok();
    let of_git = || {
        Vec::from_iter(
            paths_under(&sandbox.workspace.join(".git"))
                .into_iter()
                .map(|path| (path.metadata().unwrap().modified().unwrap(), path)),
        )
    };
    let before = (of_git(), picture(&sandbox.workspace));
    agent(&sandbox, "--supervise --preset dev_auto", &["rm -r assets"]).run().ok();
    assert!(bytes_under(&store(&sandbox)) < 100_000);
    restore(&sandbox, "last").ok();
    assert_eq!((of_git(), picture(&sandbox.workspace)), before);
}

#[test]
fn a_file_that_git_stores_otherwise_comes_back_as_it_was() {
    let sandbox = project();
    sandbox.write(".gitattributes", "*.bat text\n");
    for number in 0..20 {
        sandbox.write(format!("{number}.bat"), "one\r\ntwo\n");
    }
    sandbox.sh("git add . && git commit -qm scripts").run().ok();
    supervised(&sandbox, "rm *.bat").ok();
    restore(&sandbox, "last").ok();
    assert_eq!(sandbox.read("7.bat"), "one\r\ntwo\n");
}

#[test]
fn a_forced_push_and_a_remote_deletion_can_be_put_back_by_the_command_that_is_shown() {
    for command in ["git push -f origin main:topic", "git push origin --delete topic"] {
        let sandbox = with_history();
        let setup = "git init -q --bare ../../tmp/remote.git && git remote set-url origin ../../tmp/remote.git \
            && git push -q origin main topic && git branch -qD topic";
        sandbox.sh(setup).run().ok();
        let remote = || sandbox.sh("git ls-remote origin").run().ok().out;
        let before = remote();
        supervised(&sandbox, command).ok();
        assert_ne!(remote(), before);
        sandbox.sh("git reflog expire --expire=now --all; git gc -q --prune=now").run().ok();
        let shown = sandbox.gatectl("undo show last").run().ok().out;
        let (_, push) = shown.split_once("put it back with: ").unwrap();
        restore(&sandbox, "last").ok().says("only a push can");
        sandbox.sh(push).run().ok();
        assert_eq!(remote(), before);
    }
}

#[test]
fn nested_repositories_submodules_and_worktrees_come_back() {
    let sandbox = project();
    let setup = "git init -q nested && cd nested && for n in $(seq 30); do echo $n > $n; done && git add . && git commit -qm n \
        && echo edit > 1 && cd .. && git -c protocol.file.allow=always submodule -q add $PWD/nested module \
        && echo edit > module/2 && git worktree add -q ../beside && echo edit > ../beside/notes.txt";
    sandbox.sh(setup).run().ok();
    let state = || {
        sandbox.sh("for d in nested module ../beside; do git -C $d log --oneline; git -C $d diff; done").run().ok().out
    };
    let before = state();
    supervised(&sandbox, "git -C nested commit -q --allow-empty -m x && git -C nested reset -q --soft HEAD~1").ok();
    assert!(sandbox.listed("undo").iter().all(|backup| backup["deleted"] == 0 && backup["overwritten"] == 0));
    for command in [
        "python3 -c \"import shutil; [shutil.rmtree(tree) for tree in ('nested', 'module')]\"",
        "cd ../beside && perl -e 'unlink glob q(*)'",
    ] {
        supervised(&sandbox, command).ok();
        restore(&sandbox, "last").ok();
        assert_eq!(state(), before, "{command}");
    }
}

#[test]
fn a_whole_workspace_whose_deletion_was_allowed_comes_back_with_its_history() {
    let sandbox = with_history();
    let before = (sandbox.sh(STATE).run().out, picture(&sandbox.workspace));
    sandbox.user_policy("[[rule]]\nallow_effect = 'discard'");
    supervised(&sandbox, "rm -rf ../project").ok();
    let mut restore = sandbox.gatectl("undo restore last --yes --workspace project");
    restore.current_dir(&sandbox.home).run().ok();
    sandbox.write("build/app.apk", "x\n");
    assert_eq!((sandbox.sh(STATE).run().out, picture(&sandbox.workspace)), before);
}

#[test]
fn what_only_the_index_holds_and_what_is_in_another_commits_way_come_back() {
    let sandbox = with_history();
    sandbox.sh("echo staged > only && git add only && rm only && echo mine > t.txt").run().ok();
    let at_stake = sandbox.gatectl("check git reset --hard topic").run().says("the staged version of 1 file");
    at_stake.says("perhaps some of");
    agent(&sandbox, "--preset dev_auto", &["git reset --hard topic"]).run().ok();
    restore(&sandbox, "last").ok();
    assert_eq!([sandbox.sh("git show :only").run().ok().out, sandbox.read("t.txt")], ["staged\n", "mine\n"]);
}

#[test]
fn a_removed_worktree_works_again() {
    let sandbox = with_history();
    sandbox.sh("git worktree add -q ../beside topic && echo work > ../beside/new").run().ok();
    agent(&sandbox, "--supervise --preset ci_build", &["git worktree remove --force ../beside"]).run().ok();
    restore(&sandbox, "last").ok();
    assert_eq!(sandbox.sh("git -C ../beside status --short").run().ok().out, "?? new\n");
}

#[test]
fn a_repository_that_code_has_deleted_is_said_not_to_be_backed_up() {
    let sandbox = project();
    supervised(&sandbox, "python3 -c \"import shutil; shutil.rmtree('.' + 'git')\"").ok();
    sandbox.gatectl("undo show last").run().says("NOT backed up: a checkpoint does not copy the repository");
}

#[test]
fn commits_just_past_their_limit_are_not_said_to_be_backed_up() {
    for (count, expected) in [(1000, true), (1001, false)] {
        let sandbox = project();
        let commits = "commit refs/heads/long\ncommitter U <u@example.com> 0 +0000\ndata 0\n".repeat(count);
        sandbox.sh("git fast-import --quiet").feed(commits.as_bytes()).ok();
        let answer = sandbox.decide("--preset dev_auto", [serde_json::json!({"line": "git branch -D long"})]).remove(0);
        assert_eq!(answer["confirm"] == "none", expected, "{answer}");
        assert_eq!(answer["at_stake"].as_str().unwrap().ends_with(", backed up"), expected, "{answer}");
    }
}
