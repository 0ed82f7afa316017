//! The chain under parallel writers and faults, and what `gatectl verify` makes of a changed one.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use sha2::{Digest, Sha256};
use shimgate_audit::{Key, Verifier};

use crate::support::{Gate, Run, Sandbox, in_checkout, installed};

/// A log of `count` calls, as its lines.
fn fill(sandbox: &Sandbox, gate: &Gate, count: usize) -> Vec<String> {
    gate.sh(&String::from_iter((1..=count).map(|number| format!("basename call-{number};")))).run().ok();
    fs::read_to_string(&sandbox.log).unwrap().split_inclusive('\n').map(str::to_owned).collect()
}

fn files_of_log(sandbox: &Sandbox) -> Vec<std::path::PathBuf> {
    shimgate_audit::segments(&sandbox.log)
        .unwrap()
        .into_iter()
        .map(|(_, path)| path)
        .chain([sandbox.log.clone()])
        .collect()
}

#[test]
fn parallel_writers_lose_nothing_across_rotations() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("audit.rotate_at = 200_000");
    let gate = sandbox.gate("--tools true");
    let script = "i=0; while [ $i -lt 200 ]; do i=$((i+1)); \"$0\" $1-$i || exit; done";
    let writers: Vec<_> = (0..64)
        .map(|writer| gate.sh(script).arg(gate.bin().join("true")).arg(writer.to_string()).spawn().unwrap())
        .collect();
    assert!(writers.into_iter().all(|mut writer| writer.wait().unwrap().success()));

    let files = files_of_log(&sandbox);
    let verified = sandbox.gatectl("verify --json").run().ok().json();
    let text = String::from_iter(files.iter().map(|path| sandbox.read(path)));
    let calls: std::collections::BTreeSet<&str> =
        text.lines().map(|line| line.split("\"argv\":").nth(1).unwrap().split(']').next().unwrap()).collect();
    assert!(files.len() > 20 && calls.len() == 12_800 && verified["records"] == 12_800);
    let independent =
        sandbox.command(installed("python3")).arg(in_checkout("tests/data/verify.py")).args(files).run().ok();
    assert_eq!(independent.out.trim(), verified["head"]);
}

#[test]
fn killed_writers_leave_an_intact_chain_and_nothing_unlogged() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("audit.rotate_at = 2_000_000");
    let gate = sandbox.gate("--tools mkdir");
    let padding = "/".repeat(3000);
    for round in 0..1000 {
        let before = sandbox.log.metadata().map_or(0, |metadata| metadata.len());
        let mut writer = gate
            .call(&format!("mkdir -p {{TMP}}/ran-{round}"))
            .args([&padding; 20])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // The kill comes as soon as the log starts to change, which is during the append or just after it.
        while sandbox.log.metadata().is_ok_and(|metadata| metadata.len() == before)
            && writer.try_wait().unwrap().is_none()
        {}
        writer.kill().unwrap();
        writer.wait().unwrap();
    }
    gate.call("mkdir {TMP}/ran-last").run().ok();
    sandbox.gatectl("verify").run().ok();
    let text = String::from_iter(files_of_log(&sandbox).iter().map(|path| sandbox.read(path).replace(&padding, "")));
    for entry in sandbox.root.join("tmp").read_dir().unwrap() {
        assert!(text.contains(&format!("{}\"", entry.unwrap().path().display())));
    }
}

#[test]
fn a_torn_tail_is_set_aside_and_the_repair_recorded() {
    let sandbox = Sandbox::new();
    let gate = sandbox.gate("");
    fill(&sandbox, &gate, 2);
    File::options().append(true).open(&sandbox.log).unwrap().write_all(b"{\"v\":1,\"seq\":3,\"pr").unwrap();
    sandbox.gatectl("verify").run().exits(1).says("incomplete");
    fill(&sandbox, &gate, 1);
    sandbox.gatectl("verify").run().ok().says("4 records");
    let repair = &sandbox.records()[2];
    assert!(
        repair["event"] == "repair" && sandbox.read(repair["saved"].as_str().unwrap()) == "{\"v\":1,\"seq\":3,\"pr\n"
    );
}

#[test]
fn a_cut_tail_is_noticed_unasked_and_the_next_append_does_not_hide_it() {
    for kept in [0, 3] {
        let sandbox = Sandbox::new();
        let gate = sandbox.gate("");
        let lines = fill(&sandbox, &gate, 5);
        fs::write(&sandbox.log, lines[..kept].concat()).unwrap();
        sandbox.gatectl("verify").run().exits(1).says("cut at its end");
        fill(&sandbox, &gate, 1);
        sandbox.gatectl("verify").run().exits(1).says(if kept == 0 {
            "cut at its start"
        } else {
            "records 4 to 5 are missing"
        });
        assert_eq!(sandbox.records()[kept]["event"], "gap");
    }
}

#[test]
fn a_full_disk_stops_calls_until_there_is_space_again() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let gate = sandbox.gate("--tools git --audit-log {TMP}/small/audit.jsonl");
    let script = "/bin/mount -t tmpfs -o size=64k none $TMPDIR/small; git status; /bin/cat /dev/zero > $TMPDIR/small/filler
        while git status; do :; done; git log; echo status $?; /bin/rm $TMPDIR/small/filler; git diff; \"$0\" verify $TMPDIR/small";
    let mut command = sandbox.command(installed("unshare"));
    let ran = command
        .args(["-Urm", "/bin/sh", "-c", script])
        .arg(sandbox.gatectl("").get_program())
        .env("PATH", gate.bin())
        .run();
    let calls = sandbox.stand_in_calls();
    ran.ok().says("No space left").says("status 125").says(&format!(": {} records", calls.len()));
    assert!(calls.last().unwrap() == "git diff" && !calls.contains(&"git log".into()));
}

#[test]
fn a_held_lock_or_a_low_file_size_limit_stops_the_call() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("git");
    let gate = sandbox.gate("");
    fill(&sandbox, &gate, 1);
    for blocks in [0, 2] {
        gate.sh(&format!("ulimit -f {blocks}; git status")).run().exits(125).says("ulimit -f");
    }
    let lock = File::open(shimgate_audit::head_path(&sandbox.log)).unwrap();
    lock.lock().unwrap();
    gate.call("git status").run().exits(125).says("held its lock");
    lock.unlock().unwrap();
    gate.call("git log").run().ok();
    assert_eq!(sandbox.stand_in_calls(), ["git log"]);
    sandbox.gatectl("verify").run().ok().says("2 records");
}

/// `lines` with their seals and links worked out again, as anyone without the key could.
fn rechain(lines: &[String]) -> String {
    let mut prev = "0".repeat(64);
    let reseal = |line: &String| {
        let at = line.find("\"prev\":\"").unwrap() + 8;
        let sealed = [&line[..at], &prev, &line[at + 64..line.rfind(",\"mac\":\"").unwrap()]].concat();
        prev = hex::encode(Sha256::digest(&sealed));
        format!("{sealed},\"mac\":\"{prev}\"}}\n")
    };
    lines.iter().map(reseal).collect()
}

#[test]
fn verify_names_the_first_bad_record_and_what_happened() {
    let sandbox = Sandbox::new();
    let lines = fill(&sandbox, &sandbox.gate(""), 5);
    let head = sandbox.gatectl("verify --json").run().ok().json()["head"].as_str().unwrap().to_owned();
    let pick = |numbers: &[usize]| String::from_iter(numbers.iter().map(|number| lines[number - 1].as_str()));
    let edited: Vec<String> = lines.iter().map(|line| line.replace("call-3", "call-x")).collect();
    for (text, kind, line, seq, words) in [
        (edited.concat(), "edited", 3, 3, "edited"),
        (rechain(&edited[..3]) + &pick(&[4, 5]), "edited", 4, 4, "record 3 was edited and sealed again"),
        (rechain(&edited), "rechained", 5, 5, "re-chained"),
        (pick(&[1, 2, 4, 5]), "missing", 3, 3, "record 3 is missing"),
        (pick(&[1, 3, 2, 4, 5]), "reordered", 2, 2, "copy.jsonl:3"),
        (pick(&[2, 1, 3, 4, 5]), "reordered", 1, 1, "reordered"),
        (pick(&[1, 2, 2, 3, 4, 5]), "repeated", 3, 3, "record 2 is repeated"),
        (pick(&[3, 4, 5]), "cut-start", 1, 1, "cut at its start"),
        (pick(&[1, 2, 3, 4]), "cut-end", 5, 5, "cut at its end"),
        (pick(&[1]) + "\n" + &pick(&[2, 3, 4, 5]), "edited", 2, 2, "not a record"),
        (lines.concat().replace('\n', "\r\n"), "converted", 1, 1, "CRLF"),
        (format!("\u{feff}{}", lines.concat()), "converted", 1, 1, "BOM"),
    ] {
        sandbox.write("copy.jsonl", &text);
        sandbox
            .gatectl(&format!("verify --head {head} copy.jsonl"))
            .run()
            .exits(1)
            .says(&format!("copy.jsonl:{line}: seq {seq}: "))
            .says(words);
        assert_eq!(
            sandbox.gatectl(&format!("verify --json --head {head} -")).feed(text.as_bytes()).exits(1).json()["fault"]["kind"],
            kind
        );
    }
    sandbox.gatectl("verify -").run().exits(1).says("no record");
    sandbox.gatectl("verify absent.jsonl").run().exits(3).says("absent.jsonl");
    sandbox.gatectl("verify --head 5").run().exits(5);
}

#[test]
fn any_changed_byte_is_caught() {
    for options in ["", "--audit-key ../key"] {
        let sandbox = Sandbox::new();
        sandbox.gatectl("keygen ../key").run().ok();
        let intact = fill(&sandbox, &sandbox.gate(&format!("{options} --audit-log {}", sandbox.log.display())), 2)
            .concat()
            .into_bytes();
        let keys = Vec::from_iter((!options.is_empty()).then(|| Key::load(&sandbox.home.join("key")).unwrap()));
        let is_intact = |bytes: &[u8]| {
            let mut verifier = Verifier::new(&keys, Vec::new());
            verifier.read("log", bytes).unwrap();
            verifier.finish().is_ok()
        };
        assert!(is_intact(&intact));
        for (at, change) in crate::support::samples(1..=255u8, intact.len()).into_iter().enumerate() {
            let mut bytes = intact.clone();
            bytes[at] ^= change;
            assert!(!is_intact(&bytes), "byte {at}");
        }
    }
}

#[test]
fn a_keyed_chain_needs_its_keys_and_cannot_be_rechained() {
    let sandbox = Sandbox::new();
    ["old", "new"].iter().for_each(|name| drop(sandbox.gatectl(&format!("keygen ../{name}.key")).run().ok()));
    sandbox.gatectl("keygen ../old.key").run().exits(3).says("exists");
    let gate = |key: &str| sandbox.gate(&format!("--audit-key ../{key}.key --audit-log {}", sandbox.log.display()));
    let verify = |options: &str| sandbox.gatectl(&format!("verify {options} {}", sandbox.log.display())).run();
    let lines = fill(&sandbox, &gate("old"), 2);
    verify("--audit-key ../old.key").ok().says("HMAC-SHA256");
    verify("--audit-key ../new.key").exits(1).says("wrong key");
    verify("").exits(3).says("--audit-key");
    sandbox
        .gatectl("verify --audit-key ../old.key -")
        .feed(rechain(&lines).as_bytes())
        .exits(1)
        .says("re-chained, without the key");

    fill(&sandbox, &gate("new"), 1);
    verify("--audit-key ../old.key").exits(1).says("seq 3: wrong key");
    verify("--audit-key ../old.key --audit-key ../new.key").ok().says("3 records");
    let mut independent = sandbox.command(installed("python3"));
    independent
        .arg(in_checkout("tests/data/verify.py"))
        .args(["--key", "../old.key", "--key", "../new.key"])
        .arg(&sandbox.log)
        .run()
        .ok();

    let gate = gate("new");
    sandbox.sh("chmod 644 ../new.key").run().ok();
    gate.call("ls").run().exits(125).says("chmod 600");
}

#[test]
fn segments_verify_gzipped_and_a_lost_one_is_noticed() {
    let sandbox = Sandbox::new();
    sandbox.user_policy("audit.rotate_at = 1500");
    fill(&sandbox, &sandbox.gate(""), 12);
    let files = files_of_log(&sandbox);
    sandbox.command("gzip").args(&files[..2]).run().ok();
    for place in [sandbox.log.as_path(), sandbox.log.parent().unwrap(), &sandbox.home, &files[2]] {
        sandbox.gatectl("verify").arg(place).run().ok().says("12 records");
    }
    fs::remove_file(&files[2]).unwrap();
    sandbox.gatectl("verify").run().exits(1).says("missing");
    let zipped = &files_of_log(&sandbox)[0];
    fs::write(zipped, &fs::read(zipped).unwrap()[..200]).unwrap();
    sandbox.gatectl("verify").run().exits(3).says("cannot read");
}

#[test]
fn credentials_are_redacted_wherever_they_reappear() {
    let sandbox = Sandbox::new();
    ["curl", "adb", "git", "mysql", "agent"].iter().for_each(|name| sandbox.stand_in(name));
    let token = format!("ghp_{}", "S3CRET".repeat(6));
    let script = format!(
        "curl -u me:S3CRET1 -H 'Authorization: Bearer S3CRET2' localhost; curl -ume:S3CRET3 'https://me:S3CRET4@example.com/?token=S3CRET5'
         adb pair 192.0.2.1:4000 908172; adb shell input text {token}; git push https://{token}@example.com/x; mysql -pS3CRET6 -e 'select 1'
         sh -c 'curl --user me:S3CRET7 localhost'; agent --api-key S3CRET8; touch ../{token}
         curl -H 'Authorization: Bearer 1|S3CRET9' -d 'token=a>S3CRET0' -d 'again=a>S3CRET0' example.com; sh -c \"PASSWORD='a>S3CRET10' git push\""
    );
    sandbox.gatectl("run -- sh -c").arg(script).run();
    for request in sandbox.events("request") {
        sandbox.gatectl("reject").arg(request["request"].as_str().unwrap()).run().ok();
    }
    let log = sandbox.read(&sandbox.log);
    assert!(
        !log.contains("S3CRET") && !log.contains("908172") && log.contains("https://me:[redacted]@example.com/"),
        "{log}"
    );
    assert!(sandbox.stand_in_calls()[0].contains("me:S3CRET1"));
}
