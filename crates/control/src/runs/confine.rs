//! Gets the machine ready for a confined run, and hands the run's capabilities to the sandbox.

use anyhow::Result;
use shimgate_compile::{Agent, supervision, tool_caches};
use shimgate_engine::Rulebook;
use shimgate_engine::policy::Capabilities;
use shimgate_gate::{Machine, to_path};
use shimgate_sandbox::{Confined, Sandbox};

use crate::BUILTIN;
use crate::disk::files;

pub fn confine(sandbox: &mut dyn Sandbox, book: &Rulebook, agent: Option<&Agent>) -> Result<Confined> {
    let home = &book.policy.places.home;
    let state = match agent {
        Some(agent) => make_state(agent, home)?,
        None => Vec::new(),
    };
    // What does not exist cannot be hidden.
    files::make_private(&to_path(&book.policy.places.backups))?;
    let capabilities = Capabilities::derive(book, &Machine, &supervision(BUILTIN), &state)?;
    make_caches(home);
    let mut confined = sandbox.confine(capabilities)?;
    confined.caveats.extend(agent.and_then(|agent| agent.confine_note.clone()));
    Ok(confined)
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
