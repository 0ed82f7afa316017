//! A connection as a person writes it, for judging it with no run.

use anyhow::Result;
use shimgate_engine::policy::rights::Rights;
use shimgate_engine::{Connection, Destination, Endpoint, Ground, Rulebook};

use super::charter;
use crate::BadInput;

fn endpoint(text: &str) -> Result<Endpoint> {
    let wrong = || BadInput::Usage(format!("`{text}` is no HOST, HOST:PORT or absolute path of a socket"));
    let has_bad_port = |endpoint: &Endpoint| endpoint.port.is_none() && text.matches(':').count() == 1;
    Ok(Endpoint::parse(text)
        .filter(|endpoint| !text.contains(['/', ' ']) && !has_bad_port(endpoint))
        .ok_or_else(wrong)?)
}

/// What allowed code would get for `destination`. `aliases` are the names and the address that it resolves to.
pub fn connection(book: &Rulebook, destination: &str, aliases: &[String]) -> Result<Connection> {
    let charter = charter(book, None)?;
    let words = vec!["connect".to_owned(), destination.to_owned()];
    if destination.starts_with(['/', '@']) {
        let Some(kind) = charter.kind_of_socket(destination) else {
            let what = "a socket that is not known to grant power".to_owned();
            let effect = shimgate_engine::Effect::NetListed;
            let destination = Destination::Power { address: destination.to_owned(), effect, what };
            return Ok(Connection { destination, ground: Ground::Judged, words });
        };
        return Ok(Connection { destination: charter.socket_kind(kind).at(destination), ground: Ground::None, words });
    }
    let own = endpoint(destination)?;
    let at_its_port = |alias: &String| Ok(Endpoint { port: own.port, ..endpoint(alias)? });
    let aliases = aliases.iter().map(at_its_port).collect::<Result<Vec<_>>>()?;
    let ground = charter.ground(book, &Rights::default(), &own, aliases.last().unwrap_or(&own).is_loopback());
    Ok(Connection { destination: Destination::Host { endpoint: own, aliases }, ground, words })
}
