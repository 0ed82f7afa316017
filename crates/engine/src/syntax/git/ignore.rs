//! Which paths a repository's own `.gitignore` files and its `info/exclude` leave out.

use gix_glob::pattern::{Case, Mode};
use gix_glob::wildmatch;

use super::Repository;
use crate::path::{self, Files};
use crate::text;
use crate::world::Entry;

/// The user's global list is not read. It counts least, so it can only ignore more.
pub(crate) fn is_ignored(files: &Files, path: &str) -> bool {
    let Some(repository) = Repository::around(files, path) else { return false };
    let mut below_root = path::ancestors(path).take_while(|above| *above != repository.root);
    // Nothing in an ignored directory can be brought back.
    below_root.any(|above| is_listed(files, &repository, above))
}

/// The nearest list that speaks of `path` decides.
fn is_listed(files: &Files, repository: &Repository, path: &str) -> bool {
    let is_directory = files.entry(path) == Entry::Directory;
    let directories = path::ancestors(path).skip(1).take_while(|above| path::is_within(above, &repository.root));
    let beside = directories.map(|directory| (directory, path::join(directory, ".gitignore")));
    let exclude = (repository.root.as_str(), path::join(&repository.common_dir, "info/exclude"));
    let verdict = |(base, list): (&str, String)| last_match(&files.read(&list)?, &path[base.len() + 1..], is_directory);
    beside.chain([exclude]).find_map(verdict).unwrap_or(false)
}

/// Whether the last line that matches `relative` ignores it, if any matches.
fn last_match(list: &[u8], relative: &str, is_directory: bool) -> Option<bool> {
    let relative = text::to_bytes(relative);
    let name_at = relative.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
    let lines = list.rsplit(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#"));
    let mut patterns = lines.filter_map(|line| gix_glob::parse(line.trim_ascii_end()));
    let matching = patterns.find(|pattern| {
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
            assert_eq!(last_match(list.as_bytes(), path, is_directory), expected, "{list:?} {path}");
        }
    }
}
