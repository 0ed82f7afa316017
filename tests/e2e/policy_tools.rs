//! The subcommands of `gatectl policy`.

use serde_json::json;

use crate::support::{Run, Sandbox, in_checkout};

const USER_POLICY: &str = "../.config/shimgate/policy.toml";

#[test]
fn the_template_is_valid_with_and_without_its_comments() {
    let sandbox = Sandbox::new();
    sandbox.gatectl("policy init").run().ok();
    sandbox.gatectl("policy lint --strict").run().ok().says("0 rule(s)");
    sandbox.gatectl("policy init").run().exits(3).says("exists");
    let is_setting = |line: &&str| line.starts_with('[') || line.contains(" = ");
    let template = sandbox.read(USER_POLICY);
    sandbox.user_policy(
        &Vec::from_iter(template.lines().filter_map(|line| line.strip_prefix("# ")).filter(is_setting)).join("\n"),
    );
    sandbox.gatectl("policy lint --strict").run().ok().says("2 rule(s)");
    sandbox
        .gatectl("policy lint --strict")
        .args(in_checkout("policies/examples").read_dir().unwrap().map(|entry| entry.unwrap().path()))
        .run()
        .ok();
}

#[test]
fn lint_warns_of_rules_that_do_less_than_they_seem_to() {
    let sandbox = Sandbox::new();
    sandbox
        .write("p.toml", "[[rule]]\nallow = 'kubectl *'\n[[rule]]\ndeny = 'git psuh'\n[[rule]]\nallow = 'sort -o x'");
    sandbox
        .gatectl("policy lint p.toml")
        .run()
        .ok()
        .says("p.toml:1: `kubectl '*'` vouches for no")
        .says("p.toml:3: the catalog does not know `psuh`")
        .says("floor");
    sandbox.gatectl("policy lint --strict p.toml").run().exits(1);
}

#[test]
fn test_reports_each_unmet_expectation() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "cases.txt",
        "\u{feff}# ours\r\nrun git status\r\nask\tgit push\r\n\r\n[read_only]\r\nstop touch x\r\nrun make | cat\r\n",
    );
    sandbox
        .gatectl("policy test cases.txt")
        .run()
        .exits(1)
        .says("cases.txt:7: expected run, got deny by read_only:code")
        .says("3 passed, 1 failed");
    sandbox.gatectl("policy test --preset ci_build -").feed(b"deny git push").ok();
    sandbox.gatectl("policy test -").feed(b"\nmaybe ls").exits(3).says("standard input:2");
    sandbox.gatectl("policy test -").feed(b"# nothing").exits(3);
    sandbox.gatectl("policy test -").feed("ask git\u{a0}push".as_bytes()).exits(3).says("no-break space");
}

#[test]
fn show_gives_each_values_origin() {
    let sandbox = Sandbox::new();
    sandbox.base_policy("network.deny = '10.0.0.0/8'");
    let user = sandbox.user_policy("\npreset = 'ci_build'");
    let shown = sandbox.gatectl("policy show --json").run().ok().json();
    let values: Vec<_> = shown["values"]
        .as_array()
        .unwrap()
        .iter()
        .map(|value| json!([value["key"], value["value"], value["layer"]]))
        .collect();
    assert_eq!(values, [json!(["preset", "ci_build", "user"]), json!(["network.deny", "10.0.0.0/8", "base"])]);
    assert_eq!(shown["values"][0]["place"], format!("{}:2", user.display()));
    assert_ne!(shown["digest"], sandbox.gatectl("policy show --json --preset read_only").run().json()["digest"]);
}

#[test]
fn show_gives_what_narrows_a_rule() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("[[rule]]\nallow_effect = 'device.erase'\ndevice = 'emulator-*'\nterminal = false");
    let conditions = [r#"device = ["emulator-*"]"#, "terminal = false"];
    sandbox.gatectl("policy show").run().ok().says(conditions[0]).says(conditions[1]);
    let shown = sandbox.gatectl("policy show --json").run().ok().json();
    assert_eq!(shown["values"][1]["value"], "allow the effect device.erase");
    assert_eq!(shown["values"][1]["conditions"], json!(conditions));
}

#[test]
fn check_names_a_denying_rule_once_but_each_blocked_path() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("paths.blocked = ['{workspace}/data']\n[[rule]]\nname = 'no-push'\ndeny = 'git push'");
    let denied = sandbox.gatectl("check -- git push https://github.com/a/b main").run().says("sends commits");
    assert_eq!(denied.out.matches("no-push").count(), 1);
    let blocked = sandbox.gatectl("check -- cat data/a data/b").run();
    assert_eq!(blocked.out.matches("why:").count(), 2);
}

#[test]
fn check_says_when_a_stop_may_come_of_an_untrusted_project_file() {
    let sandbox = Sandbox::new();
    sandbox.write(".shimgate.toml", "[[rule]]\nallow = 'npm publish'");
    sandbox.gatectl("check -- npm publish").run().says("gatectl policy trust");
    assert_eq!(sandbox.gatectl("check -- ls").run().ok().err, "");
}

#[test]
fn allow_and_deny_edit_the_file_and_reach_running_gates() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let original = "# mine\r\n[paths] # places\r\nwrite = []\r\n# the end";
    sandbox.user_policy(original);
    let gate = sandbox.gate("");
    sandbox.gatectl("policy allow 'git push origin feature/*' --because reviewed").run().ok().says("synced 1 of 1");
    sandbox.gatectl("policy deny -- git log --grep 'a b'").run().ok();
    gate.call("git push origin feature/x").run().ok();
    gate.call("git log --grep='a b'").run().exits(126);

    let edited = sandbox.read(USER_POLICY);
    assert!(edited.starts_with(original) && edited.matches('\n').count() == edited.matches("\r\n").count());
    sandbox.gatectl("policy deny -- git log --grep 'a b'").run().ok().says("already");
    sandbox.gatectl("policy allow --effect device.erse").run().exits(3).says("nothing was changed");
    assert_eq!(sandbox.read(USER_POLICY), edited);

    sandbox.gatectl("policy allow --project --effect discard").run().ok();
    gate.call("git reset --hard").run().ok();
    sandbox.write(".shimgate.toml", "[[rule]]\nallow_effect = '*'\n");
    sandbox.gatectl("policy deny --project id").run().ok().says("trust");
    gate.call("git push -f").run().exits(75);
}

#[test]
fn suggested_rules_let_exactly_the_stopped_calls_through() {
    let sandbox = Sandbox::new();
    ["git", "adb", "sort", "curl"].iter().for_each(|name| sandbox.stand_in(name));
    let calls = "git push origin 'a*'; git push origin 'a*'; ANDROID_SERIAL=emulator-5554 adb shell pm clear com.example.app; \
        curl https://example.com/a; sort -o x; git status";
    sandbox.gate("").sh(calls).run();
    let suggested = sandbox
        .gatectl("policy suggest")
        .run()
        .ok()
        .says("Stopped 2 time(s)")
        .says("no allow rule lifts forbidden-option");
    assert!(!sandbox.workspace.join(USER_POLICY).exists() && suggested.out.matches("[[rule]]").count() == 3);
    sandbox.user_policy(&suggested.out);
    sandbox.expect(
        "",
        "run git push origin 'a*'
         ask git push origin ab
         run ANDROID_SERIAL=emulator-5554 adb shell pm clear com.example.app
         ask adb -s R5CT shell pm clear com.example.app
         run curl https://example.com/a
         ask curl https://example.com/b",
    );
}

#[test]
fn the_committed_schema_is_the_current_one() {
    let sandbox = Sandbox::new();
    let schema = sandbox.gatectl("policy schema").run().ok();
    assert_eq!(schema.json()["additionalProperties"], false);
    assert!(
        schema.out == sandbox.read(in_checkout("policies/schema.json")),
        "run `gatectl policy schema > policies/schema.json`"
    );
}
