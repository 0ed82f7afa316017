//! How an agent is given its hook: for good by `gatectl hook --install`, or for one run.
//!
//! A template's text may hold these. The first five become JSON.
//!
//! | Mark | Becomes |
//! |---|---|
//! | `@BEFORE@` | The hook as shell text that fails closed |
//! | `@AFTER@` | The same for an event that there is nothing to deny in |
//! | `@PROGRAM@`, `@ARGV@` | Its program, and all its words |
//! | `@BY_VARIABLE@` | Shell text that starts the hook of the run, if there is one |
//! | `@DIRECTORY@`, `@DIRECTORY_URL@` | The directory of an attachment's files |
//! | `@SETTINGS@`, `@SETTINGS_FILE@` | An attachment's settings, and the file that holds them |

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use shimgate_engine::table::Table;

use crate::source::{Error, Source};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Install {
    pub files: Vec<Template>,
    /// The operator is told this once the hook is installed.
    pub note: Option<String>,
    #[serde(default)]
    pub undone_by: Vec<Switch>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    pub path: String,
    #[serde(default)]
    pub text: String,
    /// Files beside the adapter, which together are the text.
    #[serde(default)]
    sources: Vec<String>,
    /// The file is the user's own JSON, and the text is merged into it.
    #[serde(default)]
    pub is_shared: bool,
    /// Whether the agent reads comments in that file.
    #[serde(default)]
    pub has_comments: bool,
    /// The agent only reads it if this file exists, or only if this one does not.
    pub if_exists: Option<String>,
    pub unless_exists: Option<String>,
}

/// One way to give an agent its hook for one run. The first that suits the command is taken.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    /// They go right after the agent's name, so the command has to show that.
    #[serde(default)]
    pub arguments: Vec<String>,
    /// It starts no session, and takes no such arguments, if its first word is one of these.
    #[serde(default)]
    pub not_before: Vec<String>,
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// Variables that hold a list with `:` between its items, and one more item for each.
    #[serde(default)]
    pub lists: BTreeMap<String, String>,
    /// For each name, `@NAME@` becomes the SHA-256 of this template.
    #[serde(default)]
    pub hashes: BTreeMap<String, String>,
    /// Their paths start in the attachment's directory.
    #[serde(default)]
    pub files: Vec<Template>,
    /// A plugin that has to lie among the agent's own files. It stays there, and does nothing outside a run.
    #[serde(default)]
    pub lasting_files: Vec<Template>,
    pub settings: Option<Settings>,
    #[serde(default)]
    pub undone_by: Vec<Switch>,
}

/// Settings that take the place of some that the user may have, and so are merged with those.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub name: String,
    pub text: String,
    /// The user's are the value of this option, or else of this variable: JSON, a file, or a directory that holds `name`.
    pub option: Option<String>,
    pub variable: Option<String>,
    /// Or else they are this file.
    pub usual: Option<String>,
    /// The agent looks for other files beside it, so those get links.
    #[serde(default)]
    pub has_siblings: bool,
}

/// Something that switches a hook off.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Switch {
    /// Patterns for an option, or for an option and its value with a space between them.
    pub arguments: Vec<String>,
    /// Variables that do so unless they are empty, `0` or `false`.
    pub variables: Vec<String>,
    /// JSON files that do so if `key` holds `value`. A relative path starts at the workspace.
    pub files: Vec<String>,
    pub key: String,
    pub value: String,
}

impl Template {
    pub(super) fn read_sources(&mut self, directory: &Path) -> Result<(), Error> {
        for name in std::mem::take(&mut self.sources) {
            self.text += &Source::read(&directory.join(name))?.text;
        }
        Ok(())
    }
}

impl Install {
    pub fn of(catalog: Table, agent: &str) -> Option<Install> {
        catalog.get(&format!("hook/{agent}/install")).ok().flatten()
    }
}

impl Attach {
    pub fn all_of(catalog: Table, agent: &str) -> Vec<Attach> {
        catalog.get(&format!("hook/{agent}/attach")).ok().flatten().unwrap_or_default()
    }
}
