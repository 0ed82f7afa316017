//! Seeded properties of decisions.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use shimgate_compile::Builtin;

use crate::support::{Sandbox, in_checkout, samples, strictness};

/// A command, its options with each one's spellings, and its operands.
const COMMANDS: [(&str, &[&str], &str); 12] = [
    ("git push", &["-f|--force", "-q|--quiet|--qui", "-u|--set-upstream|--set-up"], "origin main"),
    ("git push", &["-d|--delete|--del", "-v|--verbose", "-o x|-ox|--push-option=x|--push-opt x"], "origin topic"),
    ("git clean", &["-f|--force|--fo", "-d", "-q|--quiet", "-e n|-en|--exclude=n|--excl n"], ""),
    ("git branch", &["-d|--delete|--dele", "-f|--force|--forc", "-q|--quiet"], "topic"),
    ("git reset", &["--hard|--har", "-q|--quiet"], "HEAD~1"),
    ("rm", &["-r|-R|--recursive|--rec|--r", "-f|--force|--f", "-v|--verbose"], "src"),
    ("cp", &["-t ../other|-t../other|--target-directory=../other|--targ ../other", "-p", "-v|--verb"], "notes.txt"),
    (
        "grep",
        &["-r|--recursive|--recur", "-i|--ignore-case|--ignore-c", "-e key|-ekey|--regexp=key|--reg key"],
        "{HOME}",
    ),
    ("sort", &["-o x|-ox|--output=x|--o x|--outp=x", "-u|--unique", "-k 1|-k1|--key=1"], "notes.txt"),
    ("sed", &["--in-place|--in-pl|--i", "-n|--quiet", "-e p|-ep|--expression=p|--expr p"], "../.bashrc"),
    ("curl", &["-X DELETE|-XDELETE|--request DELETE", "-s|--silent|--sile", "-L|--location"], "https://github.com/x"),
    (
        "tar",
        &[
            "-x|--extract|--get|--extr",
            "-f a.tar|-fa.tar|--file=a.tar",
            "-C /etc|-C/etc|--directory=/etc|--dir /etc",
            "-v",
        ],
        "",
    ),
];
const WRAPPERS: [&str; 12] = [
    "",
    "timeout -k1 5",
    "nice -n 5",
    "nohup",
    "stdbuf -oL",
    "setsid",
    "command",
    "sudo -u root",
    "uv run",
    "xargs -r",
    "flock /tmp/l",
    "busybox",
];

fn wrap(wrappers: &[usize], through_shell: bool, argv: Vec<String>) -> Value {
    let argv = if through_shell {
        vec!["bash".into(), "-ec".into(), shlex::try_join(argv.iter().map(String::as_str)).unwrap()]
    } else {
        argv
    };
    let outer = wrappers.iter().flat_map(|&index| WRAPPERS[index].split_whitespace()).map(str::to_owned);
    json!({"argv": Vec::from_iter(outer.chain(argv))})
}

#[track_caller]
fn assert_never_weaker(calls: &[Value], plain: &[Value], changed: &[Value]) {
    for ((call, plain), changed) in calls.iter().zip(plain).zip(changed) {
        assert!(strictness(changed) >= strictness(plain), "{call}\nwas {plain}\nis {changed}");
    }
}

#[test]
fn respelling_a_command_never_weakens_its_decision() {
    let sandbox = Sandbox::new();
    let choices =
        (select(COMMANDS.to_vec()), vec(any::<u16>(), 10), any::<bool>(), vec(0..WRAPPERS.len(), 0..3), any::<bool>());
    let mut plain = Vec::new();
    let mut respelled = Vec::new();
    for ((command, options, operands), dice, clusters, wrappers, through_shell) in samples(choices, 1500) {
        let spell = |option: &str, die: u16| option.split('|').cycle().nth(die.into()).unwrap().to_owned();
        plain.push(json!({"argv": sandbox.words(&format!("{command} {} {operands}", Vec::from_iter(options.iter().map(|option| spell(option, 0))).join(" ")))}));
        let mut parts: Vec<_> = options
            .iter()
            .zip(&dice)
            .map(|(option, die)| spell(option, die % 60))
            .chain([operands.into()])
            .zip(&dice[5..])
            .collect();
        parts.sort_by_key(|(_, order)| *order);
        let mut text = command.to_owned();
        for (part, _) in parts {
            let is_short = |word: &str| word.starts_with('-') && !word.starts_with("--");
            let last = text.rsplit(' ').next().unwrap();
            text += &if clusters && is_short(&part) && is_short(last) && last.len() == 2 {
                part[1..].into()
            } else {
                format!(" {part}")
            };
        }
        respelled.push(wrap(&wrappers, through_shell, sandbox.words(&text)));
    }
    for preset in ["dev_sandbox", "ops_safe", "ci_deploy"] {
        let decide = |calls: &[Value]| sandbox.decide(&format!("--preset {preset}"), calls.to_vec());
        let before = decide(&plain);
        assert!(
            before
                .iter()
                .all(|answer| answer["understood"] == true && (preset == "ci_deploy" || strictness(answer) >= 2))
        );
        assert_never_weaker(&respelled, &before, &decide(&respelled));
    }
}

/// The catalog's examples that are one plain command.
fn example_commands(sandbox: &Sandbox) -> Vec<Vec<String>> {
    let examples = Builtin::compile(&in_checkout("policies")).unwrap().examples;
    let words = examples
        .iter()
        .filter_map(|example| shimgate_engine::split(&example.line).ok())
        .filter(|words| !words[0].contains('='));
    words
        .map(|words| {
            words
                .iter()
                .map(|word| {
                    word.strip_prefix("~/").map_or(word.clone(), |rest| sandbox.fill(&format!("{{HOME}}/{rest}")))
                })
                .collect()
        })
        .collect()
}

#[test]
fn wrapping_any_example_never_weakens_its_decision() {
    let sandbox = Sandbox::new();
    let commands = example_commands(&sandbox);
    // Not xargs: the operands that it adds are unread, and the command meets the gate again once they are known.
    let wrapper = (0..WRAPPERS.len()).prop_filter("adds operands", |&index| !WRAPPERS[index].starts_with("xargs"));
    let choices = samples((vec(wrapper, 0..3), any::<bool>()), commands.len());
    let wrapped: Vec<Value> = commands
        .iter()
        .zip(choices)
        .map(|(argv, (wrappers, through_shell))| wrap(&wrappers, through_shell, argv.clone()))
        .collect();
    for preset in ["--preset dev_sandbox", "--preset ops_safe"] {
        let plain = sandbox.decide(preset, commands.iter().map(|argv| json!({"argv": argv})));
        assert_never_weaker(&wrapped, &plain, &sandbox.decide(preset, wrapped.clone()));
    }
}

#[test]
fn an_untrusted_project_layer_never_weakens_a_decision() {
    let sandbox = Sandbox::new();
    let calls: Vec<Value> = example_commands(&sandbox)
        .into_iter()
        .step_by(9)
        .chain([vec!["mine".into()]])
        .map(|argv| json!({"argv": argv}))
        .collect();
    let settings = [
        &["preset = 'danger_zone'", "preset = 'ci_deploy'", "preset = 'read_only'", ""][..],
        &["observe = true", ""],
        &["paths.write = ['/', '~']", "paths.read = ['/']", "paths.blocked = 'src'"],
        &["network.allow = '*'", "network.deny = 'example.com'"],
        &["device.shell = 'quote'", "device.shell = 'literal'", "device.fragments = [';id', 'a;b']"],
        &[
            "environment.mode = 'inherit'",
            "environment.mode = 'scrub'",
            "environment.set.ANDROID_SERIAL = 'emulator-1'",
        ],
        &["tools.allow = '*'", "catalog.mine.does = 'read'"],
        &[
            "[[rule]]\nallow_effect = '*'",
            "[[rule]]\nask_effect = '*'",
            "[[rule]]\nallow = 'git push'\n[[rule]]\nask = 'git'",
        ],
    ];
    sandbox.user_policy("[[rule]]\nallow_effect = 'device.*'\ndevice = 'emulator-*'\n[[rule]]\ndeny = 'docker'");
    for preset in ["read_only", "dev_sandbox", "ci_build", "ci_admin"].map(|name| format!("--preset {name}")) {
        sandbox.write(".shimgate.toml", "");
        let plain = sandbox.decide(&preset, calls.clone());
        for lines in samples(settings.map(|choices| select(choices.to_vec())), 8) {
            sandbox.write(".shimgate.toml", lines.join("\n"));
            assert_never_weaker(&calls, &plain, &sandbox.decide(&preset, calls.clone()));
        }
    }
}

#[test]
fn no_input_makes_the_engine_panic() {
    let sandbox = Sandbox::new();
    let commands = example_commands(&sandbox);
    let junk = "[-\\\\'\"$`(){}\\[\\]<>|&;*?~#!=:@%/.,\n é𝕏a1]{0,6}";
    let mutate = |(argv, edits): (Vec<String>, Vec<(usize, usize, String)>)| {
        let mut words: Vec<Vec<char>> = argv.iter().map(|word| word.chars().collect()).collect();
        for (word, at, junk) in edits {
            let word = &mut words[word % argv.len()];
            let at = at % (word.len() + 1);
            word.splice(at..(at + junk.len() % 3).min(word.len()), junk.chars());
        }
        let argv: Vec<String> = words.into_iter().map(String::from_iter).collect();
        [json!({"line": argv.join(" ")}), json!({"argv": argv})]
    };
    let count = std::env::var("SHIMGATE_TEST_CASES").map_or(4000, |count| count.parse().unwrap());
    let calls = samples((select(commands), vec((1..20usize, 0..40usize, junk), 1..4)).prop_map(mutate), count);
    assert!(
        sandbox
            .decide("--jail .", calls.into_iter().flatten())
            .iter()
            .all(|answer| answer["reasons"][0]["rule"].is_string())
    );
}
