//! What is known of programs beyond their catalog entries. `policies/programs.toml` says what each list is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::path::{self, is_listed};

/// Each string is a list with spaces between its items.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Programs {
    shells: String,
    multicall: String,
    pub device_clients: String,
    pub scoped_tools: BTreeMap<String, String>,
}

/// Options that turn a tool trusted to only read into one that writes, runs a program, or prints any file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForbiddenOptions {
    pub options: String,
    pub instead: String,
}

impl Programs {
    pub fn is_shell(&self, program: &str) -> bool {
        is_listed(&self.shells, path::name(program))
    }

    /// Whether `program` is many tools in one file, and goes by the name that it is called under.
    pub fn is_multicall(&self, program: &str) -> bool {
        is_listed(&self.multicall, path::name(program))
    }
}
