//! Reading the end of a long log, against the same on a short one; and what an idle console costs.

mod common;

use std::process::Stdio;
use std::time::Duration;

use common::{Bench, Clock, Daemon, median, rounds, succeed, with_interval};
use shimgate_audit::Log;

const IDLE: Duration = Duration::from_secs(20);

fn main() {
    let bench = Bench::new();
    let run = |log: &str, script: &str| {
        let mut run = bench.gatectl();
        succeed(
            run.args(["run", "-q", "--supervise", "--audit-log"]).arg(bench.path(log)).args(["--", "sh", "-c", script]),
        );
    };
    let logs = [("short.jsonl", 1000), ("long.jsonl", 1_000_000)];
    for (name, count) in logs {
        // Copies of the fields of a real call's record, as of an earlier run, and then the run that is read.
        run(name, "ls");
        let records = std::fs::read_to_string(bench.path(name)).expect("the first records");
        let call = records.lines().rfind(|line| line.contains(r#""event":"call""#)).expect("a call");
        let fields =
            format!("{{{}}}", &call[call.find("\"argv\"").expect("argv")..call.rfind(",\"mac\"").expect("mac")]);
        let log = Log::new(bench.path(name), None);
        let mut writer = log.lock().expect("the log");
        (0..count).for_each(|_| _ = writer.append("call", fields.as_bytes()).expect("an append"));
    }
    std::thread::sleep(Duration::from_secs(1));
    let since = jiff::Timestamp::now().to_string();
    logs.iter().for_each(|(name, _)| run(name, "for n in 1 2 3 4 5 6 7 8 9 10; do sh -c 'ls | wc -l'; done"));

    for words in [&["log", "-n", "10"][..], &["summary"], &["log", "--since", &since]] {
        let mut commands = logs.map(|(name, _)| {
            let mut command = bench.gatectl();
            command.args(words).arg("--audit-log").arg(bench.path(name));
            command
        });
        let first = rounds(&mut commands[1..], 1, Clock::Wall)[0][0];
        let times = rounds(&mut commands, 301, Clock::Wall);
        println!(
            "{}: {:.1} ms on a thousand records, and {} times that on a million, where the first took {:.0} ms",
            words[..words.len().min(2)].join(" "),
            1e3 * median(times[0].clone()),
            with_interval(&times[1], &times[0]),
            1e3 * first,
        );
    }
    idle_console(&bench);
}

/// With two dozen requests waiting, on a terminal that `script` makes.
fn idle_console(bench: &Bench) {
    for number in 0..24 {
        let mut stopped = bench.gatectl();
        stopped.args(["run", "-q", "--", "git", "push", "origin", &format!("branch-{number}")]).stderr(Stdio::null());
        assert_eq!(stopped.status().expect("a call").code(), Some(75));
    }
    let id_file = bench.path("console");
    let line = format!(
        "stty cols 80 rows 24; echo $$ > {}; exec {} console",
        id_file.display(),
        env!("CARGO_BIN_EXE_gatectl")
    );
    let terminal = bench.command("script").args(["-qc", &line, "/dev/null"]).stdin(Stdio::piped()).spawn();
    let _terminal = Daemon(terminal.expect("script"));
    std::thread::sleep(Duration::from_secs(2));
    let pid = std::fs::read_to_string(id_file).expect("its id");
    let seconds = || {
        let statistics = std::fs::read_to_string(format!("/proc/{}/schedstat", pid.trim())).expect("the console runs");
        statistics.split(' ').next().and_then(|nanoseconds| nanoseconds.parse::<f64>().ok()).expect("a number") / 1e9
    };
    let before = seconds();
    std::thread::sleep(IDLE);
    println!("an idle console: {:.2}% of a core", 100.0 * (seconds() - before) / IDLE.as_secs_f64());
}
