//! Processes that run beside a test: in the background, or on a terminal of their own.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Ran, installed};

/// Only a test that is failing waits this long.
const DEADLINE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        match look() {
            Some(found) => return found,
            None if started.elapsed() > DEADLINE => panic!("gave up waiting until {what}"),
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

pub fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

/// `command`, as the last arguments of `wrapper`.
pub fn wrapped(wrapper: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(installed(wrapper[0]));
    outer.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    outer.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer.current_dir(command.get_current_dir().unwrap());
    outer
}

/// It is killed if the test ends first.
pub struct Background {
    pub child: Child,
    output: [tempfile::NamedTempFile; 2],
}

impl Background {
    pub fn start(command: &mut Command) -> Background {
        let output = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let [out, err] = output.each_ref().map(|file| file.reopen().unwrap());
        Background { child: command.stdin(Stdio::null()).stdout(out).stderr(err).spawn().unwrap(), output }
    }

    fn printed(&self) -> [String; 2] {
        self.output.each_ref().map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned())
    }

    /// Waits until it has printed `text`, and gives all that it has printed.
    #[track_caller]
    pub fn prints(&mut self, text: &str) -> String {
        eventually(&format!("it prints {text:?}"), || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let printed = self.printed().concat();
            assert!(!has_ended || printed.contains(text), "it ended with no {text:?} in {printed}");
            printed.contains(text).then_some(printed)
        })
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        let status = eventually("it ends", || self.child.try_wait().unwrap());
        let [out, err] = self.printed();
        Ran { status, out, err }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A program whose controlling terminal is a pty that the test types on.
pub struct Terminal {
    master: PtyMaster,
    pub child: Child,
    pub screen: String,
    /// All that it has written, as it was written.
    pub bytes: Vec<u8>,
    /// How much of the screen has been matched.
    seen: usize,
}

impl Terminal {
    pub fn start(command: &Command) -> Terminal {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let side = || {
            File::from(
                nix::fcntl::open(
                    &*ptsname_r(&master).unwrap(),
                    OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC,
                    nix::sys::stat::Mode::empty(),
                )
                .unwrap(),
            )
        };
        let child =
            wrapped(&["setsid", "--ctty"], command).stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();
        Terminal { master, child, screen: String::new(), bytes: Vec::new(), seen: 0 }
    }

    /// Gives what `stty` prints.
    pub fn stty(&self, settings: &str) -> String {
        let mut stty = Command::new(installed("stty"));
        stty.arg("-F").arg(ptsname_r(&self.master).unwrap()).args(settings.split(' '));
        String::from_utf8(stty.output().unwrap().stdout).unwrap()
    }

    /// False once the program has closed it.
    pub fn take_in(&mut self) -> bool {
        let mut bytes = [0; 1 << 16];
        while poll(&mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)], 0u8) == Ok(1) {
            let Ok(count @ 1..) = self.master.read(&mut bytes) else { return false };
            self.bytes.extend(&bytes[..count]);
            self.screen += &String::from_utf8_lossy(&bytes[..count]).replace('\r', "");
        }
        true
    }

    /// Waits for `text`, and gives what came before it since the last match.
    #[track_caller]
    pub fn sees(&mut self, text: &str) -> String {
        let started = Instant::now();
        loop {
            let is_open = self.take_in();
            if let Some(at) = self.screen[self.seen..].find(text) {
                self.seen += at + text.len();
                return self.screen[self.seen - at - text.len()..self.seen - text.len()].to_owned();
            }
            assert!(is_open && started.elapsed() < DEADLINE, "no {text:?} after\n{}", &self.screen[self.seen..]);
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn types(&mut self, keys: &str) -> &mut Terminal {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for a prompt, answers it, and gives what it showed.
    #[track_caller]
    pub fn answers(&mut self, answer: &str) -> String {
        let shown = self.sees("[s]kip") + &self.sees(": ");
        self.types(&format!("{answer}\n"));
        shown
    }

    /// The challenge of the next prompt.
    #[track_caller]
    pub fn challenge(&mut self) -> String {
        self.sees("? type ");
        self.sees(" to allow")
    }

    pub fn finish(&mut self) -> std::process::ExitStatus {
        eventually("it ends", || {
            self.take_in();
            self.child.try_wait().unwrap()
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
