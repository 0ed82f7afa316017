//! The files that a patch in the format of Codex's `apply_patch` changes.

use shimgate_engine::Verb;

const HEADINGS: [(&str, Verb); 3] =
    [("*** Add File:", Verb::Write), ("*** Update File:", Verb::Write), ("*** Delete File:", Verb::Delete)];
/// It follows the heading of an update, and gives that file's new name.
const MOVE: &str = "*** Move to:";

/// Agents take a heading with blanks before it. So a line of context that looks like one counts as one too.
pub(super) fn files(patch: &str) -> Vec<(Verb, &str)> {
    let mut files = Vec::new();
    for line in patch.lines().map(str::trim) {
        if let Some(destination) = line.strip_prefix(MOVE) {
            if let Some((verb @ Verb::Write, _)) = files.last_mut() {
                *verb = Verb::Move;
            }
            files.push((Verb::Write, destination.trim()));
        }
        files.extend(HEADINGS.iter().find_map(|(heading, verb)| Some((*verb, line.strip_prefix(heading)?.trim()))));
    }
    files
}

#[cfg(test)]
mod tests {
    use Verb::{Delete, Move, Write};

    use super::*;

    #[test]
    fn each_heading_names_a_file() {
        for (patch, expected) in [
            ("*** Begin Patch\n*** Add File: a b\n+x\n*** End Patch", &[(Write, "a b")][..]),
            ("*** Update File: a\r\n@@\r\n  *** Delete File:b \r\n", &[(Write, "a"), (Delete, "b")]),
            ("*** Update File: a\n*** Move to: ../b\n", &[(Move, "a"), (Write, "../b")]),
            ("*** Add File: a\n+*** Delete File: b\n", &[(Write, "a")]),
            ("--- a\n+++ b\n", &[]),
        ] {
            assert_eq!(files(patch), expected, "{patch}");
        }
    }
}
