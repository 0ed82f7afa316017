//! The built-in data that no call reads: `setup.toml`, `supervision.toml` and `confinement.toml` in `policies/`.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shimgate_engine::policy::Supervision;
use shimgate_engine::policy::rights::Confinement;
use shimgate_engine::table::{Table, TableBuilder};

use crate::source::{Error, Source};

const SETUP: &str = "setup";
const CONFINEMENT: &str = "confinement";
const SUPERVISION: &str = "supervision";

/// `policies/setup.toml` says what each list is.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    pub agent_starters: Vec<String>,
    #[serde(default)]
    pub launchers: Vec<String>,
    pub sdk_tools: Vec<String>,
    pub canary_tools: Vec<String>,
    pub often_shimmed: Vec<String>,
    pub sourced: Vec<String>,
}

pub fn setup(catalog: Table) -> Setup {
    catalog.get(SETUP).ok().flatten().unwrap_or_default()
}

pub fn supervision(catalog: Table) -> Supervision {
    catalog.get(SUPERVISION).ok().flatten().unwrap_or_default()
}

pub fn confinement(catalog: Table) -> Confinement {
    catalog.get(CONFINEMENT).ok().flatten().unwrap_or_default()
}

pub(crate) fn add_to(table: &mut TableBuilder, policies: &Path) -> Result<(), Error> {
    add_file::<Setup>(table, policies, SETUP, |_| Ok(()))?;
    add_file::<Supervision>(table, policies, SUPERVISION, |_| Ok(()))?;
    add_file(table, policies, CONFINEMENT, Confinement::check)
}

/// A copy of `policies/` from an earlier release lacks the file. Such a copy only serves to judge, which needs none.
fn add_file<T: Serialize + DeserializeOwned>(
    table: &mut TableBuilder,
    policies: &Path,
    name: &str,
    check: fn(&T) -> Result<(), String>,
) -> Result<(), Error> {
    let path = policies.join(format!("{name}.toml"));
    if path.exists() {
        let source = Source::read(&path)?;
        let value = source.parse()?;
        check(&value).map_err(|message| source.error(&(0..0), message))?;
        table.insert(name, &value);
    }
    Ok(())
}
