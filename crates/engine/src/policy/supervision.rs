//! What supervising and confining know of programs and devices. `policies/supervision.toml` says what each list is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::path;

/// This is kept apart from the rest of the catalog, so that no call through a link decodes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Supervision {
    pub(super) devices: String,
    pub(super) suites: Vec<Suite>,
    pub(super) private: PrivateDirectories,
    pub(super) shell: ShellFlags,
}

/// A tool whose subcommands are programs in one directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Suite {
    pub tool: String,
    directory: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PrivateDirectories {
    under: String,
    name_prefix: String,
    named_after: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ShellFlags {
    letters: String,
    options: String,
}

pub(super) fn directory_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(directory, _)| directory)
}

fn is_among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|item| item == word)
}

/// Gives `gcc` for `gcc-13`.
fn stem(name: &str) -> &str {
    name.split_once('-').map_or(name, |(stem, _)| stem)
}

impl Suite {
    pub fn is_in_directory(&self, file: &str) -> bool {
        path::name(directory_of(file)) == self.directory
    }

    /// Whether `file` is the tool itself or one of its subcommands.
    pub fn includes(&self, file: &str) -> bool {
        path::name(file) == self.tool || self.is_in_directory(file)
    }

    /// Gives `push` for `git-push`.
    pub fn subcommand<'n>(&self, name: &'n str) -> Option<&'n str> {
        name.strip_prefix(&self.tool)?.strip_prefix('-')
    }
}

impl PrivateDirectories {
    pub fn hold(&self, file: &str) -> bool {
        directory_of(file).split('/').any(|component| is_among(&self.under, component))
    }

    /// Whether a directory above `file` is named after the catalog's entry `tool`, which may be a pattern like `*-gcc`.
    pub fn is_named_after(&self, file: &str, tool: &str) -> bool {
        let tool = stem(tool.trim_start_matches(['*', '-']));
        let wanted = self.named_after.get(tool).map_or(tool, String::as_str);
        directory_of(file).split('/').any(|component| stem(component.trim_start_matches(&self.name_prefix)) == wanted)
    }
}

impl ShellFlags {
    /// The index of the text in a shell's `argv`, if it is run as `sh -c TEXT`.
    pub fn text_at(&self, argv: &[String]) -> Option<usize> {
        let mut takes_text = false;
        for (at, word) in argv.iter().enumerate().skip(1) {
            if self.is_cluster(word) {
                takes_text |= word.contains('c');
            } else if !is_among(&self.options, word) {
                return (takes_text && !word.starts_with(['-', '+'])).then_some(at);
            }
        }
        None
    }

    fn is_cluster(&self, word: &str) -> bool {
        let Some(letters) = word.strip_prefix('-') else { return false };
        !letters.is_empty() && letters.chars().all(|letter| self.letters.contains(letter))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_directory_is_named_after_its_tool() {
        let named_after = BTreeMap::from([("cc".into(), "gcc".into())]);
        let private = PrivateDirectories { under: "lib".into(), name_prefix: "open".into(), named_after };
        for (file, tool, expected) in [
            ("/usr/lib/gcc/13/cc1", "gcc", true),
            ("/usr/lib/gcc/13/cc1", "cc", true),
            ("/usr/lib/gcc-cross/13/cc1", "*-gcc", true),
            ("/usr/lib/openssh/ssh-keysign", "ssh", true),
            ("/usr/lib/gcc/13/cc1", "make", false),
            ("/usr/lib/gccx/cc1", "gcc", false),
            ("/usr/lib/other/gcc", "gcc", false),
        ] {
            assert_eq!(private.is_named_after(file, tool), expected, "{file} of {tool}");
        }
    }

    #[test]
    fn shell_text_follows_flags_that_take_no_value() {
        let flags = ShellFlags { letters: "cel".into(), options: "--norc".into() };
        for (line, expected) in [
            ("sh -c text", Some(2)),
            ("sh --norc -lc text name", Some(3)),
            ("sh -c -e text", Some(3)),
            ("sh --norc script", None),
            ("sh -c -o errexit text", None),
            ("sh -c +e text", None),
            ("sh script -c text", None),
            ("sh -c", None),
        ] {
            let argv: Vec<String> = line.split(' ').map(String::from).collect();
            assert_eq!(flags.text_at(&argv), expected, "{line}");
        }
    }
}
