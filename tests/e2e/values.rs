//! The values that a line shows are followed, and real bash agrees on them.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::support::{Run, Sandbox, samples};

#[test]
fn a_value_that_the_line_shows_is_judged() {
    let table = r#"
        stop d=~/Documents; rm -r "$d"
        stop export d=~/Documents && rm -r "${d:?}"/*
        stop for f in build ~/Documents/*.txt; do rm -r "$f"; done
        stop rm -rf "$(pwd)"
        stop push='git push -f'; $push
        stop empty=; rm -r "$empty"/*
        stop find . -type f -print0 | xargs -0 rm
        stop ls -A | xargs -I X rm -r X
        stop find ~/Documents -name '*.txt' | sort | while IFS= read -r f; do rm "$f"; done
        stop bash <<< 'git push -f'
        run d=$(mktemp -d); cd "$d"; git reset --hard; rm -r "$d"
        run find . -name '*.o' | xargs rm
        run find . -type f | grep tmp | xargs rm
        run echo ls | sh"#;
    Sandbox::new().expect("", table);
}

#[test]
fn a_value_that_may_have_changed_is_unread() {
    let sandbox = Sandbox::new();
    for (line, is_understood) in [
        ("git commit -m \"$(cat <<'EOF'\nIt's $done (at last)\nEOF\n)\"", true),
        ("for f in src/*.rs; do wc \"$f\" > \"/tmp/$(basename \"$f\")\"; done", true),
        ("f=a; true && f=b; cat $f", false),
        ("f=a; while true; do cat $f; f=b; done", false),
        ("g() { f=b; }; f=a; g; cat $f", false),
        ("f=a; g() { cat $f; }; f=b; g", false),
        ("f=a; bash -c 'cat $f'", false),
        ("f=a; . ./more; cat $f", false),
        ("f=a; declare -n r=f; r=b; cat $f", false),
        ("f=a:b; IFS=:; cat $f", false),
        ("cat $(echo a; echo b)", false),
        ("cat \"$(echo a > out)\"", false),
        ("ls -l | xargs cat", false),
        ("{ ls; echo more; } | xargs cat", false),
    ] {
        assert_eq!(sandbox.decide("", [json!({"line": line})])[0]["understood"], is_understood, "{line}");
    }
}

fn statement() -> impl Strategy<Value = String> {
    let word = select(vec![
        "${a:-q}",
        "p",
        "'q r'",
        "''",
        "$a",
        "\"$a\"",
        "$b",
        "\"$b\"",
        "p$a",
        "${a}$b",
        "{p,q}$a",
        "$(echo $b)",
        "\"$(echo q r)\"",
        "`echo p`",
        "\"$(printf %s \"$a\")\"",
        "$(cat <<< 's t')",
        "'src/*.rs'",
        "src/*.rs",
    ]);
    let simple = (
        select(vec![
            "a=1",
            "b=1",
            "a=1 b=$a",
            "export a=1",
            "a+=1",
            "a=1 true",
            "a[0]=1",
            "read a <<< 1",
            "printf -v b %s 1",
            "unset a",
            "eval 'b=p'",
            "declare -u a",
            "readonly b",
            "local a=1",
            "f",
            "true",
            "false",
            "continue",
            "tee u 1",
            "tee u 1",
            "tee u 1",
            "tee u 1",
            "tee u 1",
        ]),
        word.clone(),
    )
        .prop_map(|(form, word)| form.replace('1', word));
    simple.prop_recursive(2, 8, 3, move |inner| {
        let forms = select(vec![
            "1; 2",
            "1; 2",
            "1 && 2",
            "1 || 2",
            "(1); 2",
            "{ 1; } | { 2; }",
            "if 1; then 2; fi",
            "if 1; then :; else 2; fi",
            "for a in 3 s; do 1; 2; done",
            "f() { 1; }; 2",
            "for n in x y; do 1; 2; done",
        ]);
        (forms, inner.clone(), inner, word.clone()).prop_map(|(form, first, second, word)| {
            let fill = |character| match character {
                '1' => first.clone(),
                '2' => second.clone(),
                '3' => word.to_owned(),
                plain => plain.to_string(),
            };
            String::from_iter(form.chars().map(fill))
        })
    })
}

#[test]
fn where_the_reader_claims_to_know_a_line_bash_runs_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.tool("tee", "#!/bin/sh\nprintf '%s\\n' \"$@\" >> \"$TMPDIR/ran\"\n");
    let lines = samples(proptest::collection::vec(statement(), 1..4), 700);
    // A function that calls itself would never end.
    let lines = lines.iter().map(|statements| format!("FUNCNEST=3; a=p; b='q r'; {}", statements.join("; ")));
    let lines = Vec::from_iter(lines.filter(|line| line.contains("tee")));
    let answers = sandbox.decide("", lines.iter().map(|line| json!({"line": line})));
    let mut claimed = 0;
    for (line, answer) in lines.iter().zip(answers).filter(|(_, answer)| answer["understood"] == true) {
        let record = sandbox.write(sandbox.root.join("tmp/ran"), "");
        sandbox.command("bash").args(["-c", line]).run();
        let effects = answer["effects"].as_array().unwrap();
        for file in sandbox.read(record).lines().filter(|file| !file.is_empty()) {
            let path = sandbox.workspace.join(file).display().to_string();
            let is_foreseen =
                effects.iter().any(|effect| effect["target"] == path.as_str() || effect["more"].is_number());
            assert!(is_foreseen, "{line}\nwrote {file:?}, but {answer}");
        }
        claimed += 1;
    }
    assert!(claimed > 100, "only {claimed} lines were understood");
}

#[test]
fn a_value_or_a_loop_just_past_its_limit_is_unread() {
    use shimgate_engine::limits::{LOOP_STATEMENTS, VALUE_BYTES};
    let value = |bytes| json!({"line": format!("v={}; grep \"$v\" a", "a".repeat(bytes))});
    // The line itself counts as one statement.
    let rounds = |count| json!({"line": format!("for f in {}; do cat $f; done", "a ".repeat(count - 1))});
    let lines = [value(VALUE_BYTES), value(VALUE_BYTES + 1), rounds(LOOP_STATEMENTS), rounds(LOOP_STATEMENTS + 1)];
    let understood = Sandbox::new().decide("", lines).into_iter().map(|answer| answer["understood"] == true);
    assert_eq!(Vec::from_iter(understood), [true, false, true, false]);
}
