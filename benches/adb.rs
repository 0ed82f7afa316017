//! What the adb gate costs between the real adb, a real adb server and a real adbd. `scripts/test` installs those.

mod common;

use std::io::Read;
use std::process::Stdio;

use common::{Bench, Clock, Daemon, Session, isolate, median, peak_memory, rounds, succeed, turns, with_interval};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/adb");
const MEBIBYTES: u64 = 200;
const CLIENTS: usize = 64;
/// The server's port, and the gate's.
const PORTS: [&str; 2] = ["5037", "6037"];

fn main() {
    isolate("tests/adb/isolated");
    let bench = Bench::new();
    // Files go to memory on both sides, so that no disk sets the pace.
    let memory = tempfile::tempdir_in("/dev/shm").expect("a directory in memory");
    let mut phone = bench.command("/usr/bin/python3");
    let _phone =
        Daemon::start(phone.arg("-B").arg(format!("{TESTS}/phone.py")).arg(memory.path().join("phone")).arg("5555"));
    succeed(bench.command("adb").arg("wait-for-device").stderr(Stdio::null()));
    let gate = Daemon::start(bench.gatectl().args(["adb-gate", "--listen", PORTS[1]])).expect("the gate");
    let adb = |port: &str, words: &[&str]| {
        let mut adb = bench.command("adb");
        adb.args(["-P", port]).args(words).current_dir(memory.path()).stdin(Stdio::null()).stderr(Stdio::null());
        adb
    };
    let mut noise = std::fs::File::open("/dev/urandom").expect("noise").take(MEBIBYTES << 20);
    std::io::copy(&mut noise, &mut std::fs::File::create(memory.path().join("file")).expect("a file")).expect("room");

    for words in [["push", "file", "/data/local/tmp/file"], ["pull", "/data/local/tmp/file", "back"]] {
        let times = rounds(&mut PORTS.map(|port| adb(port, &words)), 31, Clock::Wall);
        let direct = MEBIBYTES as f64 / median(times[0].clone());
        println!(
            "{}: {direct:.0} MiB/s direct; the gate's rate is {} of that",
            words[0],
            with_interval(&times[0], &times[1])
        );
    }
    let times = rounds(&mut PORTS.map(|port| adb(port, &["shell", "true"])), 1001, Clock::Wall);
    let direct = 1e3 * median(times[0].clone());
    println!("adb shell true: {direct:.1} ms direct; through the gate {}", with_interval(&times[1], &times[0]));

    let mut runs = ["--supervise", "--adb-gate"].map(|option| Session::start(&bench, Some(option)));
    let times = turns(&mut runs, 1001, |run| run.time("adb shell true"));
    println!(
        "the same in a run with --adb-gate, against one with --supervise: {}",
        with_interval(&times[1], &times[0])
    );

    let busy = "dd if=/data/local/tmp/file bs=65536 count=64; sleep 3";
    let clients = Vec::from_iter((0..CLIENTS).map(|_| adb(PORTS[1], &["shell", busy]).spawn().expect("a client")));
    clients.into_iter().for_each(|mut client| assert!(client.wait().expect("its end").success()));
    println!("{CLIENTS} clients at once: {:.0} MB", peak_memory(gate.0.id()));
}
