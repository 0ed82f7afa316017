//! Gets the machine ready for a confined run, and hands the run's capabilities to the sandbox.

use anyhow::{Context, Result};
use shimgate_compile::{Agent, confinement, supervision, tool_caches};
use shimgate_engine::Rulebook;
use shimgate_engine::policy::Capabilities;
use shimgate_engine::policy::rights::Charter;
use shimgate_gate::{Machine, to_path, to_text};
use shimgate_sandbox::{Confined, Guard, Sandbox};

use super::configuration::AtStart;
use crate::BUILTIN;
use crate::disk::files;
use crate::gates::shim;
use crate::spec::Homes;

/// What a run is confined in, beside its writes.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub network: bool,
    pub secrets: bool,
}

impl Extras {
    pub fn any(self) -> bool {
        self.network || self.secrets
    }

    pub fn names(self) -> Vec<&'static str> {
        self.network.then_some("network").into_iter().chain(self.secrets.then_some("secrets")).collect()
    }

    /// These, and those that policy asks for.
    pub fn with_policy(self, book: &Rulebook) -> Result<Extras> {
        let policy = book.confine()?;
        Ok(Extras { network: self.network || policy.network, secrets: self.secrets || policy.secrets })
    }
}

/// What a run that starts now gives its calls their rights by.
pub fn charter(book: &Rulebook, agent: Option<&Agent>) -> Result<Charter> {
    let provider = agent.map(|agent| &agent.provider);
    Ok(Charter::new(book, &Machine, confinement(BUILTIN), book.confine()?, provider, Box::new(AtStart::now(book))))
}

/// The guard is there if any of the `extras` is.
pub fn confine(
    sandbox: &mut dyn Sandbox,
    book: &Rulebook,
    agent: Option<&Agent>,
    extras: Extras,
    homes: &Homes,
) -> Result<(Confined, Option<Guard>)> {
    let home = &book.policy.places.home;
    let state = match agent {
        Some(agent) => make_state(agent, home)?,
        None => Vec::new(),
    };
    shim::unshare_writable(homes, &book.policy.places)?;
    // What does not exist cannot be hidden.
    files::make_private(&to_path(&book.policy.places.backups))?;
    let charter = extras.any().then(|| charter(book, agent)).transpose()?;
    let mut secrets = None;
    if let Some(charter) = charter.as_ref().filter(|_| extras.secrets) {
        let canary = to_path(&homes.canary());
        std::fs::write(&canary, "canary\n").with_context(|| format!("cannot write {}", canary.display()))?;
        secrets.insert(charter.secrets(book, &Machine, &state)).hidden.push(to_text(files::real(&canary)?));
    }
    let hidden = secrets.clone().unwrap_or_default();
    let capabilities = Capabilities::derive(book, &Machine, &supervision(BUILTIN), &state, &hidden)?;
    make_caches(home);
    let mut confined = sandbox.confine(capabilities)?;
    confined.caveats.extend(agent.and_then(|agent| agent.confine_note.clone()));
    let unreadable = confined.capabilities.unreadable.clone();
    Ok((confined, charter.map(|charter| Guard { charter, confines_network: extras.network, secrets, unreadable })))
}

/// Gives the paths of the agent's state, and makes its directories, since what does not exist cannot be granted.
fn make_state(agent: &Agent, home: &str) -> Result<Vec<String>> {
    let state: Vec<String> = agent.state.iter().map(|path| Agent::fill(path, home)).collect();
    for path in &state {
        let path = to_path(path);
        let is_file = path.extension().is_some_and(|ending| ending == "json");
        if !path.exists() && !is_file {
            files::make_private(&path)?;
        }
    }
    Ok(state)
}

fn make_caches(home: &str) {
    for (tool, caches) in tool_caches(BUILTIN) {
        if which::which(tool).is_err() {
            continue;
        }
        for cache in caches.split_whitespace() {
            // In a home that cannot be written, the tool would fail without the gate too.
            let _ = files::make_private(&to_path(&cache.replacen('~', home, 1)));
        }
    }
}
