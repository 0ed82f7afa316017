//! Signed checkpoints, with keys and checks of the real `ssh-keygen`.

use serde_json::Value;

use crate::support::process::{Background, eventually};
use crate::support::{Run, Sandbox, installed};

/// What a holder of the audit key can do: it changes a record, and seals the chain and its head again.
const FORGER: &str = r#"
import hmac, json, sys
log, key = sys.argv[1], bytes.fromhex(open(sys.argv[2]).read())
prev, lines = "0" * 64, []
for line in open(log):
    line = line.replace(json.loads(line)["prev"], prev).replace("second", "forged")
    sealed = line[: line.rindex(',"mac":"')]
    prev = hmac.new(key, sealed.encode(), "sha256").hexdigest()
    lines.append(f'{sealed},"mac":"{prev}"}}\n')
open("forged.jsonl", "w").writelines(lines)
"#;

fn with_signers() -> Sandbox {
    let sandbox = Sandbox::new();
    installed("ssh-keygen");
    sandbox.sh("for name in signer other; do ssh-keygen -q -t ed25519 -N '' -f $name; done").run().ok();
    sandbox
}

#[test]
fn a_checkpoint_catches_a_chain_that_was_rewritten_with_its_key() {
    let sandbox = with_signers();
    let log = sandbox.log.display();
    sandbox.gatectl("keygen ../audit.key").run().ok();
    let gate = sandbox.gate(&format!("--audit-key ../audit.key --audit-log {log}"));
    let mut checkpoints = Vec::new();
    for name in ["first", "second", "third"] {
        gate.call(&format!("git log --grep {name}")).run().ok();
        checkpoints.push(
            sandbox.gatectl(&format!("log checkpoint --sign-key signer --audit-key ../audit.key {log}")).run().ok().out,
        );
    }
    sandbox.write("first", &checkpoints[0]);
    sandbox.write("both", checkpoints[..2].concat());
    let verify = |rest: &str| sandbox.gatectl(&format!("verify --audit-key ../audit.key {rest}")).run();
    let signed = "--signer signer.pub --checkpoint first --checkpoint both";
    verify(&format!("{signed} {log}")).ok().says("record 2");
    assert_eq!(verify(&format!("{signed} --json {log}")).json()["vouched_through"], 2);

    sandbox.command(installed("python3")).args(["-c", FORGER]).arg(&sandbox.log).arg("../audit.key").run().ok();
    verify("forged.jsonl").ok();
    let caught = verify(&format!("{signed} --json forged.jsonl")).exits(1).out;
    assert!(caught.contains("rechained") && caught.contains("checkpoint"), "{caught}");
    sandbox.write("cut.jsonl", sandbox.read(&sandbox.log).split_inclusive('\n').next().unwrap());
    assert!(verify(&format!("{signed} --json cut.jsonl")).exits(1).out.contains("cut-end"));
}

#[test]
fn a_wrong_signer_and_a_damaged_checkpoint_are_named() {
    let sandbox = with_signers();
    sandbox.gate("").call("git status").run().ok();
    let checkpoint = sandbox.gatectl("log checkpoint --sign-key signer").run().ok().out;
    let verify = |text: &str, signer: &str| {
        sandbox.write("checkpoint", text);
        sandbox.gatectl(&format!("verify --checkpoint checkpoint --signer {signer}")).run()
    };
    verify(&format!("\u{feff}{}", checkpoint.replace('\n', "\r\n")), "signer.pub").ok();
    verify(&checkpoint, "other.pub").exits(1).says("wrong signer");
    verify(&checkpoint, "signer").says("no OpenSSH Ed25519 public key");
    for (options, status) in
        [("namespaces=\"shimgate-checkpoint\"", 0), ("namespaces=\"git\"", 3), ("valid-before=\"20200101\"", 3)]
    {
        sandbox.write("allowed", format!("auditor {options} {}", sandbox.read("signer.pub")));
        verify(&checkpoint, "allowed").exits(status);
    }
    sandbox.write("edited.jsonl", sandbox.read(&sandbox.log).replace("status", "push"));
    assert_eq!(
        sandbox.gatectl("log checkpoint --sign-key signer edited.jsonl").run().says("nothing was signed").out,
        ""
    );
    for damaged in [checkpoint.replace("head 1:", "head 2:"), checkpoint[..checkpoint.len() - 60].into(), String::new()]
    {
        verify(&damaged, "signer.pub").exits(1).says("checkpoint is damaged");
    }

    sandbox.sh("ssh-keygen -q -t ed25519 -N secret -f locked; ssh-keygen -q -t ecdsa -N '' -f ecdsa").run().ok();
    for (key, why) in [("locked", "passphrase"), ("ecdsa", "Ed25519"), ("signer.pub", "is a public key")] {
        assert!(!sandbox.gatectl(&format!("log checkpoint --sign-key {key}")).run().says(why).status.success());
    }
}

#[test]
fn the_daemon_signs_its_log_at_intervals_and_ssh_keygen_agrees() {
    let sandbox = with_signers();
    let root = sandbox.root.display();
    let serve = format!("serve --socket {root}/socket --state {root}/served --sign-key signer --checkpoint-every 1s");
    let mut daemon = Background::start(&mut sandbox.gatectl(&serve));
    daemon.prints("serving on");
    sandbox.gate(&format!("--server {root}/socket")).call("git status").run().ok();
    let file = sandbox.root.join("served/checkpoints");
    eventually("the call is signed for", || sandbox.read(&file).contains("head 2:").then_some(()));
    let verify = format!(
        "verify --json --audit-key {root}/served/key --signer signer.pub --checkpoint {} {root}/served/audit.jsonl",
        file.display()
    );
    assert_eq!(sandbox.gatectl(&verify).run().ok().json()["vouched_through"], Value::from(2));

    let by_openssh = "echo \"auditor $(cat $1.pub)\" > allowed; sed -n '4,/END SSH/p' \"$0\" > signature; \
        head -n 3 \"$0\" | ssh-keygen -Y verify -f allowed -I auditor -n shimgate-checkpoint -s signature";
    let is_good = |signer| sandbox.sh(by_openssh).arg(&file).arg(signer).run().status.success();
    assert!(is_good("signer") && !is_good("other"));
}
