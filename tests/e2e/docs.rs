//! The manual's commands run, its policies load, its links lead somewhere, and its generated tables are current.

use std::fs;
use std::path::PathBuf;

use crate::support::{Run, Sandbox, built, in_checkout};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(in_checkout("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([in_checkout("README.md")]).map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'p>(page: &'p str, language: &str) -> Vec<&'p str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.path += &format!(":{}", built(env!("CARGO_BIN_EXE_gatectl")).parent().unwrap().display());
    ["adb", "appium"].iter().for_each(|tool| sandbox.stand_in(tool));
    sandbox.program("../Android/Sdk/platform-tools/adb", "#!/bin/sh\n");
    sandbox
}

#[test]
fn the_commands_run_and_print_what_is_shown() {
    let mut count = 0;
    for (path, page) in pages() {
        let sandbox = sandbox();
        if path.ends_with("README.md") {
            sandbox.stand_in("git");
        }
        // The two scripts build and test, which is how this comes to run.
        for block in blocks(&page, "sh").into_iter().filter(|block| !block.starts_with("scripts/")) {
            let ran = sandbox.sh(&format!("set -e\n{block}")).run();
            assert!(ran.status.success(), "{}:\n{block}{ran:?}", path.display());
            count += 1;
        }
        for step in blocks(&page, "console").iter().flat_map(|block| block[2..].split("\n$ ")) {
            let (command, shown) = step.split_once('\n').unwrap();
            let printed = sandbox.sh(&format!("{{ {command}; }} 2>&1")).run().out;
            let printed = printed.replace(sandbox.workspace.to_str().unwrap(), "/home/me/app");
            let is_id = |word: &&str| word.len() == 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
            let without_id =
                |text: &str| Vec::from_iter(text.trim().split([' ', '`']).filter(|word| !is_id(word))).join(" ");
            assert_eq!(without_id(&printed), without_id(shown), "{}", path.display());
        }
        for policy in blocks(&page, "toml").into_iter().filter(|_| !path.ends_with("catalog.md")) {
            sandbox.gatectl("policy lint").arg(sandbox.write("shown.toml", policy)).run().ok();
        }
    }
    assert!(count >= 10);
}

#[test]
fn the_guides_entry_works_as_a_policys_own() {
    let sandbox = Sandbox::new();
    let page = fs::read_to_string(in_checkout("docs/catalog.md")).unwrap();
    sandbox.user_policy(&format!("\n{}", blocks(&page, "toml")[0]).replace("\n[", "\n[catalog."));
    sandbox.expect("", "run deploy status\ntyped deploy push --prune");
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    for (path, page) in pages() {
        for link in page.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = fs::read_to_string(if file.is_empty() { path.clone() } else { path.with_file_name(file) });
            let slug = |line: &str| {
                Some(line.strip_prefix('#')?.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-"))
            };
            let is_there = target
                .is_ok_and(|target| anchor.is_empty() || target.lines().filter_map(slug).any(|own| own == anchor));
            assert!(is_there, "{}: {link}", path.display());
        }
    }
}

fn generate(name: &str) -> String {
    let sandbox = Sandbox::new();
    let printed = |arguments: &str| sandbox.gatectl(arguments).run().ok().out;
    match name {
        "commands" => {
            let help = printed("--help");
            let lines =
                help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
            let rows = lines.map(|line| match line.strip_prefix("  ").and_then(|line| line.split_once(' ')) {
                Some((name, does)) => format!("| `{name}` | {} |\n", does.trim()),
                None => format!("| | **{}** |\n", line.trim()),
            });
            format!("| `gatectl …` | Does |\n|---|---|\n{}", String::from_iter(rows))
        }
        "risk" => {
            let risk: toml_edit::DocumentMut =
                fs::read_to_string(in_checkout("policies/risk.toml")).unwrap().parse().unwrap();
            let row = |key: &str| {
                Vec::from_iter(risk[key].as_table().unwrap().iter().map(|(name, score)| format!("`{name}`{score}")))
                    .join(", ")
            };
            let thresholds = risk["thresholds"].to_string().replace(['[', ']'], "");
            format!(
                "| | |\n|---|---|\n| Scores | {} |\n| Added by marks | {} |\n| Plan, ask and typed from |{thresholds} |\n",
                row("scores"),
                row("modifiers")
            )
        }
        _ => {
            let [host, device] = ["catalog list", "catalog list --device"].map(|list| printed(list).lines().count());
            format!(
                "It has {host} tools of the host and {device} commands of a device's shell, beside their aliases. `gatectl catalog list [--device]` names them.\n"
            )
        }
    }
}

#[test]
fn the_generated_tables_are_current() {
    let path = in_checkout("docs/reference.md");
    let page = fs::read_to_string(&path).unwrap();
    let mut pieces = page.split("<!-- generated: ");
    let mut fresh = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let name = piece.split_once(' ').unwrap().0;
        let rest = piece.split_once("<!-- end -->").unwrap().1;
        fresh += &format!("<!-- generated: {name} -->\n{}<!-- end -->{rest}", generate(name));
    }
    if std::env::var_os("SHIMGATE_BLESS").is_some() {
        return fs::write(path, fresh).unwrap();
    }
    assert!(page == fresh, "run `SHIMGATE_BLESS=1 cargo test --test e2e docs`");
}

#[test]
fn each_command_is_in_a_group_and_has_examples_that_parse() {
    let sandbox = Sandbox::new();
    sandbox.gatectl("man pages").run().ok();
    let listed = sandbox.gatectl("--help").run().ok().out;
    for page in fs::read_dir(sandbox.workspace.join("pages")).unwrap() {
        let name = page
            .unwrap()
            .path()
            .file_stem()
            .unwrap()
            .to_string_lossy()
            .replace('-', " ")
            .replace("adb gate", "adb-gate");
        let Some(words) = name.strip_prefix("gatectl ") else { continue };
        assert!(words.contains(' ') || listed.contains(&format!("\n  {words} ")), "{words} is in no group");
        let help = sandbox.gatectl(&format!("{words} --help")).run().ok().out;
        let examples = Vec::from_iter(help.lines().filter_map(|line| line.strip_prefix("  gatectl ")));
        assert!(!examples.is_empty(), "{words} has no example");
        for example in examples.iter().filter(|example| !example.contains('$')) {
            // clap stops at the first word that it cannot take, or else at this option, and nothing runs.
            let (options, _) = example.split_once(" -- ").unwrap_or((example, ""));
            let taken = options.split(" open a pull").next().unwrap();
            sandbox.gatectl(&format!("{taken} --help")).run().ok().says("Usage:");
        }
    }
}
