//! The effects of a connection. They are those of a command that names the same host.

use super::{Analysis, Scope, network};
use crate::model::connection::without_usual_port;
use crate::model::{Circumstance, Connection, Destination, Effect, Fact, Finding, Ground, Target};
use crate::policy::HostRule;
use crate::syntax::url::{Endpoint, Host};

pub(super) fn analyse(analysis: &mut Analysis, connection: &Connection, scope: &Scope) {
    match &connection.destination {
        Destination::Host { endpoint, aliases } => host(analysis, endpoint, aliases, connection.ground, scope),
        Destination::Power { address, effect, what } => {
            let effect = if connection.ground == Ground::None { *effect } else { Effect::NetListed };
            let finding = Finding::new(effect).on(Target::Word(address.clone()));
            analysis.add(finding.because(Circumstance::ConnectsToPower.with(what)), scope);
        }
    }
}

fn host(analysis: &mut Analysis, endpoint: &Endpoint, aliases: &[Endpoint], ground: Ground, scope: &Scope) {
    let book = analysis.book();
    let all = || [endpoint].into_iter().chain(aliases);
    let is_inference = all().any(|one| book.network().inference.iter().any(|rule| rule.covers(one)));
    // Anyone can make a name an alias of a listed one, and be served from elsewhere the next time.
    let mut addresses = aliases.iter().filter(|alias| matches!(alias.host, Host::Address(_)));
    let is_listed = |one: &Endpoint| book.hosts().listed.iter().any(|rule: &HostRule| rule.may_cover(one));
    let effect = if ground != Ground::None {
        Effect::NetListed
    } else if is_inference {
        Effect::NetInference
    } else if is_listed(endpoint) || addresses.any(is_listed) {
        Effect::NetListed
    } else {
        Effect::NetOther
    };
    analysis.add(Finding::new(effect).on(Target::Host(without_usual_port(endpoint))), scope);
    if ground == Ground::None {
        network::note_dangerous_port(analysis, endpoint, scope);
    }
    for one in all() {
        analysis.observe(Fact::Host(one.clone()));
    }
}
