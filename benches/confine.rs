//! What `--confine-network` and `--confine-secrets` cost, in a network of its own. `benches/work.rs` has the builds.

mod common;

use std::io::Write;
use std::net::TcpListener;
use std::time::Duration;

use common::{Bench, Daemon, Session, isolate, median, succeed, turns, with_interval};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const CONNECTIONS: f64 = 500.0;
const MEBIBYTES: usize = 500;
/// Python takes a `connect` that a signal has interrupted to be in progress, and then to have succeeded.
const STORM: &str = "import signal, socket
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
unconnected = 0
for _ in range(20000):
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0, 0, 0, 0, 0]))
        connection.connect(('198.51.100.1', 8000))
        try: connection.getpeername()
        except OSError: unconnected += 1
signal.setitimer(signal.ITIMER_REAL, 0)
print(unconnected)
";

fn serve(port: u16, mebibytes: usize) {
    let listener = TcpListener::bind(("0.0.0.0", port)).expect("a port");
    socket2::SockRef::from(&listener).listen(4096).expect("a long queue");
    std::thread::spawn(move || {
        let piece = vec![0; 1 << 20];
        for mut connection in listener.incoming().flatten() {
            (0..mebibytes).for_each(|_| drop(connection.write_all(&piece)));
        }
    });
}

fn cpu(pid: i32) -> f64 {
    Duration::from(clock_getcpuclockid(Pid::from_raw(pid)).and_then(clock_gettime).expect("its clock")).as_secs_f64()
}

fn main() {
    isolate("tests/confinement/isolated");
    let bench = Bench::new();
    succeed(bench.command("cc").args(["-O2", &format!("{CHECKOUT}/benches/connect.c"), "-o", "connect"]));
    std::fs::write(bench.path("home/project/storm.py"), STORM).expect("a script");
    std::fs::write(bench.path("listed.toml"), "network.allow = ['198.51.100.1']").expect("a policy");
    serve(8000, 0);
    serve(8001, MEBIBYTES);
    let options = format!("--confine-network --confine-secrets --policy {}", bench.path("listed.toml").display());
    let mut sessions = [None, Some(&*options)].map(|options| Session::start(&bench, options));
    let supervisor = sessions[1].ask("echo $PPID").parse().expect("a process id");

    let times = turns(&mut sessions, 101, |session| {
        let before = cpu(supervisor);
        let own: f64 = session.ask("./connect 8000").parse().expect("a time");
        own + (cpu(supervisor) - before) / CONNECTIONS
    });
    let more = median(times[1].iter().zip(&times[0]).map(|(confined, direct)| confined - direct));
    let direct = median(times[0].clone());
    println!("A connection takes {:.0} µs of CPU, and {:.0} µs more with the supervisor's", direct * 1e6, more * 1e6);

    let times = turns(&mut sessions, 101, |session| session.time("./connect 8001 -r"));
    let rate = MEBIBYTES as f64 / median(times[0].clone());
    println!("A transfer runs at {rate:.0} MiB/s, and confined at {} of that", with_interval(&times[0], &times[1]));

    let mut storm = |machine: &str| {
        let [direct, confined] = sessions.each_mut().map(|session| session.ask("/usr/bin/python3 storm.py"));
        println!(
            "Of 20,000 connects under a 1 kHz timer on {machine} machine, {direct} end unconnected, and {confined} confined"
        );
    };
    storm("an idle");
    let cores = std::thread::available_parallelism().expect("a count").get();
    let _busy =
        Vec::from_iter((0..cores).map(|_| Daemon::start(bench.command("sh").args(["-c", "while :; do :; done"]))));
    storm("a busy");
}
