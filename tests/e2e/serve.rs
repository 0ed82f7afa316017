//! The daemon, and the set-up for remote agents.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::process::{Background, Terminal, wrapped};
use crate::support::{Run, Sandbox, built, in_checkout, installed, request_id};

fn served() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.log = sandbox.root.join("served/audit.jsonl");
    sandbox
}

fn serve(sandbox: &Sandbox) -> (Background, String) {
    let root = sandbox.root.display();
    let mut daemon =
        Background::start(&mut sandbox.gatectl(&format!("serve --socket {root}/socket --state {root}/served")));
    daemon.prints("serving on");
    (daemon, format!("--server {root}/socket"))
}

fn verify(sandbox: &Sandbox) {
    sandbox.gatectl("verify --audit-key").arg(sandbox.root.join("served/key")).arg(&sandbox.log).run().ok();
}

#[test]
fn the_daemon_logs_and_approves_and_calls_fail_closed_without_it() {
    let sandbox = served();
    sandbox.stand_in("git");
    let (daemon, server) = serve(&sandbox);
    let gate = sandbox.gate(&server);
    gate.sh("for n in $(seq 64); do git status & done; wait").run().ok();
    sandbox.approve(&request_id(&gate.call("git push").run().exits(75).says(&server).err));
    gate.call("git push").run().ok();
    let mut operator = sandbox.watch("");
    let call = Background::start(&mut gate.call("git push"));
    operator.answers("n later");
    call.finish().exits(126).says("later");
    assert_eq!(sandbox.stand_in_calls().len(), 65);
    assert!(sandbox.calls().iter().all(|call| call["peer"]["pid"] == call["pid"]));
    assert!(!sandbox.home.join(".local/state/shimgate/log").exists());

    daemon.signal(Signal::SIGSTOP);
    gate.call("git status").run().exits(125).says("does not answer");
    drop(daemon);
    gate.call("git status").run().exits(125).says("cannot reach `gatectl serve`");
    let _again = serve(&sandbox);
    gate.call("git status").run().ok();
    assert_eq!(sandbox.stand_in_calls().len(), 66);
    verify(&sandbox);
}

#[test]
fn bad_clients_hold_nothing_up_and_forge_nothing() {
    let sandbox = served();
    let (_daemon, server) = serve(&sandbox);
    let gate = sandbox.gate(&server);
    let connect = || UnixStream::connect(sandbox.root.join("socket")).unwrap();
    let mut stalled = Vec::from_iter((0..600).map(|_| connect()));
    stalled.iter_mut().for_each(|client| drop(client.write_all(b"record call {")));
    let oversized = format!("record call {{\"a\":\"{}\"}}", "x".repeat(8 << 20));
    let deep = format!("order {}", "[".repeat(100_000));
    for line in [
        "",
        "record call {\"a\":",
        "record call [1]",
        "record answer {\"by\":\"me\"}",
        "record call {\"seq\":1}",
        "record call {\"p\\u0065er\":{\"uid\":0}}",
        "record call {\"a\":1}{\"b\":2}",
        "record call\",\"x\":\" {\"a\":1}",
        "order {\"answer\":1}",
        &deep,
        &oversized,
    ] {
        let mut client = connect();
        let mut reply = String::new();
        let _ = client.write_all(format!("{line}\n").as_bytes());
        let _ = client.read_to_string(&mut reply);
        assert!(reply.starts_with("no "), "{line:.40}: {reply}");
        gate.call("git status").run().ok();
    }
    assert_eq!(sandbox.records().len(), 12);
    verify(&sandbox);
}

/// Copies of the binaries, and a home, that any account can reach.
fn open_to_all(sandbox: &Sandbox) {
    let [gatectl, shim] = [env!("CARGO_BIN_EXE_gatectl"), env!("CARGO_BIN_EXE_gate-shim")].map(built);
    sandbox.sh("cp \"$0\" \"$1\" ../../tools/ && chmod -R a+rwX ../..").args([gatectl, shim]).run().ok();
}

fn as_account(sandbox: &Sandbox, uid: u32, script: &str) -> Command {
    let uid = uid.to_string();
    wrapped(&["setpriv", "--reuid", &uid, "--regid", &uid, "--clear-groups"], &sandbox.sh(script))
}

#[test]
#[ignore = "needs root; scripts/test runs it as root"]
fn as_root_another_account_can_neither_read_the_key_nor_alter_the_log_nor_approve() {
    let (sandbox, [daemon, agent, operator]) = (served(), [61001, 61002, 61003]);
    sandbox.stand_in("git");
    open_to_all(&sandbox);
    let root = sandbox.root.display().to_string();
    let serve = format!("exec gatectl serve --socket {root}/socket --state {root}/served --operator {operator}");
    let mut daemon = Background::start(&mut as_account(&sandbox, daemon, &serve));
    daemon.prints("serving on");
    let server = format!("--server {root}/socket");
    let by_agent = |script: &str| as_account(&sandbox, agent, script);
    let push = || by_agent(&format!("gatectl run -q {server} -- git push")).run();

    let id = request_id(&push().exits(75).err);
    for script in ["cat $0/key", "echo >> $0/audit.jsonl", "rm $0/audit.jsonl", "ls $0/approvals"] {
        assert!(!by_agent(script).arg("../../served").run().says("Permission denied").status.success());
    }
    let mut attempt = Terminal::start(&by_agent(&format!("gatectl approve {id} {server}")));
    attempt.answers("y");
    attempt.sees("not one of this daemon's operators");
    by_agent(&format!("gatectl reject {id} {server}")).run().exits(3);
    push().exits(75);

    let mut approval = Terminal::start(&as_account(&sandbox, operator, &format!("gatectl approve {id} {server}")));
    approval.answers("y");
    assert!(approval.finish().success());
    as_account(&sandbox, 61004, &format!("gatectl grants {server}")).run().ok().says("no grants");
    push().ok();
    assert_eq!((sandbox.stand_in_calls().len(), &sandbox.events("answer")[0]["peer"]["uid"]), (1, &operator.into()));
    verify(&sandbox);
}

#[test]
fn a_remote_agent_submits_plans_through_a_real_sshd() {
    let sandbox = served();
    open_to_all(&sandbox);
    let (_daemon, server) = serve(&sandbox);
    let root = sandbox.root.display().to_string();
    let home = sandbox.home.display().to_string();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let installed_as = |name: &str| {
        let text = std::fs::read_to_string(in_checkout("install").join(name))
            .unwrap()
            .replace("/usr/lib/shimgate", &format!("{root}/tools"));
        text.replace("--server /run/shimgate/socket", &server)
            .replace("PATH=", &format!("PATH={root}/tools:"))
            .replace("/srv/agent", &format!("{home}/project"))
    };
    let shell = sandbox.tool("ssh-command", &installed_as("ssh-command"));
    sandbox.sh("for key in host client; do ssh-keygen -q -t ed25519 -N '' -f ../../$key; done").run().ok();
    let own = format!("ListenAddress 127.0.0.1:{port}\nHostKey {root}/host\nPidFile none\nUsePAM no\nStrictModes no\n");
    let matched = installed_as("sshd.conf").replace("/etc/shimgate/agent_keys", &format!("{root}/client.pub"));
    let config = sandbox.write("../../sshd.conf", own + &matched);
    // The account exists only in this server's own view of /etc/passwd.
    let uid = Some(nix::unistd::getuid().as_raw()).filter(|uid| *uid != 0).unwrap_or(61002);
    let passwd = sandbox.write(
        "../../passwd",
        format!("agent:*:{uid}:{uid}::{home}:{}\nsshd:*:61005:61005::/:/bin/false\n", shell.display()),
    );
    let view = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--tmpfs",
        "/run",
        "--dir",
        "/run/sshd",
        "--die-with-parent",
        "--ro-bind",
        passwd.to_str().unwrap(),
        "/etc/passwd",
    ];
    let mut sshd =
        Background::start(&mut wrapped(&view, sandbox.command(installed("sshd")).args(["-D", "-e", "-f"]).arg(config)));
    sshd.prints("Server listening");

    let options = format!(
        "-F none -p {port} -i {root}/client -o IdentitiesOnly=yes -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile={root}/known -q agent@127.0.0.1"
    );
    let ssh = |command: &str| {
        let mut ssh = sandbox.command(installed("ssh"));
        ssh.args(options.split(' ')).args(command.split_terminator('\n'));
        ssh
    };
    let plan = br#"{"goal":"a note","source":"human","actions":[{"cmd":"ls src"},{"cmd":"touch made"}]}"#;
    let stopped = ssh("").feed(plan).exits(2).json();
    assert_eq!([&stopped["actions"][0]["outcome"], &stopped["actions"][1]["outcome"]], ["skipped", "unapproved"]);
    sandbox.approve(&format!("{} {server}", stopped["actions"][1]["request"].as_str().unwrap()));
    assert_eq!(ssh("plan").feed(plan).ok().json()["actions"][0]["stdout"], "deep\nmain.rs\n");
    assert!(sandbox.workspace.join("made").exists());
    assert_eq!(sandbox.events("plan")[0]["source"], "agent");

    ssh("plan").feed(br#"{"actions":[{"cmd":"python3 -c 1"}]}"#).exits(1);
    for command in ["touch other", "plan --preset danger_zone", "plan; touch other"] {
        ssh(command).run().exits(5).says("only takes");
    }
    let over_ssh = ssh("mcp");
    let mut client = sandbox.python("tests/data/mcp_client.py");
    client.args(["legacy", "none"]).arg(over_ssh.get_program()).args(over_ssh.get_args());
    let answer: Value = client.feed(br#"["run_command", {"command": "ls src"}]"#).ok().json();
    assert_eq!(answer["stdout"], "deep\nmain.rs\n");
    verify(&sandbox);
}

#[test]
fn a_call_that_gave_up_on_a_stalled_daemon_is_not_logged_as_run() {
    let sandbox = served();
    sandbox.stand_in("git");
    let (daemon, server) = serve(&sandbox);
    let gate = sandbox.gate(&server);
    sandbox.approve(&request_id(&gate.call("git push").run().exits(75).err));
    daemon.signal(Signal::SIGSTOP);
    let calls = ["git status", "git push"].map(|command| Background::start(&mut gate.call(command)));
    calls.into_iter().for_each(|call| drop(call.finish().exits(125)));
    daemon.signal(Signal::SIGCONT);
    // The approval has not been used up.
    gate.call("git push").run().ok();
    let ran = Vec::from_iter(sandbox.calls().into_iter().filter(|call| call["outcome"] == "exec"));
    assert_eq!((ran.len(), sandbox.stand_in_calls()), (1, vec!["git push".to_owned()]));
    assert!(sandbox.calls().iter().any(|call| call["argv"][1] == "status" && call["outcome"] == "interrupted"));

    // This caller leaves while the daemon waits for the log's lock, which is after it has looked.
    let lock = std::fs::File::open(shimgate_audit::head_path(&sandbox.log)).unwrap();
    lock.lock().unwrap();
    let mut client = UnixStream::connect(sandbox.root.join("socket")).unwrap();
    client.write_all(b"record call {\"outcome\":\"exec\"}\n").unwrap();
    let is_sleeping = || sandbox.read(format!("/proc/{}/wchan", daemon.child.id())).contains("nanosleep");
    crate::support::process::eventually("the daemon waits", || is_sleeping().then_some(()));
    client.shutdown(std::net::Shutdown::Both).unwrap();
    lock.unlock().unwrap();
    gate.call("git status").run().ok();
    let retracted = &sandbox.events("retract")[0];
    assert_eq!(retracted["call"].as_u64().unwrap() + 1, retracted["seq"]);
    verify(&sandbox);
}

#[test]
#[ignore = "needs root"]
fn as_root_a_forwarder_that_drops_its_privileges_reads_the_log() {
    let sandbox = served();
    let root = sandbox.root.display().to_string();
    sandbox.sh("chmod 755 $0; chmod 777 $0/tmp").arg(&root).run().ok();
    let options = format!("serve --socket {root}/socket --state {root}/served --log-group nogroup --rotate-at 3000");
    let mut daemon = Background::start(&mut sandbox.gatectl(&options));
    daemon.prints("serving on");
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let dropped =
        format!("global(workDirectory=\"{root}/tmp\" privdrop.user.name=\"nobody\" privdrop.group.name=\"nogroup\" ");
    let config = sandbox
        .read(in_checkout("install/rsyslog-sender.conf"))
        .replace("6514", &collector.local_addr().unwrap().port().to_string())
        .replace("collector.example.com", "127.0.0.1")
        .replace("/var/lib/shimgate", &format!("{root}/served"))
        .replace("global(", &dropped);
    let config = sandbox.write("../../sender.conf", config);
    let sender = Background::start(sandbox.command(installed("rsyslogd")).args(["-n", "-iNONE", "-f"]).arg(config));
    collector.set_nonblocking(true).unwrap();
    let (mut stream, _) = crate::support::process::eventually("it connects", || collector.accept().ok());
    stream.set_nonblocking(true).unwrap();
    assert!(sandbox.read(format!("/proc/{}/status", sender.child.id())).contains("Uid:\t65534"));
    let gate = sandbox.gate(&format!("--server {root}/socket"));
    let mut received = Vec::new();
    for seq in 2..12 {
        gate.call("true").run().ok();
        crate::support::process::eventually("the record arrives", || {
            let _ = stream.read_to_end(&mut received);
            String::from_utf8_lossy(&received).contains(&format!("\"seq\":{seq},")).then_some(())
        });
    }
    assert_eq!(sandbox.sh("cd $0/served; stat -c %a . key audit.jsonl").arg(&root).run().ok().out, "750\n600\n640\n");
}
