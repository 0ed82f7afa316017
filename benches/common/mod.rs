//! What the benchmarks share. Runs of one command drift too much to compare, so every figure is the median of ratios
//! between neighbouring runs.

#![allow(dead_code, reason = "each benchmark uses a part of this")]

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// Starts this benchmark again through `script`, which gives it a network of its own. Returns once it is in there.
pub fn isolate(script: &str) {
    const ISOLATED: &str = "SHIMGATE_BENCH_IS_ISOLATED";
    if std::env::var_os(ISOLATED).is_none() {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(script);
        let this = std::env::current_exe().expect("its own path");
        panic!("{}", Command::new(script).arg(this).env(ISOLATED, "1").exec());
    }
}

/// A home, a workspace and a directory of tools, all thrown away afterwards.
pub struct Bench(tempfile::TempDir);

impl Bench {
    pub fn new() -> Bench {
        let bench = Bench(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a scratch directory"));
        ["home/project", "tools"]
            .iter()
            .for_each(|name| std::fs::create_dir_all(bench.path(name)).expect("a directory"));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/launch.c");
        succeed(Command::new("cc").args(["-O2", "-static", source, "-o"]).arg(bench.path("launch")));
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// No locale is set, which is `env` at its cheapest.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        let path = format!("{}:/usr/bin:/bin", self.path("tools").display());
        command.env_clear().env("HOME", self.path("home")).env("PATH", path).current_dir(self.path("home/project"));
        command.stdout(Stdio::null());
        command
    }

    pub fn gatectl(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_gatectl"))
    }

    /// The peak memory of `command`, in MB.
    pub fn memory(&self, command: &Command) -> f64 {
        let mut launch = self.command(self.path("launch"));
        launch.arg("-m").arg(command.get_program()).args(command.get_args());
        printed_number(&mut launch).expect("a number") * 1024.0 / 1e6
    }
}

pub fn succeed(command: &mut Command) {
    assert!(command.status().expect("the command starts").success(), "{command:?} failed");
}

#[derive(Clone, Copy)]
pub enum Clock {
    Cpu,
    Wall,
}

/// What `measure` gives for each case in each round. The order turns from round to round.
pub fn turns<C>(cases: &mut [C], count: usize, mut measure: impl FnMut(&mut C) -> f64) -> Vec<Vec<f64>> {
    let mut values = vec![Vec::new(); cases.len()];
    for round in 0..count {
        for step in 0..cases.len() {
            let index = (step + round) % cases.len();
            values[index].push(measure(&mut cases[index]));
        }
    }
    values
}

/// Each command's time in seconds, for each round.
pub fn rounds(commands: &mut [Command], count: usize, clock: Clock) -> Vec<Vec<f64>> {
    timed(commands, count, clock, |_| {})
}

/// As `rounds`, with the file `input` on each command's standard input.
pub fn rounds_fed(commands: &mut [Command], input: &Path, count: usize, clock: Clock) -> Vec<Vec<f64>> {
    timed(commands, count, clock, |command| _ = command.stdin(std::fs::File::open(input).expect("the input")))
}

fn timed(commands: &mut [Command], count: usize, clock: Clock, prepare: impl Fn(&mut Command)) -> Vec<Vec<f64>> {
    let started = Instant::now();
    let now = || match clock {
        Clock::Wall => started.elapsed().as_secs_f64(),
        Clock::Cpu => {
            getrusage(UsageWho::RUSAGE_CHILDREN)
                .map(|usage| usage.user_time() + usage.system_time())
                .expect("usage")
                .num_microseconds() as f64
                / 1e6
        }
    };
    turns(commands, count, |command| {
        prepare(command);
        let before = now();
        succeed(command);
        now() - before
    })
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn ratio(times: &[f64], baseline: &[f64]) -> f64 {
    median(times.iter().zip(baseline).map(|(time, base)| time / base))
}

/// The [`ratio`], and the two ratios between which the true median lies with 95% confidence.
pub fn with_interval(times: &[f64], baseline: &[f64]) -> String {
    let mut ratios = Vec::from_iter(times.iter().zip(baseline).map(|(time, base)| time / base));
    ratios.sort_by(f64::total_cmp);
    let middle = ratios.len() / 2;
    let reach = (0.98 * (ratios.len() as f64).sqrt()).ceil() as usize;
    format!("{:.2} ({:.2} to {:.2})", ratios[middle], ratios[middle - reach], ratios[middle + reach])
}

/// The last line that `command` prints, as a number.
pub fn printed_number(command: &mut Command) -> Option<f64> {
    let output = command.stdout(Stdio::piped()).stderr(Stdio::null()).stdin(Stdio::null()).output().ok()?;
    String::from_utf8_lossy(&output.stdout).lines().last()?.parse().ok().filter(|_| output.status.success())
}

/// The peak memory of a running process, in MB.
pub fn peak_memory(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).expect("its status");
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<f64>().ok());
    peak.expect("its peak") * 1024.0 / 1e6
}

/// A process that is killed when the benchmark is done with it.
pub struct Daemon(pub Child);

impl Daemon {
    pub fn start(command: &mut Command) -> Option<Daemon> {
        let daemon = Daemon(command.stderr(Stdio::null()).stdin(Stdio::null()).spawn().ok()?);
        std::thread::sleep(Duration::from_secs(1));
        Some(daemon)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A shell that stays, as an agent does, so that many short rounds can be interleaved.
pub struct Session {
    shell: Daemon,
    statuses: BufReader<ChildStdout>,
}

impl Session {
    pub fn start(bench: &Bench, level: Option<&str>) -> Session {
        let mut command = level.map_or(bench.command("/bin/sh"), |_| bench.gatectl());
        if let Some(options) = level {
            command.args(["run", "--quiet"]).args(options.split(' ')).args(["--", "/bin/sh"]);
        }
        let mut shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("a shell");
        Session { statuses: BufReader::new(shell.stdout.take().expect("a pipe")), shell: Daemon(shell) }
    }

    /// The next line that `script` prints.
    pub fn ask(&mut self, script: &str) -> String {
        let input = self.shell.0.stdin.as_mut().expect("a pipe");
        let mut line = String::new();
        input.write_all(format!("{script}\n").as_bytes()).expect("the shell reads");
        self.statuses.read_line(&mut line).map(|_| line.trim().to_owned()).expect("the shell answers")
    }

    pub fn time(&mut self, script: &str) -> f64 {
        let started = Instant::now();
        assert_eq!(self.ask(&format!("{{ {script}; }} < /dev/null > /dev/null; echo $?")), "0", "{script} failed");
        started.elapsed().as_secs_f64()
    }
}
