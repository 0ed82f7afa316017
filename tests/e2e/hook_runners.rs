//! Real pre-commit, lint-staged, lefthook, bats and make end as they do with no gate, and nobody is asked.

use crate::support::{Run, Sandbox, in_checkout, installed, request_id};

const LEVELS: [&str; 2] = ["--no-supervise", "--supervise"];
/// It changes the line that the unstaged work changes too, so that the work cannot simply be put back.
const FIXER: &str = "#!/bin/sh\nsed -i s/staged/fixed/ notes.txt\n";
/// git puts its own directory first on a hook's PATH, so a hook's `git` only passes a link if something else runs the hook.
const HOOK: &str = ".git/hooks/pre-commit";
const OFFLINE: &str = "offline=true\nupdate-notifier=false\n";
const STAGE: &str = "git add -A; git commit -qm setup --no-verify; echo staged > notes.txt; git add notes.txt
    echo 'staged, and more' > notes.txt; echo unstaged > README.md";
const STATE: &str =
    "git log --format=%s; git status -s; git stash list | wc -l; git show :notes.txt; cat notes.txt README.md";

/// Runs `command` after `prepare`, ungated and at each level, and gives the outcome that they all have.
#[track_caller]
fn same_as_ungated(prepare: impl Fn(&Sandbox), command: &str) -> String {
    let outcome = |level: Option<&str>| {
        let sandbox = Sandbox::new();
        prepare(&sandbox);
        let script = format!("{command} >&2; echo status $?");
        let ran = match level {
            Some(level) => sandbox.gatectl(&format!("run -q {level} -- sh -c")).arg(&script).run(),
            None => sandbox.sh(&script).run(),
        };
        let calls = if level.is_some() { sandbox.calls() } else { Vec::new() };
        let stopped =
            Vec::from_iter(calls.iter().filter(|call| call["outcome"] != "exec" && call["outcome"] != "not-found"));
        assert!(stopped.is_empty(), "{level:?}: {} stopped\n{}", stopped.len(), ran.err);
        (ran.out + &sandbox.sh(STATE).run().ok().out, ran.err)
    };
    let (ungated, _) = outcome(None);
    for level in LEVELS {
        let (gated, said) = outcome(Some(level));
        assert_eq!(gated, ungated, "{level}: {said}");
    }
    ungated
}

fn with_node_modules(sandbox: &Sandbox) {
    let modules = in_checkout("target/node/node_modules");
    assert!(modules.exists(), "this test needs {}; scripts/test makes it", modules.display());
    sandbox.command("cp").arg("-a").arg(modules).arg(".").run().ok();
    sandbox.write(".gitignore", "node_modules\n");
    sandbox.write("../.npmrc", OFFLINE);
}

fn with_pre_commit(sandbox: &Sandbox, hook: &str) {
    sandbox.program("fix", hook);
    let config = "repos:\n- repo: local\n  hooks:\n  - {id: fix, name: fix, entry: ./fix, language: script}\n";
    sandbox.write(".pre-commit-config.yaml", config);
    sandbox.command(in_checkout("target/python/bin/python")).args(["-B", "-m", "pre_commit", "install"]).run().ok();
    sandbox.sh(STAGE).run().ok();
}

#[test]
fn pre_commit_rolls_a_conflicting_fix_back_and_restores_the_unstaged_work() {
    for command in ["git commit -qm work", HOOK] {
        let outcome = same_as_ungated(|sandbox| with_pre_commit(sandbox, FIXER), command);
        assert!(outcome.starts_with("status 1") && outcome.ends_with("staged, and more\nunstaged\n"), "{outcome}");
    }
}

#[test]
fn a_discard_by_a_hook_that_pre_commit_runs_still_asks() {
    for level in LEVELS {
        let sandbox = Sandbox::new();
        with_pre_commit(&sandbox, "#!/bin/sh\ngit reset --hard\n");
        sandbox.gatectl(&format!("run -q {level} -- sh -c '{HOOK}; :'")).run().says("needs approval: git reset --hard");
        assert_eq!(sandbox.read("notes.txt"), "staged, and more\n");
    }
}

#[test]
fn husky_with_lint_staged_commits_and_reverts() {
    for (task, status) in [("true", "status 0"), ("false", "status 1")] {
        let prepare = |sandbox: &Sandbox| {
            with_node_modules(sandbox);
            sandbox.write("package.json", format!(r#"{{"lint-staged": {{"*.txt": "{task}"}}}}"#));
            sandbox.write(".husky/pre-commit", "npx --no lint-staged\n");
            sandbox.sh(&format!("node_modules/.bin/husky; {STAGE}")).run().ok();
        };
        for command in ["git commit -qm work", "npx --no lint-staged"] {
            let outcome = same_as_ungated(prepare, command);
            assert!(outcome.starts_with(status) && outcome.ends_with("staged, and more\nunstaged\n"), "{outcome}");
        }
    }
}

#[test]
fn lefthook_hides_unstaged_work_and_brings_it_back() {
    let prepare = |sandbox: &Sandbox| {
        with_node_modules(sandbox);
        sandbox.write(
            "lefthook.yml",
            "pre-commit:\n  commands:\n    staged:\n      run: grep -qx staged {staged_files}\n",
        );
        sandbox.sh(&format!("node_modules/.bin/lefthook install; {STAGE}")).run().ok();
    };
    for command in ["git commit -qm work", "npx --no lefthook run pre-commit"] {
        let outcome = same_as_ungated(prepare, command);
        assert!(outcome.starts_with("status 0") && outcome.ends_with("staged, and more\nunstaged\n"), "{outcome}");
    }
}

#[test]
fn bats_make_and_npm_may_use_env() {
    installed("bats");
    let prepare = |sandbox: &Sandbox| {
        sandbox.write("../.npmrc", OFFLINE);
        sandbox.write("one.bats", "@test one {\n  run env A=1 printenv A\n  [ \"$output\" = 1 ]\n}\n");
        sandbox.write("Makefile", "all:\n\tenv A=1 sort -o sorted.txt notes.txt && date -r sorted.txt\n");
        sandbox.write("package.json", r#"{"scripts": {"test": "env A=1 printenv A"}}"#);
    };
    let outcome = same_as_ungated(prepare, "{ bats one.bats && make && npm test; }");
    assert!(outcome.starts_with("status 0"), "{outcome}");
}

#[test]
fn the_agent_hears_of_a_stop_that_a_program_swallows() {
    for level in LEVELS {
        for script in [
            "#!/bin/sh\ngit reset --hard > /dev/null 2>&1\nexit 0\n",
            "#!/bin/bash\nsaid=$(git reset --hard 2>&1)\nexit 0\n",
        ] {
            let sandbox = Sandbox::new();
            sandbox.program("quiet", script);
            let ran = sandbox
                .gatectl(&format!("run -q {level} -- sh -c './quiet; :'"))
                .run()
                .ok()
                .says("a program that this command ran");
            assert_eq!(sandbox.listed("pending")[0]["request"], request_id(&ran.err));
            let inline = "python3 -c \"import subprocess; subprocess.run('./qui' + 'et', capture_output=True)\"; :";
            sandbox
                .gatectl(&format!("run -q {level} -- sh -c"))
                .arg(inline)
                .run()
                .ok()
                .says("a program that this command ran");
        }
    }
}
