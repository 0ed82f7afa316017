//! `gatectl check`: its output and exit statuses, and the readers behind it.

use serde_json::json;

use crate::support::{Run, Sandbox, has_rule};

#[test]
fn the_json_and_the_exit_statuses_are_the_contracts() {
    let sandbox = Sandbox::new();
    let answer = sandbox.gatectl("check --json -- adb shell pm clear com.example.app").run().exits(2).json();
    let effect = &answer["effects"][0];
    let reason = &answer["reasons"][0];
    assert_eq!(
        json!([
            answer["decision"],
            answer["confirm"],
            answer["risk"],
            answer["understood"],
            effect["effect"],
            effect["target"],
            reason["layer"],
            answer["device"]
        ]),
        json!(["allow", "action", 75, true, "device.erase", "com.example.app", "preset",
            {"string": "pm clear com.example.app", "commands": [["pm", "clear", "com.example.app"]]}])
    );
    sandbox.gatectl("check git status --short").run().ok().says("allowed: git status --short");
    sandbox.gatectl("check -- not-installed --flag").run().ok().says("unassessed");
    sandbox.gatectl("check --line 'ls | sort -o x'").run().exits(1).says("forbidden-option").says("instead:");
    sandbox.gatectl("check --preset nope -- ls").run().exits(3);
    sandbox.gatectl("check").run().exits(5);
    sandbox.gatectl("check --line ls -- ls").run().exits(5);
    assert!(!sandbox.home.join(".local").exists());
}

#[test]
fn a_batch_is_read_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let text = "\u{feff}{\"argv\":[\"ls\"],\"id\":1}\r\n\r\n{\"line\":\"cat .env\"}";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let ran = sandbox.gatectl("check --batch -").feed(&bytes).ok();
        assert!(ran.says("read.secret").out.lines().count() == 2);
    }
    for bad in ["{\"argv\":[]}", "{\"argv\":[1]}", "{", "{}"] {
        sandbox
            .gatectl("check --batch -")
            .feed(format!("{{\"line\":\"ls\"}}\n{bad}").as_bytes())
            .exits(4)
            .says("standard input:2");
    }
    sandbox.gatectl("check --batch -").feed(&vec![b' '; (16 << 20) + 1]).exits(3).says("longer than 16 MiB");
}

#[test]
fn a_commands_text_cannot_drive_the_terminal() {
    let sandbox = Sandbox::new();
    let ran = sandbox.gatectl("check -- touch").arg("../\x1b[2K\rallowed\u{202e}\n").run().exits(2);
    assert!(!ran.says(r"\033[2K\015allowed\342\200\256\n").out.contains(['\x1b', '\r', '\u{202e}']));
}

#[test]
fn shell_text_is_read_wherever_a_command_can_stand() {
    let sandbox = Sandbox::new();
    sandbox.expect(
        "",
        r#"typed echo "a $(git push -f) b"
           typed x=`git push -f`
           typed cat <(git push -f)
           typed echo ${x:-$(git push -f)} $((1 + $(true)))
           typed if true; then :; elif false; then git push -f; fi
           typed case $x in a|b) ls;; *) git push -f;; esac
           typed while read -r l; do { git push -f; } > /dev/null; done < notes.txt
           typed f() { git push -f; }
           typed false && git() { :; }; git push -f
           typed [[ -n $x && -f y ]] || ! time git push -f &
           typed eval 'g"i"t pu\sh' $'-\146'
           typed git push {-f,origin}
           typed command exec nice -n5 timeout 3 sh -c 'git push "$R" -f'
           run   echo 'git push -f' # git push -f
           run   greet() { echo hi; }; greet
           ask   cd ..; cd Documents && echo x > report.txt
           run   (cd ../Documents); echo x > report.txt
           run   cd ../Documents | true; echo x > report.txt
           ask   echo x >> $HOME/.bashrc
           ask   echo x &> ~/.bashrc
           ask   wc -l < .env
           ask   cat .en*
           ask   rm -r s?c
           ask   cat notes.txt > /dev/tcp/example.com/80
           unread cd "$DIR" && rm -r src
           unread true || cd /tmp; echo x > file
           unread $TOOL push -f
           unknown echo 'unclosed"#,
    );
    let documents =
        ["cat <<E\n$(git push -f)\nE", "cat <<'E'\n$(git push -f)\nE\nls", "cat <<-E\n\tgit push -f\n\tE\ngit push"];
    let answers = sandbox.decide("", documents.map(|line| json!({"line": line})));
    assert_eq!(Vec::from_iter(answers.iter().map(|answer| &answer["confirm"])), ["typed", "none", "action"]);
}

#[test]
fn what_cannot_be_read_is_left_to_meet_the_gate_in_every_preset() {
    Sandbox::new().expect(
        "--preset read_only",
        r#"unread bash -c '$CMD "$@"' name
           run    bash -c 'git log > /tmp/out 2>&1'
           deny   bash -c 'rm "$FILE"'
           deny   GIT_PAGER=./pager git log
           deny   export GIT_EXTERNAL_DIFF=./x; git diff
           run    GIT_PAGER= git log
           deny   LD_PRELOAD=./x.so ls
           deny   bash script.sh
           deny   ./ls
           stop   git status --no-such-option"#,
    );
}

#[test]
fn a_doubtful_dry_run_is_not_one() {
    Sandbox::new().expect(
        "",
        "run   git clean -fdn
         ask   git clean -fdn --no-dry-run
         ask   git clean -fde -n
         ask   git clean -fd -- -n
         typed git push -f --future-option --dry-run
         typed git --future-option value push -f
         typed timeout --future-option value 5 git push -f
         run   kubectl delete pod a --dry-run=client
         typed kubectl delete pod a --dry-run=client --dry-run=none
         ask   kubectl future-verb pod a",
    );
}

#[test]
fn paths_are_judged_where_they_lead() {
    let sandbox = Sandbox::new();
    sandbox
        .sh("ln -s loop loop && ln -s ../Documents/new dangling && ln -s /usr/bin/env python && ln -s / root")
        .run()
        .ok();
    sandbox.expect(
        "",
        "ask   touch dangling
         run   rm dangling link-out
         typed rm -r link-out/
         ask   touch link-deep/../x
         ask   touch link-inner/../../x
         ask   touch missing/../link-out/x
         run   cat loop
         run   ln -sf /bin/sh python
         deny  cp notes.txt python
         deny  rm -r root/
         deny  rm -r {WS}/..
         deny  tee /dev/fd/../../etc/hosts
         run   tee /dev/stderr /dev/fd/63 /dev/null
         deny  cat /proc/self/task/1/mem
         ask   cat /proc/self/environ
         run   cat ~/.ssh/id_ed25519.pub
         run   ls ~/.ssh
         ask   touch /usr/local/bin/x
         run   rm -r ~/.cache/pip
         ask   rm ~/Documents/report.txt
         ask   mv .git /tmp/x
         run   rm .git/index.lock
         ask   some-unknown-tool ~/.aws/credentials",
    );
    sandbox.expect("--jail .", "deny cat --future=/etc/passwd\n deny cat -Zf../x\n deny ls /tmp\n deny some-unknown-tool ../x\n run cat README.md");
}

#[test]
fn options_that_redirect_a_request_name_hosts_too() {
    Sandbox::new().expect(
        "",
        "ask   curl -x proxy.example.com:3128 https://github.com/
         ask   curl --resolve github.com:443:192.0.2.1 https://github.com/
         ask   curl --connect-to ::other.example.com: https://github.com/
         ask   curl https://github.com@example.com/
         ask   curl https://github.com.example.com/
         run   curl HTTPS://GitHub.com./a
         run   curl -XPOST 0x7f.1:3000
         ask   curl localhost:2375/containers/json
         ask   curl file://{HOME}/.ssh/id_ed25519
         ask   scp notes.txt me@github.com:x
         deny  curl --resolve a.example:80:169.254.169.254 http://a.example/
         deny  curl 'http://{example.com,0xa9fea9fe}/'
         deny  http_proxy=169.254.169.254:80 curl http://github.com/
         deny  nc 169.254.169.254 80
         deny  git clone http://[::ffff:a9fe:a9fe]/x
         deny  some-unknown-tool --url=http://metadata.google.internal/
         run   grep 169.254.169.254 notes.txt",
    );
}

#[test]
fn windows_programs_get_no_character_that_windows_would_change() {
    let sandbox = Sandbox::new();
    sandbox.expect("", "deny adb.exe pull a ..／b\n deny ADB.EXE -ｓ x devices\n deny X=ｏ adb.exe devices\n run adb.exe pull a 'é 表.txt'");
    sandbox
        .gatectl("check -- adb.exe devices")
        .current_dir(sandbox.write("ａ/file", "").parent().unwrap())
        .run()
        .exits(1);
    let refused = sandbox.gatectl("check -- adb.exe devices").env("NOTE", "secret＂").run().exits(1);
    assert!(!refused.says("$NOTE").out.contains("secret"));
    sandbox.user_policy("windows.code_page = 932");
    sandbox.expect("", "deny adb.exe pull a 'a 表'\n run adb.exe pull a 表\n run adb pull a 'a 表'");
}

#[test]
fn input_just_past_a_limit_is_refused() {
    use shimgate_engine::limits::*;
    let sandbox = Sandbox::new();
    let nested = |depth: usize| json!({"line": format!("{}ls{}", "( ".repeat(depth - 1), " )".repeat(depth - 1))});
    let wrapped = |depth: usize| json!({"argv": ([vec!["nice"; depth - 1], vec!["ls"]].concat())});
    let commands = |count: usize| json!({"line": "id;".repeat(count)});
    let lookups = |count: usize| json!({"argv": ["cat", "a/".repeat(count)]});
    let script = |bytes: usize| json!({"line": " ".repeat(bytes)});
    let variables = |count: usize| json!({"line": String::from_iter((0..count).map(|n| format!("v{n}=1;")))});
    let hosts = |count: usize| json!({"argv": ["curl", format!("http://h[1-{count}].localhost/")]});
    let cases: [(&dyn Fn(usize) -> serde_json::Value, usize); 7] = [
        (&nested, NESTING),
        (&wrapped, NESTING),
        (&commands, COMMANDS),
        (&lookups, LOOKUPS),
        (&script, SCRIPT_BYTES),
        (&variables, VARIABLES),
        (&hosts, EXPANSIONS),
    ];
    for (make, limit) in cases {
        let answers = sandbox.decide("", [make(limit), make(limit + 1)]);
        assert_eq!((has_rule(&answers[0], "limit"), has_rule(&answers[1], "limit")), (false, true), "{limit}");
    }
}

#[test]
fn files_just_past_their_limits_are_refused() {
    let sandbox = Sandbox::new();
    let most = 16 << 20;
    for (length, status) in [(most, 0), (most + 1, 3)] {
        sandbox
            .gatectl("check --policy")
            .arg(sandbox.write("p.toml", " ".repeat(length)))
            .arg("ls")
            .run()
            .exits(status);
        sandbox.gatectl("check --batch -").feed(" ".repeat(length).as_bytes()).exits(status);
    }
    sandbox.gatectl("hook claude").feed(" ".repeat(most + 1).as_bytes()).ok().says("limit of 16 MiB");
    let listed =
        &sandbox.decide("", [json!({"line": String::from_iter((0..33).map(|n| format!("cat {n};")))})])[0]["effects"];
    assert_eq!((listed.as_array().unwrap().len(), &listed[31]["more"]), (32, &json!(1)));
}

#[test]
fn sql_on_standard_input_is_read_where_the_text_spells_it_out() {
    let cases = [
        (true, "psql app <<EOF\nbegin;\nDROP TABLE $t;\nEOF"),
        (true, "cat <<-'EOF' | timeout 9 mysql app\n\tdelete from t;\n\tEOF"),
        (true, "echo -e 'select 1;\\ndrop table t' | sh -c 'sqlite3 app.db'"),
        (true, "/usr/bin/printf 'begin;\\n\\tdrop table t;' | cat - | psql -f - app"),
        (true, "psql a <<A; psql b <<B\nselect 1\nA\ntruncate t\nB"),
        (false, "psql app <<EOF\nselect 'drop table t'; -- drop table t\nEOF"),
        (false, "echo 'drop table t' | psql app < schema.sql"),
        (false, "echo 'drop table t' | wc -l | psql app"),
        (false, "cat <<EOF > later.sql; psql app\ndrop table t\nEOF"),
        (false, "psql app 3<<< 'drop table t'"),
    ];
    let answers = Sandbox::new().decide("", cases.map(|(_, line)| json!({"line": line})));
    for ((discards, line), answer) in cases.iter().zip(answers) {
        assert_eq!(answer["reasons"][0]["rule"] == "dev_sandbox:discard", *discards, "{line}: {answer}");
    }
}

#[test]
fn a_function_is_read_in_its_directory_unless_the_text_can_leave_that() {
    let table = "ask f() { rm -r src; }; echo cdn-source; f
                 run f() { rm -r src; }; command -- cd build; f
                 run f() { rm -r src; }; (cd build; f)";
    Sandbox::new().expect("", table);
}

#[test]
fn after_a_cd_that_may_fail_both_directories_count() {
    let sandbox = Sandbox::new();
    sandbox.expect(
        "",
        "ask cd missing; rm -r src
         ask cd notes.txt; rm -r src
         ask cd /tmp/missing/x; git reset --hard
         ask cd missing || rm -r src
         ask cd missing || echo no; rm -r src
         ask cd missing && ls; rm -r src
         ask cd missing; cd src; rm -r deep
         ask ! cd missing && rm -r src
         ask (cd missing; rm -r src)
         ask cd missing; echo x > ../Documents/report.txt
         ask set -e; set +e; cd missing; rm -r src
         ask if [ -d missing ]; then cd missing; fi; rm -r src
         ask [ -d missing ] || echo no; cd missing; rm -r src
         ask [ -d ../Documents ] && cd ../Documents; rm report.txt
         ask pushd ../Documents; rm report.txt
         ask pushd build; popd; rm -r src
         ask cd build; cd -; rm -r src
         run pushd build; rm -r src; popd
         run mkdir new && cd new && ls; rm -r src
         run cd build; rm -r src
         run cd missing && rm -r src
         run cd missing && ls && rm -r src
         run cd missing || exit 1; rm -r src
         run cd missing || { echo no; exit; }; rm -r src
         run set -euo pipefail; cd missing; rm -r src
         run mkdir -p new/sub; cd new; rm -r src
         run git clone https://github.com/a/b new; cd new; rm -r src
         run if cd missing; then rm -r src; fi
         run if [ -d missing ]; then cd missing; rm -r src; fi
         run cd missing; cd {WS}/build; rm -r src",
    );
}

#[test]
fn a_blocked_path_is_not_reached_through_the_tree_that_holds_it() {
    let sandbox = Sandbox::new();
    sandbox.write("data/customers.csv", "");
    sandbox.write("build/keys-1/a", "");
    sandbox.user_policy("paths.blocked = ['data', 'src/deep/er', 'build/keys-*']");
    sandbox.expect(
        "",
        "deny git clean -fd
         deny git clean -f '*.csv'
         deny git -C build clean -fd :/
         deny git stash -u
         deny git -C build stash -a
         deny git checkout .
         deny find . -name '*.csv' -delete
         deny find . -name '*.csv' -exec cat {} +
         deny find -name '*.csv' -execdir rm {} ';'
         deny fd -e csv -x rm
         deny chmod -R 000 .
         deny rsync -a --delete ../other/ ./
         deny rm -r build
         ask  git clean -fd notes.txt
         run  git clean -nd
         run  git stash
         run  find . -name '*.csv'
         run  find /tmp/x -name '*.csv' -delete",
    );
}

#[test]
fn git_does_not_take_in_a_blocked_path_with_the_tree_that_holds_it() {
    let sandbox = Sandbox::new();
    sandbox.write("data/customers.csv", "");
    sandbox.user_policy("paths.blocked = ['data', 'src/main.rs']");
    sandbox.expect(
        "",
        "deny git add .
         deny git -C src add -A
         deny git add -N '*.csv'
         run  git add -A src
         run  git -C src add .
         run  git add -u
         run  git add -n .",
    );
    sandbox.write(".gitignore", "/data/\n");
    sandbox.expect("", "run git add -A\ndeny git add -f .");
}

#[test]
fn a_blocked_pattern_is_found_at_any_depth() {
    let sandbox = Sandbox::new();
    sandbox.write("build/a/.b/c/key.pem", "");
    sandbox.write("dist/a/b/readme", "");
    sandbox.user_policy("paths.blocked = ['**/*.pem']");
    sandbox.expect(
        "",
        "deny rm -r build
         deny mv build/a out
         deny git clean -fd
         deny find . -name '*.pem' -exec rm {} +
         run  find . -name '*.c' -exec grep -l main {} +
         run  rm -r dist
         run  grep -r needle .",
    );
}

#[test]
fn git_may_clean_beside_a_blocked_path_that_it_ignores() {
    let sandbox = Sandbox::new();
    sandbox.write("data/customers.csv", "");
    sandbox.write("app/.env", "");
    sandbox.write("app/.gitignore", ".env\n");
    sandbox.write(".git/info/exclude", "/data/\n");
    sandbox.user_policy("paths.blocked = ['data', 'app/.env', 'src/main.rs']");
    sandbox.expect(
        "",
        "run  git stash -u
         ask  git clean -fd
         deny git stash -a
         deny git stash -u -a
         deny git clean -fdx
         deny git clean -fdX
         deny git clean -fd -e '!.env'",
    );
    sandbox.sh("git clean -fdq -e .gitignore && test -e data/customers.csv && test -e app/.env").run().ok();
    sandbox.write("app/.gitignore", ".env\n!.e*\n");
    sandbox.expect("", "deny git stash -u");
}

#[test]
fn a_glob_of_as_many_files_as_a_program_can_be_given_is_judged() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir many && cd many && seq 120000 | xargs touch").run().ok();
    sandbox.expect("", "run ls many/*\n run cd many && ls *");
}
