//! Real work with and without the gate, and the memory of the gate's longer-lived processes.

mod common;

use std::process::Stdio;

use common::{Bench, Clock, Session, isolate, median, peak_memory, rounds, succeed, turns, with_interval};
use serde_json::json;

const SOURCES: usize = 40;
const CONFIGURE: &str = "AC_INIT([work], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_HEADERS([config.h])\n\
    AC_CHECK_HEADERS([fcntl.h limits.h poll.h pthread.h termios.h])\nAC_CHECK_FUNCS([strdup mmap getline pipe2 qsort_r])\n\
    AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";

fn write_project(bench: &Bench) {
    let write = |name: &str, text: &str| std::fs::write(bench.path("home/project").join(name), text).expect("a file");
    let function = |n| {
        format!(
            "int f{n}(char **v, int c) {{ int s = 0; while (c--) s += printf(\"%zu\", strlen(v[c]) * {n}); return s; }}\n"
        )
    };
    for file in 0..SOURCES {
        let functions = String::from_iter((file * 10..file * 10 + 10).map(function));
        write(&format!("s{file}.c"), &format!("#include <stdio.h>\n#include <string.h>\n{functions}"));
    }
    write("main.c", "int main(void) { return 0; }\n");
    let sources = String::from_iter((0..SOURCES).map(|file| format!(" s{file}.c")));
    write("Makefile.am", &format!("bin_PROGRAMS = work\nwork_SOURCES = main.c{sources}\n"));
    write("configure.ac", CONFIGURE);
    succeed(bench.command("autoreconf").arg("-i").stderr(Stdio::null()));
}

fn main() {
    isolate("tests/confinement/isolated");
    let bench = Bench::new();
    write_project(&bench);
    let levels = [None, Some("--no-supervise"), Some("--supervise"), Some("--confine-network --confine-secrets")];
    let mut sessions = levels.map(|level| Session::start(&bench, level));
    println!("Wall time: medians of interleaved rounds, with the ratios' 95% intervals\n");
    println!(
        "| Work | Rounds | No gate | PATH | Supervised | Network and secrets confined | Supervised, against PATH |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (name, script, count) in [
        ("200 execs of `/usr/bin/true`", "../../launch -n /usr/bin/true", 201),
        ("64 such loops at once", "for n in $(seq 64); do ../../launch -n /usr/bin/true & done; wait", 9),
        ("`./configure && make`", "./configure && make clean && make", 9),
        ("`make -j4` of a quarter of the files", "rm s1?.o && make -j4", 201),
    ] {
        let times = turns(&mut sessions, count, |session| session.time(script));
        let [bare, path, supervised, confined] = &times[..] else { unreachable!() };
        let ratios = [(path, bare), (supervised, bare), (confined, bare), (supervised, path)]
            .map(|(own, base)| with_interval(own, base));
        println!("| {name} | {count} | {:.2} s | {} |", median(bare.iter().copied()), ratios.join(" | "));
    }

    let supervisor = sessions[2].ask("echo $PPID").parse().expect("a process id");
    println!("\nThe supervisor has needed {:.1} MB", peak_memory(supervisor));
    let mut flood = bench.gatectl();
    flood.args(["exec", "--json", "--timeout", "1", "sh -c 'trap \"\" TERM; cat /dev/urandom >&2 & cat /dev/urandom'"]);
    println!("`gatectl exec --json` of a command that floods both streams needs {:.1} MB", bench.memory(&flood));

    let judge = |count: usize| {
        let file = bench.path(&format!("{count}.json"));
        let plan = json!({"actions": vec![json!({"cmd": "git -C . status"}); count]});
        std::fs::write(&file, plan.to_string()).expect("a plan");
        let mut command = bench.gatectl();
        command.args(["plan", "--dry-run"]).arg(file);
        command
    };
    let times = rounds(&mut [1, 10_000, 20_000].map(judge), 9, Clock::Wall);
    let [one, some, twice] = [0, 1, 2].map(|at| median(times[at].iter().copied()));
    println!(
        "A plan of 10,000 actions is judged in {:.0} ms, and twice as many in {:.2} times that",
        (some - one) * 1e3,
        (twice - one) / (some - one)
    );
}
