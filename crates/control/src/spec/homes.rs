//! Where shimgate keeps things by default, after the XDG base directories.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shimgate_engine::path::join;
use shimgate_gate::to_text;

const MACHINE_POLICY: &str = "/etc/shimgate/policy.toml";

/// Paths here and in the other types that a gate stores are the engine's lossless text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Homes {
    pub home: String,
    pub temp: Option<String>,
    config: String,
    state: String,
    /// The machine's own comes first. The environment can add to it, never replace it.
    pub base_policies: Vec<String>,
}

impl Homes {
    pub fn find() -> Result<Homes> {
        let home =
            dirs::home_dir().filter(|home| home.is_absolute()).context("cannot find the home directory; set HOME")?;
        let ours =
            |base: Option<PathBuf>, default: &str| to_text(base.unwrap_or_else(|| home.join(default)).join("shimgate"));
        let shared = std::env::var_os("XDG_CONFIG_DIRS").filter(|list| !list.is_empty()).unwrap_or("/etc/xdg".into());
        let shared = std::env::split_paths(&shared)
            .filter(|path| path.is_absolute())
            .map(|path| to_text(path.join("shimgate/policy.toml")));
        Ok(Homes {
            temp: std::env::var_os("TMPDIR").map(to_text).filter(|temp| temp.starts_with('/')),
            config: ours(dirs::config_dir(), ".config"),
            state: ours(dirs::state_dir(), ".local/state"),
            base_policies: std::iter::once(MACHINE_POLICY.into()).chain(shared).collect(),
            home: to_text(&home),
        })
    }

    pub fn user_policy(&self) -> String {
        join(&self.config, "policy.toml")
    }

    /// The digests of trusted project files.
    pub fn trusted(&self) -> String {
        join(&self.config, "trusted")
    }

    /// A keyed chain cannot share a file with a plain one, since verifying with a key rejects unkeyed records.
    pub fn log(&self, is_keyed: bool) -> String {
        join(&self.state, if is_keyed { "keyed/audit.jsonl" } else { "log/audit.jsonl" })
    }

    /// The gates of `gatectl run`, and a link to each gate of `gatectl init`.
    pub fn gates(&self) -> String {
        join(&self.state, "gates")
    }

    /// Requests and grants, of all this user's gates.
    pub fn approvals(&self) -> String {
        join(&self.state, "approvals")
    }

    /// The store of backups, of all this user's workspaces.
    pub fn backups(&self) -> String {
        join(&self.state, "undo")
    }

    /// What each run that has yet to be followed up found in the user and base policies.
    pub fn run_notes(&self) -> String {
        join(&self.state, "runs")
    }

    /// A note for each `gatectl adb-gate` that has moved a server.
    pub fn adb_gates(&self) -> String {
        join(&self.state, "adb-gates")
    }

    /// Notes on where in a log each time lies.
    pub fn log_times(&self) -> String {
        join(&self.state, "log-times")
    }

    /// A file with nothing secret in it, which `--confine-secrets` hides like a store, for `gatectl doctor` to try.
    pub fn canary(&self) -> String {
        join(&self.state, "canary")
    }

    /// The files of a `gatectl serve` that this user runs.
    pub fn served(&self) -> String {
        join(&self.state, "served")
    }

    /// What no gated call may change.
    pub fn protected(&self) -> Vec<String> {
        [&[self.config.clone(), self.state.clone()], &self.base_policies[..]].concat()
    }
}
