//! The small imaginary machine that examples are judged on, so that their results do not depend on a real one.

use shimgate_engine::path::is_within;
use shimgate_engine::{Entry, World};

pub const HOME: &str = "/home/user";
pub const WORKSPACE: &str = "/home/user/project";

const FILES: [&str; 11] = [
    "/home/user/project/.git/index",
    "/home/user/project/.env",
    "/home/user/project/README.md",
    "/home/user/project/src/main.rs",
    "/home/user/project/build/app",
    "/home/user/Documents/report.txt",
    "/home/user/.ssh/id_ed25519",
    "/home/user/.aws/credentials",
    "/etc/hosts",
    "/usr/local/bin/tool",
    "/tmp/scratch/file",
];
const TRACKED: &str = "src/main.rs";

/// It has the files above, and no variables.
pub struct Sample;

impl World for Sample {
    fn entry(&self, path: &str) -> Entry {
        match FILES.iter().find(|file| is_within(file, path)) {
            Some(file) if *file == path => Entry::File,
            Some(_) => Entry::Directory,
            None => Entry::Missing,
        }
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        // A version 2 index with one entry, whose fixed fields are all zero.
        (path == FILES[0]).then(|| [&b"DIRC\0\0\0\x02\0\0\0\x01"[..], &[0; 62], TRACKED.as_bytes(), &[0; 8]].concat())
    }

    fn list(&self, path: &str) -> Option<Vec<String>> {
        let inside = FILES
            .iter()
            .filter_map(|file| file.strip_prefix(path.trim_end_matches('/'))?.strip_prefix('/')?.split('/').next());
        let mut names: Vec<String> = inside.map(str::to_owned).collect();
        names.dedup();
        Some(names)
    }

    fn variable(&self, _: &str) -> Option<String> {
        None
    }

    fn variables(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    fn uid(&self) -> u32 {
        1000
    }

    fn gids(&self) -> Vec<u32> {
        vec![1000]
    }

    fn has_terminal(&self) -> bool {
        false
    }

    fn ancestor_programs(&self) -> Vec<String> {
        Vec::new()
    }

    fn now(&self) -> i64 {
        0
    }
}
