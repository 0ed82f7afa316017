//! What the gate reads of a repository, held against the real git.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use shimgate_engine::{Entry, World, git_settings};
use shimgate_gate::Machine;

use crate::support::{Run, Sandbox, in_checkout, samples, strictness};

/// The real machine, with other variables.
struct WithVariables(BTreeMap<String, String>);

impl World for WithVariables {
    fn entry(&self, path: &str) -> Entry {
        Machine.entry(path)
    }
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        Machine.read(path)
    }
    fn list(&self, path: &str) -> Option<Vec<String>> {
        Machine.list(path)
    }
    fn variable(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }
    fn variables(&self) -> Vec<(String, String)> {
        self.0.clone().into_iter().collect()
    }
    fn uid(&self) -> u32 {
        Machine.uid()
    }
    fn gids(&self) -> Vec<u32> {
        Machine.gids()
    }
    fn has_terminal(&self) -> bool {
        false
    }
    fn ancestor_programs(&self) -> Vec<String> {
        Vec::new()
    }
    fn now(&self) -> i64 {
        0
    }
}

/// A file that may include those numbered from `first_included` on.
fn config_file(first_included: usize) -> impl Strategy<Value = String> {
    let header = select(vec![
        "[alias]\n",
        "[Alias] ",
        "[a \"B c\"]\n",
        "[a.Bc]\n",
        "[a \"q\\\"\\\\x]\"]\n",
        "\t[a-b] ; note\n",
        "[a \"\"]\n",
        "[a.b \"C\"]\n",
    ]);
    let piece = select(vec![
        "x",
        "push -f",
        " ",
        "  ",
        "\"a # b\"",
        "\" \"",
        "\"\"",
        "\\\n",
        "\\n",
        "\\t",
        "\\\"",
        "\\\\",
        "é",
        "=",
        "'",
        "[x]",
        "\"c\\\nd\"",
    ]);
    let value = prop::collection::vec(piece, 0..5).prop_map(|pieces| pieces.concat());
    let name = select(vec!["k", "  Key", "\tk-2"]);
    let ending = select(vec!["\n", " \n", " # note \\\n", ";x\n", "\n\n# k = 1\n"]);
    let setting =
        (name, select(vec!["=", " = ", "\t=\t"]), value, ending).prop_map(|(a, b, c, d)| [a, b, &c, d].concat());
    let line = prop_oneof![5 => setting, 1 => Just("flag\n".to_owned())];
    let section =
        (header, prop::collection::vec(line, 1..4)).prop_map(|(header, lines)| [header, &lines.concat()].concat());
    let conditions = [
        "gitdir:~/project/",
        "gitdir:project/.git",
        "gitdir:PROJECT/",
        "gitdir/i:PROJECT/",
        "gitdir:~/other/",
        "gitdir:./project/",
        "gitdir:{HOME}/p*/.git",
        "gitdir:{HOME}/*",
        "gitdir:**/[o-q]roject/**",
        "onbranch:main",
        "onbranch:m*",
        "onbranch:topic/",
        "hasconfig:remote.*.url:https://*.example.com/**",
        "hasconfig:remote.*.url:https://*",
        "future:x",
    ];
    let conditional = select(conditions.to_vec()).prop_map(|condition| format!("[includeIf \"{condition}\"]"));
    let include = (
        prop_oneof![1 => Just("[include]".to_owned()), 3 => conditional],
        select(vec!["~/", "{HOME}/", "", "../../"]),
        first_included..5,
    )
        .prop_map(|(header, start, number)| format!("{header}\n path = {start}included{number}\n"));
    let parts = prop::collection::vec(prop_oneof![2 => section, 1 => include], 0..5);
    (select(vec!["", "", "\u{feff}"]), parts, select(vec!["\n", "\n", "\r\n"]))
        .prop_map(|(start, parts, newline)| [start, &parts.concat()].concat().replace('\n', newline))
}

#[test]
fn the_configuration_is_what_git_lists() {
    let sandbox = Sandbox::new();
    let local = sandbox.read(".git/config");
    let files = [
        ".gitconfig",
        ".config/git/config",
        "xdg/git/config",
        "global",
        "system",
        "project/.git/config.worktree",
        "project/.git/config",
    ];
    let variables = [
        "XDG_CONFIG_HOME={HOME}/xdg",
        "GIT_CONFIG_GLOBAL={HOME}/global",
        "GIT_CONFIG_NOSYSTEM=yes",
        "GIT_CONFIG_COUNT=1",
        "GIT_CONFIG_COUNT=2",
        r"GIT_CONFIG_PARAMETERS='A.b.C'='it'\''s' 'a.d'= 'include.path=~/included2'",
    ];
    let always = [
        "HOME={HOME}",
        "GIT_CONFIG_SYSTEM={HOME}/system",
        "GIT_CONFIG_KEY_0=Alias.X",
        "GIT_CONFIG_VALUE_0= a",
        "GIT_CONFIG_KEY_1=include.path",
        "GIT_CONFIG_VALUE_1={HOME}/included1",
    ];
    let included = (config_file(1), config_file(2), config_file(3), config_file(4));
    let given = prop::sample::subsequence(variables.to_vec(), 0..4);
    let strategy = (prop::collection::vec(config_file(0), files.len()), included, given, any::<bool>());
    let mut settings_compared = 0;
    for (mut texts, (a, b, c, d), given, has_worktree_file) in samples(strategy, 300) {
        let own = texts.pop().unwrap().replace('\u{feff}', "");
        texts.push(format!("{local}[extensions]\nworktreeConfig = {has_worktree_file}\n{own}"));
        let names = files.into_iter().chain(["included0", "included1", "included2", "included3"]);
        for (name, text) in names.zip(texts.iter().chain([&a, &b, &c, &d])) {
            sandbox.write(sandbox.home.join(name), sandbox.fill(text));
        }
        let pairs = always.iter().chain(&given).filter_map(|entry| entry.split_once('='));
        let world = WithVariables(pairs.map(|(name, value)| (name.to_owned(), sandbox.fill(value))).collect());
        let listed = sandbox.sh("git config --list -z").envs(&world.0).run().ok().out;
        let setting = |entry: &str| match entry.split_once('\n') {
            Some((key, value)) => (key.to_owned(), Some(value.to_owned())),
            None => (entry.to_owned(), None),
        };
        let expected = Vec::from_iter(listed.split_terminator('\0').map(setting));
        let read = git_settings(&world, sandbox.workspace.to_str().unwrap()).unwrap();
        let difference = read.iter().zip(&expected).find(|(own, real)| own != real);
        assert_eq!((difference, read.len()), (None, expected.len()), "{given:?} {texts:?}");
        settings_compared += expected.len();
    }
    assert!(settings_compared > 5000);
}

#[test]
fn an_alias_is_found_wherever_git_finds_it() {
    let sandbox = Sandbox::new();
    sandbox.write("../hidden", "[alias]\n\tx = reset \\\n --hard\n");
    sandbox.write("../.config/git/config", "\u{feff}[alias]\nin-xdg = push -f\nlater = status\nclear = !rm -r src\n");
    sandbox.write("../sub", "[alias]\nlater = status\nearlier = reset --hard\n");
    let setup = "git config include.path ~/sub && git config alias.later 'reset --hard' && git config alias.odd 'push -f -o a;b' \
        && git config extensions.worktreeConfig true && git worktree add -q ../tree && git -C ../tree config --worktree alias.here 'clean -fd' \
        && git init -q --bare ../bare && git -C ../bare config alias.gone 'push -f https://example.com/x' && mkdir src/.git";
    sandbox.sh(setup).run().ok();
    sandbox.expect(
        "",
        "typed   git in-xdg
         typed   git IN-XDG
         ask     git later
         ask     git earlier
         typed   git odd
         ask     git -C ../tree here
         unknown git here
         typed   git -C ../bare gone
         ask     git -C src later
         ask     git -C build clear
         ask     git -c include.path={HOME}/hidden x
         ask     A='reset --hard' git --config-env alias.x=A x
         ask     A='reset --hard' git --config-env=alias.x=A x
         ask     GIT_CONFIG_SYSTEM=../hidden git x
         unknown GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_SYSTEM=../hidden git x
         ask     GIT_CONFIG_PARAMETERS=\"'alias.x'='reset --hard'\" git x
         unknown GIT_CONFIG_COUNT=0 GIT_CONFIG_KEY_0=alias.x GIT_CONFIG_VALUE_0='reset --hard' git x
         ask     git -c alias.y='reset --hard' -c 'alias.x=!git y' x
         ask     git -c 'alias.x=!f() { git reset \"$@\"; }; f' x --hard
         ask     git -c \"alias.x=!sh -c 'git checkout \\$1' -\" x .
         run     git -c 'alias.x=!f() { git reset \"$@\"; }; f' x --soft
         unknown git rset --hard
         unknown git -c help.autocorrect=0 rset --hard
         ask     git -c help.autocorrect=immediate rset --hard
         typed   git -c help.autocorrect=1 psuh -f
         ask     git -c help.autocorrect=-1 latre
         typed   GIT_CONFIG_PARAMETERS=\"'remote.origin.mirror=On'\" git push
         typed   GIT_CONFIG_PARAMETERS=\"'remote.origin.mirror'=\" git push
         ask     GIT_CONFIG_PARAMETERS=\"'remote.origin.mirror=0'\" git push
         typed   GIT_CONFIG_PARAMETERS=\"'remote.origin.push=+refs/heads/*:refs/heads/*'\" git push origin main
         typed   GIT_CONFIG_PARAMETERS=\"'remote.origin.push=:refs/heads/old'\" git push
         ask     GIT_CONFIG_PARAMETERS=\"'remote.origin.push=+refs/heads/a:refs/heads/a'\" git push origin main
         run     git -c url.{TMP}/.pushInsteadOf=https://git.example.com/ push
         ask     git -c url.{TMP}/.pushInsteadOf=https://git.example.com/ -c remote.origin.pushurl=https://git.example.com/x push",
    );
}

#[test]
fn a_repository_that_cannot_be_read_is_not_the_milder_case() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("[[rule]]\ndeny = 'git push origin release'\n[[rule]]\nallow = 'git push origin *'");
    sandbox.expect("", "run git push\n unknown git x\n run git fetch\n run rm -r build");
    sandbox.write(".git/HEAD", "nonsense\n");
    sandbox.expect("", "deny git push\n deny git push origin HEAD\n run git push origin main");
    sandbox.sh("echo 'ref: refs/heads/main' > .git/HEAD; mkfifo ../pipe; git config include.path ~/pipe").run().ok();
    sandbox.expect("", "stop git push origin main\n typed git x\n ask git fetch\n run git status");
    sandbox.sh("mv .git ../moved; echo 'gitdir: /nowhere' > .git").run().ok();
    sandbox.expect("", "ask rm -r build");
}

const BRANCHES: [&str; 5] = ["main", "topic", "feature/x", "other", "v1"];

/// The refs that the real git says it would update, or nothing if it refuses the push.
fn real_updates(sandbox: &Sandbox, argv: &[&str]) -> Option<BTreeSet<String>> {
    let at = argv.iter().position(|word| *word == "push").unwrap() + 1;
    let ran = sandbox.command("git").args(&argv[1..at]).args(["--dry-run", "--porcelain"]).args(&argv[at..]).run();
    let destination = |line: &str| Some(line.split('\t').nth(1)?.rsplit_once(':')?.1.splitn(3, '/').nth(2)?.to_owned());
    ran.status.success().then(|| ran.out.lines().filter_map(destination).collect())
}

#[test]
fn rules_match_the_refs_that_git_really_updates() {
    let settings = [
        "push.default=upstream",
        "push.default=current",
        "push.default=matching",
        "remote.origin.push=HEAD:refs/heads/other",
        "remote.origin.push=refs/heads/topic:refs/heads/main",
        "remote.origin.push=refs/heads/*:refs/heads/*",
    ];
    let tails = [
        "",
        "origin",
        "origin HEAD",
        "origin @",
        "origin topic",
        "origin heads/topic",
        "origin refs/heads/main",
        "origin HEAD:main",
        "origin topic:heads/other",
        "origin main:feature/x",
        "origin feature/x topic",
        "origin v1",
        "origin tag v1",
        "origin :other",
        "origin -d other",
        "--all",
        "--tags",
        "origin --tags topic",
        "origin +topic",
        "origin :",
        "--repo=origin",
        "origin link",
        "origin refs/heads/f*:refs/heads/f*",
        "origin HEAD~0:refs/heads/main",
    ];
    for format in ["files", "reftable"] {
        let sandbox = Sandbox::new();
        let setup = "rm -rf .git && git init -q --ref-format=$0 && git commit -q --allow-empty -m first && git init -q --bare $TMPDIR/r \
            && git remote add origin $TMPDIR/r && git branch feature/x && git branch topic && git branch other && git tag v1 \
            && git push -q origin --all && git pack-refs --all && git branch -qD other && git checkout -q topic && git branch -qu origin/main";
        sandbox.sh(setup).arg(format).run().ok();
        sandbox.sh("git symbolic-ref refs/remotes/link refs/heads/main").run().ok();

        let mut lines = Vec::from_iter(tails.map(|tail| format!("git push {tail}")));
        lines.extend(settings.iter().flat_map(|setting| tails.map(|tail| format!("git -c {setting} push {tail}"))));
        let argvs = Vec::from_iter(lines.iter().map(|line| Vec::from_iter(line.split_whitespace())));
        let answers = BRANCHES.map(|name| {
            sandbox.user_policy(&format!("[[rule]]\ndeny = 'git push origin {name}'"));
            sandbox.decide("", argvs.iter().map(|argv| json!({"argv": argv})))
        });
        let mut compared = 0;
        for (at, argv) in argvs.iter().enumerate() {
            let Some(mut expected) = real_updates(&sandbox, argv) else { continue };
            // A stopping rule also holds for the words as they are written.
            expected.extend(BRANCHES.iter().filter(|name| argv.contains(name)).map(|name| name.to_string()));
            let denying = BRANCHES.iter().zip(&answers).filter(|(_, answers)| answers[at]["decision"] == "deny");
            let stopped = BTreeSet::from_iter(denying.map(|(name, _)| name.to_string()));
            assert_eq!(stopped, expected, "{format}: {argv:?}");
            compared += 1;
        }
        assert!(compared > 140, "{compared}");
    }
}

#[test]
fn the_team_example_allows_feature_branches_and_never_main() {
    let sandbox = Sandbox::new();
    let team = format!("--policy {}", in_checkout("policies/examples/team.toml").display());
    sandbox.expect(
        &team,
        "deny git push
         deny git push origin HEAD
         deny git push origin HEAD:main
         deny git push origin refs/heads/main
         deny git push --all
         deny git push https://git.example.com/team/project main
         run  git push origin HEAD:feature/x
         run  git push origin refs/heads/feature/x
         ask  git checkout -b feature/y && git push -u origin HEAD",
    );
    sandbox.sh("git checkout -qb feature/x origin/main 2> /dev/null || git checkout -qb feature/x").run().ok();
    sandbox
        .sh("git config branch.feature/x.remote origin; git config branch.feature/x.merge refs/heads/main")
        .run()
        .ok();
    sandbox.expect(
        &team,
        "run   git push -u origin HEAD
         run   git add . && git commit -m x && git push origin HEAD
         run   git -c push.default=current push
         deny  git -c push.default=upstream push
         deny  git -c push.default=upstream push origin feature/x
         deny  git checkout main && git push
         deny  git branch -M main && git push -u origin HEAD
         ask   git checkout - && git push
         ask   git push origin feature/x --tags
         typed git -c remote.origin.push=+refs/heads/*:refs/heads/* push origin feature/x",
    );
    sandbox.sh("git config remote.origin.push '+refs/heads/*:refs/heads/*'").run().ok();
    sandbox.expect(&team, "typed git push origin feature/x");
}

#[test]
fn an_allow_rule_vouches_only_for_the_options_that_it_spells() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("[[rule]]\nallow = ['git push --force-with-lease', 'git push --delete']");
    sandbox.expect(
        "",
        "run   git push --force-with-lease origin a
         typed git push --force-with-lease --force origin a
         typed git push --force-with-lease origin +a
         run   git push -d origin a
         typed git push -d --prune origin a",
    );
}

#[test]
fn a_large_reftable_and_a_worktrees_head_are_read() {
    let sandbox = Sandbox::new();
    let setup = "rm -rf .git && git init -q --ref-format=reftable --object-format=sha256 && git add src && git commit -qm first \
        && seq -f 'create refs/heads/b%g HEAD' 3000 | git update-ref --stdin && git branch src && git worktree add -q ../tree b2999";
    sandbox.sh(setup).run().ok();
    sandbox.user_policy("[[rule]]\ndeny = 'git push origin b2999'");
    sandbox.expect("", "ask git push\n deny git -C ../tree push\n deny git push --all\n run git checkout src\n ask rm -r src\n run rm -r build");
}

#[test]
fn only_gits_own_ssh_passes_as_its_transport() {
    let sandbox = Sandbox::new();
    sandbox.expect(
        "",
        "typed ssh git@git.example.com \"git-receive-pack 'a.git'\"
         ask   ssh git@git.example.com \"git-upload-pack 'a.git'\"
         run   ssh git@github.com \"git-upload-pack 'a.git'\"",
    );
    sandbox.stand_in("ssh");
    sandbox.user_policy("[[rule]]\nallow = 'git push'");
    sandbox.sh("git remote set-url origin git@git.example.com:a.git").run().ok();
    for (level, ssh) in [("--no-supervise", "ssh"), ("--supervise", "ssh"), ("--supervise", "timeout 9 ssh")] {
        let mut push = sandbox.gatectl(&format!("run -q {level} -- git push origin main"));
        let ran = push.env("GIT_SSH_COMMAND", ssh).env("GIT_SSH_VARIANT", "ssh").run();
        assert!(!ran.err.contains("shimgate"), "{level} {ssh}: {}", ran.err);
    }
    assert_eq!(sandbox.stand_in_calls().iter().filter(|call| call.contains("git-receive-pack")).count(), 3);
    assert!(sandbox.calls().iter().all(|call| strictness(call) == 0));
}

#[test]
fn the_index_is_read_once_for_any_number_of_directories() {
    let sandbox = Sandbox::new();
    sandbox.sh("seq -f pk/p%g 20 | xargs mkdir -p").run().ok();
    let mut check = sandbox.gatectl("check --line");
    let traced =
        crate::support::process::wrapped(&["strace", "-fe", "trace=openat"], check.arg("rm -r pk/*")).run().ok();
    assert_eq!(traced.err.matches("/.git/index").count(), 1);
}

#[test]
fn an_example_that_only_holds_for_the_words_of_a_push_is_a_warning() {
    let sandbox = Sandbox::new();
    sandbox
        .user_policy("[[rule]]\nallow = 'git push origin feature/*'\nnot_matches = 'git push origin main:feature/x'");
    sandbox.gatectl("policy lint").run().ok().says("goes by the refs that git updates");
}

#[test]
fn a_rule_against_forcing_or_deleting_holds_for_a_refspec_that_does_it() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("[[rule]]\ndeny = ['git push --force', 'git push --delete']");
    sandbox.expect("", "deny git push origin +a\n deny git push origin :a\n ask git push origin a");
    let answer = &sandbox.decide("", [json!({"line": "git push origin +a"})])[0];
    assert_eq!(answer["reasons"][0]["message"], "overwrites the remote's history: origin");
}

#[test]
fn a_push_is_a_forced_one_if_includes_go_just_past_their_limits() {
    for (files, is_chain, level) in
        [(10, true, "ask"), (11, true, "typed"), (990, false, "ask"), (1000, false, "typed")]
    {
        let sandbox = Sandbox::new();
        let include = |number: usize| format!("[include]\npath = part{number}\n");
        for number in 1..=files {
            sandbox.write(format!("../part{number}"), if is_chain { include(number + 1) } else { String::new() });
        }
        sandbox.write("../.gitconfig", String::from_iter((1..=if is_chain { 1 } else { files }).map(include)));
        sandbox.expect("", &format!("{level} git push origin topic"));
    }
}
