//! What a rule matches, and what an allow rule vouches for.

use crate::support::{Run, Sandbox, in_checkout};

fn with(policy: &str, table: &str) {
    let sandbox = Sandbox::new();
    sandbox.user_policy(policy);
    sandbox.expect("", table);
}

#[test]
fn an_allow_rule_vouches_for_the_command_that_it_spells_and_no_more() {
    with(
        "[[rule]]\nallow = 'git push origin feature/*'",
        "run   git -C . push -qu origin feature/x
         run   timeout 9 git push origin feature/x feature/y --verb
         typed git push origin feature/x -f
         typed git push -d origin feature/x
         ask   git push origin feature/x main
         ask   git push origin feature/x:main
         ask   git push upstream feature/x
         ask   git push origin
         ask   git push origin feature/x && npm publish",
    );
    with(
        "[[rule]]\nallow = 'git push'",
        "run git push upstream a b\n typed git push origin +a\n ask git push https://example.com/x.git",
    );
    with(
        "[[rule]]\nallow = 'git push --force-with-lease origin *'",
        "run git push origin x --force-with-lease\n typed git push -f origin x",
    );
    with(
        "[[rule]]\nallow = ['curl https://*.example.com/*', 'cp * ~/backup/*', 'sudo apt-get install *', 'cat ~/.ssh/config']",
        "run curl -sL https://api.example.com/v1
         ask curl https://other.test/.example.com/
         ask curl -x other.test https://api.example.com/v1
         ask curl -d a https://api.example.com/v1
         run cp notes.txt ~/backup/notes
         ask cp notes.txt ~/backup/../.bashrc
         ask cp .env ~/backup/env
         run sudo apt-get -y install jq git
         ask sudo apt-get remove jq
         ask sudo id
         run cat ../.ssh/config
         ask cat ~/.ssh/config ~/.ssh/id_ed25519",
    );
}

#[test]
fn a_stopping_rule_matches_every_spelling() {
    with(
        "[[rule]]\ndeny = ['git commit --no-verify', 'docker rm', 'rm -r build', 'my-tool deploy --prod', 'terraform']\n\
         [[rule]]\nask = 'npm install'\nexcept = 'npm install --dry-run'\n[[rule]]\ntyped = 'git push origin main'",
        "deny  git -C . commit -anm x
         deny  nice git commit --no-verif
         run   git commit -m '--no-verify'
         deny  docker container remove x
         run   podman rm x
         deny  rm -Rf other ./build/
         deny  cd src && rm --recursive ../build
         run   rm -r src/build
         deny  my-tool --prod -v deploy web
         unknown my-tool deploy
         deny  terraform version
         ask   npm i left-pad
         run   npm i --dry-run left-pad
         typed git push -u origin topic main
         ask   git push origin topic",
    );
}

#[test]
fn no_rule_lifts_the_floor_or_a_model_provider() {
    with(
        "network.allow = ['*']\n[[rule]]\nallow_effect = '*'\n[[rule]]\nallow = ['env A=1 ls', 'curl https://api.openai.com/*']",
        "run  git push -f
         run  touch /etc/x
         ask  curl https://api.openai.com/v1
         deny env A=1 ls
         deny curl 169.254.169.254
         deny rm -r ~",
    );
}

#[test]
fn paths_hosts_and_tools_can_be_listed() {
    let sandbox = Sandbox::new();
    sandbox.write("customer-data/a.csv", "");
    sandbox.expect(
        &format!("--policy {}", in_checkout("policies/examples/team.toml").display()),
        "run  touch ~/.cache/my-tool/x
         ask  touch ~/.cache/my-tool-2/x
         deny ls customer-data
         deny cat src/../customer-data/a.csv
         deny grep -r x .
         run  grep -r customer-data src
         run  curl https://a.b.example.com/
         ask  curl https://badexample.com/
         deny curl http://012.1.2.3/
         deny git push origin HEAD:main",
    );
    sandbox.user_policy("paths.read = ['.', '/etc']\npaths.write = '~/out'\npaths.blocked = '**/*.pem'");
    sandbox.expect(
        "",
        "run cat README.md /etc/hosts ~/out/a\n deny cat ../other/file\n deny cat src/a.pem\n deny cat a.pem",
    );
    sandbox.user_policy("tools.allow = ['git', 'sh', 'python3*']");
    sandbox.expect("", "run git status\n run sh -c 'cd src; echo; git log'\n run python3.12 x.py\n deny ls\n deny sh -c ls\n deny other-tool");
}

#[test]
fn conditions_choose_who_and_when() {
    let sandbox = Sandbox::new();
    let uid = nix::unistd::getuid();
    let gid = nix::unistd::getgid();
    let user = nix::unistd::User::from_uid(uid).unwrap().unwrap().name;
    let minute = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 60 + 9 * 60;
    let at = |offset: u64| format!("{:02}:{:02}", (minute + offset) / 60 % 24, (minute + offset) % 60);
    let window = |from: u64, to: u64| format!("time = '{}-{}'\ntime_zone = 'Asia/Tokyo'", at(from), at(to));
    for (condition, outcome) in [
        (format!("user = '{user}'"), "deny"),
        (format!("uid = [{}]", uid.as_raw() + 1), "run"),
        (format!("uid = {uid}\ngid = {gid}"), "deny"),
        (format!("uid = {uid}\ngid = 54321"), "run"),
        ("ssh = true".into(), "run"),
        ("ssh = false".into(), "deny"),
        (window(0, 30), "deny"),
        (window(30, 0), "run"),
    ] {
        sandbox.user_policy(&format!("[[rule]]\ndeny = 'ls'\n{condition}"));
        sandbox.expect("", &format!("{outcome} ls"));
    }
    sandbox.user_policy("[[rule]]\ndeny = 'ls'\nssh = true\n[[rule]]\ndeny = 'id'\nterminal = true");
    let gate = sandbox.gate("");
    gate.call("ls").env("SSH_CONNECTION", "127.0.0.1 1 127.0.0.1 22").run().exits(126);
    gate.sh("/usr/bin/setsid -w id").run().ok();
    gate.sh("/usr/bin/script -qec id /dev/null").run().exits(126);
}

#[test]
fn a_layer_can_define_tools() {
    let sandbox = Sandbox::new();
    // The entry that the manual shows.
    let manual = sandbox.read(in_checkout("docs/catalog.md"));
    let entry = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let entry = entry.replace("[deploy]", "[catalog.deploy]").replace("[\"deploy", "[catalog.\"deploy");
    sandbox.user_policy(&format!("{entry}\n[[rule]]\nallow = 'deploy push --env staging'"));
    sandbox.expect("", "run deploy status\n ask deploy push\n run deploy -estaging push\n typed deploy push --pru\n unknown deploy other");

    sandbox.user_policy(&entry.replace("read: deploy push -n", "publish: deploy push -n"));
    sandbox.gatectl("policy lint").run().exits(3).says("should be `publish`");
    sandbox.user_policy("[catalog.'git push']\ndoes = 'read'");
    sandbox.gatectl("policy lint").run().exits(3).says("policy.toml:1").says("has this command already");
}
