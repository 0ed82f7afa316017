//! Keeps an agent's commands inside its run.
//!
//! Some agents hand their commands to a daemon that all of a user's sessions share. One that was started outside the
//! run is not gated by it, and one that is started inside would serve later sessions under this run's policy.

use anyhow::{Result, bail};
use shimgate_compile::{Agent, Daemon};
use shimgate_gate::{Variables, to_text};

use crate::BUILTIN;

/// The value that this process has for the daemon's variable.
pub fn current_value(daemon: &Daemon) -> Option<String> {
    std::env::var_os(&daemon.variable).map(to_text)
}

fn names_server(daemon: &Daemon) -> bool {
    current_value(daemon).is_some_and(|value| daemon.names_server(&value))
}

/// Refuses a start whose commands no variable can keep inside the run. `profile` is the one that the gate uses.
pub fn check_start(profile: Option<&Agent>, argv: &[String]) -> Result<()> {
    let started = Agent::started_by(BUILTIN, argv);
    if let Some(agent) = &started
        && let Some((argument, way)) = agent.sent_elsewhere_by(BUILTIN, argv)
    {
        bail!("the commands of `{} {argument}` cannot be gated: {}. {}", agent.name, way.because, way.instead);
    }
    for agent in started.iter().chain(profile) {
        if let Some(daemon) = &agent.daemon
            && names_server(daemon)
        {
            bail!(
                "the commands of `{}` cannot be gated: {} names a server that would run them. Unset it, or gate that \
                 server instead",
                agent.name,
                daemon.variable
            );
        }
    }
    Ok(())
}

/// Sets the variable of every agent, since a shell or a wrapper in the run may start any of them.
/// Gives a warning for each that has to be left as it is.
pub fn keep_off(variables: &mut Variables) -> Vec<String> {
    let mut warnings = Vec::new();
    for agent in Agent::all(BUILTIN) {
        let Some(daemon) = &agent.daemon else { continue };
        if names_server(daemon) {
            // Overriding it would run commands on this machine that were meant for another.
            warnings.push(format!(
                "WARNING: {} names a server, so the commands of a `{}` started in this run are not gated",
                daemon.variable, agent.name
            ));
        } else if !current_value(daemon).is_some_and(|value| daemon.is_kept_off_by(&value)) {
            variables.set(&daemon.variable, &daemon.value);
        }
    }
    warnings
}
