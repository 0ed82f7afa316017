//! The real machine, as the engine is shown it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::time::SystemTime;

use nix::sys::stat::{SFlag, lstat};
use nix::unistd;
use shimgate_engine::{Entry, World, limits, text};

use crate::{sys, to_path, to_text};

/// The largest file that judging reads. A git index beyond it is taken to list everything.
const MOST_BYTES: u64 = 256 << 20;

/// This process's view of the machine.
pub struct Machine;

impl Machine {
    /// The working directory, unless it has been deleted.
    pub fn cwd(&self) -> Option<String> {
        std::env::current_dir().ok().map(to_text)
    }

    /// What is at `path`, and whether that is a regular file with a mode that lets somebody run it.
    pub fn look(&self, path: &str) -> (Entry, bool) {
        let Ok(stat) = lstat(&*text::to_bytes(path)) else { return (Entry::Missing, false) };
        let kind = SFlag::from_bits_truncate(stat.st_mode) & SFlag::S_IFMT;
        let entry = match kind {
            SFlag::S_IFDIR => Entry::Directory,
            SFlag::S_IFLNK => {
                fs::read_link(to_path(path)).map_or(Entry::Missing, |target| Entry::Link(to_text(target)))
            }
            _ => Entry::File,
        };
        (entry, kind == SFlag::S_IFREG && stat.st_mode & 0o111 != 0)
    }
}

impl World for Machine {
    fn entry(&self, path: &str) -> Entry {
        let (entry, _) = self.look(path);
        entry
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        // A FIFO in place of a file must not hold the call up.
        let mut file =
            File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(to_path(path)).ok()?;
        let metadata = file.metadata().ok()?;
        if !metadata.is_file() || metadata.len() > MOST_BYTES {
            return None;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    fn list(&self, path: &str) -> Option<Vec<String>> {
        // A listing that is cut here is past the engine's limit too, so the call is refused.
        let most = (limits::LOOKUPS + 1) * limits::NAMES_IN_A_LOOKUP;
        let entries = fs::read_dir(to_path(path)).ok()?.flatten().take(most);
        Some(entries.map(|entry| to_text(entry.file_name())).collect())
    }

    fn variable(&self, name: &str) -> Option<String> {
        std::env::var_os(name).map(to_text)
    }

    fn variables(&self) -> Vec<(String, String)> {
        std::env::vars_os().map(|(name, value)| (to_text(name), to_text(value))).collect()
    }

    fn uid(&self) -> u32 {
        unistd::getuid().as_raw()
    }

    fn gids(&self) -> Vec<u32> {
        // A rule that denies by group must not be judged on a part of the list.
        let mut groups = sys::groups().expect("a process can read its groups");
        groups.insert(0, unistd::getgid().as_raw());
        groups
    }

    fn has_terminal(&self) -> bool {
        File::open("/dev/tty").is_ok()
    }

    fn ancestor_programs(&self) -> Vec<String> {
        crate::process::ancestor_programs(std::process::id())
    }

    fn now(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs() as i64)
    }
}
