//! Where things are: on the host, and on a device.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Layer, named};
use crate::path::{self, is_listed, is_within};

named! {
    /// What kind of place a path lies in.
    Place {
        Workspace = "workspace",
        Temp = "temp",
        Outside = "outside",
        System = "system",
    }
}

impl Place {
    /// Where two places have the same root, the one with the lower number counts.
    fn precedence(self) -> u8 {
        match self {
            Place::Workspace => 0,
            Place::Temp => 1,
            Place::Outside => 2,
            Place::System => 3,
        }
    }
}

/// Every path here is absolute, with its links resolved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Places {
    /// The first workspace, which relative paths in rules start from.
    pub workspace: String,
    pub home: String,
    /// The longest one that holds a path gives its place.
    pub roots: Vec<(String, Place)>,
    /// Patterns for what nothing may touch.
    pub blocked: Vec<(String, Layer)>,
    /// A named path has to lie in a directory of every list.
    pub jails: Vec<(Layer, Vec<String>)>,
    /// The gate, its policy and its log, which no call may change.
    pub protected: Vec<String>,
    /// The log, whose side files and older segments share its name as a prefix.
    pub log: String,
    /// Audit keys, which no call may read.
    pub keys: Vec<String>,
    /// The store of backups, which no call may read either.
    pub backups: String,
    /// Credentials that lie elsewhere than the built-in lists say, because a variable has moved them.
    pub secrets: Vec<String>,
    /// Patterns for the branches to which no push is routine, beside the default ones.
    pub protected_branches: Vec<String>,
    /// The directory of the gate that holds this policy, if one does.
    pub gate: Option<String>,
}

impl Places {
    pub fn of(&self, path: &str) -> Place {
        let holding = self.roots.iter().filter(|(root, _)| is_within(path, root));
        let nearest = holding.min_by_key(|(root, place)| (Reverse(root.len()), place.precedence()));
        nearest.map_or(Place::Outside, |(_, place)| *place)
    }

    pub fn workspaces(&self) -> impl Iterator<Item = &str> {
        self.roots.iter().filter(|(_, place)| *place == Place::Workspace).map(|(root, _)| root.as_str())
    }
}

/// The built-in lists of paths, as space-separated patterns. See `policies/paths.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PathLists {
    pub free: String,
    pub disks: String,
    pub memory: String,
    pub cron: String,
    pub top_level: String,
    pub secret_directories: String,
    pub secrets_in_home: String,
    pub secret_paths: String,
    pub secret_names: String,
    pub harmless_names: String,
    pub agent_settings: String,
    pub container_scratch: String,
}

impl PathLists {
    /// Whether `path` holds credentials, by its text alone.
    pub(crate) fn is_secret(&self, path: &str, is_directory: bool, places: &Places) -> bool {
        let name = path::name(path);
        let is_secret_directory = |part: &str| part.starts_with('.') && is_listed(&self.secret_directories, part);
        let in_home = path.strip_prefix(places.home.as_str()).filter(|rest| rest.starts_with('/'));
        let is_store =
            |rest: &str| self.secrets_in_home.split_ascii_whitespace().any(|store| is_within(&rest[1..], store));
        let is_found = !is_directory && is_listed(&self.secret_names, name)
            || path.split('/').any(is_secret_directory)
            || in_home.is_some_and(is_store)
            || is_listed(&self.secret_paths, path)
            || places.secrets.iter().any(|secret| is_within(path, secret));
        is_found && !is_listed(&self.harmless_names, name)
    }
}

/// The built-in lists of a device's paths. `policies/devices.toml` says what each is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DevicePaths {
    pub free: String,
    pub disks: String,
    pub scratch: String,
    pub shared: String,
    pub system: String,
    programs: String,
    pub app_home: String,
    app_data: BTreeMap<String, usize>,
    #[serde(default)]
    disposable: String,
    #[serde(default)]
    pub secret: String,
    #[serde(default)]
    pub sockets: String,
    #[serde(default)]
    pub shells: String,
    #[serde(default)]
    pub fragments: Vec<String>,
    #[serde(default)]
    pub input_readers: BTreeMap<String, usize>,
}

impl DevicePaths {
    /// Whether `path` is shared storage, or lies in it.
    pub(crate) fn is_shared(&self, path: &str) -> bool {
        crate::path::ancestors(path).any(|above| is_listed(&self.shared, above))
    }

    pub(crate) fn is_disposable(&self, path: &str) -> bool {
        let inside_app = self.owner(path).and_then(|app| Some(path.split_once(&format!("/{app}/"))?.1));
        inside_app.is_some_and(|inside| is_listed(&self.disposable, inside.split('/').next().unwrap_or_default()))
    }
    pub(crate) fn is_system_program(&self, program: &str) -> bool {
        program.rsplit_once('/').is_some_and(|(directory, _)| is_listed(&self.programs, directory))
    }

    /// The app in whose data `path` lies.
    pub(crate) fn owner<'p>(&self, path: &'p str) -> Option<&'p str> {
        self.app_data.iter().find_map(|(start, skipped)| path.strip_prefix(start)?.split('/').nth(*skipped))
    }
}
