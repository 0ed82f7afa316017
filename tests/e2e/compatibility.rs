//! What release 0.1.0 stored, and what it offered to scripts, has to go on working. `tests/data/released/make` says how
//! the fixtures were made. They never change.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use serde_json::Value;

use crate::support::process::Terminal;
use crate::support::{Ran, Run, Sandbox, built, in_checkout, installed, request_id};

const PLAIN_LOG: &str = ".local/state/shimgate/log/audit.jsonl";
const KEYED_LOG: &str = ".local/state/shimgate/keyed/audit.jsonl";

fn fixture(name: &str) -> PathBuf {
    in_checkout("tests/data/released").join(name)
}

/// A copy of the released home, which this build sees at its old path, a minute after it was stored.
struct Upgraded {
    sandbox: Sandbox,
    home: PathBuf,
    /// How far the clock is set back, for faketime.
    offset: String,
}

impl Upgraded {
    fn new() -> Upgraded {
        let sandbox = Sandbox::new();
        let home = sandbox.root.join("released");
        // git keeps no modes, and a key has to be private.
        sandbox.sh("cp -RP \"$0\" \"$1\" && chmod -R u+w,go= \"$1\"").arg(fixture("home")).arg(&home).run().ok();
        let stored: i64 = fs::read_to_string(fixture("time")).unwrap().trim().parse().unwrap();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
        Upgraded { sandbox, home, offset: format!("{:+}", stored + 60 - now) }
    }

    fn synced() -> Upgraded {
        let upgraded = Upgraded::new();
        upgraded.run("gatectl sync").ok().says("2 of 2");
        upgraded
    }

    fn command(&self, line: &str) -> Command {
        installed("bwrap");
        let gatectl = built(env!("CARGO_BIN_EXE_gatectl"));
        let mut command = self.sandbox.command("/bin/sh");
        command.arg(fixture("as-user")).arg(&self.home).arg(gatectl.parent().unwrap());
        command.arg(installed("faketime")).args(["-f", &self.offset]).args(self.sandbox.words(line));
        command
    }

    fn run(&self, line: &str) -> Ran {
        self.command(line).run()
    }

    fn listed(&self, arguments: &str) -> Vec<Value> {
        let out = self.run(&format!("gatectl {arguments} --json")).ok().out;
        out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The one request or grant that `gatectl ARGUMENTS` lists.
    fn only_id(&self, arguments: &str) -> String {
        let listed = self.listed(arguments);
        assert_eq!(listed.len(), 1, "{listed:?}");
        listed[0]["id"].as_str().unwrap().to_owned()
    }

    fn approve(&self, id: &str) -> String {
        let mut terminal = Terminal::start(&self.command(&format!("gatectl approve {id}")));
        let shown = terminal.answers("y");
        assert!(terminal.finish().success(), "{}", terminal.screen);
        shown
    }

    /// The events that have been appended to the released bytes of `log`.
    fn appended(&self, log: &str) -> String {
        let released = fs::read_to_string(fixture("home").join(log)).unwrap();
        let now = fs::read_to_string(self.home.join(log)).unwrap();
        let event = |line: &str| serde_json::from_str::<Value>(line).unwrap()["event"].as_str().unwrap().to_owned();
        now.strip_prefix(&released).unwrap().lines().map(event).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn released_gates_sync_and_keep_their_policy_and_trust() {
    let upgraded = Upgraded::synced();
    upgraded.run("../gate/bin/seq 2").ok().says("1\n2\n");
    upgraded.run("../gate/bin/seq 13").exits(126).says("policy.toml:1 (user)");
    upgraded.run("../gate/bin/cat .env.local").ok().says("not a secret");
    upgraded.run("gatectl run -q -- cat .env.local").ok().says("not a secret");
    upgraded.run("sh -c '../.local/state/shimgate/gates/*/bin/seq 13'").exits(126);

    fs::write(upgraded.home.join("project/.shimgate.toml"), "[[rule]]\nallow = \"cat .env.local\" # changed\n")
        .unwrap();
    upgraded.run("gatectl check -- cat .env.local").exits(2);
}

#[test]
fn released_logs_verify_read_and_grow() {
    let upgraded = Upgraded::synced();
    let verify = || {
        upgraded.run(&format!("gatectl verify ../{PLAIN_LOG}")).ok().says("intact");
        upgraded.run(&format!("gatectl verify --audit-key ../key ../{KEYED_LOG}")).ok().says("HMAC");
    };
    verify();
    let read = upgraded.run(&format!("gatectl log ../{PLAIN_LOG} ../{KEYED_LOG}")).ok();
    assert_eq!(read.says("approved    cat .env.production  # by user").says("denied      seq 13").err, "");

    upgraded.run("../gate/bin/seq 1").ok();
    upgraded.run("gatectl run -q -- seq 1").ok();
    assert_eq!(upgraded.appended(KEYED_LOG), "call");
    assert_eq!(upgraded.appended(PLAIN_LOG), "run call");
    verify();
}

#[test]
fn a_released_request_can_be_approved_and_a_released_grant_revoked() {
    let upgraded = Upgraded::synced();
    upgraded.run("gatectl grants").ok().says("cat .env.production").says("any number of uses; by user");
    let grant = upgraded.only_id("grants");
    upgraded.run(&format!("gatectl revoke {grant}")).ok();
    upgraded.run("gatectl grants").ok().says("no grants");

    let request = upgraded.only_id("pending");
    assert!(upgraded.approve(&request).contains("reads credentials: /home/user/project/.env"));
    assert_eq!(upgraded.only_id("grants"), request);
    assert_eq!(upgraded.appended(PLAIN_LOG), "revoke answer");
    upgraded.run("gatectl verify").ok();
}

#[test]
fn a_released_grant_is_used_by_its_call() {
    let upgraded = Upgraded::synced();
    upgraded.run("gatectl run -q -- cat .env.production").ok().says("not a secret");
}

#[test]
fn approving_a_released_request_lets_its_call_run() {
    let upgraded = Upgraded::synced();
    let request = upgraded.only_id("pending");
    assert_eq!(request_id(&upgraded.run("gatectl run -q -- cat .env").exits(75).err), request);
    upgraded.approve(&request);
    upgraded.run("gatectl run -q -- cat .env").ok();
}

#[test]
fn the_released_flags_statuses_keys_and_tools_are_all_there() {
    let sandbox = Sandbox::new();
    installed("faketime");
    let mut survey = sandbox.command(installed("python3"));
    survey.arg("-B").arg(fixture("surface.py")).arg(built(env!("CARGO_BIN_EXE_gatectl")));
    let surveyed = survey.run().ok().out;
    let facts: BTreeSet<&str> = surveyed.lines().collect();
    let released = fs::read_to_string(fixture("surface.txt")).unwrap();
    let lost: Vec<&str> = released.lines().filter(|fact| !facts.contains(fact)).collect();
    assert!(lost.is_empty(), "these no longer hold:\n{}", lost.join("\n"));
}
