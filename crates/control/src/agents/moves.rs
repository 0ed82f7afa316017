//! Reads the variables, such as `CODEX_HOME`, that move agents' files.

use std::path::Path;

use anyhow::{Result, bail};
use shimgate_compile::{Agent, Moves, NewPlace};
use shimgate_engine::path::{Files, is_within, lexical};
use shimgate_gate::Machine;

use crate::BUILTIN;
use crate::disk::files::absolute;
use crate::spec::PolicySpec;

/// What this process's variables move, for every agent. A variable that names the usual place moves nothing.
pub fn find(home: &str) -> Result<Moves> {
    let files = Files::new(&Machine);
    let mut moves = Moves::default();
    for (variable, places) in Agent::all(BUILTIN).iter().flat_map(|agent| &agent.moved_by) {
        let Some(directory) = std::env::var_os(variable).filter(|directory| !directory.is_empty()) else { continue };
        for (usual, inside) in places {
            let given = absolute(&Path::new(&directory).join(inside))?;
            let real = files.real(&given);
            if real != files.real(&Agent::fill(usual, home)) {
                moves.insert(usual, NewPlace { given: lexical(&given), real });
            }
        }
    }
    Ok(moves)
}

/// The moved credentials of every agent, since one agent can read another's.
pub fn credentials(moves: &Moves) -> Vec<String> {
    let agents = Agent::all(BUILTIN);
    agents.iter().flat_map(|agent| &agent.credentials).filter_map(|usual| moves.path(usual)).collect()
}

/// `--confine` leaves an agent's state writable, so that must not have been moved to around the gate's own files.
pub fn check_confinable(agent: &Agent, policy_spec: &PolicySpec) -> Result<()> {
    let files = Files::new(&Machine);
    let mut guarded = policy_spec.homes.protected();
    guarded.extend([policy_spec.user_policy(), policy_spec.log.clone()]);
    guarded.extend(policy_spec.key.clone());
    for state in &agent.state {
        if let Some(inside) = guarded.iter().find(|path| is_within(&files.real(path), state)) {
            bail!(
                "--confine cannot keep {inside} out of reach inside {state}, where {} keeps its state; move either",
                agent.name
            );
        }
    }
    Ok(())
}
