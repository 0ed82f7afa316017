//! The wall time of one call, side by side with the other ways of standing in front of a tool. The tool is `true`.
//! A peer is measured if it is on PATH and runs with no password.

mod common;

use std::os::unix::fs::symlink;
use std::process::Command;

use common::{Bench, Daemon, median, peak_memory, printed_number, ratio, succeed};

const ROUNDS: usize = 15;

fn main() {
    let bench = Bench::new();
    let path = |name: &str| bench.path(name).display().to_string();
    let launch = path("launch");
    let tool = path("tools/git");
    let socket = path("socket");
    std::fs::copy("/usr/bin/true", &tool).expect("a copy");
    succeed(bench.gatectl().args(["keygen", &path("key")]));
    let daemon = Daemon::start(bench.gatectl().args(["serve", "--socket", &socket])).expect("the daemon starts");
    let repeated = |mut outer: Command, start: &[&str]| {
        outer.arg("-n").args(start).args(["-C", ".", "status"]);
        outer
    };
    let plain = |start: &[&str]| repeated(bench.command(&launch), start);
    let gated = |options: &[&str], program: &str| {
        let mut run = bench.gatectl();
        run.args(["run", "--quiet"]).args(options).args(["--", &launch]);
        repeated(run, &[program])
    };
    let mut cases = vec![
        ("The tool alone", plain(&[&tool])),
        ("A static program that only calls `execve`", plain(&[&launch, &tool])),
        ("`env`", plain(&["/usr/bin/env", &tool])),
        ("shimgate", gated(&[], "git")),
        ("shimgate, HMAC", gated(&["--audit-key", &path("key")], "git")),
        ("shimgate, through `serve`", gated(&["--server", &socket], "git")),
        ("shimgate, supervised, by name", gated(&["--supervise"], "git")),
        ("shimgate, supervised, by path", gated(&["--supervise"], &tool)),
    ];
    let kintsugi = which::which("kintsugi-shim").ok().and_then(|shim| {
        std::fs::create_dir(bench.path("kintsugi")).and_then(|()| symlink(&shim, bench.path("kintsugi/git"))).ok()?;
        // Without the last of these it would skip its daemon if that were down.
        let variables = [
            ("XDG_RUNTIME_DIR", path("kintsugi")),
            ("PATH", format!("{}:{}", path("kintsugi"), path("tools"))),
            ("KINTSUGI_FAIL_CLOSED", "1".into()),
        ];
        let mut call = plain(&["git"]);
        call.envs(variables.clone());
        cases.push(("Kintsugi", call));
        Daemon::start(bench.command(shim.with_file_name("kintsugi-daemon")).envs(variables))
    });
    cases.extend([("doas", plain(&["doas", "-n", &tool])), ("sudo", plain(&["sudo", "-n", &tool]))]);
    cases.retain_mut(|(name, command)| {
        let works = printed_number(command).is_some();
        if !works {
            println!("not measured: {name}");
        }
        works
    });

    let times = common::turns(&mut cases, ROUNDS, |(_, command)| printed_number(command).expect("a time"));
    drop(kintsugi);
    println!("Wall time of `git -C . status`: medians of {ROUNDS} interleaved rounds of 200 calls\n");
    println!("| | Time | Against the tool alone | Against shimgate |\n|---|---|---|---|");
    for ((name, _), own) in cases.iter().zip(&times) {
        let time = median(own.iter().copied()) * 1e6;
        println!("| {name} | {time:.0} µs | {:.2} | {:.2} |", ratio(own, &times[0]), ratio(own, &times[3]));
    }

    hooks(&bench);

    let crowd = |options: &[&str]| {
        let mut run = bench.gatectl();
        run.args(["run", "--quiet"]).args(options).args(["--", "/bin/sh", "-c"]);
        run.arg(format!("for n in $(seq 64); do {launch} -n git status & done; wait"));
        run
    };
    let times = common::rounds(&mut [crowd(&["--server", &socket]), crowd(&[])], 3, common::Clock::Wall);
    let cost = ratio(&times[0], &times[1]);
    let memory = peak_memory(daemon.0.id());
    println!(
        "\n64 parallel callers through `serve` take {cost:.2} times as long as without it; it needs {memory:.1} MB"
    );
}

/// Claude Code's hook, as each of the two installs it, with the same command shown to both.
fn hooks(bench: &Bench) {
    let (Ok(peer), Ok(node)) = (which::which("cc-safety-net"), which::which("node")) else {
        return println!("not measured: cc-safety-net");
    };
    let cwd = bench.path("home/project");
    let input = serde_json::json!({"command": "git -C . status"});
    let payload =
        serde_json::json!({"hook_event_name": "PreToolUse", "cwd": cwd, "tool_name": "Bash", "tool_input": input});
    std::fs::write(bench.path("payload"), payload.to_string()).expect("a payload");
    let mut commands = [bench.gatectl(), bench.command(node)];
    commands[0].args(["hook", "claude"]);
    commands[1].arg(peer).args(["hook", "--claude-code"]);
    let times = common::rounds_fed(&mut commands, &bench.path("payload"), 101, common::Clock::Wall);
    let [own, other] = [0, 1].map(|at| median(times[at].iter().copied()) * 1e3);
    println!(
        "\nA hook: shimgate {own:.1} ms, cc-safety-net {other:.1} ms, {:.0} times that",
        ratio(&times[1], &times[0])
    );
}
