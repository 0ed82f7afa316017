//! Who is at the other end of a connection.

use shimgate_engine::{Entry, Origin, World};
use shimgate_gate::process::{self, Process};
use shimgate_gate::{AdbCall, Machine, layout, to_text};

use crate::sockets;
use crate::stream::Stream;

#[derive(Clone, Default)]
pub struct Client {
    /// It is absent if it belongs to another account, or cannot be found.
    pub process: Option<Process>,
    pub uid: u32,
    pub run: Option<String>,
    pub origin: Origin,
    /// The call that started it, if it is adb and has been admitted.
    pub call: Option<AdbCall>,
}

/// The client's own end of `stream`.
pub(crate) fn far_end(stream: &Stream) -> Option<sockets::Found> {
    let socket = stream.socket();
    sockets::find(socket.peer_addr().ok()?.as_socket()?, socket.local_addr().ok()?.as_socket()?)
}

impl Client {
    /// For a client that has no supervisor. `log` is the one that its link may have written to.
    pub(crate) fn of(stream: &Stream, log: Option<&str>) -> Client {
        let socket = far_end(stream);
        let uid = socket.map_or(Machine.uid(), |socket| socket.uid);
        let process = socket.and_then(sockets::owner).and_then(process::status).map(|status| status.process);
        let mut client = Client { process, uid, ..Client::default() };
        client.run = client.variable_of_process(layout::RUN_VARIABLE);
        if client.adb_words().is_some() {
            client.call = log.zip(process).and_then(|(log, process)| AdbCall::logged(log, process));
        }
        client
    }

    fn variable_of_process(&self, name: &str) -> Option<String> {
        let variables = process::listed(self.process?.pid, "environ");
        variables.iter().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
    }

    /// Its words, if it is adb itself.
    pub(crate) fn adb_words(&self) -> Option<Vec<String>> {
        adb_words(self.process?.pid)
    }

    pub(crate) fn cwd(&self) -> Option<String> {
        let cwd = std::fs::read_link(format!("/proc/{}/cwd", self.process?.pid)).ok()?;
        cwd.is_dir().then(|| to_text(cwd))
    }
}

pub(crate) fn adb_words(pid: u32) -> Option<Vec<String>> {
    (process::program_name(pid)? == "adb").then(|| process::listed(pid, "cmdline"))
}

/// A request says all that its client's variables could, so it is judged with none.
impl World for Client {
    fn entry(&self, path: &str) -> Entry {
        Machine.entry(path)
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        Machine.read(path)
    }

    fn list(&self, path: &str) -> Option<Vec<String>> {
        Machine.list(path)
    }

    /// Rules can ask whether a caller has come over SSH.
    fn variable(&self, name: &str) -> Option<String> {
        name.starts_with("SSH_").then(|| self.variable_of_process(name))?
    }

    fn variables(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    fn uid(&self) -> u32 {
        self.uid
    }

    fn gids(&self) -> Vec<u32> {
        if self.uid == Machine.uid() { Machine.gids() } else { Vec::new() }
    }

    fn has_terminal(&self) -> bool {
        self.process.and_then(|process| process::status(process.pid)).is_some_and(|status| status.has_terminal)
    }

    fn ancestor_programs(&self) -> Vec<String> {
        Vec::new()
    }

    fn now(&self) -> i64 {
        Machine.now()
    }
}
