//! What backups cost: a checkpoint against `git status`, commands that change nothing, and a large deletion.

mod common;

use std::fs;
use std::path::Path;
use std::time::Duration;

use common::{Bench, Session, median, peak_memory, succeed, turns, with_interval};

const FILES_IN_A_DIRECTORY: usize = 50;
/// It may write, so it gets a checkpoint, and it changes one file.
const COMMAND: &str = "/bin/sh -c 'date +%N > changed.txt'";
/// The look after a command is made beside the agent, and this leaves it time to finish.
const PAUSE: Duration = Duration::from_millis(300);

fn plant(top: &Path, count: usize, bytes: usize) {
    for number in 0..count {
        let directory = top.join(format!("{}/{}", number / 1000, number / FILES_IN_A_DIRECTORY));
        fs::create_dir_all(&directory).expect("a directory");
        let line = format!("line {number} at {:?}\n", std::time::Instant::now());
        fs::write(directory.join(format!("file-{number}.txt")), line.repeat(bytes / line.len() + 1)).expect("a file");
    }
}

fn store_bytes(bench: &Bench) -> f64 {
    let mut du = bench.command("sh");
    du.args(["-c", "du -sB1 ~/.local/state/shimgate/undo | cut -f1"]);
    common::printed_number(&mut du).expect("a size")
}

/// Two supervised shells: one as usual, and one with undo switched off.
fn sessions(bench: &Bench) -> [Session; 2] {
    fs::write(bench.path("off.toml"), "undo.enabled = false").expect("a policy");
    let off = bench.path("off.toml").display().to_string();
    [Session::start(bench, Some("--supervise")), Session::start(bench, Some(&format!("--supervise --policy {off}")))]
}

fn checkpoints(tracked: usize) {
    let bench = Bench::new();
    let project = bench.path("home/project");
    plant(&project.join("src"), tracked, 200);
    plant(&project.join("node_modules"), 100_000, 10);
    fs::write(project.join(".gitignore"), "node_modules\n").expect("a file");
    let commit = "git init -q && git add . && git -c user.name=U -c user.email=u@example.com -c gc.auto=0 commit -qm all \
        && git gc -q && sync && sleep 1 && git status";
    succeed(bench.command("sh").args(["-c", commit]));
    let [mut on, off] = sessions(&bench);
    let first = on.time(COMMAND);

    let mut cases = [(on, COMMAND), (off, COMMAND), (Session::start(&bench, None), "git status --porcelain")];
    let times = turns(&mut cases, 41, |(session, script)| {
        std::thread::sleep(PAUSE);
        session.time(script)
    });
    let added = Vec::from_iter(times[0].iter().zip(&times[1]).map(|(on, off)| on - off));
    let in_a_row = format!("for n in 1 2 3 4 5 6 7 8 9 10; do {COMMAND}; done");
    let mut rows =
        [in_a_row.clone(), in_a_row, "for n in 1 2 3 4 5 6 7 8 9 10; do git status --porcelain; done".into()]
            .into_iter();
    let mut cases = cases.map(|(session, _)| (session, rows.next().expect("a script")));
    let runs = turns(&mut cases, 11, |(session, script)| {
        std::thread::sleep(PAUSE);
        session.time(script)
    });
    let added_in_a_row = Vec::from_iter(runs[0].iter().zip(&runs[1]).map(|(on, off)| on - off));

    let (on, _) = &mut cases[0];
    std::thread::sleep(PAUSE);
    let before = store_bytes(&bench);
    on.time("for n in $(seq 1000); do /bin/sh -c 'mkdir -p src'; done");
    std::thread::sleep(PAUSE);
    println!(
        "| {tracked} | {:.2} s | {:.1} ms | {} | {} | {:.0} MB | {:.0} kB |",
        first,
        median(added.iter().copied()) * 1e3,
        with_interval(&added, &times[2]),
        with_interval(&added_in_a_row, &runs[2]),
        peak_memory(on.ask("echo $PPID").parse().expect("a process id")),
        (store_bytes(&bench) - before) / 1e3,
    );
}

/// The files are new to the gate, so each has to be copied before it goes.
fn deletion() {
    let bench = Bench::new();
    succeed(bench.command("git").args(["init", "-q"]));
    let mut sessions = [None, Some("--no-supervise"), Some("--supervise")].map(|level| Session::start(&bench, level));
    let times = turns(&mut sessions, 9, |session| {
        plant(&bench.path("home/project/photos"), 30_000, 2000);
        succeed(&mut bench.command("sync"));
        let time = session.time("rm -rf photos");
        succeed(bench.gatectl().args(["undo", "prune"]));
        time
    });
    println!(
        "\n`rm -rf` of 30,000 untracked files of 2 kB takes {:.2} s with no gate, {} times that at PATH level, and {} supervised",
        median(times[0].iter().copied()),
        with_interval(&times[1], &times[0]),
        with_interval(&times[2], &times[0]),
    );
}

fn main() {
    println!("Wall time: medians of interleaved rounds, with the ratios' 95% intervals\n");
    println!(
        "| Tracked files | First checkpoint | A later one | Against `git status` | Ten in a row | Supervisor | 1,000 commands add |"
    );
    println!("|---|---|---|---|---|---|---|");
    checkpoints(5_000);
    checkpoints(50_000);
    deletion();
}
