//! Which paths a repository's own `.gitignore` files and its `info/exclude` leave out.

use std::collections::BTreeMap;

use gix_glob::pattern::{Case, Mode};
use gix_glob::{Pattern, wildmatch};

use super::Repository;
use crate::path::{self, Files};
use crate::text;
use crate::world::{Entry, World};

pub(crate) fn is_ignored(files: &Files, path: &str) -> bool {
    let Some(repository) = Repository::around(files, path) else { return false };
    Ignores::new(files.world(), &repository).has(path, files.entry(path) == Entry::Directory)
}

/// A repository's lists, each read once. The user's global list is not read: it counts least, so it can only ignore more.
pub struct Ignores<'w> {
    world: &'w dyn World,
    root: String,
    exclude: String,
    lists: BTreeMap<String, Vec<Pattern>>,
}

impl<'w> Ignores<'w> {
    pub fn new(world: &'w dyn World, repository: &Repository) -> Ignores<'w> {
        let exclude = path::join(&repository.common_dir, "info/exclude");
        Ignores { world, root: repository.root.clone(), exclude, lists: BTreeMap::new() }
    }

    pub fn has(&mut self, path: &str, is_directory: bool) -> bool {
        let root = self.root.clone();
        let mut below_root = path::ancestors(path).take_while(|above| *above != root);
        // Nothing in an ignored directory can be brought back.
        below_root.any(|above| self.is_listed(above, is_directory || above != path))
    }

    /// The nearest list that speaks of `path` decides.
    fn is_listed(&mut self, path: &str, is_directory: bool) -> bool {
        let directories = path::ancestors(path).skip(1).take_while(|above| path::is_within(above, &self.root));
        let beside = directories.map(|directory| (directory, path::join(directory, ".gitignore")));
        let verdict = |(base, file): (&str, String)| {
            let list =
                self.lists.entry(file).or_insert_with_key(|file| parse(&self.world.read(file).unwrap_or_default()));
            last_match(list, path.get(base.len() + 1..)?, is_directory)
        };
        beside.chain([(self.root.as_str(), self.exclude.clone())]).find_map(verdict).unwrap_or(false)
    }
}

fn parse(list: &[u8]) -> Vec<Pattern> {
    let lines = list.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#"));
    lines.filter_map(|line| gix_glob::parse(line.trim_ascii_end())).collect()
}

/// Whether the last pattern that matches `relative` ignores it, if any matches.
fn last_match(list: &[Pattern], relative: &str, is_directory: bool) -> Option<bool> {
    let relative = text::to_bytes(relative);
    let name_at = relative.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
    let matching = list.iter().rfind(|pattern| {
        let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
        pattern.matches_repo_relative_path((*relative).into(), name_at, Some(is_directory), Case::Sensitive, mode)
    })?;
    Some(!matching.mode.contains(Mode::NEGATIVE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_matching_line_decides() {
        for (list, path, is_directory, expected) in [
            (".env\n", "a/.env", false, Some(true)),
            (".env \r\n", ".env", false, Some(true)),
            ("/.env\n", "a/.env", false, None),
            ("# .env\n", ".env", false, None),
            ("data/\n", "data", true, Some(true)),
            ("data/\n", "data", false, None),
            ("*.pem\n!ca.pem\n", "a/ca.pem", false, Some(false)),
            ("!ca.pem\n*.pem\n", "a/ca.pem", false, Some(true)),
            ("a/*.pem\n", "a/b/c.pem", false, None),
        ] {
            assert_eq!(last_match(&parse(list.as_bytes()), path, is_directory), expected, "{list:?} {path}");
        }
    }
}
