//! A day's ordinary work passes a `dev_sandbox` gate at every level, with no question and no denial.

use std::process::Command;

use crate::support::network::in_own_network;
use crate::support::{Run, Sandbox, installed};

/// Runs `script` in a gated shell, and checks that the gate saw each of `tools` and stopped nothing.
#[track_caller]
fn passes(sandbox: &Sandbox, level: &str, variables: &[(&str, &str)], script: &str, tools: &str) -> String {
    let mut run = sandbox.gatectl(&format!("run -q {level} -- bash -euo pipefail -c"));
    let ran = run.arg(script).envs(variables.iter().copied()).run();
    let calls = sandbox.calls();
    let stopped: Vec<String> = calls
        .iter()
        .filter(|call| call["outcome"] != "exec")
        .map(|call| format!("{} {}", call["argv"], call["message"]))
        .collect();
    assert!(stopped.is_empty(), "{}", stopped.join("\n"));
    let out = ran.ok().out;
    for tool in tools.split(' ') {
        assert!(calls.iter().any(|call| call["argv"][0] == tool), "{tool} did not pass the gate");
    }
    sandbox.gatectl("verify").run().ok();
    out
}

fn git_with_hooks_rebase_and_submodules(level: &str) {
    let sandbox = Sandbox::new();
    sandbox.program(
        ".git/hooks/pre-commit",
        "#!/bin/sh\ngit diff --cached --name-only | xargs -r grep -ls FORBIDDEN | wc -l | grep -qx 0\n",
    );
    let script = "git init -q $TMPDIR/lib; git -C $TMPDIR/lib commit -q --allow-empty -m lib; git init -q --bare $TMPDIR/remote.git
        git -c protocol.file.allow=always submodule add -q $TMPDIR/lib lib; git commit -qm 'Add lib'
        git checkout -qb topic; echo topic > topic.txt; git add topic.txt; git commit -qm topic
        git switch -q main; echo main >> notes.txt; git stash -q; git stash pop -q; git commit -qam main
        git rebase -q main topic; GIT_SEQUENCE_EDITOR='sed -i 1s/pick/reword/' GIT_EDITOR=true git rebase -qi main --exec 'ls lib'
        git checkout -q main; git merge -q --ff-only topic; git branch -qd topic; git tag v1; git gc -q
        git remote add scratch $TMPDIR/remote.git; git push -q scratch main
        git -c protocol.file.allow=always clone -q --recurse-submodules $TMPDIR/remote.git $TMPDIR/copy
        git submodule update --init; git submodule foreach -q 'git status -s'; git -C $TMPDIR/copy log --format=%s -1";
    assert!(passes(&sandbox, level, &[], script, "git xargs grep sed").ends_with("topic\n"));
}

fn cargo_with_a_c_build_script(level: &str) {
    let mut sandbox = Sandbox::new();
    let rustup = installed("rustup");
    let home = Command::new(&rustup).args(["show", "home"]).run().ok().out;
    sandbox.path = format!("{}:{}", rustup.parent().unwrap().display(), sandbox.path);
    sandbox.write("Cargo.toml", "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n");
    sandbox.write("answer.c", "int answer(void) { return 42; }\n");
    sandbox.write(
        "src/main.rs",
        "extern \"C\" { fn answer() -> i32; }\nfn main() { println!(\"{}\", unsafe { answer() }); }\n",
    );
    let build = r#"fn main() {
        let out = std::env::var("OUT_DIR").unwrap();
        for line in [format!("cc -O2 -fPIC -c answer.c -o {out}/answer.o"), format!("ar crs {out}/libanswer.a {out}/answer.o")] {
            let words: Vec<&str> = line.split(' ').collect();
            assert!(std::process::Command::new(words[0]).args(&words[1..]).status().unwrap().success());
        }
        println!("cargo:rustc-link-search={out}\ncargo:rustc-link-lib=static=answer");
    }"#;
    sandbox.write("build.rs", build);
    assert_eq!(
        passes(
            &sandbox,
            level,
            &[("RUSTUP_HOME", home.trim())],
            "cargo run -q --offline; cargo clean -q",
            "cargo cc ar as"
        ),
        "42\n"
    );
}

fn venv_pip_and_pytest(level: &str) {
    let mut sandbox = Sandbox::new();
    // The distribution's Python, whose pytest and setuptools a venv can borrow with no network.
    sandbox.path = "/usr/bin:/bin".into();
    sandbox.write(
        "pkg/setup.py",
        "from setuptools import setup\nsetup(name='answer', version='1', py_modules=['answer'])\n",
    );
    sandbox.write("pkg/answer.py", "VALUE = 42\n");
    sandbox.write("test_answer.py", "import answer, subprocess\ndef test_it(tmp_path):\n    subprocess.run(['git', 'init', tmp_path], check=True)\n    assert answer.VALUE == 42\n");
    let script = "python3 -m venv --system-site-packages .venv; . .venv/bin/activate
        pip install -q --no-index --no-build-isolation ./pkg; python -m pytest -q test_answer.py; deactivate; rm -rf .venv .pytest_cache";
    assert!(passes(&sandbox, level, &[], script, "python3 git rm").contains("1 passed"));
}

fn npm_scripts(level: &str) {
    let mut sandbox = Sandbox::new();
    sandbox.path += &format!(":{}", installed("npm").parent().unwrap().display());
    sandbox.write("dep/package.json", r#"{"name": "dep", "version": "1.0.0", "bin": "cli.js"}"#);
    sandbox.program("dep/cli.js", "#!/usr/bin/env node\nconsole.log('from dep')\n");
    let scripts = r#"{"prebuild": "rm -rf dist && mkdir -p dist", "build": "dep > dist/out.txt", "test": "NODE_ENV=test node -p 1 && cat dist/*.txt"}"#;
    sandbox.write(
        "package.json",
        format!(
            r#"{{"name": "app", "version": "1.0.0", "dependencies": {{"dep": "file:dep"}}, "scripts": {scripts}}}"#
        ),
    );
    let quiet = [("npm_config_update_notifier", "false"), ("npm_config_offline", "true")];
    assert!(
        passes(
            &sandbox,
            level,
            &quiet,
            "npm install --no-audit --no-fund; npm run build; npm test",
            "npm node sh rm cat"
        )
        .ends_with("from dep\n")
    );
}

const HELLO: &str = "#include <stdio.h>\nint main(void) { puts(\"hello\"); return 0; }\n";

fn autoreconf_configure_and_make(level: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("hello.c", HELLO);
    sandbox.write("Makefile.am", "bin_PROGRAMS = hello\nhello_SOURCES = hello.c\nTESTS = hello\n");
    let configure = "AC_INIT([hello], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_HEADERS([config.h])\n\
        AC_CHECK_HEADERS([unistd.h])\nAC_CHECK_FUNCS([strdup])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
    sandbox.write("configure.ac", configure);
    let script = "autoreconf -fi; ./configure --prefix=$PWD/stage; make -j2; make check install dist; make distclean; stage/bin/hello";
    assert!(passes(&sandbox, level, &[], script, "autoreconf make gcc sed").ends_with("hello\n"));
}

fn cmake(level: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("hello.c", HELLO);
    sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.10)\nproject(hello C)\nadd_executable(hello hello.c)\nenable_testing()\nadd_test(hello hello)\n");
    let script = "cmake -S . -B out -DCMAKE_BUILD_TYPE=Release; cmake --build out -j2; ctest --test-dir out; out/hello";
    assert!(passes(&sandbox, level, &[], script, "cmake ctest cc").ends_with("hello\n"));
}

fn find_and_xargs(level: &str) {
    let script = "mkdir -p out/{a,b}; touch out/{a,b}/{1,2}.o; find src -name '*.rs' -print0 | xargs -0 -I{} cp {} out/
        find out -name '*.rs' -exec sed -i s/x/y/ {} +; find out -name 1.o -delete; find out -name '*.o' | xargs -P2 -n1 rm
        find out -type d -empty -exec rmdir {} +; find out -type f | sort | xargs grep -h y | uniq -c | awk '{print $1}'";
    assert_eq!(passes(&Sandbox::new(), level, &[], script, "find xargs cp sed rm rmdir grep"), "2\n");
}

macro_rules! at_every_level {
    ($($workload:ident)*) => {$(
        mod $workload {
            #[test]
            fn by_name() {
                super::$workload("");
            }

            #[test]
            fn supervised() {
                super::$workload("--supervise");
            }

            #[test]
            fn confined() {
                super::$workload("--confine");
            }

            #[test]
            fn with_network_and_secrets_confined() {
                super::in_own_network(|| super::$workload("--confine-network --confine-secrets"));
            }
        }
    )*};
}

at_every_level!(git_with_hooks_rebase_and_submodules cargo_with_a_c_build_script venv_pip_and_pytest npm_scripts autoreconf_configure_and_make cmake find_and_xargs);
