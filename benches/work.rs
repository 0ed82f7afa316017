//! Real work with and without the gate, and the memory of the gate's longer-lived processes.

mod common;

use std::process::Stdio;

use common::{Bench, Clock, median, printed_number, ratio, rounds, succeed, turns};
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
    let bench = Bench::new();
    write_project(&bench);
    let shell = |level: Option<&str>, script: &str| {
        let mut command = level.map_or(bench.command("/bin/sh"), |_| bench.gatectl());
        command.args(level.iter().flat_map(|level| ["run", "--quiet", level, "--", "/bin/sh"])).args(["-c", script]);
        command
    };
    println!("Wall time, with `gatectl run` starting: medians of interleaved rounds\n");
    println!("| Work | No gate | PATH | Supervised | Supervised, against PATH |\n|---|---|---|---|---|");
    for (name, script, count) in [
        ("`./configure && make`", "./configure && make clean && make", 7),
        ("`make -j4`", "make clean && make -j4", 41),
    ] {
        let times = rounds(
            &mut [None, Some("--no-supervise"), Some("--supervise")].map(|level| shell(level, script)),
            count,
            Clock::Wall,
        );
        let [bare, path, supervised] = &times[..] else { unreachable!() };
        let ratios =
            [ratio(path, bare), ratio(supervised, bare), ratio(supervised, path)].map(|own| format!("{own:.2}"));
        println!("| {name} | {:.2} s | {} |", median(bare.iter().copied()), ratios.join(" | "));
    }

    let (one, crowd) =
        ("../../launch -n /usr/bin/true", "for n in $(seq 64); do ../../launch -n /usr/bin/true & done; wait");
    let mut loops = [None, Some("--supervise")].map(|level| shell(level, one));
    let alone = turns(&mut loops, 101, |command| printed_number(command).expect("a time"));
    let together = rounds(&mut [None, Some("--supervise")].map(|level| shell(level, crowd)), 7, Clock::Wall);
    println!(
        "\nSupervised, a loop of 200 execs of `/usr/bin/true` takes {:.2} times as long, and 64 such loops at once {:.2}",
        ratio(&alone[1], &alone[0]),
        ratio(&together[1], &together[0])
    );
    let crowd = format!("{crowd}; awk '/VmHWM/ {{ print $2 }}' /proc/$PPID/status");
    let peak = printed_number(&mut shell(Some("--supervise"), &crowd)).expect("its memory") * 1024.0 / 1e6;
    println!("The supervisor of 64 parallel workers needs {peak:.1} MB");
    let mut flood = bench.gatectl();
    flood.args(["exec", "--json", "--timeout", "1", "sh -c 'trap \"\" TERM; cat /dev/urandom >&2 & cat /dev/urandom'"]);
    println!("`gatectl exec --json` of a command that floods both streams needs {:.1} MB", bench.memory(&flood));

    let judge = |count: usize| {
        let (file, plan) =
            (bench.path(&format!("{count}.json")), json!({"actions": vec![json!({"cmd": "git -C . status"}); count]}));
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
