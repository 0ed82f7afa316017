//! A process that is held at an exec, as seen from outside.

mod memory;
mod program;
pub mod tell;

use shimgate_engine::path::is_within;
use shimgate_engine::policy::Parent;
use shimgate_engine::{Entry, World, text};
use shimgate_gate::sys::seccomp::{self, Listener, Notice, Place};
use shimgate_gate::{Machine, process, to_path, to_text};
use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::fs;
use std::sync::LazyLock;

pub use self::memory::Memory;

/// How many look-ups are kept: enough for those that find the program, which judging makes again.
const MOST_SEEN: usize = 32;

/// Which files a process finds under which paths.
#[derive(Clone, Copy, PartialEq)]
enum View {
    Ours,
    /// It has mounts of its own, as in an agent's sandbox.
    Remounted,
    /// Under `chroot` its directory is shown by our path and its words are its own, so ours is all there is to go by.
    Unknown,
}

pub struct Target {
    pub pid: u32,
    /// The notice is absent once the exec has happened, when `/proc` shows the new program.
    notice: Option<Notice>,
    pub memory: Memory,
    /// Each variable is kept as `NAME=value`.
    variables: OnceCell<Vec<String>>,
    cwd: OnceCell<Option<String>>,
    view: OnceCell<View>,
    seen: RefCell<Vec<LookUp>>,
}

/// What was found at a path.
struct LookUp {
    path: String,
    entry: Entry,
    is_program: bool,
}

impl Target {
    pub fn new(listener: &Listener, pid: u32, notice: Option<Notice>) -> Target {
        let memory = Memory::of(pid, notice.as_ref());
        let view = if listener.has_remounted() { OnceCell::new() } else { View::Ours.into() };
        Target { pid, notice, memory, variables: OnceCell::new(), cwd: OnceCell::new(), view, seen: RefCell::default() }
    }

    pub fn is_held(&self) -> bool {
        self.notice.is_some()
    }

    /// Overwrites one argument of a program that has not run yet, if its arguments are `argv` and the new one fits.
    pub fn replace_argument(&self, argv: &[String], at: usize, new: &str) -> bool {
        let lengths = Vec::from_iter(argv.iter().map(|word| text::to_bytes(word).len()));
        let Some(status) = process::status(self.pid) else { return false };
        if self.listed("cmdline") != argv || new.len() > lengths[at] {
            return false;
        }
        let padded = [new.as_bytes(), &vec![b' '; lengths[at] - new.len()]].concat();
        let address = status.arguments + lengths[..at].iter().sum::<usize>() + at;
        self.memory.write(address as u64, &padded).is_ok()
    }

    /// A file of `/proc` that holds strings, such as `cmdline`.
    pub fn listed(&self, name: &str) -> Vec<String> {
        process::listed(self.pid, name)
    }

    /// A link of `/proc`, such as `cwd` or `exe`.
    pub fn link(&self, name: &str) -> Option<String> {
        fs::read_link(format!("/proc/{}/{name}", self.pid)).ok().map(to_text)
    }

    /// The same link of the supervisor's.
    pub fn own_link(name: &str) -> Option<String> {
        fs::read_link(format!("/proc/self/{name}")).ok().map(to_text)
    }

    pub fn cwd(&self) -> Option<&str> {
        let is_there = |cwd: &String| cwd.starts_with('/') && (!cwd.ends_with(" (deleted)") || to_path(cwd).exists());
        self.cwd.get_or_init(|| self.link("cwd").filter(is_there)).as_deref()
    }

    /// The process that the thread `pid` belongs to.
    pub fn leader(&self) -> u32 {
        let status = fs::read(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        let leader =
            String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        leader.unwrap_or(self.pid)
    }

    /// Where the absolute `path` leads from the process's own root.
    pub fn place_of(&self, path: &str) -> Option<Place> {
        let root =
            if self.view.get() == Some(&View::Ours) { String::new() } else { format!("/proc/{}/root", self.pid) };
        seccomp::place_of(&to_path(&(root + path)))
    }

    fn view(&self) -> View {
        static OUR_ROOT: LazyLock<Option<Place>> = LazyLock::new(|| seccomp::place_of("/".as_ref()));
        *self.view.get_or_init(|| match self.place_of("") {
            Some(root) if Some(root) == *OUR_ROOT => View::Ours,
            Some(_) if self.link("root").as_deref() == Some("/") => View::Remounted,
            _ => View::Unknown,
        })
    }

    /// Our way to what the process calls `path`.
    fn reach<'p>(&self, path: &'p str) -> Cow<'p, str> {
        if self.view() == View::Remounted { format!("/proc/{}/root{path}", self.pid).into() } else { path.into() }
    }

    /// Whether the look-ups so far have led to a program at `real`, and not through `/proc`, which differs from process
    /// to process.
    pub fn has_found_program(&self, real: &str) -> bool {
        let seen = self.seen.borrow();
        let is_in_proc = |path: &str| is_within(path, "/proc");
        self.view() != View::Unknown
            && seen.len() < MOST_SEEN
            && !self.cwd().is_some_and(is_in_proc)
            && seen.iter().all(|found| found.entry != Entry::Missing && !is_in_proc(&found.path))
            && seen.iter().any(|found| found.is_program && found.path == real)
    }

    fn environment(&self) -> impl Iterator<Item = &String> {
        let read = |notice: Notice| self.memory.strings(notice.environment).unwrap_or_default();
        self.variables.get_or_init(|| self.notice.map_or_else(|| self.listed("environ"), read)).iter()
    }
}

impl Parent for Target {
    fn program(&self) -> Option<String> {
        self.link("exe")
    }

    fn first_argument(&self) -> Option<String> {
        self.listed("cmdline").into_iter().nth(1)
    }
}

impl World for Target {
    fn entry(&self, path: &str) -> Entry {
        let mut seen = self.seen.borrow_mut();
        if self.cwd().is_some_and(|cwd| is_within(cwd, path)) {
            return Entry::Directory;
        } else if let Some(found) = seen.iter().find(|found| found.path == path) {
            return found.entry.clone();
        }
        let (entry, is_program) = Machine.look(&self.reach(path));
        if seen.len() < MOST_SEEN {
            seen.push(LookUp { path: path.to_owned(), entry: entry.clone(), is_program });
        }
        entry
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        Machine.read(&self.reach(path))
    }

    fn list(&self, path: &str) -> Option<Vec<String>> {
        Machine.list(&self.reach(path))
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.environment().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
    }

    fn variables(&self) -> Vec<(String, String)> {
        self.environment()
            .filter_map(|entry| entry.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    fn uid(&self) -> u32 {
        Machine.uid()
    }

    fn gids(&self) -> Vec<u32> {
        Machine.gids()
    }

    fn has_terminal(&self) -> bool {
        process::status(self.pid).is_some_and(|status| status.has_terminal)
    }

    fn ancestor_programs(&self) -> Vec<String> {
        process::ancestor_programs(self.pid)
    }

    fn now(&self) -> i64 {
        Machine.now()
    }
}
