//! All that the engine knows of the machine. It is passed in, so judging has no side effects and is easy to test.

/// What is at a path, without following a link there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Missing,
    File,
    Directory,
    Link(String),
}

/// Every string is in the lossless form of [`crate::text`], and every path is absolute.
pub trait World {
    fn entry(&self, path: &str) -> Entry;
    /// The contents of a regular file.
    fn read(&self, path: &str) -> Option<Vec<u8>>;
    /// The names in a directory.
    fn list(&self, path: &str) -> Option<Vec<String>>;
    fn variable(&self, name: &str) -> Option<String>;
    fn variables(&self) -> Vec<(String, String)>;
    fn uid(&self) -> u32;
    /// The caller's group and supplementary groups.
    fn gids(&self) -> Vec<u32>;
    fn has_terminal(&self) -> bool;
    /// The name of the program that made the call, then of the one that started that, and so on for a few more.
    fn ancestor_programs(&self) -> Vec<String>;
    /// Seconds since 1970, UTC.
    fn now(&self) -> i64;
}
