//! The expected decisions in `tests/data/cases`, which are model-labelled, and the table of presets.

use serde_json::json;

use crate::support::{Run, Sandbox, in_checkout, meets};

#[test]
fn every_case_has_its_outcome() {
    let sandbox = Sandbox::new();
    let mut misses = Vec::new();
    let mut count = 0;
    sandbox
        .sh("git init -q ../other && git init -q $TMPDIR/fixture && git init -q --bare $TMPDIR/remote.git")
        .run()
        .ok();
    for file in std::fs::read_dir(in_checkout("tests/data/cases")).unwrap() {
        for section in sandbox.read(file.unwrap().path()).split("\n[").skip(1) {
            let (options, lines) = section.split_once("]\n").unwrap();
            let rows: Vec<_> =
                lines.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' ')).collect();
            let answers = sandbox.decide(
                &format!("--preset {options}"),
                rows.iter().map(|(_, command)| json!({"argv": sandbox.words(command)})),
            );
            count += rows.len();
            let wrong = rows.iter().zip(answers).filter(|((expected, _), answer)| !meets(expected, answer));
            misses.extend(wrong.map(|((expected, command), answer)| {
                format!("[{options}] expected {expected}: {command}\n  {answer}")
            }));
        }
    }
    assert!(count > 200 && misses.is_empty(), "{}", misses.join("\n"));
}

#[test]
fn the_presets_give_the_table_in_the_manual() {
    let sandbox = Sandbox::new();
    let manual = sandbox.read(in_checkout("docs/policy.md"));
    let cells = |line: &str| {
        line.trim_matches('|').split(" | ").map(|cell| cell.trim().trim_matches('`').to_owned()).collect::<Vec<_>>()
    };
    let table: Vec<_> = manual
        .lines()
        .skip_while(|line| !line.starts_with("| Effect |"))
        .take_while(|line| line.starts_with('|'))
        .map(cells)
        .collect();
    let rows = &table[2..];
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row[0])), shimgate_engine::Effect::NAMES);

    // One tool for each effect, which has that effect and no other.
    let tools = rows.iter().map(|row| format!("[catalog.'does-{0}-only']\ndoes = '{0}'\nwhy = 'does it'\n", row[0]));
    sandbox.user_policy(&String::from_iter(tools));
    for (column, preset) in table[0].iter().enumerate().skip(2) {
        let answers = sandbox.decide(
            &format!("--preset {preset}"),
            rows.iter().map(|row| json!({"argv": [format!("does-{}-only", row[0])]})),
        );
        for (row, answer) in rows.iter().zip(answers) {
            assert_eq!(
                ["run", "plan", "ask", "typed", "deny"][crate::support::strictness(&answer)],
                row[column],
                "{} in {preset}",
                row[0]
            );
        }
    }
    for (preset, system, tree) in [
        ("dev_sandbox", "deny", "typed"),
        ("ci_build", "deny", "deny"),
        ("ci_admin", "typed", "typed"),
        ("danger_zone", "typed", "typed"),
    ] {
        sandbox.expect(&format!("--preset {preset}"), &format!("{system} touch /etc/x\n {tree} rm -r ~/Documents"));
    }
    sandbox.expect("--preset ci_build", "run touch -t 202001010000 notes.txt");
    sandbox.expect("", "ask touch -t 202001010000 ~/notes.txt");
}
