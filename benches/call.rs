//! What one judged, logged call costs. The real tool is a copy of `true`, and the environment is empty.

mod common;

use std::io::Write;
use std::process::{Command, Stdio};

use common::{Bench, Clock, median, ratio, rounds, rounds_fed, succeed};
use serde_json::json;

const ROUNDS: usize = 2000;
const CALLS: [&str; 3] = ["git -C . status", "grep -rn needle src", "adb shell input tap 10 20"];

/// Rules of several kinds, most of them about the very commands that are measured.
fn large_policy() -> String {
    let rule = |n: usize| match n % 5 {
        0 => format!("allow = \"git push origin topic-{n}\""),
        1 => format!("deny = \"git status private-{n}\""),
        2 => format!("ask = \"grep -r pattern-{n}\""),
        3 => format!("deny = \"adb shell input tap {n}00 {n}00\""),
        _ => format!("deny_effect = \"device.use\"\npackage = \"com.example.app{n}\""),
    };
    (0..5000).map(|n| format!("[[rule]]\n{}\n", rule(n))).collect()
}

fn main() {
    let bench = Bench::new();
    for tool in ["git", "grep", "adb"] {
        std::fs::copy("/usr/bin/true", bench.path("tools").join(tool)).expect("a copy");
    }
    std::fs::create_dir(bench.path("home/project/src")).expect("a directory");
    std::fs::write(bench.path("large.toml"), large_policy()).expect("a policy");
    succeed(bench.gatectl().arg("keygen").arg(bench.path("key")));
    succeed(bench.gatectl().arg("init").arg(bench.path("plain")));
    succeed(bench.gatectl().arg("init").arg(bench.path("keyed")).arg("--audit-key").arg(bench.path("key")));
    succeed(bench.gatectl().arg("init").arg(bench.path("large")).arg("--policy").arg(bench.path("large.toml")));

    println!("CPU of one call: medians of {ROUNDS} interleaved rounds\n");
    println!(
        "| Call | Shim | Against `env` | Against a bare `execve` | With a key, against `env` | 5,000 rules, against none | Memory |"
    );
    println!("|---|---|---|---|---|---|---|");
    for call in CALLS {
        let (tool, arguments) = call.split_once(' ').expect("a tool and arguments");
        let with_arguments = |mut command: Command, real: Option<_>| {
            command.env_clear().args(real).args(arguments.split(' '));
            command
        };
        let started_by = |program| with_arguments(bench.command(program), Some(bench.path("tools").join(tool)));
        let gated = |gate: &str| with_arguments(bench.command(bench.path(gate).join("bin").join(tool)), None);
        let mut commands = [
            gated("plain"),
            started_by("/usr/bin/env".into()),
            started_by(bench.path("launch")),
            gated("keyed"),
            gated("large"),
        ];
        let times = rounds(&mut commands, ROUNDS, Clock::Cpu);
        let [shim, env, bare, keyed, large] = &times[..] else { unreachable!() };
        println!(
            "| `{call}` | {:.0} µs | {:.2} | {:.2} | {:.2} | {:.2} | {:.1} MB |",
            median(shim.iter().copied()) * 1e6,
            ratio(shim, env),
            ratio(shim, bare),
            ratio(keyed, env),
            ratio(large, shim),
            bench.memory(&commands[0]),
        );
    }
    hooks(&bench);
    operator_commands(&bench);
}

/// Undo is off, so that no checkpoint is counted. `benches/undo.rs` has its cost.
fn hooks(bench: &Bench) {
    std::fs::write(bench.path("no-undo.toml"), "undo.enabled = false").expect("a policy");
    let options = |command: &mut Command| _ = command.arg("--policy").arg(bench.path("no-undo.toml"));
    let mut init = bench.gatectl();
    options(init.args(["init", "--agent", "claude"]).arg(bench.path("hooked")));
    succeed(&mut init);

    println!("\n| Shown to a hook | Attached by a run | Against a link's `{}` | Installed | Against that |", CALLS[0]);
    println!("|---|---|---|---|---|");
    for (tool, key, value) in [("Bash", "command", CALLS[0]), ("Read", "file_path", "src/main.rs")] {
        let payload = json!({"cwd": bench.path("home/project"), "tool_name": tool, "tool_input": {key: value}});
        std::fs::write(bench.path("payload"), payload.to_string()).expect("a payload");
        let mut link = bench.command(bench.path("hooked/bin/git"));
        link.args(CALLS[0].split(' ').skip(1));
        let mut installed = bench.gatectl();
        options(installed.args(["hook", "claude"]));
        let mut commands = [link, bench.command(bench.path("hooked/gate-hook")), installed];
        let times = rounds_fed(&mut commands, &bench.path("payload"), ROUNDS / 4, Clock::Cpu);
        let [link, attached, installed] = &times[..] else { unreachable!() };
        let micros = |times: &[f64]| median(times.iter().copied()) * 1e6;
        println!(
            "| `{tool}` | {:.0} µs | {:.2} | {:.0} µs | {:.2} |",
            micros(attached),
            ratio(attached, link),
            micros(installed),
            ratio(installed, link),
        );
    }
}

fn operator_commands(bench: &Bench) {
    let mut run = bench.gatectl();
    run.args(["run", "--quiet", "--", "/usr/bin/true"]);
    let times = &rounds(&mut [run], 41, Clock::Wall)[0];
    println!(
        "\n`gatectl run` is ready in {:.0} ms, and {:.0} ms when it makes a new gate",
        median(times[1..].iter().copied()) * 1e3,
        times[0] * 1e3
    );

    let lines = CALLS
        .iter()
        .cycle()
        .take(120_000)
        .map(|call| format!("{}\n", json!({"argv": Vec::from_iter(call.split(' '))})));
    std::fs::File::create(bench.path("batch"))
        .and_then(|mut file| file.write_all(String::from_iter(lines).as_bytes()))
        .expect("a batch");
    let mut batch = bench.gatectl();
    batch.args(["check", "--batch"]).arg(bench.path("batch")).stdin(Stdio::null());
    println!(
        "`gatectl check --batch` makes {:.0} decisions a second",
        120_000.0 / median(rounds(&mut [batch], 5, Clock::Wall).remove(0))
    );
}
